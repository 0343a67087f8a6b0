"""The state of an evaluation, and the operations through which its parts call each other."""

import ast
import builtins
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

from libaudit.binaries.records import Binary
from libaudit.hosts.python.evaluator.source import Statement
from libaudit.hosts.python.evaluator.steps import NoteGap, Step
from libaudit.hosts.python.evaluator.values import (
    FRAMEWORK_ERROR,
    UNKNOWN,
    UNSET,
    Class,
    Either,
    Frame,
    Function,
    Instance,
    Namespace,
    Raised,
    Ref,
    Table,
    Value,
)
from libaudit.hosts.python.modules import Module
from libaudit.hosts.python.text.outline import ImportStatement
from libaudit.packages.environment import Environment
from libaudit.process.run import Attempt
from libaudit.results import GapKind

_STANDARD_ERRORS = {"importlib.metadata.PackageNotFoundError": ModuleNotFoundError, "os.error": OSError}


class Exit(NamedTuple):
    """A `return`, `break` or `continue` on its way out."""

    kind: type[ast.stmt]
    value: Value = None
    sure: bool = True
    """False when it may have happened: what follows then runs, as unsure."""


Flow = Exit | None


class OutOfSteps(Exception):
    pass


class Guard(NamedTuple):
    """A `try` that is open."""

    catches: Callable[[Instance], ast.ExceptHandler | bool]
    frame: Frame


@dataclass(slots=True)
class Demand:
    """A name that a module's hook is being asked for."""

    namespace: Namespace
    name: str
    depth: int
    """How many modules were running."""
    has_unknown_import: bool = False


class Process(Protocol):
    """The Python process that the evaluated code runs in."""

    effects: int
    """Counts the steps that have changed it."""

    def ask(self, step: Step, sure: bool) -> Value: ...

    def failures_around(self, *namespaces: Namespace) -> list[Attempt]:
        """The failed loads that these modules' distributions have made or met."""

    def note_plain_error(self, place: object) -> None: ...

    def survives(self, raised: Raised) -> bool:
        """Whether it records an exception that nothing catches, and has the module go on."""

    def has_loaded(self, binary: Binary) -> bool: ...

    def has_broken_extension(self, package: Module) -> bool:
        """Whether it has one, not yet imported, that would not load now."""


@dataclass
class Memory:
    """What is learnt about the source, and so holds for every process that shares its modules."""

    may_act: dict[Statement, bool] = field(default_factory=dict)
    may_open: dict[Statement, bool] = field(default_factory=dict)
    open_choices: set[Either] = field(default_factory=set)
    """Those that are being looked into. One may name itself, through a package's `import *`."""
    quiet_calls: Counter[object] = field(default_factory=Counter)
    """By function: how often it was followed without any effect. Negative once it has had one."""
    spent: Counter[str] = field(default_factory=Counter)
    """By top-level package: the steps taken in modules that open no library and have met no failure."""
    allowed: dict[str, int] = field(default_factory=dict)
    """For each package that has outgrown the usual steps: how many it gets before it is skimmed."""
    cut_short: set[str] = field(default_factory=set)
    """The packages that are skimmed although one of their extensions is broken."""
    near_failure: set[str] = field(default_factory=set)
    """The modules that were followed in full because a load had failed."""
    watched: frozenset[str] = frozenset()
    """Followed in full whatever happens, so that a misreading of them shows without that failure too."""
    doubted: set[object] = field(default_factory=set)
    """The places whose exception is known to have another cause than a failed load."""
    hooked: set[str] = field(default_factory=set)
    """The top-level packages that install an import hook."""
    refused: set[tuple[Namespace, str]] = field(default_factory=set)
    """The names that a module's hook was seen to refuse, whether that was believed or not."""
    stand_ins: dict[Instance, Namespace] = field(default_factory=dict)
    """The objects that have taken a module's place in `sys.modules`, each with that module."""


