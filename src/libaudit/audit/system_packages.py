"""Finds all that the system has to install, by taking each missing library for supplied and going on."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace

from libaudit.audit.merge import Case
from libaudit.audit.suppliers import manager_of, offers_for, own_offer
from libaudit.loader.records import Fault
from libaudit.loader.system import system_file_name
from libaudit.process.host import Host
from libaudit.process.run import Request, Run
from libaudit.results import Finding, Remedy, Severity, SystemInstall
from libaudit.rules import remedies
from libaudit.rules.failures import Failure, failures_of
from libaudit.rules.loading.absences import wanted_name
from libaudit.rules.loading.missing_library import is_alarming
from libaudit.rules.loading.other_builds import other_wheels
from libaudit.systems.managers import Manager, Offer, command
from libaudit.wording import counted, listed

Supplying = Callable[[Host, frozenset[str]], Host]
"""A host like this one, on a system that has these libraries too."""
_Imports = tuple[Request, ...]
_MOST_ROUNDS = 16
_MOST_OFFERS = 4
_MOST_NAMES = 12


@dataclass(eq=False)
class _Want:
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
class _Shortage:
    """All that the imports of one finding lack."""

    cases: Sequence[Case]
    manager: Manager
    wants: list[_Want] = field(default_factory=list)
    """Those that the audit has met."""
    behind: list[_Want] = field(default_factory=list)
    """Those that show once these are supplied."""
    on_first_use: dict[str, list[str]] = field(default_factory=dict)
    """By purpose, the packages that the imports themselves can do without."""
    is_cut_short: bool = False


def with_system_packages(
    findings: Sequence[Finding], causes: Sequence[Sequence[Case]], supplying: Supplying
) -> list[Finding]:
    """`causes` has the cases of each finding."""
    shortages: dict[int, _Shortage] = {}
    searches: dict[Host, _Search] = {}
    for number, cases in enumerate(causes):
        draft, run = cases[0]
        if draft.absence and draft.severity is not Severity.NOTE and (manager := manager_of(run)):
            shortages[number] = shortage = _Shortage(cases, manager)
            searches.setdefault(run.host, _Search(run.host, manager)).add(shortage)
    for search in searches.values():
        search.go_on(supplying)
    return [
        _completed(finding, shortages[number]) if number in shortages else _with_advice(finding, cases[0])
        for number, (finding, cases) in enumerate(zip(findings, causes, strict=True))
    ]


class _Search:
    """All findings of one host go on together, so that each round evaluates a module once."""

    def __init__(self, host: Host, manager: Manager) -> None:
        self._host = host
        self._manager = manager
        self._wants: dict[object, _Want] = {}
        self._pending: dict[_Imports, list[_Shortage]] = {}

    def add(self, shortage: _Shortage) -> None:
        for draft, run in shortage.cases:
            failures = [f for f in _absences(run) if draft.absence and f.attempt is draft.absence.attempt]
            wants = [self._wants.setdefault(_key(f), self._want(f)) for f in failures]
            shortage.wants += wants
            can_go_on = run.host is self._host and run.environment.platform.system == "linux"
            if can_go_on and any(want.offers for want in wants):
                self._pending.setdefault(draft.imports, []).append(shortage)

    def _want(self, failure: Failure) -> _Want:
        if remedies.restore_lost(failure.run, wanted_name(failure)):
            return _Want(failure, [], None)
        offers = offers_for(self._manager, failure)[:_MOST_OFFERS]
        return _Want(failure, offers, own_offer(self._manager, failure))

    def go_on(self, supplying: Supplying) -> None:
        for _ in range(_MOST_ROUNDS):
            if not self._pending:
                return
            host = supplying(self._host, frozenset[str]().union(*(w.libraries for w in self._wants.values())))
            tried = {key: want.offers for key, want in self._wants.items()}
            self._pending = {
                imports: shortages
                for imports, shortages in self._pending.items()
                if self._learn_from(host.run(imports), shortages, tried)
            }
        for shortages in self._pending.values():
            for shortage in shortages:
                shortage.is_cut_short = True

    def _learn_from(self, run: Run, shortages: Sequence[_Shortage], tried: dict[object, list[Offer]]) -> bool:
        """Whether another round could get further."""
        has_news = False
        for failure in _absences(run):
            key = _key(failure)
            shortage = max(shortages, key=lambda shortage: _nearness(shortage, failure))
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


def _nearness(shortage: _Shortage, failure: Failure) -> int:
    """One request, such as a script, may fail in several places. This tells whose turn has come."""

    def packages_on_the_way(failure: Failure) -> set[str]:
        return {module.name.partition(".")[0] for module in failure.attempt.importers}

    wants, own = (*shortage.wants, *shortage.behind), packages_on_the_way(failure)
    return max((len(own & packages_on_the_way(want.failure)) for want in wants), default=0)


def _completed(finding: Finding, shortage: _Shortage) -> Finding:
    manager, wants = shortage.manager, [*shortage.wants, *shortage.behind]
    packages = _distinct(want.offer.package for want in wants if want.offer)
    unmet = [want for want in wants if want.offer is None]
    details = [*finding.details]
    if later := [want.name for want in shortage.behind]:
        details.append(f"once that is there, it also needs {listed(later, _MOST_NAMES)}")
    if shortage.is_cut_short:
        details.append("it may need still more; scan again once these are installed")
    for name in dict.fromkeys(want.name for want in unmet):
        if others := manager.other_releases(name):
            details.append(f"Debian {manager.release} has no {name}; its {others[0]} is no substitute")
    for purpose, extra in shortage.on_first_use.items():
        details += [f"for {purpose} it will also need {' '.join(_distinct(extra))}"] if extra else []
    details += _other_wheels(shortage.cases)
    first = [_install(manager, packages)] if packages else []
    last = [_look_elsewhere(want.failure) for want in unmet[:1]]
    names = tuple(dict.fromkeys(want.name for want in unmet))
    return replace(
        finding,
        details=tuple(details),
        remedies=(*first, *finding.remedies, *last),
        system_install=SystemInstall(manager.program, packages, names),
    )


def _other_wheels(cases: Sequence[Case]) -> list[str]:
    """The remedies are for the package of the headline, and others may lack the same library."""
    rest = list({f.victim: f for case in cases if (f := case.draft.absence)}.values())[1:]
    return [f"for {f.victim.name} alone: {p.summary}" for f in rest for p in other_wheels(f, wanted_name(f))]


def _with_advice(finding: Finding, case: Case) -> Finding:
    """For what nothing is known to need, and for a system whose packages are not known."""
    draft, run = case
    if draft.absence is None:
        return finding
    manager = manager_of(run)
    failures = (f for f in failures_of(run) if f.problem.fault is Fault.MISSING_LIBRARY)
    absent = [f for f in failures if f.victim is draft.absence.victim and wanted_name(f) in finding.terms]
    offers = [own_offer(manager, failure) for failure in absent] if manager else []
    packages = _distinct(offer.package for offer in offers if offer)
    remedy = _install(manager, packages) if manager and packages else _look_elsewhere(draft.absence)
    return replace(finding, remedies=(*finding.remedies, remedy))


def _install(manager: Manager, packages: Sequence[str]) -> Remedy:
    summary = f"install {counted(len(packages), 'system package')}"
    if manager.program == "apt-get" and not manager.is_debian:
        summary += f", as Debian {manager.release} names {'it' if len(packages) == 1 else 'them'}"
    return Remedy(summary, command(manager.program, packages))


def _look_elsewhere(failure: Failure) -> Remedy:
    name, victim = wanted_name(failure), failure.victim.name
    return Remedy(f"install the package that provides {name}, or a build of {victim} that does not need it")


def _distinct(packages: Iterable[str]) -> tuple[str, ...]:
    return tuple(sorted(set(packages)))
