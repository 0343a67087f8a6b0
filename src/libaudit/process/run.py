"""The record of one simulated process."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from enum import IntEnum, IntFlag
from typing import TYPE_CHECKING, Self

from libaudit.binaries.records import Binary
from libaudit.loader.process import Process, closure
from libaudit.loader.records import Fault, LoadedObject, Mode, Outcome, Via
from libaudit.packages.distributions import Distribution
from libaudit.packages.environment import Environment
from libaudit.platforms import ChangedVariables, changed
from libaudit.results import Gap, Place

if TYPE_CHECKING:
    from libaudit.process.entry import Entry
    from libaudit.process.host import Host


class Certainty(IntEnum):
    """How surely a load happens when the environment is used. Every severity is derived from this."""

    PLUGIN = 0
    """A library that no import reaches. It is tried alone, and leaves the process as it was."""
    UNDECIDED = 1
    """It rests on a condition that the files do not decide."""
    PRIVATE = 2
    """A module that no public import is known to reach."""
    OPTIONAL = 3
    """Certain for whoever imports a public module that its distribution can do without."""
    REQUIRED = 4
    """Certain for whoever uses the distribution."""
    NAMED = 5
    """The user asked for it, or it was seen to happen."""


class Caught(IntFlag):
    """The failures that a `try` around a load survives."""

    NOTHING = 0
    REFUSAL = 1
    """The loader's own."""
    BAD_VALUE = 2
    """A module's complaint about the sizes of another's types."""
    BAD_TYPE = 4
    """protobuf's about old generated code."""


@dataclass(frozen=True)
class Origin:
    """Where an application makes a request."""

    place: Place | None
    program: "Importer"
    settings: tuple[object, ...]
    """What it has changed in its process by then, in the host's own terms."""


@dataclass(frozen=True)
class Request:
    name: str
    """A module's name or, when `is_library`, what is handed to the loader."""
    certainty: Certainty = Certainty.NAMED
    is_library: bool = False
    mode: Mode = Mode.NOW
    origin: Origin | None = field(default=None, compare=False)


START_UP = Request("python")


@dataclass(frozen=True, eq=False)
class Importer:
    """A part of the host's own code that causes loads, such as a Python module."""

    name: str
    path: str


@dataclass(eq=False)
class Attempt:
    """One call of the loader."""

    request: Request
    outcome: Outcome
    certainty: Certainty
    """The request's, or less."""
    importers: tuple[Importer, ...] = ()
    """The modules being imported, outermost first. An extension module is the last of its own."""
    deferred: bool = False
    """It happens at a library's first call, after the imports."""
    caught: Caught = Caught.NOTHING
    fatal: bool = False
    """Its failure made the request fail."""
    is_search: bool = False
    """A search for the file came back empty, so the loader itself was never asked."""
    is_call: bool = False
    """The file has loaded, and this is the lookup of one of its functions at the first call."""
    complaint: str | None = None
    """The words of the exception that Python code raised because of the failure."""
    needed_for: str = ""
    """For a library that native code chose: what cannot happen without it, such as `its first window`."""

    @property
    def guarded(self) -> bool:
        """Under a `try` whose handler carries on."""
        return Caught.REFUSAL in self.caught

    @property
    def failure(self) -> str:
        """The loader's words."""
        return self.outcome.problems[0].message

    @property
    def is_miss(self) -> bool:
        """There is no such library, as against one that does not load."""
        problems = self.outcome.problems
        return not self.outcome.root and bool(problems) and problems[0].fault is Fault.MISSING_LIBRARY

    @property
    def is_decided(self) -> bool:
        return self.certainty is not Certainty.UNDECIDED

    @property
    def is_certain(self) -> bool:
        return self.certainty >= Certainty.OPTIONAL


@dataclass(frozen=True)
class Abort:
    """A package ends the process on purpose, because of a library that it finds there."""

    attempt: Attempt
    because_of: LoadedObject
    message: str


@dataclass(frozen=True)
class Lack:
    """An import asks for a module or a name that is not there."""

    gap: Gap
    packages: tuple[Distribution, ...]
    """The one that asks, and the one that is asked, if that is installed."""


class HostState(ABC):
    """What the host program itself holds in a process."""

    @abstractmethod
    def fork(self) -> Self: ...


