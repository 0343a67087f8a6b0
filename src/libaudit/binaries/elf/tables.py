"""Bulk decoding of an ELF file's dynamic symbol table and of the relocations that name its entries."""

import sys
from array import array
from collections.abc import Sequence
from dataclasses import dataclass, field

from libaudit.binaries.elf.image import DT_STRSZ, DT_STRTAB, ElfImage
from libaudit.binaries.records import BadBinary

DT_PLTRELSZ, DT_HASH, DT_SYMTAB, DT_RELA, DT_RELASZ = 2, 4, 6, 7, 8
DT_REL, DT_RELSZ, DT_PLTREL, DT_JMPREL = 17, 18, 20, 23
DT_GNU_HASH, DT_VERSYM, DT_RELACOUNT, DT_RELCOUNT = 0x6FFFFEF5, 0x6FFFFFF0, 0x6FFFFFF9, 0x6FFFFFFA
MAX_NAME_GROWTH = 64


def _numbers(image: ElfImage, code: str, data: bytes) -> "array[int]":
    numbers = array(code)
    numbers.frombytes(data[: len(data) - len(data) % numbers.itemsize])
    if (image.order == "<") != (sys.byteorder == "little"):
        numbers.byteswap()
    return numbers


class SymbolTable:
    """One sequence for each column. Without an image it is empty."""

    def __init__(self, image: ElfImage | None = None) -> None:
        self.names: list[str] = []
        self.info = self.other = b""
        self.section, self.value, self.versym = array("H"), array("Q"), array("H")
        self.eager, self.lazy = Relocations(), Relocations()
        self.relocated = bytearray()
        """A one for each symbol that a relocation names."""
        if image and DT_SYMTAB in image.tags:
            self._read(image)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, SymbolTable) and vars(self) == vars(other)

    def _read(self, image: ElfImage) -> None:
        tags = image.tags
        self.eager.read(image, DT_RELA, DT_RELASZ, tags.get(DT_RELACOUNT, 0), addend=True)
        self.eager.read(image, DT_REL, DT_RELSZ, tags.get(DT_RELCOUNT, 0), addend=False)
        self.lazy.read(image, DT_JMPREL, DT_PLTRELSZ, 0, addend=tags.get(DT_PLTREL) == DT_RELA)
        named = (self.eager.symbols + self.lazy.symbols).tolist()
        count = max(_hashed_count(image), max(named, default=0) + 1)
        data = image.at(tags[DT_SYMTAB], count * (24 if image.wide else 16), "symbol table")
        self.relocated = relocated = bytearray(count)
        for index in named:
            relocated[index] = 1
        relocated[0] = 0
        words, halves = _numbers(image, "I", data), _numbers(image, "H", data)
        if image.wide:
            starts, self.value = words[0::6], _numbers(image, "Q", data)[1::3]
            self.info, self.other, self.section = data[4::24], data[5::24], halves[3::12]
        else:
            starts, self.value = words[0::4], words[1::4]
            self.info, self.other, self.section = data[12::16], data[13::16], halves[7::8]
        self.names = _names(image, starts.tolist())
        if DT_VERSYM in tags:
            self.versym = _numbers(image, "H", image.at(tags[DT_VERSYM], count * 2, "version table"))


def _names(image: ElfImage, starts: Sequence[int]) -> list[str]:
    address, size = image.required(DT_STRTAB, "string table"), image.required(DT_STRSZ, "string table size")
    # Latin-1 keeps offsets equal to those of the bytes; symbols are compared far more often than shown.
    text = image.at(address, size, "string table").decode("latin-1")
    find = text.find
    names: list[str] = []
    allowance = MAX_NAME_GROWTH * size + 2**20  # names may overlap, so a small file could spell out gigabytes
    batch_size = max(1, 2**28 // (size + 1))
    if find("\0", max(starts)) < 0:
        raise BadBinary("its symbol names do not fit its string table")
    for first in range(0, len(starts), batch_size):
        batch = [text[start : find("\0", start)] for start in starts[first : first + batch_size]]
        allowance -= sum(map(len, batch))
        if allowance < 0:
            raise BadBinary("its symbol names do not fit its string table")
        names += batch
    return names


@dataclass
class Relocations:
    """Symbol index and type of each entry, without the leading run of relative ones."""

    symbols: "array[int]" = field(default_factory=lambda: array("I"))
    types: "array[int]" = field(default_factory=lambda: array("I"))

    def read(self, image: ElfImage, start: int, length: int, relative: int, addend: bool) -> None:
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
            self.symbols.extend(info >> 8 for info in words[1::fields])
            self.types.extend(info & 255 for info in words[1::fields])

    def of_type(self, wanted: int) -> list[int]:
        if array("I", [wanted]).tobytes() not in self.types.tobytes():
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
