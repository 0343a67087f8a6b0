"""Works out an interpreter's version and folders from the files around it."""

import os
import re
from collections.abc import Iterator
from dataclasses import replace

from libaudit.errors import TargetError
from libaudit.files import windows
from libaudit.files.system import FileSystem, is_within
from libaudit.packages.layout import Interpreter, Version

_VERSIONED_NAME = re.compile(r"python(\d)\.(\d+)(t?)[dm]*")

_PYTHON_DLL = re.compile(r"python(\d)(\d+)(t?)\.dll", re.IGNORECASE)


def python_dll(name: str) -> tuple[tuple[int, int], bool] | None:
    """The version, and whether it is free-threaded, for a name like `python312.dll`."""
    match = _PYTHON_DLL.fullmatch(name)
    return ((int(match[1]), int(match[2])), bool(match[3])) if match else None


def read_venv_config(files: FileSystem, prefix: str) -> dict[str, str] | None:
    path = os.path.join(prefix, "pyvenv.cfg")
    if not files.is_file(path):
        return None
    text = files.read_text(path) or ""
    pairs = (line.partition("=") for line in text.splitlines())
    return {key.strip().lower(): value.strip() for key, equals, value in pairs if equals}


def interpreter_in(files: FileSystem, prefix: str) -> str | None:
    """The prefix's main interpreter, even when it is a link to nothing."""
    folder = os.path.join(prefix, "bin")
    names = files.entries(folder)
    versioned = sorted(filter(_VERSIONED_NAME.fullmatch, names), key=lambda name: (len(name), name))
    present = [
        os.path.join(folder, name) for name in ("python3", "python", *versioned[::-1]) if name in names
    ]
    if not present:
        places = (windows.any_case(files, prefix, name) for name in ("python.exe", "Scripts/python.exe"))
        return next(filter(files.is_file, places), None)
    return next(filter(files.is_file, present), present[0])


def installed_interpreter(files: FileSystem, command: str) -> Interpreter | None:
    """An interpreter that is no venv. None when no standard library lies near it."""
    executable = files.real(command)
    if executable is None:
        return None
    folder = os.path.dirname(executable)
    if executable.lower().endswith(".exe"):
        return _windows_interpreter(files, executable, command)
    for prefix in (os.path.dirname(folder), os.path.dirname(os.path.dirname(folder))):
        if found := _interpreter_under(files, prefix, os.path.basename(executable), executable, command):
            return found
    return None


def interpreter_of_library(
    files: FileSystem, prefix: str, version: Version | None, program: str
) -> Interpreter | None:
    """For a program that embeds the Python of this prefix."""
    name = Interpreter(version=version).folder_name if version else ""
    own = os.path.join(prefix, "bin", name or "python3")
    return _interpreter_under(files, prefix, name, program, own if files.is_file(own) else None)


def _interpreter_under(
    files: FileSystem, prefix: str, name: str, executable: str, command: str | None
) -> Interpreter | None:
    for version, free_threaded, library in _versions_under(files, prefix, name):
        if any(files.is_file(os.path.join(library, landmark)) for landmark in ("os.py", "os.pyc")):
            return Interpreter(
                executable=executable,
                command=command,
                version=_python_3(version, command or executable),
                free_threaded=free_threaded,
                prefix=prefix,
                base_prefix=prefix,
                standard_library=(library, os.path.join(library, "lib-dynload")),
                extension_suffix=_extension_suffix(files, library),
            )
    return None


def _windows_interpreter(files: FileSystem, executable: str, command: str) -> Interpreter | None:
    """The python3XY.dll beside it tells the version. An embedded distribution has no Lib."""
    prefix, name = os.path.split(executable)
    free_threaded = name.lower().endswith("t.exe")
    builds = filter(None, map(python_dll, files.entries(prefix)))
    build = max(builds, key=lambda found: (found[1] == free_threaded, found[0]), default=None)
    if build is None:
        return None
    library = tuple(windows.any_case(files, prefix, folder) for folder in ("Lib", "DLLs"))
    has_library = files.entry_in_any_case(library[0], "os.py") is not None
    return Interpreter(
        executable=executable,
        command=command,
        version=_python_3(build[0], prefix),
        free_threaded=build[1],
        prefix=prefix,
        base_prefix=prefix,
        standard_library=library if has_library else (),
        on_windows=True,
    )


def _windows_venv_interpreter(files: FileSystem, prefix: str, config: dict[str, str]) -> Interpreter:
    """W3: its own python.exe only starts the one in `home`."""
    command = interpreter_in(files, prefix)
    version = _stated_version(config)
    home = config.get("home")
    program = re.search(r"python[\d.]+t\.exe$", config.get("executable", ""), re.IGNORECASE)
    base = None
    if home:
        folder = windows.locate(files, home, prefix)
        base = installed_interpreter(
            files, windows.any_case(files, folder, program[0] if program else "python.exe")
        )
    if base and version in (None, base.version):
        return replace(base, command=command, prefix=prefix)
    return Interpreter(
        command=command,
        version=version and _python_3(version, prefix),
        free_threaded=bool(program or re.search(r"freethreaded", home or "")),
        prefix=prefix,
        on_windows=True,
    )


