"""Simulates each distribution alone: its top-level imports, then all its other modules and libraries."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from libaudit.audit.requests import top_level_modules
from libaudit.audit.simulator import Simulator
from libaudit.binaries.records import Binary
from libaudit.environment.distributions import Distribution
from libaudit.environment.inventory import NativeFile
from libaudit.environment.modules import Module
from libaudit.imports import known
from libaudit.simulation.run import Request, Run, Standing


@dataclass(frozen=True, eq=False)
class Profile:
    distribution: Distribution
    run: Run


def profiles_of(simulator: Simulator, distribution: Distribution) -> Iterator[Profile]:
    environment = simulator.environment
    files = environment.files_by_owner.get(distribution, ())
    modules = {file: environment.extension_at(file) for file in files}
    extensions = [module for module in modules.values() if module]
    if distribution.kind == "stdlib":
        # Nobody imports the whole standard library, so each of its modules stands alone.
        for module in extensions:
            run = simulator.start()
            _load_extension(simulator, run, Request(module.name, is_survey=True), module)
            yield Profile(distribution, run)
        return
    run = _import_top_level(simulator, distribution)
    attempted = {attempt.importers[-1] for attempt in run.attempts if attempt.importers and attempt.sure}
    for module in _hooked_modules(simulator, distribution):
        simulator.importer.perform(run, optional_request(module))
    for module in extensions:
        if module not in attempted and not run.imported.get(module):
            _load_extension(simulator, run, optional_request(module), module)
    simulator.importer.first_calls(run)
    _try_plugins(simulator, run, [file for file, module in modules.items() if module is None])
    yield Profile(distribution, run)


def optional_request(module: Module) -> Request:
    is_private = any(part.startswith("_") or part in ("test", "tests") for part in module.name.split("."))
    return Request(module.name, Standing.PRIVATE if is_private else Standing.OPTIONAL, is_survey=True)


def _import_top_level(simulator: Simulator, distribution: Distribution) -> Run:
    environment = simulator.environment
    modules = top_level_modules(environment, distribution)
    alone = simulator.start()
    works = [simulator.importer.perform(alone, Request(module.name, is_survey=True)) for module in modules]
    if all(works) or any(module.kind == "source" for module in modules):
        return alone
    # A bare extension has no `__init__.py` to import what it builds on, so its users do that first.
    required = filter(None, map(environment.distribution, distribution.required_names()))
    first = [module for other in required for module in top_level_modules(environment, other)]
    after = simulator.start()
    works = [
        simulator.importer.perform(after, Request(module.name, is_survey=True)) for module in first + modules
    ]
    return after if first and all(works) else alone


def _hooked_modules(simulator: Simulator, distribution: Distribution) -> Iterator[Module]:
    for name, entry in known.table().modules.items():
        module = simulator.planner.find(name) if entry.has_no_file else None
        if module and module.kind == "namespace" and simulator.environment.owner(module.path) is distribution:
            yield module


def _load_extension(simulator: Simulator, run: Run, request: Request, module: Module) -> None:
    """Its packages' source is read only when it does not load without them."""
    if not simulator.importer.load_directly(run, request, module):
        simulator.importer.perform(run, request)


def _try_plugins(simulator: Simulator, run: Run, files: Sequence[NativeFile]) -> None:
    environment = simulator.environment
    binaries = {file.path: environment.store.get(file.path) for file in files}
    # A tagged file that is no module here is a variant that an import hook passes over (I7).
    plugins = {
        binary: path
        for path, binary in reversed(binaries.items())
        if binary and environment.suits(binary) and ".cpython-" not in binary.name
    }
    needed = {need.name for binary in plugins for need in binary.needs}
    covered: set[Binary] = {loaded.binary for attempt in run.attempts for loaded in attempt.outcome.added}
    # Those that nothing needs go first: the rest may count on their search paths.
    for binary in sorted(plugins, key=lambda binary: ((binary.soname or binary.name) in needed, binary.path)):
        if binary not in covered:
            first_new = len(run.attempts)
            simulator.importer.perform(
                run, Request(plugins[binary], Standing.PLUGIN, is_library=True, is_survey=True)
            )
            covered.update(
                loaded.binary for attempt in run.attempts[first_new:] for loaded in attempt.outcome.added
            )
