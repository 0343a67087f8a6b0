"""An ELF file as the loader sees it: header, segments and dynamic tags, never sections (G57).

These tables are decoded with `struct`, since pyelftools' cost per entry would be a large part of a
whole scan. The tests hold the two equal.
"""

import copy
import struct
from functools import cached_property
from typing import NamedTuple

from libaudit.binaries.records import BadBinary
from libaudit.binaries.view import FileView

MAGIC = b"\x7fELF"
ET_EXEC, ET_DYN = 2, 3
PT_LOAD, PT_DYNAMIC, PT_INTERP, PT_TLS, PT_GNU_STACK = 1, 2, 3, 7, 0x6474E551
PF_X, PF_W = 1, 2
DT_STRTAB, DT_STRSZ = 5, 10
MAX_NAME_BYTES = 2**16
MAX_DYNAMIC_BYTES = 2**20

_MACHINES = {
    3: "i686",
    8: "mips",
    20: "ppc",
    21: "ppc64",
    22: "s390x",
    40: "armv7l",
    62: "x86_64",
    183: "aarch64",
    243: "riscv64",
    258: "loongarch64",
}


class Segment(NamedTuple):
    kind: int
    flags: int
    offset: int
    address: int
    file_size: int
    memory_size: int
    alignment: int


class ElfImage:
    def __init__(self, view: FileView) -> None:
        self.view = view
        self._last_strings = 0, b""
        header = view.read_some(0, 64)
        if len(header) < 64:
            raise BadBinary("file too short", refused=True)
        if header[:4] != MAGIC or header[4] not in (1, 2) or header[5] not in (1, 2):
            raise BadBinary("invalid ELF header", refused=True)
        self.os_abi = header[7]
        self.wide = header[4] == 2
        self.order = "<" if header[5] == 1 else ">"
        layout = "16xHH12xQ14xHH" if self.wide else "16xHH8xI10xHH"
        self.kind, machine, table, entry_size, count = struct.unpack_from(self.order + layout, header)
        self.machine = self._machine_name(machine)
        self.segments = self._read_segments(table, entry_size, count)
        self._loads = [segment for segment in self.segments if segment.kind == PT_LOAD]
        if any(load.offset + load.file_size > view.size for load in self._loads):
            raise BadBinary("the file is cut short inside a segment", refused=True)  # G24
        self.entries = self._read_dynamic()
        self.tags = dict(self.entries)

    def _machine_name(self, number: int) -> str:
        name = _MACHINES.get(number, f"machine-{number}")
        if name == "ppc64" and self.order == "<":
            return "ppc64le"
        return name + "-32bit" if "64" in name and not self.wide else name

    def _read_segments(self, table: int, entry_size: int, count: int) -> list[Segment]:
        if count and entry_size != (56 if self.wide else 32):
            raise BadBinary("its program headers have the wrong size", refused=True)
        data = self.view.read_some(table, entry_size * count)
        if len(data) != entry_size * count:
            raise BadBinary("the file is cut short inside its program headers", refused=True)
        if self.wide:
            return list(map(Segment._make, struct.iter_unpack(self.order + "IIQQ8xQQQ", data)))
        rows = struct.iter_unpack(self.order + "III4xIIII", data)
        return [Segment(row[0], row[5], row[1], row[2], row[3], row[4], row[6]) for row in rows]

    def _read_dynamic(self) -> list[tuple[int, int]]:
        segment = self.segment(PT_DYNAMIC)
        if segment is None or not segment.file_size:
            return []
        layout = struct.Struct(self.order + ("QQ" if self.wide else "II"))
        size = min(segment.file_size, MAX_DYNAMIC_BYTES)
        entries = []
        for tag, value in layout.iter_unpack(
            self.at(segment.address, size - size % layout.size, "dynamic section")
        ):
            if tag == 0:
                break
            entries.append((tag, value))
        return entries

    def segment(self, kind: int) -> Segment | None:
        return next((segment for segment in self.segments if segment.kind == kind), None)

    def offset_of(self, address: int, what: str) -> int:
        for load in self._loads:
            if load.address <= address < load.address + load.file_size:
                return load.offset + address - load.address
        raise BadBinary(f"its {what} lies outside every segment")

    def at(self, address: int, size: int, what: str) -> bytes:
        return self.view.read(self.offset_of(address, what), size, what) if size else b""

    def unpack(self, layout: str, address: int, what: str) -> tuple[int, ...]:
        layout = self.order + layout
        return struct.unpack(layout, self.at(address, struct.calcsize(layout), what))

    def required(self, tag: int, what: str) -> int:
        if tag not in self.tags:
            raise BadBinary(f"it has no {what}")
        return self.tags[tag]

    @cached_property
    def _strings(self) -> int:
        return self.offset_of(self.required(DT_STRTAB, "string table"), "string table")

    def over(self, view: FileView) -> "ElfImage":
        """The same headers over another handle on the file, for the parts that `tags` leads to."""
        twin = copy.copy(self)
        twin.view, twin._last_strings, twin.entries = view, (0, b""), []
        return twin

    def string(self, index: int) -> str:
        start = self._strings + index
        # The names that the loader needs at once lie together, so one read serves most of them.
        near, block = self._last_strings
        if start >= near and (stop := block.find(0, start - near)) >= 0:
            return block[start - near : stop].decode("utf-8", "surrogateescape")
        for size in (512, MAX_NAME_BYTES):
            self._last_strings = start, self.view.read_some(start, size)
            text, end, _ = self._last_strings[1].partition(b"\0")
            if end:
                return text.decode("utf-8", "surrogateescape")
        raise BadBinary("a name lies outside its string table")