@dataclass(eq=False)
class Run:
    host: "Host"
    process: Process
    variables: ChangedVariables
    """As they stand after the imports; `process.machine.variables` has them as at the start."""
    requests: list[Request] = field(default_factory=list)
    attempts: list[Attempt] = field(default_factory=list)
    empty_searches: list[Attempt] = field(default_factory=list)
    """Searches for a library that found nothing. Only one that makes a request fail is among `attempts`."""
    aborts: list[Abort] = field(default_factory=list)
    variable_setters: dict[str, Importer] = field(default_factory=dict)
    mode: Mode = Mode.NOW
    imported: dict[Importer, bool] = field(default_factory=dict)
    """Each module that was imported, with whether it is surely there."""
    stubs: dict[Importer, Request] = field(default_factory=dict)
    """protobuf's generated modules that were surely imported, with no handler for its refusal."""
    unread_openers: dict[Distribution, None] = field(default_factory=dict)
    """The distributions that may have opened a library in a way that was not followed."""
    supplied: list[Attempt] = field(default_factory=list)
    """The loads that were taken for granted, because another would fail without them."""
    gaps: list[Gap] = field(default_factory=list)
    lacks: list[Lack] = field(default_factory=list)
    """Those of the gaps at which an import would stop."""
    absent: list[Request] = field(default_factory=list)
    """The modules that an application asks for, and that are not installed."""
    skimmed: set[str] = field(default_factory=set)
    """The packages that are too large to follow in full."""
    stands_for_all: bool = False
    """It stands for the whole environment, so what is wrong with any installed package concerns it."""
    launched_by: str | None = None
    """The family of the MPI launcher that was seen to start it."""
    entry: "Entry | None" = None
    """The application that it runs."""
    host_state: HostState | None = field(default=None, repr=False)
    answers: dict[object, object] = field(default_factory=dict, repr=False)
    """What has been worked out about it, by question. It takes no more loads after that."""
    _added_by: dict[LoadedObject, Attempt] = field(default_factory=dict)
    _reached_by: dict[LoadedObject, Attempt] = field(default_factory=dict)

    def fork(self) -> Self:
        return replace(
            self,
            process=self.process.fork(),
            variables=changed(self.variables, {}),
            requests=list(self.requests),
            attempts=list(self.attempts),
            empty_searches=list(self.empty_searches),
            aborts=list(self.aborts),
            variable_setters=dict(self.variable_setters),
            imported=dict(self.imported),
            stubs=dict(self.stubs),
            unread_openers=dict(self.unread_openers),
            supplied=list(self.supplied),
            gaps=list(self.gaps),
            lacks=list(self.lacks),
            absent=list(self.absent),
            skimmed=set(self.skimmed),
            host_state=self.host_state.fork() if self.host_state else None,
            answers={},
            _added_by=dict(self._added_by),
            _reached_by=dict(self._reached_by),
        )

    @property
    def environment(self) -> Environment:
        return self.host.environment

    def record(self, attempt: Attempt) -> Attempt:
        self.attempts.append(attempt)
        outcome = attempt.outcome
        self._added_by.update(dict.fromkeys(outcome.added, attempt))
        if outcome.root and not outcome.problems and attempt.request.certainty > Certainty.PLUGIN:
            for loaded in closure([outcome.root]):
                earlier = self._reached_by.get(loaded)
                if earlier is None or (attempt.is_certain and not earlier.is_certain):
                    self._reached_by[loaded] = attempt
        return attempt

    @property
    def objects(self) -> Sequence[LoadedObject]:
        return self.process.objects

    def has_loaded(self, binary: Binary) -> bool:
        return any(loaded.binary is binary for loaded in self.objects)

    def added_by(self, loaded: LoadedObject) -> Attempt:
        return self._added_by.get(loaded) or self.attempts[0]

    def is_from_the_start(self, loaded: LoadedObject) -> bool:
        """Mapped with the program. What a start-up hook opens comes as late as any import."""
        return self.added_by(loaded) is self.attempts[0]

    def reached_by(self, loaded: LoadedObject) -> Attempt:
        """The first load that certainly needs it, or else the first that may."""
        return self._reached_by.get(loaded) or self.added_by(loaded)

    def certainty_of_adding(self, loaded: LoadedObject) -> Certainty:
        """How surely the import that added it does so, be it only by a later load of its own."""
        added, reached = self.added_by(loaded), self.reached_by(loaded)
        return (
            max(added.certainty, reached.certainty) if reached.request == added.request else added.certainty
        )

    def owner(self, of: LoadedObject | Binary) -> Distribution:
        return self.environment.owner((of.binary if isinstance(of, LoadedObject) else of).path)

    def concerns(self, *distributions: Distribution) -> bool:
        paths = (*(module.path for module in self.imported), *(loaded.binary.path for loaded in self.objects))
        return self.stands_for_all or any(self.environment.owner(path) in distributions for path in paths)

    def package_of(self, loaded: LoadedObject) -> Distribution:
        """Whose import brought it: the owner of the file at the root of its load."""
        root = loaded.ancestry[0]
        importers = self.added_by(root).importers
        owner = self.owner(root)
        return self.environment.owner(importers[-1].path) if importers and owner.kind == "system" else owner

    def chain(self, loaded: LoadedObject) -> tuple[str, ...]:
        """From the import, through the file that Python opened, to this object."""
        root, *rest = loaded.ancestry
        attempt = self.added_by(root)
        opened = self.environment.short_name(root.opened_as)
        start = [] if attempt.request.is_library else [attempt.request.name]
        if attempt.request is START_UP and root.via is Via.PROGRAM:
            start = []
        return (*start, opened, *(link.requested_as for link in rest))

    def imports_of(self, attempts: Iterable[Attempt]) -> tuple[Request, ...]:
        """The requests behind these loads, in the order in which they were made."""
        wanted = {attempt.request for attempt in attempts}
        return tuple(request for request in dict.fromkeys(self.requests) if request in wanted)

    def imports_behind(self, module: Importer) -> tuple[Request, ...]:
        """The request for its package, or else all: it is not recorded which of the others brought it."""
        own = [request for request in self.requests if f"{module.name}.".startswith(f"{request.name}.")]
        return tuple(own[:1] or (request for request in self.requests if not request.is_library))

    @property
    def guessed(self) -> list[str]:
        """The files that a required import got only by the benefit of the doubt."""
        required = (a for a in self.supplied if a.request.certainty >= Certainty.REQUIRED)
        return [attempt.outcome.root.binary.path for attempt in required if attempt.outcome.root]

    def mapped_at_import(self) -> list[str]:
        return [loaded.binary.path for loaded in self.objects if not self.added_by(loaded).deferred]
