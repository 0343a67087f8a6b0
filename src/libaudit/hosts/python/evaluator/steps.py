"""All that Python code asks of its process, or does to it. Each docstring says what the answer is."""

from typing import NamedTuple

from libaudit.hosts.python.evaluator.values import Namespace, Value
from libaudit.hosts.python.modules import Module
from libaudit.loader.records import LoadedObject, Mode, SearchChange
from libaudit.results import GapKind


class Import(NamedTuple):
    """The module, or UNSET when there is none. Its packages have been imported. Raises what it raises."""

    name: str


class Absent(NamedTuple):
    """An application imports a module that does not exist."""

    name: str


class Stranded(NamedTuple):
    """A package's module imports a top-level one that does not exist, and has no handler for that."""

    path: str
    name: str


class Unbound(NamedTuple):
    """A module imports from another package what was not found there, and has no handler for that."""

    path: str
    holder: Namespace
    name: str


class Execute(NamedTuple):
    """Runs a module that was found by hand. Answers like Import."""

    module: Module


class Open(NamedTuple):
    """A Library, or the Attempt that failed."""

    request: str
    mode: Mode


class OpenUnknown(NamedTuple):
    """Some library is opened, whose name could not be computed."""


class Search(NamedTuple):
    """`ctypes.util.find_library`: the name that it gives, or None."""

    name: str


class Miss(NamedTuple):
    """Code has looked for a library's file and found none. Whether it is to count as there, or UNKNOWN."""

    path: str


class Lookup(NamedTuple):
    """`dlsym` in a library or, without one, in the global scope: None, or the Attempt that failed."""

    library: LoadedObject | None
    symbol: str


class GetState(NamedTuple):
    """The value of `sys.path` or of the dlopen flags, or the names in `os.environ`."""

    name: str


class SetState(NamedTuple):
    name: str
    value: Value


class GetVariable(NamedTuple):
    """Its value, UNSET or UNKNOWN."""

    name: str


class PutVariable(NamedTuple):
    name: str
    value: Value
    only_if_unset: bool = False


class GetModule(NamedTuple):
    """The entry of `sys.modules`, UNSET or UNKNOWN."""

    name: str


class PutModule(NamedTuple):
    name: str
    value: Value


class AddSearchFolder(NamedTuple):
    folder: str


class ChangeSearch(NamedTuple):
    change: SearchChange
    folder: str = ""
    flags: int = 0


class NoteGap(NamedTuple):
    kind: GapKind
    path: str
    reason: str


Step = (
    Import | Absent | Stranded | Unbound | Execute | Open | OpenUnknown | Search | Miss | Lookup | GetState
    | SetState | GetVariable | PutVariable | GetModule | PutModule | AddSearchFolder | ChangeSearch | NoteGap
)  # fmt: skip
