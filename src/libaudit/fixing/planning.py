"""From a target to a plan. Nothing is changed, and the target's code runs only for `--execute`."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace

from libaudit.audit.options import Options
from libaudit.audit.session import open_session
from libaudit.errors import TargetError, UsageError
from libaudit.fetching.base import Fetcher
from libaudit.files.archives.scratch import scratch_space
from libaudit.fixing import journal, projects
from libaudit.fixing.catalogues import Catalogue
from libaudit.fixing.completion import Completion
from libaudit.fixing.indexes import Indexes
from libaudit.fixing.projects import Project, Relock, Rewrite
from libaudit.fixing.real_trials import Rehearsal, alarm_of, seen_errors
from libaudit.fixing.search import Search
from libaudit.fixing.states import AuditsOf, Key, State
from libaudit.fixing.steps import steps_of, wishes_of
from libaudit.fixing.trials import Budget
from libaudit.packages.environment import Environment
from libaudit.packages.managers import project_of
from libaudit.plans import FileChange, Plan, Unfixed
from libaudit.results import Finding, Report, Severity
from libaudit.targets.locks import lock_file_of

_KINDS = ("venv", "conda", "interpreter", "folder")


@dataclass(frozen=True)
class Task:
    """What the user asked for."""

    paths: Sequence[str]
    named: str | None
    """The target as it was given, which may be a project that `paths` has the environment of."""
    options: Options
    audits_of: AuditsOf
    judged: Callable[[Report], Report]
    """Leaves out what the configuration accepts."""
    one_process: bool
    budget: int
    project: str | None
    uses_project: bool
    executes: bool


@dataclass(frozen=True)
class Opened:
    state: State
    lock_file: str | None
    """The target, where it is a file and not an environment."""

    @property
    def base(self) -> str:
        """Where its journal is kept."""
        environment = self.state.environment()
        folder = os.path.dirname(self.lock_file) if self.lock_file else environment.interpreter.prefix
        return os.path.realpath(folder or environment.path)


@dataclass(frozen=True)
class Planned:
    plan: Plan
    opened: Opened
    final: State
    indexes: Indexes
    rewrites: Sequence[Rewrite] = ()
    relocks: Sequence[Relock] = ()
    orphans: Sequence[str] = ()


@contextmanager
def open_for_fixing(task: Task) -> Iterator[Opened]:
    with ExitStack() as stack:
        sessions = [
            stack.enter_context(open_session(task.paths, options, task.one_process))
            for options in _of_each_platform(task.paths, task.options)
        ]
        environment = sessions[0].host.environment
        if environment.kind not in _KINDS or environment.bundle or sessions[0].subject.before:
            raise UsageError(
                f"fix works on an environment, a project or a lock file, and {environment.name} is none"
            )
        yield Opened(State(sessions, task.audits_of), environment.locked_by or None)


def _of_each_platform(paths: Sequence[str], options: Options) -> list[Options]:
    """Without --platform, all that a lock names, since a change to it reaches them all."""
    platforms, path = options.selection.platforms, lock_file_of(paths, options.selection)
    if path and not platforms and options.root is None:
        from libaudit.targets.locks.formats import read_source

        platforms = tuple(read_source(os.path.abspath(path), options.selection).platforms)
    selections = (replace(options.selection, platforms=(platform,)) for platform in platforms)
    return [replace(options, selection=selection) for selection in selections] or [options]


@contextmanager
def planned(task: Task, opened: Opened) -> Iterator[Planned]:
    """The candidates' files can be read for as long as the block lasts."""
    base, options = opened.state, task.options
    journal.refuse_unfinished(opened.base)
    reports = _reports(task, base)
    findings = _alarming(reports)
    seen = (
        [f for f in seen_errors(base, task.judged) if f.fingerprint not in findings] if task.executes else []
    )
    findings = {finding.fingerprint: finding for finding in seen} | findings
    plan = Plan(reports[0].target, tuple(findings.values()), (), (), budget=task.budget)
    folder = _project_folder(task, opened)
    with scratch_space() as scratch:
        selection = options.selection
        fetcher = Fetcher(scratch, options.progress, selection.offline, selection.no_cache, folder)
        if not findings:
            yield Planned(plan, opened, base, Indexes(fetcher))
            return
        reader = projects.Reader([session.host.environment for session in base.sessions], fetcher)
        project = reader.of_file(opened.lock_file) if opened.lock_file else reader.of_environment(folder)
        indexes, budget = reader.indexes_of(project), Budget(task.budget, options.progress)
        completion = Completion(Catalogue(indexes, options.assumptions.glibc), indexes, project.pins())
        goals = [key for key, alarm in base.alarms.items() if alarm.reported_as in findings]
        supplied = [key for key, finding in findings.items() if (s := finding.system_install) and s.packages]
        search = Search(base, completion, budget, opened.lock_file is None, supplied)
        real_goals = [alarm_of(finding, base.sessions[0]) for finding in seen]
        final, rehearsal = search.run(goals), Rehearsal(base, indexes)
        if task.executes:
            final = search.run_for_real(search.rehearse(final, rehearsal), real_goals, rehearsal)
        else:
            final = search.foresee(final)
        goals += (goal.key for goal in real_goals)
        wishes = wishes_of(search.cures, base)
        rewrites, relocks = list(project.rewrites(wishes)), list(project.relocks(wishes))
        left = {key: base.alarms[key].reported_as for key in goals if key in final.alarms}
        steps = steps_of(search.cures, base, completion.pins, opened.lock_file is None)
        plan = replace(
            plan,
            steps=tuple(
                replace(s, resolves=tuple(f for f in s.resolves if f not in left.values())) for s in steps
            ),
            unfixed=tuple(
                Unfixed(f, _tried(search, left, f)) for f in plan.findings if f.fingerprint in left.values()
            ),
            files=(
                *(FileChange(r.path, r.diff) for r in rewrites),
                *(FileChange(r.path, "") for r in relocks),
            ),
            limits=tuple(_limits(search, project if wishes else Project(), reports)),
            simulations=budget.used,
            uncovered=_uncovered(task, base, final),
        )
        yield Planned(plan, opened, final, indexes, rewrites, relocks, project.orphans if wishes else ())


