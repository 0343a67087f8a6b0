"""Where an environment keeps its program, its packages and its native files. Plain data."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from libaudit.results import Gap

Version = tuple[int, int]


@dataclass(frozen=True)
class Interpreter:
    """For a folder of packages, only what the names of its files reveal."""

    executable: str | None = None
    """The real program, which for a venv is the base interpreter."""
    command: str | None = None
    """The path that a user runs."""
    version: Version | None = None
    free_threaded: bool = False
    prefix: str | None = None
    base_prefix: str | None = None
    standard_library: tuple[str, ...] = ()
    extension_suffix: str | None = None
    """The first suffix that an import tries (P1). None accepts any tag."""
    on_windows: bool = False
    """Its folders are laid out as on Windows (P8)."""
    is_embedded: bool = False
    """`executable` is another program, which holds Python."""
    frozen_library: str | None = None
    """The Python that PyInstaller's bootloader opens."""
    is_gone: bool = False
    """A venv's own program cannot start."""
    replaced_by: Version | None = None
    """The version that a venv's program now starts, where that is not the venv's."""

    @property
    def folder_name(self) -> str:
        major, minor = self.version or (3, 0)
        return f"python{major}.{minor}{'t' if self.free_threaded else ''}"


@dataclass(frozen=True)
class Bundle:
    """An application that is shipped as one thing, and what it runs as it starts."""

    kind: str
    script: str | None = None
    entry_point: str | None = None
    """`module` or `module:function`."""
    folder: str | None = None
    """Where that module is started from."""


EXTENSION_NAME = re.compile(r"\.(pyd|(abi3t?(-[\w-]+)?|cpython-[\w-]+)\.so)$", re.IGNORECASE)
"""The end of a name that only an extension module has."""
START_UP_MODULE = "_libaudit_"
"""How the name begins of a module that `fix` has Python import at its start."""
_LIBRARY_NAME = re.compile(r".\.(so(\.\d[\w.-]*)?|pyd|dll|dylib)$", re.IGNORECASE)


_NOT_LIBRARIES = (".py", ".pyc", ".pyi", ".h", ".hmac", ".chk", ".debug", ".sig", ".txt", ".json")


class NativeFile(NamedTuple):
    path: str
    """As found, so perhaps a link."""
    package: tuple[str, ...]
    """The folders between the import path and the file."""


def is_library_name(name: str) -> bool:
    """`._NAME` is where macOS leaves a file's attributes on another system's disk."""
    has_ending = not name.endswith(_NOT_LIBRARIES) and _LIBRARY_NAME.search(name) is not None
    return has_ending and not name.rpartition("/")[2].startswith("._")


def library_names(names: Iterable[str]) -> list[str]:
    """For long lists, in which few are."""
    return [name for name in names if not name.endswith(_NOT_LIBRARIES) and is_library_name(name)]


@dataclass
class ImportPath:
    folders: list[str] = field(default_factory=list)
    """`sys.path`, as real paths."""
    sites: list[str] = field(default_factory=list)
    """The folders that packages are installed in."""
    mapped: dict[str, str] = field(default_factory=dict)
    """Module name to file or folder, from editable installs."""
    origins: dict[str, str] = field(default_factory=dict)
    """For each folder and mapped path that a `.pth` file added, that file."""
    gaps: list[Gap] = field(default_factory=list)
    """What is on it, or may be, and could not be audited."""
    dead_ends: dict[str, str] = field(default_factory=dict)
    """For each `.pth` file, the first absolute path in it, or in its hook, that leads to no folder."""
    lost: dict[str, str] = field(default_factory=dict)
    """The path of each extension module that was installed and is gone, by that path without its suffix."""
    zipped: frozenset[str] = frozenset()
    """Those of `lost` that are there, but inside a zip archive."""
    imported_at_start: list[str] = field(default_factory=list)
    """The modules of `.pth` lines that are one plain import."""
