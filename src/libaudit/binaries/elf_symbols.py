"""Bulk decoding of an ELF file's dynamic symbols and of the relocations that name them."""

import sys
from array import array
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import compress

from libaudit.binaries.elf_image import DT_STRSZ, DT_STRTAB, ElfImage
from libaudit.binaries.elf_versions import INDEX_MASK
from libaudit.binaries.records import BadBinary, Symbols

DT_PLTRELSZ, DT_HASH, DT_SYMTAB, DT_RELA, DT_RELASZ = 2, 4, 6, 7, 8
DT_REL, DT_RELSZ, DT_PLTREL, DT_JMPREL = 17, 18, 20, 23
DT_GNU_HASH, DT_VERSYM, DT_RELACOUNT, DT_RELCOUNT = 0x6FFFFEF5, 0x6FFFFFF0, 0x6FFFFFF9, 0x6FFFFFFA
STB_GLOBAL, STB_WEAK, STB_GNU_UNIQUE = 1, 2, 10
STT_TLS, STT_GNU_IFUNC, SHN_ABS, STV_PROTECTED = 6, 10, 0xFFF1, 3
HIDDEN_VERSION = 0x8000
MAX_NAME_GROWTH = 64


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
_VAGUE = _selector(lambda info: info >> 4 in (STB_WEAK, STB_GNU_UNIQUE))
_UNIQUE = _selector(lambda info: info >> 4 == STB_GNU_UNIQUE)
_INDIRECT = _selector(lambda info: info & 15 == STT_GNU_IFUNC)
# G50 and G55: the initial-exec and the TLSDESC relocation of each machine.
_TLS_RELOCATIONS = {
    "x86_64": (18, 36),
    "aarch64": (1030, 1031),
    "i686": (14, 41),
    "armv7l": (19, 13),
    "ppc64le": (73, -1),
    "s390x": (56, -1),
    "riscv64": (11, 12),
}

ByVersion = Mapping[str | None, frozenset[str]]
OWN_BLOCK = ""
"""Stands for the file's own thread-local block among the names of TLS references."""


@dataclass(frozen=True)
class ElfSymbols(Symbols):
    definitions: ByVersion = field(default_factory=dict)
    """Defined names under each version; None holds the unversioned ones."""
    default: frozenset[str] = frozenset()
    """The definitions that satisfy a reference without a version (G49)."""
    hidden: frozenset[str] = frozenset()
    """Names that have only non-default versions."""
    unique: frozenset[str] = frozenset()
    indirect: frozenset[str] = frozenset()
    references: ByVersion = field(default_factory=dict)
    """What the relocations look up (G35), the file's own definitions included."""
    reference_order: tuple[str, ...] = ()
    """The same names, in the order of their relocations."""
    weak_references: frozenset[str] = frozenset()
    lazy_references: frozenset[str] = frozenset()
    """Named only by PLT relocations (G40)."""
    initial_exec: tuple[str, ...] = ()
    tls_descriptors: tuple[str, ...] = ()
    complete: bool = False
    """False when the tables were damaged, so that an absence proves nothing."""


