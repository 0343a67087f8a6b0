"""One audit, from the target to the report."""

import gc
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from libaudit.audit.contests import Contests
from libaudit.audit.findings import Findings
from libaudit.audit.options import Options
from libaudit.audit.requests import named_requests, top_level_modules
from libaudit.audit.simulator import Simulator
from libaudit.audit.survey import profiles_of
from libaudit.environment.distributions import Distribution
from libaudit.environment.inventory import NativeFile
from libaudit.environment.model import Environment
from libaudit.environment.targets import default_target, open_target
from libaudit.errors import TargetError, UsageError
from libaudit.results import Report, Target, Unreadable
from libaudit.rules import installs
from libaudit.rules.engine import judge
from libaudit.simulation.run import Request, Run
from libaudit.wording import counted, dotted, listed


@dataclass(frozen=True)
class Audit:
    report: Report
    runs: Sequence[Run]
    """The process that was asked for, or one for each distribution."""


@contextmanager
def opened(targets: Sequence[str], options: Options) -> Iterator[Simulator]:
    """The target, ready to be audited for as long as the block lasts."""
    if len(targets) > 1:
        raise UsageError(f"give one environment at a time, not {len(targets)}")
    if options.root is not None and not os.path.isdir(options.root):
        raise TargetError(f"the root {options.root} is not a folder")
    variables = options.variables()
    options.progress("reading the environment")
    # An audit builds a great many sets that all stay alive, and collecting would only walk them again.
    was_collecting = gc.isenabled()
    gc.disable()
    try:
        environment = open_target(
            targets[0] if targets else default_target(variables), variables, options.root
        )
        one_process = bool(options.imports) or environment.kind == "library"
        yield Simulator(environment, variables, options.assumptions, one_process)
    finally:
        if was_collecting:
            gc.enable()


def audit(simulator: Simulator, options: Options) -> Audit:
    environment = simulator.environment
    if options.imports or environment.kind == "library":
        return audit_process(
            simulator, options, [*named_requests(simulator, options.imports), *_for_library(simulator)]
        )
    return audit_distributions(simulator, options, list(environment.files_by_owner))


def audit_process(simulator: Simulator, options: Options, requests: Sequence[Request]) -> Audit:
    options.progress("simulating the imports")
    run = simulator.run(requests)
    findings = Findings(simulator, options.overrides)
    findings.add(run, [*judge(run), *installs.check_environment(run, whole=False)])
    return Audit(_report(simulator, findings, [run], tuple(run.mapped_at_import())), [run])


def audit_distributions(
    simulator: Simulator, options: Options, distributions: Sequence[Distribution]
) -> Audit:
    findings = Findings(simulator, options.overrides)
    bare = simulator.start()
    findings.add(bare, [*judge(bare), *installs.check_environment(bare, whole=True)])
    profiles = []
    for number, distribution in enumerate(distributions, 1):
        options.progress(f"simulating {distribution.name} ({number} of {len(distributions)})")
        for profile in profiles_of(simulator, distribution):
            profiles.append(profile)
            findings.add(profile.run, judge(profile.run))
    scenarios = Contests(simulator, profiles).scenarios()
    for number, scenario in enumerate(scenarios, 1):
        options.progress(f"trying import orders ({number} of {len(scenarios)})")
        run = simulator.run(scenario)
        findings.add(run, judge(run))
    options.progress("checking remedies")
    runs = [bare, *(profile.run for profile in profiles)]
    return Audit(_report(simulator, findings, runs, None), runs)


def _for_library(simulator: Simulator) -> list[Request]:
    """A library that is the target loads as its package would load it."""
    environment = simulator.environment
    if environment.kind != "library":
        return []
    real = environment.files.real(environment.path)
    file = next(
        (f for f in environment.native_files if environment.files.real(f.path) == real),
        NativeFile(environment.path, ()),
    )
    if module := environment.extension_at(file):
        return [Request(module.name)]
    package = top_level_modules(environment, environment.owner(file.path)) if file.package else []
    return [*(Request(module.name) for module in package), Request(file.path, is_library=True)]


def _report(
    simulator: Simulator, findings: Findings, runs: Sequence[Run], loaded: tuple[str, ...] | None
) -> Report:
    environment = simulator.environment
    found = findings.finish()
    binaries = {o.binary for run in runs for attempt in run.attempts for o in attempt.outcome.added}
    version = environment.interpreter.version
    return Report(
        target=Target(
            path=environment.files.real(environment.path) or environment.path,
            platform=str(environment.platform),
            python=dotted(version) if version else None,
            kind=environment.kind,
        ),
        findings=found,
        unreadable=tuple(Unreadable(*row) for row in sorted(environment.files.unreadable.items())),
        library_count=len(binaries),
        package_count=len({owner for b in binaries if (owner := environment.owner(b.path)).kind != "system"}),
        limits=tuple(_limits(simulator, environment, runs)),
        loaded=loaded,
    )


def _limits(simulator: Simulator, environment: Environment, runs: Sequence[Run]) -> Iterator[str]:
    yield from environment.limits
    if not environment.has_system:
        yield (
            f"the system libraries of a {environment.platform} machine cannot be seen from here, "
            "so they are assumed"
        )
    if hooks := environment.import_path.unfollowed_hooks:
        yield f"editable installs whose import hook was not followed: {listed(map(os.path.basename, hooks))}"
    if guessed := [os.path.basename(path) for run in runs for path in run.guessed]:
        yield f"assumed to be opened by Python code that could not be followed: {listed(guessed)}"
    if sources := sorted(simulator.planner.unfollowed):
        names = listed(map(environment.short_name, sources), 3)
        yield f"imports in {counted(len(sources), 'source file')} could not be followed: {names}"
