"""The environment that there would be once some wheels are installed."""

import os
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

from libaudit.binaries.store import BinaryStore
from libaudit.errors import TargetError, UsageError
from libaudit.files.archives.scratch import Scratch
from libaudit.files.archives.tree import Tree
from libaudit.files.system import FileSystem, is_within
from libaudit.hosts.python.environment.assembly import windows_suffix
from libaudit.hosts.python.environment.import_path import PathBuilder
from libaudit.hosts.python.environment.inventory import native_files
from libaudit.hosts.python.environment.opening import open_path
from libaudit.loader.system import glibc_release, has_system_for, host_platform
from libaudit.packages.distributions import wheel_distributions
from libaudit.packages.environment import Environment
from libaudit.packages.layout import Interpreter, is_library_name
from libaudit.packages.requirements import applicable, is_met
from libaudit.packages.wheels import Wheel
from libaudit.platforms import Platform
from libaudit.targets import wheel_tags
from libaudit.targets.installer import Installer, link_origins
from libaudit.wording import canonical_name, counted, dotted, listed

# Wheels alone are installed here, so that a suggested command reads as a pattern to fill in.
STAND_IN_PREFIX = "/path/to/env"


def installed_alone(
    files: FileSystem, wheels: Sequence[Wheel], variables: Mapping[str, str], scratch: Scratch
) -> Environment:
    _refuse_twins(wheels)
    platforms, pythons = _common_ground(wheels)
    version, free_threaded = pythons[0] if len({python[0] for python in pythons}) == 1 else (None, False)
    prefix = Tree(files, wheels[0].budget).put(os.path.abspath(files.locate(STAND_IN_PREFIX)), "folder")
    site = os.path.join(
        prefix, "lib", f"python{dotted(version or (3,))}{'t' * free_threaded}", "site-packages"
    )
    if platforms and platforms[0].system == "windows":
        site = os.path.join(prefix, "Lib", "site-packages")
    installer = Installer(files, prefix, site, "pip", scratch)
    installer.install(wheels)
    store = BinaryStore(files)
    store.machine = platforms[0].machine if platforms else None
    folder = open_path(store, site, variables)
    platform = _platform_of(folder, platforms)
    store.system, store.machine = platform.system, platform.machine
    interpreter = replace(folder.interpreter, prefix=prefix)
    if version and (interpreter.version, interpreter.free_threaded) != (version, free_threaded):
        tag = f"{version[0]}{version[1]}{'t' * free_threaded}"
        suffix = interpreter.extension_suffix and re.sub(r"\d+t?", tag, interpreter.extension_suffix, count=1)
        interpreter = replace(
            interpreter, version=version, free_threaded=free_threaded, extension_suffix=suffix
        )
    environment = replace(
        folder,
        path=prefix,
        kind="venv",
        platform=platform,
        has_system=has_system_for(store, platform),
        interpreter=interpreter,
    )
    if len(wheels) > 1:
        environment.limits.append(f"audited as if installed together: {_names(wheels)}")
    return _completed(environment, wheels, installer)


def installed_into(
    before: Environment,
    wheels: Sequence[Wheel],
    variables: Mapping[str, str],
    scratch: Scratch,
    left_out: Collection[str] | None = None,
    assumed_glibc: tuple[int, ...] | None = None,
) -> Environment:
    """With `left_out`, an installer chose the wheels, and of what they require it skipped only these."""
    are_resolved = left_out is not None
    _refuse_twins(wheels)
    interpreter, sites = before.interpreter, before.import_path.sites
    if before.kind == "library" or not sites:
        raise UsageError(f"wheels cannot be installed into {before.path}: it has no folder for packages")
    glibc = glibc_release(before.store, before.platform) if before.has_system else None
    glibc = glibc and max(glibc, assumed_glibc or glibc)
    for wheel in () if are_resolved else wheels:
        python = interpreter.version and (interpreter.version, interpreter.free_threaded)
        if not wheel_tags.fits(
            wheel.tags, [python] if python else wheel_tags.PYTHONS, before.platform, glibc
        ):
            has = f"Python {dotted(python[0])}{'t' * python[1]} on " if python else ""
            raise TargetError(
                f"{wheel.file_name} cannot be installed into {before.path}: "
                f"it is for {wheel_tags.spelled(wheel.tags)}, not {has}{before.platform}"
                + (f" with glibc {dotted(glibc)}" if glibc else "")
            )
    files = before.files.fork()
    prefix = files.real(interpreter.prefix or sites[0]) or sites[0]
    site = next((site for site in sites if is_within(site, prefix)), sites[0])
    if is_within(site, os.path.join(prefix, "local")):  # Debian's and Fedora's pip
        prefix = os.path.join(prefix, "local")
    installer = Installer(files, prefix, site, "uv" if before.installer == "uv" else "pip", scratch)
    installer.install(wheels)
    environment = reopened(before, files, variables)
    replacing = (
        f", in place of {listed(old.label for old in installer.replaced)}" if installer.replaced else ""
    )
    if not are_resolved:
        environment.limits.append(f"audited as if installed: {_names(wheels)}{replacing}")
    return _completed(environment, wheels, installer, left_out)


