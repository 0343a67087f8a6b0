"""Prints a remedy's changes as a command that does no more than they say.

It keeps the installed release unless another is the point, stays within what other packages require,
holds the package's own requirements where they are, and goes through the tool that manages the target.
"""

import os
import re
from collections.abc import Iterable, Iterator, Sequence

from libaudit import shell
from libaudit.audit.installers import channel_for, conda_command, project_command, wheel_command
from libaudit.changes import (
    Change,
    ClearExecutableStack,
    Install,
    Preload,
    PutFirstOnPath,
    Rebuild,
    Reinstall,
    Remove,
    Replace,
    SetVariable,
    UnloadModule,
    Upgrade,
    VariableChange,
    settings_of,
)
from libaudit.packages.demands import Demand, can_all_hold, demands_of, demands_on
from libaudit.packages.distributions import Distribution
from libaudit.packages.environment import Environment
from libaudit.packages.managers import conda_tool, origin_of, project_of
from libaudit.packages.requirements import requirement_name
from libaudit.process.run import Run
from libaudit.wording import canonical_name, listed, numbers_in


def command_for(changes: Sequence[Change], run: Run) -> str | None:
    """None when no command makes any of them, or when it would break a requirement."""
    if obstacle_to(changes, run.environment):
        return None
    return " && ".join(filter(None, (_command(change, run) for change in changes))) or None


def obstacle_to(changes: Sequence[Change], environment: Environment) -> str | None:
    """The requirements that the changes cannot leave met."""
    restored = {change.package.key for change in changes if isinstance(change, Reinstall)}
    for change in changes:
        against: list[Demand] = []
        if isinstance(change, Remove | Replace) and change.package.key not in restored:
            against = demands_on(environment, change.package.key)
        elif isinstance(change, Install | Upgrade):
            name, versions, is_conda = _wanted(change, environment)
            bounds = [] if is_conda else _bounds(environment, name)
            against = [bound for bound in bounds if not can_all_hold(f"{versions},{bound.versions}")]
        if against:
            others = listed(demand.by.name for demand in against if demand.by is not against[0].by)
            return f"{against[0].by.name} requires {against[0]}" + (f"; see also {others}" if others else "")
    return None


def _command(change: Change, run: Run) -> str | None:
    environment = run.environment
    if environment.bundle and not isinstance(change, VariableChange):
        return None  # a bundle is changed by building it again
    match change:
        case Install():
            return _move(environment, *_wanted(change, environment))
        case Upgrade(package) if package.is_installed and not origin_of(environment, package):
            return _move(environment, *_wanted(change, environment))
        case Reinstall(package) if package.is_installed:
            return reinstall_command(environment, package)
        case Remove(package) if package.is_installed:
            return remove_command(environment, package)
        case Replace(package, name) if package.kind == "wheel":
            added = install_command(environment, name, package.version, like=package)
            return f"{remove_command(environment, package)} && {added}"
        case Rebuild(package) if package.kind == "wheel":
            return _rebuild(environment, change)
        case PutFirstOnPath(folder):
            return f'export PATH={shell.join(folder)}:"$PATH"'
        case UnloadModule(name):
            return None if name.startswith("-") else shell.join("module", "unload", name)
        case SetVariable() | Preload():
            (setting,) = settings_of(change, run.process.machine.variables)
            return shell.assignment(setting.name, setting.value)
        case ClearExecutableStack(path):
            return shell.join("patchelf", "--clear-execstack", path)
    return None


def _wanted(change: Install | Upgrade, environment: Environment) -> tuple[str, str, bool]:
    """The name, the versions, and whether it is conda's."""
    if isinstance(change, Upgrade):
        package = change.package
        newer = f">{package.version.partition('+')[0]}" if package.version else ""
        return package.name, newer, package.kind == "conda"
    name = requirement_name(change.requirement) or change.requirement
    installed = environment.distribution(canonical_name(name))
    is_conda = installed.kind == "conda" if installed else change.from_conda
    return name, change.requirement[len(name) :].strip(), is_conda


def _bounds(environment: Environment, name: str) -> list[Demand]:
    """pip and uv look only at what they are asked for, and let other packages' requirements break."""
    return [d for d in demands_on(environment, canonical_name(name)) if d.versions and d.by.kind == "wheel"]


def _move(environment: Environment, name: str, versions: str, is_conda: bool) -> str:
    """With no upgrade flag, which in uv moves the requirements too."""
    key, project = canonical_name(name), project_of(environment)
    installed = environment.distribution(key)
    if is_conda:
        spec = f"{name} {versions}".strip()
        if project:
            return project_command(environment, project, "add", [], [spec])
        channel = channel_for(environment, installed)
        # mamba's flag also freezes the package that is named. Without it, mamba moves only what it has to.
        freezes = installed is None or "mamba" not in conda_tool(environment)
        return conda_command(environment, "install", ["--freeze-installed"] * freezes, [spec], channel)
    held = list(_held(environment, installed)) if installed else []
    if project and project.manages(key):
        options = {"uv": [f"--upgrade-package={pin}" for pin in held], "pixi": ["--pypi"], "poetry": []}
        return project_command(environment, project, "add", options[project.tool], [name + versions])
    clauses = ",".join([versions, *(bound.versions for bound in _bounds(environment, name))]).split(",")
    return wheel_command(environment, "install", [], [name + ",".join(_tightest(clauses)), *held])


