"""Turns a path into an environment, or says why it is none."""

import os
import re
import shutil
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace

from libaudit.binaries.elf import ElfBinary
from libaudit.binaries.records import BadBinary, Binary
from libaudit.binaries.store import BinaryStore
from libaudit.environment import interpreter as interpreters
from libaudit.environment.distributions import Distribution, conda_distributions, wheel_distributions
from libaudit.environment.import_path import ImportPath, import_path_of
from libaudit.environment.interpreter import Interpreter
from libaudit.environment.inventory import NativeFile, is_library_name, native_files
from libaudit.environment.model import Environment, Kind
from libaudit.environment.system import has_system_for, host_platform
from libaudit.errors import TargetError
from libaudit.filesystem import FileSystem, is_within

_LOOKED_FOR = "pyvenv.cfg, conda-meta, bin/python, installed packages and native libraries"


def default_target(variables: Mapping[str, str]) -> str:
    for name in ("VIRTUAL_ENV", "CONDA_PREFIX"):
        if variables.get(name):
            return variables[name]
    if os.path.isdir(".venv"):
        return ".venv"
    for program in ("python", "python3"):
        if found := shutil.which(program, path=variables.get("PATH")):
            return found
    raise TargetError("no target given, and no $VIRTUAL_ENV, $CONDA_PREFIX, ./.venv or python on PATH")


def open_target(target: str, variables: Mapping[str, str], root: str | None = None) -> Environment:
    path = os.path.abspath(target)
    outside = root is not None and not is_within(os.path.realpath(path), os.path.realpath(root))
    files = FileSystem(root, kept=[path] if outside else [])
    store = BinaryStore(files)
    real = files.real(path) if target else None
    if real is None:
        if os.path.islink(path) and (venv := _venv_around(files, path)):
            return _open_prefix(store, venv, variables)
        raise TargetError(f"{target or repr(target)} does not exist")
    if files.is_folder(real):
        return _open_folder(store, real, variables)
    return _open_file(store, _behind_pyenv_shim(files, path, variables), variables)


def _venv_around(files: FileSystem, program: str) -> str | None:
    folder = os.path.dirname(program)
    for prefix in (folder, os.path.dirname(folder)):
        if files.is_file(os.path.join(prefix, "pyvenv.cfg")):
            return files.real(prefix)
    return None


def _behind_pyenv_shim(files: FileSystem, path: str, variables: Mapping[str, str]) -> str:
    shims, program = os.path.split(path)
    pyenv = os.path.dirname(shims)
    if os.path.basename(shims) != "shims" or not files.is_folder(os.path.join(pyenv, "versions")):
        return path
    parts = os.getcwd().split(os.sep)
    local = (os.sep.join([*parts[:end], ".python-version"]) for end in range(len(parts), 0, -1))
    texts = (files.read_text(file) for file in (*local, os.path.join(pyenv, "version")))
    chosen = variables.get("PYENV_VERSION") or next(filter(None, texts), "system")
    installed = sorted(files.entries(os.path.join(pyenv, "versions")), key=lambda name: (len(name), name))
    for wanted in re.sub("#.*", "", chosen).replace(":", " ").split():
        for name in reversed(installed):
            candidate = os.path.join(pyenv, "versions", name, "bin", program)
            if (name == wanted or name.startswith(wanted + ".")) and files.is_file(candidate):
                return candidate
    others = [folder for folder in variables.get("PATH", "").split(os.pathsep) if folder != shims]
    system = shutil.which(program, path=os.pathsep.join(others)) if "system" in chosen else None
    if system is None:
        raise TargetError(f"{path} is a pyenv shim for {chosen.strip()}, which has no {program}")
    return system


def _open_file(store: BinaryStore, path: str, variables: Mapping[str, str]) -> Environment:
    files, name = store.files, os.path.basename(path)
    binary = store.examine(path)
    is_program = isinstance(binary, ElfBinary) and binary.program_loader and not is_library_name(name)
    if name.startswith(("python", "pypy")) and not is_library_name(name):
        if venv := _venv_around(files, path):
            return _open_prefix(store, venv, variables)
        if interpreter := interpreters.installed_interpreter(files, path):
            return _with_interpreter(store, path, interpreter, None, variables)
    if isinstance(binary, BadBinary) or binary is None:
        raise TargetError(f"{path} is neither a Python interpreter nor a readable native library: {binary}")
    if is_program:
        raise TargetError(f"{path} is a program, but no CPython: there is no lib/pythonX.Y/os.py near it")
    return _open_library(store, binary, path, variables)


def _open_library(store: BinaryStore, binary: Binary, path: str, variables: Mapping[str, str]) -> Environment:
    """Inside its environment when it has one, since that interpreter decides what it gets."""
    folder = os.path.dirname(path)
    while folder != os.path.dirname(folder):
        if "pyvenv.cfg" in store.files.entries(folder) or store.files.entries(folder).get("conda-meta"):
            around = _open_prefix(store, store.files.real(folder) or folder, variables)
            return replace(around, path=path, kind="library")
        folder = os.path.dirname(folder)
    return _without_interpreter(store, path, "library", ImportPath(), [NativeFile(path, ())], Interpreter())


