"""What the glibc and musl loaders do alike (M11): one object for each file, scopes and rollback."""

import os
from abc import abstractmethod
from collections.abc import Iterator, Sequence

from libaudit.binaries.elf.binary import ElfBinary
from libaudit.binaries.records import BadBinary, Binary, Need
from libaudit.loader import promises
from libaudit.loader.process import Process
from libaudit.loader.records import (
    Edge,
    Fault,
    LoadedObject,
    Machine,
    Mode,
    Outcome,
    Problem,
    Route,
    Via,
)
from libaudit.loader.system import system_file_name, system_loader


class ElfProcess(Process):
    def __init__(self, machine: Machine) -> None:
        super().__init__(machine)
        self._by_name: dict[str, LoadedObject] = {}
        self._by_identity: dict[object, LoadedObject] = {}
        self._globals: set[LoadedObject] = set()
        self._program: LoadedObject | None = None
        self._ld_so: LoadedObject | None = None
        self._names_at_open = 0
        self._names_at_stop: int | None = None
        """How many names there were when a need was first unmet, which is where the real loader stops."""
        program = machine.store.get(machine.executable) if machine.executable else None
        if isinstance(program, ElfBinary):
            self._program = LoadedObject(program, program.path, program.name, Via.PROGRAM, None)
            self._add(self._program)
        path = self._loader_path() if machine.has_system else None
        if path and isinstance(ld_so := machine.store.examine(path), ElfBinary):
            self._ld_so = LoadedObject(ld_so, path, ld_so.name, Via.PROGRAM_LOADER, self._program)
            self._add(self._ld_so)

    def _loader_path(self) -> str | None:
        named = self._program and elf_of(self._program).program_loader
        store = self.machine.store
        return store.files.locate(named) if named else system_loader(store, self.machine.platform)

    @abstractmethod
    def _find(self, name: str, requester: LoadedObject | None, opening: bool = False) -> Edge | Problem:
        """The object that a name stands for, added to the process if it is new."""

    @abstractmethod
    def _follow(self, need: Need, requester: LoadedObject) -> tuple[Edge, Problem | None]: ...

    @abstractmethod
    def _link(
        self, added: Sequence[LoadedObject], scope: Sequence[LoadedObject], mode: Mode
    ) -> list[Problem]:
        """Binds the symbols of the new objects."""

    def open(self, request: str, mode: Mode = Mode.NOW, caller: LoadedObject | None = None) -> Outcome:
        first_new = len(self.objects)
        self._names_at_open, self._names_at_stop = len(self._by_name), None
        if "/" in request or os.sep in request:  # on a Windows host a path may have no slash
            request = os.path.join(self.machine.working_folder, request).replace(os.sep, "/")
        found = self._find(request, caller or self._program, opening=True)
        if isinstance(found, Problem):
            return Outcome(None, problems=(found,))
        root = found.target
        if root is None:
            return Outcome(None, assumed=request)
        scope: list[LoadedObject] = []
        problems: list[Problem] = []
        is_new = len(self.objects) > first_new
        if is_new and mode & Mode.NOLOAD:
            problems = [Problem(Fault.MISSING_LIBRARY, f"{request}: not loaded yet", None, request)]
        elif is_new or mode & Mode.GLOBAL:
            scope, problems = self._load_dependencies([root])
        added = tuple(self.objects[first_new:])
        if added and not problems:
            problems = self._link(added, scope, mode)
        if problems:
            self._unload_from(first_new)
        elif mode & Mode.GLOBAL:
            self._promote(scope)
        return Outcome(root, added, tuple(problems))

    def _add(self, loaded: LoadedObject) -> None:
        self.objects.append(loaded)
        self._by_identity[loaded.binary.identity] = loaded

    def _promote(self, scope: Sequence[LoadedObject]) -> None:  # G32
        self.global_scope += [loaded for loaded in scope if loaded not in self._globals]
        self._globals.update(scope)

    def _unload_from(self, first: int) -> None:
        """G41. An object that stays keeps the names that it gained before the loader stopped."""
        gone = set(self.objects[first:])
        del self.objects[first:]
        while self._names_at_stop is not None and len(self._by_name) > self._names_at_stop:
            self._by_name.popitem()
        recent = [self._by_name.popitem() for _ in range(len(self._by_name) - self._names_at_open)]
        self._by_name.update((name, loaded) for name, loaded in recent if loaded not in gone)
        for loaded in gone:
            del self._by_identity[loaded.binary.identity]

    def _load_dependencies(self, roots: list[LoadedObject]) -> tuple[list[LoadedObject], list[Problem]]:
        """G29: breadth first. Returns the local scope, which includes what was loaded before."""
        queue = list(dict.fromkeys(roots))
        seen = set(queue)
        problems: list[Problem] = []
        for loaded in queue:
            for edge in self._edges_of(loaded, problems):
                if edge.target and edge.target not in seen:
                    seen.add(edge.target)
                    queue.append(edge.target)
        return queue, problems

    def _edges_of(self, loaded: LoadedObject, problems: list[Problem]) -> list[Edge]:
        """Its needs are searched for once, by the load that adds it."""
        if not loaded.edges:
            for need in loaded.binary.needs:
                edge, problem = self._follow(need, loaded)
                loaded.edges.append(edge)
                if problem and not problems:
                    self._names_at_stop = len(self._by_name)
                problems += [problem] if problem else []
        return loaded.edges

    def findable(self, name: str, requester: LoadedObject | None) -> Iterator[tuple[Binary, Route]]:
        return (copy for copy in super().findable(name, requester) if not self._is_only_here(copy[0], name))

    def _examine(self, path: str, name: str) -> Binary | BadBinary | None:
        found = self.machine.store.examine(path)
        return None if isinstance(found, Binary) and self._is_only_here(found, name) else found

    def _is_only_here(self, binary: Binary, name: str) -> bool:
        other = self.machine.other
        return bool(
            other and other.is_local(binary.path) and not other.system.has_library(os.path.basename(name))
        )

    def _is_assumed(self, name: str, requester: LoadedObject | None) -> bool:
        """Whether a library that was not found belongs to a part of the target that cannot be seen."""
        machine, file = self.machine, system_file_name(name, self.machine)
        if file in machine.assumptions.supplied:
            return True
        if self._program is None and machine.program.brings_library(name):
            return True
        if other := machine.other:
            is_its_own_affair = requester is not None and other.is_replaced(requester.binary.path)
            return is_its_own_affair or other.system.has_library(file)
        return not machine.has_system and promises.is_promised(name, machine.platform)