def _tightest(clauses: Iterable[str]) -> list[str]:
    """Of the plain bounds with one sign, such as a dozen packages' lowest NumPy, only the one that binds."""
    kept: dict[str, str] = {}
    for clause in filter(None, clauses):
        sign = plain[1] if (plain := re.fullmatch(r"([<>]=?)[\d.]+", clause)) else clause
        tighter = max if clause[0] == ">" else min
        kept[sign] = tighter(kept.get(sign, clause), clause, key=numbers_in)
    return list(kept.values())


def _held(environment: Environment, package: Distribution) -> Iterator[str]:
    """Its requirements as installed, except a part that is released with it and serves it alone."""
    for key, demand in {demand.key: demand for demand in demands_of(environment, package)}.items():
        other = environment.distribution(key)
        is_own_part = demand.is_exact and all(d.by is package for d in demands_on(environment, key))
        if other and other.version and other is not package and not is_own_part:
            yield f"{other.name}=={other.version}"


def install_command(
    environment: Environment, name: str, version: str | None, like: Distribution | None = None
) -> str:
    """One wheel, and nothing else. It takes the place of `like`."""
    pin, project = f"{name}=={version}" if version else name, project_of(environment)
    if project and project.manages(like.key if like else canonical_name(name)):
        return project_command(environment, project, "add", ["--pypi"] * (project.tool == "pixi"), [pin])
    old = environment.distribution(canonical_name(name))
    is_met_already = old is not None and (old.version or "").startswith(f"{version}+")
    return wheel_command(
        environment, "install", [*["--force-reinstall"] * is_met_already, "--no-deps"], [pin]
    )


def reinstall_command(environment: Environment, package: Distribution) -> str:
    project = project_of(environment)
    if project and project.tool == "pixi":
        return project_command(environment, project, "reinstall", [], [package.name])
    if package.kind == "conda":
        spec = "=".join(filter(None, [package.name, package.version, package.build]))
        options = ["--force-reinstall", "--no-deps"]
        return conda_command(environment, "install", options, [spec], channel_for(environment, package))
    return _from_its_source(environment, package, [])


def _from_its_source(environment: Environment, package: Distribution, options: list[str]) -> str:
    origin, options = origin_of(environment, package), ["--force-reinstall", "--no-deps", *options]
    if origin and origin.is_editable:
        return wheel_command(environment, "install", [*options, "-e", origin.place], [])
    source = f" @ {origin.place}" if origin else f"=={package.version}" if package.version else ""
    return wheel_command(environment, "install", options, [package.name + source])


def remove_command(environment: Environment, package: Distribution) -> str:
    project = project_of(environment)
    if package.kind == "conda" and project is None:
        # Otherwise conda also removes what depends on it, and what only it required.
        return conda_command(environment, "remove", ["--force"], [package.name])
    uninstall = wheel_command(environment, "uninstall", [], [package.name])
    if project is None or not project.manages(package.key):
        return uninstall
    if project.tool == "pixi":
        options = ["--pypi"] * (package.kind == "wheel")
        return project_command(environment, project, "remove", options, [package.name])
    # A sync would also remove whatever was installed by hand.
    only_lock = "--no-sync" if project.tool == "uv" else "--lock"
    removal = project_command(environment, project, "remove", [only_lock], [package.name])
    return removal if environment.locked_by else f"{removal} && {uninstall}"


def _rebuild(environment: Environment, change: Rebuild) -> str | None:
    """None where the compiler that it takes is not there: the same one as before gives the same fault."""
    settings = dict(change.settings)
    if change.with_mpi:
        if (compiler := _mpicc_for(environment, change.with_mpi)) is None:
            return None
        settings |= dict.fromkeys(["MPICC", "CC"], environment.on_target(compiler))
        if _lacks_condas_compiler(environment, compiler):
            settings |= dict.fromkeys(["MPICH_CC", "OMPI_CC"], "cc")
    options = ["--no-cache-dir", f"--no-binary={change.package.name}"]
    return shell.with_variables(_from_its_source(environment, change.package, options), settings)


def _lacks_condas_compiler(environment: Environment, wrapper: str) -> bool:
    """conda's wrappers call a compiler of conda's, which its MPI packages do not require."""
    compilers = environment.files.matching(os.path.join(os.path.dirname(wrapper), "*-conda*-linux-gnu-cc"))
    is_condas = environment.files.is_folder(os.path.join(os.path.dirname(wrapper), "../conda-meta"))
    return is_condas and environment.platform.system == "linux" and not compilers


def _mpicc_for(environment: Environment, library: str) -> str | None:
    """The wrapper in the library's own prefix. Debian keeps one for each MPI in /usr/bin."""
    files, folder = environment.files, os.path.dirname(library)
    prefixes = [os.path.dirname(folder), os.path.dirname(os.path.dirname(folder))]
    family = "mpich" if "mpich" in os.path.basename(library) else "openmpi"
    wrappers = (os.path.join(p, "bin", name) for p in prefixes for name in (f"mpicc.{family}", "mpicc"))
    return next(filter(files.is_file, wrappers), None)
