"""An ELF file's dynamic symbols as the sets that the loader works with, each built when first needed."""

import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property
from itertools import compress, filterfalse, groupby

from libaudit.binaries.elf_tables import SymbolTable
from libaudit.binaries.elf_versions import INDEX_MASK

STB_GLOBAL, STB_WEAK, STB_GNU_UNIQUE = 1, 2, 10
STT_TLS, STT_GNU_IFUNC, SHN_ABS, STV_PROTECTED = 6, 10, 0xFFF1, 3
HIDDEN_VERSION = 0x8000


def _selector(wanted: Callable[[int], bool]) -> bytes:
    """For `bytes.translate`, which turns a whole column into ones and zeros at once."""
    return bytes(map(wanted, range(256)))


# G37. The upper half of a symbol's info byte is its binding, and the lower half its type.
_EXPORTABLE = _selector(
    lambda info: (
        info >> 4 in (STB_GLOBAL, STB_WEAK, STB_GNU_UNIQUE)
        and info & 15 in (0, 1, 2, 5, STT_TLS, STT_GNU_IFUNC)
    )
)
_VISIBLE = _selector(lambda other: other & 3 in (0, STV_PROTECTED))
_DEFAULT_VISIBILITY = _selector(lambda other: other & 3 == 0)
_NOT_ZERO = _selector(bool)
_NOT_LOCAL = _selector(lambda info: info >> 4 != 0)
_VAGUE = _selector(lambda info: info >> 4 in (STB_WEAK, STB_GNU_UNIQUE))
_WEAK = _selector(lambda info: info >> 4 == STB_WEAK)
_UNIQUE = _selector(lambda info: info >> 4 == STB_GNU_UNIQUE)
_INDIRECT = _selector(lambda info: info & 15 == STT_GNU_IFUNC)
_NO_TYPE = 0xFFFFFFFF
# G50 and G55: the initial-exec and the TLSDESC relocation of each machine.
_TLS_RELOCATIONS = {
    "x86_64": (18, 36),
    "aarch64": (1030, 1031),
    "i686": (14, 41),
    "armv7l": (19, 13),
    "ppc64le": (73, _NO_TYPE),
    "s390x": (56, _NO_TYPE),
    "riscv64": (11, 12),
}

ByVersion = Mapping[str | None, frozenset[str]]
OWN_BLOCK = ""
"""Stands for the file's own thread-local block among the names of TLS references."""