def _open_folder(store: BinaryStore, folder: str, variables: Mapping[str, str]) -> Environment:
    files = store.files
    entries = files.entries(folder)
    if folder in files.unreadable:
        raise TargetError(f"{folder} cannot be read: {files.unreadable[folder]}")
    command = interpreters.interpreter_in(files, folder)
    if "pyvenv.cfg" in entries or entries.get("conda-meta") or (command and files.is_file(command)):
        return _open_prefix(store, folder, variables)
    if nested := next((name for name in entries if "pyvenv.cfg" in files.entries(f"{folder}/{name}")), None):
        raise TargetError(f"{folder} is not a Python environment, but {os.path.join(folder, nested)} is")
    import_path = ImportPath()
    import_path.add_site(files, folder)
    has_metadata = any(name.lower().endswith((".dist-info", ".egg-info")) for name in entries)
    inner = [files.entries(os.path.join(folder, name)) for name, is_folder in entries.items() if is_folder]
    looks_native = any(is_library_name(name) for listing in (entries, *inner) for name in listing)
    looks_python = any("__init__.py" in listing for listing in inner)
    found = native_files(files, import_path, None) if has_metadata or looks_native or looks_python else []
    if not found and not has_metadata:
        raise TargetError(f"{folder} is not a Python environment: looked for {_LOOKED_FOR}")
    return _without_interpreter(store, folder, "folder", import_path, found, Interpreter())


def _open_prefix(store: BinaryStore, prefix: str, variables: Mapping[str, str]) -> Environment:
    files = store.files
    config = interpreters.read_venv_config(files, prefix)
    if config is not None:
        interpreter = interpreters.venv_interpreter(files, prefix, config)
        return _with_interpreter(store, prefix, interpreter, config, variables)
    command = interpreters.interpreter_in(files, prefix)
    found = command and interpreters.installed_interpreter(files, command)
    if not found:
        raise TargetError(f"{prefix} holds no Python: looked for bin/python and lib/pythonX.Y/os.py")
    return _with_interpreter(store, prefix, found, None, variables)


def _with_interpreter(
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
        raise TargetError(f"{path} has a pyvenv.cfg but no lib/{interpreter.folder_name}/site-packages")
    library = files.real(interpreter.standard_library[0]) if interpreter.standard_library else None
    found = native_files(files, import_path, library)
    program = store.get(interpreter.executable) if interpreter.executable else None
    if program is None:
        bare = replace(interpreter, executable=None)
        environment = _without_interpreter(store, path, "venv", import_path, found, bare)
        where = interpreter.executable or f"in {(venv_config or {}).get('home', 'its home')}"
        environment.limits.append(
            f"the interpreter ({where}) is gone or unreadable: only packages were audited"
        )
        return environment
    store.system, store.machine = program.platform.system, program.platform.machine
    conda = list(conda_distributions(files, interpreter.base_prefix or path))
    kind: Kind = "venv" if venv_config is not None else "conda" if conda else "interpreter"
    distributions = _distributions(files, import_path, conda)
    installers = Counter(distribution.installer for distribution in distributions)
    made_by_uv = "uv" in (venv_config or {}) or installers["uv"] > installers["pip"]
    return Environment(
        path=path,
        kind=kind,
        store=store,
        platform=program.platform,
        has_system=has_system_for(store, program.platform),
        interpreter=interpreter,
        import_path=import_path,
        distributions=distributions,
        native_files=found,
        installer="conda" if kind == "conda" else "uv" if made_by_uv else "pip",
    )


def _without_interpreter(
    store: BinaryStore,
    path: str,
    kind: Kind,
    import_path: ImportPath,
    found: Sequence[NativeFile],
    interpreter: Interpreter,
) -> Environment:
    """The platform and the Python version are those of most of the files."""
    systems = Counter(filter(None, (store.system_of(file.path) for file in found)))
    store.system = max(systems, key=systems.__getitem__, default=None)
    binaries = [binary for file in found if isinstance(binary := store.examine(file.path), Binary)]
    platforms = Counter(binary.platform for binary in binaries)
    platform = max(platforms, key=lambda p: (p.libc is not None, platforms[p]), default=host_platform())
    if platform.system == "linux" and platform.libc is None:
        platform = replace(platform, libc="glibc")
    store.machine = platform.machine
    tags = (re.search(r"\.(?:cpython-|cp)(\d)(\d+)(t?)[\w-]*\.(?:so|pyd)$", file.path) for file in found)
    suffixes = Counter((tag[0], int(tag[1]), int(tag[2]), tag[3]) for tag in tags if tag)
    if suffixes and interpreter.version is None:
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


def _distributions(
    files: FileSystem, import_path: ImportPath, conda: list[Distribution]
) -> list[Distribution]:
    """A conda package's own dist-info is no second owner (A12)."""
    wheels = [wheel for folder in import_path.folders for wheel in wheel_distributions(files, folder)]
    if conda:
        wheels = [wheel for wheel in wheels if wheel.installer != "conda" and not _came_with(wheel, conda)]
    return [*wheels, *conda]


def _came_with(wheel: Distribution, conda: list[Distribution]) -> bool:
    if wheel.installer is not None:
        return False
    site = os.path.relpath(wheel.base, conda[0].base)
    sample = next(iter(wheel.files), "")
    names = (f"{site}/{sample}", f"{site}/{sample}/__init__.py", f"{site}/{sample}.py")
    return any(name in package.files for package in conda for name in names)
