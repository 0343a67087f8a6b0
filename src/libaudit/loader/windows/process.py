"""Windows' loader as a state machine: which DLL holds each name, and where the next search looks."""

import os
from collections.abc import Iterator
from dataclasses import replace

from libaudit.binaries.pe.binary import PeBinary
from libaudit.binaries.pe.tables import dll_name
from libaudit.binaries.records import BadBinary, Binary, Link
from libaudit.files.windows import any_case
from libaudit.loader.process import Process
from libaudit.loader.records import (
    SEARCH_FLAG_SHIFT,
    Candidate,
    Edge,
    Fault,
    LoadedObject,
    Machine,
    Mode,
    Outcome,
    Problem,
    SearchChange,
    Via,
)
from libaudit.loader.windows import system as windows_system
from libaudit.loader.windows.binding import bind, pe_of
from libaudit.loader.windows.search import DEFAULT_FOLDERS, OWN_FOLDER, SEARCH_FLAGS, Scope, WindowsSearch

_NOT_FOUND = "[WinError 126] The specified module could not be found"
_NO_PROCEDURE = "[WinError 127] The specified procedure could not be found"
_NO_ORDINAL = "[WinError 182] The operating system cannot run %1"
_NOT_VALID = "[WinError 193] %1 is not a valid Win32 application"


