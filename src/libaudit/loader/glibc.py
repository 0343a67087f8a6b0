"""glibc's loader as a state machine: what is loaded, under which names, and in which scope."""

import itertools
import os
import re
from collections.abc import Iterator, Sequence

from libaudit.binaries.contents import find_text
from libaudit.binaries.elf import ElfBinary
from libaudit.binaries.elf_image import PT_LOAD
from libaudit.binaries.records import BadBinary, Link, Need
from libaudit.environment.system import system_loader
from libaudit.loader import promises
from libaudit.loader.glibc_linker import GlibcLinker
from libaudit.loader.glibc_search import GlibcSearch, elf_of, origin_of
from libaudit.loader.process import Process, closure
from libaudit.loader.records import (
    ALREADY_LOADED,
    ASSUMED,
    Candidate,
    Edge,
    Fault,
    LoadedObject,
    Machine,
    Mode,
    Outcome,
    Problem,
)
from libaudit.wording import numbers_in

_PAGE_SIZE = 4096
_UNSEEN_RELEASE = (2, 36)
"""Stands in when no libc can be seen: the last rules that were checked against a real loader."""
_ANY_INTERPRETER_NEEDS = ("libm.so.6", "libpthread.so.0", "libdl.so.2", "libutil.so.1", "libc.so.6")


