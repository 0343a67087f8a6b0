"""Room for the evaluator's recursion, which goes as deep as the imports that it follows."""

import sys
from collections.abc import Callable

_DEPTH = 30_000
_WORDS = 2**17


def on_deep_stack(action: Callable[[], bool]) -> bool:
    limit = sys.getrecursionlimit()
    sys.setrecursionlimit(max(limit, _DEPTH))
    try:
        return action()
    finally:
        sys.setrecursionlimit(limit)


# CPython keeps frames in chunks of 16 KiB, and maps and unmaps one for each call that crosses a chunk's end:
# 50,000 times in a large scan. A frame this large gets a chunk of twice its size, where the others then fit.
on_deep_stack.__code__ = on_deep_stack.__code__.replace(co_stacksize=_WORDS)
