"""Simulates candidates against one finding, within the budget, and keeps the record of what was tried."""

import gc
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from libaudit.binaries.records import Binary
from libaudit.errors import UsageError
from libaudit.fetching.base import Unresolvable
from libaudit.fixing.completion import Completion, Unfit
from libaudit.fixing.dependants import new_lack
from libaudit.fixing.edits import Edit, Move, describe
from libaudit.fixing.leads import Leads
from libaudit.fixing.states import Alarm, Alarms, State, alarms_in, worse_than
from libaudit.hosts.python.requests import top_level_modules
from libaudit.process.host import Host, Progress
from libaudit.process.run import Lack, Run
from libaudit.results import GapKind, Severity
from libaudit.rules.drafts import stem_of
from libaudit.wording import canonical_name, listed

MOST_BYTES = 6 * 10**9
_STAYS = "the finding stays"


class Spent(Exception):
    """The budget, or one finding's share of it."""


@dataclass
class Budget:
    simulations: int
    progress: Progress
    used: int = 0
    fetched: dict[str, int] = field(default_factory=dict)
    """The bytes of native files of each release, be it only a companion of a candidate that was dropped."""

    @property
    def has_fetched_enough(self) -> bool:
        """It ends the walks through releases. The few other candidates are still tried."""
        return sum(self.fetched.values()) > MOST_BYTES

    @property
    def limit_met(self) -> str:
        is_of_bytes = self.has_fetched_enough and self.used < self.simulations
        return (
            f"{MOST_BYTES / 10**9:g} GB of native files" if is_of_bytes else f"{self.simulations} simulations"
        )


@dataclass(eq=False)
class Trial:
    """A candidate that removes the finding from the imports that show it."""

    label: str
    before: State
    state: State

    @property
    def edits(self) -> tuple[Edit, ...]:
        return self.state.edits[len(self.before.edits) :]

    @property
    def size(self) -> int:
        """A package that takes another's place is one change."""
        return max(1, sum(not isinstance(edit, Move) or edit.version is not None for edit in self.edits))

    @cached_property
    def added(self) -> list[Alarm]:
        """Without what the system was lacking all along, since no other candidate would supply it."""
        return [
            alarm
            for alarm in worse_than(self.before.alarms, self.state.alarms)
            if not (self.uncovers(alarm) and Leads(alarm).lacks_a_foreign_library)
        ]

    def uncovers(self, alarm: Alarm) -> bool:
        """A warning about files that stay as they are, which a failed import kept out of sight."""
        if alarm.severity is Severity.ERROR or alarm.key in self.before.alarms:
            return False
        earlier = (other for key, other in self.before.alarms.items() if key.platform == alarm.key.platform)
        broken = {module for other in earlier for module in other.broken}
        moved = {edit.key for edit in self.edits if isinstance(edit, Move)}
        return all(
            draft.evidence
            and moved.isdisjoint(canonical_name(item.library.distribution) for item in draft.evidence)
            and not broken.isdisjoint(request.name.partition(".")[0] for request in draft.imports)
            for draft, _ in alarm.cases
        )

    @cached_property
    def harm(self) -> Lack | None:
        moves = [edit for edit in self.edits if isinstance(edit, Move)]
        broken = {module for alarm in self.before.alarms.values() for module in alarm.broken}
        sessions = zip(self.before.sessions, self.state.sessions, strict=True)
        lacks = (new_lack(moves, was.host, now.host, broken) for was, now in sessions)
        return next(filter(None, lacks), None)

    @cached_property
    def resolved(self) -> int:
        return len(self.before.alarms.keys() - self.state.alarms.keys())


