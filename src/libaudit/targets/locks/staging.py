"""Makes the environment that installing a lock or requirements file would give, for one platform."""

import os
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from libaudit.binaries.store import BinaryStore
from libaudit.errors import TargetError, UsageError
from libaudit.fetching import wheels as engine
from libaudit.fetching.base import Destination, Fetcher
from libaudit.files.archives.scratch import MAX_BYTES, Budget
from libaudit.files.archives.tree import Tree
from libaudit.files.system import FileSystem, Symlink
from libaudit.files.variables import own_variables
from libaudit.hosts.python.environment.opening import open_path
from libaudit.loader.system import glibc_release, has_system_for, host_platform
from libaudit.packages.environment import Environment
from libaudit.packages.layout import Interpreter
from libaudit.platforms import Platform
from libaudit.runtimes.cuda import newest_toolkit
from libaudit.targets import roots
from libaudit.targets.as_if import no_wheel, python_distributions
from libaudit.targets.base import Subject, Wanted
from libaudit.targets.installer import link_origins, mount
from libaudit.targets.locks.base import Plan, Source, reading
from libaudit.targets.locks.formats import read_source
from libaudit.targets.locks.pythons import installed_python, python_for
from libaudit.targets.selection import Selection
from libaudit.targets.with_wheels import STAND_IN_PREFIX, bare_environment, installed_into
from libaudit.wording import dotted, listed, numbers_in

if TYPE_CHECKING:
    from libaudit.fetching.conda import Record


def default_platforms(path: str, selection: Selection) -> list[Platform]:
    """This machine's, or else all that the file is locked for."""
    locked, own = read_source(path, selection).platforms, _platform_of(FileSystem())
    return [] if own in locked else list(locked)


def open_lock(path: str, wanted: Wanted) -> Subject:
    if len(wanted.selection.platforms) > 1:
        raise UsageError("this command takes one --platform")
    source = read_source(path, wanted.selection)
    root, platform = _root_and_platform(source, wanted)
    store = BinaryStore(root.files.fork())
    glibc = wanted.assumptions.glibc or (
        glibc_release(store, platform) if has_system_for(store, platform) else None
    )
    driver = wanted.assumptions.cuda_driver
    fetcher = replace(wanted.fetcher(), project=source.folder)
    with reading(path):
        destination = Destination(platform, python_for(source), glibc, driver and newest_toolkit(driver))
        records = source.conda_packages(destination, fetcher)
    if records is None:
        # An interpreter from here says nothing of a machine with another C library.
        is_elsewhere = wanted.assumptions.glibc or wanted.assumptions.system
        python = None if is_elsewhere else installed_python(root.files, destination, root.variables)
        environment = _empty_venv(root, python, destination, fetcher)
    else:
        destination = replace(destination, python=_python_among(records, source))
        environment = _conda_prefix(root, records, destination, fetcher, path)
    with reading(path):
        plan = source.plan(destination, fetcher)
    environment = _with_wheels(environment, plan, f"{os.path.realpath(path)}!", destination, fetcher, root)
    if plan.index_lines:
        fetcher = replace(fetcher, indexes=("-c", fetcher.saved("indexes.txt", plan.index_lines)))
    environment.limits += root.limits
    environment.gaps += root.gaps
    environment.description, environment.locked_by = path, os.path.realpath(path)
    kind = "lock" if source.is_lock else "requirements"
    return Subject(environment, root.variables, reported_as=(os.path.realpath(path), kind), fetcher=fetcher)


def _root_and_platform(source: Source, wanted: Wanted) -> tuple[roots.Root, Platform]:
    """A root is the system of its own platform. For any other it is as foreign as this machine."""
    here = roots.Root(FileSystem(), own_variables(wanted.overrides))
    rootless = replace(wanted, paths=[])
    root = roots.open_root(rootless) if roots.accepts(rootless) else here
    if wanted.selection.platforms:
        return root, wanted.selection.platforms[0]
    own = _platform_of(root.files)
    if wanted.assumptions.system:
        own = Platform("linux", own.machine, "glibc" if wanted.assumptions.glibc else "musl")
    return root, own if own in source.platforms or not source.platforms else source.platforms[0]


