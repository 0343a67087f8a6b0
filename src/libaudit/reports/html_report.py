"""One HTML file that needs no network: the findings, a picture and the inventory."""

import base64
import hashlib
import os
from collections import Counter
from collections.abc import Iterator, Mapping
from pathlib import Path

from libaudit.queries.graph import shared_runtimes
from libaudit.reports import phrases
from libaudit.reports.html_picture import draw, escaped
from libaudit.results import Finding, InventoryEntry, Report, Severity
from libaudit.rules.catalogue import catalogue
from libaudit.version import __version__
from libaudit.wording import counted, listed

Names = Mapping[str, str]
"""Each library's short name, by its path."""


def render_html(report: Report) -> str:
    assets = Path(__file__).with_name("assets")
    style, script = ((assets / name).read_text("utf-8") for name in ("report.css", "report.js"))
    # The browser runs and fetches nothing but these two, whatever a file's name holds.
    policy = f"default-src 'none'; style-src '{_hash(style)}'; script-src '{_hash(script)}'"
    names = {entry.library.path: entry.name for entry in report.inventory}
    title = escaped(os.path.basename(report.target.path))
    parts = [
        '<!doctype html>\n<html lang="en"><head><meta charset="utf-8">',
        '<meta name="viewport" content="width=device-width, initial-scale=1">',
        f'<meta http-equiv="Content-Security-Policy" content="{policy}">',
        f"<title>libaudit: {title}</title><style>{style}</style></head><body>",
        *_header(report, title),
        "<main>",
        *_findings(report, names),
        *_picture(report),
        *_inventory(report, names),
        f"</main><footer>libaudit {__version__}. <code>$ENV</code> is the environment, and "
        "<code>$SITE</code> its folder of packages.</footer>",
        f"<script>{script}</script></body></html>\n",
    ]
    # As ASCII it survives any terminal's or shell's idea of an encoding.
    return "\n".join(parts).encode("ascii", "xmlcharrefreplace").decode()


def _hash(text: str) -> str:
    return "sha256-" + base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()


def _code(text: str) -> str:
    return f"<code>{escaped(text)}</code>"


def _header(report: Report, title: str) -> Iterator[str]:
    counts = Counter(finding.severity for finding in report.findings)
    verdict = '<b class="verdict error">fails</b>' if report.fails() else '<b class="verdict">passes</b>'
    yield f'<header><p class="brand">libaudit</p><h1>{title} {verdict if report.fail_on else ""}</h1>'
    yield f'<p class="dim">{_code(report.target.path)} · {escaped(phrases.target_facts(report.target))}</p>'
    tiles = [
        *((counts[s], counted(counts[s], s), s.value if counts[s] else "") for s in reversed(Severity)),
        (report.library_count, counted(report.library_count, "library", "libraries"), ""),
        (report.package_count, counted(report.package_count, "package"), ""),
    ]
    yield '<nav class="tiles">'
    for position, (count, text, style) in enumerate(tiles):
        section = "findings" if position < len(Severity) else "inventory"
        yield f'<a class="{style}" href="#{section}"><b>{count:,}</b> {text.partition(" ")[2]}</a>'
    yield "</nav>"
    if aside := phrases.set_aside(report):
        yield f'<p class="dim">{"; ".join(aside)}</p>'
    yield "</header>"


def _findings(report: Report, names: Names) -> Iterator[str]:
    yield '<section id="findings"><h2>Findings</h2>'
    if not report.findings:
        yield f'<p class="dim">None{", apart from those that are accepted" if report.accepted else ""}.</p>'
    for finding in report.findings:
        yield from _finding(finding, names)
    if report.accepted:
        yield "<h3>Accepted</h3>"
    for item in report.accepted:
        yield from _finding(item.finding, names, item.reason)
    if gaps := phrases.gaps(report):
        yield '<h3>Limits of this audit</h3><dl class="gaps">'
        yield from (f"<dt>{kind}</dt><dd>{escaped(text)}</dd>" for kind, text in gaps)
        yield "</dl>"
    yield "</section>"


def _finding(finding: Finding, names: Names, accepted: str | None = None) -> Iterator[str]:
    is_open = accepted is None and finding.severity is not Severity.NOTE
    yield (
        f'<details class="finding {"" if accepted else finding.severity}"{" open" * is_open}><summary>'
        f'<span class="badge">{finding.severity}</span><span class="headline">{escaped(finding.message)}'
        f'</span><code class="rule">{escaped(finding.rule)}</code></summary>'
    )
    yield from (f"<p>{escaped(detail)}</p>" for detail in finding.details)
    yield "<dl>"
    yield from (
        f"<dt>{escaped(label)}</dt><dd>{body}</dd>" for label, body in _rows(finding, names, accepted)
    )
    yield "</dl></details>"


