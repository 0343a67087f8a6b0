"""Which image each of a new image's imports binds to (D14 to D20)."""

import itertools
from collections import defaultdict
from collections.abc import Iterator, Sequence, Set

from libaudit.binaries.macho.binary import MachOBinary
from libaudit.binaries.macho.symbols import FLAT_LOOKUP, MAIN_EXECUTABLE, SELF, WEAK_LOOKUP
from libaudit.binaries.records import Link
from libaudit.loader.dyld import system as dyld_system
from libaudit.loader.process import closure
from libaudit.loader.records import Binding, Fault, LoadedObject, Mode, Problem, Program

_Found = dict[MachOBinary, set[str]]


def macho_of(loaded: LoadedObject) -> MachOBinary:
    assert isinstance(loaded.binary, MachOBinary)
    return loaded.binary


class Binder:
    """Binds the images that one load adds."""

    def __init__(
        self,
        images: Sequence[LoadedObject],
        hidden: Set[LoadedObject],
        program: LoadedObject | None,
        sees_host: bool,
        host: Program,
        mode: Mode,
    ) -> None:
        self._images, self._hidden = images, hidden
        self._program, self._sees_host, self._host = program, sees_host, host
        self._defers = not mode & Mode.NOW  # D19

    def bind(self, user: LoadedObject) -> list[Problem]:
        symbols = macho_of(user).symbols
        found: _Found = defaultdict(set)
        coalesced = symbols.coalesced | symbols.imports.get(WEAK_LOOKUP, frozenset())
        settled = coalesced - self._coalesce(user, coalesced, found)
        problems: list[Problem] = []
        for ordinal, names in symbols.imports.items():
            target = self._image_at(user, ordinal)
            wanted = set(names - settled)
            if ordinal in (FLAT_LOOKUP, WEAK_LOOKUP):
                missing = self._flat(user, wanted, found)
            else:
                missing = _exported(target, wanted, found)
            missing -= symbols.weak_imports | (symbols.lazy if self._defers else frozenset())
            if missing and ordinal > 0:
                problems.append(_not_in(user, user.edges[ordinal - 1].name, target, missing))
            elif missing:
                problems += self._nowhere(user, ordinal, missing)
        user.bindings = tuple(
            Binding(image, None, frozenset(names)) for image, names in found.items() if names
        )
        return problems

    def _image_at(self, user: LoadedObject, ordinal: int) -> LoadedObject | None:
        return {SELF: user, MAIN_EXECUTABLE: self._program}.get(ordinal) or _dependency(user, ordinal)

    def _visible_to(self, user: LoadedObject) -> Iterator[LoadedObject]:
        return (image for image in self._images if image is user or image not in self._hidden)

    def _flat(self, user: LoadedObject, wanted: set[str], found: _Found) -> set[str]:
        """D15. Returns what no image has."""
        for image in self._visible_to(user):
            if not wanted:
                break
            symbols = macho_of(image).symbols
            offered = (wanted & symbols.defined) | (symbols.reexports.keys() & wanted)
            if offered:
                wanted -= offered - _exported(image, offered, found)
        return wanted

    def _coalesce(self, user: LoadedObject, names: frozenset[str], found: _Found) -> frozenset[str]:
        """D17: the first strong definition, or else the first weak one. Returns what no image has."""
        images = [macho_of(image) for image in self._images if image not in self._hidden] if names else []
        offers = [(image, names & image.symbols.defined) for image in images if image.has_weak_definitions]
        strong = [(image, offered - image.symbols.vague) for image, offered in offers if offered]
        for image, offered in (*strong, *offers, (macho_of(user), names & user.binary.symbols.defined)):
            if taken := offered & names:
                found[image] |= taken
                names -= taken
        return names

    def _nowhere(self, user: LoadedObject, ordinal: int, missing: set[str]) -> Iterator[Problem]:
        """The system's libraries are searched too, and what they export cannot be seen (D13)."""
        the_hosts = set(filter(self._host.brings_symbol, missing))
        lacking = {name for name in missing - the_hosts if dyld_system.is_never_the_systems(name)}
        unsure = set[str]()
        if ordinal != WEAK_LOOKUP and _linker_saw_the_system(user):
            unsure = set(itertools.filterfalse(dyld_system.is_runtime_support, missing - the_hosts))
        lacking |= the_hosts if self._sees_host else set()
        if not (lacking or unsure) or any(macho_of(image).symbols.damaged for image in self._images):
            return
        # The mode does not always show whether an image really is hidden (D16).
        sure = lacking.difference(*(image.binary.symbols.defined for image in self._hidden))
        names = (*sorted(sure), *sorted((lacking | unsure) - sure))
        message = f"symbol not found in flat namespace '_{names[0]}'"
        if ordinal != FLAT_LOOKUP:
            message = f"Symbol not found: _{names[0]}, referenced from {user.binary.path}"
        yield Problem(Fault.MISSING_SYMBOL, message, user, lacking=names, certain=bool(sure))


def _linker_saw_the_system(user: LoadedObject) -> bool:
    """Whether what was left to flat lookup is known to be in none of the system libraries that it loads."""
    needs = (need.name for image in closure([user]) for need in image.binary.needs)
    links_libc = any(need.name == dyld_system.C_LIBRARY for need in user.binary.needs)
    return macho_of(user).two_level and links_libc and not any(map(dyld_system.brings_many_more, needs))


def _dependency(image: LoadedObject, ordinal: int) -> LoadedObject | None:
    return image.edges[ordinal - 1].target if 0 < ordinal <= len(image.edges) else None


def _exported(start: LoadedObject | None, names: set[str], found: _Found) -> set[str]:
    """D14, D20: looks in one image and in what it re-exports. Returns the names that are surely not there."""
    missing, unseen = set(names), set[str]()
    # Each image to search, with the name there of each import.
    pending: list[tuple[LoadedObject | None, dict[str, str] | None]] = [(start, None)]
    searched = set()
    while pending and missing:
        image, renamed = pending.pop()
        asked = missing if renamed is None else missing & renamed.keys()
        key = image, renamed and tuple(renamed.items())
        if image is None or macho_of(image).symbols.damaged:
            unseen |= asked
        if image is None or key in searched:
            continue
        searched.add(key)
        binary = macho_of(image)
        symbols = binary.symbols
        if renamed is None:
            here = asked & symbols.defined
        else:
            here = {name for name in asked if renamed[name] in symbols.defined}
        found[binary] |= here
        missing -= here
        whole = zip(binary.needs, image.edges, strict=True)
        pending += reversed([(edge.target, renamed) for need, edge in whole if need.link is Link.REEXPORT])
        if symbols.reexports:
            for name in sorted(asked - here):
                if source := symbols.reexports.get(renamed[name] if renamed else name):
                    pending.append((_dependency(image, source[0]), {name: source[1]}))
    return missing - unseen


def _not_in(user: LoadedObject, name: str, provider: LoadedObject | None, missing: set[str]) -> Problem:
    assert provider
    lacking = tuple(sorted(missing))
    message = (
        f"Symbol not found: _{lacking[0]}, referenced from {user.binary.path}, "
        f"expected in {provider.binary.path}"
    )
    return Problem(Fault.MISSING_SYMBOL, message, user, name, provider, lacking)
