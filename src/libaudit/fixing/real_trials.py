"""`fix --execute`: seeks releases for the errors that no file shows, by really importing each candidate."""

import os
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from libaudit.audit.merge import Case
from libaudit.audit.session import Session
from libaudit.errors import TargetError
from libaudit.files.system import is_within
from libaudit.fixing import real_imports
from libaudit.fixing.completion import Unfit
from libaudit.fixing.edits import Edit, Move
from libaudit.fixing.indexes import Indexes
from libaudit.fixing.leads import Leads
from libaudit.fixing.states import Alarm, Key, State
from libaudit.fixing.tools import run_tool, uv_command
from libaudit.fixing.trials import Bench
from libaudit.observe.confirm import obstacle_to_running
from libaudit.observe.real_scan import scan_for_real
from libaudit.packages.distributions import Distribution
from libaudit.process.run import Run
from libaudit.results import Finding, Report, Severity
from libaudit.rules.drafts import Draft

_MOST_SUSPECTS = 5


def seen_errors(state: State, judged: Callable[[Report], Report]) -> list[Finding]:
    """Those of real imports. This executes the target's code."""
    session = state.sessions[0]
    if obstacle := obstacle_to_running(session.host, session.options):
        raise TargetError(f"--execute cannot run {state.environment().name}: {obstacle}")
    report = scan_for_real(session, state.audits[0], judged, real_imports.SECONDS, executes=True)
    return [f for f in report.findings if f.severity is Severity.ERROR and f.confirmed and f.imports]


def alarm_of(finding: Finding, session: Session) -> Alarm:
    imports = tuple(map(session.host.request_named, finding.imports))
    draft = Draft(
        finding.rule, finding.severity, finding.message, (), evidence=finding.evidence, imports=imports
    )
    return Alarm(Key(0, finding.fingerprint), [Case(draft, session.host.run(imports))], finding.fingerprint)


def suspects_of(goal: Alarm, state: State) -> list[Distribution]:
    """The wheels of the imports, and those with native code that they build on, as the state has them."""
    leads = Leads(goal)
    native = (package for package in leads.required if package in leads.environment.files_by_owner)
    keys = dict.fromkeys(package.key for package in (*leads.suspects, *native))
    found = map(state.environment().distribution, keys)
    return [package for package in found if package and package.kind == "wheel"][:_MOST_SUSPECTS]


@dataclass
class Rehearsal:
    """Imports with some wheels in front of the environment's own, which stay untouched."""

    base: State
    indexes: Indexes
    _folders: dict[str, str] = field(default_factory=dict)

    def can_stage(self, state: State) -> bool:
        return all(map(_installs_a_wheel, state.edits))

    def failure(self, goal: Alarm, state: State) -> str | None:
        """This executes the code of the target, and of the releases that the state's edits bring."""
        options, python = self.base.sessions[0].options, self.base.environment().interpreter.command
        assert python
        variables = options.variables()
        staged = self._side_by_side(goal, state, list(self._staged(state, python)))
        folders = [*staged, *filter(None, [variables.get("PYTHONPATH")])]
        variables = {**variables, "PYTHONPATH": os.pathsep.join(folders)}
        checks = real_imports.Checks([goal.cases[0].draft.imports], ())
        return next(iter(real_imports.failures(checks, python, variables, lambda _: None).values()), None)

    def _side_by_side(self, goal: Alarm, state: State, staged: list[str]) -> list[str]:
        """Wheels that link each other's libraries find them by relative paths, and so must share a folder."""
        moved = {edit.key for edit in state.edits if isinstance(edit, Move)}
        linked = _linked_wheels(state.sessions[0].host.run(goal.cases[0].draft.imports))
        if linked.isdisjoint(moved):
            return staged
        kept = filter(None, map(self.base.environment().distribution, sorted(linked - moved)))
        sources = {name: Path(package.base, name) for package in kept for name in package.files}
        for top in staged:
            sources |= {str(path.relative_to(top)): path for path in Path(top).rglob("*") if path.is_file()}
        folder = self.indexes.fetcher.new_folder()
        for name, source in sources.items():
            if is_within(link := os.path.normpath(os.path.join(folder, name)), folder):
                os.makedirs(os.path.dirname(link), exist_ok=True)
                with suppress(FileExistsError):
                    os.symlink(source, link)
        return [folder]

    def _staged(self, state: State, python: str) -> Iterator[str]:
        moves = [edit for edit in state.edits if isinstance(edit, Move)]
        for move in {move.place: move for move in moves}.values():
            if _installs_a_wheel(move):
                if move.pin not in self._folders:
                    fetcher = self.indexes.of(move.name)
                    folder = fetcher.new_folder()
                    options = ["--no-deps", "--no-build", "--python", python, "--target", folder]
                    words = ["pip", "install", *options, *fetcher.indexes, "--", move.pin]
                    run_tool(uv_command(words, fetcher), fetcher)
                    self._folders[move.pin] = folder
                yield self._folders[move.pin]


def _installs_a_wheel(edit: Edit) -> bool:
    return isinstance(edit, Move) and edit.kind == "wheel" and bool(edit.version)


def _linked_wheels(run: Run) -> set[str]:
    links = ((user, edge.target) for user in run.objects for edge in user.edges if edge.target)
    pairs = ({run.owner(user), run.owner(library)} for user, library in links)
    return {p.key for pair in pairs if len(pair) == 2 and all(p.kind == "wheel" for p in pair) for p in pair}


@dataclass(eq=False, kw_only=True)
class RealBench(Bench):
    rehearsal: Rehearsal

    def _check_goal(self, state: State) -> None:
        if self.rehearsal.failure(self.goal, state):
            raise Unfit("the import still fails")
