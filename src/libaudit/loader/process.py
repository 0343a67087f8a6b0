"""The interface that every platform's loader implements."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from typing import Self

from libaudit.binaries.records import Binary
from libaudit.loader.records import (
    Candidate,
    LoadedObject,
    Machine,
    Mode,
    Outcome,
    Route,
    SearchChange,
)


class Process(ABC):
    """The loader's state in one process. Creating one starts the program."""

    started: Outcome
    """The program, its preloads and their dependencies."""

    def __init__(self, machine: Machine) -> None:
        self.machine = machine
        self.objects: list[LoadedObject] = []
        self.global_scope: list[LoadedObject] = []

    @abstractmethod
    def open(self, request: str, mode: Mode = Mode.NOW, caller: LoadedObject | None = None) -> Outcome:
        """`dlopen`: all of the load happens, or none of it. A path in `request` is a host path."""

    @abstractmethod
    def candidates(self, name: str, requester: LoadedObject | None) -> Iterator[Candidate]:
        """Every place that a search for the name would try, in order, were nothing loaded."""

    @property
    def sees_system(self) -> bool:
        """Whether the machine's own libraries are searched, and not merely assumed."""
        return self.machine.has_system or self.machine.other is not None

    def add_search_folder(self, folder: str) -> None:  # noqa: B027
        """`AddDllDirectory`, which only Windows has."""

    def change_search(self, change: SearchChange, folder: str, flags: int = 0) -> None:  # noqa: B027
        """Windows' other ways to move the search."""

    def folders_on_path(self) -> Iterable[str]:
        """Those of Windows' PATH that can be seen, as code has left it."""
        return ()

    def cached_names(self) -> Iterable[str]:
        """The names in the system's index of libraries, in its order."""
        return ()

    def fork(self) -> Self:
        """An independent process in the same state. Loaded objects are shared."""
        twin = copy.copy(self)
        for name, value in vars(self).items():
            if isinstance(value, list | dict | set):
                setattr(twin, name, value.copy())
        return twin

    def findable(self, name: str, requester: LoadedObject | None) -> Iterator[tuple[Binary, Route]]:
        """Each usable copy on the search path, best first, with how it is found."""
        for candidate in self.candidates(name, requester):
            binary = self.machine.store.examine(candidate.path)
            if isinstance(binary, Binary) and binary.platform.machine == self.machine.platform.machine:
                yield binary, candidate.via

    def global_definer(self, symbol: str) -> LoadedObject | None:
        """What `dlsym(RTLD_DEFAULT, symbol)` finds."""
        return next((loaded for loaded in self.global_scope if loaded.binary.defines(symbol)), None)


def closure(roots: Iterable[LoadedObject]) -> list[LoadedObject]:
    """The roots and all that they need, breadth first, each once."""
    found = list(dict.fromkeys(roots))
    seen = set(found)
    for loaded in found:
        for edge in loaded.edges:
            if edge.target and edge.target not in seen:
                seen.add(edge.target)
                found.append(edge.target)
    return found
