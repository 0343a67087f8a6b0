"""Seeks releases for an import that, once its error is cured, would stop at a module or a name."""

from collections.abc import Iterator
from dataclasses import replace

from libaudit.fixing.completion import Unfit
from libaudit.fixing.states import Alarm, State
from libaudit.fixing.trials import Bench
from libaudit.process.run import Lack
from libaudit.results import Severity


def by_import(cured: Alarm) -> Iterator[Alarm]:
    """One for each import that it stopped, since each may lack something else."""
    cases = {case.draft.imports: case for case in cured.cases if case.draft.severity is Severity.ERROR}
    return (replace(cured, cases=[case]) for imports, case in cases.items() if imports)


def lack_of(goal: Alarm, state: State) -> Lack | None:
    return next(iter(state.sessions[goal.key.platform].host.run(goal.cases[0].draft.imports).lacks), None)


class LackBench(Bench):
    def _check_goal(self, state: State) -> None:
        if lack := lack_of(self.goal, state):
            raise Unfit(lack.gap.reason)
