"""Finds the file that an import means, as `importlib`'s path finder does."""

import os
import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

from libaudit.files.system import FileSystem
from libaudit.memo import remembered
from libaudit.packages.environment import Environment
from libaudit.packages.layout import ImportPath, Interpreter, NativeFile
from libaudit.platforms import Platform
from libaudit.process.run import Importer

_ANY_TAG = re.compile(r"\.(cpython-\d+[a-z]*(-[\w-]+)?\.so|cp\d+t?-\w+\.pyd)$")
_Kind = Literal["source", "compiled", "extension", "namespace", "foreign"]


@dataclass(frozen=True, eq=False)
class Module(Importer):
    kind: _Kind
    """A foreign module is an extension that is tagged for another Python or platform, or is lost.

    The path of a namespace package is its first folder.
    """
    parent: "Module | None"
    folders: tuple[str, ...] = ()
    """Where its submodules are; empty unless it is a package."""

    @property
    def package(self) -> "Module | None":
        """What a relative import starts from."""
        return self if self.folders else self.parent

    @property
    def lineage(self) -> list["Module"]:
        """Its packages, outermost first, then itself."""
        return [*self.parent.lineage, self] if self.parent else [self]


class ModuleFinder:
    def __init__(
        self, files: FileSystem, import_path: ImportPath, interpreter: Interpreter, platform: Platform
    ) -> None:
        self._files = files
        self._import_path = import_path
        self._tagged_suffix = interpreter.extension_suffix
        self.suffixes = (
            *filter(None, [interpreter.extension_suffix]),
            *_plain_suffixes(interpreter, platform),
        )
        self._on_windows = platform.system == "windows"
        self._tagged_files: dict[str, dict[str, str]] = {}
        self._spellings: dict[str, dict[str, str]] = {}
        self._found: dict[tuple[Module | None, str, tuple[str, ...] | None], Module | None] = {}
        self._modules: dict[tuple[str, str], Module] = {}

    def find(self, name: str) -> Module | None:
        top, *rest = name.split(".")
        module = self.search(None, top)
        for part in rest:
            module = module and self.child(module, part)
        return module

    def child(self, package: Module, name: str) -> Module | None:
        return self.search(package, name) if package.folders else None

    def search(
        self, parent: Module | None, name: str, folders: tuple[str, ...] | None = None
    ) -> Module | None:
        """`folders` is `sys.path` or the parent's `__path__`, where code has changed that."""
        key = (parent, name, folders)
        if key not in self._found:
            usual = parent.folders if parent else self._import_path.folders
            found = self._search(parent, name, usual if folders is None else folders)
            self._found[key] = found and self._modules.setdefault((found.name, found.path), found)
        return self._found[key]

    def at(self, name: str, path: str) -> Module | None:
        """A module that code loads by its path."""
        if not self._files.is_file(path):
            return None
        folder, file_name = os.path.split(path)
        parent = self.find(name.rpartition(".")[0]) if "." in name else None
        folders = (folder,) if file_name.startswith("__init__.") else ()
        return self._modules.setdefault(
            (name, path), Module(name, path, _kind_of(file_name), parent, folders)
        )

    def modules_in(self, parent: Module | None, folders: tuple[str, ...]) -> list[Module]:
        stems = {name.partition(".")[0] for folder in folders for name in self._files.entries(folder)}
        names = sorted(stem for stem in stems if stem.isidentifier() and not stem.startswith("__"))
        return list(filter(None, (self.search(parent, name, folders) for name in names)))

    def extension_name(self, file_name: str) -> str | None:
        """The module that a file of this name would be, for this interpreter or another."""
        stem, dot, rest = file_name.partition(".")
        rest = rest.lower() if self._on_windows else rest
        return stem if dot + rest in self.suffixes or _ANY_TAG.fullmatch(dot + rest) else None

    def _search(self, parent: Module | None, name: str, folders: Iterable[str]) -> Module | None:
        full_name = f"{parent.name}.{name}" if parent else name
        places = [(folder, name) for folder in folders]
        if mapped := self._import_path.mapped.get(full_name):
            places.append((os.path.dirname(mapped), os.path.basename(mapped).partition(".")[0]))
        portions = []
        for folder, stem in places:
            if self._files.entries(folder).get(stem):
                inside = os.path.join(folder, stem)
                if init := self._file_of(inside, "__init__"):
                    return Module(full_name, init[1], init[0], parent, (inside,))
                portions.append(inside)
            if file := self._file_of(folder, stem):
                return Module(full_name, file[1], file[0], parent)
        if portions:
            return Module(full_name, portions[0], "namespace", parent, tuple(portions))
        lost = (self._import_path.lost.get(os.path.join(*place)) for place in places)
        if path := next(filter(None, lost), None):
            return Module(full_name, path, "foreign", parent)
        foreign = (
            os.path.join(folder, tagged)
            for folder, stem in places
            if (tagged := self._tagged(folder).get(stem))
        )
        return next((Module(full_name, path, "foreign", parent) for path in foreign), None)

    def _tagged(self, folder: str) -> dict[str, str]:
        if folder not in self._tagged_files:
            names = (name for name in self._files.entries(folder) if ".cp" in name)
            stems = ((*name.partition("."), name) for name in names)
            self._tagged_files[folder] = {
                stem: name for stem, dot, rest, name in stems if _ANY_TAG.fullmatch(dot + rest)
            }
        return self._tagged_files[folder]

    def _file_of(self, folder: str, stem: str) -> tuple[_Kind, str] | None:
        entries = self._files.entries(folder)
        names = [stem + suffix for suffix in self.suffixes]
        if self._tagged_suffix is None and stem in self._tagged(folder):
            names.insert(0, self._tagged(folder)[stem])
        for name in (*names, stem + ".py", stem + ".pyc"):
            if self._on_windows and name not in entries:
                name = self._respelled(folder).get(name, name)
            if entries.get(name) is False:
                return _kind_of(name), os.path.join(folder, name)
        return None

    def _respelled(self, folder: str) -> dict[str, str]:
        """On Windows an import minds the letter case of a module's name, but not of its suffix."""
        if folder not in self._spellings:
            parts = (name.partition(".") for name in self._files.entries(folder))
            self._spellings[folder] = {
                stem + dot + rest.lower(): stem + dot + rest for stem, dot, rest in parts
            }
        return self._spellings[folder]


