"""The constants that x86-64 code hands to the functions that it calls."""

import re
import struct
from collections.abc import Collection, Iterable, Iterator
from typing import TypeGuard

from libaudit.binaries.elf.binary import ElfBinary
from libaudit.binaries.elf.image import PF_X, PT_LOAD, ElfImage, Segment
from libaudit.binaries.records import BadBinary, Binary
from libaudit.binaries.view import MAX_TABLE_BYTES, viewing

FILLS_A_SLOT = (6, 7)
"""R_X86_64_GLOB_DAT and R_X86_64_JUMP_SLOT."""
RELOCATION_TABLES = ((23, 2), (7, 8))
"""The tags of address and size: DT_JMPREL, then DT_RELA."""
_SET = rb"[\xba\xbe\xbf].{3}\0|\x31[\xd2\xf6\xff]"
_COPY = rb"[\x41\x44\x45\x48\x49\x4c\x4d]?\x89[\xc0-\xff]"
_PROLOGUE = rb"\x41?[\x50-\x57]|\x48\x83\xec."
_STEP = re.compile(b"|".join((_SET, _COPY, _PROLOGUE)), re.DOTALL)
_ANY_CALL = re.compile(rb"(?P<operation>\xe8|\x67\xe8|\xff\x15)(?P<distance>.{4})", re.DOTALL)
_CALL = re.compile(rb"((?:%s)(?:%s){0,12})%s" % (_SET, _STEP.pattern, _ANY_CALL.pattern), re.DOTALL)
_STUB = re.compile(rb"(?:\xf3\x0f\x1e\xfa)?\xf2?\xff\x25(.{4})", re.DOTALL)
_ADDRESS = re.compile(rb"[\x48\x4c]\x8d[\x05\x0d\x15\x1d\x25\x2d\x35\x3d](.{4})", re.DOTALL)
_SMALL_NUMBER = re.compile(rb"[\xb8-\xbf](.\0\0\0)", re.DOTALL)
_NEAR = 24
_BEFORE_A_CALL = 64
_ARGUMENT = {7: 0, 6: 1, 2: 2}
"""The places of edi, esi and edx, by their numbers."""
Part = tuple[Segment, bytes]


def has_readable_code(binary: Binary) -> TypeGuard[ElfBinary]:
    return isinstance(binary, ElfBinary) and binary.platform.machine == "x86_64"


def constant_arguments(binary: Binary, function: str) -> Iterator[dict[int, int]]:
    """For each call, those of its first three arguments that are set to a number just before it, by place."""
    parts, slots = _read(binary, function)
    for segment, code in _code_in(parts):
        for call in _CALL.finditer(code):
            if _slot_of(call, segment, parts) in slots:
                yield _arguments(call[1])


def constants_beside(binary: Binary, text: str) -> Iterator[int]:
    """For each place that takes the address of this string, the small numbers that it puts into registers."""
    for _, _, code, load in _uses_of(binary, [text], read_parts(binary)):
        around = code[max(load.start() - _NEAR, 0) : load.end() + _NEAR]
        yield from map(signed, _SMALL_NUMBER.findall(around))


def texts_passed_to(binary: Binary, function: str, texts: Collection[str]) -> list[str]:
    """Those of the strings whose address is taken just before a call, in the order of the code."""
    parts, slots = _read(binary, function)
    passed: dict[str, None] = {}
    for text, segment, code, load in _uses_of(binary, texts, parts):
        for start in range(load.end(), load.end() + _BEFORE_A_CALL):
            if (call := _ANY_CALL.match(code, start)) and _slot_of(call, segment, parts) in slots:
                passed[text] = None
        if len(passed) == len(texts):
            break
    return list(passed)


def places_using(binary: Binary, texts: Iterable[str], parts: list[Part]) -> Iterator[int]:
    """The address of each instruction that takes that of one of these strings."""
    return (segment.address + load.start() for _, segment, _, load in _uses_of(binary, texts, parts))


def read_parts(binary: Binary) -> list[Part]:
    return _read(binary)[0]


def _read(binary: Binary, function: str | None = None) -> tuple[list[Part], set[int]]:
    """Its segments, and the function's slots."""
    if has_readable_code(binary):
        try:
            with viewing(binary.contents) as view:
                image = binary.headers.over(view)
                loads = (segment for segment in image.segments if segment.kind == PT_LOAD)
                parts = [(s, view.read_some(s.offset, min(s.file_size, MAX_TABLE_BYTES))) for s in loads]
                indexes = binary.symbols.indexes_of(function) if function else []
                return parts, {slot for index in indexes for slot in _slots_of(image, index)}
        except BadBinary as damage:
            binary.damage.append(str(damage))
    return [], set()


def _code_in(parts: Iterable[Part]) -> Iterator[Part]:
    return (part for part in parts if part[0].flags & PF_X)


def _uses_of(
    binary: Binary, texts: Iterable[str], parts: list[Part]
) -> Iterator[tuple[str, Segment, bytes, re.Match[bytes]]]:
    """The instructions that take the address of one of these strings."""
    if not has_readable_code(binary):
        return
    places = {
        segment.address + place: text
        for text in texts
        for segment, data in parts
        if not binary.is_only_code(segment)
        for place in _places_of(text.encode() + b"\0", data)
    }
    for segment, code in _code_in(parts):
        for load in _ADDRESS.finditer(code):
            if text := places.get(segment.address + load.end() + signed(load[1])):
                yield text, segment, code, load


def _slot_of(call: re.Match[bytes], segment: Segment, parts: list[Part]) -> int | None:
    """Where the call finds the address of its function."""
    target = segment.address + call.end() + signed(call["distance"])
    return target if call["operation"] == b"\xff\x15" else slot_behind(target, parts)


def slot_behind(target: int, parts: list[Part]) -> int | None:
    """For the address of a stub that only jumps on through a slot."""
    for other, code in parts:
        if target >= other.address and (stub := _STUB.match(code, min(target - other.address, len(code)))):
            return other.address + stub.end() + signed(stub[1])
    return None


def _arguments(steps: bytes) -> dict[int, int]:
    registers: dict[int, int] = {}
    for step in _STEP.findall(steps):
        if len(step) == 5:
            registers[step[0] & 7] = signed(step[1:])
        elif step[0] == 0x31:
            registers[step[1] & 7] = 0
        elif re.fullmatch(_COPY, step) and (len(step) == 2 or not step[0] & 1):  # that bit selects r8 to r15
            registers.pop(step[-1] & 7, None)
    return {_ARGUMENT[register]: value for register, value in registers.items()}


def _slots_of(image: ElfImage, index: int) -> set[int]:
    """The addresses that the loader fills with that of the symbol."""
    slots = set()
    for address, size in RELOCATION_TABLES:
        table = (
            image.at(image.tags[address], image.tags.get(size, 0), "relocations")
            if address in image.tags
            else b""
        )
        for kind in FILLS_A_SLOT:
            starts = (found - 8 for found in _places_of(struct.pack("<II", kind, index), table))
            slots |= {
                int.from_bytes(table[start : start + 8], "little") for start in starts if start % 24 == 0
            }
    return slots


def _places_of(wanted: bytes, data: bytes) -> Iterator[int]:
    place = -1
    while (place := data.find(wanted, place + 1)) >= 0:
        yield place


def signed(data: bytes) -> int:
    return int.from_bytes(data, "little", signed=True)