def read_symbols(image: ElfImage, version_names: Mapping[int, str]) -> ElfSymbols:
    if DT_SYMTAB not in image.tags:
        return ElfSymbols(complete=True)
    eager, lazy = _Relocations(image, plt=False), _Relocations(image, plt=True)
    relocated = dict.fromkeys(eager.symbols + lazy.symbols)
    relocated.pop(0, None)
    table = _Table(image, max(_hashed_count(image), max(relocated, default=0) + 1))
    names, info, other, section, versym = table.names, table.info, table.other, table.section, table.versym

    exported = table.exported()
    defined = frozenset(compress(names, exported))
    looked_up = [index for index in relocated if info[index] >> 4 and not other[index] & 3]

    def exported_with(kinds: bytes) -> frozenset[str]:
        wanted = info.translate(kinds)
        return frozenset(compress(names, _both(exported, wanted))) if 1 in wanted else frozenset()

    positions = list(compress(range(len(names)), exported))
    old = [i for i in positions if versym[i] & HIDDEN_VERSION] if max(versym, default=0) > INDEX_MASK else []
    hidden = table.names_at(old)
    if hidden:
        hidden -= table.names_at([index for index in positions if not versym[index] & HIDDEN_VERSION])
    unreachable = hidden - table.names_at([index for index in old if versym[index] & INDEX_MASK <= 2])

    def tls_names(relocation: int) -> tuple[str, ...]:
        indexes = eager.of_type(relocation) + lazy.of_type(relocation)
        return tuple(
            dict.fromkeys(names[i] if info[i] >> 4 and not other[i] & 3 else OWN_BLOCK for i in indexes)
        )

    initial_exec, descriptor = _TLS_RELOCATIONS.get(image.machine, (-1, -1))
    return ElfSymbols(
        defined=defined,
        undefined=table.names_at([index for index in looked_up if not section[index]]),
        vague=exported_with(_VAGUE),
        definitions=table.by_version(positions, version_names, defined),
        default=defined - unreachable if unreachable else defined,
        hidden=hidden,
        unique=exported_with(_UNIQUE),
        indirect=exported_with(_INDIRECT),
        references=table.by_version(looked_up, version_names),
        reference_order=tuple(map(names.__getitem__, looked_up)),
        weak_references=table.names_at([index for index in looked_up if info[index] >> 4 == STB_WEAK]),
        lazy_references=table.names_at(
            [index for index in set(lazy.symbols).difference(eager.symbols) if not section[index]]
        ),
        initial_exec=tls_names(initial_exec),
        tls_descriptors=tls_names(descriptor),
        complete=True,
    )


def address_of(image: ElfImage, name: str) -> int:
    table = _Table(image, _hashed_count(image))
    return table.value[table.names.index(name)] if name in table.names else -1


def _both(one: bytes, other: bytes) -> bytes:
    return (int.from_bytes(one) & int.from_bytes(other)).to_bytes(len(one))


def _numbers(image: ElfImage, code: str, data: bytes) -> "array[int]":
    numbers = array(code)
    numbers.frombytes(data[: len(data) - len(data) % numbers.itemsize])
    if (image.order == "<") != (sys.byteorder == "little"):
        numbers.byteswap()
    return numbers


class _Table:
    """The symbol table, one sequence for each column."""

    def __init__(self, image: ElfImage, count: int) -> None:
        data = image.at(image.tags[DT_SYMTAB], count * (24 if image.wide else 16), "symbol table")
        words, halves = _numbers(image, "I", data), _numbers(image, "H", data)
        if image.wide:
            starts, self.value = words[0::6], _numbers(image, "Q", data)[1::3]
            self.info, self.other, self.section = data[4::24], data[5::24], halves[3::12]
        else:
            starts, self.value = words[0::4], words[1::4]
            self.info, self.other, self.section = data[12::16], data[13::16], halves[7::8]
        self.names = _names(image, starts)
        self.versym: Sequence[int] = ()
        if DT_VERSYM in image.tags:
            self.versym = _numbers(image, "H", image.at(image.tags[DT_VERSYM], count * 2, "version table"))

    def exported(self) -> bytes:
        """A one for each symbol that is a definition (G37)."""
        placed = bytes(map(bool, self.section))
        mask = bytearray(
            _both(_both(placed, self.info.translate(_EXPORTABLE)), self.other.translate(_VISIBLE))
        )
        if 0 in compress(self.value, mask):
            for index in [index for index in compress(range(len(mask)), mask) if not self.value[index]]:
                mask[index] = self.section[index] == SHN_ABS or self.info[index] & 15 == STT_TLS
        return bytes(mask)

    def names_at(self, indexes: list[int]) -> frozenset[str]:
        return frozenset(map(self.names.__getitem__, indexes))

    def by_version(
        self, indexes: list[int], version_names: Mapping[int, str], names: frozenset[str] | None = None
    ) -> ByVersion:
        names = self.names_at(indexes) if names is None else names
        if not self.versym:
            return {None: names}
        if len(numbers := set(map(self.versym.__getitem__, indexes))) == 1:
            return {version_names.get(numbers.pop() & INDEX_MASK): names}
        by_number = defaultdict(list)
        for index in indexes:
            by_number[self.versym[index]].append(index)
        groups: dict[str | None, frozenset[str]] = {}
        for number, members in sorted(by_number.items()):
            version, names = version_names.get(number & INDEX_MASK), self.names_at(members)
            groups[version] = groups[version] | names if version in groups else names
        return groups


