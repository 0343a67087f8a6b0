"""A log's verdict, for a person and as JSON."""

from dataclasses import asdict
from typing import Any

from libaudit.reports.terminal import Page, Screen
from libaudit.reports.text_report import add_finding, add_gaps, add_target
from libaudit.results import Report
from libaudit.triage.reading import Quote
from libaudit.triage.verdict import Triage
from libaudit.wording import counted

_MOST_RUNTIMES = 12
_VERDICTS = {
    "conflict": ("bold red", "a loader or a runtime states the fault"),
    "possible": ("bold yellow", "the log shows a known hazard, but does not prove that it is the cause"),
    "no-evidence": ("bold green", "nothing in the log points at a clash of native libraries"),
}


def triage_keys(triage: Triage) -> dict[str, Any]:
    return {
        "verdict": triage.verdict,
        "quotes": [
            {"fingerprint": key, **asdict(quote)} for key, quotes in triage.quotes.items() for quote in quotes
        ],
        "runtimes": [
            {"name": runtime.name, "version": runtime.version, "path": path}
            for runtime, path in triage.runtimes
        ],
        "looks_like": [{"summary": item.summary, **asdict(item.quote)} for item in triage.resemblances],
        "next": triage.next_steps,
    }


def render_triage(triage: Triage, report: Report, screen: Screen, notes: bool) -> str:
    page = Page(screen, report.target)

    def add_quote(quote: Quote) -> None:
        page.line((f"  line {quote.line}: ", "dim"), quote.text)

    if report.target.kind != "log":
        add_target(page, report.target)
    style, meaning = _VERDICTS[triage.verdict]
    page.paragraph((f"{triage.verdict}: ", style), meaning)
    page.line()
    for finding in report.findings:
        add_finding(page, finding)
        for quote in triage.quotes.get(finding.fingerprint, ()):
            add_quote(quote)
        page.line()
    if report.accepted:
        page.line((f"{counted(len(report.accepted), 'finding')} ignored", "dim"))
    for item in triage.resemblances:
        page.paragraph(("looks like: ", "bold"), item.summary, indent=2)
        add_quote(item.quote)
        page.line()
    for position, (runtime, path) in enumerate(triage.runtimes[:_MOST_RUNTIMES]):
        page.line(
            (f"{'' if position else 'runtimes':10}", "dim"),
            str(runtime),
            (f"  {path}" if path else "", "dim"),
        )
    if len(triage.runtimes) > _MOST_RUNTIMES:
        page.line(
            " " * 10, (f"and {len(triage.runtimes) - _MOST_RUNTIMES:,} more, listed by --format json", "dim")
        )
    add_gaps(page, report)
    for position, step in enumerate(triage.next_steps):
        page.line((f"{'' if position else 'next':10}", "dim"), (step, "cyan"))
    return page.render().rstrip("\n") + "\n"
