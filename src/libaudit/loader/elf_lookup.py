"""Looks up the symbols of each new object, once for all the simulated processes that share a scope."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from libaudit.binaries.elf.binary import ElfBinary
from libaudit.binaries.elf.symbols import OWN_BLOCK
from libaudit.binaries.records import Binary
from libaudit.loader.records import Binding, LoadedObject

_MANY_OBJECTS = 100
Scope = tuple[ElfBinary, ...]


class Lookup(NamedTuple):
    bindings: tuple[Binding, ...]
    unresolved: dict[str | None, set[str]]
    """Strong references that nothing defines, by the version that they ask for."""


class Lookups:
    def __init__(self, look_up: Callable[[ElfBinary, Sequence[ElfBinary]], Lookup]) -> None:
        self._look_up = look_up
        self._by_scope: dict[Scope, dict[ElfBinary, Lookup]] = {}
        self._bindings: dict[Binding, Binding] = {}

    def of(self, binaries: Iterable[ElfBinary], scope: Scope) -> dict[ElfBinary, Lookup]:
        known = self._by_scope.setdefault(scope, {})
        new = [binary for binary in binaries if binary not in known]
        scopes = _definers(new, scope) if len(new) > _MANY_OBJECTS else [scope] * len(new)
        known.update(zip(new, map(self._shared, map(self._look_up, new, scopes)), strict=True))
        return known

    def _shared(self, lookup: Lookup) -> Lookup:
        """Most scopes bind a file alike."""
        bindings = (self._bindings.setdefault(binding, binding) for binding in lookup.bindings)
        return Lookup(tuple(bindings), lookup.unresolved)


def _definers(binaries: Sequence[ElfBinary], scope: Scope) -> list[Scope]:
    """For each, the part of the scope that defines something it wants, so that none walks all of it."""
    wanted = [set[str]().union(*binary.symbols.references.values()) for binary in binaries]
    by_any = set[str]().union(*wanted)
    places = defaultdict(list)
    for place, provider in enumerate(scope):
        for name in by_any & provider.symbols.defined:
            places[name].append(place)
    return [
        tuple(scope[place] for place in sorted({place for name in names for place in places[name]}))
        for names in wanted
    ]


def block_holder(loaded: LoadedObject, name: str) -> Binary | None:
    """Whose thread-local block a reference leads to (G50)."""
    if name == OWN_BLOCK:
        return loaded.binary
    return loaded.provider_of(name)