def _names(image: ElfImage, starts: Sequence[int]) -> list[str]:
    address, size = image.required(DT_STRTAB, "string table"), image.required(DT_STRSZ, "string table size")
    # Latin-1 keeps offsets equal to those of the bytes; symbols are compared far more often than shown.
    text = image.at(address, size, "string table").decode("latin-1")
    find = text.find
    names: list[str] = []
    allowance = MAX_NAME_GROWTH * size + 2**20  # names may overlap, so a small file could spell out gigabytes
    batch_size = max(1, 2**28 // (size + 1))
    if max(starts) >= size or find("\0", max(starts)) < 0:
        raise BadBinary("its symbol names do not fit its string table")
    for first in range(0, len(starts), batch_size):
        batch = [text[start : find("\0", start)] for start in starts[first : first + batch_size]]
        allowance -= sum(map(len, batch))
        if allowance < 0:
            raise BadBinary("its symbol names do not fit its string table")
        names += batch
    return names


class _Relocations:
    """Symbol index and type of each entry, without the leading run of relative ones."""

    def __init__(self, image: ElfImage, plt: bool) -> None:
        tags = image.tags
        self.symbols: list[int] = []
        self.types: list[int] = []
        if plt:
            self._read(image, DT_JMPREL, DT_PLTRELSZ, 0, addend=tags.get(DT_PLTREL) == DT_RELA)
        else:
            self._read(image, DT_RELA, DT_RELASZ, tags.get(DT_RELACOUNT, 0), addend=True)
            self._read(image, DT_REL, DT_RELSZ, tags.get(DT_RELCOUNT, 0), addend=False)

    def _read(self, image: ElfImage, start: int, length: int, relative: int, addend: bool) -> None:
        if start not in image.tags:
            return
        fields = 3 if addend else 2
        entry_size = fields * (8 if image.wide else 4)
        count = max(0, image.tags.get(length, 0) // entry_size - relative)
        data = image.at(image.tags[start] + relative * entry_size, count * entry_size, "relocation table")
        words = _numbers(image, "I", data)
        if image.wide:
            low, high = (2, 3) if image.order == "<" else (3, 2)
            self.symbols += words[high :: fields * 2]
            self.types += words[low :: fields * 2]
        else:
            self.symbols += [info >> 8 for info in words[1::fields]]
            self.types += [info & 255 for info in words[1::fields]]

    def of_type(self, wanted: int) -> list[int]:
        if wanted not in self.types:
            return []
        return [symbol for symbol, kind in zip(self.symbols, self.types, strict=True) if kind == wanted]


def _hashed_count(image: ElfImage) -> int:
    """How many symbols the hash table covers (G58, G59)."""
    if DT_GNU_HASH not in image.tags:
        return image.unpack("II", image.tags[DT_HASH], "hash table")[1] if DT_HASH in image.tags else 0
    address = image.tags[DT_GNU_HASH]
    bucket_count, first, bloom_size, _ = image.unpack("IIII", address, "hash table")
    buckets = address + 16 + bloom_size * (8 if image.wide else 4)
    last = max(_numbers(image, "I", image.at(buckets, bucket_count * 4, "hash table")), default=0)
    if last < max(first, 1):
        return 0
    chain = image.offset_of(buckets + 4 * (bucket_count + last - first), "hash table")
    for size in (256, 2**22):
        for position, word in enumerate(_numbers(image, "I", image.view.read_some(chain, size))):
            if word & 1:
                return last + position + 1
    raise BadBinary("its hash table never ends")
