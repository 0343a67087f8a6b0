"""Walks through a package's releases in few steps. No list of them is needed, since uv gives none."""

from collections.abc import Callable, Iterator, Sequence
from itertools import zip_longest

from libaudit.wording import dotted, numbers_in

Pick = Callable[[str, bool], str | None]
"""The lowest release within some comparisons, or else the highest."""
NEAREST, FARTHEST = 0, -1
_MOST_HALVINGS = 6


def outwards(start: str, upward: bool, strides: Sequence[int], pick: Pick) -> Iterator[str]:
    """Each stride counts minor series from the release before. One that overshoots ends at the farthest."""
    last = start
    for stride in strides:
        major, minor = (*numbers_in(_public(last)), 0, 0)[:2]
        found = None
        if stride != FARTHEST:
            further = f">={major}.{minor + stride}" if upward else f"<{major}.{max(minor - stride + 1, 0)}"
            found = pick(_beyond(last, upward) + ("" if stride == NEAREST else f",{further}"), upward)
        if found is None:
            if stride != NEAREST and (found := pick(_beyond(last, upward), not upward)):
                yield found
            return
        yield (last := found)


def narrowed(bad: str, good: str, upward: bool, pick: Pick, is_good: Callable[[str], bool]) -> list[str]:
    """The good releases that halving meets between these two, the one nearest to `bad` first."""
    found = [good]
    for _ in range(_MOST_HALVINGS):
        low, high = (bad, found[0]) if upward else (found[0], bad)
        if (middle := _between(low, high, pick)) is None:
            break
        if is_good(middle):
            found.insert(0, middle)
        else:
            bad = middle
    return found


def distance(one: str, other: str) -> tuple[int, int]:
    """Sorts as near those that differ late in their numbers, and by little."""
    pairs = enumerate(zip_longest(numbers_in(_public(one)), numbers_in(_public(other)), fillvalue=0))
    return next(((-position, abs(a - b)) for position, (a, b) in pairs if a != b), (-9, 0))


def _between(low: str, high: str, pick: Pick) -> str | None:
    inside = f"{_beyond(low, True)},{_beyond(high, False)}"
    shared: list[int] = []
    for a, b in zip_longest(numbers_in(_public(low)), numbers_in(_public(high)), fillvalue=0):
        if a != b:
            middle = dotted([*shared, (a + b + 1) // 2])
            return pick(f"{inside},>={middle}", True) or pick(inside, False)
        shared.append(a)
    return None


def _beyond(version: str, upward: bool) -> str:
    """A plain `>` would pass over the release's own post-releases."""
    version = _public(version)
    return f">={version},!={version}" if upward else f"<{version}"


def _public(version: str) -> str:
    return version.partition("+")[0]
