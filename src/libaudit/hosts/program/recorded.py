"""A program whose loads are known from a real run, so that a remedy can be tried against all of them."""

import itertools
import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

from libaudit.hosts.program import calls
from libaudit.hosts.program.host import ProgramHost
from libaudit.loader.records import Machine, Mode, Program
from libaudit.packages.environment import Environment
from libaudit.platforms import Assumptions, Variables, changed
from libaudit.process.run import Attempt, Certainty, Request, Run

_SEARCH = "LD_LIBRARY_PATH"


@dataclass(eq=False)
class Opening:
    """One call of `dlopen`."""

    name: str
    mode: Mode
    caller: str | None
    seen: Attempt | None = None
    """None where it only made a loaded file global."""


class RecordedHost(ProgramHost):
    def __init__(
        self,
        environment: Environment,
        variables: Mapping[str, str],
        assumptions: Assumptions,
        executable: str | None,
        program: Program,
        search_path: Sequence[str] | None,
    ) -> None:
        """`search_path` is LD_LIBRARY_PATH as the loader saw it, after any wrapper script."""
        super().__init__(environment, variables, assumptions, executable, program)
        self.openings: list[Opening] = []
        self.failed_call: tuple[str, str] | None = None
        """The file whose call of an undefined function ended the process, and that function."""
        self._search_path = search_path

    def machine(self, changes: Variables) -> Machine:
        machine = super().machine(changes)
        if self._search_path is None:
            return machine
        seen, given = self._search_path, self._folders(self.variables.get(_SEARCH))
        start = next((place for place, folder in enumerate(seen) if folder in given), len(seen))
        is_replaced = bool(given) and start == len(seen)
        now = [] if is_replaced else self._folders(machine.variables.get(_SEARCH))
        folders = [*seen[:start], *now, *(folder for folder in seen[start:] if folder not in given)]
        path = ":".join(dict.fromkeys(folders))
        return replace(machine, variables=changed(machine.variables, {_SEARCH: path}))

    def _folders(self, setting: str | None) -> list[str]:
        folders = (setting or "").split(":")
        return [
            os.path.normpath(folder)
            for folder in folders
            if folder and self.environment.files.is_folder(folder)
        ]

    def run(self, requests: Iterable[Request], changes: Variables | None = None) -> Run:
        """All that it was seen to open, with these requests in this order where a user has the choice."""
        run = self.start(changes)
        for opening in () if run.attempts[0].fatal else self._in_order(list(requests)):
            caller = next((loaded for loaded in run.objects if loaded.binary.path == opening.caller), None)
            outcome = run.process.open(opening.name, opening.mode, caller)
            if seen := opening.seen:
                # What loaded for real and no longer does is as bad as the failure that was seen.
                fatal = bool(outcome.problems) and (seen.fatal or not seen.outcome.problems)
                run.requests += [] if seen.request in run.requests else [seen.request]
                run.record(Attempt(seen.request, outcome, seen.certainty, fatal=fatal))
        self.make_first_calls(run)
        return run

    def _in_order(self, requests: list[Request]) -> list[Opening]:
        openings = list(self.openings)
        firsts = {o.seen.request: o for o in reversed(openings) if o.seen}
        for request, follower in reversed(list(itertools.pairwise(r for r in requests if r in firsts))):
            moved, later = firsts[request], firsts[follower]
            # What another part of the program opens, as a launcher does, comes before any code of the user's.
            is_free = moved.caller == later.caller and not self.is_own(follower)
            if is_free and openings.index(moved) > openings.index(later):
                openings.remove(moved)
                openings.insert(openings.index(later), moved)
        return openings

    def is_own(self, request: Request) -> bool:
        """A part of the program itself, or of a package that it requires."""
        owner, program = map(self.environment.owner, (request.name, self.executable or ""))
        return owner is program or owner.key in program.required_names()

    def make_first_calls(self, run: Run) -> None:
        path, function = self.failed_call or ("", "")
        # With another search path the same call comes from the same file.
        for loaded in [loaded for loaded in run.objects if loaded.binary.path == path]:
            if function in calls.unbound_functions(run, loaded):
                calls.record_call(run, loaded, [function], Certainty.NAMED)

    def reproducer(self, requests: Sequence[Request], then_run: str, variables: Variables) -> str | None:
        return None  # the user has just run it
