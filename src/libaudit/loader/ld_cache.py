"""Reads glibc's `/etc/ld.so.cache` (G18 to G20)."""

import struct
from dataclasses import dataclass

_OLD_MAGIC, _MAGIC = b"ld.so-1.7.0", b"glibc-ld.so.cache1.1"
_HEADER_SIZE, _ENTRY_SIZE = 48, 24
_MAX_PATH = 4096
_MACHINE_FLAGS = {
    "x86_64": 0x0303,
    "aarch64": 0x0A03,
    "ppc64le": 0x0503,
    "ppc64": 0x0503,
    "s390x": 0x0403,
    "armv7l": 0x0903,
    "riscv64": 0x1003,
    "loongarch64": 0x1203,
    "i686": 0x0003,
}


class BadCache(Exception):
    pass


@dataclass(frozen=True)
class CacheEntry:
    path: str
    for_some_processors: bool


def read_ld_cache(data: bytes, machine: str) -> dict[str, list[CacheEntry]]:
    """The entries for one machine, by name, in the file's order."""
    start = 0
    if data.startswith(_OLD_MAGIC):
        old_count = int.from_bytes(data[12:16], "little")
        start = (16 + 12 * old_count + 7) // 8 * 8
    if not data.startswith(_MAGIC, start) or len(data) < start + _HEADER_SIZE:
        raise BadCache("not an ld.so.cache of a known format")
    order = ">" if data[start + 28] & 3 == 3 else "<"
    (count,) = struct.unpack_from(order + "I", data, start + 20)
    table = data[start + _HEADER_SIZE : start + _HEADER_SIZE + count * _ENTRY_SIZE]
    if len(table) != count * _ENTRY_SIZE:
        raise BadCache("cut short")

    def text(offset: int) -> str:
        first = start + offset
        return data[first : max(data.find(b"\0", first, first + _MAX_PATH), 0)].decode(
            "utf-8", "surrogateescape"
        )

    entries: dict[str, list[CacheEntry]] = {}
    for flags, name, path, hwcap in struct.iter_unpack(order + "iII4xQ", table):
        if flags == _MACHINE_FLAGS.get(machine):
            entries.setdefault(text(name), []).append(CacheEntry(text(path), bool(hwcap)))
    return entries
