"""Finds all that an import lacks, by taking each missing library for supplied and making it again."""

import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field

from libaudit.audit.merge import Case
from libaudit.audit.suppliers import offers_for, own_offer
from libaudit.loader.records import Fault, Via
from libaudit.loader.system import system_file_name
from libaudit.process.entry import Entry
from libaudit.process.host import Host
from libaudit.process.run import Attempt, Certainty, Request, Run
from libaudit.rules import remedies
from libaudit.rules.failures import Failure, failures_of
from libaudit.rules.loading.absences import wanted_name
from libaudit.rules.loading.missing_library import is_alarming
from libaudit.systems.managers import Manager, Offer

Supplying = Callable[[Host, frozenset[str]], Host]
"""A host like this one, on a system that has these libraries too."""
_Start = tuple[Request, ...] | Entry
"""Some imports, or an application."""
_MOST_ROUNDS = 24
_MOST_OFFERS = 4


@dataclass(eq=False)
class Want:
    """A missing library, and the packages that are yet to be tried for it."""

    failure: Failure
    offers: list[Offer]
    last_resort: Offer | None
    """For when none is seen to help, as where the code looks for the file itself."""

    @property
    def offer(self) -> Offer | None:
        return self.offers[0] if self.offers else self.last_resort

    @property
    def libraries(self) -> frozenset[str]:
        if self.offers:
            return self.offers[0].libraries
        return frozenset([system_file_name(self.failure.problem.name, self.failure.run.process.machine)])

    @property
    def name(self) -> str:
        """As the package spells it."""
        name = wanted_name(self.failure)
        if self.offer is None or name in self.offer.libraries:
            return name
        stem = os.path.basename(name).partition(".so")[0]
        return min(
            self.offer.libraries, key=lambda held: (not held.startswith(f"{stem}.so"), len(held), held)
        )


@dataclass(eq=False)
class Shortage:
    """All that the imports of one finding lack."""

    cases: Sequence[Case]
    manager: Manager
    wants: list[Want] = field(default_factory=list)
    """Those that the audit has met."""
    behind: list[Want] = field(default_factory=list)
    """Those that show once these are supplied."""
    shared: list[Want] = field(default_factory=list)
    """Those that it uses too, and that were supplied for another finding before it came to them."""
    on_first_use: dict[str, list[str]] = field(default_factory=dict)
    """By purpose, the packages that the imports themselves can do without."""
    is_cut_short: bool = False


class Search:
    """All findings of one host go on together, so that each round evaluates a module once."""

    def __init__(self, host: Host, manager: Manager) -> None:
        self._host = host
        self._manager = manager
        self._wants: dict[object, Want] = {}
        self._starts: dict[_Start, list[Shortage]] = {}

    def add(self, shortage: Shortage) -> None:
        for draft, run in shortage.cases:
            failures = [f for f in _absences(run) if draft.absence and f.attempt is draft.absence.attempt]
            wants = [self._wants.setdefault(_key(f), self._want(f)) for f in failures]
            shortage.wants += wants
            can_go_on = run.host is self._host and run.environment.platform.system == "linux"
            if can_go_on and any(want.offers for want in wants):
                self._starts.setdefault(draft.imports, []).append(shortage)
                if run.entry:
                    self._starts.setdefault(run.entry, []).append(shortage)

    def _want(self, failure: Failure) -> Want:
        if remedies.restore_lost(failure.run, wanted_name(failure)):
            return Want(failure, [], None)
        offers = offers_for(self._manager, failure)[:_MOST_OFFERS]
        return Want(failure, offers, own_offer(self._manager, failure))

    def go_on(self, supplying: Supplying) -> list[Run]:
        """Returns the last process of each start.

        An application is dear to follow, so its imports come first. It then shows what its calls still lack.
        """
        runs: list[Run] = []
        for is_application in (False, True):
            starts = {
                s: shortages
                for s, shortages in self._starts.items()
                if isinstance(s, Entry) == is_application
            }
            for start, run in self._rounds(starts, supplying).items():
                self._share_out(run, starts[start])
                runs.append(run)
        return runs

    def _rounds(self, pending: dict[_Start, list[Shortage]], supplying: Supplying) -> dict[_Start, Run]:
        last: dict[_Start, Run] = {}
        for _ in range(_MOST_ROUNDS):
            if not pending:
                break
            host = supplying(self._host, frozenset[str]().union(*(w.libraries for w in self._wants.values())))
            tried = {key: want.offers for key, want in self._wants.items()}
            last |= {s: host.launch(s) if isinstance(s, Entry) else host.run(s) for s in pending}
            pending = {s: pending[s] for s in pending if self._learn_from(last[s], pending[s], tried)}
        for shortages in pending.values():
            for shortage in shortages:
                shortage.is_cut_short = True
        return last

    def _share_out(self, run: Run, shortages: Sequence[Shortage]) -> None:
        """So that each finding's packages are enough without those of any other."""
        by_library = {name: want for want in self._wants.values() if want.offers for name in want.libraries}
        for attempt in run.attempts:
            edges = (edge for loaded in attempt.outcome.added for edge in loaded.edges)
            names = [attempt.outcome.assumed, *(edge.name for edge in edges if edge.via is Via.ASSUMED)]
            wants = [
                want for n in names if (want := by_library.get(system_file_name(n, run.process.machine)))
            ]
            if wants and attempt.certainty >= Certainty.REQUIRED and not attempt.outcome.problems:
                _nearest(shortages, attempt).shared += wants

    def _learn_from(self, run: Run, shortages: Sequence[Shortage], tried: dict[object, list[Offer]]) -> bool:
        """Whether another round could get further."""
        has_news = False
        for failure in _absences(run):
            key = _key(failure)
            shortage = _nearest(shortages, failure.attempt)
            purpose = failure.attempt.needed_for
            if key in tried:
                self._wants[key].offers = tried[key][1:]
                has_news |= bool(tried[key])
            elif purpose and not any(want.failure.attempt.needed_for for want in shortage.wants):
                offer = self._want(failure).offer
                shortage.on_first_use.setdefault(purpose, []).extend([offer.package] if offer else [])
            else:
                shortage.behind.append(self._wants.setdefault(key, self._want(failure)))
                has_news = True
        return has_news


def _absences(run: Run) -> Iterator[Failure]:
    return (f for f in failures_of(run) if f.problem.fault is Fault.MISSING_LIBRARY and is_alarming(f))


def _key(failure: Failure) -> object:
    """The same in another process."""
    return tuple(module.name for module in failure.attempt.importers[-1:]), failure.problem.name


def _nearest(shortages: Sequence[Shortage], attempt: Attempt) -> Shortage:
    """One request, such as a script, may fail in several places. This tells which one a load belongs to."""

    def packages_on_the_way(attempt: Attempt) -> set[str]:
        return {module.name.partition(".")[0] for module in attempt.importers}

    def nearness(shortage: Shortage) -> int:
        ways = (packages_on_the_way(want.failure.attempt) for want in (*shortage.wants, *shortage.behind))
        return max((len(own & way) for way in ways), default=0)

    own = packages_on_the_way(attempt)
    return max(shortages, key=nearness)
