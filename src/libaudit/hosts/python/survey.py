"""Simulates each distribution alone: its top-level imports, then all its other modules and libraries."""

import gc
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from libaudit.binaries.records import Binary
from libaudit.hosts.python import known
from libaudit.hosts.python.doubts import note_doubts
from libaudit.hosts.python.evaluator.source import expect_imports
from libaudit.hosts.python.modules import Module, extension_at
from libaudit.hosts.python.native_imports import cimports_of
from libaudit.hosts.python.needs import Needs
from libaudit.hosts.python.requests import opens_libraries, top_level_modules
from libaudit.packages.distributions import Distribution
from libaudit.packages.environment import Environment
from libaudit.packages.layout import NativeFile
from libaudit.packages.version_checks import excluded_by
from libaudit.process.contenders import Profile
from libaudit.process.host import Progress
from libaudit.process.run import Attempt, Certainty, Request, Run
from libaudit.runtimes import numpy_abi
from libaudit.runtimes.protobuf_stubs import has_a_misfit

if TYPE_CHECKING:
    from libaudit.hosts.python.host import PythonHost


def survey(host: "PythonHost", progress: Progress) -> list[Profile]:
    """Plain Python matters only where it builds on a package that can fail, or that it does not fit."""
    environment = host.environment
    waiting = [d for d in environment.distributions if d not in environment.files_by_owner]
    natives = (d for d in environment.files_by_owner if d.kind != "stdlib")
    expect_imports(environment, (module for d in natives for module in top_level_modules(environment, d)))
    left_over = {d.key for d in environment.files_by_owner if d.is_superseded}
    suspects = left_over | _built_on_misfits(environment)
    signs = (excluded_by, opens_libraries)
    plain = (d for d in waiting if d.key in suspects or any(sign(environment, d) for sign in signs))
    due = [d for d in (*environment.files_by_owner, *plain) if not d.is_superseded]
    waiting = [d for d in waiting if d not in due]
    profiles: list[Profile] = []
    for number, distribution in enumerate(due, 1):
        progress(f"simulating {distribution.name} ({number} of {len(due)})")
        runs = list(_runs_of(host, distribution))
        profiles += [Profile(distribution, run) for run in runs]
        gc.collect(0)  # only what is new, so each object is walked once
        if any(any(_broken_in(run)) for run in runs):
            is_standard = distribution.kind == "stdlib"
            users = [d for d in waiting if is_standard or distribution.key in d.required_names(extras=False)]
            waiting = [d for d in waiting if d not in users]
            due += users
    note_doubts(profiles)
    return profiles


def _built_on_misfits(environment: Environment) -> set[str]:
    """Generated modules are mostly imported by their package's users, and not by the package itself."""
    keys: set[str] = set()
    found = {d.key for d in environment.distributions if has_a_misfit(environment, d)}
    while found:
        keys |= found
        users = (d for d in environment.distributions if found.intersection(d.required_names()))
        found = {d.key for d in users} - keys
    return keys


def _broken_in(run: Run) -> Iterator[Attempt]:
    yield from (
        a for a in run.attempts if a.fatal and a.request.certainty >= Certainty.PRIVATE and a.importers
    )
    yield from _for_old_numpy(run)


def _for_old_numpy(run: Run) -> Iterator[Attempt]:
    numpy = numpy_abi.installed_release(run.environment)
    for attempt in run.attempts if numpy and numpy.release >= (2,) else ():
        build = numpy_abi.build_of(attempt.outcome.root.binary) if attempt.outcome.root else None
        if build and not build.runs_on_numpy_2:
            yield attempt


def _runs_of(host: "PythonHost", distribution: Distribution) -> Iterator[Run]:
    environment = host.environment
    files = environment.files_by_owner.get(distribution, ())
    modules = {file: extension_at(environment, file) for file in files}
    extensions = [module for module in modules.values() if module]
    if distribution.kind == "stdlib":
        # Nobody imports the whole standard library, so each of its modules stands alone.
        for module in extensions:
            run = host.start()
            _load_extension(host, run, Request(module.name, Certainty.REQUIRED), module)
            yield run
        return
    run = _import_top_level(host, distribution)
    attempted = {
        attempt.importers[-1] for attempt in run.attempts if attempt.importers and attempt.is_decided
    }
    needs = Needs(host, distribution, run, extensions)
    for module in _hooked_modules(host, distribution):
        host.perform(run, Request(module.name, Certainty.REQUIRED))
    for module in needs.entry_points():
        host.perform(run, Request(module.name, Certainty.REQUIRED))
    for module in extensions:
        if module not in attempted and not run.imported.get(module):
            _load_extension(host, run, Request(module.name, needs.certainty_of(module)), module)
    host.make_first_calls(run)
    _try_plugins(host, run, [file for file, module in modules.items() if module is None])
    yield run
    # Such a module fails after it has loaded, so a later import of it leaves no trace in the same process.
    others = top_level_modules(environment, distribution)[1:] if any(_for_old_numpy(run)) else []
    broken = {attempt.importers[-1] for attempt in _broken_in(run) if attempt.importers}
    for name in (*(module.name for module in others), *needs.main_parts(broken)):
        alone = host.start()
        host.perform(alone, Request(name, Certainty.REQUIRED))
        yield alone


def _import_top_level(host: "PythonHost", distribution: Distribution) -> Run:
    environment = host.environment
    modules = top_level_modules(environment, distribution)
    alone = host.start()
    works = [host.perform(alone, Request(module.name, Certainty.REQUIRED)) for module in modules]
    if all(works) or any(module.kind == "source" for module in modules):
        return alone
    # A bare extension has no `__init__.py` to import what it builds on, so its users do that first.
    required = filter(None, map(environment.distribution, distribution.required_names()))
    first = [module for other in required for module in top_level_modules(environment, other)]
    after = host.start()
    works = [host.perform(after, Request(module.name, Certainty.REQUIRED)) for module in first + modules]
    return after if first and all(works) else alone


def _hooked_modules(host: "PythonHost", distribution: Distribution) -> Iterator[Module]:
    for name, entry in known.table().modules.items():
        module = known.find_module(host.environment, name) if entry.has_no_file else None
        if module and module.kind == "namespace" and host.environment.owner(module.path) is distribution:
            yield module


def _load_extension(host: "PythonHost", run: Run, request: Request, module: Module) -> None:
    """Its packages' source is read only when it does not load without them, or must import others."""
    binary = host.environment.store.get(module.path) if request.certainty >= Certainty.REQUIRED else None
    imports_others = binary and cimports_of(host.environment, module, binary, run.imported)
    if imports_others or not host.importer.load_directly(run, request, module):
        host.perform(run, request)


def _try_plugins(host: "PythonHost", run: Run, files: Sequence[NativeFile]) -> None:
    environment = host.environment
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
    for binary in sorted(
        plugins, key=lambda binary: ((binary.link_name or binary.name) in needed, binary.path)
    ):
        if binary not in covered:
            first_new = len(run.attempts)
            host.perform(run, Request(plugins[binary], Certainty.PLUGIN, is_library=True))
            covered.update(
                loaded.binary for attempt in run.attempts[first_new:] for loaded in attempt.outcome.added
            )
