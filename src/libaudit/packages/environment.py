"""An environment: everything that is known about the target before anything is simulated."""

import os
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

from libaudit.binaries.records import Binary
from libaudit.binaries.store import BinaryStore
from libaudit.files import windows
from libaudit.files.system import FileSystem, is_within
from libaudit.packages.distributions import Distribution
from libaudit.packages.layout import Bundle, ImportPath, Interpreter, NativeFile, is_library_name
from libaudit.packages.owners import Ownership
from libaudit.platforms import Platform
from libaudit.results import Gap, Library

Kind = Literal["venv", "conda", "interpreter", "folder", "library", "program", "programs"]
CONDA_DLL_FOLDERS = ("Library/mingw-w64/bin", "Library/usr/bin", "Library/bin", "Scripts", "bin")  # W17


@dataclass(eq=False)
class Environment:
    path: str
    kind: Kind
    store: BinaryStore
    platform: Platform
    has_system: bool
    """Whether the system libraries that it will run with can be seen from here."""
    interpreter: Interpreter
    import_path: ImportPath
    distributions: Sequence[Distribution]
    native_files: Sequence[NativeFile]
    installer: Literal["pip", "uv", "conda"] = "pip"
    limits: list[str] = field(default_factory=list)
    gaps: list[Gap] = field(default_factory=list)
    origins: Mapping[str, str] = field(default_factory=dict)
    """For each file that is only installed in thought, its name in its wheel: `a.whl!/pkg/x.so`."""
    absent_requirements: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """By distribution, what an installer would add that the audit goes without."""
    given_wheels: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    """By key, the distributions whose wheel files are the target, each with its platform tags."""
    locked_by: str | None = None
    """The lock or requirements file that it is staged from."""
    description: str = ""
    """How an error names it, where its path would not do."""
    bundle: Bundle | None = None
    answers: dict[object, object] = field(default_factory=dict, init=False, repr=False)
    """What has been worked out about it, by question."""
    _copies: dict[str, list[Binary]] = field(default_factory=dict, init=False, repr=False)

    @property
    def files(self) -> FileSystem:
        return self.store.files

    @property
    def name(self) -> str:
        return self.description or self.path

    @cached_property
    def ownership(self) -> Ownership:
        return Ownership(
            self.files,
            self.distributions,
            self.import_path,
            self.interpreter,
            self.platform.system == "windows",
        )

    @cached_property
    def _by_key(self) -> Mapping[str, Distribution]:
        return {distribution.key: distribution for distribution in reversed(self.distributions)}

    def distribution(self, key: str) -> Distribution | None:
        return self._by_key.get(key)

    def records_of(self, distribution: Distribution) -> list[Distribution]:
        """Itself, and the superseded records of its name beside it. An installer removes them together."""
        place = distribution.key, distribution.base
        stale = (d for d in self.distributions if d.is_superseded and (d.key, d.base) == place)
        return list(dict.fromkeys([distribution, *stale]))

    def requirements_of(self, distribution: Distribution) -> list[Distribution]:
        """The installed ones, without those of its extras."""
        return list(filter(None, map(self.distribution, distribution.required_names(extras=False))))

    @cached_property
    def required_keys(self) -> frozenset[str]:
        """The distributions that some other one may need."""
        return frozenset(key for distribution in self.distributions for key in distribution.required_names())

    def owner(self, path: str) -> Distribution:
        """By the real file, or else by the link: some installers link files in from a store."""
        real = self.files.real(path) or path
        owner = self.ownership.owner(real)
        return self.ownership.owner(self._links.get(real, path)) if owner.kind == "system" else owner

    @cached_property
    def _links(self) -> Mapping[str, str]:
        return {self.files.real(file.path) or file.path: file.path for file in self.native_files}

    @cached_property
    def files_by_owner(self) -> Mapping[Distribution, Sequence[NativeFile]]:
        table = defaultdict(list)
        for file in self.native_files:
            table[self.owner(file.path)].append(file)
        return dict(table)

    def files_of(self, distribution: Distribution) -> list[str]:
        return [file.path for file in self.files_by_owner.get(distribution, ())]

    def library(self, path: str) -> Library:
        owner = self.owner(path)
        return Library(self.reported(self.files.real(path) or path), owner.name, owner.version)

    def reported(self, path: str) -> str:
        """As a report spells it."""
        return self.origins.get(path, path)

    def on_target(self, path: str) -> str:
        """A host path as the target's own shell would spell it."""
        return path.removeprefix(self.files.root)

    def short_name(self, path: str) -> str:
        """Relative to the import path where it lies on it, or else the file's name."""
        folder = max((f for f in self.import_path.folders if is_within(path, f)), key=len, default=None)
        return path[len(folder) + 1 :].replace(os.sep, "/") if folder else os.path.basename(path)

    @cached_property
    def _by_file_name(self) -> Mapping[str, list[str]]:
        paths = [file.path for file in self.native_files]
        if self.kind in ("venv", "conda") and self.interpreter.prefix:
            for lib in self._library_folders(self.interpreter.prefix):
                paths += (
                    os.path.join(lib, name) for name in self.files.entries(lib) if is_library_name(name)
                )
        table = defaultdict(list)
        for path in dict.fromkeys(paths):
            table[self._comparable(os.path.basename(path))].append(path)
        return table

    def _library_folders(self, prefix: str) -> list[str]:
        if self.platform.system != "windows":
            return [os.path.join(prefix, "lib")]
        return [prefix, *(windows.any_case(self.files, prefix, name) for name in CONDA_DLL_FOLDERS)]

    def _comparable(self, name: str) -> str:
        if self.platform.system == "macos":
            return name.rpartition("/")[2]  # a need is a path, such as @rpath/libomp.dylib
        return name.lower() if self.platform.system == "windows" else name  # W6

    @property
    def library_names(self) -> Sequence[str]:
        return list(self._by_file_name)

    def paths_named(self, name: str) -> Sequence[str]:
        return self._by_file_name.get(self._comparable(name), ())

    def copies_of(self, name: str) -> list[Binary]:
        """The environment's own files of this name, for its platform, whether or not a search finds them."""
        if name not in self._copies:
            found = (self.store.examine(path) for path in self.paths_named(name))
            self._copies[name] = list(
                dict.fromkeys(b for b in found if isinstance(b, Binary) and self.suits(b))
            )
        return self._copies[name]

    def suits(self, binary: Binary) -> bool:
        theirs, ours = binary.platform, self.platform
        return (theirs.system, theirs.machine) == (ours.system, ours.machine) and theirs.libc in (
            None,
            ours.libc,
        )
