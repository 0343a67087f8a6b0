"""Searches for the smallest set of edits that removes the findings and adds none."""

from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import chain

from libaudit.errors import UsageError
from libaudit.fetching.base import FetchError
from libaudit.fixing import candidates, releases
from libaudit.fixing.completion import Completion
from libaudit.fixing.edits import Edit, Move
from libaudit.fixing.lack_trials import LackBench, by_import, lack_of
from libaudit.fixing.leads import Leads
from libaudit.fixing.needs import newly_unmet
from libaudit.fixing.real_imports import spelled
from libaudit.fixing.real_trials import RealBench, Rehearsal, suspects_of
from libaudit.fixing.states import Alarm, Key, State, worse_than
from libaudit.fixing.trials import Bench, Budget, Spent, Trial
from libaudit.fixing.walks import NEAREST
from libaudit.wording import listed


@dataclass(frozen=True)
class Cure:
    edits: tuple[Edit, ...]
    resolves: frozenset[Key]


@dataclass(eq=False)
class Search:
    base: State
    completion: Completion
    budget: Budget
    is_installed: bool
    """A lock file has no place for a lasting preload."""
    from_the_system: Collection[str] = ()
    """The findings that a package of the system is known to remove, so that no release is sought for them."""
    cures: list[Cure] = field(default_factory=list)
    tried: dict[Key, list[str]] = field(default_factory=dict)
    failure: str | None = None
    """Why some packages could not be fetched."""
    still_failing: dict[str, str] = field(default_factory=dict)
    """The imports that go on failing once their errors are cured, each with the reason."""

    def run(self, goals: Collection[Key]) -> State:
        """The state that the cures lead to."""
        state, waiting = self.base, sorted(goals, key=lambda key: -self.base.alarms[key].severity.rank)
        while waiting := [key for key in waiting if key in state.alarms]:
            goal, left = state.alarms[waiting.pop(0)], self.budget.simulations - self.budget.used
            # One stubborn finding must not starve the others of its severity.
            has_peers = any(state.alarms[key].severity is goal.severity for key in waiting)
            bench = Bench(state, goal, self.budget, self.budget.used + (left // 2 + 1 if has_peers else left))
            if trial := self._cure(bench, may_go_on=True):
                self.cures.append(
                    Cure(trial.edits, frozenset(state.alarms.keys() - trial.state.alarms.keys()))
                )
                state = trial.state
        return self._without_idle_edits(state)

    def run_for_real(self, state: State, goals: Sequence[Alarm], rehearsal: Rehearsal) -> State:
        """For errors that only a real import shows. The first and the last state get those that they have."""
        left = []
        for goal in goals:
            self.base.alarms[goal.key] = goal
            if self.cures and not rehearsal.failure(goal, state):
                self.cures[-1] = replace(self.cures[-1], resolves=self.cures[-1].resolves | {goal.key})
                continue
            if trial := self._cure_for_real(state, goal, rehearsal):
                self.cures.append(Cure(trial.edits, frozenset([goal.key])))
                state = trial.state
            else:
                left.append(goal)
        state.alarms.update((goal.key, goal) for goal in left)
        return state

    def rehearse(self, state: State, rehearsal: Rehearsal) -> State:
        """An import whose error is cured may go on to fail for a reason that no file shows."""
        goals = self._cured_errors() if rehearsal.can_stage(state) else []
        return self._carried_on(
            state, goals, rehearsal.failure, partial(self._cure_for_real, rehearsal=rehearsal)
        )

    def foresee(self, state: State) -> State:
        """The same without real imports, as far as the files show that a module or a name is lacking."""

        def failure(goal: Alarm, state: State) -> str | None:
            return lack.gap.reason if (lack := lack_of(goal, state)) else None

        goals = [goal for cured in self._cured_errors() for goal in by_import(cured)]
        return self._carried_on(state, goals, failure, self._cure_lack)

    def _cured_errors(self) -> list[Alarm]:
        cured = (self.base.alarms.get(key) for cure in self.cures for key in sorted(cure.resolves))
        return [goal for goal in cured if goal and goal.broken]

    def _carried_on(
        self,
        state: State,
        goals: Sequence[Alarm],
        failure_of: Callable[[Alarm, State], str | None],
        cure: Callable[[State, Alarm], Trial | None],
    ) -> State:
        first, working = state, []
        for goal in goals:
            if (failure := failure_of(goal, state)) and (trial := cure(state, goal)):
                self.cures.append(Cure(trial.edits, frozenset([goal.key])))
                state, failure = trial.state, None
            if failure:
                self.still_failing[spelled(goal.cases[0].draft.imports)] = failure
            else:
                working.append(goal)
        if state is first:
            return state
        cures, shorter = self.cures, self._without_idle_edits(state)
        if not any(failure_of(goal, shorter) for goal in working):
            return shorter
        self.cures = cures
        return state

    def _cure_lack(self, state: State, goal: Alarm) -> Trial | None:
        lack = lack_of(goal, state)
        suspects = [package for package in lack.packages if package.is_installed] if lack else []
        bench = LackBench(state, goal, self.budget, self.budget.simulations)
        walk = partial(releases.nearest_cure, bench, suspects, releases.THOROUGH, self.completion)
        return self._attempt(bench, [], walk)

    def _cure_for_real(self, state: State, goal: Alarm, rehearsal: Rehearsal) -> Trial | None:
        bench = RealBench(state, goal, self.budget, self.budget.simulations, rehearsal=rehearsal)
        walk = partial(releases.nearest_cure, bench, suspects_of(goal, state), releases.THOROUGH)
        remarks = list[str]()
        trial = self._attempt(bench, remarks, partial(walk, self.completion))
        if trial is None and self.completion.pins:
            trial = self._attempt(bench, remarks, partial(walk, replace(self.completion, pins={})))
        self.tried[goal.key] = [*_grouped(bench.tried), *dict.fromkeys(remarks)]
        return trial

    def _attempt(
        self, bench: Bench, remarks: list[str], way: Callable[[], Trial | None], reserve: int = 0
    ) -> Trial | None:
        """`reserve` is kept for the cheaper ways that come later."""
        bench.share -= reserve
        try:
            return way()
        except Spent:
            remarks.append(f"the search was cut short by its budget of {self.budget.limit_met}")
        except (FetchError, UsageError) as error:
            self.failure = self.failure or str(error)
            remarks.append(f"other packages could not be tried: {error}")
        finally:
            bench.share += reserve
        return None

    def _cure(self, bench: Bench, may_go_on: bool) -> Trial | None:
        leads, kept, remarks = Leads(bench.goal), self.completion, list[str]()
        if self.is_installed and next(candidates.start_ups(leads), None):
            kept = replace(kept, most_companions=0)  # nothing larger than one change can win

        attempt, first = partial(self._attempt, bench, remarks), bench.first_cure
        released = partial(self._released, bench, leads)

        def ways() -> Iterator[Trial | None]:
            if not leads.comes_from_the_shell:
                yield attempt(lambda: released(kept), reserve=(bench.share - self.budget.used) // 4)
                yield attempt(lambda: first(candidates.additions(leads, kept), kept))
                yield attempt(lambda: first(candidates.other_builds(leads, kept), kept))
            if self.is_installed:
                yield attempt(lambda: first(candidates.start_ups(leads), kept))

        best = attempt(lambda: first(candidates.restorations(leads, kept), self.completion))
        for trial in () if best else filter(None, ways()):
            best = trial if best is None or trial.size < best.size else best
            if best.size == 1:
                break
        if best is None and not leads.comes_from_the_shell:
            free = replace(self.completion, pins={})
            if kept.pins:
                best = attempt(
                    lambda: first(candidates.restorations(leads, free), free) or released(free), reserve=2
                )
            if best is None and (plain := list(candidates.plain_builds(leads))):
                loose = replace(free, catalogue=replace(free.catalogue, keeps_labels=False))
                unlabelled = chain(candidates.restorations(leads, loose), plain)
                best = attempt(lambda: first(unlabelled, loose) or released(loose), reserve=2)
            best = best or attempt(lambda: first(candidates.wheels_for_condas(leads), free), reserve=2)
            best = best or (attempt(lambda: self._after_near_misses(bench), reserve=2) if may_go_on else None)
            best = best or next((m for m in bench.near_misses if all(map(m.uncovers, m.added))), None)
            best = best or attempt(lambda: first(candidates.removals(leads), free))
        self.tried[bench.goal.key] = [*_grouped(bench.tried), *dict.fromkeys(remarks)]
        return best

    def _released(self, bench: Bench, leads: Leads, completion: Completion) -> Trial | None:
        if leads.is_sought_by_source or bench.goal.reported_as in self.from_the_system:
            return None

        def wished(moves_others: bool) -> Trial | None:
            return bench.first_cure(candidates.wished_releases(leads, completion, moves_others), completion)

        if trial := wished(moves_others=False):
            return trial
        # One older NumPy, with the few that must follow it, may be less than a release for each error.
        alarms = map(Leads, bench.state.alarms.values())
        alike = sum(other.is_error and leads.shares_a_wish_with(other) for other in alarms)
        if alike and (trial := wished(leads.is_error)) and trial.size <= alike + 1:
            return trial
        nearest = releases.nearest_cure(bench, leads.suspects, _strides(leads), completion)
        if nearest is None:
            return wished(leads.is_error)
        # An older release may help only by the older NumPy that it brings, and then need not move itself.
        companions = {edit.key for edit in nearest.edits[1:] if isinstance(edit, Move)}
        with suppress(Spent):
            is_suspect = any(key in companions for key, _ in leads.wishes)
            if is_suspect and (trial := wished(leads.is_error)) and trial.size < nearest.size:
                return trial
        return nearest

    def _after_near_misses(self, bench: Bench) -> Trial | None:
        """A failed import hides whatever would fail after it, so a cure can seem to bring a new finding."""
        for miss in bench.near_misses[:2]:
            state: State | None = miss.state
            for key in (alarm.key for alarm in miss.added):
                if state and key in state.alarms:
                    further = self._cure(Bench(state, state.alarms[key], self.budget, bench.share), False)
                    state = further.state if further else None
            if (
                state
                and bench.goal.key not in state.alarms
                and not worse_than(bench.state.alarms, state.alarms)
            ):
                return Trial(miss.label, bench.state, state)
        return None

    def _without_idle_edits(self, state: State) -> State:
        """A later cure may remove an earlier one's findings too, or move the same package on."""
        for number in reversed(range(len(self.cures) - 1)):
            idle, rest = self.cures[number], [*self.cures[:number], *self.cures[number + 1 :]]
            later = self.cures[number + 1 :]
            places = {edit.place for cure in later for edit in cure.edits if isinstance(edit, Move)}
            if not any(isinstance(e, Move) and e.place in places for e in idle.edits) and not any(
                _involved(self.base.alarms[key]) & {key for key, _ in places}
                for key in idle.resolves & self.base.alarms.keys()
            ):
                continue
            self.budget.progress("looking for changes that are not needed")
            with suppress(FetchError, UsageError):
                shorter = self.base
                for edit in (edit for cure in rest for edit in cure.edits):
                    shorter = shorter.after(edit, self.completion.indexes)
                platforms = range(len(state.sessions))
                is_met = not any(
                    newly_unmet(self.base.environment(p), shorter.environment(p)) for p in platforms
                )
                if is_met and not worse_than(state.alarms, shorter.alarms):
                    rest[-1] = replace(rest[-1], resolves=rest[-1].resolves | idle.resolves)
                    self.cures, state = rest, shorter
        return state


def _involved(alarm: Alarm) -> set[str]:
    return {package.key for package in Leads(alarm).involved}


def _strides(leads: Leads) -> Sequence[int]:
    """Where there is a plain way out, a long search for a release is not worth its downloads."""
    if leads.proposes_a_swap or leads.lacks_a_foreign_library or any(candidates.start_ups(leads)):
        return releases.QUICK if leads.is_error else (NEAREST,)
    return releases.THOROUGH if leads.is_error else releases.USUAL


def _grouped(tried: dict[str, str]) -> Iterator[str]:
    for outcome in dict.fromkeys(tried.values()):
        yield f"{listed((label for label in tried if tried[label] == outcome), 12)}: {outcome}"