@dataclass(eq=False)
class Bench:
    state: State
    goal: Alarm
    budget: Budget
    share: int
    """The value of `budget.used` at which this finding has had enough."""
    tried: dict[str, str] = field(default_factory=dict)
    """What came of each candidate."""
    near_misses: list[Trial] = field(default_factory=list)
    """They remove it, and bring or uncover a few others."""
    _trials: dict[object, Trial | None] = field(default_factory=dict)

    def first_cure(self, candidates: Iterable[Sequence[Edit]], completion: Completion) -> Trial | None:
        trials = (self.screen(edits, completion) for edits in candidates)
        return next((trial for trial in trials if trial and self.holds(trial)), None)

    def screen(self, edits: Sequence[Edit], completion: Completion, in_a_walk: bool = False) -> Trial | None:
        """The quick half, which makes only the imports that show the finding. Raises Spent or FetchError."""
        question = (
            tuple(edits),
            bool(completion.pins),
            completion.most_companions,
            completion.catalogue.keeps_labels,
        )
        if question not in self._trials:
            if in_a_walk and self.budget.has_fetched_enough:
                raise Spent
            self._trials[question] = self._screened(edits, completion)
        return self._trials[question]

    def holds(self, trial: Trial) -> bool:
        """The slow half, which audits everything."""
        self.budget.progress(f"auditing all with {trial.label}")
        try:
            stays = self.goal.key in _alarms_of(trial.state)
        except Unfit as reason:
            self.tried[trial.label] = str(reason)
            return False
        if stays:
            self.tried[trial.label] = _STAYS
        elif not trial.added and (name := self._still_refused(trial.state)):
            self.tried[trial.label] = f"{name} still cannot load"
        elif trial.harm:
            self.tried[trial.label] = f"importing {trial.harm.gap.module} would fail: {trial.harm.gap.reason}"
        elif trial.added:
            rules = listed(alarm.cases[0].draft.rule for alarm in trial.added)
            self.tried[trial.label] = f"it brings {rules}"
            if len(trial.added) <= 3 and trial not in self.near_misses:
                self.near_misses.append(trial)
        else:
            return True
        return False

    def _still_refused(self, state: State) -> str | None:
        """A warning about a plug-in becomes a note when it fails for another reason, which is no cure."""
        draft, run = self.goal.cases[0]
        if draft.severity is Severity.ERROR or not draft.evidence:
            return None
        refused = (binary for binary in _refused([run]) if binary.path == draft.evidence[0].library.path)
        wanted = {(run.owner(binary).key, stem_of(binary)) for binary in refused}
        runs = [run for audit in state.audits[self.goal.key.platform] for run in audit.runs] if wanted else []
        return next((b.name for b in _refused(runs) if (runs[0].owner(b).key, stem_of(b)) in wanted), None)

    def _screened(self, edits: Sequence[Edit], completion: Completion) -> Trial | None:
        budget, label = self.budget, " and ".join(map(describe, edits))
        if budget.used >= min(self.share, budget.simulations):
            raise Spent
        budget.used += 1
        budget.progress(f"trying {label} ({budget.used} of at most {budget.simulations})")
        if budget.used % 8 == 0:
            gc.collect()  # a session turns the collector off, and each candidate leaves an environment behind
        try:
            state = completion.after(self.state, edits, budget.fetched)
            self._check_modules(state)
            self._check_goal(state)
        except Unresolvable:
            self.tried[label] = "no such build is offered for this target"
        except Unfit as reason:
            self.tried[label] = str(reason)
        else:
            return Trial(label, self.state, state)
        return None

    def _check_modules(self, state: State) -> None:
        """Importing a module that is not there loads nothing, and is a loss rather than a cure."""
        platform, draft = self.goal.key.platform, self.goal.cases[0].draft
        was, now = self.state.sessions[platform].host, state.sessions[platform].host
        moves = [edit for edit in state.edits[len(self.state.edits) :] if isinstance(edit, Move)]
        if any(move.version for move in moves):
            public = [r.name for r in draft.imports if not r.is_library and "._" not in f".{r.name}"]
            for old in filter(None, (move.replaces(was.environment) for move in moves)):
                names = [module.name for module in top_level_modules(was.environment, old)]
                is_kept = any(move.key == old.key and move.version for move in moves)
                if is_kept:
                    public += [name for name in names if not name.startswith("_")]
                    public += [] if any(map(now.path_of, names)) else names[:1]
            if lost := [name for name in public if was.path_of(name) and not now.path_of(name)]:
                raise Unfit(f"it has no module {lost[0]}")

    def _check_goal(self, state: State) -> None:
        platform = self.goal.key.platform
        now = state.sessions[platform].host
        if self._first_run is None:
            if self.goal.key in _alarms_of(state):
                raise Unfit(_STAYS)
            return
        run = self._quick_run(now)
        if self.goal.key in alarms_in([run], now.environment, platform):
            raise Unfit(_STAYS)
        if _doubts(run) > _doubts(self._first_run):
            raise Unfit("it cannot be told whether the finding goes")

    def _quick_run(self, host: Host) -> Run:
        """What is wrong with the installation itself shows without any import."""
        imports = self.goal.cases[0].draft.imports
        run = host.run(imports)
        run.stands_for_all = not imports
        return run

    @cached_property
    def _first_run(self) -> Run | None:
        """None where it takes more than its own imports to show the finding."""
        platform = self.goal.key.platform
        run = self._quick_run(self.state.sessions[platform].host)
        return run if self.goal.key in alarms_in([run], run.environment, platform) else None


def _alarms_of(state: State) -> Alarms:
    try:
        return state.alarms
    except UsageError as error:
        raise Unfit("a module that was asked for is gone") from error


def _refused(runs: Sequence[Run]) -> list[Binary]:
    """The files that lack something in one of these processes, and load in none."""
    outcomes = [attempt.outcome for run in runs for attempt in run.attempts]
    working = {loaded.binary for outcome in outcomes if not outcome.problems for loaded in outcome.added}
    requesters = (problem.requester for outcome in outcomes for problem in outcome.problems)
    return [loaded.binary for loaded in requesters if loaded and loaded.binary not in working]


def _doubts(run: Run) -> int:
    return sum(gap.kind is GapKind.CONDITION for gap in run.gaps)
