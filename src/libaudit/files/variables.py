"""libaudit's own variables, read so that the cache learns which of them a result depends on."""

import hashlib
import os
from collections.abc import Iterable, Iterator, Mapping

from libaudit.files.sightings import note_variable
from libaudit.platforms import Variables, changed

_ALL_NAMES = "="
"""Stands for the list of names. No variable can be called so."""


class _OwnVariables(Mapping[str, str]):
    def __getitem__(self, name: str) -> str:
        note_variable(name)
        return os.environ[name]

    def __iter__(self) -> Iterator[str]:
        note_variable(_ALL_NAMES)
        return iter(sorted(os.environ))

    def __len__(self) -> int:
        return sum(1 for _ in self)


def own_variables(changes: Variables) -> Mapping[str, str]:
    """`os.environ` with the changes, for whatever a result may depend on."""
    return changed(_OwnVariables(), changes)


def digest_of(names: Iterable[str]) -> str:
    """Of their present values, which may be secrets."""
    values = [sorted(os.environ) if name == _ALL_NAMES else os.environ.get(name) for name in names]
    return hashlib.sha256(ascii(values).encode()).hexdigest()