def _platform_of(files: FileSystem) -> Platform:
    store, host = BinaryStore(files.fork()), host_platform()
    machines = dict.fromkeys([host.machine, "x86_64", "aarch64"])
    candidates = (Platform("linux", machine, libc) for machine in machines for libc in ("glibc", "musl"))
    return next((platform for platform in candidates if has_system_for(store, platform)), host)


def _new_prefix(files: FileSystem) -> tuple[Tree, str]:
    tree = Tree(files, Budget(MAX_BYTES))
    return tree, tree.put(os.path.abspath(files.locate(STAND_IN_PREFIX)), "folder")


def _empty_venv(
    root: roots.Root, python: Interpreter | None, destination: Destination, fetcher: Fetcher
) -> Environment:
    files, version = root.files, dotted(destination.python[:2])
    tree, prefix = _new_prefix(files)
    library = "Lib" if destination.platform.system == "windows" else os.path.join("lib", f"python{version}")
    site = tree.make_folder(os.path.join(prefix, library, "site-packages"))
    if python is None or python.executable is None:
        interpreter = Interpreter(version=(destination.python[0], destination.python[1]), prefix=prefix)
        environment = bare_environment(files, site, interpreter, destination.platform, root.variables)
        if environment.has_system:
            environment.limits.append(
                f"audited without a Python {version}, so conflicts with its standard library go unseen"
            )
        return environment
    program = python.executable.removeprefix(files.root)
    config = f"home = {os.path.dirname(program)}\ninclude-system-site-packages = false\nversion = {version}\n"
    tree.put(os.path.join(prefix, "pyvenv.cfg"), fetcher.scratch.save_bytes(os.fsencode(config)))
    tree.put(os.path.join(prefix, "bin", "python"), Symlink(program))
    environment = open_path(BinaryStore(files), prefix, root.variables)
    environment.limits.append(f"audited as a venv of {program}")
    return environment


def _python_among(records: Sequence["Record"], source: Source) -> tuple[int, ...]:
    python = next((record for record in records if record.name.normalized == "python"), None)
    if python is None:
        raise TargetError(f"{source.path} installs no Python")
    version, asked = numbers_in(str(python.version))[:3], source.selection.python
    if asked and asked != version[: len(asked)]:
        raise UsageError(f"{source.path} locks Python {python.version}, not {dotted(asked)}")
    return version


def _conda_prefix(
    root: roots.Root, records: Sequence["Record"], destination: Destination, fetcher: Fetcher, path: str
) -> Environment:
    from libaudit.fetching import conda

    _, prefix = _new_prefix(root.files)
    placed = mount(root.files, conda.stage(records, destination, fetcher, STAND_IN_PREFIX), prefix)
    label = os.path.join(f"{os.path.realpath(path)}!", str(destination.platform))
    origins = {file: label + file.removeprefix(prefix) for file in placed}
    link_origins(root.files, origins)
    environment = open_path(BinaryStore(root.files), prefix, root.variables)
    environment.origins = origins
    return environment


def _with_wheels(
    environment: Environment,
    plan: Plan,
    label: str,
    destination: Destination,
    fetcher: Fetcher,
    root: roots.Root,
) -> Environment:
    wheels = [wheel for run in plan.exact for wheel in engine.stage(run, destination, fetcher, label)]
    if plan.open:
        beside = python_distributions(environment)
        resolved, lacking = engine.stage_available(plan.open, destination, fetcher, label, beside)
        wheels += resolved
        plan.gaps += map(no_wheel, lacking)
    if wheels:
        left_out = [gap.distribution for gap in plan.gaps if gap.distribution]
        environment = installed_into(environment, wheels, root.variables, fetcher.scratch, left_out)
    environment.gaps += plan.gaps
    if plan.own:
        environment.limits.append(f"the project's own code was not audited: {listed(plan.own, 10)}")
    return environment
