"""What a loader is asked, and what it answers."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import Enum, IntFlag
from typing import NamedTuple

from libaudit.binaries.records import Binary
from libaudit.binaries.store import BinaryStore
from libaudit.platforms import Assumptions, Platform

ALREADY_LOADED = "already loaded"
ASSUMED = "assumed present"
BY_PATH = "path"


@dataclass(frozen=True)
class Machine:
    """All that a loader may know of the world: it reads neither `os.environ` nor `sys.platform`."""

    store: BinaryStore
    platform: Platform
    has_system: bool
    executable: str | None
    variables: Mapping[str, str]
    working_folder: str
    assumptions: Assumptions = field(default_factory=Assumptions)


class Mode(IntFlag):
    """`dlopen` flags, with Linux's values on every platform."""

    LAZY = 0x1
    NOW = 0x2
    NOLOAD = 0x4
    DEEPBIND = 0x8
    GLOBAL = 0x100
    PLAIN_SEARCH = 0x10000
    """Windows only: `LoadLibrary`'s classic search, in place of the one that Python asks for (W14)."""


class Edge(NamedTuple):
    """How one need was met. `target` is None for a library that is missing or only assumed."""

    name: str
    target: "LoadedObject | None"
    via: str


class Binding(NamedTuple):
    provider: Binary
    version: str | None
    symbols: frozenset[str]


@dataclass(eq=False)
class LoadedObject:
    """One mapping of a file. Its lists are filled by the load that adds it and never change after."""

    binary: Binary
    opened_as: str
    requested_as: str
    via: str
    parent: "LoadedObject | None"
    edges: list[Edge] = field(default_factory=list, repr=False)
    bindings: tuple[Binding, ...] = field(default=(), repr=False)

    @property
    def ancestry(self) -> list["LoadedObject"]:
        """From the root of its load down to itself."""
        chain = [self]
        while chain[-1].parent:
            chain.append(chain[-1].parent)
        return chain[::-1]

    def provider_of(self, symbol: str) -> Binary | None:
        return next((b.provider for b in self.bindings if symbol in b.symbols), None)

    def bound_to(self, provider: Binary) -> frozenset[str]:
        return frozenset[str]().union(*(b.symbols for b in self.bindings if b.provider is provider))


@dataclass(frozen=True)
class Candidate:
    """A place where a search looks."""

    path: str
    via: str


class Fault(Enum):
    MISSING_LIBRARY = "missing library"
    BAD_FILE = "bad file"
    WRONG_PLATFORM = "wrong platform"
    MISSING_VERSION = "missing version"
    MISSING_SYMBOL = "missing symbol"
    STATIC_TLS = "static TLS"
    EXECUTABLE_STACK = "executable stack"


@dataclass(frozen=True)
class Problem:
    """One reason why the loader refuses a load."""

    fault: Fault
    message: str
    """The loader's own words."""
    requester: LoadedObject | None
    """The object with the unmet need; None when the file that was asked for is itself the trouble."""
    name: str = ""
    """The library that was wanted, where the need names one."""
    provider: LoadedObject | None = None
    """The loaded object that falls short."""
    lacking: tuple[str, ...] = ()
    """Versions or symbols; for static TLS, the paths of the files that have used it up."""
    path: str | None = None
    """The file that was turned down."""
    certain: bool = True
    """False when only the machine that will run it could tell."""


@dataclass(frozen=True)
class Outcome:
    root: LoadedObject | None
    added: tuple[LoadedObject, ...] = ()
    """In load order. After a failure they are no longer in the process (G41)."""
    problems: tuple[Problem, ...] = ()
    """The first is what the real loader reports; the rest would follow once it is mended."""
