"""Which Debian package holds which library. scripts/debian_table.py makes the tables."""

import gzip
import json
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from libaudit.wording import numbers_in

RELEASES = {11: (2, 31), 12: (2, 38), 13: (3,)}
"""Each with the newest glibc of the systems that name their packages as it does."""


@dataclass(frozen=True)
class Table:
    packages: Mapping[str, str]
    """By the library's file name."""
    base: frozenset[str]
    """The libraries of a minimal system with Python."""
    is_complete: bool
    """It was made from the release's Contents index, so what it lacks is in no package."""

    def libraries_of(self, package: str) -> frozenset[str]:
        return frozenset(library for library, holder in self.packages.items() if holder == package)

    def releases_of(self, library: str) -> list[str]:
        """The libraries that differ from it only in their number: the newest first, and by its soname."""
        stem = library.partition(".so")[0] + ".so."
        names = (name for name in self.packages if name.startswith(stem))
        return sorted(names, key=lambda name: ([-n for n in numbers_in(name[len(stem) :])[:1]], len(name)))


@cache
def table(release: int) -> Table:
    path = Path(__file__).with_name("data") / f"debian-{release}.json.gz"
    data = json.loads(gzip.decompress(path.read_bytes()))
    return Table(data["packages"], frozenset(data["base"]), data["is_complete"])


def release_like(glibc: tuple[int, ...] | None) -> int:
    return next((release for release, newest in RELEASES.items() if glibc and glibc <= newest), max(RELEASES))
