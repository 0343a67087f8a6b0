"""What every binary format has in common. Each format's reader subclasses `Binary`.

A record is plain data: it holds no open file and no function.
"""

import os
from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass, field
from enum import Enum
from functools import cached_property
from typing import ClassVar, NamedTuple, Protocol

from libaudit.files.contents import Contents
from libaudit.platforms import Platform


class BadBinary(Exception):
    """The file cannot be read as a binary. The message says why."""

    def __init__(self, reason: str, *, refused: bool = False, denied: bool = False) -> None:
        super().__init__(reason)
        self.refused = refused
        """The real loader is known to fail on it too."""
        self.denied = denied
        """This user may not read it, though another might."""


class Link(Enum):
    NORMAL = "normal"
    WEAK = "weak"
    DELAYED = "delayed"
    REEXPORT = "re-export"
    FILTER = "filter"
    AUXILIARY = "auxiliary"


class Need(NamedTuple):
    name: str
    link: Link = Link.NORMAL


class Symbols(Protocol):
    """Names as C spells them, so without Mach-O's leading underscore."""

    @property
    def defined(self) -> frozenset[str]: ...

    @property
    def undefined(self) -> frozenset[str]: ...

    @property
    def vague(self) -> frozenset[str]:
        """Weak and unique definitions, which many files are expected to share."""


@dataclass(frozen=True)
class SymbolSets:
    """`Symbols` that were read all at once."""

    defined: frozenset[str] = frozenset()
    undefined: frozenset[str] = frozenset()
    vague: frozenset[str] = frozenset()


@dataclass(frozen=True, eq=False, kw_only=True)
class Binary(ABC):
    format: ClassVar[str]

    path: str
    """Real, with no links in it."""
    contents: Contents = field(repr=False)
    identity: object
    """Equal for hard links to one file."""
    size: int
    platform: Platform
    soname: str | None
    needs: tuple[Need, ...]
    versions: frozenset[str] = frozenset()
    """The symbol versions that it defines."""
    damage: list[str] = field(default_factory=list, init=False, repr=False)
    """Why parts that were read later proved unreadable."""
    answers: dict[object, object] = field(default_factory=dict, init=False, repr=False)
    """What has been worked out about it, by question."""

    @cached_property
    def name(self) -> str:
        return os.path.basename(self.path)

    @property
    def link_name(self) -> str | None:
        """What a need calls it once it is loaded: the soname, or Mach-O's whole install name."""
        return self.soname

    @property
    @abstractmethod
    def symbols(self) -> Symbols:
        """Read on first use."""

    @abstractmethod
    def text_ranges(self) -> Iterable[tuple[int, int]]:
        """Offset and size of the parts that hold string constants."""

    def literal_ranges(self) -> Iterable[tuple[int, int]]:
        """Those of them that hold the literals of C code."""
        return self.text_ranges()

    def gpu_code_ranges(self) -> Iterable[tuple[int, int]]:
        """Offset and size of the parts that may hold CUDA fat binaries."""
        return ()

    def text_at(self, symbol: str) -> str | None:
        """The string that an exported character array holds, where the format's reader can tell."""
        return None

    def defines(self, *names: str) -> bool:
        defined = self.symbols.defined
        return names[0] in defined and defined.issuperset(names)
