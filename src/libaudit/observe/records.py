"""What was seen of a real run."""

import os
import re
from dataclasses import dataclass, field

from libaudit.results import Gap, GapKind, Report

_INTERPRETER = re.compile(r"python[\d.]*[a-z]?(\.exe)?", re.IGNORECASE)


def is_interpreter(program: str) -> bool:
    return _INTERPRETER.fullmatch(os.path.basename(program)) is not None


@dataclass(eq=False)
class Load:
    """One call of the loader, or a program's start."""

    name: str
    caller: str = ""
    mapped: dict[str, str] = field(default_factory=dict)
    """The file that each requested name gave, in load order."""
    unmapped: set[str] = field(default_factory=set)
    worked: bool = False
    lazy: bool = False
    deep: bool = False
    promotes: bool = False
    """It only puts a loaded file into the global scope."""
    unmet: tuple[str, str] | None = None
    """The last name that was asked for and gave no new file, and the file that needed it."""
    error: str | None = None
    addresses: list[range] = field(default_factory=list)

    @property
    def root(self) -> str | None:
        return self.mapped.get(self.name)

    @property
    def was_closed(self) -> bool:
        return self.worked and bool(self.mapped) and self.unmapped.issuperset(self.mapped.values())


@dataclass(eq=False)
class Trace:
    """One program in one process. An `exec` starts another."""

    pid: int
    start: Load
    """Named after the program, as it was called."""
    loads: list[Load] = field(default_factory=list)
    forked_from: "Trace | None" = None
    inherited: int = 0
    """How many of the loads are its parent's."""
    surely_inherited: int = 0
    """The log does not say when a fork happened, so the parent may have made the others after it."""
    seen: set[str] = field(default_factory=set)
    """Files that the loader mentioned as present."""
    search_path: list[str] | None = None
    """LD_LIBRARY_PATH, where the loader had one and used it."""
    last_undefined: tuple[str, str] | None = None
    """The file and the symbol of the latest lookup that failed outside a load."""
    finished: bool = False
    """The log goes on to the program's destructors."""

    @property
    def files(self) -> list[str]:
        worked = (load for load in self.loads if load.worked)
        return [path for load in (self.start, *worked) for path in load.mapped.values()]


def unrecorded(reason: str) -> Gap:
    return Gap(GapKind.RECORD, None, None, reason)


@dataclass(frozen=True)
class Recording:
    status: int
    """Negative for a signal."""
    traces: tuple[Trace, ...]
    gaps: tuple[Gap, ...] = ()
    from_glibc: bool = True
    """Otherwise the traces are bare lists of files."""
    error_output: str = ""
    """Its end, where that can be read."""


@dataclass(frozen=True)
class ObservedProcess:
    program: str
    forked: bool
    audited: bool
    loaded: tuple[str, ...]
    count: int
    """How many processes loaded exactly this."""


@dataclass(frozen=True)
class Difference:
    kind: str
    """unpredicted, not-loaded, other-copy or outcome."""
    path: str
    detail: str


@dataclass(frozen=True)
class Observation:
    report: Report
    status: int
    processes: tuple[ObservedProcess, ...]
    differences: tuple[Difference, ...]
