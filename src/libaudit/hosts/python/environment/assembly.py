"""Puts an environment together from an interpreter, or from its files alone."""

import os
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace

from libaudit.binaries.records import Binary
from libaudit.binaries.store import BinaryStore
from libaudit.errors import TargetError
from libaudit.files.system import FileSystem
from libaudit.hosts.python.environment.import_path import import_path_of
from libaudit.hosts.python.environment.inventory import native_files
from libaudit.loader.system import has_system_for, host_platform
from libaudit.packages.distributions import Distribution, conda_distributions, wheel_distributions
from libaudit.packages.environment import Environment, Kind
from libaudit.packages.layout import EXTENSION_NAME, ImportPath, Interpreter, NativeFile
from libaudit.packages.superseded import with_superseded_last
from libaudit.platforms import Platform
from libaudit.results import Gap, GapKind

_PYTHON_RECORD = re.compile(r"(.*?site-packages)/[^/]+\.(?:dist|egg)-info")


def with_interpreter(
    store: BinaryStore,
    path: str,
    interpreter: Interpreter,
    venv_config: Mapping[str, str] | None,
    variables: Mapping[str, str],
) -> Environment:
    files = store.files
    setting = (venv_config or {}).get("include-system-site-packages", "true")  # P10
    import_path = import_path_of(files, interpreter, setting.lower() == "true", variables)
    if venv_config is not None and not import_path.sites:
        library_folder = "Lib" if interpreter.on_windows else f"lib/{interpreter.folder_name}"
        raise TargetError(f"{path} has a pyvenv.cfg but no {library_folder}/site-packages")
    library = files.real(interpreter.standard_library[0]) if interpreter.standard_library else None
    found = native_files(files, import_path, library)
    program = store.get(interpreter.executable) if interpreter.executable else None
    if program is None:
        bare = replace(interpreter, executable=None)
        environment = without_interpreter(store, path, "venv", import_path, found, bare)
        where = interpreter.executable or f"in {(venv_config or {}).get('home', 'its home')}"
        reason = f"the interpreter ({where}) is gone or unreadable: only packages were audited"
        environment.gaps.append(Gap(GapKind.PATH, None, None, reason))
        return environment
    platform = program.platform
    if platform.system == "macos":
        platform = store.choose_slices((file.path for file in found), program)
    store.system, store.machine = platform.system, platform.machine
    if interpreter.on_windows:
        interpreter = replace(interpreter, extension_suffix=windows_suffix(interpreter, platform))
    conda = list(conda_distributions(files, interpreter.base_prefix or path))
    if venv_config is not None:
        conda = [package for package in conda if not _is_out_of_reach(files, package, import_path)]
    kind: Kind = "venv" if venv_config is not None else "conda" if conda else "interpreter"
    distributions = _distributions(files, import_path, conda)
    installers = Counter(distribution.installer for distribution in distributions)
    made_by_uv = "uv" in (venv_config or {}) or installers["uv"] > installers["pip"]
    return Environment(
        path=path,
        kind=kind,
        store=store,
        platform=platform,
        has_system=has_system_for(store, platform, runs_here=True),
        interpreter=interpreter,
        import_path=import_path,
        distributions=distributions,
        native_files=found,
        installer="conda" if kind == "conda" else "uv" if made_by_uv else "pip",
    )


def windows_suffix(interpreter: Interpreter, platform: Platform) -> str:
    """The tag that an import tries before a plain `.pyd` (P2)."""
    major, minor = interpreter.version or (3, 0)
    machine = {"x86_64": "win_amd64", "aarch64": "win_arm64"}.get(platform.machine, "win32")
    return f".cp{major}{minor}{'t' if interpreter.free_threaded else ''}-{machine}.pyd"


def without_interpreter(
    store: BinaryStore,
    path: str,
    kind: Kind,
    import_path: ImportPath,
    found: Sequence[NativeFile],
    interpreter: Interpreter,
) -> Environment:
    """The platform and the Python version are those of most of the files."""
    # Extension modules decide where there are any: pythonnet alone has a hundred 32-bit DLLs everywhere.
    voters = [file for file in found if EXTENSION_NAME.search(file.path)] or found
    systems = Counter(filter(None, (store.system_of(file.path) for file in voters)))
    store.system = max(systems, key=systems.__getitem__, default=None)
    voters = voters if store.system == "windows" else found
    binaries = [binary for file in voters if isinstance(binary := store.examine(file.path), Binary)]
    platforms = Counter(binary.platform for binary in binaries if not getattr(binary, "is_managed", False))
    if store.system == "windows":
        platforms[Platform("windows", "x86_64")] += 0  # for .NET assemblies alone, which run anywhere
    platform = max(
        platforms,
        key=lambda p: (p.libc is not None, platforms[p], p.machine == "x86_64"),
        default=host_platform(),
    )
    if platform.system == "linux" and platform.libc is None:
        platform = replace(platform, libc="glibc")
    if store.system == "macos":
        platform = store.choose_slices(file.path for file in found)
    store.machine = platform.machine
    tags = (re.search(r"\.(?:cpython-|cp)(\d)(\d+)(t?)[\w-]*\.(?:so|pyd)$", file.path) for file in found)
    suffixes = Counter((tag[0], int(tag[1]), int(tag[2]), tag[3]) for tag in tags if tag)
    if platform.system == "windows" and interpreter.version:
        interpreter = replace(interpreter, extension_suffix=windows_suffix(interpreter, platform))
    elif suffixes and interpreter.version is None:
        (suffix, major, minor, threads), _ = suffixes.most_common(1)[0]
        interpreter = replace(
            interpreter, version=(major, minor), free_threaded=bool(threads), extension_suffix=suffix
        )
    return Environment(
        path=path,
        kind=kind,
        store=store,
        platform=platform,
        has_system=has_system_for(store, platform),
        interpreter=interpreter,
        import_path=import_path,
        distributions=_distributions(store.files, import_path, []),
        native_files=found,
    )


def _is_out_of_reach(files: FileSystem, package: Distribution, import_path: ImportPath) -> bool:
    """A venv on conda's Python loads the prefix's libraries, but need not see its Python packages."""
    record = next(filter(None, map(_PYTHON_RECORD.match, package.files)), None)
    return record is not None and files.real(os.path.join(package.base, record[1])) not in import_path.folders


def _distributions(
    files: FileSystem, import_path: ImportPath, conda: list[Distribution]
) -> list[Distribution]:
    """A conda package's own dist-info is no second owner (A12)."""
    wheels = [wheel for folder in import_path.folders for wheel in wheel_distributions(files, folder)]
    if conda:
        wheels = [wheel for wheel in wheels if wheel.installer != "conda" and not _came_with(wheel, conda)]
    return with_superseded_last(files, [*wheels, *conda])


def _came_with(wheel: Distribution, conda: list[Distribution]) -> bool:
    if wheel.installer is not None:
        return False
    site = wheel.base.removeprefix(conda[0].base + os.sep).replace(os.sep, "/")
    sample = next(iter(wheel.files), "")
    names = (f"{site}/{sample}", f"{site}/{sample}/__init__.py", f"{site}/{sample}.py")
    return any(name in package.files for package in conda for name in names)
