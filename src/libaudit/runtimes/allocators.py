"""Replacement memory allocators (A1)."""

from libaudit.binaries.records import Binary

ALLOCATE = frozenset({"malloc", "calloc", "realloc", "_Znwm", "_Znam"})
RELEASE = frozenset({"free", "_ZdlPv", "_ZdaPv", "_ZdlPvm", "_ZdaPvm"})
_MARKS = {"tc_malloc": "tcmalloc", "mallctl": "jemalloc", "je_mallctl": "jemalloc", "mi_malloc": "mimalloc"}
FILE_NAMES = {f"lib{name}": name for name in _MARKS.values()}


def identify(binary: Binary) -> str | None:
    """Only one that exports the plain names can take over anybody's calls."""
    name = next((name for mark, name in _MARKS.items() if binary.defines(mark)), None)
    return name if name and not binary.symbols.defined.isdisjoint(ALLOCATE) else None
