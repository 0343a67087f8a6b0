"""The report that a person reads."""

import re
from collections.abc import Sized

from libaudit import shell
from libaudit.reports import phrases
from libaudit.reports.terminal import Page, Screen, Span
from libaudit.results import Finding, Report, Severity, Target
from libaudit.wording import listed

_STYLES = {Severity.ERROR: "bold red", Severity.WARNING: "bold yellow", Severity.NOTE: "bold cyan"}
_MOST_ROWS = 6
_MOST_GAPS = 12
_ABI_TAG = re.compile(r"\.cp(ython-)?3\d+t?-[\w-]+(?=\.(so|pyd)$)")


def render_report(report: Report, screen: Screen, notes: bool = False) -> str:
    page = Page(screen, report.target)
    add_target(page, report.target, report.platforms)
    add_platforms(page, report)
    for finding in report.findings:
        if notes or finding.severity is not Severity.NOTE:
            add_finding(page, finding, len(report.platforms) > 1)
    if notes:
        add_accepted(page, report)
    add_gaps(page, report)
    if any(finding.may_be_fixed for finding in report.findings) and report.target.kind != "wheel":
        platforms = [f"--platform={audit.name}" for audit in report.platforms]
        command = shell.join("libaudit", "fix", report.target.path, *platforms)
        page.line(("to search for a change that works: ", "dim"), (command, "cyan"))
    add_counts(page, report, notes)
    for lead, command in phrases.system_commands(report):
        page.line()
        page.paragraph("", lead)
        page.line((command, "cyan"))
    return page.render()


def add_target(page: Page, target: Target, platforms: Sized = ()) -> None:
    lead = "$ENV = " if target.kind in ("venv", "conda", "folder") else ""
    page.flow(
        (lead, "dim"),
        [(target.path, "bold"), (f"  ({phrases.target_facts(target, platforms)})", "dim")],
        len(lead),
    )
    page.line()


def add_platforms(page: Page, report: Report) -> None:
    rows = phrases.platform_rows(report)
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for number, (name, *cells) in enumerate(rows):
        text = "".join(cell.rjust(width + 2) for cell, width in zip(cells, widths[1:], strict=True))
        page.line((f"  {name:{widths[0]}}{text}", "" if number else "dim"))
    if rows:
        page.line()


def add_finding(page: Page, finding: Finding, with_platforms: bool = False) -> None:
    page.paragraph(
        (f"{finding.severity}[{finding.rule}]: ", _STYLES[finding.severity]), finding.message, "bold", 2
    )
    for detail in finding.details:
        page.paragraph("  ", detail)
    page.line()
    width = max([7, *(len(item.label) for item in finding.evidence)]) + 2

    def label(text: str, style: str = "dim") -> tuple[str, str]:
        return f"  {text:{width}}", style

    if with_platforms:
        page.paragraph(label("on"), ", ".join(finding.platforms))
    for item in finding.evidence[:_MOST_ROWS]:
        page.flow(label(item.label), page.library(item.library, item.remark), width + 2)
        if len(item.chain) > 1:
            first, *rest = (_ABI_TAG.sub(".*", link) if page.screen.fitted else link for link in item.chain)
            links: list[Span] = [f"└─ {first}", *(f" → {link}" for link in rest)]
            if item.via:
                links.append((f"  [{item.via}]", "dim"))
            page.flow(label(""), links, width + 5)
    if len(finding.evidence) > _MOST_ROWS:
        page.line(
            label(""), (f"and {len(finding.evidence) - _MOST_ROWS:,} more, listed by --format json", "dim")
        )
    if len(finding.modules) > 1:
        page.paragraph(label("affects"), listed(finding.modules, 6))
    if finding.symptom and finding.severity is not Severity.NOTE:
        symptom = " ".join(map(page.path, finding.symptom.split(" ")))
        (page.paragraph if page.screen.fitted else page.line)(label("says"), symptom)
    if finding.reproducer and finding.severity is Severity.ERROR:
        page.line(label("see it"), (finding.reproducer, "cyan"))
    if outcome := phrases.outcome(finding):
        page.paragraph(label("tried"), outcome)
    for position, remedy in enumerate(finding.remedies):
        page.paragraph(label("or" if position else "fix", "green"), phrases.remedy(remedy))
        if command := phrases.command_of(remedy):
            page.line(label(""), (command, "cyan"))
    page.line()


def add_accepted(page: Page, report: Report) -> None:
    for item in report.accepted:
        finding = item.finding
        lead = f"accepted {finding.severity}[{finding.rule}]: "
        page.paragraph((lead, "dim"), f"{finding.message} ({item.reason})", indent=2)
    if report.accepted:
        page.line()


def add_gaps(page: Page, report: Report) -> None:
    """What was not audited, so that no pass is silent about it."""
    for gap in report.gaps[:_MOST_GAPS]:
        place = page.path(gap.path) if gap.path else gap.distribution
        page.paragraph(("gap: ", "yellow"), ": ".join(filter(None, [place, gap.reason])))
    if len(report.gaps) > _MOST_GAPS:
        page.line(("gap: ", "yellow"), f"{len(report.gaps) - _MOST_GAPS:,} more, listed by --format json")
    for limit in report.assumed:
        page.paragraph(("limit: ", "yellow"), limit)
    for kind, text in (
        *phrases.python_errors(report),
        *phrases.leftovers(report),
        *phrases.resolution(report),
    ):
        page.paragraph((f"{kind}: ", "yellow"), text, indent=2)
    if phrases.gaps(report):
        page.line()


def add_counts(page: Page, report: Report, notes_shown: bool) -> None:
    worst = report.findings[0].severity if report.findings else Severity.NOTE
    style = "bold green" if worst is Severity.NOTE else _STYLES[worst]
    if report.gaps and worst is Severity.NOTE:
        style = "bold"
    aside = [f" {part};" for part in phrases.set_aside(report)]
    parts = [f" in {phrases.audited(report)};", *aside]
    page.flow("", [(phrases.found(report), style), *parts[:-1], parts[-1].rstrip(";")], 2)
    has_notes = any(finding.severity is Severity.NOTE for finding in report.findings)
    folded = [
        name
        for name, are_there in (("notes", has_notes), ("accepted findings", report.accepted))
        if are_there
    ]
    if folded and not notes_shown:
        page.line((f"--notes shows the {listed(folded)}", "dim"))
