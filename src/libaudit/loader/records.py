"""What a loader is asked, and what it answers."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from enum import IntFlag, StrEnum
from typing import Literal, NamedTuple

from libaudit.binaries.records import Binary
from libaudit.binaries.store import BinaryStore
from libaudit.platforms import Assumptions, Platform
from libaudit.systems.named import NamedSystem


class Via(StrEnum):
    """How a need was met. The values are keys in JSON reports, so they never change."""

    ALREADY_LOADED = "already loaded"
    ASSUMED = "assumed present"
    BY_PATH = "path"
    PROGRAM = "interpreter"
    PROGRAM_LOADER = "program loader"
    PRELOAD = "preload"
    GLOBAL_SCOPE = "global scope"
    OBSERVED = "observed"
    RPATH = "RPATH"
    RUNPATH = "RUNPATH"
    LD_LIBRARY_PATH = "LD_LIBRARY_PATH"
    LD_SO_CACHE = "ld.so.cache"
    DEFAULT_FOLDER = "default folder"
    IGNORED_BY_MUSL = "ignored by musl"
    LC_RPATH = "LC_RPATH"
    LOADER_PATH = "@loader_path"
    EXECUTABLE_PATH = "@executable_path"
    DYLD_LIBRARY_PATH = "DYLD_LIBRARY_PATH"
    DYLD_FRAMEWORK_PATH = "DYLD_FRAMEWORK_PATH"
    DYLD_FALLBACK_LIBRARY_PATH = "DYLD_FALLBACK_LIBRARY_PATH"
    DYLD_FALLBACK_FRAMEWORK_PATH = "DYLD_FALLBACK_FRAMEWORK_PATH"
    FALLBACK_FOLDER = "fallback folder"
    WORKING_FOLDER = "working folder"
    BESIDE_PROGRAM = "beside the interpreter"
    OWN_FOLDER = "own directory"
    APPLICATION_FOLDER = "python.exe's directory"
    ADDED_FOLDER = "added DLL folder"
    SYSTEM32 = "System32"
    WINDOWS_FOLDER = "Windows directory"
    PATH = "PATH"
    DELAYED = "delay load"


SEARCH_VARIABLES = (Via.LD_LIBRARY_PATH, Via.DYLD_LIBRARY_PATH, Via.DYLD_FRAMEWORK_PATH)
"""The ways by which a user's variable comes before a library's own search path."""


class Inherited(NamedTuple):
    """Found by the search path of a file further up the chain."""

    via: Via
    carrier: str

    def __str__(self) -> str:
        return f"{self.via} of {self.carrier}"


class Fault(StrEnum):
    MISSING_LIBRARY = "missing library"
    BAD_FILE = "bad file"
    WRONG_PLATFORM = "wrong platform"
    MISSING_VERSION = "missing version"
    MISSING_SYMBOL = "missing symbol"
    STATIC_TLS = "static TLS"
    EXECUTABLE_STACK = "executable stack"


Route = Via | Inherited | Fault
"""How a need was met, or why it was not."""


class Program:
    """What the loader has to take on trust about the program, whose file may not be there to read."""

    usual_needs: tuple[str, ...] = ()
    """Loaded at the start in place of a program that cannot be seen."""
    entry_point: str | None = None
    """The symbol of the image that does the program's loading."""

    def opens_at_start(self, program: Binary) -> tuple[str, ...]:
        """DLLs that it loads by hand, by their paths from its folder. Of two with one name, the first."""
        return ()

    def brings_library(self, name: str) -> bool:
        return False

    def brings_symbol(self, name: str) -> bool:
        return False

    def is_module(self, binary: Binary) -> bool:
        """Whether it opens this file as a module of its own, and so without RTLD_LOCAL."""
        return False

    def real_file(self, machine: "Machine") -> Binary | None:
        """The program that runs, which a launcher may stand in front of."""
        return machine.store.get(machine.executable) if machine.executable else None

    def searches_by_flags(self, machine: "Machine") -> bool:
        """Whether it asks Windows for the default folders in place of the plain search."""
        return False

    def refusal(self, module: Binary, loaded: Iterable[str]) -> tuple[str, str] | None:
        """The need for which it turns a DLL down, and its words."""
        return None

    def search_folders(self, machine: "Machine", path: tuple[str, ...]) -> tuple[str, ...]:
        """The DLL folders that it adds as it starts, given those of PATH."""
        return ()


class OtherSystem(NamedTuple):
    """The audit is for a named system. Where it has a library, this machine's copy stands in for that."""

    system: NamedSystem
    is_local: Callable[[str], bool]
    """Whether a file is one of this machine's system libraries."""
    is_replaced: Callable[[str], bool]
    """Whether the other system has a build of its own: as of those, so of the interpreter."""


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
    program: Program = field(default_factory=Program)
    other: OtherSystem | None = None

    @property
    def shows_every_library(self) -> bool:
        """Whether a library that is not found is known to be absent."""
        return self.other.system.is_listed_in_full if self.other else self.has_system


class Mode(IntFlag):
    """`dlopen` flags, with Linux's values on every platform."""

    LAZY = 0x1
    NOW = 0x2
    NOLOAD = 0x4
    DEEPBIND = 0x8
    GLOBAL = 0x100
    PLAIN_SEARCH = 0x10000
    """Windows only: `LoadLibrary`'s classic search, in place of the one with the default folders (W14)."""


SEARCH_FLAG_SHIFT = 12
"""Windows only: a mode holds the search flags of `LoadLibraryEx` this far up, clear of its own (W16)."""
MISALIGNED = "ELF load command address/offset not page-aligned"
"""glibc's words (G26)."""
SearchChange = Literal["close", "path first", "path last", "default folders", "dll folder"]


class Edge(NamedTuple):
    """How one need was met. `target` is None for a library that is missing or only assumed."""

    name: str
    target: "LoadedObject | None"
    via: Route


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
    via: Route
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
    via: Route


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
    """The first is what the real loader reports; the rest would follow once it is fixed."""
    assumed: str = ""
    """What was asked for, where it is only taken to be there."""
