"""Reads the archive that PyInstaller appends to its bootloader."""

import io
import struct
import zlib
from collections.abc import Iterable, Iterator
from typing import BinaryIO, NamedTuple

from libaudit.files.archives.scratch import CHUNK_BYTES, BadArchive

_MAGIC = b"MEI\x0c\x0b\x0a\x0b\x0e"
_COOKIE = struct.Struct("!8sIIII64s")
_ENTRY = struct.Struct("!IIIIBc")
_LARGEST_MODULE = 2**28


class Member(NamedTuple):
    name: str
    kind: str
    """b, x or Z for a file, n for a link, s for a script, z for the archive of modules, o for an option."""
    offset: int
    packed_size: int
    size: int
    is_compressed: bool


class Package(NamedTuple):
    version: tuple[int, int]
    python_library: str
    members: list[Member]


def read_package(file: BinaryIO) -> Package | None:
    """None if the file holds none. A section table or a signature may follow it."""
    for place in _places_of_magic(file):
        file.seek(place)
        _, length, start, size, version, library = _COOKIE.unpack(file.read(_COOKIE.size).ljust(_COOKIE.size))
        base = place + _COOKIE.size - length
        if base >= 0 and start + size <= length and 30 <= version < 400:
            file.seek(base + start)
            members = list(_members(file.read(size), base, length))
            major, minor = divmod(version, 100 if version >= 100 else 10)
            return Package((major, minor), _text(library), members)
    return None


def _places_of_magic(file: BinaryIO) -> Iterator[int]:
    """The last first."""
    for start in range(file.seek(0, io.SEEK_END) // CHUNK_BYTES * CHUNK_BYTES, -1, -CHUNK_BYTES):
        file.seek(start)
        block = file.read(CHUNK_BYTES + len(_MAGIC) - 1)
        end = len(block)
        while (end := block.rfind(_MAGIC, 0, end)) >= 0:
            yield start + end


def _members(table: bytes, base: int, length: int) -> Iterator[Member]:
    place = 0
    while place < len(table):
        row_size, offset, packed_size, size, is_compressed, kind = _ENTRY.unpack(
            table[place : place + _ENTRY.size].ljust(_ENTRY.size, b"\0")
        )
        if not _ENTRY.size <= row_size <= len(table) - place or offset + packed_size > length:
            raise BadArchive("is damaged: its list of members is not valid")
        name = _text(table[place + _ENTRY.size : place + row_size]).replace("\\", "/")
        yield Member(name, kind.decode("latin-1"), base + offset, packed_size, size, bool(is_compressed))
        place += row_size


def chunks_of(file: BinaryIO, member: Member) -> Iterator[bytes]:
    end = member.offset + member.packed_size
    file.seek(member.offset)
    stored = (file.read(min(CHUNK_BYTES, end - start)) for start in range(member.offset, end, CHUNK_BYTES))
    size = 0
    for chunk in _inflated(stored, member.size, member.name) if member.is_compressed else stored:
        size += len(chunk)
        yield chunk
    if size != member.size:
        raise BadArchive(f"is cut short in {member.name}")


def content_of(file: BinaryIO, member: Member) -> bytes:
    return b"".join(chunks_of(file, member))


def module_in(data: bytes, name: str) -> bytes:
    """One entry of the archive of modules, which does not state its size."""
    return b"".join(_inflated([data], _LARGEST_MODULE, name))


def _inflated(chunks: Iterable[bytes], most: int, name: str) -> Iterator[bytes]:
    stream = zlib.decompressobj()
    try:
        for chunk in chunks:
            while most >= 0 and not stream.eof and (data := stream.decompress(chunk, CHUNK_BYTES)):
                most, chunk = most - len(data), stream.unconsumed_tail
                yield data
    except zlib.error as error:
        raise BadArchive(f"is damaged in {name}: {error}") from error
    if not stream.eof:
        raise BadArchive(f"is damaged in {name}: it does not end where it should")


def _text(field: bytes) -> str:
    return field.partition(b"\0")[0].decode("utf-8", "surrogateescape")
