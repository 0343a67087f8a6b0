"""The Python strings of a module that Cython 3.2 or later made, which it joins and mostly compresses."""

import re
import zlib
from collections.abc import Callable
from contextlib import suppress

from libaudit.binaries.contents import literals_of
from libaudit.binaries.records import Binary
from libaudit.memo import remembered

ZLIB_MARK = (
    b"Failed to import '%.20s.decompress' - cannot initialise module strings. "
    b"String compression was configured with the C macro 'CYTHON_COMPRESS_STRINGS=%d'."
)
_LZSS_MARK = b"LZSS string data decompression failed"
_ZLIB_START = re.compile(rb"\x78\xda")
_LZSS_START = re.compile(rb"(?s)\xff|(?<=\0)[%s]" % re.escape(bytes(range(7, 256, 8))))
"""Its stream has no header. The first byte's flags announce at least three literals."""
_NO_TEXT = re.compile(rb"[\xf8-\xff]|\0\0")
_IN_EVERY_MODULE = b"__main__"
_MOST_BYTES = 2**22
_COST_OF_A_START = 64
_SHORTEST_COPY = 3


def may_hold(binary: Binary, name: str) -> bool:
    """Nothing lies between the strings, so the name may be a part of others."""
    strings = _joined_strings(binary)
    return strings is None or name.encode(errors="replace") in strings


@remembered
def _joined_strings(binary: Binary) -> bytes | None:
    """None if they do not unpack. Empty where each is a literal of its own, as in older modules."""
    data = literals_of(binary)
    if _LZSS_MARK in data:
        return _unpacked(data, _LZSS_START, _from_lzss)
    if ZLIB_MARK in data:
        return _unpacked(data, _ZLIB_START, _from_zlib)
    return next((text for text in data.split(b"\0") if _IN_EVERY_MODULE in text[1:-1]), b"")


def _unpacked(
    data: bytes, starts: re.Pattern[bytes], unpack: Callable[[memoryview, int], bytes]
) -> bytes | None:
    room = _MOST_BYTES
    for start in starts.finditer(data):
        if _IN_EVERY_MODULE in (text := unpack(memoryview(data)[start.start() :], room)):
            return text
        if (room := room - len(text) - _COST_OF_A_START) <= 0:
            break
    return None


def _from_zlib(stream: memoryview, most: int) -> bytes:
    try:
        return zlib.decompressobj().decompress(stream[:most], most)
    except zlib.error:
        return b""


def _from_lzss(stream: memoryview, most: int) -> bytes:
    """It has no end either, so this goes on until it is no text, or a copy starts before the text does."""
    text, checked, take = bytearray(), 0, iter(stream).__next__
    with suppress(StopIteration):
        while len(text) < most and not _NO_TEXT.search(text, checked):
            checked = max(len(text) - 1, 0)
            flags = take()
            for bit in range(8):
                if flags >> bit & 1:
                    text.append(take())
                    continue
                distance, length = _copy_from(take)
                if (start := len(text) - distance - length) < 0:
                    return bytes(text)
                text += text[start : start + length]
    return bytes(text)


def _copy_from(take: Callable[[], int]) -> tuple[int, int]:
    """How far back it ends, and its length."""
    first, second = take(), take()
    if first < 128:
        return first, second + _SHORTEST_COPY
    if second < 128:
        return first + second // 32 * 128, second % 32 + _SHORTEST_COPY
    return first + (second - 128) * 128, take() + _SHORTEST_COPY
