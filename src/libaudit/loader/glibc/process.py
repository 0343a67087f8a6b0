"""glibc's loader as a state machine: what is loaded, under which names, and in which scope."""

import itertools
import os
import re
from collections.abc import Iterator, Mapping, Sequence

from libaudit.binaries.elf.binary import ElfBinary
from libaudit.binaries.elf.image import PT_LOAD
from libaudit.binaries.records import BadBinary, Link, Need
from libaudit.loader.elf_process import ElfProcess, elf_of, origin_of
from libaudit.loader.glibc.linker import GlibcLinker
from libaudit.loader.glibc.search import GlibcSearch
from libaudit.loader.records import (
    MISALIGNED,
    Candidate,
    Edge,
    Fault,
    LoadedObject,
    Machine,
    Mode,
    Outcome,
    Problem,
    Via,
)
from libaudit.loader.system import release_of

_PAGE_SIZE = 4096
_NOT_OPENABLE = "shared object cannot be dlopen()ed"
_HEADER_REFUSALS = ("ELF file OS ABI invalid", "only ET_DYN and ET_EXEC can be loaded")
"""With these glibc names the file that it found, and with other refusals what it was asked for."""
_UNSEEN_RELEASE = (2, 36)
"""Stands in when no libc can be seen: the last rules that were checked against a real loader."""