def _kind_of(file_name: str) -> _Kind:
    name = file_name.lower()
    return "source" if name.endswith(".py") else "compiled" if name.endswith(".pyc") else "extension"


def _plain_suffixes(interpreter: Interpreter, platform: Platform) -> list[str]:
    """P1, P2. From 3.15 on a stable ABI's suffix may name the platform, and every build takes abi3t."""
    if platform.system == "windows":
        return [".pyd"]
    if (interpreter.version or (3, 0)) < (3, 15):
        return [*([".abi3t.so"] if interpreter.free_threaded else []), ".abi3.so", ".so"]
    triplet = (interpreter.extension_suffix or "").removesuffix(".so").split("-", 2)[2:]
    abis = ["abi3t"] if interpreter.free_threaded else ["abi3", "abi3t"]
    return [*(f".{'-'.join(parts)}.so" for abi in abis for parts in ([abi, *triplet], [abi])), ".so"]


@remembered
def finder_of(environment: Environment) -> ModuleFinder:
    return ModuleFinder(
        environment.files, environment.import_path, environment.interpreter, environment.platform
    )


@remembered
def is_standard(environment: Environment, module: Module) -> bool:
    is_elsewhere = module.parent and not is_standard(environment, module.parent)
    return not is_elsewhere and environment.owner(module.path).kind == "stdlib"


def extension_at(environment: Environment, file: NativeFile) -> Module | None:
    """The module that this file is, if an import can reach it (P3)."""
    stem = finder_of(environment).extension_name(os.path.basename(file.path))
    parts = file.package if stem == "__init__" else (*file.package, stem or "")
    if not parts or not all(parts) or any("." in part for part in parts):
        return None
    module = finder_of(environment).find(".".join(parts))
    if module is None or module.path != file.path:
        return None
    binary = environment.store.get(file.path)
    if module.kind == "foreign" and not (binary and environment.suits(binary)):
        return module
    entry_points = (f"PyInit_{parts[-1]}", f"PyModExport_{parts[-1]}")
    if binary is None:
        # An untagged file may be a plain library, or one that is shipped for another system.
        foreign = environment.store.system_of(file.path) not in (None, environment.platform.system)
        untagged = file.path.endswith(f"{os.sep}{stem}.so")
        return None if untagged and (foreign or parts[-1].startswith("lib")) else module
    return module if any(map(binary.defines, entry_points)) else None
