"""`fix --apply`: makes a plan's changes, checks them for real, and takes them back if anything got worse."""

import os
import shutil
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

from libaudit.errors import LibauditError, TargetError
from libaudit.files.system import reason_of
from libaudit.fixing import journal, real_imports
from libaudit.fixing.installing import Action, Installation
from libaudit.fixing.journal import Footprint
from libaudit.fixing.lock import locked
from libaudit.fixing.planning import Opened, Planned, Task, open_for_fixing, planned
from libaudit.fixing.real_imports import Checks, Failures, spelled
from libaudit.fixing.snapshots import write_whole
from libaudit.fixing.states import worse_than
from libaudit.fixing.tools import run_tool, uv_command
from libaudit.observe.confirm import obstacle_to_running
from libaudit.plans import Applied, Plan
from libaudit.wording import listed

_TRY_FOR_REAL = (
    "the plan was made from the files alone; with --execute, fix seeks releases that really import"
)


def apply(task: Task) -> tuple[Plan, Applied]:
    with open_for_fixing(task) as first:
        _refuse_unfit(first, task)
        with locked(first.base) as lock:
            if first.lock_file:
                return _plan_and_apply(task, first, lock)
            with open_for_fixing(task) as opened:  # another run may have ended since it was read
                return _plan_and_apply(task, opened, lock)


def _refuse_unfit(opened: Opened, task: Task) -> None:
    environment = opened.state.environment()
    if opened.lock_file:
        return
    if environment.kind == "interpreter":
        raise TargetError(
            f"{environment.path} is a system's own Python, on which other programs rely; "
            "fix changes only a venv or a conda environment"
        )
    if obstacle := obstacle_to_running(opened.state.sessions[0].host, task.options):
        raise TargetError(f"a fix of {environment.name} cannot be made and checked here: {obstacle}")


def _plan_and_apply(task: Task, opened: Opened, lock: int) -> tuple[Plan, Applied]:
    with planned(task, opened) as work:
        if not work.plan.steps:
            return work.plan, Applied()
        footprint, actions = _changes(work, lock)
        checks = _checks(work)
        before = _failures(checks, work, task)
        task.options.progress("saving what will change")
        try:
            record = journal.begin(opened.base, footprint, [step.summary for step in work.plan.steps])
        except OSError as error:
            raise TargetError(
                f"nothing was changed, since the journal cannot be written: {reason_of(error)}"
            ) from error
        try:
            for saying, action in actions:
                task.options.progress(saying)
                action()
            outcome = _judged(task, work, checks, before)
            if not outcome.rolled_back:
                task.options.progress("closing the journal")
                record.finish()
        except BaseException as error:
            record.roll_back()
            if isinstance(error, LibauditError | OSError):
                reason = reason_of(error) if isinstance(error, OSError) else error
                raise TargetError(f"the fix failed and was rolled back: {reason}") from error
            raise
        if outcome.rolled_back:
            record.roll_back()
        further = [_TRY_FOR_REAL] if outcome.still_failing and not task.executes else []
        return replace(work.plan, limits=(*work.plan.limits, *further)), outcome


def _changes(work: Planned, lock: int) -> tuple[Footprint, Sequence[Action]]:
    footprint, actions, state = Footprint(), list[Action](), work.opened.state
    if work.opened.lock_file and work.orphans:
        raise TargetError(f"{work.orphans[0]} cannot be written again without the file that it was made from")
    if not work.opened.lock_file:
        installation = Installation(
            state.environment(), work.final.environment(), work.final.edits, work.indexes, lock
        )
        if outsiders := installation.outsiders():
            raise TargetError(
                f"the plan changes {listed(package.name for package in outsiders)} in {outsiders[0].base}, "
                "which is outside this environment"
            )
        footprint, actions = installation.footprint(), list(installation.actions())
    footprint.documents = {*(r.path for r in work.rewrites), *(r.path for r in work.relocks)}
    return footprint, [*actions, *_project_actions(work, lock)]


def _project_actions(work: Planned, lock: int) -> Iterator[Action]:
    for rewrite in work.rewrites:
        yield f"writing {os.path.basename(rewrite.path)}", partial(write_whole, rewrite.path, rewrite.data)
    for relock in work.relocks:
        tool, *arguments = relock.command
        if tool != "uv" and not shutil.which(tool):
            raise TargetError(
                f"nothing was changed: {relock.path} has to be written again by {tool}, which is not on PATH"
            )
        command = uv_command(arguments, work.indexes.fetcher) if tool == "uv" else relock.command
        there = replace(work.indexes.fetcher, project=os.path.dirname(relock.path))
        yield f"writing {os.path.basename(relock.path)}", partial(run_tool, command, there, lock)


def _checks(work: Planned) -> Checks:
    base, final = work.opened.state, work.final
    if work.opened.lock_file:
        return Checks((), ())
    cured = (alarm for key, alarm in base.alarms.items() if key not in final.alarms)
    return real_imports.checks_for(cured, final.edits, base.sessions[0].host, final.sessions[0].host)


def _failures(checks: Checks, work: Planned, task: Task) -> Failures:
    python = work.opened.state.environment().interpreter.command
    if not checks.orders or python is None:
        return {}
    return real_imports.failures(checks, python, task.options.variables(), task.options.progress)


def _judged(task: Task, work: Planned, checks: Checks, before: Failures) -> Applied:
    task.options.progress("scanning again")
    with open_for_fixing(task) as opened:
        if worse := worse_than(work.final.alarms, opened.state.alarms):
            return Applied(
                rolled_back=f"a scan found what the plan did not foresee: {worse[0].cases[0].draft.message}"
            )
    after, count = _failures(checks, work, task), len(checks.orders)
    if broken := [order for order in after if order not in before]:
        return Applied(
            count, rolled_back=f"`{spelled(broken[0])}` worked, and failed afterwards: {after[broken[0]]}"
        )
    aimed_at = [order for order in checks.of_errors if order in before]
    failing = tuple(f"{spelled(order)}: {after[order]}" for order in aimed_at if order in after)
    if aimed_at and all(after.get(order) == before[order] for order in aimed_at):
        return Applied(count, failing, f"`{spelled(aimed_at[0])}` failed as before: {before[aimed_at[0]]}")
    return Applied(count, failing)
