"""Turns the bytes of a text file into text."""

import importlib.util

UNICODE = ("utf_8", "utf_16", "utf_32")


def encoding_of(data: bytes, among: tuple[str, ...] = (*UNICODE, "cp1252")) -> str | None:
    """None for what is text in none of these encodings."""
    from charset_normalizer import from_bytes

    # Code and logs look messy to it, so no amount of mess rules an encoding out.
    best = from_bytes(
        data, steps=1, chunk_size=64, threshold=100, cp_isolation=list(among), preemptive_behaviour=False
    ).best()
    return best.encoding if best else None


def decode_text(data: bytes) -> str:
    """With plain line endings. Raises UnicodeError for bytes that are not text."""
    if (encoding := encoding_of(data)) is None:
        raise UnicodeError("it is not text in UTF-8, UTF-16, UTF-32 or Windows-1252")
    return plain_text(data.decode(encoding)).replace("\r\n", "\n").replace("\r", "\n")


def decode_source(data: bytes) -> str | None:
    """None for what Python itself could not decode."""
    try:
        return importlib.util.decode_source(data)
    except (SyntaxError, ValueError, LookupError):
        return None


def plain_text(text: str) -> str:
    """Without byte order marks, or the NULs that are left where a shell has appended UTF-16 to a file."""
    return text.replace("\ufeff", "").replace("\0", "")