def _stated_version(config: dict[str, str]) -> Version | None:
    stated = re.match(r"(\d{1,3})\.(\d{1,3})", config.get("version") or config.get("version_info") or "")
    return (int(stated[1]), int(stated[2])) if stated else None


def venv_interpreter(files: FileSystem, prefix: str, config: dict[str, str]) -> Interpreter:
    """The venv's interpreter; without `executable` when the base installation is gone (P7)."""
    command = interpreter_in(files, prefix)
    started = installed_interpreter(files, command) if command else None
    libraries = list(_versions_under(files, prefix, ""))
    # `venv --upgrade` leaves the folder of the earlier version.
    own = next(iter([row for row in libraries if started and row[0] == started.version] or libraries), None)
    if own is None and files.is_folder(windows.any_case(files, prefix, "Lib/site-packages")):
        return _windows_venv_interpreter(files, prefix, config)
    version = own[0] if own else _stated_version(config)
    name = Interpreter(version=version, free_threaded=bool(own and own[1])).folder_name
    home = files.locate(config.get("home", ""))
    candidates = [command, *(os.path.join(home, file) for file in (name, "python3", "python") if home)]
    bases = (installed_interpreter(files, candidate) for candidate in candidates if candidate)
    base = next((found for found in bases if found and version in (None, found.version)), None)
    replaced_by = (
        started.version if started and version and _is_other_version(files, started, version) else None
    )
    is_gone = _is_gone(files, command, home, has_base=base is not None)
    if base is None:
        return Interpreter(
            is_gone=is_gone,
            replaced_by=replaced_by,
            command=command,
            version=version and _python_3(version, prefix),
            free_threaded=name.endswith("t"),
            prefix=prefix,
        )
    # A venv made with --copies runs its own file, so that is what $ORIGIN refers to.
    return Interpreter(
        executable=(command and not replaced_by and files.real(command)) or base.executable,
        command=command,
        version=base.version,
        free_threaded=base.free_threaded,
        prefix=prefix,
        base_prefix=base.prefix,
        standard_library=base.standard_library,
        extension_suffix=base.extension_suffix,
        is_gone=is_gone,
        replaced_by=replaced_by,
    )


def _is_other_version(files: FileSystem, started: Interpreter, version: Version) -> bool:
    """A program named plain `python3` may be of any version whose library lies beside it."""
    name = os.path.basename(started.executable or "")
    return all(row[0] != version for row in _versions_under(files, started.prefix or "", name))


def _is_gone(files: FileSystem, command: str | None, home: str, has_base: bool) -> bool:
    """Not where the interpreter is only locked away, or laid out in a way that is not known here."""
    if any(is_within(home, place) or is_within(command or "", place) for place in files.unreadable):
        return False
    if command and files.is_link(command):
        return files.real(command) is None
    return not has_base and bool(home) and files.real(home) is None


def _python_3(version: Version, where: str) -> Version:
    if version < (3, 6):
        raise TargetError(
            f"{where} is Python {version[0]}.{version[1]}; libaudit audits CPython 3.6 and later"
        )
    return version


def _versions_under(files: FileSystem, prefix: str, program: str) -> Iterator[tuple[Version, bool, str]]:
    """Each `lib/pythonX.Y`, newest first; only the program's own when its name tells."""
    named = _VERSIONED_NAME.fullmatch(program)
    found = set()
    for lib in ("lib", "lib64"):
        for entry in files.entries(os.path.join(prefix, lib)):
            folder = os.path.join(prefix, lib, entry)
            # By real name, since conda's python3.1 is a link to python3.11 (P8).
            match = entry.startswith("python") and _VERSIONED_NAME.fullmatch(
                os.path.basename(files.real(folder) or "")
            )
            if match and entry == match[0] and (not named or _is_library_of(named, match)):
                found.add(((int(match[1]), int(match[2])), bool(match[3]), folder))
    yield from sorted(found, key=lambda row: (-row[0][0], -row[0][1], row[1], row[2]))


def _is_library_of(program: re.Match[str], library: re.Match[str]) -> bool:
    """conda's free-threaded program has no t in its name, though its library has."""
    return program.group(1, 2) == library.group(1, 2) and program[3] in ("", library[3])


def _extension_suffix(files: FileSystem, library: str) -> str | None:
    for name in files.entries(os.path.join(library, "lib-dynload")):
        if match := re.search(r"\.cpython-\d+[tm]?-[\w-]+\.so$", name):
            return match[0]
    for name in files.entries(library):
        if name.startswith("_sysconfigdata") and name.endswith(".py"):
            text = files.read_text(os.path.join(library, name)) or ""
            if match := re.search(r"""['"]EXT_SUFFIX['"]:\s*['"]([^'"]+)""", text):
                return match[1]
    return None
