"""Reads a tar stream strictly: `tarfile` alone takes a cut or a damaged header for the end."""

import bz2
import gzip
import lzma
import tarfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import IO, Any, cast

from libaudit.files.archives.scratch import CHUNK_BYTES, BadArchive, Budget, Scratch, parts_of
from libaudit.files.compression import zstd
from libaudit.files.system import Node, Symlink

# tarfile lets the errors of its own arithmetic through.
_DAMAGE = (tarfile.TarError, OSError, zlib.error, lzma.LZMAError, ValueError, LookupError, OverflowError)


@dataclass(frozen=True, slots=True)
class Member:
    parts: list[str]
    node: Node | list[str]
    """For a hard link, the parts of the member that it repeats."""


def read_members(packed: IO[bytes], scratch: Scratch, budget: Budget, is_verified: bool) -> list[Member]:
    """`is_verified` says that a digest vouches for the stream, which then needs no end marker."""
    members = []
    with _unpacked(packed) as plain:
        stream = _Forward(plain, budget)
        with tarfile.open(fileobj=cast(Any, stream), mode="r:") as archive:
            while info := _next(archive, stream, is_verified):
                budget.charge(info.size, members=1)
                stream.paid_until = stream.tell() + (0 if info.sparse is not None else info.size)
                members.append(Member(parts_of(info.name), _node_of(archive, info, scratch)))
        if any(stream.last_read) or not (is_verified or len(stream.last_read) == tarfile.BLOCKSIZE):
            whole = len(stream.last_read) == tarfile.BLOCKSIZE
            raise BadArchive("is damaged: a header makes no sense" if whole else "is cut short")
        while rest := stream.read(CHUNK_BYTES):  # the checksum of a compressed stream comes last
            if rest.strip(b"\0"):
                raise BadArchive("is damaged: data follows its end")
    return members


def _next(archive: tarfile.TarFile, stream: "_Forward", is_verified: bool) -> tarfile.TarInfo | None:
    cast(Any, archive).members.clear()
    stream.header_start = archive.offset
    try:
        return archive.next()
    except tarfile.ReadError:
        # umoci writes no padding after the last member.
        if is_verified and not stream.last_read and archive.offset - stream.tell() < tarfile.BLOCKSIZE:
            return None
        raise
    finally:
        stream.header_start = None


def _node_of(archive: tarfile.TarFile, info: tarfile.TarInfo, scratch: Scratch) -> Node | list[str]:
    if info.isdir():
        return "folder"
    if info.issym():
        return Symlink(info.linkname)
    if info.islnk():
        return parts_of(info.linkname)
    content = archive.extractfile(info)
    return scratch.save(content, info.size, info.name) if content else scratch.special_file


@contextmanager
def _unpacked(packed: IO[bytes]) -> Iterator[IO[bytes]]:
    start = packed.read(6)
    packed.seek(0)
    damage: tuple[type[Exception], ...] = (*_DAMAGE, RecursionError, EOFError, MemoryError)
    plain: Any = packed
    if start.startswith(b"\x1f\x8b"):
        plain = gzip.GzipFile(fileobj=packed)
    elif start.startswith(b"BZh") and start[4:] in (b"1A", b"\x17r"):
        plain = bz2.BZ2File(packed)
    elif start.startswith(b"\xfd7zXZ"):
        plain = lzma.LZMAFile(packed)  # noqa: SIM115
    elif start.startswith(b"\x28\xb5\x2f\xfd"):
        plain, damage = zstd.ZstdFile(packed), (*damage, zstd.ZstdError)
    try:
        with plain:
            yield plain
    except damage as error:
        is_cut = isinstance(error, EOFError) or any(
            words in str(error) for words in ("end of data", "truncated", "empty")
        )
        raise BadArchive("is cut short" if is_cut else f"is damaged: {error}") from error


class _Forward:
    """What `tarfile` needs of a file, over a stream that is read once."""

    def __init__(self, plain: IO[bytes], budget: Budget) -> None:
        self._plain = plain
        self._budget = budget
        self._position = 0
        self.paid_until = 0
        self.last_read = b""
        self.header_start: int | None = 0
        """Set while a member's headers are read, which newer Pythons do in pieces."""

    def read(self, size: int) -> bytes:
        before = 0 if self.header_start is None else max(0, self._position - self.header_start)
        if not 0 <= size <= 2 * CHUNK_BYTES - before:
            raise BadArchive(f"has a header of more than {2 * CHUNK_BYTES // 2**20} MiB, which is the limit")
        self.last_read = self._plain.read(size)
        start, self._position = self._position, self._position + len(self.last_read)
        self._budget.charge(max(0, self._position - max(start, self.paid_until)))
        return self.last_read

    def tell(self) -> int:
        return self._position

    def seek(self, position: int) -> None:
        if position < self._position:
            raise BadArchive("is damaged: its members overlap")
        while self._position < position and self.read(min(position - self._position, CHUNK_BYTES)):
            pass

    def seekable(self) -> bool:
        return True
