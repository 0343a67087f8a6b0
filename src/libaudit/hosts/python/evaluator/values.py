"""The values of a partial evaluation: Python's plain ones, these, and UNKNOWN for all the rest."""

import ast
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import PurePath
from typing import Any, Final

from packaging.version import Version

from libaudit.hosts.python.evaluator.bodies import InnerFunction
from libaudit.hosts.python.evaluator.source import Source, Statement
from libaudit.hosts.python.modules import Module
from libaudit.loader.records import LoadedObject
from libaudit.process.run import Attempt

Value = Any
Table = dict[Value, Value]
MAX_ITEMS = 2**14
MAX_TEXT = 2**20
"""Longer lists and strings become UNKNOWN, so that no source can make an evaluation grow without end."""
_MAX_ALTERNATIVES = 4


@dataclass(frozen=True, eq=False, slots=True)
class _Mark:
    name: str


UNKNOWN: Final = _Mark("unknown")
UNSET: Final = _Mark("unset")
"""Of a name or an attribute that surely does not exist."""


@dataclass(frozen=True, eq=False, slots=True)
class Maybe:
    """An item that may not be in its list."""

    item: Value


MORE: Final = Maybe(UNKNOWN)
"""Any number of further items. As a key, it says the same of a dictionary."""


@dataclass(frozen=True, eq=False, slots=True)
class Either:
    options: tuple[Value, ...]


@dataclass(unsafe_hash=True, slots=True)  # never changed, but a frozen one is slow to make
class Ref:
    """Something of the standard library or of a compiled module, by its dotted name."""

    name: str
    is_standard: bool = True


UNREAD_MODULE: Final = Ref("unread.module", is_standard=False)
"""The class of an object that was not followed, and that a module has put in its own place."""
FRAMEWORK_ERROR: Final = Ref("framework.error", is_standard=False)
"""What a framework's compiled code raises: one of its own classes, derived from `Exception`."""
LOADER: Final = Ref("importlib.loader")


class Release(str):
    """A `__version__` that may be of a class which compares by its numbers, as torch's does."""


class SetOf(list[Value]):
    """A set, in an order that is the same from run to run."""


class WithDefault(Table):
    """A `defaultdict`."""

    factory: Value = UNKNOWN


class Record(tuple[Value, ...]):
    """A tuple whose items also have names."""

    fields: tuple[str, ...] = ()


@dataclass(eq=False, slots=True)
class Namespace:
    """A module's globals. Statements that can load nothing wait until one of their names is read."""

    module: Module
    source: Source | None
    values: Table = field(default_factory=dict)
    is_standard: bool = False
    is_open: bool = False
    """It may have names that were not followed."""
    is_application: bool = False
    """It is the audited application's own code, all of which is followed."""
    stars: list[Value] = field(default_factory=list)
    writers: dict[str, list[Statement]] = field(default_factory=dict)
    waiting: dict[Statement, None] = field(default_factory=dict)
    """In the order of the source."""
    horizon: int = 0
    """The index of the statement that runs, since it must not see what comes after it."""
    caught_up: dict[str, int] = field(default_factory=dict)
    lazy_names: frozenset[str] = frozenset()
    """Those that its lazy imports bind."""
    lazy_modules: tuple[str, ...] = ()
    """The whole names in its `lazy import a.b`."""

    def has(self, name: str) -> bool:
        """Bound already, or by a statement that waits."""
        return name in self.values or name in self.writers


@dataclass(eq=False, slots=True)
class Member:
    """What `from module import name` binds, or a method's `def`. It is looked up only when it is used."""

    holder: "Namespace | Postponed | Deferred"
    name: str


@dataclass(eq=False, slots=True)
class Deferred:
    """A lazy import. It is made at every use, since each process that shares the module has to see it."""

    load: Callable[[Any], Value]
    """Takes the evaluator."""
    is_loading: bool = False


@dataclass(eq=False, slots=True)
class Postponed:
    """A method whose definition has yet to run."""

    node: InnerFunction
    frame: "Frame"
    earlier: Value
    """What its name meant before, which a decorator such as `size.setter` reads."""
    value: Value = UNSET


@dataclass(eq=False, slots=True)
class Frame:
    """Local variables; those of the module itself when `variables` is None."""

    namespace: Namespace
    statement: Statement
    variables: Table | None = None
    outer: "Frame | None" = None
    declared: dict[str, "Frame | None"] | None = None
    """Where each `global` or `nonlocal` name lives."""
    function: "Function | None" = None
    arguments: Sequence[Value] = ()
    caller: "Frame | None" = None
    on_yield: Callable[[Value], None] | None = None
    handling: "Raised | None" = None
    making: "Class | None" = None
    """For a class's body, whose names its methods do not see."""


@dataclass(eq=False, slots=True)
class Function:
    node: ast.FunctionDef | ast.Lambda
    frame: Frame
    defaults: Table | None
    """None until the first call, where they are all constants."""
    owner: "Class | None" = None
    attributes: Table = field(default_factory=dict)


