"""The report that a person reads."""

from collections import Counter

from libaudit.reports.terminal import Page, Screen
from libaudit.results import Finding, Report, Severity, Target
from libaudit.wording import counted, listed

_STYLES = {Severity.ERROR: "bold red", Severity.WARNING: "bold yellow", Severity.NOTE: "bold cyan"}
_MOST_ROWS = 6


def render_report(report: Report, screen: Screen, notes: bool = False) -> str:
    page = Page(screen, report.target)
    add_target(page, report.target)
    for finding in report.findings:
        if notes or finding.severity is not Severity.NOTE:
            add_finding(page, finding)
    add_gaps(page, report)
    add_counts(page, report, notes)
    return page.render()


def add_target(page: Page, target: Target) -> None:
    facts = ", ".join(
        filter(None, [target.kind, target.python and f"Python {target.python}", target.platform])
    )
    page.line(
        ("$ENV = " if target.kind in ("venv", "conda", "folder") else "", "dim"),
        (target.path, "bold"),
        (f"  ({facts})", "dim"),
    )
    page.line()


def add_finding(page: Page, finding: Finding) -> None:
    page.paragraph(
        (f"{finding.severity}[{finding.rule}]: ", _STYLES[finding.severity]), finding.message, "bold", 2
    )
    for detail in finding.details:
        page.paragraph("  ", detail)
    page.line()
    width = max([7, *(len(item.label) for item in finding.evidence)]) + 2

    def label(text: str, style: str = "dim") -> tuple[str, str]:
        return f"  {text:{width}}", style

    for item in finding.evidence[:_MOST_ROWS]:
        page.line(label(item.label), *page.library(item.library, item.remark))
        if len(item.chain) > 1:
            page.line(
                label(""), "└─ " + " → ".join(item.chain), (f"  [{item.via}]" if item.via else "", "dim")
            )
    if len(finding.evidence) > _MOST_ROWS:
        page.line(
            label(""), (f"and {len(finding.evidence) - _MOST_ROWS:,} more, listed by --format json", "dim")
        )
    if len(finding.modules) > 1:
        page.paragraph(label("affects"), listed(finding.modules, 6))
    if finding.symptom and finding.severity is not Severity.NOTE:
        page.line(label("says"), " ".join(map(page.path, finding.symptom.split(" "))))
    if finding.reproducer and finding.severity is Severity.ERROR:
        page.line(label("see it"), (finding.reproducer, "cyan"))
    for position, remedy in enumerate(finding.remedies):
        page.paragraph(
            label("or" if position else "fix", "green"), remedy.summary + " (checked)" * remedy.checked
        )
        if remedy.command and remedy.command != remedy.summary:
            page.line(label(""), (remedy.command, "cyan"))
    page.line()


def add_gaps(page: Page, report: Report) -> None:
    """What was not audited, so that no pass is silent about it."""
    for item in report.unreadable[: _MOST_ROWS * 2]:
        page.line(("unreadable: ", "yellow"), f"{page.path(item.path)}: {item.reason}")
    if len(report.unreadable) > _MOST_ROWS * 2:
        page.line(
            ("unreadable: ", "yellow"),
            f"{len(report.unreadable) - _MOST_ROWS * 2:,} more, listed by --format json",
        )
    for limit in report.limits:
        page.paragraph(("limit: ", "yellow"), limit)
    if report.unreadable or report.limits:
        page.line()


def add_counts(page: Page, report: Report, notes_shown: bool) -> None:
    counts = Counter(finding.severity for finding in report.findings)
    found = ", ".join(counted(counts[severity], severity) for severity in reversed(Severity))
    audited = (
        f"{counted(report.library_count, 'library', 'libraries')} of "
        f"{counted(report.package_count, 'package')}"
    )
    unreadable = f"; {counted(len(report.unreadable), 'file')} could not be read" if report.unreadable else ""
    style = next((_STYLES[s] for s in (Severity.ERROR, Severity.WARNING) if counts[s]), "bold green")
    page.line((found, style), f" in {audited}{unreadable}")
    if counts[Severity.NOTE] and not notes_shown:
        page.line(("--notes shows the notes", "dim"))
