"""What a simulated Python remembers: its own state, and the recordings that processes share."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

from libaudit.hosts.python.evaluator.state import Memory
from libaudit.hosts.python.evaluator.steps import Step
from libaudit.hosts.python.evaluator.values import Raised, Table, Value
from libaudit.hosts.python.modules import Module
from libaudit.loader.records import Problem
from libaudit.packages.distributions import Distribution
from libaudit.process.run import Attempt, Caught, HostState, Run

Taken = tuple[Step, bool, Caught, object]
"""With whether it is sure, and as much of its answer as the module's further course may depend on."""


@dataclass(eq=False)
class Recording:
    """One evaluation of a module. It holds for any process that gives the same answers."""

    value: Value
    steps: list[Taken] = field(default_factory=list)
    raised: Raised | None = None
    reads_state: bool = False
    """Whether variables and `sys.path` are likely to decide what it loads."""


@dataclass(eq=False)
class World:
    """Modules' globals, which refer to each other and so are shared or made anew together."""

    is_shared: bool
    grants_all: bool = False
    """Every load succeeds, to show what would go wrong even so."""
    grants_unseen: bool = False
    """Those succeed that could on the real machine, where it cannot be seen."""
    recordings: dict[Module, Recording] = field(default_factory=dict)
    added_names: Table = field(default_factory=dict)
    memory: Memory = field(default_factory=Memory)

    def grants(self, problems: Iterable[Problem]) -> bool:
        return self.grants_all or (self.grants_unseen and not any(problem.certain for problem in problems))


class Setback(NamedTuple):
    """A failed load that a distribution's code may yet react to."""

    attempt: Attempt
    witnesses: frozenset[str]
    """The modules that were being imported."""
    modules_before: int


@dataclass(eq=False)
class PythonState(HostState):
    world: World
    origin: Run
    path: tuple[Value, ...]
    actions: list[Callable[[Run], bool]] = field(default_factory=list)
    """All that was asked since `origin`, so that it can be asked again in another world."""
    modules: dict[str, Value] = field(default_factory=dict)
    files: dict[str, Module] = field(default_factory=dict)
    vague_variables: set[str] = field(default_factory=set)
    setbacks: dict[Distribution, tuple[Setback, ...]] = field(default_factory=dict)
    plain_errors: set[object] = field(default_factory=set)
    """The places of exceptions that nothing caught and no failed load explains."""

    def fork(self) -> Self:
        held = {
            name: value.copy() for name, value in vars(self).items() if isinstance(value, list | dict | set)
        }
        return replace(self, **held)  # type: ignore[arg-type]


def state_of(run: Run) -> PythonState:
    assert isinstance(run.host_state, PythonState)
    return run.host_state
