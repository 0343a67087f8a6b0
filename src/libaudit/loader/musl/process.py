"""musl's loader (M1 to M12)."""

import itertools
import re
from collections.abc import Iterator, Sequence

from libaudit.binaries.elf.binary import ElfBinary
from libaudit.binaries.records import BadBinary, Link, Need
from libaudit.loader.elf_process import ElfProcess
from libaudit.loader.musl.linker import MuslLinker
from libaudit.loader.musl.search import MuslSearch
from libaudit.loader.records import (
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

_MUSL_ITSELF = re.compile(r"lib(c|pthread|rt|m|dl|util|xnet)\.")  # M6
_NO_LIBRARY = ("object file has no dynamic section", "only ET_DYN and ET_EXEC can be loaded")
"""The only ones of glibc's refusals that musl shares (M9)."""
_NOT_ELF = "Exec format error"


class MuslProcess(ElfProcess):
    def __init__(self, machine: Machine) -> None:
        super().__init__(machine)
        self._search = MuslSearch(machine, self._program, self._ld_so)
        self._linker = MuslLinker(machine, self._ld_so)
        self.started = self._start()

    def _start(self) -> Outcome:
        roots = [self._program] if self._program else []
        for name in filter(None, re.split(r"[\s:]", self.machine.variables.get("LD_PRELOAD", ""))):
            count = len(self.objects)
            found = self._find(self._search.located(name), None)
            if isinstance(found, Edge) and found.target:
                if len(self.objects) > count:
                    found.target.via, found.target.parent = Via.PRELOAD, self._program
                roots.append(found.target)
        scope, problems = self._load_dependencies(roots)
        self._promote(scope)
        self._promote([self._ld_so] if self._ld_so else [])
        problems = problems or self._linker.link_at_start(self.global_scope)
        return Outcome(self._program, tuple(self.objects), tuple(problems))

    def candidates(self, name: str, requester: LoadedObject | None) -> Iterator[Candidate]:
        return self._search.candidates(name, requester or self._program)

    def _link(
        self, added: Sequence[LoadedObject], scope: Sequence[LoadedObject], mode: Mode
    ) -> list[Problem]:
        visible = list(dict.fromkeys(itertools.chain(self.global_scope, scope)))  # M9: no DEEPBIND
        return self._linker.link(added, visible, mode)

    def _follow(self, need: Need, requester: LoadedObject) -> tuple[Edge, Problem | None]:
        if need.link is not Link.NORMAL:  # M9
            return Edge(need.name, None, Via.IGNORED_BY_MUSL), None
        found = self._find(self._search.located(need.name), requester)
        if isinstance(found, Edge):
            return Edge(need.name, found.target, found.via), None
        return Edge(need.name, None, found.fault), found

    def _find(self, name: str, requester: LoadedObject | None, opening: bool = False) -> Edge | Problem:
        if _MUSL_ITSELF.match(name):
            return self._musl_itself(name)
        if loaded := self._by_name.get(name):  # M1
            return Edge(name, loaded, Via.ALREADY_LOADED)
        parent = None if opening else requester
        store = self.machine.store
        denied = None
        for candidate in self._search.candidates(name, self._program if opening else requester):  # M3
            path = candidate.path
            binary = self._examine(path, name)
            if isinstance(binary, ElfBinary):
                return self._accept(binary, name, candidate, parent)
            if binary is None and store.files.is_link_loop(path):
                return _refused(Fault.BAD_FILE, name, parent, "Symbolic link loop", path)
            if binary is not None:
                store.get(path)
                if not (isinstance(binary, BadBinary) and binary.denied):  # M7
                    reason = "Is a directory" if store.files.is_folder(path) else _NOT_ELF
                    certain = reason != _NOT_ELF or not isinstance(binary, BadBinary) or binary.refused
                    return _refused(Fault.BAD_FILE, name, parent, reason, path, certain)
                denied = denied or path
        if denied:  # the program may run as a user who can read it
            return _refused(Fault.BAD_FILE, name, parent, "Permission denied", denied, certain=False)
        if self._is_assumed(name, parent):
            return Edge(name, None, Via.ASSUMED)
        certain = self.machine.shows_every_library or "/" in name
        return _refused(Fault.MISSING_LIBRARY, name, parent, "No such file or directory", certain=certain)

    def _musl_itself(self, name: str) -> Edge:
        return Edge(name, self._ld_so, Via.ALREADY_LOADED if self._ld_so else Via.ASSUMED)

    def _accept(
        self, binary: ElfBinary, name: str, candidate: Candidate, parent: LoadedObject | None
    ) -> Edge | Problem:
        loaded = self._by_identity.get(binary.identity)
        if loaded is None or loaded is self._program:  # G3
            if binary.platform.machine != self.machine.platform.machine:  # M7
                return _refused(Fault.WRONG_PLATFORM, name, parent, _NOT_ELF, binary.path)
            if binary.refusal in _NO_LIBRARY:
                return _refused(Fault.BAD_FILE, name, parent, _NOT_ELF, candidate.path)
            if binary.defines("__libc_start_main", "stdin"):  # musl never maps a second C library
                return self._musl_itself(name)
            loaded = LoadedObject(binary, candidate.path, name, candidate.via, parent)
            self._add(loaded)
        if candidate.via is not Via.BY_PATH:
            self._name(loaded)
        return Edge(name, loaded, candidate.via)

    def _name(self, loaded: LoadedObject) -> None:
        """M1: a search gives it one name, that of the file as it was first opened."""
        name = loaded.opened_as.rpartition("/")[2]
        rival = self._by_name.setdefault(name, loaded)
        if rival is not loaded and self.objects.index(loaded) < self.objects.index(rival):
            self._by_name[name] = loaded


def _refused(
    fault: Fault,
    name: str,
    requester: LoadedObject | None,
    reason: str,
    path: str | None = None,
    certain: bool = True,
) -> Problem:
    needer = f" (needed by {requester.opened_as})" if requester else ""
    message = f"Error loading shared library {name}: {reason}{needer}"
    return Problem(fault, message, requester, name, path=path, certain=certain)
