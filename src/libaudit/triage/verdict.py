"""From a log's facts to a verdict."""

import shlex
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Literal

from libaudit.audit.merge import merge
from libaudit.results import Evidence, Finding, Report, Severity, Target
from libaudit.runtimes.by_name import Runtime
from libaudit.triage.clues import Clue
from libaudit.triage.facts import Facts
from libaudit.triage.hazards import TROUBLE, hazard_clues, is_explained, resolved_mpi, weak_clues
from libaudit.triage.messages import stated_clues
from libaudit.triage.reading import Quote
from libaudit.triage.signs import signs

if TYPE_CHECKING:
    from libaudit.triage.target import Suspect

_MOST_QUOTES = 5
_MOST_PATHS = 8


@dataclass(frozen=True)
class Resemblance:
    """What the log looks like, where that is no conflict."""

    summary: str
    quote: Quote


@dataclass(frozen=True)
class Triage:
    verdict: Literal["conflict", "possible", "no-evidence"]
    report: Report
    quotes: dict[str, tuple[Quote, ...]]
    """The lines that support each finding, by its fingerprint."""
    runtimes: tuple[tuple[Runtime, str | None], ...]
    """Each with its file, unless it comes from a list of packages."""
    resemblances: tuple[Resemblance, ...]
    next_steps: tuple[str, ...]


def triage(facts: Facts, name: str, suspect: "Suspect | None" = None) -> Triage:
    clues = _merged([*stated_clues(facts), *hazard_clues(facts)]) or _merged(weak_clues(facts))
    supported = [(_finding(clue, suspect), clue.quotes) for clue in clues]
    if suspect and not clues and (hazard := suspect.hazard()):
        supported = [(replace(hazard, severity=Severity.WARNING), facts.quotes(*TROUBLE))]
    elif suspect and not clues and (hidden := suspect.hidden_module()):
        supported = [(replace(hidden, severity=Severity.WARNING), facts.quotes("python-package"))]
    merged = merge(supported, lambda pair: pair[0].fingerprint, lambda pair: pair[0].severity.rank)
    findings = [group[0][0] for group in merged]
    quotes = {
        finding.fingerprint: tuple(
            sorted([*dict.fromkeys(lines)][:_MOST_QUOTES], key=lambda quote: quote.line)
        )
        for (finding, lines), *_ in merged
    }
    blank = Report(Target(name, "", None, "log"), (), (), 0, 0)
    report = replace(suspect.report, loaded=None, inventory=()) if suspect else blank
    is_proven = any(clue.proven for clue in clues)
    return Triage(
        "conflict" if is_proven else "possible" if findings else "no-evidence",
        replace(report, findings=tuple(findings)),
        quotes,
        _runtimes(facts),
        () if is_proven else tuple(_resemblances(facts, bool(findings))),
        tuple(_next_steps(facts, name, findings, suspect is not None)),
    )


def _merged(clues: Iterable[Clue]) -> list[Clue]:
    """One for each rule, worded as its first proof, or else its best-supported hazard."""
    by_rule: dict[str, Clue] = {}
    for clue in sorted(clues, key=lambda clue: (not clue.proven, not clue.paths)):
        first = by_rule.setdefault(clue.rule, clue)
        by_rule[clue.rule] = replace(
            first,
            quotes=[*first.quotes, *clue.quotes],
            paths=[*dict.fromkeys([*first.paths, *clue.paths])][:_MOST_PATHS],
            terms=[*first.terms, *clue.terms],
        )
    return list(by_rule.values())


def _finding(clue: Clue, suspect: "Suspect | None") -> Finding:
    own = clue.finding()
    if suspect is None:
        return own
    if cause := suspect.cause_of(clue):
        return replace(cause, severity=own.severity)
    if clue.rule == "type-registered-twice" and len(binders := suspect.binders()) > 1:
        evidence = tuple(Evidence("may bind it", library) for library in binders[:_MOST_PATHS])
        return replace(own, evidence=evidence, packages=tuple(dict.fromkeys(b.distribution for b in binders)))
    doubt = (
        "a scan of the target does not show this: it has changed, or ran with other variables or elsewhere"
    )
    return suspect.with_owners(replace(own, details=(*own.details, doubt)))


def _runtimes(facts: Facts) -> tuple[tuple[Runtime, str | None], ...]:
    absent = {hit.groups.get("file") for hit in facts.of("missing-library", "unresolved-in-ldd")}
    seen = [*(s for s in facts.seen if s.runtime.family != "MPI"), *resolved_mpi(facts)]
    placed = {sighting.name for sighting in seen if sighting.folder}
    files = ((s.runtime, s.path) for s in seen if s.path not in absent and (s.folder or s.name not in placed))
    return (*dict.fromkeys(files), *((runtime, None) for runtime in facts.listed))


def _resemblances(facts: Facts, has_findings: bool) -> Iterator[Resemblance]:
    names = [sign.name for sign in signs().values() if sign.looks_like and sign.name in facts.hits]
    if has_findings:
        names = [name for name in names if name != "python-package"]
    general = [name for name in TROUBLE if name in names]
    specific = [name for name in names if name not in general]
    for name in specific + ([] if has_findings or is_explained(facts) else general[:1]):
        hit = facts.hits[name][0]
        summary = signs()[name].looks_like.format(name=hit.groups.get("name", ""))
        yield Resemblance(summary, hit.quote)
    if not names and not has_findings:
        for quote in facts.quotes("python-exception"):
            yield Resemblance("an ordinary Python exception", quote)


def _next_steps(facts: Facts, name: str, findings: list[Finding], has_target: bool) -> Iterator[str]:
    if findings and not has_target:
        yield f"libaudit triage {shlex.quote(name)} --target ENV"
    if findings:
        yield "libaudit run -- python PROGRAM"
        yield from (f"libaudit rules {rule}" for rule in dict.fromkeys(finding.rule for finding in findings))
    elif facts.of("python-package"):
        yield "python -m pip list"
    elif not is_explained(facts):
        yield "libaudit run -- python -X faulthandler PROGRAM"
