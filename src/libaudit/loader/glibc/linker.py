"""What glibc does once the files are mapped: stack, versions, symbols and static TLS."""

import copy
import itertools
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence

from libaudit.binaries.elf.binary import ElfBinary
from libaudit.binaries.elf.versions import VersionNeed
from libaudit.loader.elf_lookup import Lookup, Lookups, block_holder
from libaudit.loader.elf_process import elf_of, sees_every_symbol
from libaudit.loader.glibc.binding import look_up, look_up_own_first, relocation_order, share_unique
from libaudit.loader.glibc.releases import can_force_stack, first_release_with
from libaudit.loader.glibc.tls import StaticTls
from libaudit.loader.glibc.tunables import tunable
from libaudit.loader.records import Fault, LoadedObject, Machine, Mode, Problem, Via

_Names = Mapping[str, LoadedObject]
_Stop = tuple[str, Problem]
"""A problem, with the symbol at whose relocation the loader meets it."""


class GlibcLinker:
    tls: StaticTls

    def __init__(self, machine: Machine, release: tuple[int, ...], ld_so: ElfBinary | None) -> None:
        self._machine = machine
        self._release = release
        self._tunables = machine.variables.get("GLIBC_TUNABLES", "")
        self._unique: dict[str, ElfBinary] = {}
        self._at_start: frozenset[ElfBinary] = frozenset()
        self._lookups, self._deep_lookups = Lookups(look_up_own_first), Lookups(look_up)
        self.can_force_stack = can_force_stack(release, None if machine.assumptions.glibc else ld_so)
        self.stack_is_executable = (
            self.can_force_stack and tunable(self._tunables, "glibc.rtld.execstack", 1, range(3)) == 2
        )  # G28
        self.tls = StaticTls.after_start(None, machine.platform.machine, release, self._tunables)

    def fork(self) -> "GlibcLinker":
        twin = copy.copy(self)
        twin._unique = self._unique.copy()
        return twin

    def link_at_start(self, scope: Sequence[LoadedObject], names: _Names) -> list[Problem]:
        binaries = [elf_of(loaded) for loaded in scope]
        self._at_start = frozenset(binaries)
        machine = self._machine
        if machine.has_system and machine.executable and not machine.assumptions.glibc:
            self.tls = StaticTls.after_start(
                binaries, machine.platform.machine, self._release, self._tunables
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
        new = set(map(elf_of, added))
        in_scope_order = [loaded for loaded in local_scope if loaded.binary in new]
        problems = list(self._stack_problems(added))
        problems = problems or [p for loaded in in_scope_order for p in self._version_problems(loaded, names)]
        if problems:
            return problems
        scopes = (
            (local_scope, global_scope) if mode & Mode.DEEPBIND else (global_scope, local_scope)
        )  # G30, G34
        objects = list(dict.fromkeys(loaded for scope in scopes for loaded in scope))
        cache = self._deep_lookups if mode & Mode.DEEPBIND else self._lookups
        lookups = cache.of(new, tuple(map(elf_of, objects)))
        sees_all = sees_every_symbol(self._machine, objects)
        unique_count = len(self._unique)
        for loaded in relocation_order(local_scope, added[0]):
            if loaded.binary not in new:
                continue
            lookup = lookups[elf_of(loaded)]
            before = self.tls, len(self._unique)
            loaded.bindings = share_unique(lookup.bindings, self._unique)
            stops = list(self._tls_problems(loaded, objects))
            if sees_all:
                stops += self._symbol_problems(loaded, lookup, names, mode)
            if not stops:
                continue
            places = _places(elf_of(loaded))
            stops.sort(key=lambda stop: places.get(stop[0], -1))
            if not problems:
                last = places.get(stops[0][0], -1)
                skipped = {name for name, place in places.items() if place >= last}
                left_behind = self._stopping_at(loaded, skipped, before, unique_count)
            problems += (problem for _, problem in stops)
        if problems:  # G41 does not undo what the load did to objects that stay
            tls, unique = left_behind
            self.tls = tls.without(new)
            self._forget_unique(unique_count)
            self._unique.update((name, first) for name, first in unique.items() if first not in new)
        return problems

    def _stopping_at(
        self,
        loaded: LoadedObject,
        skipped: set[str],
        before: tuple[StaticTls, int],
        unique_count: int,
    ) -> tuple[StaticTls, dict[str, ElfBinary]]:
        """The reserve and the newly bound unique symbols at the relocation where the real loader gives up."""
        tls, count = before
        symbols = elf_of(loaded).symbols
        eager = symbols.undefined - symbols.lazy_references | set(symbols.initial_exec)
        for name, holder, optional in self._wanted_blocks(loaded):
            # A descriptor is relocated with the PLT, after everything else.
            if name in skipped or (optional and not skipped.isdisjoint(eager)):
                break
            tls = tls.taking(holder, optional) or tls
        recent = list(itertools.islice(reversed(self._unique.items()), len(self._unique) - unique_count))
        own = len(self._unique) - count
        return tls, dict(recent[own:]) | {name: first for name, first in recent[:own] if name not in skipped}

    def _forget_unique(self, count: int) -> None:
        while len(self._unique) > count:
            self._unique.popitem()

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
        other = self._machine.other
        if other and other.is_replaced(requester.binary.path):
            return False
        if other and not first_release_with(need.version) and self._stands_in(provider):
            return other.system.lacks_version(need.version)
        if self._machine.assumptions.glibc and (first := first_release_with(need.version)):
            # The other machine has system libraries of its own, built for its glibc.
            replaced = requester.via in (Via.LD_SO_CACHE, Via.DEFAULT_FOLDER, Via.PROGRAM_LOADER)
            return not replaced and first > self._release[:2]
        return bool(
            provider
            and elf_of(provider).has_version_definitions
            and need.version not in provider.binary.versions
        )

    def _stands_in(self, provider: LoadedObject | None) -> bool:
        """Whether the named system has its own build of it, whose versions only the data can tell."""
        other = self._machine.other
        return bool(other and (provider is None or other.is_replaced(provider.binary.path)))

    def _symbol_problems(
        self, loaded: LoadedObject, lookup: Lookup, names: _Names, mode: Mode
    ) -> Iterator[_Stop]:
        binary = elf_of(loaded)
        libraries = {need.version: need.library for need in binary.version_needs}
        deferred = frozenset[str]()
        if (
            mode & Mode.LAZY and not binary.binds_now and not self._machine.variables.get("LD_BIND_NOW")
        ):  # G40
            deferred = binary.symbols.lazy_references.difference(binary.symbols.tls_descriptors)
        lacking: dict[str, dict[str, str | None]] = {}
        for version, unresolved in lookup.unresolved.items():
            if self._machine.assumptions.glibc and first_release_with(version or ""):
                continue
            if version in libraries and self._stands_in(names.get(libraries[version])):
                continue
            for name in unresolved - deferred:
                if self._machine.executable or not self._machine.program.brings_symbol(name):
                    lacking.setdefault(libraries.get(version or "", ""), {})[name] = version
        for library, versions in lacking.items():
            missing = tuple(name for name in _places(binary) if name in versions)
            first = missing[0]
            wanted = f"{first}, version {versions[first]}" if versions[first] else first
            message = f"{loaded.opened_as}: undefined symbol: {wanted}"
            yield first, Problem(Fault.MISSING_SYMBOL, message, loaded, library, names.get(library), missing)
        if self._release < (2, 41):
            yield from self._unversioned_provider_problems(loaded, lookup, libraries, names, deferred)

    def _unversioned_provider_problems(
        self,
        loaded: LoadedObject,
        lookup: Lookup,
        libraries: Mapping[str, str],
        names: _Names,
        deferred: Container[str],
    ) -> Iterator[_Stop]:  # G48
        for binding in lookup.bindings:
            library = libraries.get(binding.version or "", "")
            provider = names.get(library)
            if (
                not provider
                or provider.binary is not binding.provider
                or elf_of(provider).has_symbol_versions
            ):
                continue
            met = (
                name for name in _places(elf_of(loaded)) if name in binding.symbols and name not in deferred
            )
            if first := next(met, None):
                message = "Inconsistency detected by ld.so: dl-lookup.c: check_match: Assertion failed"
                versions = (binding.version or "",)
                yield first, Problem(Fault.MISSING_VERSION, message, loaded, library, provider, versions)

    def _wanted_blocks(self, loaded: LoadedObject) -> Iterator[tuple[str, ElfBinary, bool]]:
        """Each reference that takes static TLS, whose block that is, and whether it can do without."""
        symbols = elf_of(loaded).symbols
        for names, optional in ((symbols.initial_exec, False), (symbols.tls_descriptors, True)):
            for name in names:
                holder = block_holder(loaded, name)
                if isinstance(holder, ElfBinary) and holder not in self._at_start:  # G51
                    yield name, holder, optional

    def _tls_problems(self, loaded: LoadedObject, scope: Sequence[LoadedObject]) -> Iterator[_Stop]:
        for name, holder, optional in self._wanted_blocks(loaded):
            if taken := self.tls.taking(holder, optional):
                self.tls = taken
            elif not optional:
                owner = next((other for other in scope if other.binary is holder), loaded)
                message = f"{owner.opened_as}: cannot allocate memory in static TLS block"
                others = tuple(binary.path for binary in self.tls.holders)
                yield name, Problem(Fault.STATIC_TLS, message, loaded, provider=owner, lacking=others)
                return


def _places(binary: ElfBinary) -> dict[str, int]:
    """When each name is first looked up."""
    return {name: place for place, name in enumerate(dict.fromkeys(binary.symbols.reference_order))}
