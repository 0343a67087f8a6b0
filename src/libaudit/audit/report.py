"""Gathers what is not a finding: counts, gaps, limits and the inventory."""

import os
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from libaudit.audit.inventory import inventory_of
from libaudit.hosts.python.environment.damage import dead_ends
from libaudit.loader.records import Machine
from libaudit.packages.distributions import SYSTEM
from libaudit.packages.environment import Environment
from libaudit.packages.losses import losses
from libaudit.process.host import Host
from libaudit.process.run import Run
from libaudit.results import Finding, Gap, GapKind, Report, Requirement, Target, Unreadable
from libaudit.wording import dotted, listed


@dataclass(frozen=True)
class Audit:
    """Simulated processes of one environment."""

    runs: Sequence[Run]
    """The process that was asked for, or one for each distribution."""
    scenarios: Sequence[Run] = ()
    """Combinations of distributions, which only add findings."""
    is_one_process: bool = False
    label: str = ""
    """Names an environment that is not the main one."""

    @property
    def host(self) -> Host:
        return self.runs[0].host


def build_report(audits: Sequence[Audit], findings: Iterable[Finding], with_inventory: bool) -> Report:
    """The first audit is of the main environment."""
    main = audits[0].host.environment
    runs: dict[Environment, list[Run]] = defaultdict(list)
    for audit in audits:
        runs[audit.host.environment] += audit.runs
    loaded = {
        environment: {o.binary.path for run in own for attempt in run.attempts for o in attempt.outcome.added}
        for environment, own in runs.items()
    }
    inventory = (entry for pair in runs.items() for entry in inventory_of(*pair)) if with_inventory else ()
    entries = {entry.library.path: entry for entry in inventory}
    unreadable = {e.reported(path): reason for e in runs for path, reason in e.store.unreadable().items()}
    limits: dict[str, str] = {}
    for audit in audits:
        for limit in _limits(audit):
            limits.setdefault(limit, f"{audit.label}: {limit}" if audit.label else limit)
    is_one_process = len(audits) == 1 and audits[0].is_one_process and len(audits[0].runs) == 1
    return Report(
        target=Target(
            path=main.files.real(main.path) or main.path,
            platform=str(main.platform),
            python=dotted(main.interpreter.version) if main.interpreter.version else None,
            kind=main.kind,
        ),
        findings=tuple(findings),
        unreadable=tuple(Unreadable(*row) for row in sorted(unreadable.items())),
        library_count=sum(map(len, loaded.values())),
        package_count=sum(len({e.owner(path) for path in paths} - {SYSTEM}) for e, paths in loaded.items()),
        assumed=tuple(limits.values()),
        loaded=tuple(map(main.reported, runs[main][0].mapped_at_import())) if is_one_process else None,
        gaps=distinct_gaps(gap for audit in audits for gap in _gaps(audit)),
        inventory=tuple(entries.values()),
        requirements=tuple(_requirements(main)),
    )


def _requirements(environment: Environment) -> Iterator[Requirement]:
    for distribution in environment.distributions:
        for name, for_extra in distribution.named_requirements():
            if other := environment.distribution(name):
                yield Requirement(distribution.key, other.key, for_extra)


def distinct_gaps(gaps: Iterable[Gap]) -> tuple[Gap, ...]:
    """Several imports may meet one gap. The first is kept."""
    first: dict[object, Gap] = {}
    for gap in gaps:
        first.setdefault((gap.kind, gap.path or gap.distribution, gap.reason), gap)
    return tuple(first.values())


def _gaps(audit: Audit) -> Iterator[Gap]:
    environment = audit.host.environment
    unreadable = environment.store.unreadable()
    met = (gap for run in (*audit.runs, *audit.scenarios) for gap in run.gaps)
    gaps = [
        *(
            Gap(GapKind.FILE, None, path, reason)
            for path, reason in sorted(unreadable.items())
            if path not in losses(environment)
        ),
        *environment.gaps,
        *environment.import_path.gaps,
        *(() if audit.is_one_process else dead_ends(environment)),
        *(gap for gap in met if gap.path not in unreadable),
    ]
    for gap in gaps:
        if gap.path is None:
            yield gap
            continue
        owner = environment.owner(gap.path)
        name = gap.distribution or (owner.name if owner.is_installed else None)
        yield replace(gap, distribution=name, path=environment.reported(gap.path))


def _of_another_system(machine: Machine) -> Iterator[str]:
    name, glibc = machine.assumptions.system, machine.assumptions.glibc
    if machine.other:
        system = machine.other.system
        has = f"glibc {dotted(glibc)}, libstdc++ up to {system.newest['GLIBCXX_']}" if glibc else "musl"
        rest = "only its base libraries" if system.is_listed_in_full else "other libraries that are not known"
        yield f"audited for {name}: {has} and {rest}"
    elif name:
        yield f"{name} is a Linux system, so it has no bearing on this audit for {machine.platform}"
    elif glibc and machine.has_system and machine.platform.libc == "glibc":
        whose = "the root's" if machine.store.files.root else "this machine's"
        yield (
            f"audited for glibc {dotted(glibc)}, but with {whose} libstdc++ and other libraries; "
            "--system takes those from the other system too"
        )


def _limits(audit: Audit) -> Iterator[str]:
    environment = audit.host.environment
    yield from environment.limits
    yield from _of_another_system(audit.runs[0].process.machine)
    if not audit.runs[0].process.sees_system:
        yield (
            f"the system libraries of a {environment.platform} machine cannot be seen from here, "
            "so they are assumed"
        )
    if skimmed := sorted({name for run in audit.runs for name in run.skimmed}):
        yield f"large packages are followed only where they import or load: {listed(skimmed)}"
    if guessed := [os.path.basename(path) for run in audit.runs for path in run.guessed]:
        yield f"assumed to be opened by Python code that could not be followed: {listed(guessed)}"
