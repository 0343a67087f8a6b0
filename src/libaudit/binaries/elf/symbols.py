"""An ELF file's dynamic symbols as the sets that the loader works with, each built when first needed."""

import sys
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from functools import cached_property, reduce
from itertools import compress, count
from operator import and_, not_
from weakref import WeakValueDictionary

from libaudit.binaries.elf.tables import SymbolTable
from libaudit.binaries.elf.versions import INDEX_MASK

STB_GLOBAL, STB_WEAK, STB_GNU_UNIQUE = 1, 2, 10
STT_OBJECT, STT_TLS, STT_GNU_IFUNC, SHN_ABS, STV_PROTECTED = 1, 6, 10, 0xFFF1, 3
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
_ZERO, _NOT_ZERO = _selector(not_), _selector(bool)
_NOT_LOCAL = _selector(lambda info: info >> 4 != 0)
_VAGUE = _selector(lambda info: info >> 4 in (STB_WEAK, STB_GNU_UNIQUE))
_WEAK = _selector(lambda info: info >> 4 == STB_WEAK)
_UNIQUE = _selector(lambda info: info >> 4 == STB_GNU_UNIQUE)
_INDIRECT = _selector(lambda info: info & 15 == STT_GNU_IFUNC)
_VARIABLE = _selector(lambda info: info & 15 == STT_OBJECT)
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
        return self._names_in(self._exported)

    @cached_property
    def undefined(self) -> frozenset[str]:
        return self._names_in(_all_of(self._looked_up, self._placed.translate(_ZERO)))

    @cached_property
    def vague(self) -> frozenset[str]:
        return self._exported_with(_VAGUE)

    @cached_property
    def unique(self) -> frozenset[str]:
        return self._exported_with(_UNIQUE)

    @cached_property
    def variables(self) -> frozenset[str]:
        return self._exported_with(_VARIABLE)

    @cached_property
    def indirect(self) -> frozenset[str]:
        return self._exported_with(_INDIRECT)

    @cached_property
    def definitions(self) -> ByVersion:
        """Defined names under each version; None holds the unversioned ones."""
        return self._by_version(self._exported)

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
        return self._by_version(_all_of(self._looked_up, self._exported))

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
        return self._names_in(_all_of(self._foreign, self._table.info.translate(_WEAK)))

    @cached_property
    def lazy_references(self) -> frozenset[str]:
        """Named only by PLT relocations (G40)."""
        table = self._table
        only_lazy = set(table.lazy.symbols).difference(table.eager.symbols)
        return frozenset(table.names[index] for index in only_lazy if not table.section[index])

    @cached_property
    def initial_exec(self) -> tuple[str, ...]:
        return self._tls_names(self._tls_types[0])

    @cached_property
    def tls_descriptors(self) -> tuple[str, ...]:
        return self._tls_names(self._tls_types[1])

    def indexes_of(self, name: str) -> list[int]:
        return list(compress(count(), map(name.__eq__, self._table.names)))

    def address_of(self, name: str) -> int:
        return self._table.value[self._table.names.index(name)]

    # Each selection is a byte for each symbol, one or zero, so that whole columns combine at once.

    @cached_property
    def _placed(self) -> bytes:
        halves = self._table.section.tobytes().translate(_NOT_ZERO)
        return (int.from_bytes(halves[0::2]) | int.from_bytes(halves[1::2])).to_bytes(len(halves) // 2)

    @cached_property
    def _exported(self) -> bytes:
        """The definitions (G37)."""
        table = self._table
        mask = bytearray(
            _all_of(self._placed, table.info.translate(_EXPORTABLE), table.other.translate(_VISIBLE))
        )
        if bytes(table.value.itemsize) in table.value[max(mask.find(1), 0) :].tobytes():
            for index in [index for index in compress(range(len(mask)), mask) if not table.value[index]]:
                mask[index] = table.section[index] == SHN_ABS or table.info[index] & 15 == STT_TLS
        return bytes(mask)

    @cached_property
    def _is_looked_up(self) -> bytes:
        return _all_of(
            self._table.info.translate(_NOT_LOCAL), self._table.other.translate(_DEFAULT_VISIBILITY)
        )

    @cached_property
    def _looked_up(self) -> bytes:
        return _all_of(self._is_looked_up, bytes(self._table.relocated))

    @cached_property
    def _foreign(self) -> bytes:
        return _all_of(self._looked_up, self._exported.translate(_ZERO))

    def _names_in(self, selection: bytes) -> frozenset[str]:
        first, end = selection.find(1), selection.rfind(1) + 1
        return _fitted(compress(self._table.names[first:end], selection[first:end]) if end else ())

    def _exported_with(self, kinds: bytes) -> frozenset[str]:
        wanted = self._table.info.translate(kinds)
        return self._names_in(_all_of(self._exported, wanted)) if 1 in wanted else frozenset()

    def _versioned(self, wanted: Callable[[int], bool]) -> frozenset[str]:
        """The definitions whose entry in the version table is a wanted one."""
        entries = set(filter(wanted, set(self._table.versym)))
        return self._names_in(_all_of(self._exported, bytes(map(entries.__contains__, self._table.versym))))

    def _by_version(self, selection: bytes) -> ByVersion:
        first, end = selection.find(1), selection.rfind(1) + 1
        if not end:
            return {}
        entries = self._table.versym[first:end]
        if entries == entries[:1] * len(entries):
            version = self._version_names.get(entries[0] & INDEX_MASK) if entries else None
            return {version: self.defined if selection == self._exported else self._names_in(selection)}
        by_entry = defaultdict(list)
        for entry, name in compress(
            zip(entries, self._table.names[first:end], strict=True), selection[first:end]
        ):
            by_entry[entry].append(name)
        groups: dict[str | None, frozenset[str]] = {}
        for entry, names in sorted(by_entry.items()):
            version = self._version_names.get(entry & INDEX_MASK)
            groups[version] = groups[version].union(names) if version in groups else _fitted(names)
        return groups

    def _tls_names(self, relocation: int) -> tuple[str, ...]:
        table = self._table
        indexes = table.eager.of_type(relocation) + table.lazy.of_type(relocation)
        return tuple(dict.fromkeys(table.names[i] if self._is_looked_up[i] else OWN_BLOCK for i in indexes))


_in_use = WeakValueDictionary[object, ElfSymbols]()


def shared(symbols: ElfSymbols) -> ElfSymbols:
    """One record for all files with the same tables, as the copies of a runtime in many wheels have."""
    table = symbols._table
    key = (
        hash(table.value.tobytes()),
        *table.names[-2:],
        *symbols._version_names.items(),
        symbols._tls_types,
    )
    known = _in_use.setdefault(key, symbols)
    return known if known.complete == symbols.complete and known._table == table else symbols


def _fitted(names: Iterable[str]) -> frozenset[str]:
    """A set that grows name by name takes up to four times the room of one that is made from a dict."""
    return frozenset(dict.fromkeys(names))


def _all_of(one: bytes, *others: bytes) -> bytes:
    return reduce(and_, map(int.from_bytes, others), int.from_bytes(one)).to_bytes(len(one))
