"""Adds to each finding of a missing library what the audited system has to install."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from libaudit.audit.merge import Case
from libaudit.audit.shortages import Search, Shortage, Supplying
from libaudit.audit.suppliers import manager_of, offers_for_gaps, own_offer
from libaudit.loader.records import Fault
from libaudit.process.host import Host
from libaudit.process.run import Run
from libaudit.results import Finding, Remedy, Severity, SystemInstall
from libaudit.rules.failures import Failure, failures_of
from libaudit.rules.loading.absences import wanted_name
from libaudit.rules.loading.missing_library import GPU_DRIVER
from libaudit.rules.loading.other_builds import other_wheels
from libaudit.systems.managers import Manager, command
from libaudit.wording import counted, listed

_MOST_NAMES = 12


def with_system_packages(
    findings: Sequence[Finding], causes: Sequence[Sequence[Case]], runs: Sequence[Run], supplying: Supplying
) -> tuple[list[Finding], SystemInstall | None]:
    """`causes` has the cases of each finding. Also returns what the gaps may need."""
    shortages: dict[int, Shortage] = {}
    searches: dict[Host, Search] = {}
    for number, cases in enumerate(causes):
        draft, run = cases[0]
        if draft.absence and draft.severity is not Severity.NOTE and (manager := manager_of(run)):
            shortages[number] = shortage = Shortage(cases, manager)
            searches.setdefault(run.host, Search(run.host, manager)).add(shortage)
    later = [run for search in searches.values() for run in search.go_on(supplying)]
    completed = [
        _completed(finding, shortages[number]) if number in shortages else _with_advice(finding, cases[0])
        for number, (finding, cases) in enumerate(zip(findings, causes, strict=True))
    ]
    manager = next((shortage.manager for shortage in shortages.values()), None)
    if manager is None:
        return completed, None
    offers = (offer for run in (*runs, *later) for offer in offers_for_gaps(manager, run))
    return completed, SystemInstall(manager.program, _distinct(offer.package for offer in offers))


def _completed(finding: Finding, shortage: Shortage) -> Finding:
    manager, wants = shortage.manager, [*shortage.wants, *shortage.behind, *shortage.shared]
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
    if GPU_DRIVER.match(name):
        return Remedy(
            f"install the GPU's driver, which has {name}; a container has to be started with the GPU"
        )
    return Remedy(f"install the package that provides {name}, or a build of {victim} that does not need it")


def _distinct(packages: Iterable[str]) -> tuple[str, ...]:
    return tuple(sorted(set(packages)))
