"""ELF section headers, which only narrow a search of the contents. Any file may lack them (G57)."""

import struct

from libaudit.binaries.elf.image import ElfImage

MAX_SECTIONS = 4096
SHT_NOBITS = 8


def read_sections(image: ElfImage) -> dict[str, tuple[int, int]]:
    """Offset and size by name; empty when the table is absent or damaged."""
    view = image.view
    header = struct.Struct(image.order + ("40xQ10xHHH" if image.wide else "32xI10xHHH"))
    entry = struct.Struct(image.order + ("II16xQQ24x" if image.wide else "II8xII16x"))
    table, entry_size, count, strings = header.unpack(view.read(0, header.size, "header"))
    count = min(count, MAX_SECTIONS)
    data = view.read_some(table, count * entry.size)
    if entry_size != entry.size or len(data) != count * entry.size or strings >= count:
        return {}
    rows = list(entry.iter_unpack(data))
    names = view.read_some(rows[strings][2], min(rows[strings][3], 2**20))
    return {
        names[name : name + 256].partition(b"\0")[0].decode("latin-1"): (offset, size)
        for name, kind, offset, size in rows
        if kind != SHT_NOBITS
    }
