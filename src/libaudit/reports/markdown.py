"""Markdown for a job summary or a pull request's comment."""

import re
from collections.abc import Iterator

from libaudit.reports import phrases
from libaudit.results import Finding, Report, Severity
from libaudit.wording import counted, listed, printable

_MOST_BYTES = 900_000
"""GitHub drops a step's summary that is over 1 MiB."""
_MOST_ROWS = 8
_MOST_LISTED = 100
_ENTITIES = {"<": "&lt;", ">": "&gt;", "&": "&amp;"}


def render_markdown(report: Report, notes: bool) -> str:
    blocks = [
        f"## libaudit: {phrases.found(report)}",
        f"{_code(report.target.path)} ({_text(phrases.target_facts(report.target, report.platforms))}): "
        + "; ".join([phrases.audited(report), *phrases.set_aside(report)]),
    ]
    if rows := [f"| {' | '.join(map(_text, row))} |" for row in phrases.platform_rows(report)]:
        blocks.append("\n".join([rows[0], "| --- |" + " --: |" * (rows[0].count("|") - 2), *rows[1:]]))
    blocks += _bullets([f"**{kind}**: {_text(text)}" for kind, text in phrases.gaps(report)])
    for lead, command in phrases.system_commands(report):
        blocks.append(f"**{_text(lead)}** {_code(command)}")
    shown = [f for f in report.findings if notes or f.severity is not Severity.NOTE]
    for finding in shown:
        blocks += _finding(finding)
    folded = [_line(finding) for finding in report.findings[len(shown) :]]
    blocks += _folded("note", folded)
    accepted = [f"{_line(item.finding)} ({_text(item.reason)})" for item in report.accepted]
    blocks += _folded("accepted finding", accepted)
    return "\n\n".join(_within_limit(blocks)) + "\n"


def _finding(finding: Finding) -> Iterator[str]:
    yield f"### {finding.severity}: {_code(finding.rule)}"
    yield f"**{_text(finding.message)}**"
    yield from map(_text, filter(None, [*finding.details, phrases.outcome(finding)]))
    if finding.platforms:
        yield f"On {_text(listed(finding.platforms, 20))}."
    rows = []
    for item in finding.evidence:
        owner = phrases.owner(item.library, item.remark)
        row = f"{_text(item.label)}: {_code(item.library.path)} ({_text(owner)})"
        if len(item.chain) > 1:
            row += "\n  - " + " → ".join(map(_code, item.chain))
            if item.via:
                row += f" ({_text(item.via)})"
        rows.append(row)
    yield from _bullets(rows, _MOST_ROWS)
    if finding.symptom:
        yield f"It says: {_code(finding.symptom)}"
    if finding.reproducer and finding.severity is Severity.ERROR:
        yield f"See it: {_code(finding.reproducer)}"
    for position, remedy in enumerate(finding.remedies):
        command = phrases.command_of(remedy)
        lead = f"**{'Or' if position else 'Fix'}:** {_text(phrases.remedy(remedy))}"
        yield f"{lead}: {_code(command)}" if command else lead


def _line(finding: Finding) -> str:
    return f"{finding.severity} {_code(finding.rule)}: {_text(finding.message)}"


def _bullets(rows: list[str], most: int = _MOST_LISTED) -> list[str]:
    cut = [*rows[:most], f"and {len(rows) - most:,} more"] if len(rows) > most else rows
    return ["\n".join(f"- {row}" for row in cut)] if rows else []


def _folded(noun: str, rows: list[str]) -> list[str]:
    heading = f"<details><summary>{counted(len(rows), noun)}</summary>"
    return [f"{heading}\n\n{block}\n\n</details>" for block in _bullets(rows)]


def _within_limit(blocks: list[str]) -> Iterator[str]:
    size = 0
    for block in blocks:
        size += len(block.encode()) + 2
        if size > _MOST_BYTES:
            yield "The rest does not fit in a job summary; `--format json` has all of it."
            return
        yield block


def _text(text: str) -> str:
    """Nothing in it becomes emphasis, a link, a heading, a list, a formula or HTML."""
    special = r"[\\`*\[\]<>&|~$#@]|(?<![^\W_])_|_(?![^\W_])|^[-+=]|(?<=www)\.|:(?=//)"
    escaped = re.sub(special, lambda m: _ENTITIES.get(m[0], "\\" + m[0]), printable(text).strip())
    return re.sub(r"^(\d+)([.)] )", r"\1\\\2", escaped)


def _code(text: str) -> str:
    text = printable(text)
    fence = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    return f"{fence} {text} {fence}" if "`" in text else f"`{text}`"
