"""The one merge: cases with the same rule and cause are one finding."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple, TypeVar

from libaudit.claims import Refused
from libaudit.packages.environment import Environment
from libaudit.process.run import Run
from libaudit.results import Severity, fingerprint
from libaudit.rules.drafts import Draft
from libaudit.rules.engine import run_rules

Item = TypeVar("Item")


class Case(NamedTuple):
    """A draft, and the process that showed it."""

    draft: Draft
    run: Run


def merge(
    items: Iterable[Item], key: Callable[[Item], str], weight: Callable[[Item], Any]
) -> list[list[Item]]:
    """Grouped by fingerprint, each group with its weightiest item first, or the earliest of those."""
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return [sorted(group, key=weight, reverse=True) for group in groups.values()]


def causes_in(runs: Iterable[Run], main: Environment) -> list[list[Case]]:
    """The cases of each cause, the clearest first."""

    def weight(case: Case) -> tuple[int, ...]:
        """The worst, then the fullest for a note and the shortest otherwise."""
        draft, run = case
        fullness = len(draft.evidence) if draft.lists_all or draft.severity is Severity.NOTE else 0
        is_main = run.environment is main
        return draft.severity.rank, is_main, draft.gravity, fullness, -len(draft.imports), -len(run.imported)

    cases = (Case(draft, run) for run in runs for draft in run_rules(run))
    alike = merge(
        cases, lambda case: case.draft.fingerprint, lambda case: (*weight(case), -case.draft.breadth)
    )
    related = merge(alike, lambda group: _cause_of(group[0]), lambda group: weight(group[0]))
    causes = [[case for group in groups for case in group] for groups in related]
    # One package's optional load may be the very one that another requires.
    drafts = (cause[0].draft for cause in causes)
    alarms = {
        d.claim.message for d in drafts if d.severity is not Severity.NOTE and isinstance(d.claim, Refused)
    }
    return [cause for cause in causes if not _only_repeats(cause[0].draft, alarms)]


def _cause_of(case: Case) -> str:
    draft = case.draft
    return fingerprint(draft.rule, "", *draft.common_cause) if draft.common_cause else draft.fingerprint


def _only_repeats(draft: Draft, refusals: set[str]) -> bool:
    is_absence = draft.severity is Severity.NOTE and draft.rule == "load-missing-library"
    return (
        is_absence
        and len(draft.modules) == 1
        and isinstance(draft.claim, Refused)
        and draft.claim.message in refusals
    )
