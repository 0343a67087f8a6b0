"""What every command that ends in a report does with it: judge, render, deliver, give a status."""

import os
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING

from libaudit.cli.options import Colour, Format, Threshold
from libaudit.cli.output import deliver, output_path, screen_for, write_file
from libaudit.errors import UsageError

if TYPE_CHECKING:
    from libaudit.reports.terminal import Screen
    from libaudit.results import Report

Extra = Mapping[str, object] | None
"""More top-level keys for JSON."""
Text = Callable[["Report", "Screen", bool], str] | None
"""A command's own text format, given the report, the screen and whether to show notes."""


class Gate:
    """Make it before the work starts: a bad configuration, baseline or output name is refused here."""

    def __init__(
        self,
        output_format: Format = Format.TEXT,
        output: str | None = None,
        *,
        also: Sequence[str] | None = None,
        fail_on: Threshold | None = None,
        strict: bool | None = None,
        ignore: Sequence[str] | None = None,
        baseline: str | None = None,
        config: str | None = None,
        notes: bool = False,
        colour: Colour = Colour.AUTO,
        use_baseline: bool = True,
    ) -> None:
        from libaudit.policy.policy import load_policy

        output_path(output)
        self.policy = load_policy(config, baseline, ignore or (), fail_on, use_baseline, strict)
        self._format = output_format
        self._output = output
        self._also = [_format_and_file(text) for text in also or ()]
        self._colour = colour
        self.notes = notes or self.policy.fail_on == "note"

    @property
    def needs_inventory(self) -> bool:
        return not {self._format, *(pair[0] for pair in self._also)}.isdisjoint([Format.JSON, Format.HTML])

    def conclude(self, report: "Report", extra: Extra = None, text: Text = None) -> int:
        """Apply the policy to a report on one process, then publish it."""
        return self.publish(self.policy.apply(report, is_whole=False), extra, text)

    def publish(self, report: "Report", extra: Extra = None, text: Text = None) -> int:
        """Deliver a report that the policy has judged, and return the exit status."""
        for output_format, output in (*self._also, (self._format, self._output)):
            deliver(self._render(report, output_format, output, extra, text), output)
        if self._format is Format.GITHUB and (summary := os.environ.get("GITHUB_STEP_SUMMARY")):
            self._add_to_job_summary(summary, report)
        return int(report.fails())

    def render(self, report: "Report", extra: Extra = None, text: Text = None) -> str:
        return self._render(report, self._format, self._output, extra, text)

    def _render(
        self, report: "Report", output_format: Format, output: str | None, extra: Extra, text: Text
    ) -> str:
        if output_format is Format.JSON:
            from libaudit.reports.json_report import dumps, report_document

            return dumps(report_document(report) | dict(extra or {}))
        if output_format in (Format.SARIF, Format.GITHUB):
            from libaudit.queries.locations import Locations
            from libaudit.reports.github import render_annotations
            from libaudit.reports.sarif import render_sarif

            places = Locations(
                os.getcwd(), report.requirements, report.target.path if report.platforms else None
            )
            if output_format is Format.SARIF:
                return render_sarif(report, places)
            return render_annotations(report, places, self.notes)
        if output_format is Format.MARKDOWN:
            from libaudit.reports.markdown import render_markdown

            return render_markdown(report, self.notes)
        if output_format is Format.HTML:
            from libaudit.reports.html_report import render_html

            return render_html(report)
        from libaudit.reports.text_report import render_report

        return (text or render_report)(report, screen_for(self._colour, output), self.notes)

    def _add_to_job_summary(self, path: str, report: "Report") -> None:
        from libaudit.reports.markdown import render_markdown

        write_file(path, render_markdown(report, self.notes) + "\n", append=True)


def _format_and_file(text: str) -> tuple[Format, str]:
    name, _, path = text.partition("=")
    if name.lower() not in list(Format) or output_path(path or None) is None:
        raise UsageError(f"--also takes a format and a file, such as sarif=libaudit.sarif, not {text!r}")
    return Format(name.lower()), path