def sees_every_symbol(machine: Machine, scope: Sequence[LoadedObject]) -> bool:
    """Whether a symbol that nothing in the scope defines is really missing."""
    if machine.assumptions.supplied:
        return False
    if machine.other and any(edge.via is Via.ASSUMED for loaded in scope for edge in loaded.edges):
        return False
    return machine.has_system and all(elf_of(loaded).symbols.complete for loaded in scope)


class SearchPathCarriers:
    """Walks up a load chain, over the objects that have a search path only, so a long chain stays cheap."""

    def __init__(self) -> None:
        self._above: dict[LoadedObject, LoadedObject | None] = {}

    def starting_at(self, loaded: LoadedObject | None) -> Iterator[LoadedObject]:
        while loaded := self._nearest(loaded):
            yield loaded
            loaded = loaded.parent

    def _nearest(self, loaded: LoadedObject | None) -> LoadedObject | None:
        passed = []
        while loaded and not self.carries(loaded):
            passed.append(loaded)
            loaded = self._above.get(loaded, loaded.parent)
        self._above.update(dict.fromkeys(passed, loaded))
        return loaded

    def carries(self, loaded: LoadedObject) -> bool:
        return bool(elf_of(loaded).rpath)


def origin_of(loaded: LoadedObject) -> str:
    return os.path.dirname(loaded.opened_as)


def elf_of(loaded: LoadedObject) -> ElfBinary:
    assert isinstance(loaded.binary, ElfBinary)
    return loaded.binary
