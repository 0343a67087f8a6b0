"""Which Python a file is audited for, and an installed one to stand in for it. None is run."""

import os
import re
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path

from packaging.specifiers import SpecifierSet

from libaudit.binaries.records import Binary
from libaudit.binaries.store import BinaryStore
from libaudit.errors import TargetError, UsageError
from libaudit.fetching.base import NEWEST_PATCH, Destination
from libaudit.files.system import FileSystem
from libaudit.hosts.python.environment.interpreter import installed_interpreter
from libaudit.packages.layout import Interpreter
from libaudit.targets.locks.base import Source
from libaudit.wording import dotted, numbers_in


def python_for(source: Source) -> tuple[int, ...]:
    """The user's choice, or the project's, or else the nearest to libaudit's own that the file allows."""
    allowed, asked = SpecifierSet(source.requires_python), source.selection.python
    own = sys.version_info.minor
    nearest = sorted(((3, minor) for minor in range(7, 40)), key=lambda v: (v[1] < own, abs(v[1] - own)))
    for version in [asked] if asked else filter(None, [source.made_with, _pinned(source.folder), *nearest]):
        patches = version[2:] or range(NEWEST_PATCH, -1, -1)
        for full in ((*version[:2], patch) for patch in patches):
            if allowed.contains(dotted(full)):
                return full
    if asked:
        raise UsageError(f"{source.path} is for Python {source.requires_python}, not {dotted(asked)}")
    raise TargetError(f"{source.path} is for Python {source.requires_python}; libaudit reads 3.7 and later")


def _pinned(folder: str) -> tuple[int, ...] | None:
    files = FileSystem()
    for above in (Path(folder), *Path(folder).parents):
        for name, pattern in (
            (".python-version", r"^(?:cpython[-@]|python)?"),
            (".venv/pyvenv.cfg", r"^version\w* = "),
        ):
            if found := re.search(rf"(?m){pattern}(3\.\d+)", files.read_text(str(above / name)) or ""):
                return numbers_in(found[1])
        if (above / ".git").exists():
            break
    return None


def installed_python(
    files: FileSystem, destination: Destination, variables: Mapping[str, str]
) -> Interpreter | None:
    """conda's are passed over, since they bring libraries of their own into every process."""
    store = BinaryStore(files.fork())
    for command in _candidates(store.files, f"python{dotted(destination.python[:2])}", variables):
        found = installed_interpreter(store.files, command)
        if (
            found
            and found.executable
            and (found.version, found.free_threaded) == (destination.python[:2], False)
        ):
            program = store.examine(found.executable)
            is_conda = "conda-meta" in store.files.entries(found.prefix or "")
            if isinstance(program, Binary) and program.platform == destination.platform and not is_conda:
                return found
    return None


def _candidates(files: FileSystem, name: str, variables: Mapping[str, str]) -> Iterator[str]:
    folders = [] if files.root else [os.path.join(sys.base_prefix, "bin")]
    folders += (files.locate(folder) for folder in variables.get("PATH", "").split(os.pathsep) if folder)
    home = variables.get("HOME", "/")
    for versions in (
        os.path.join(variables.get("PYENV_ROOT") or os.path.join(home, ".pyenv"), "versions"),
        variables.get("UV_PYTHON_INSTALL_DIR") or os.path.join(home, ".local/share/uv/python"),
    ):
        place = files.locate(versions)
        folders += (
            os.path.join(place, entry, "bin") for entry in sorted(files.entries(place), key=numbers_in)[::-1]
        )
    return (os.path.join(folder, name) for folder in folders)
