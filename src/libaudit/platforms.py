"""The kind of machine that an environment runs on."""

from dataclasses import dataclass
from typing import Literal

System = Literal["linux", "windows", "macos"]


@dataclass(frozen=True)
class Platform:
    system: System
    machine: str
    """As `uname -m` spells it on Linux, whatever the system: x86_64, aarch64, i686."""
    libc: Literal["glibc", "musl"] | None = None

    def __str__(self) -> str:
        return f"{self.system}-{self.machine}" + ("-musl" if self.libc == "musl" else "")


@dataclass(frozen=True)
class Assumptions:
    """What the user says of the machine that will run the environment."""

    glibc: tuple[int, ...] | None = None
    cuda_driver: tuple[int, ...] | None = None
    cuda_arch: int | None = None
    """The number in `sm_86`."""
