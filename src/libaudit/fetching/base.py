"""What every engine is told: which machine the packages are for, and how they may be fetched."""

import os
import re
import tempfile
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from libaudit.errors import TargetError
from libaudit.platforms import Platform
from libaudit.wording import dotted, numbers_in

if TYPE_CHECKING:
    from libaudit.files.archives.scratch import Scratch

NEWEST_GLIBC = (2, 39)
"""For a Linux that cannot be seen."""
NEWEST_PATCH = 99
"""Whoever names only a series of Python is taken to keep it up to date."""
_CREDENTIALS = re.compile(r"(?<=://)[^/\s]+@|(?<=/)t/[\w-]{8,}/|(?<=[\w/])\?[\w%.-]+=[^\s`'\")]*")


class FetchError(TargetError):
    """An index is out of reach, a hash is wrong, or the cache lacks a package."""

    def __init__(self, message: str) -> None:
        super().__init__(without_credentials(message))


class Unresolvable(FetchError):
    """No set of releases meets the requirements."""


@dataclass(frozen=True)
class Destination:
    """The machine that packages are chosen for."""

    platform: Platform
    python: tuple[int, ...]
    """Two numbers, or three."""
    glibc: tuple[int, ...] | None = None
    cuda: tuple[int, ...] | None = None
    """The newest CUDA that its driver runs."""

    @property
    def full_python(self) -> tuple[int, ...]:
        return (*self.python, NEWEST_PATCH)[:3]

    def __str__(self) -> str:
        return f"Python {dotted(self.python[:2])} on {self.platform}"


@dataclass(frozen=True)
class Fetcher:
    scratch: "Scratch"
    """What is fetched can be read for as long as this lasts."""
    progress: Callable[[str], None] = lambda step: None
    offline: bool = False
    no_cache: bool = False
    project: str | None = None
    """Where the project's settings for uv are looked for, if not in the working folder."""
    indexes: tuple[str, ...] = ()
    """Options for uv that name further places to look in."""
    engines: dict[str, Any] = field(default_factory=dict, compare=False, repr=False)
    """What an engine keeps between calls."""

    def new_folder(self) -> str:
        return tempfile.mkdtemp(dir=self.scratch.folder)

    def saved(self, name: str, lines: Iterable[str]) -> str:
        """The path of a new file for an engine to read."""
        path = os.path.join(self.new_folder(), name)
        with open(path, "w", encoding="utf-8", errors="backslashreplace") as file:
            file.writelines(f"{line}\n" for line in lines)
        return path


def macos_release() -> tuple[int, int]:
    major, minor, *_ = (*(numbers_in(os.environ.get("MACOSX_DEPLOYMENT_TARGET", "")) or (15,)), 0)
    return major, minor


def without_credentials(text: str) -> str:
    """Addresses lose their user and password, a conda token, and a query, which may hold a signature."""
    return _CREDENTIALS.sub("", text)
