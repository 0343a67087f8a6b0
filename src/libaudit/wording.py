"""Small helpers for sentences, names and version numbers."""

import difflib
import re
from collections.abc import Iterable
from functools import lru_cache


def counted(number: int, noun: str, plural: str | None = None) -> str:
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def listed(names: Iterable[str], most: int = 4) -> str:
    """`a, b and c`, without repeats, cut short with a count."""
    unique = list(dict.fromkeys(names))
    if len(unique) > most:
        unique = [*unique[: most - 1], f"{len(unique) - most + 1:,} more"]
    return " and ".join(filter(None, [", ".join(unique[:-1]), *unique[-1:]]))


def nearest(word: str, known: Iterable[str]) -> list[str]:
    spellings = {name.lower(): name for name in sorted(known)}
    close = difflib.get_close_matches(word.lower(), spellings, n=3, cutoff=0.7)
    containing = sorted((name for name in spellings if word.lower() in name), key=len)
    return [spellings[name] for name in dict.fromkeys(close + containing)][:3]


def did_you_mean(word: str, known: Iterable[str]) -> str:
    """The end of an error message, or nothing when no name is near."""
    names = nearest(word, known)
    return f"; did you mean {' or '.join(names)}?" if names else ""


@lru_cache(maxsize=2**10)
def numbers_in(text: str) -> tuple[int, ...]:
    """(3, 4, 30) for `GLIBCXX_3.4.30`: the key by which versions compare."""
    return tuple(int(digits) for digits in re.findall(r"[0-9]{1,9}", text))


def dotted(version: Iterable[int]) -> str:
    return ".".join(map(str, version))


@lru_cache(maxsize=2**14)
def canonical_name(distribution: str) -> str:
    return re.sub(r"[-_.]+", "-", distribution).lower()


@lru_cache(maxsize=2**14)
def library_stem(file_name: str) -> str:
    """`libgomp` for `libgomp-a34b3233.so.1.0.0`: what is left when a wheel is rebuilt."""
    stem = re.sub(r"\.(cpython-|cp3|abi3|so\b|dll$|pyd$|dylib$).*", "", file_name, flags=re.IGNORECASE)
    return re.sub(r"(-[0-9a-f]{8,})+|(\.[0-9]+)+$", "", stem)


def printable(text: str) -> str:
    """The text with control characters and undecodable bytes spelled out."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)