class Evaluator(ABC):
    frame: Frame
    """The innermost."""

    def __init__(
        self, environment: Environment, process: Process, memory: Memory, added_names: Table
    ) -> None:
        self.added_names = added_names
        """What code has put into `sys` and `builtins`."""
        self.environment = environment
        self.process = process
        self.memory = memory
        self.sure = True
        """Whether the code that runs does so whenever its module does."""
        self.is_brief = False
        """Whether only those calls are followed that plainly import or load."""
        self.steps_left = 0
        self.depth = 0
        self.line = 1
        self.guards: list[Guard] = []
        self.is_sheltered = False
        """Within a package's context manager around imports, which may be there to make them optional."""
        self.importing: list[Namespace] = []
        self.demands: list[Demand] = []
        self.journal: list[tuple[Value, Value, Value]] | None = None
        """Inside a branch that may not be taken: each changed table or list, with what it held."""
        self.last_error: Value = UNKNOWN
        """Windows' own."""
        self.application_functions: list[Function] = []
        self.left_application_at: tuple[str, int] | None = None
        self.is_after_start = False
        """The application has started, and its functions are being tried one by one."""

    @abstractmethod
    def value(self, node: ast.expr, frame: Frame) -> Value: ...

    @abstractmethod
    def run(self, body: Sequence[ast.stmt], frame: Frame) -> Flow: ...

    @abstractmethod
    def assign(self, target: ast.expr, value: Value, frame: Frame) -> None: ...

    @abstractmethod
    def call(
        self, callee: Value, arguments: Sequence[Value] = (), keywords: Table | None = None
    ) -> Value: ...

    @abstractmethod
    def lookup(self, holder: Value, name: str) -> Value:
        """An attribute, or UNSET."""

    @abstractmethod
    def run_import(self, statement: ImportStatement, frame: Frame, has_keyword: bool = False) -> None:
        """The keyword is `lazy`."""

    def ask(self, step: Step) -> Value:
        return self.process.ask(step, self.sure)

    def store(self, table: Table, key: Value, value: Value) -> None:
        """UNSET removes the key."""
        if self.journal is not None:
            self.journal.append((table, key, table.get(key, UNSET)))
        if value is UNSET:
            table.pop(key, None)
        else:
            table[key] = value

    def changing(self, items: list[Value]) -> list[Value]:
        """To be called before a list changes."""
        if self.journal is not None:
            self.journal.append((items, None, items.copy()))
        return items

    @contextmanager
    def out_of_turn(self) -> Iterator[None]:
        """For a module's own code, which runs the same whichever branch has come to need it."""
        outer = self.sure, self.journal, self.line, getattr(self, "frame", None)
        self.sure, self.journal = True, None
        try:
            yield
        finally:
            self.sure, self.journal, self.line, frame = outer
            if frame:
                self.frame = frame

    @contextmanager
    def followed(self, briefly: bool) -> Iterator[None]:
        was_brief, self.is_brief = self.is_brief, briefly
        try:
            yield
        finally:
            self.is_brief = was_brief

    def gap(self, kind: GapKind, reason: str) -> None:
        if not self.frame.namespace.is_standard:
            self.ask(NoteGap(kind, self.frame.namespace.module.path, f"line {self.place[1]}: {reason}"))

    @property
    def place(self) -> tuple[str, int]:
        return self.frame.namespace.module.path, self.frame.statement.line + self.line - 1

    @property
    def place_in_application(self) -> tuple[str, int] | None:
        frame = getattr(self, "frame", None)
        return self.place if frame and frame.namespace.is_application else self.left_application_at

    @property
    def demand(self) -> Demand | None:
        """That whose hook is running, unless it has come to run another module."""
        return self.demands[-1] if self.demands and self.demands[-1].depth == len(self.importing) else None

    def original_of(self, value: Value) -> Namespace | None:
        return self.memory.stand_ins.get(value) if type(value) is Instance else None

    def suspects(self) -> list[Attempt]:
        return self.process.failures_around(self.frame.namespace, *self.importing[-1:])

    def is_wary(self) -> bool:
        """A missing name may follow from a failed load. The run that tests this has to look for it too."""
        name = self.frame.namespace.module.name
        if is_near := bool(self.suspects()):
            self.memory.near_failure.add(name)
        return is_near or name in self.memory.watched

    @property
    def is_in_a_bystander(self) -> bool:
        """Another package's code has been called, which has met no failed load itself."""
        here = self.frame.namespace
        is_foreign = any(n.module.lineage[0] is not here.module.lineage[0] for n in self.importing[-1:])
        return is_foreign and not self.process.failures_around(here)

    def raised(self, error: Instance, cause: Attempt | None = None) -> Raised:
        """Without a cause of its own it has that of the exception which it repeats or replaces."""
        earlier = error.raised or self._replaced()
        if earlier and not cause:
            return Raised(error, earlier.place, earlier.cause, earlier.suspects)
        place = self.frame.statement, self.line
        return Raised(error, place, cause, () if cause or place in self.memory.doubted else self.suspects())

    def _replaced(self) -> Raised | None:
        """A handler of a plain error that has tried loads of its own may be raising because of those."""
        handled = self.frame.handling
        return handled if handled and (handled.is_native or handled.effects == self.process.effects) else None

    def error(
        self, kind: str | Ref, message: Value = UNKNOWN, cause: Attempt | None = None, **more: Value
    ) -> Raised:
        made = kind if isinstance(kind, Ref) else Ref(kind if "." in kind else f"builtins.{kind}")
        return self.raised(Instance(made, {"args": (message,), "msg": message, **more}, is_open=True), cause)

    def stumble(self, kind: str, message: Value = UNKNOWN, after_failure: bool = False) -> Value:
        """An error that Python raises by itself. Unless the code expects it, it is likelier a misreading.

        With `after_failure` it is also believed as the consequence of a load that failed.
        """
        raised = self.error(kind, message)
        if self.is_expected_in(self.frame, raised.error) or (after_failure and raised.is_native):
            raise raised
        self.process.note_plain_error(raised.place)
        return UNKNOWN

    def is_expected_in(self, frame: Frame, error: Instance) -> bool:
        """Whether a handler of that very frame would catch it."""
        return any(guard.frame is frame and guard.catches(error) for guard in self.guards)

    def handler_of(self, error: Instance, outermost: int = 0) -> ast.ExceptHandler | bool:
        """What would catch it, if it were raised now."""
        guards = reversed(self.guards[outermost:])
        return next(filter(None, (guard.catches(error) for guard in guards)), False)

    def would_stop(self, error: Instance) -> bool:
        """Whether it would be caught, by a handler that raises nothing in turn."""
        handler = self.handler_of(error)
        if isinstance(handler, bool):
            return handler
        return not any(isinstance(node, ast.Raise) for node in ast.walk(handler))


def ancestors_of(kind: Value) -> list[Value]:
    return [kind, *kind.ancestors] if isinstance(kind, Class) else [kind]


def real_class(kind: Value) -> type | None:
    """The built-in class that a reference stands for."""
    if not isinstance(kind, Ref):
        return None
    found = getattr(builtins, kind.name[9:], None) if kind.name.startswith("builtins.") else None
    return found if isinstance(found, type) else _STANDARD_ERRORS.get(kind.name)


def is_subclass(kind: Value, other: Value) -> bool | None:
    """None when it cannot be told."""
    if isinstance(other, tuple):
        answers = [is_subclass(kind, member) for member in other]
        return True if True in answers else None if None in answers else False
    if not isinstance(other, (Class, Ref)):
        return None
    ancestors, wanted = ancestors_of(kind), real_class(other)
    if kind is FRAMEWORK_ERROR:
        return issubclass(Exception, wanted) if wanted else None
    if other in ancestors or wanted is object:
        return True
    if wanted and any(issubclass(real, wanted) for real in map(real_class, ancestors) if real):
        return True
    is_foreign = any(not isinstance(a, Class) and real_class(a) is None for a in ancestors)
    return None if is_foreign or (isinstance(other, Ref) and not other.is_standard) else False
