"""Which definition each reference gets (G30 to G49), and in what order objects are relocated."""

import itertools
from collections.abc import Sequence

from libaudit.binaries.elf.binary import ElfBinary
from libaudit.loader.elf_lookup import Lookup
from libaudit.loader.records import Binding, LoadedObject

_NONE = frozenset[str]()
_Offer = tuple[ElfBinary, frozenset[str]]


def look_up(binary: ElfBinary, scope: Sequence[ElfBinary]) -> Lookup:
    """Whole sets of names at a time, which is what makes a large environment quick."""
    symbols = binary.symbols
    bindings: list[Binding] = []
    unresolved = {}
    offers = [(provider, provider.symbols.defined) for provider in scope]
    for version, wanted in symbols.foreign_references.items():
        if (left := _bind(wanted, version, offers, bindings)) and (strong := left - symbols.weak_references):
            unresolved[version] = set(strong)  # G38
    earlier = list(itertools.takewhile(lambda offer: offer[0] is not binary, offers))
    for version, wanted in symbols.own_references.items():
        if left := _bind(wanted, version, earlier, bindings):
            bindings.append(Binding(binary, version, left))
    return Lookup(tuple(bindings), unresolved)


def _bind(
    wanted: frozenset[str], version: str | None, offers: Sequence[_Offer], bindings: list[Binding]
) -> frozenset[str]:
    """Adds to the bindings, and returns the names that are left."""
    for provider, defined in offers:
        if wanted.isdisjoint(defined):
            continue
        offered = provider.symbols
        found = wanted & (offered.default if version is None else offered.defined)  # G49
        if found and version is not None and not found <= (exact := offered.definitions.get(version, _NONE)):
            unversioned = (found & offered.definitions.get(None, _NONE)) - offered.hidden  # G46, G47
            found = (found & exact) | unversioned
        if found:
            if len(found) == len(wanted):
                bindings.append(Binding(provider, version, wanted))
                return _NONE
            bindings.append(Binding(provider, version, found))
            wanted -= found
    return wanted


def look_up_own_first(binary: ElfBinary, scope: Sequence[ElfBinary]) -> Lookup:
    """G36, which glibc applies unless the load is RTLD_DEEPBIND."""
    return look_up(binary, (binary, *scope) if binary.symbolic else scope)


def share_unique(bindings: Sequence[Binding], first_bound: dict[str, ElfBinary]) -> tuple[Binding, ...]:
    """G39: a unique symbol goes to whichever definition was bound first in the process."""
    shared = []
    for binding in bindings:
        assert isinstance(binding.provider, ElfBinary)
        if not binding.provider.symbols.unique:
            shared.append(binding)
            continue
        elsewhere: dict[ElfBinary, set[str]] = {}
        for name in sorted(binding.symbols & binding.provider.symbols.unique):
            first = first_bound.setdefault(name, binding.provider)
            if first is not binding.provider:
                elsewhere.setdefault(first, set()).add(name)
        if not elsewhere:
            shared.append(binding)
            continue
        shared += (Binding(first, binding.version, frozenset(names)) for first, names in elsewhere.items())
        if kept := binding.symbols.difference(*elsewhere.values()):
            shared.append(Binding(binding.provider, binding.version, kept))
    return tuple(shared)


def relocation_order(local_scope: Sequence[LoadedObject], root: LoadedObject) -> list[LoadedObject]:
    """G56: dependencies first, by a depth-first walk from the end of the scope; the root last."""
    order = []
    seen = {root}  # the walk does not pass through it, which matters in a cycle
    for start in reversed(local_scope):
        if start in seen:
            continue
        seen.add(start)
        stack = [(start, iter(start.edges))]
        while stack:
            loaded, edges = stack[-1]
            target = next((edge.target for edge in edges if edge.target and edge.target not in seen), None)
            if target is None:
                order.append(loaded)
                stack.pop()
            else:
                seen.add(target)
                stack.append((target, iter(target.edges)))
    return [*order, root]
