"""Searches and hashes of a binary's bytes, for what its tables do not say."""

import hashlib
import re
from collections.abc import Iterator
from itertools import islice

from libaudit.binaries.records import BadBinary, Binary
from libaudit.binaries.view import viewing
from libaudit.files.contents import Contents

_BLOCK = 2**20
_OVERLAP = 512
_MOST_BLOCKS = 32


def _text_blocks(binary: Binary, only_literals: bool = False) -> Iterator[bytes]:
    try:
        with viewing(binary.contents) as view:
            for offset, size in binary.literal_ranges() if only_literals else binary.text_ranges():
                end = min(offset + size, view.size)
                for start in range(offset, end, _BLOCK):
                    yield view.read_some(start, min(_BLOCK + _OVERLAP, end - start))
    except BadBinary as damage:
        binary.damage.append(str(damage))


def find_text(binary: Binary, pattern: bytes) -> str | None:
    """The first match among the string constants: its group if it has one, or else all of it."""
    expression = re.compile(pattern)
    for block in _text_blocks(binary):
        match = expression.search(block)
        # A match that starts in the overlap may be cut short; the next block has it whole.
        if match and match.start() < _BLOCK:
            return match[min(expression.groups, 1)].decode("latin-1")
    return None


def find_all_text(binary: Binary, pattern: bytes) -> list[str]:
    expression = re.compile(pattern)
    matches = [
        m[0] for block in _text_blocks(binary) for m in expression.finditer(block) if m.start() < _BLOCK
    ]
    return [text.decode("latin-1") for text in dict.fromkeys(matches)]


def texts_present(binary: Binary, *texts: str) -> set[str]:
    """Which of the texts it holds, in one pass."""
    present: set[str] = set()
    for block in _text_blocks(binary):
        present.update(text for text in texts if text not in present and text.encode() in block)
        if len(present) == len(texts):
            break
    return present


def whole_texts(binary: Binary, wanted: frozenset[bytes]) -> set[bytes]:
    """Which of very many it holds as literals of their own."""
    blocks = _text_blocks(binary, only_literals=True)
    return {text for block in blocks for text in wanted.intersection(block.split(b"\0"))}


def literals_of(binary: Binary) -> bytes:
    """In one piece, and so only for a module of ordinary size."""
    blocks = islice(_text_blocks(binary, only_literals=True), _MOST_BLOCKS)
    return b"".join(block[:_BLOCK] for block in blocks)


def sha256_of(contents: Contents) -> bytes | None:
    try:
        with viewing(contents) as view:
            digest = hashlib.sha256()
            view.file.seek(0)
            while block := view.file.read(_BLOCK):
                digest.update(block)
            return digest.digest()
    except BadBinary:
        return None
