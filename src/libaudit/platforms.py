"""The kind of machine that an environment runs on."""

from collections.abc import Iterator, Mapping, MutableMapping
from dataclasses import dataclass
from typing import Literal

System = Literal["linux", "windows", "macos"]
Variables = Mapping[str, str | None]
"""Changes to a process's variables. None unsets one."""

_MACHINE_SPELLINGS = {
    ("windows", "x86_64"): "AMD64",
    ("windows", "aarch64"): "ARM64",
    ("macos", "aarch64"): "arm64",
}


@dataclass(frozen=True)
class Platform:
    system: System
    machine: str
    """As `uname -m` spells it on Linux, whatever the system: x86_64, aarch64, i686."""
    libc: Literal["glibc", "musl"] | None = None

    def __str__(self) -> str:
        return f"{self.system}-{self.machine}" + ("-musl" if self.libc == "musl" else "")

    # What Python says of itself there. The properties are named after the environment markers.
    @property
    def sys_platform(self) -> str:
        return {"linux": "linux", "macos": "darwin", "windows": "win32"}[self.system]

    @property
    def os_name(self) -> str:
        return "nt" if self.system == "windows" else "posix"

    @property
    def platform_system(self) -> str:
        return {"linux": "Linux", "macos": "Darwin", "windows": "Windows"}[self.system]

    @property
    def platform_machine(self) -> str:
        return _MACHINE_SPELLINGS.get((self.system, self.machine), self.machine)


@dataclass(frozen=True)
class Assumptions:
    """What the user says of the machine that will run the environment."""

    glibc: tuple[int, ...] | None = None
    cuda_driver: tuple[int, ...] | None = None
    cuda_arch: int | None = None
    """The number in `sm_86`."""
    system: str | None = None
    """A name from `systems.named`. `glibc` is then that system's."""
    supplied: frozenset[str] = frozenset()
    """The names of libraries that are taken to have been installed on it."""


class ChangedVariables(MutableMapping[str, str]):
    """Not a copy, which would read them all: a cached result depends on each variable that was read."""

    def __init__(self, base: Mapping[str, str], changes: Variables) -> None:
        if isinstance(base, ChangedVariables):
            changes, base = {**base._changes, **changes}, base._base
        self._base: Mapping[str, str] = base
        self._changes: dict[str, str | None] = dict(changes)

    def __getitem__(self, name: str) -> str:
        if (value := self._changes[name] if name in self._changes else self._base[name]) is None:
            raise KeyError(name)
        return value

    def __setitem__(self, name: str, value: str) -> None:
        self._changes[name] = value

    def __delitem__(self, name: str) -> None:
        self._changes[name] = None

    def __iter__(self) -> Iterator[str]:
        names = dict.fromkeys([*self._base, *self._changes])
        return (name for name in names if self._changes.get(name, "") is not None)

    def __len__(self) -> int:
        return sum(1 for _ in self)


def changed(variables: Mapping[str, str], changes: Variables) -> ChangedVariables:
    return ChangedVariables(variables, changes)