def _rows(finding: Finding, names: Names, accepted: str | None) -> Iterator[tuple[str, str]]:
    if accepted:
        yield "accepted", escaped(accepted)
    for item in finding.evidence:
        path = item.library.path
        body = f'<code title="{escaped(path)}">{escaped(names.get(path, path))}</code> '
        body += f'<span class="dim">({escaped(phrases.owner(item.library, item.remark))})</span>'
        if len(item.chain) > 1:
            via = f' <span class="tag">{escaped(item.via)}</span>' if item.via else ""
            body += f'<div class="chain">{" → ".join(map(_code, item.chain))}{via}</div>'
        yield item.label, body
    if len(finding.modules) > 1:
        yield "affects", escaped(listed(finding.modules, 20))
    if finding.symptom and finding.severity is not Severity.NOTE:
        yield "says", f"<samp>{escaped(finding.symptom)}</samp>"
    if finding.reproducer and finding.severity is Severity.ERROR:
        yield "see it", f"<pre>{escaped(finding.reproducer)}</pre>"
    if outcome := phrases.outcome(finding):
        yield "tried", outcome
    for position, remedy in enumerate(finding.remedies):
        command = phrases.command_of(remedy)
        body = f'<span class="fix">{escaped(phrases.remedy(remedy))}</span>'
        yield "or" if position else "fix", body + (f"<pre>{escaped(command)}</pre>" if command else "")
    if rule := catalogue().get(finding.rule):
        summary = escaped(rule.summary.replace("`", ""))
        yield "rule", f'<span class="dim">{summary} More: {_code(f"libaudit rules {rule.id}")}</span>'


def _picture(report: Report) -> Iterator[str]:
    graph = shared_runtimes(report)
    yield '<section id="graph"><h2>Shared runtimes</h2>'
    if graph.nodes:
        yield '<p class="dim">Which package loads which copy. Point at a box to follow its lines.</p>'
        yield f'<div class="picture">{draw(graph)}</div>'
    else:
        yield '<p class="dim">No two packages share a runtime.</p>'
    yield "</section>"


def _inventory(report: Report, names: Names) -> Iterator[str]:
    marks = {library.path: f.severity for f in reversed(report.findings) for library in f.libraries}
    yield (
        '<section id="inventory"><h2>Inventory</h2><div class="search">'
        '<input id="search" type="search" aria-label="Search the inventory" '
        'placeholder="Search by file, package or runtime"><output id="count"></output></div>'
    )
    owners: dict[str, list[InventoryEntry]] = {}
    for entry in report.inventory:
        owners.setdefault(phrases.owner(entry.library), []).append(entry)
    for owner in sorted(owners, key=str.lower):
        entries = owners[owner]
        worst = max((marks.get(e.library.path) or Severity.NOTE for e in entries), key=lambda s: s.rank)
        families = sorted({entry.family for entry in entries if entry.family})
        yield (
            f'<details class="owner"><summary><span class="name"><b>{escaped(owner)}</b> '
            f'{_tags(families, worst)}</span><span class="dim">'
            f"{counted(len(entries), 'library', 'libraries')}</span>"
            f'<span class="size">{_size(sum(entry.size for entry in entries))}</span></summary>'
        )
        yield from (_library(entry, owner, marks.get(entry.library.path), names) for entry in entries)
        yield "</details>"
    yield "</section>"


def _library(entry: InventoryEntry, owner: str, severity: Severity | None, names: Names) -> str:
    words = " ".join([entry.name, owner, entry.runtime or "", entry.family or "", severity or ""]).lower()
    needs = "".join(
        f"<div>{_code(need.name)}{' → ' + _code(names.get(need.path, need.path)) if need.path else ''} "
        f'<span class="tag">{escaped(need.via)}</span></div>'
        for need in entry.needs
    )
    return (
        f'<details class="library" data-words="{escaped(words)}"><summary><span class="name">'
        f"{_code(entry.name)} {_tags([entry.runtime] if entry.runtime else [], severity)}</span>"
        f'<span class="size">{_size(entry.size)}</span></summary><dl>'
        f"<dt>path</dt><dd>{_code(entry.library.path)}</dd>"
        f"<dt>used by</dt><dd>{escaped(listed(entry.used_by, 30)) or 'the interpreter'}</dd>"
        f"<dt>needs</dt><dd>{needs or 'nothing'}</dd></dl></details>"
    )


def _tags(texts: list[str], severity: Severity | None) -> str:
    tags = [f'<span class="tag">{escaped(text)}</span>' for text in texts]
    if severity not in (None, Severity.NOTE):
        tags.append(f'<span class="badge {severity}">{severity}</span>')
    return " ".join(tags)


def _size(size: int) -> str:
    return f"{size / 1e6:,.1f} MB" if size >= 1e6 else f"{size / 1e3:,.0f} kB"
