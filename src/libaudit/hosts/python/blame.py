"""Picks, among the failed loads that an exception followed, the one to report."""

import os
from collections.abc import Sequence

from libaudit.hosts.python.evaluator.values import Raised
from libaudit.loader.records import Fault
from libaudit.process.run import Attempt, Run


def blamed(run: Run, raised: Raised, around: Sequence[Attempt]) -> Attempt:
    """Packages try several names and builds. The one that came closest to loading says most."""
    cause = raised.cause
    if cause is None:
        cause = max(raised.suspects, key=_closeness)
    elif cause.outcome.root is None and cause.outcome.problems[0].fault is Fault.MISSING_LIBRARY:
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