class ElfSymbols:
    def __init__(self, table: SymbolTable | None, version_names: Mapping[int, str], machine: str) -> None:
        """Without a table, which is then damaged, the absence of a symbol proves nothing."""
        self.complete = table is not None
        self._table = table or SymbolTable()
        self._version_names = version_names
        self._tls_types = _TLS_RELOCATIONS.get(machine, (_NO_TYPE, _NO_TYPE))

    @cached_property
    def defined(self) -> frozenset[str]:
        return frozenset(compress(self._table.names, self._exported))

    @cached_property
    def undefined(self) -> frozenset[str]:
        return self._names_at(filterfalse(self._table.section.__getitem__, self._foreign))

    @cached_property
    def vague(self) -> frozenset[str]:
        return self._exported_with(_VAGUE)

    @cached_property
    def unique(self) -> frozenset[str]:
        return self._exported_with(_UNIQUE)

    @cached_property
    def indirect(self) -> frozenset[str]:
        return self._exported_with(_INDIRECT)

    @cached_property
    def definitions(self) -> ByVersion:
        """Defined names under each version; None holds the unversioned ones."""
        return self._by_version(list(compress(range(len(self._exported)), self._exported)))

    @cached_property
    def hidden(self) -> frozenset[str]:
        """Names that have only non-default versions."""
        if self._table.versym.tobytes()[sys.byteorder == "little" :: 2].isascii():
            return frozenset()  # no entry has its top bit set
        old = self._versioned(lambda entry: entry >= HIDDEN_VERSION)
        return old and old - self._versioned(lambda entry: entry < HIDDEN_VERSION)

    @cached_property
    def default(self) -> frozenset[str]:
        """The definitions that satisfy a reference without a version (G49)."""
        unreachable = self.hidden and self.hidden - self._versioned(lambda entry: entry & INDEX_MASK <= 2)
        return self.defined - unreachable if unreachable else self.defined

    @cached_property
    def references(self) -> ByVersion:
        """What the relocations look up (G35), the file's own definitions included."""
        return self._by_version(self._looked_up)

    @cached_property
    def own_references(self) -> ByVersion:
        """Those of `references` that the file exports, which only an earlier object can take."""
        return self._by_version(list(filter(self._exported.__getitem__, self._looked_up)))

    @cached_property
    def foreign_references(self) -> ByVersion:
        """The rest."""
        return self._by_version(self._foreign)

    @cached_property
    def reference_order(self) -> tuple[str, ...]:
        """The same names, in the order of their relocations."""
        table = self._table
        indexes = filter(None, dict.fromkeys(table.eager.symbols + table.lazy.symbols))
        return tuple(map(table.names.__getitem__, filter(self._is_looked_up.__getitem__, indexes)))

    @cached_property
    def weak_references(self) -> frozenset[str]:
        """Of the foreign ones."""
        return self._names_at(filter(self._table.info.translate(_WEAK).__getitem__, self._foreign))

    @cached_property
    def lazy_references(self) -> frozenset[str]:
        """Named only by PLT relocations (G40)."""
        table = self._table
        return self._names_at(
            i for i in set(table.lazy.symbols).difference(table.eager.symbols) if not table.section[i]
        )

    @cached_property
    def initial_exec(self) -> tuple[str, ...]:
        return self._tls_names(self._tls_types[0])

    @cached_property
    def tls_descriptors(self) -> tuple[str, ...]:
        return self._tls_names(self._tls_types[1])

    def address_of(self, name: str) -> int:
        return self._table.value[self._table.names.index(name)]

    @cached_property
    def _exported(self) -> bytes:
        """A one for each symbol that is a definition (G37)."""
        table = self._table
        halves = table.section.tobytes().translate(_NOT_ZERO)
        placed = (int.from_bytes(halves[0::2]) | int.from_bytes(halves[1::2])).to_bytes(len(table.section))
        mask = bytearray(
            _both(_both(placed, table.info.translate(_EXPORTABLE)), table.other.translate(_VISIBLE))
        )
        if bytes(table.value.itemsize) in table.value[max(mask.find(1), 0) :].tobytes():
            for index in [index for index in compress(range(len(mask)), mask) if not table.value[index]]:
                mask[index] = table.section[index] == SHN_ABS or table.info[index] & 15 == STT_TLS
        return bytes(mask)

    @cached_property
    def _is_looked_up(self) -> bytes:
        return _both(self._table.info.translate(_NOT_LOCAL), self._table.other.translate(_DEFAULT_VISIBILITY))

    @cached_property
    def _looked_up(self) -> list[int]:
        relocated = self._table.relocated
        if relocated and self._is_looked_up.find(0, relocated[0]) < 0:
            return relocated
        return list(filter(self._is_looked_up.__getitem__, relocated))

    @cached_property
    def _foreign(self) -> list[int]:
        return list(filterfalse(self._exported.__getitem__, self._looked_up))

    def _names_at(self, indexes: Iterable[int]) -> frozenset[str]:
        return frozenset(map(self._table.names.__getitem__, indexes))

    def _exported_with(self, kinds: bytes) -> frozenset[str]:
        wanted = self._table.info.translate(kinds)
        return frozenset(compress(self._table.names, _both(self._exported, wanted)) if 1 in wanted else ())

    def _versioned(self, wanted: Callable[[int], bool]) -> frozenset[str]:
        """The definitions whose entry in the version table is a wanted one."""
        entries = set(filter(wanted, set(self._table.versym)))
        if not entries:
            return frozenset()
        chosen = bytes(map(entries.__contains__, self._table.versym))
        return frozenset(compress(self._table.names, _both(self._exported, chosen)))

    def _by_version(self, indexes: Sequence[int]) -> ByVersion:
        """The indexes are in rising order."""
        versym = self._table.versym
        if not versym or not indexes:
            return {None: self._names_at(indexes)} if indexes else {}
        stretch = versym[indexes[0] : indexes[-1] + 1]
        if stretch == stretch[:1] * len(stretch):
            return {self._version_names.get(stretch[0] & INDEX_MASK): self._names_at(indexes)}
        by_entry = groupby(sorted(indexes, key=versym.__getitem__), key=versym.__getitem__)
        groups: dict[str | None, frozenset[str]] = {}
        for entry, members in by_entry:
            version, names = self._version_names.get(entry & INDEX_MASK), self._names_at(members)
            groups[version] = groups[version] | names if version in groups else names
        return groups

    def _tls_names(self, relocation: int) -> tuple[str, ...]:
        table = self._table
        indexes = table.eager.of_type(relocation) + table.lazy.of_type(relocation)
        return tuple(dict.fromkeys(table.names[i] if self._is_looked_up[i] else OWN_BLOCK for i in indexes))


def _both(one: bytes, other: bytes) -> bytes:
    return (int.from_bytes(one) & int.from_bytes(other)).to_bytes(len(one))
