"""Of two records of one package, which has its files on disk. `pip install -I` and conda leave both."""

import itertools
import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

from libaudit.files.system import FileSystem
from libaudit.packages.distributions import Distribution
from libaudit.packages.layout import is_library_name
from libaudit.packages.record import digest_in, digest_of


def with_superseded_last(files: FileSystem, distributions: Sequence[Distribution]) -> list[Distribution]:
    losers = {_loser(files, *pair) for pair in _rivals(distributions)}
    marked = (replace(d, is_superseded=True) for d in distributions if d in losers)
    return [*(d for d in distributions if d not in losers), *marked]


def _rivals(distributions: Sequence[Distribution]) -> Iterator[tuple[Distribution, Distribution]]:
    """A wheel, and another record of it in the same folder."""
    wheels = defaultdict(list)
    for wheel in (d for d in distributions if d.kind == "wheel"):
        wheels[os.path.normpath(wheel.base), wheel.key].append(wheel)
    for namesakes in wheels.values():
        yield from itertools.combinations(namesakes, 2)
    for package in (d for d in distributions if wheels and d.kind == "conda"):
        for site, key, _ in package.python_records:
            place = os.path.normpath(os.path.join(package.base, site))
            yield from ((wheel, package) for wheel in wheels.get((place, key), ()))


def _loser(files: FileSystem, wheel: Distribution, other: Distribution) -> Distribution | None:
    """By one file that they record differently: a module if there is one, since libraries are large."""
    site = os.path.relpath(wheel.base, other.base).replace(os.sep, "/")
    above = "" if site == "." else f"{site}/"
    code = (name for name in wheel.files if name.endswith(".py") or is_library_name(name))
    for name in sorted(code, key=is_library_name):
        ours, theirs = digest_in(wheel.files[name]), digest_in(other.files.get(above + name, ""))
        if ours and theirs and ours != theirs:
            on_disk = digest_of(files, os.path.join(wheel.base, name))
            return wheel if on_disk == theirs else other if on_disk == ours else None
    return None
