"""Lists a folder that is often searched in vain, as each of a Spack or Nix search path is."""

import os
from collections import Counter
from contextlib import suppress

from libaudit.files.sightings import note

_MISSES_BEFORE_LISTING = 12


class Absences:
    def __init__(self) -> None:
        self._misses: Counter[str] = Counter()
        self._names: dict[str, frozenset[str]] = {}
        """In lower case, since the file system may not mind it."""

    def add(self, path: str) -> None:
        folder = os.path.dirname(path)
        self._misses[folder] += 1
        if self._misses[folder] == _MISSES_BEFORE_LISTING:
            note(folder, is_read=True)
            with suppress(OSError, ValueError):  # one may be entered and not listed
                self._names[folder] = frozenset(map(str.lower, os.listdir(folder)))

    def is_absent(self, path: str) -> bool:
        """False where only the system can tell."""
        folder, name = os.path.split(path)
        return folder in self._names and name.isascii() and name.lower() not in self._names[folder]
