"""Picks, among the failed loads that an exception followed, the one to report."""

import os
from collections.abc import Sequence
from dataclasses import replace

from libaudit.hosts.python.evaluator.values import Raised
from libaudit.loader.records import Fault
from libaudit.process.run import Attempt, Run


def blamed(run: Run, raised: Raised, around: Sequence[Attempt]) -> Attempt:
    """Packages try several names and builds. The one that came closest to loading says most."""
    cause = raised.cause
    if cause is None:
        # A package may list the places of a library again after it has opened it.
        loaded = {os.path.basename(o.opened_as) for o in run.objects}
        unmet = [a for a in raised.suspects if not a.is_miss or os.path.basename(wanted_by(a)) not in loaded]
        cause = max(unmet or raised.suspects, key=_closeness)
    elif cause.is_miss:
        siblings = [
            a
            for a in around
            if a.importers[-1:] == cause.importers[-1:] and core_of(wanted_by(a)) == core_of(wanted_by(cause))
        ]
        cause = max([cause, *siblings], key=_closeness)
    # A recording may stem from another process, which had the same failure.
    twins = (
        a
        for a in reversed(run.attempts)
        if a is cause
        or (a.outcome.problems and a.failure == cause.failure and a.importers[-1:] == cause.importers[-1:])
    )
    return next(twins, cause)


def hopes_beside(cause: Attempt, around: Sequence[Attempt]) -> list[Attempt]:
    """For a certain failure: the package's other tries, which a machine that cannot be seen may satisfy."""
    if not _is_certain(cause):
        return []
    package = _package_of(cause)
    return [other for other in around if not _is_certain(other) and _package_of(other) == package]


def in_doubt(cause: Attempt, hopes: Sequence[Attempt]) -> Attempt:
    """A file that is there and does not load still says more than one that the machine may lack."""
    if cause.is_miss:
        return max(hopes, key=_closeness)
    cause.outcome = replace(
        cause.outcome, problems=tuple(replace(problem, certain=False) for problem in cause.outcome.problems)
    )
    return cause


def _is_certain(attempt: Attempt) -> bool:
    return any(problem.certain for problem in attempt.outcome.problems)


def _package_of(attempt: Attempt) -> list[str]:
    return [module.name.partition(".")[0] for module in attempt.importers[-1:]]


def wanted_by(attempt: Attempt) -> str:
    root = attempt.outcome.root
    return root.requested_as if root else attempt.outcome.problems[0].name


def core_of(name: str) -> str:
    """What the spellings of one library share: `cairo` of `libcairo.so.2` and `cairo-2.dll`."""
    return os.path.basename(name).removeprefix("lib").partition(".")[0].partition("-")[0]


def _closeness(attempt: Attempt) -> tuple[bool, ...]:
    problem = attempt.outcome.problems[0]
    return (
        problem.fault is not Fault.MISSING_LIBRARY,
        attempt.outcome.root is not None,
        attempt.is_decided,
        ".so" in problem.name,
        not attempt.is_search,
    )