class GlibcProcess(ElfProcess):
    def __init__(self, machine: Machine) -> None:
        super().__init__(machine)
        self._moved: list[tuple[LoadedObject, LoadedObject]] = []
        ld_so = elf_of(self._ld_so) if self._ld_so else None
        self.release = machine.assumptions.glibc or (ld_so and release_of(ld_so)) or _UNSEEN_RELEASE
        self._search = GlibcSearch(machine, ld_so, self.release)
        self.linker = GlibcLinker(machine, self.release, ld_so)
        self._is_starting = True
        self.started = self._start()
        self._is_starting = False

    def _start(self) -> Outcome:
        files = self.machine.store.files
        preloads = re.split("[ :]", self.machine.variables.get("LD_PRELOAD", ""))  # G42
        listed = files.read_bytes(files.locate("/etc/ld.so.preload")) if self.machine.has_system else None
        # To glibc a carriage return or a byte order mark is part of the name.
        preloads += re.split("[ \t\n:]", re.sub("#.*", "", os.fsdecode(listed or b"")))
        roots = [self._program] if self._program else []
        for name in filter(None, [*preloads, *(() if self._program else self.machine.program.usual_needs)]):
            count = len(self.objects)
            found = self._find(self._expanded(name, self._program), self._program)
            if isinstance(found, Edge) and found.target:
                if name in preloads and len(self.objects) > count:
                    found.target.via = Via.PRELOAD
                roots.append(found.target)
        scope, problems = self._load_dependencies(roots)
        self._promote(scope)
        problems = problems or self.linker.link_at_start(scope, self._names())
        return Outcome(self._program, tuple(self.objects), tuple(problems))

    def fork(self) -> "GlibcProcess":
        twin = super().fork()
        twin.linker = self.linker.fork()
        return twin

    def cached_names(self) -> list[str]:
        other = self.machine.other
        names = sorted(other.system.libraries) if other else self._search.cached_names()
        return [*names, *sorted(self.machine.assumptions.supplied)]

    def candidates(self, name: str, requester: LoadedObject | None) -> Iterator[Candidate]:
        return itertools.chain.from_iterable(self._search.path_lists(name, requester, self._program))

    def _link(
        self, added: Sequence[LoadedObject], scope: Sequence[LoadedObject], mode: Mode
    ) -> list[Problem]:
        return self.linker.link(added, scope, self.global_scope, self._names(), mode)

    def _load_dependencies(self, roots: list[LoadedObject]) -> tuple[list[LoadedObject], list[Problem]]:
        """G29, and G43: a filter's target goes right before it, and has its own needs met next."""
        queue = list(dict.fromkeys(roots))
        seen, done = set(queue), set()
        problems: list[Problem] = []
        position = 0
        while position < len(queue):
            loaded = queue[position]
            if loaded in done:
                position += 1
                continue
            done.add(loaded)
            for need, edge in zip(loaded.binary.needs, self._edges_of(loaded, problems), strict=True):
                if edge.target is None:
                    continue
                if edge.target not in seen:
                    seen.add(edge.target)
                    queue.append(edge.target)
                if need.link is not Link.NORMAL and queue.index(edge.target) > queue.index(loaded):
                    queue.remove(edge.target)
                    queue.insert(queue.index(loaded), edge.target)
                    self._moved.append((edge.target, loaded))
        return queue, problems

    def _follow(self, need: Need, requester: LoadedObject) -> tuple[Edge, Problem | None]:
        found = self._find(self._expanded(need.name, requester), requester)
        if isinstance(found, Edge):
            return Edge(need.name, found.target, found.via), None
        return Edge(need.name, None, found.fault), None if need.link is Link.AUXILIARY else found

    def _expanded(self, name: str, requester: LoadedObject | None) -> str:
        if "/" not in name:
            return name
        return self._search.expand(name, origin_of(requester) if requester else self.machine.working_folder)

    def _find(self, name: str, requester: LoadedObject | None, opening: bool = False) -> Edge | Problem:
        if loaded := self._names().get(name):  # G1
            return Edge(name, loaded, Via.ALREADY_LOADED)
        parent = None if opening else requester  # G10
        store = self.machine.store
        foreign: list[ElfBinary] = []
        denied: Problem | None = None
        for path_list in self._search.path_lists(name, requester, self._program):
            for candidate in path_list:
                binary = self._examine(candidate.path, name)
                if binary is None:
                    if store.files.is_link_loop(candidate.path):  # G24
                        break
                elif (
                    isinstance(binary, ElfBinary) and binary.platform.machine != self.machine.platform.machine
                ):
                    foreign.append(binary)  # G22
                elif isinstance(binary, ElfBinary):
                    return self._accept(binary, name, candidate, parent)
                else:
                    store.get(candidate.path)
                    if store.files.is_folder(candidate.path):
                        reason = "Error 21" if self._is_starting else "Is a directory"
                        binary = BadBinary(f"cannot read file data: {reason}", refused=True)
                    problem = _bad_file(name, candidate.path, binary, parent)
                    if not (isinstance(binary, BadBinary) and binary.denied):
                        return problem  # G23
                    denied = denied or problem
        if denied:  # the program may run as a user who can read it
            return denied
        if foreign:
            return self._foreign(name, foreign, parent)
        if self._is_assumed(name, parent):
            return Edge(name, None, Via.ASSUMED)
        return _not_found(name, parent, certain=self.machine.shows_every_library or "/" in name)

    def _names(self) -> Mapping[str, LoadedObject]:
        """G43: a filter's target also moves in the list of loaded objects, and that order decides G1."""
        sonames = {target.binary.soname for target, _ in self._moved}
        rivals = (
            [o for o in self.objects if o.binary.soname and o.binary.soname in sonames] if sonames else []
        )
        if not rivals:
            return self._by_name
        order = list(self.objects)
        for target, owner in self._moved:
            if target in order and owner in order:
                order.remove(target)
                order.insert(order.index(owner), target)
        firsts = {
            name: next(o for o in order if o is self._by_name[name] or o.binary.soname == name)
            for name in filter(None, (rival.binary.soname for rival in rivals))
        }
        return self._by_name | firsts

    def _accept(
        self, binary: ElfBinary, name: str, candidate: Candidate, parent: LoadedObject | None
    ) -> Edge | Problem:
        same = self._by_identity.get(binary.identity)
        if same and same is not self._program:  # G3
            self._by_name.setdefault(name, same)
            return Edge(name, same, candidate.via)
        loads = (segment for segment in binary.segments if segment.kind == PT_LOAD)
        misaligned = any((load.address - load.offset) % _PAGE_SIZE for load in loads)  # G26
        refusal = binary.refusal or (misaligned and MISALIGNED)
        if refusal and not (refusal == _NOT_OPENABLE and self._is_starting):
            message = f"{candidate.path if refusal in _HEADER_REFUSALS else name}: {refusal}"
            return Problem(Fault.BAD_FILE, message, parent, name, path=candidate.path)
        loaded = LoadedObject(binary, candidate.path, name, candidate.via, parent)
        self._add(loaded)
        self._by_name.setdefault(name, loaded)
        return Edge(name, loaded, candidate.via)

    def _add(self, loaded: LoadedObject) -> None:
        super()._add(loaded)
        for name in filter(None, (loaded.opened_as, loaded.binary.soname)):  # G2
            self._by_name.setdefault(name, loaded)

    def _foreign(self, name: str, found: list[ElfBinary], parent: LoadedObject | None) -> Problem:
        reference = self._program or next(iter(self.objects), None)
        # glibc speaks of a wrong class if it met one anywhere, and never of a wrong machine.
        binary = next((b for b in found if reference and b.wide != elf_of(reference).wide), found[0])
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
