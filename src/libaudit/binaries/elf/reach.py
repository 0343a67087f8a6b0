"""Which x86-64 code a function reaches by direct calls. The unwinder's table says where functions start."""

import re
import struct
from bisect import bisect_right
from collections.abc import Iterator, Mapping, Sequence

from libaudit.binaries.elf.calls import (
    FILLS_A_SLOT,
    RELOCATION_TABLES,
    Part,
    has_readable_code,
    places_using,
    read_parts,
    signed,
    slot_behind,
)
from libaudit.binaries.elf.image import ElfImage
from libaudit.binaries.records import BadBinary, Binary
from libaudit.binaries.view import viewing

_PT_GNU_EH_FRAME = 0x6474E550
_USUAL_HEADER = b"\x01\x1b\x03\x3b"
"""Version 1, with the encodings that every linker writes."""
_DT_SYMTAB = 6
_TRANSFER = re.compile(rb"(?=(\xe8|\xe9|\xff\x15|\xff\x25)(.{4})|(\xeb)(.))", re.DOTALL)
"""Calls and jumps, among other bytes that look like them and lead to no function's start."""


def reaches_text(binary: Binary, function: str, *texts: str) -> bool | None:
    """Whether the exported function comes to one that uses one of them. None where the file does not tell."""
    if not has_readable_code(binary) or not binary.defines(function):
        return None
    try:
        with viewing(binary.contents) as view:
            image = binary.headers.over(view)
            starts, own = _function_starts(image), _own_functions(image)
    except BadBinary as damage:
        binary.damage.append(str(damage))
        return None
    parts = read_parts(binary)
    users = {bisect_right(starts, place) - 1 for place in places_using(binary, texts, parts)}
    numbers = {start: number for number, start in enumerate(starts)}
    first = numbers.get(binary.symbols.address_of(function))
    if first is None or not users:
        return None
    pending, seen = [first], {first}
    while pending and seen.isdisjoint(users):
        targets = _targets(starts, pending.pop(), parts, own)
        new = {numbers[target] for target in targets if target in numbers} - seen
        seen |= new
        pending += new
    return not seen.isdisjoint(users)


def _function_starts(image: ElfImage) -> list[int]:
    table = image.segment(_PT_GNU_EH_FRAME)
    data = image.view.read(table.offset, table.file_size, "unwind table") if table else b""
    if table is None or not data.startswith(_USUAL_HEADER):
        return []
    rows = data[12 : 12 + (len(data) - 12) // 8 * 8]
    return sorted(table.address + start for (start,) in struct.iter_unpack("<i4x", rows))


def _own_functions(image: ElfImage) -> dict[int, int]:
    """By slot: the address of what the file itself defines under the slot's name, or zero."""
    found = {}
    for address, size in RELOCATION_TABLES:
        table = image.at(image.tags.get(address, 0), image.tags.get(size, 0) // 24 * 24, "relocations")
        for slot, kind, index in struct.iter_unpack("<QII8x", table):
            if kind in FILLS_A_SLOT:
                entry = image.required(_DT_SYMTAB, "symbol table") + 24 * index
                (found[slot],) = image.unpack("8xQ", entry, "symbol table")
    return found


def _targets(starts: Sequence[int], number: int, parts: list[Part], own: Mapping[int, int]) -> Iterator[int]:
    for segment, code in parts:
        begin = starts[number] - segment.address
        end = starts[number + 1] - segment.address if number + 1 < len(starts) else len(code)
        for found in _TRANSFER.finditer(code, begin, end) if 0 <= begin < len(code) else ():
            operation, distance = filter(None, found.groups())
            target = segment.address + found.start() + len(operation + distance) + signed(distance)
            slot = target if operation[0] == 0xFF else slot_behind(target, parts)
            yield target if slot is None else own.get(slot, 0)
