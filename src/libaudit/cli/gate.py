"""What every command that ends in a report does with it: judge, render, deliver, give a status."""

import os
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from libaudit.cli.options import Colour, Format, Threshold
from libaudit.cli.output import deliver, output_path, screen_for

if TYPE_CHECKING:
    from libaudit.results import Report


class Gate:
    """Make it before the work starts: a bad configuration, baseline or output name is refused here."""

    def __init__(
        self,
        output_format: Format = Format.TEXT,
        output: str | None = None,
        *,
        fail_on: Threshold | None = None,
        ignore: Sequence[str] | None = None,
        baseline: str | None = None,
        config: str | None = None,
        notes: bool = False,
        colour: Colour = Colour.AUTO,
        use_baseline: bool = True,
    ) -> None:
        from libaudit.policy.verdict import load_policy

        output_path(output)
        self.policy = load_policy(config, baseline, ignore or (), fail_on, use_baseline)
        self._format = output_format
        self._output = output
        self._colour = colour
        self.notes = notes or self.policy.fail_on == "note"

    def conclude(self, report: "Report", extra: Mapping[str, object] | None = None) -> int:
        """Apply the policy to a report on one process, then publish it."""
        return self.publish(self.policy.apply(report, is_whole=False), extra)

    def publish(self, report: "Report", extra: Mapping[str, object] | None = None) -> int:
        """Deliver a report that the policy has judged, and return the exit status."""
        deliver(self.render(report, extra), self._output)
        if self._format is Format.GITHUB and (summary := os.environ.get("GITHUB_STEP_SUMMARY")):
            self._add_to_job_summary(summary, report)
        return int(report.fails())

    def render(self, report: "Report", extra: Mapping[str, object] | None = None) -> str:
        """`extra` holds more top-level keys for JSON."""
        if self._format is Format.JSON:
            from libaudit.reports.json_report import dumps, report_document

            return dumps(report_document(report) | dict(extra or {}))
        from libaudit.reports.text_report import render_report

        return render_report(report, screen_for(self._colour, self._output), self.notes)

    def _add_to_job_summary(self, path: str, report: "Report") -> None:
        pass
