"""A plan of `fix`, for a person and as JSON."""

from collections.abc import Sequence
from dataclasses import asdict

from libaudit.plans import Applied, Plan
from libaudit.reports import phrases
from libaudit.reports.json_report import SCHEMA_VERSION, Document, finding_document
from libaudit.reports.terminal import Page, Screen
from libaudit.reports.text_report import add_target
from libaudit.results import Finding, Severity
from libaudit.wording import counted, listed

_STYLES = {Severity.ERROR: "bold red", Severity.WARNING: "bold yellow"}
_MOST_DIFF_LINES = 24


def plan_document(plan: Plan, applied: Applied | None) -> Document:
    return {
        "schema": SCHEMA_VERSION,
        "target": asdict(plan.target),
        "findings": list(map(finding_document, plan.findings)),
        "plan": list(map(asdict, plan.steps)),
        "files": list(map(asdict, plan.files)),
        "unfixed": [{"fingerprint": item.finding.fingerprint, "tried": item.tried} for item in plan.unfixed],
        "uncovered": list(map(finding_document, plan.uncovered)),
        "limits": plan.limits,
        "search": {"simulations": plan.simulations, "budget": plan.budget},
        **({"applied": asdict(applied)} if applied else {}),
    }


def render_plan(plan: Plan, applied: Applied | None, screen: Screen) -> str:
    page, findings = Page(screen, plan.target), {finding.fingerprint: finding for finding in plan.findings}
    add_target(page, plan.target)
    for number, step in enumerate(plan.steps, 1):
        page.paragraph((f"{number}. ", "bold green"), step.summary, "bold")
        for detail in step.details:
            page.paragraph("   ", detail)
        for finding in filter(None, map(findings.get, step.resolves)):
            page.paragraph(("   removes  ", "dim"), f"{finding.severity}[{finding.rule}]: {finding.message}")
        if step.command:
            page.line(("   by hand  ", "dim"), (step.command, "cyan"))
        page.line()
    for file in plan.files:
        page.line((file.path, "bold"), ("" if file.diff else "  (locked again)", "dim"))
        lines = [line for line in file.diff.splitlines()[2:] if not line.startswith("@@")]
        for line in lines[:_MOST_DIFF_LINES]:
            page.line("   ", (line, {"+": "green", "-": "red"}.get(line[:1], "dim")))
        if len(lines) > _MOST_DIFF_LINES:
            page.line(("   and more, listed by --format json", "dim"))
        page.line()
    for item in plan.unfixed:
        _add_left(page, "not fixed", item.finding, item.tried)
    for finding in plan.uncovered:
        _add_left(page, "hidden until then", finding, ())
    for limit in plan.limits:
        page.paragraph(("limit: ", "yellow"), limit)
    page.paragraph("", _tally(plan), "bold")
    if plan.steps:
        _add_outcome(page, applied)
    return page.render()


def _add_left(page: Page, label: str, finding: Finding, tried: Sequence[str]) -> None:
    lead = f"{label}: {finding.severity}[{finding.rule}]: "
    page.paragraph((lead, _STYLES[finding.severity]), finding.message, "bold", 3)
    for position, text in enumerate(tried):
        page.paragraph((f"   {'' if position else 'tried':9}", "dim"), text)
    for position, remedy in enumerate(finding.remedies):
        page.paragraph((f"   {'or' if position else 'you can':9}", "green"), phrases.remedy(remedy))
        if command := phrases.command_of(remedy):
            page.line(" " * 12, (command, "cyan"))
    page.line()


def _tally(plan: Plan) -> str:
    if not plan.findings:
        return "no errors or warnings, so there is nothing to fix"
    left = [item.finding for item in plan.unfixed]
    removed = _counts([finding for finding in plan.findings if finding not in left])
    parts = (
        [f"the plan removes {removed}"]
        if removed
        else []
        if plan.steps
        else ["no change was found that helps"]
    )
    parts += [f"{_counts(left)} left"] if left else []
    return f"{'; '.join(parts)} ({plan.simulations} of at most {counted(plan.budget, 'candidate')} simulated)"


def _counts(findings: list[Finding]) -> str:
    numbers = {severity: sum(finding.severity is severity for finding in findings) for severity in _STYLES}
    return listed(counted(number, severity) for severity, number in numbers.items() if number)


def _add_outcome(page: Page, applied: Applied | None) -> None:
    if applied is None:
        page.line(("nothing was changed; --apply makes these changes, and --undo takes them back", "dim"))
    elif applied.rolled_back:
        page.paragraph(("rolled back: ", "bold red"), applied.rolled_back)
    else:
        for failure in applied.still_failing:
            page.paragraph(("still fails: ", "bold red"), failure)
        checked = f" and {counted(applied.imports, 'real import')}" if applied.imports else ""
        page.paragraph(
            ("applied", "bold green"), f", and checked by a scan{checked}; --undo takes it back", indent=0
        )