def reopened(before: Environment, files: FileSystem, variables: Mapping[str, str]) -> Environment:
    """The same environment, read again from a changed copy of its files."""
    if before.kind == "venv" and "pyvenv.cfg" not in files.entries(before.path):
        site = before.import_path.sites[0]
        environment = bare_environment(files, site, before.interpreter, before.platform, variables)
    else:
        environment = open_path(BinaryStore(files), before.path, variables)
    environment.absent_requirements, environment.locked_by = before.absent_requirements, before.locked_by
    environment.limits, environment.description = list(before.limits), before.description
    environment.given_wheels = before.given_wheels
    environment.gaps, environment.origins = list(before.gaps), before.origins
    return environment


def bare_environment(
    files: FileSystem, site: str, interpreter: Interpreter, platform: Platform, variables: Mapping[str, str]
) -> Environment:
    """Packages that are known to be for this platform and this Python, which is not there."""
    store, builder = BinaryStore(files), PathBuilder(files, interpreter, variables)
    store.system, store.machine = platform.system, platform.machine
    builder.add_site(site)
    suffix = interpreter.extension_suffix or _extension_suffix(interpreter, platform)
    return Environment(
        path=interpreter.prefix or site,
        kind="venv",
        store=store,
        platform=platform,
        has_system=has_system_for(store, platform),
        interpreter=replace(interpreter, extension_suffix=suffix),
        import_path=builder.built,
        distributions=list(wheel_distributions(files, site)),
        native_files=native_files(files, builder.built, None),
    )


def _extension_suffix(interpreter: Interpreter, platform: Platform) -> str | None:
    """None for musl, whose builds of Python do not agree on one."""
    if interpreter.version is None or platform.libc == "musl":
        return None
    if platform.system == "windows":
        return windows_suffix(interpreter, platform)
    machine = {"ppc64le": "powerpc64le"}.get(platform.machine, platform.machine)
    system = "darwin" if platform.system == "macos" else f"{machine}-linux-gnu"
    return f".cpython-3{interpreter.version[1]}{'m' * (interpreter.version < (3, 8))}-{system}.so"


def _names(wheels: Sequence[Wheel]) -> str:
    return listed((wheel.file_name for wheel in wheels), len(wheels))


def _refuse_twins(wheels: Sequence[Wheel]) -> None:
    seen: dict[str, Wheel] = {}
    for wheel in wheels:
        if (twin := seen.setdefault(canonical_name(wheel.project), wheel)) is not wheel:
            raise UsageError(
                f"{twin.file_name} and {wheel.file_name} are both {wheel.project}, "
                "so they cannot be installed together; audit them one at a time"
            )


def _common_ground(wheels: Sequence[Wheel]) -> tuple[list[Platform] | None, list[wheel_tags.Python]]:
    """The platforms are None where any will do."""
    platforms, pythons = wheel_tags.PLATFORMS, wheel_tags.PYTHONS
    for count, wheel in enumerate(wheels, 1):
        platforms = [platform for platform in platforms if wheel_tags.fits_platform(wheel.tags, platform)]
        pythons = [python for python in pythons if wheel_tags.fits_python(wheel.tags, python)]
        if not platforms or not pythons:
            others = f"fits {_names(wheels[: count - 1])}" if count > 1 else "runs on Linux, Windows or macOS"
            raise TargetError(
                f"{wheel.file_name} is for {wheel_tags.spelled(wheel.tags)}, "
                f"which is no CPython 3 that {others}"
            )
    return None if platforms == wheel_tags.PLATFORMS else platforms, pythons


def _platform_of(folder: Environment, allowed: Sequence[Platform] | None) -> Platform:
    """Tags first. A wheel for any platform may carry files for several, of which this host's are meant."""
    if allowed is not None:
        return folder.platform if folder.platform in allowed else allowed[0]
    host = host_platform()
    has_own = any(folder.store.system_of(file.path) == host.system for file in folder.native_files)
    return host if has_own and folder.platform.system != host.system else folder.platform


def _completed(
    environment: Environment,
    wheels: Sequence[Wheel],
    installer: Installer,
    left_out: Collection[str] | None = None,
) -> Environment:
    skipped = None if left_out is None else set(map(canonical_name, left_out))
    keys = {canonical_name(wheel.project) for wheel in wheels}
    absent: dict[str, list[str]] = {}
    for distribution in environment.distributions:
        is_new, lacking = distribution.key in keys, []
        texts = distribution.requirements if distribution.kind == "wheel" else ()
        for requirement in applicable(texts, environment.platform, environment.interpreter.version):
            present = environment.distribution(canonical_name(requirement.name))
            if (
                present is None
                and is_new
                and (skipped is None or canonical_name(requirement.name) in skipped)
            ):
                lacking.append(requirement.name)
            elif present and (is_new or present.key in keys) and not is_met(requirement, present.version):
                environment.limits.append(
                    f"{distribution.label} requires {requirement.name}{requirement.specifier}, "
                    f"but was audited with {present.label}"
                )
        if lacking:
            absent[distribution.name] = lacking
        if lacking and skipped is None:
            environment.limits.append(
                f"{distribution.name} was audited without {listed(lacking)}, which it requires"
            )
    outside = [
        path
        for path in installer.origins
        if is_library_name(path) and not any(is_within(path, site) for site in environment.import_path.sites)
    ]
    if outside:
        environment.limits.append(
            f"{counted(len(outside), 'library', 'libraries')} outside site-packages, audited only where "
            f"something loads them: {listed(map(os.path.basename, outside))}"
        )
    link_origins(environment.files, installer.origins)
    environment.origins = {**environment.origins, **installer.origins}
    environment.absent_requirements = {**environment.absent_requirements, **absent}
    return environment
