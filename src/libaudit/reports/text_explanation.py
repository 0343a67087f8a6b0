"""`explain` for a person."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace

from libaudit.loader.records import Via
from libaudit.reports.rule_pages import add_rule_page
from libaudit.reports.terminal import Page, Screen
from libaudit.reports.text_report import add_accepted, add_finding, add_gaps, add_target
from libaudit.results import Dependency, Explanation, Library, Match, SymbolMatch
from libaudit.wording import counted

_GLIBC = re.compile(r"lib(c|m|mvec|dl|rt|pthread|util|resolv|anl)\.so\.\d|ld(-linux[\w-]*|64)?\.so\.\d")
_MOST_TREES = 5
_MOST_ROWS = 8


def render_explanation(explanation: Explanation, screen: Screen, show_all: bool = False) -> str:
    report = explanation.report
    page = Page(screen, report.target)
    if explanation.definition:
        add_rule_page(page, explanation.definition)
        return page.render().rstrip("\n") + "\n"
    add_target(page, report.target)
    whole = explanation.matches
    if not show_all:
        explanation = replace(explanation, matches=tuple(map(_without_glibc, whole)))
    if explanation.kind == "runtime":
        _add_uses(page, explanation)
    if explanation.rule_text:
        add_rule_page(page, explanation.rule_text)
    if len(explanation.matches) > _MOST_TREES:
        _add_overview(page, explanation)
    else:
        for match, unfolded in zip(explanation.matches, whole, strict=True):
            _add_match(page, match, "only glibc" if unfolded.needs else "nothing")
    if explanation.matches != whole:
        page.line(("glibc's own libraries are left out; --all shows them", "dim"))
        page.line()
    if explanation.kind in ("module", "distribution") and not explanation.matches:
        page.line(f"{explanation.what} has no native library of its own")
        page.line()
    for symbol in explanation.symbols:
        _add_symbol(page, symbol)
    for finding in report.findings:
        add_finding(page, finding)
    add_accepted(page, report)
    add_gaps(page, report)
    page.line((f"{counted(len(report.findings), 'finding')} about {explanation.what}", "bold"))
    return page.render()


def _without_glibc(match: Match) -> Match:
    def folded(needs: Sequence[Dependency]) -> tuple[Dependency, ...]:
        return tuple(replace(need, needs=folded(need.needs)) for need in needs if not _is_glibc(need))

    return (
        match
        if _GLIBC.fullmatch(os.path.basename(match.library.path))
        else replace(match, needs=folded(match.needs))
    )


def _is_glibc(need: Dependency) -> bool:
    """Not one that is missing, or that a package brings."""
    is_usual = need.library.distribution == "system" if need.library else need.via == Via.ASSUMED
    return is_usual and _GLIBC.fullmatch(need.name) is not None


def _add_uses(page: Page, explanation: Explanation) -> None:
    """Under each library, the packages that call it."""
    groups = defaultdict(list)
    for use in explanation.uses:
        groups[use.runtime, use.library].append(use)
    for (runtime, library), uses in groups.items():
        page.line((runtime, "bold"), *(["  ", *page.library(library)] if library else []))
        width = max(len(use.package) for use in uses) + 2
        for use in uses:
            page.line(f"  {use.package:{width}}", (" → ".join(use.chain), "dim"))
        page.line()
    if not groups:
        page.line(f"nothing here calls {explanation.what}")
        page.line()


def _add_overview(page: Page, explanation: Explanation) -> None:
    page.line(
        (f"{explanation.what}: {counted(len(explanation.matches), 'library', 'libraries')}", "bold"),
        ("  (explain one for its tree)", "dim"),
    )
    for match in explanation.matches:
        page.line("  ", *page.library(match.library))
    own = {match.library for match in explanation.matches}
    needs = {
        need.library or need.name: need
        for match in explanation.matches
        for need in match.needs
        if need.library not in own
    }
    page.line()
    page.line(("together they need", "bold"))
    _add_tree(page, [Dependency(n.name, n.library, n.via, tried=n.tried) for n in needs.values()], "  ")
    page.line()


def _add_match(page: Page, match: Match, least: str) -> None:
    path, owner = page.library(match.library)
    page.line((str(path), "bold"), owner)
    page.paragraph("  ", "; ".join(match.facts))
    _add_rows(
        page, "loaded by", ([" → ".join(chain)] for chain in match.chains), "no import that could be followed"
    )
    _add_libraries(page, "needed by", match.needed_by)
    _add_libraries(page, "other copies", match.other_copies)
    page.line(("  needs" if match.needs else f"  needs {least}", "dim"))
    _add_tree(page, match.needs, "  ")
    page.line()


def _add_libraries(page: Page, label: str, libraries: Iterable[Library], otherwise: str = "") -> None:
    _add_rows(page, label, map(page.library, libraries), otherwise)


def _add_rows(
    page: Page, label: str, rows: Iterable[Sequence[str | tuple[str, str]]], otherwise: str = ""
) -> None:
    lines = list(rows) or ([[otherwise]] if otherwise else [])
    if len(lines) > _MOST_ROWS:
        lines[_MOST_ROWS - 1 :] = [
            [(f"and {len(lines) - _MOST_ROWS + 1:,} more, listed by --format json", "dim")]
        ]
    for position, spans in enumerate(lines):
        page.line((f"  {'' if position else label:14}", "dim"), *spans)


def _add_tree(
    page: Page, needs: Sequence[Dependency], indent: str, shown: set[Library] | None = None
) -> None:
    """Libraries that have a line elsewhere in the tree share one at the end of their level."""
    shown = set() if shown is None else shown
    repeats = [need for need in needs if need.library in shown]
    firsts = [need for need in needs if need not in repeats]
    shown.update(need.library for need in firsts if need.library)
    for position, need in enumerate(firsts, 1):
        branch, below = ("└─ ", "   ") if position == len(firsts) and not repeats else ("├─ ", "│  ")
        found = ["  ", *page.library(need.library, need.runtime)] if need.library else []
        page.line(
            indent + branch, (need.name, "red" if need.tried else "bold"), (f"  [{need.via}]", "dim"), *found
        )
        for place in need.tried:
            page.line(indent + below, (f"tried {page.path(place)}", "dim"))
        _add_tree(page, need.needs, indent + below, shown)
    if repeats:
        page.line(indent + "└─ ", (f"again: {', '.join(need.name for need in repeats)}", "dim"))


def _add_symbol(page: Page, symbol: SymbolMatch) -> None:
    page.line(
        (symbol.demangled, "bold"), (f"  ({symbol.name})" if symbol.name != symbol.demangled else "", "dim")
    )
    _add_libraries(page, "defined by", symbol.defined_by, "nothing")
    for provider in dict.fromkeys(use.provider for use in symbol.wanted_by):
        page.line()
        _add_libraries(page, "wanted by", (use.user for use in symbol.wanted_by if use.provider == provider))
        _add_libraries(page, "bound to", [provider] if provider else [], "nothing")
    page.line()
