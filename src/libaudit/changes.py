"""The changes that a remedy is made of. `audit.verify` simulates them and `audit.commands` prints them."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

from libaudit.packages.distributions import Distribution
from libaudit.process.run import Request


@dataclass(frozen=True)
class Install:
    requirement: str
    from_conda: bool = False


@dataclass(frozen=True)
class Upgrade:
    package: Distribution


@dataclass(frozen=True)
class Reinstall:
    package: Distribution


@dataclass(frozen=True)
class Rebuild:
    """From source, against what is installed."""

    package: Distribution
    settings: tuple[tuple[str, str], ...] = ()
    """The variables without which the build would come out as before."""
    with_mpi: str | None = None
    """The host path of the MPI library whose compiler it takes."""


@dataclass(frozen=True)
class Replace:
    """With another build of the same release, which has a name of its own."""

    package: Distribution
    name: str


@dataclass(frozen=True)
class Remove:
    package: Distribution


@dataclass(frozen=True)
class SetVariable:
    name: str
    value: str | None
    """None unsets it."""


@dataclass(frozen=True)
class PutFirstOnPath:
    folder: str


@dataclass(frozen=True)
class Preload:
    path: str


@dataclass(frozen=True)
class UnloadModule:
    """Of a cluster's Lmod or Environment Modules, such as `openmpi/4.1.5`."""

    name: str

    def owns(self, path: str) -> bool:
        """Sites name the folders of a module after it and its version."""
        parts = self.name.lower().split("/")[-2:]
        return all(re.search(rf"(?<![a-z0-9]){re.escape(part)}(?![a-z0-9])", path.lower()) for part in parts)


@dataclass(frozen=True)
class Reorder:
    imports: tuple[Request, ...]


@dataclass(frozen=True)
class ClearExecutableStack:
    path: str


PackageChange = Upgrade | Reinstall | Rebuild | Remove | Replace
VariableChange = SetVariable | PutFirstOnPath | Preload | UnloadModule
Change = Install | PackageChange | VariableChange | Reorder | ClearExecutableStack
"""Paths are spelled as on the target."""


def settings_of(change: VariableChange, variables: Mapping[str, str]) -> list[SetVariable]:
    """What it comes to, for a process that has these variables."""
    if isinstance(change, SetVariable):
        return [change]
    if isinstance(change, UnloadModule):
        lists = {name: variables.get(name, "").split(":") for name in ("LD_LIBRARY_PATH", "PATH")}
        return [
            SetVariable(name, ":".join(folder for folder in folders if not change.owns(folder)) or None)
            for name, folders in lists.items()
            if any(map(change.owns, folders))
        ]
    name, first = (
        ("PATH", change.folder) if isinstance(change, PutFirstOnPath) else ("LD_PRELOAD", change.path)
    )
    return [SetVariable(name, ":".join(filter(None, [first, variables.get(name)])))]