class GlibcProcess(Process):
    def __init__(self, machine: Machine) -> None:
        super().__init__(machine)
        self._by_name: dict[str, LoadedObject] = {}
        self._by_identity: dict[tuple[int, int], LoadedObject] = {}
        self._globals: set[LoadedObject] = set()
        self._program: LoadedObject | None = None
        program = machine.store.get(machine.executable) if machine.executable else None
        loader_path = self._loader_path(program if isinstance(program, ElfBinary) else None)
        ld_so = machine.store.examine(loader_path) if loader_path else None
        ld_so = ld_so if isinstance(ld_so, ElfBinary) else None
        installed = numbers_in((ld_so and find_text(ld_so, rb"release version (\d+\.\d+)")) or "")
        self.release = machine.assumptions.glibc or installed or _release_by_versions(ld_so)
        self._search = GlibcSearch(machine, ld_so, self.release)
        self.linker = GlibcLinker(machine, self.release)
        if isinstance(program, ElfBinary):
            self._program = self._add(LoadedObject(program, program.path, program.name, "interpreter", None))
        if ld_so and loader_path:
            self._add(LoadedObject(ld_so, loader_path, ld_so.name, "program loader", self._program))
        self.started = self._start()

    def _loader_path(self, program: ElfBinary | None) -> str | None:
        if not self.machine.has_system:
            return None
        if program and program.program_loader:
            return self.machine.store.files.locate(program.program_loader)
        return system_loader(self.machine.store, self.machine.platform)

    def _start(self) -> Outcome:
        files = self.machine.store.files
        preloads = re.split("[ :]", self.machine.variables.get("LD_PRELOAD", ""))  # G42
        listed = files.read_text(files.locate("/etc/ld.so.preload")) if self.machine.has_system else None
        preloads += re.split(r"[\s:]", re.sub("#.*", "", listed or ""))
        roots = [self._program] if self._program else []
        for name in filter(None, [*preloads, *(() if self._program else _ANY_INTERPRETER_NEEDS)]):
            found = self._find(self._expanded(name, self._program), self._program)
            if isinstance(found, Edge) and found.target:
                if name in preloads:
                    found.target.via = "preload"
                roots.append(found.target)
        scope, problems = self._load_dependencies(roots)
        self._promote(scope)
        problems = problems or self.linker.link_at_start(scope, self._by_name)
        return Outcome(self._program, tuple(self.objects), tuple(problems))

    def fork(self) -> "GlibcProcess":
        twin = super().fork()
        twin.linker = self.linker.fork()
        return twin

    def candidates(self, name: str, requester: LoadedObject | None) -> Iterator[Candidate]:
        return itertools.chain.from_iterable(self._search.path_lists(name, requester, self._program))

    def open(self, request: str, mode: Mode = Mode.NOW, caller: LoadedObject | None = None) -> Outcome:
        first_new = len(self.objects)
        if "/" in request:
            request = os.path.join(self.machine.working_folder, request)
        found = self._find(request, caller or self._program, opening=True)
        if isinstance(found, Problem):
            return Outcome(None, problems=(found,))
        root = found.target
        if root is None:
            return Outcome(None)
        problems: list[Problem] = []
        if len(self.objects) == first_new:
            scope = closure([root])
        elif mode & Mode.NOLOAD:
            scope, problems = [], [_not_found(request, None)]
        else:
            scope, problems = self._load_dependencies([root])
        added = tuple(self.objects[first_new:])
        if added and not problems:
            problems = self.linker.link(added, scope, self.global_scope, self._by_name, mode)
        if problems:
            self._unload_from(first_new)
        elif mode & Mode.GLOBAL:
            self._promote(scope)
        return Outcome(root, added, tuple(problems))

    def _promote(self, scope: Sequence[LoadedObject]) -> None:  # G32
        self.global_scope += [loaded for loaded in scope if loaded not in self._globals]
        self._globals.update(scope)

    def _unload_from(self, first: int) -> None:  # G41
        gone = set(self.objects[first:])
        del self.objects[first:]
        self._by_name = {name: loaded for name, loaded in self._by_name.items() if loaded not in gone}
        for loaded in gone:
            del self._by_identity[loaded.binary.identity]

    def _load_dependencies(self, roots: list[LoadedObject]) -> tuple[list[LoadedObject], list[Problem]]:
        """G29: breadth first. Returns the local scope, which includes what was loaded before."""
        queue = list(dict.fromkeys(roots))
        seen = set(queue)
        filters: list[tuple[LoadedObject, LoadedObject]] = []
        problems = []
        for position, loaded in enumerate(queue):
            if not loaded.edges:
                for need in loaded.binary.needs:
                    edge, problem = self._follow(need, loaded)
                    loaded.edges.append(edge)
                    problems += [problem] if problem else []
            for need, edge in zip(loaded.binary.needs, loaded.edges, strict=True):
                if edge.target is None:
                    continue
                if need.link is not Link.NORMAL:
                    filters.append((edge.target, loaded))
                if edge.target not in seen:
                    seen.add(edge.target)
                    queue.insert(len(queue) if need.link is Link.NORMAL else position + 1, edge.target)
        for filtee, owner in filters:  # G43
            if queue.index(filtee) > queue.index(owner):
                queue.remove(filtee)
                queue.insert(queue.index(owner), filtee)
        return queue, problems

    def _follow(self, need: Need, requester: LoadedObject) -> tuple[Edge, Problem | None]:
        found = self._find(self._expanded(need.name, requester), requester)
        if isinstance(found, Edge):
            return Edge(need.name, found.target, found.via), None
        return Edge(need.name, None, found.fault.value), None if need.link is Link.AUXILIARY else found

    def _expanded(self, name: str, requester: LoadedObject | None) -> str:
        if "/" not in name:
            return name
        return self._search.expand(name, origin_of(requester) if requester else self.machine.working_folder)

    def _find(self, name: str, requester: LoadedObject | None, opening: bool = False) -> Edge | Problem:
        if loaded := self._by_name.get(name):  # G1
            return Edge(name, loaded, ALREADY_LOADED)
        parent = None if opening else requester  # G10
        store = self.machine.store
        foreign: ElfBinary | None = None
        for path_list in self._search.path_lists(name, requester, self._program):
            for candidate in path_list:
                binary = store.examine(candidate.path)
                if binary is None:
                    if store.files.is_link_loop(candidate.path):  # G24
                        break
                elif (
                    isinstance(binary, ElfBinary) and binary.platform.machine != self.machine.platform.machine
                ):
                    foreign = foreign or binary  # G22
                elif isinstance(binary, ElfBinary):
                    return self._accept(binary, name, candidate, parent)
                else:
                    store.get(candidate.path)
                    if "permission denied" not in str(binary):
                        return _bad_file(name, candidate.path, binary, parent)  # G23
        if foreign:
            return self._foreign(name, foreign, parent)
        unseen = not self.machine.has_system and promises.is_promised(name)
        if unseen or (self._program is None and promises.is_python_library(name)):
            return Edge(name, None, ASSUMED)
        return _not_found(name, parent, certain=self.machine.has_system or "/" in name)

    def _accept(
        self, binary: ElfBinary, name: str, candidate: Candidate, parent: LoadedObject | None
    ) -> Edge | Problem:
        same = self._by_identity.get(binary.identity)
        if same and same is not self._program:  # G3
            self._by_name.setdefault(name, same)
            return Edge(name, same, candidate.via)
        loads = (segment for segment in binary.segments if segment.kind == PT_LOAD)
        misaligned = any((load.address - load.offset) % _PAGE_SIZE for load in loads)  # G26
        refusal = binary.refusal or (misaligned and "ELF load command address/offset not page-aligned")
        if refusal:
            return _bad_file(name, candidate.path, BadBinary(refusal, refused=True), parent)
        loaded = self._add(LoadedObject(binary, candidate.path, name, candidate.via, parent))
        self._by_name.setdefault(name, loaded)
        return Edge(name, loaded, candidate.via)

    def _add(self, loaded: LoadedObject) -> LoadedObject:
        self.objects.append(loaded)
        self._by_identity[loaded.binary.identity] = loaded
        for name in filter(None, (loaded.opened_as, loaded.binary.soname)):  # G2
            self._by_name.setdefault(name, loaded)
        return loaded

    def _foreign(self, name: str, binary: ElfBinary, parent: LoadedObject | None) -> Problem:
        reference = self._program or next(iter(self.objects), None)
        if reference and binary.wide != elf_of(reference).wide:
            message = f"{name}: wrong ELF class: ELFCLASS{64 if binary.wide else 32}"
        else:
            message = _not_found(name, parent).message
        return Problem(Fault.WRONG_PLATFORM, message, parent, name, path=binary.path)


def _not_found(name: str, requester: LoadedObject | None, certain: bool = True) -> Problem:
    message = f"{name}: cannot open shared object file: No such file or directory"
    return Problem(Fault.MISSING_LIBRARY, message, requester, name, certain=certain)


def _bad_file(name: str, path: str, found: object, requester: LoadedObject | None) -> Problem:
    damage = found if isinstance(found, BadBinary) else BadBinary("invalid ELF header", refused=True)
    return Problem(Fault.BAD_FILE, f"{path}: {damage}", requester, name, path=path, certain=damage.refused)


def _release_by_versions(ld_so: ElfBinary | None) -> tuple[int, ...]:
    """Before 2.33 ld.so holds no version text, but its real name does."""
    named = re.fullmatch(r"ld-(\d+\.\d+)\.so", ld_so.name) if ld_so else None
    return numbers_in(named[1]) if named else _UNSEEN_RELEASE