def _reports(task: Task, state: State) -> list[Report]:
    return [task.judged(s.report(audits)) for s, audits in zip(state.sessions, state.audits, strict=True)]


def _uncovered(task: Task, base: State, final: State) -> tuple[Finding, ...]:
    new = {alarm.reported_as for key, alarm in final.alarms.items() if key not in base.alarms}
    findings = _alarming(_reports(task, final)) if new else {}
    return tuple(finding for fingerprint, finding in findings.items() if fingerprint in new)


def _alarming(reports: Sequence[Report]) -> dict[str, Finding]:
    """By fingerprint, the worst first."""
    found: dict[str, Finding] = {}
    for finding in sorted((f for report in reports for f in report.findings), key=lambda f: -f.severity.rank):
        if finding.severity is not Severity.NOTE:
            found.setdefault(finding.fingerprint, finding)
    return found


def _tried(search: Search, left: dict[Key, str], finding: Finding) -> tuple[str, ...]:
    keys = (key for key in left if left[key] == finding.fingerprint)
    return tuple(dict.fromkeys(text for key in keys for text in search.tried.get(key, ())))


def _limits(search: Search, project: Project, reports: Sequence[Report]) -> Iterator[str]:
    for imports, reason in search.still_failing.items():
        yield f"`{imports}` will still fail: {reason}"
    if search.failure:
        yield f"a better plan may exist, since not all packages could be fetched: {search.failure}"
    for path in project.orphans:
        yield f"{path} cannot be edited, and the file that it was made from is not beside it"
    if any(report.gaps for report in reports):
        yield "the audit has gaps, which `libaudit scan` lists"


def _project_folder(task: Task, opened: Opened) -> str | None:
    if opened.lock_file:
        return os.path.dirname(opened.lock_file)
    if task.project is not None and not projects.is_project(task.project):
        raise TargetError(
            f"{task.project} is no folder with a pyproject.toml, requirements or environment file"
        )
    environment = opened.state.environment()
    if task.project or not task.uses_project or not _is_local(environment):
        return task.project and os.path.realpath(task.project)
    managed = project_of(environment)
    named = os.path.realpath(task.named) if task.named else opened.base
    around = managed.folder if managed else os.path.dirname(opened.base)
    return next((f for f in (named, around) if f != opened.base and projects.is_project(f)), None)


def _is_local(environment: Environment) -> bool:
    return (
        environment.kind in ("venv", "conda") and not environment.files.root and not environment.files.overlay
    )