class WindowsProcess(Process):
    def __init__(self, machine: Machine) -> None:
        super().__init__(machine)
        self._search = WindowsSearch(machine)
        self._by_name: dict[str, LoadedObject | None] = {}
        """The first DLL of each name (W5); None for one that the machine is assumed to supply."""
        self._by_path: dict[str, LoadedObject] = {}
        self._scopes: dict[LoadedObject, Scope] = {}
        self._doubtful: set[LoadedObject] = set()
        self._delay_hooks: dict[tuple[Binary, str], LoadedObject] = {}
        self.started = self._start()

    def _start(self) -> Outcome:
        program = self.machine.store.get(self.machine.executable) if self.machine.executable else None
        if not isinstance(program, PeBinary):
            self._by_name.update(dict.fromkeys(self.machine.program.usual_needs))
            return Outcome(None)
        root = self._add(LoadedObject(program, program.path, program.name, Via.PROGRAM, None))
        for place in self.machine.program.opens_at_start(program):
            path = any_case(self.machine.store.files, os.path.dirname(program.path), place)
            name = os.path.basename(place)
            if name not in self._by_name and self.machine.store.examine(path):
                self._take(Candidate(path, Via.APPLICATION_FOLDER), name, root)
        problems = self._link(0, Scope(0))
        return Outcome(root, tuple(self.objects), tuple(problems))

    def fork(self) -> "WindowsProcess":
        twin = super().fork()
        twin._search = self._search.fork()
        return twin

    def add_search_folder(self, folder: str) -> None:
        self._search.added = (folder, *self._search.added)

    def change_search(self, change: SearchChange, folder: str, flags: int = 0) -> None:
        search = self._search
        if change == "close" and folder in search.added:
            newest = search.added.index(folder)
            search.added = search.added[:newest] + search.added[newest + 1 :]
        elif change == "path first":
            search.path = (folder, *search.path)
        elif change == "path last":
            search.path = (*search.path, folder)
        elif change == "dll folder":
            search.dll_folder = folder
        elif change == "default folders":
            search.default_flags = flags & SEARCH_FLAGS or DEFAULT_FOLDERS

    def folders_on_path(self) -> list[str]:
        return [*self._search.path, *filter(None, [self._search.system])]

    def hook_delay_load(self, user: Binary, name: str, target: LoadedObject) -> None:
        """`user`, when it is loaded, gets this DLL for one of its delay loads, whatever holds the name."""
        self._delay_hooks[user, name] = target

    def is_doubtful(self, loaded: LoadedObject) -> bool:
        """Whether the real machine could pick another file for its name."""
        return loaded in self._doubtful

    @property
    def sees_system(self) -> bool:
        return self._search.system is not None

    def finds_delayed(self, name: str) -> bool:
        """Whether a delay load of this name would get a DLL now (W13)."""
        places = self._search.candidates(name, Scope(self._search.default_flags))
        return name in self._by_name or self._is_assumed(name) or any(map(self._search.has, places))

    def candidates(self, name: str, requester: LoadedObject | None) -> Iterator[Candidate]:
        if _is_path(name):
            return iter([Candidate(name, Via.BY_PATH)])
        if windows_system.always_comes_from_windows(dll_name(name)):
            return iter(())
        return self._search.candidates(dll_name(name), self._scope_for(requester))

    def _scope_for(self, requester: LoadedObject | None) -> Scope:
        if requester is None:
            return Scope(DEFAULT_FOLDERS)
        root = requester.ancestry[0]
        scope = self._scopes.get(root) or Scope(DEFAULT_FOLDERS | OWN_FOLDER, os.path.dirname(root.opened_as))
        flags = pe_of(requester).dependent_load_flags & SEARCH_FLAGS  # W15
        return Scope(flags, os.path.dirname(requester.opened_as)) if flags else scope

    def open(self, request: str, mode: Mode = Mode.NOW, caller: LoadedObject | None = None) -> Outcome:
        """With PLAIN_SEARCH, DEEPBIND stands for LOAD_WITH_ALTERED_SEARCH_PATH."""
        first_new, names = len(self.objects), len(self._by_name)
        path = self._full_path(request) if _is_path(request) else None
        scope = self._scope_of_load(path, mode)
        if path and self.machine.store.examine(path):
            found = self._take(Candidate(path, Via.BY_PATH), path, None)
        elif path:
            found = Problem(Fault.MISSING_LIBRARY, _NOT_FOUND, None, path)
        else:
            found = self._find(dll_name(request), None, scope)
        if isinstance(found, Problem):
            return Outcome(None, problems=(found,))
        root = found.target
        if root is None or len(self.objects) == first_new:
            return Outcome(root)
        self._scopes[root] = scope
        refusals = self._refused_by_program(root)
        problems = self._link(first_new, scope)
        if refusals:  # the program objects only to a file that has loaded, so the loader may speak first
            problems = [replace(refusals[0], message=problems[0].message)] if problems else refusals
        added = tuple(self.objects[first_new:])
        if problems:  # W12
            del self.objects[first_new:]
            for loaded in added:
                del self._by_path[loaded.opened_as]
            while len(self._by_name) > names:
                self._by_name.popitem()
        return Outcome(root, added, tuple(problems))

    def _full_path(self, request: str) -> str:
        files = self.machine.store.files
        folder, name = os.path.split(any_case(files, self.machine.working_folder, request))
        return os.path.join(folder, name) if "." in name else any_case(files, folder, f"{name}.dll")

    def _scope_of_load(self, path: str | None, mode: Mode) -> Scope:
        folder = os.path.dirname(path) if path else None
        if flags := (int(mode) >> SEARCH_FLAG_SHIFT) & SEARCH_FLAGS:
            return Scope(flags, folder)
        if mode & Mode.PLAIN_SEARCH:
            default = self._search.default_flags
            return Scope(default and default | OWN_FOLDER, folder if mode & Mode.DEEPBIND else None)
        uses_flags = self.machine.program.searches_by_flags(self.machine)
        return Scope(DEFAULT_FOLDERS | OWN_FOLDER if uses_flags else 0, folder)  # W1, W16

    def _refused_by_program(self, root: LoadedObject) -> list[Problem]:
        refusal = (
            self.machine.program.refusal(root.binary, self._by_name) if self.machine.executable else None
        )
        return (
            [Problem(Fault.WRONG_PLATFORM, refusal[1], root, refusal[0], path=root.binary.path)]
            if refusal
            else []
        )

    def _link(self, first: int, scope: Scope) -> list[Problem]:
        """Meets the needs of each object from `first` on, including those that this adds."""
        problems: list[Problem] = []
        while first < len(self.objects):
            problems += self._link_one(self.objects[first], scope)
            first += 1
        return sorted(problems, key=lambda problem: problem.fault is Fault.MISSING_SYMBOL)

    def _link_one(self, loaded: LoadedObject, scope: Scope) -> list[Problem]:
        binary, problems = pe_of(loaded), list[Problem]()
        edges: dict[str, Edge] = {}

        def follow(name: str, requester: LoadedObject) -> LoadedObject | None:
            """A forwarder's DLL becomes a need of the importer, since only its imports bring that in."""
            if name not in edges:
                narrowed = pe_of(requester).dependent_load_flags & SEARCH_FLAGS
                found = self._find(name, requester, self._scope_for(requester) if narrowed else scope)
                if isinstance(found, Problem):
                    problems.append(replace(found, certain=False) if narrowed else found)
                    found = Edge(name, None, found.fault)
                edges[name] = found
            return edges[name].target

        for need in binary.needs:
            hooked = self._delay_hooks.get((binary, need.name))
            if need.link is Link.DELAYED:
                edges[need.name] = Edge(need.name, hooked, Via.DELAYED)
            else:
                follow(need.name, loaded)
        for edge in list(edges.values()):
            wanted = binary.imports.get(edge.name) or binary.delayed_imports.get(edge.name, frozenset())
            if edge.target:
                bindings, lacking = bind(wanted, edge.target, follow)
                loaded.bindings += tuple(bindings)
                if edge.via is not Via.DELAYED:
                    problems += (self._lack(loaded, holder, names) for holder, names in lacking.items())
        loaded.edges += edges.values()
        return problems

    def _lack(self, user: LoadedObject, holder: LoadedObject, names: list[str]) -> Problem:
        return Problem(
            Fault.MISSING_SYMBOL,
            _NO_ORDINAL if names[0].startswith("#") else _NO_PROCEDURE,
            user,
            holder.binary.name.lower(),
            holder,
            tuple(names),
            certain=holder not in self._doubtful,
        )

    def _find(self, name: str, requester: LoadedObject | None, scope: Scope) -> Edge | Problem:
        """Windows' own DLLs, then what is loaded, then the folders in order (W2)."""
        if windows_system.always_comes_from_windows(name):
            return Edge(name, None, Via.ASSUMED)
        if name in self._by_name:
            loaded = self._by_name[name]
            return Edge(name, loaded, Via.ALREADY_LOADED if loaded else Via.ASSUMED)
        foreign = None
        present = list(filter(self._search.has, self._search.candidates(name, scope)))
        for position, candidate in enumerate(present):
            if self._is_the_machines(name, candidate):
                break
            found = self._take(candidate, name, requester)
            if isinstance(found, Problem) and found.fault is Fault.WRONG_PLATFORM:
                foreign = foreign or replace(found, certain=self.sees_system)  # W12
                continue
            if isinstance(found, Edge) and found.target and self._is_contested(name, present[position:]):
                self._doubtful.add(found.target)
            return found
        if self._is_assumed(name):
            self._by_name[name] = None
            return Edge(name, None, Via.ASSUMED)
        # PATH is set by whoever starts the program, so a plain search is never known to fail.
        certain = (self.sees_system and bool(scope.flags)) or windows_system.belongs_to_one_wheel(name)
        return foreign or Problem(Fault.MISSING_LIBRARY, _NOT_FOUND, requester, name, certain=certain)

    def _is_the_machines(self, name: str, candidate: Candidate) -> bool:
        """Whether the search would have ended in a folder whose files are assumed and not read."""
        if candidate.via is not Via.OWN_FOLDER and self._comes_with_unseen_program(name):
            return True
        from_system = candidate.via is Via.PATH or os.path.dirname(candidate.path) == self._search.system
        return from_system and windows_system.ships_with_windows(name)

    def _comes_with_unseen_program(self, name: str) -> bool:
        return not self.machine.executable and self.machine.program.brings_library(name)

    def _is_assumed(self, name: str) -> bool:
        return (
            windows_system.always_comes_from_windows(name)
            or windows_system.ships_with_windows(name)
            or self._comes_with_unseen_program(name)
            or (windows_system.is_redistributable(name) and not self.sees_system)
        )

    def _is_contested(self, name: str, candidates: list[Candidate]) -> bool:
        """Whether a folder that cannot be seen, or whose turn is not defined (W4), could come first."""
        via = candidates[0].via
        if via is not Via.ADDED_FOLDER:
            return via is Via.PATH
        if not self.machine.executable and windows_system.is_redistributable(name):
            return True
        copies = (
            self.machine.store.examine(other.path) for other in candidates if other.via is Via.ADDED_FOLDER
        )
        return len({(c.size, c.file_version, c.exports) for c in copies if isinstance(c, PeBinary)}) > 1

    def _take(self, candidate: Candidate, name: str, parent: LoadedObject | None) -> Edge | Problem:
        if same := self._by_path.get(candidate.path):
            return Edge(name, same, candidate.via)
        binary = self.machine.store.examine(candidate.path)
        if not isinstance(binary, PeBinary):
            self.machine.store.get(candidate.path)
            refused = isinstance(binary, BadBinary) and binary.refused
            message = f"{candidate.path}: {binary or 'a link to nothing'}"
            return Problem(Fault.BAD_FILE, message, parent, name, path=candidate.path, certain=refused)
        if binary.platform.machine != self.machine.platform.machine:
            # ARM64X files serve two processors, and their header names only one.
            certain = {binary.platform.machine, self.machine.platform.machine} != {"aarch64", "x86_64"}
            certain |= not any(section.name == b".a64xrm" for section in binary.sections)
            return Problem(Fault.WRONG_PLATFORM, _NOT_VALID, parent, name, path=binary.path, certain=certain)
        return Edge(
            name, self._add(LoadedObject(binary, candidate.path, name, candidate.via, parent)), candidate.via
        )

    def _add(self, loaded: LoadedObject) -> LoadedObject:
        self.objects.append(loaded)
        self._by_path[loaded.opened_as] = loaded
        self._by_name.setdefault(os.path.basename(loaded.opened_as).lower(), loaded)
        return loaded


def _is_path(request: str) -> bool:
    return "/" in request or "\\" in request
