"""The interface of a host: the program that loads libraries, and what its users ask of it."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence

from libaudit.binaries.records import Binary
from libaudit.errors import UsageError
from libaudit.loader.process import Process
from libaudit.loader.records import Machine, Program
from libaudit.loader.start import start_process
from libaudit.packages.distributions import Distribution
from libaudit.packages.environment import Environment
from libaudit.platforms import Assumptions, Variables, changed
from libaudit.process.contenders import Contender, Profile
from libaudit.process.entry import Entry
from libaudit.process.other_system import other_system
from libaudit.process.run import START_UP, Attempt, Request, Run

Progress = Callable[[str], None]


class Host(ABC):
    """Runs scenarios against one environment, sharing all that they have in common."""

    name = "Python"
    """The program, as a headline calls it."""
    verb = "import"
    """What its users do to bring a library in."""

    def __init__(
        self,
        environment: Environment,
        program: Program,
        variables: Mapping[str, str],
        assumptions: Assumptions,
    ) -> None:
        self.environment = environment
        self.variables = variables
        self._program = program
        self._assumptions = assumptions
        self._started: dict[frozenset[tuple[str, str | None]], Run] = {}

    def machine(self, changes: Variables) -> Machine:
        environment = self.environment
        return Machine(
            environment.store,
            environment.platform,
            environment.has_system,
            environment.interpreter.executable,
            changed(self.variables, changes),
            environment.files.working_folder,
            self._assumptions,
            self._program,
            other_system(environment, self._assumptions.system),
        )

    def start(self, changes: Variables | None = None) -> Run:
        """A fresh process, with some variables changed."""
        key = frozenset((changes or {}).items())
        if key not in self._started:
            self._started[key] = self.adopt(start_process(self.machine(changes or {})))
        return self._started[key].fork()

    def adopt(self, process: Process) -> Run:
        """The record of a process that has only just started."""
        run = Run(self, process, changed(process.machine.variables, {}))
        run.record(
            Attempt(START_UP, process.started, START_UP.certainty, fatal=bool(process.started.problems))
        )
        return run

    def run(self, requests: Iterable[Request], changes: Variables | None = None) -> Run:
        """Carries on after a failed request, so that one audit shows every fault."""
        run = self.start(changes)
        for request in requests:
            self.perform(run, request)
        self.make_first_calls(run)
        return run

    def launch(self, entry: Entry) -> Run:
        """The process of an application, which goes on after each failure."""
        raise UsageError(f"{entry.name} needs a Python environment, and {self.environment.name} is none")

    def own_entry(self) -> Entry | None:
        """The application that the target is, if it is one."""
        return None

    def own_requests(self) -> list[Request] | None:
        """What the target does by itself, where it stands for one process and not for an environment."""
        return self.requests_for_file(self.environment.path) if self.environment.kind == "library" else None

    def usual_request(self, request: Request) -> Request:
        """What a person would ask for to get the same."""
        return request

    def expect(self, requests: Sequence[Request]) -> None:  # noqa: B027 - most hosts have nothing to prepare
        """They will be made next. This changes no result."""

    @abstractmethod
    def perform(self, run: Run, request: Request) -> bool:
        """Whether it works."""

    @abstractmethod
    def make_first_calls(self, run: Run) -> None:
        """Loads what the libraries open when the program starts to use them."""

    @abstractmethod
    def request_named(self, name: str) -> Request:
        """What a name after `--import` means. Raises UsageError."""

    @abstractmethod
    def requests_for_file(self, path: str) -> list[Request]:
        """Loads a library as its own package would."""

    @abstractmethod
    def path_of(self, module: str) -> str | None:
        """The file or folder of a module."""

    @abstractmethod
    def modules_of(self, distribution: Distribution) -> list[Binary]:
        """Its native files that can be imported."""

    @abstractmethod
    def survey(self, progress: Progress) -> list[Profile]:
        """Simulates each distribution alone."""

    @abstractmethod
    def bring_together(self, groups: Iterable[Sequence[Contender]]) -> Iterable[Run]:
        """For each group, a process that loads its members in that order, as a user's program would."""

    @abstractmethod
    def reproducer(self, requests: Sequence[Request], then_run: str, variables: Variables) -> str | None:
        """A command that makes these requests for real, if there is one."""
