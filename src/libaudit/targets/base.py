"""The interface of a kind of target."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Protocol

from libaudit.errors import TargetError, UsageError
from libaudit.packages.environment import Environment
from libaudit.platforms import Assumptions, Variables
from libaudit.process.entry import Entry
from libaudit.process.host import Progress
from libaudit.results import Gap, GapKind
from libaudit.targets.selection import Selection
from libaudit.wording import listed

if TYPE_CHECKING:
    from libaudit.fetching.base import Fetcher
    from libaudit.files.archives.scratch import Scratch


@dataclass(frozen=True)
class Wanted:
    """What the user named."""

    paths: Sequence[str]
    root: str | None
    overrides: Variables
    progress: Progress
    scratch: Callable[[], "Scratch"]
    """A folder that lasts as long as the audit."""
    selection: Selection = field(default_factory=Selection)
    assumptions: Assumptions = field(default_factory=Assumptions)
    activates_conda: bool = True

    def fetcher(self) -> "Fetcher":
        from libaudit.fetching.base import Fetcher

        return Fetcher(self.scratch(), self.progress, self.selection.offline, self.selection.no_cache)

    @property
    def path(self) -> str | None:
        if len(self.paths) > 1:
            raise UsageError(
                f"give one environment at a time, not {len(self.paths)}; only wheels can be added to it"
            )
        if "" in self.paths:
            raise TargetError("'' does not exist")
        return self.paths[0] if self.paths else None


@dataclass(frozen=True)
class Other:
    """A further environment in the same root, opened only if it is audited."""

    name: str
    target: str
    """What to give to audit it alone."""
    open: Callable[[], Environment]


@dataclass(frozen=True)
class Subject:
    """An open target."""

    environment: Environment
    variables: Mapping[str, str]
    others: Sequence[Other] = ()
    before: Environment | None = None
    """As it is without the additions."""
    additions: str = ""
    """What is audited as if it were installed."""
    reported_as: tuple[str, str] | None = None
    """The path and the kind, where the environment's own are made up."""
    fetcher: "Fetcher | None" = None
    """With the settings of the project, where its packages were fetched."""
    entries: Sequence[Entry] = ()
    """The applications that are audited in it."""
    activated: Mapping[str, str] = field(default_factory=dict)
    """Those of the variables that come from activating the environment."""


class TargetKind(Protocol):
    def accepts(self, wanted: Wanted) -> bool: ...

    def open_target(self, wanted: Wanted) -> Subject:
        """Raises TargetError or UsageError."""


def not_audited(reason: str) -> Gap:
    """For a whole environment or image."""
    return Gap(GapKind.PATH, None, None, reason)


def left_out(what: str, others: Sequence[Other]) -> str:
    names = listed((other.name for other in others), 20)
    return f"{what} were not audited: {names}; pick one with the target {others[0].target}"
