"""What glibc does once the files are mapped: stack, versions, symbols and static TLS."""

import copy
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence

from libaudit.binaries.elf import ElfBinary
from libaudit.binaries.elf_symbols import OWN_BLOCK
from libaudit.binaries.elf_versions import VersionNeed
from libaudit.loader import promises
from libaudit.loader.glibc_binding import Lookup, look_up, relocation_order, share_unique
from libaudit.loader.glibc_search import elf_of
from libaudit.loader.glibc_tls import StaticTls
from libaudit.loader.records import ASSUMED, Fault, LoadedObject, Machine, Mode, Problem
from libaudit.wording import numbers_in

_GLIBC_VERSION = re.compile(r"GLIBC_\d[\d.]*")
_Names = Mapping[str, LoadedObject]


class GlibcLinker:
    tls: StaticTls

    def __init__(self, machine: Machine, release: tuple[int, ...]) -> None:
        self._machine = machine
        self._release = release
        self._tunables = machine.variables.get("GLIBC_TUNABLES", "")
        self._unique: dict[str, ElfBinary] = {}
        self._at_start: frozenset[ElfBinary] = frozenset()
        self._lookups: dict[tuple[ElfBinary, ...], Lookup] = {}
        self.stack_is_executable = release >= (2, 42) and "glibc.rtld.execstack=2" in self._tunables  # G28
        self.tls = StaticTls.after_start((), machine.platform.machine, release, self._tunables)

    def fork(self) -> "GlibcLinker":
        twin = copy.copy(self)
        twin._unique = self._unique.copy()
        return twin

    def link_at_start(self, scope: Sequence[LoadedObject], names: _Names) -> list[Problem]:
        binaries = [elf_of(loaded) for loaded in scope]
        self._at_start = frozenset(binaries)
        self.tls = StaticTls.after_start(
            binaries, self._machine.platform.machine, self._release, self._tunables
        )
        self.stack_is_executable |= any(binary.executable_stack for binary in binaries)
        return self.link(scope, scope, (), names, Mode.LAZY) if scope else []

    def link(
        self,
        added: Sequence[LoadedObject],
        local_scope: Sequence[LoadedObject],
        global_scope: Sequence[LoadedObject],
        names: _Names,
        mode: Mode,
    ) -> list[Problem]:
        """Leaves the state as it was when there is a problem."""
        problems = list(self._stack_problems(added))
        problems = problems or [
            problem for loaded in added for problem in self._version_problems(loaded, names)
        ]
        if problems:
            return problems
        scopes = (
            (local_scope, global_scope) if mode & Mode.DEEPBIND else (global_scope, local_scope)
        )  # G30, G34
        objects = list(dict.fromkeys(loaded for scope in scopes for loaded in scope))
        scope = tuple(map(elf_of, objects))
        sees_all = (
            all(binary.symbols.complete for binary in scope)
            and not any(
                edge.via == ASSUMED and not promises.is_python_library(edge.name)
                for loaded in local_scope
                for edge in loaded.edges
            )
            and self._machine.has_system
        )
        tls, unique_count, new = self.tls, len(self._unique), set(added)
        for loaded in filter(new.__contains__, relocation_order(local_scope, added[0])):
            binary = elf_of(loaded)
            key = (binary, binary, *scope) if binary.symbolic else (binary, *scope)  # G36
            if key not in self._lookups:
                self._lookups[key] = look_up(binary, key[1:])
            lookup = self._lookups[key]
            loaded.bindings = share_unique(lookup.bindings, self._unique)
            problems += self._tls_problems(loaded, objects)
            if sees_all:
                problems += self._symbol_problems(loaded, lookup, names, mode)
        if problems:
            self.tls = tls
            while len(self._unique) > unique_count:
                self._unique.popitem()
        return problems

    def _stack_problems(self, added: Iterable[LoadedObject]) -> Iterator[Problem]:  # G27
        for loaded in added:
            if elf_of(loaded).executable_stack and self._release >= (2, 41) and not self.stack_is_executable:
                reason = "cannot enable executable stack as shared object requires: Invalid argument"
                yield Problem(Fault.EXECUTABLE_STACK, f"{loaded.requested_as}: {reason}", loaded)

    def _version_problems(self, loaded: LoadedObject, names: _Names) -> Iterator[Problem]:  # G44, G45
        lacking: dict[str, list[str]] = {}
        for need in elf_of(loaded).version_needs:
            if not need.weak and self._lacks(names.get(need.library), need, loaded):
                lacking.setdefault(need.library, []).append(need.version)
        for library, versions in lacking.items():
            provider = names.get(library)
            where = provider.opened_as if provider else library
            message = f"{where}: version `{versions[0]}' not found (required by {loaded.opened_as})"
            yield Problem(Fault.MISSING_VERSION, message, loaded, library, provider, tuple(versions))

    def _lacks(self, provider: LoadedObject | None, need: VersionNeed, requester: LoadedObject) -> bool:
        if self._machine.assumptions.glibc and _GLIBC_VERSION.fullmatch(need.version):
            # The other machine has system libraries of its own, built for its glibc.
            replaced = requester.via in ("ld.so.cache", "default folder", "program loader")
            return not replaced and numbers_in(need.version)[:2] > self._release[:2]
        return bool(
            provider
            and elf_of(provider).has_version_definitions
            and need.version not in provider.binary.versions
        )

    def _symbol_problems(
        self, loaded: LoadedObject, lookup: Lookup, names: _Names, mode: Mode
    ) -> Iterator[Problem]:
        binary = elf_of(loaded)
        libraries = {need.version: need.library for need in binary.version_needs}
        deferred = binary.symbols.lazy_references if mode & Mode.LAZY and not binary.binds_now else ()  # G40
        lacking: dict[str, list[str]] = {}
        messages: dict[str, str] = {}
        for version, unresolved in lookup.unresolved.items():
            if self._machine.assumptions.glibc and _GLIBC_VERSION.fullmatch(version or ""):
                continue
            missing = sorted(unresolved.difference(deferred))
            if self._machine.executable is None:
                missing = [name for name in missing if not promises.is_python_symbol(name)]
            if missing:
                library = libraries.get(version or "", "")
                lacking.setdefault(library, []).extend(missing)
                wanted = f"{missing[0]}, version {version}" if version else missing[0]
                messages.setdefault(library, f"{loaded.opened_as}: undefined symbol: {wanted}")
        for library, missing in lacking.items():
            yield Problem(
                Fault.MISSING_SYMBOL, messages[library], loaded, library, names.get(library), (*missing,)
            )
        if self._release < (2, 41):
            yield from self._unversioned_provider_problems(loaded, libraries, names, deferred)

    def _unversioned_provider_problems(
        self, loaded: LoadedObject, libraries: Mapping[str, str], names: _Names, deferred: Iterable[str]
    ) -> Iterator[Problem]:  # G48
        for binding in loaded.bindings:
            library = libraries.get(binding.version or "", "")
            provider = names.get(library)
            if (
                provider
                and provider.binary is binding.provider
                and not elf_of(provider).has_symbol_versions
                and binding.symbols.difference(deferred)
            ):
                message = "Inconsistency detected by ld.so: dl-lookup.c: check_match: Assertion failed"
                yield Problem(
                    Fault.MISSING_VERSION, message, loaded, library, provider, (binding.version or "",)
                )

    def _tls_problems(self, loaded: LoadedObject, scope: Sequence[LoadedObject]) -> Iterator[Problem]:
        symbols = elf_of(loaded).symbols
        wanted = [(name, False) for name in symbols.initial_exec] + [
            (name, True) for name in symbols.tls_descriptors
        ]
        for name, optional in wanted:
            definers = (binding.provider for binding in loaded.bindings if name in binding.symbols)
            holder = loaded.binary if name == OWN_BLOCK else next(definers, None)
            if not isinstance(holder, ElfBinary) or holder in self._at_start:  # G51
                continue
            if taken := self.tls.taking(holder, optional):
                self.tls = taken
            elif not optional:
                owner = next((other for other in scope if other.binary is holder), loaded)
                message = f"{owner.opened_as}: cannot allocate memory in static TLS block"
                others = tuple(binary.path for binary in self.tls.holders)
                yield Problem(Fault.STATIC_TLS, message, loaded, provider=owner, lacking=others)
                return