@dataclass(eq=False, slots=True)
class Class:
    name: str
    frame: Frame
    ancestors: list[Value]
    """In the order of lookup."""
    attributes: Table = field(default_factory=dict)
    fields: list[str] = field(default_factory=list)
    """Those that are annotated, which a data class takes as arguments."""
    is_open: bool = False
    """A base or a metaclass that was not followed may give it more."""


@dataclass(eq=False, slots=True)
class Instance:
    of: Class | Ref
    attributes: Table = field(default_factory=dict)
    is_open: bool = False
    raised: "Raised | None" = None
    """For an exception, how it was first raised."""


@dataclass(frozen=True, eq=False, slots=True)
class Bound:
    """A callable with its first arguments: a method, or a `functools.partial`."""

    callee: Value
    arguments: tuple[Value, ...]
    keywords: Table = field(default_factory=dict)


@dataclass(frozen=True, eq=False, slots=True)
class Descriptor:
    kind: str
    """The name of what made it, such as `builtins.property`."""
    function: Value
    setter: Value = None


@dataclass(eq=False, slots=True)
class Lazy:
    """A generator. `produce` hands each item to its argument, and is run anew for each use."""

    produce: Callable[[Callable[[Value], None]], object]
    taken: int = 0
    is_manager: bool = False
    """Made by `contextlib.contextmanager`."""


@dataclass(eq=False, slots=True)
class Library:
    """What ctypes or cffi has opened."""

    loaded: LoadedObject | None
    """None where its symbols cannot be seen, and for the program itself."""
    is_program: bool = False
    declarations: list[Value] | None = None
    """cffi's, which say what is a function. None for ctypes."""
    is_chosen: bool = False
    """It was opened under a condition that is not decided."""
    attributes: Table = field(default_factory=dict)


class Raised(Exception):
    """An exception in the evaluated code."""

    def __init__(
        self, error: Instance, place: object, cause: Attempt | None = None, suspects: Iterable[Attempt] = ()
    ) -> None:
        self.error = error
        self.place = place
        """Where the first of its chain was raised."""
        self.cause = cause
        """The failed load that it stands for."""
        self.suspects = tuple(suspects)
        """Without a cause: the failed loads that were swallowed before it."""
        self.effects = 0
        """The process's count of them when a handler took it."""
        error.raised = self

    @property
    def is_native(self) -> bool:
        return bool(self.cause or self.suspects)

    def let_go(self) -> None:
        """Of the evaluator's own frames, which would otherwise live as long as the audit."""
        self.__traceback__ = self.__context__ = None


SCALARS = (str, int, float, bytes, type(None), PurePath, Version, range, slice, re.Pattern, re.Match)


def is_plain(value: Value) -> bool:
    """Whether it is known data all the way down, and small enough to compare or print."""
    if isinstance(value, SCALARS):
        return True
    pending, room = [value], MAX_ITEMS
    while pending and room > 0:
        item = pending.pop()
        if isinstance(item, (list, tuple, dict)):
            room -= len(item) + 1
            pending += [*item, *item.values()] if isinstance(item, dict) else item
        elif not isinstance(item, SCALARS):
            return False
        elif isinstance(item, (str, bytes)):
            room -= len(item) // 64
    return room > 0


def is_whole(items: Iterable[Value]) -> bool:
    """Whether it is known how many there are."""
    return not any(isinstance(item, Maybe) for item in items)


def is_opaque(value: Value) -> bool:
    return value is UNKNOWN or isinstance(value, (Either, Ref))


def bounded(value: Value) -> Value:
    if isinstance(value, (str, bytes)):
        return value if len(value) <= MAX_TEXT else UNKNOWN
    if isinstance(value, PurePath):
        return value if len(value.parts) <= 256 else UNKNOWN
    too_long = isinstance(value, (list, tuple)) and len(value) > MAX_ITEMS
    return UNKNOWN if too_long or (isinstance(value, int) and abs(value) > 2**128) else value


def are_same(one: Value, other: Value) -> bool:
    if one is other:
        return True
    return (
        type(one) is type(other) and (isinstance(one, Ref) or is_plain([one, other])) and bool(one == other)
    )


def either(values: Iterable[Value]) -> Value:
    """What is known of something that has one of these values."""
    options: list[Value] = []
    for value in values:
        for option in value.options if isinstance(value, Either) else [value]:
            if option is not UNSET and not any(are_same(option, known) for known in options):
                options.append(option)
    if len(options) <= 1:
        return options[0] if options else UNSET
    # A number that differs is mostly a counter, which further rounds would change again.
    is_vague = any(option is UNKNOWN or type(option) in (int, float) for option in options)
    return UNKNOWN if is_vague or len(options) > _MAX_ALTERNATIVES else Either(tuple(options))


def record(**items: Value) -> Record:
    made = Record(items.values())
    made.fields = tuple(items)
    return made


def path_text(value: Value) -> str | None:
    if isinstance(value, bytes):
        value = value.decode("utf-8", "surrogateescape")
    return str(value) if isinstance(value, (str, PurePath)) and "\0" not in str(value) else None
