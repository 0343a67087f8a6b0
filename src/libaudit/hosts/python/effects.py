"""Answers the steps that import nothing: loads, lookups and the process's state."""

import os
from collections.abc import Iterator
from dataclasses import replace

from libaudit.files.system import is_within
from libaudit.hosts.python.blame import core_of, wanted_by
from libaudit.hosts.python.evaluator import steps
from libaudit.hosts.python.evaluator.models.libraries import UNSEEN
from libaudit.hosts.python.evaluator.values import UNKNOWN, UNSET, Instance, Library, Value
from libaudit.hosts.python.find_library import (
    find_library,
    is_taken_for_granted,
    sees_all_places,
    usual_file_name,
)
from libaudit.hosts.python.lacks import note_stranded, note_unbound
from libaudit.hosts.python.loading import Context
from libaudit.hosts.python.memory import Setback, state_of
from libaudit.hosts.python.modules import finder_of
from libaudit.loader.process import closure
from libaudit.loader.records import Fault, LoadedObject, Mode, Outcome, Problem, Via
from libaudit.loader.system import system_file_name
from libaudit.process.run import Attempt, Run
from libaudit.results import Gap

_MODES = sum(Mode)
_MOST_GAPS_ALIKE = 3
"""Of one kind in one file. A binding can have one for each of its functions."""
_REACH = 60
"""A failed load concerns the modules that were being imported, and this many that follow."""


def answer(context: Context, step: steps.Step, sure: bool) -> Value:
    """`sure` is about the step within its module, and `context.sure` about the whole way to it."""
    run = context.run
    state = state_of(run)
    match step:
        case steps.GetVariable(name):
            return UNKNOWN if name in state.vague_variables else run.variables.get(name, UNSET)
        case steps.GetModule(name):
            is_doubtful = (
                name in state.files and not run.imported.get(state.files[name], True) and context.sure
            )
            return UNKNOWN if is_doubtful else state.modules.get(name, UNSET)
        case steps.GetState(name):
            return state.path if name == "path" else int(run.mode) if name == "mode" else tuple(run.variables)
        case steps.SetState("path", path):
            state.path = path
        case steps.SetState(_, mode):
            run.mode = Mode(mode & _MODES)
        case steps.PutVariable():
            _put_variable(context, step, sure)
        case steps.PutModule(name, value):
            # A package that puts a stand-in in its own place still has its submodules.
            is_stand_in = value is UNKNOWN or isinstance(value, Instance)
            if not (is_stand_in and state.files.get(name) in context.importers):
                state.files.pop(name, None)
            if value is UNSET:
                state.modules.pop(name, None)
            else:
                state.modules[name] = value
        case steps.Open(request, mode):
            return _open(context, request, mode)
        case steps.OpenUnknown():
            run.unread_openers[run.environment.owner(context.importers[-1].path)] = None
        case steps.Search(name):
            return find_library(run, name) or _not_found(context, name)
        case steps.Miss(path):
            return _missed(context, path)
        case steps.Lookup(library, symbol):
            return _look_up(context, library, symbol)
        case steps.AddSearchFolder(folder):
            run.process.add_search_folder(folder)
        case steps.ChangeSearch(change, folder, flags):
            run.process.change_search(change, folder, flags)
        case steps.Stranded():
            note_stranded(context, step)
        case steps.Unbound():
            note_unbound(context, step)
        case steps.NoteGap(kind, path, reason):
            gap = Gap(kind, run.environment.owner(path).name, path, reason, context.request.name)
            alike = [other for other in run.gaps if (other.kind, other.path) == (kind, path)]
            is_told = gap in alike or sum(other.module == gap.module for other in alike) >= _MOST_GAPS_ALIKE
            run.gaps += [] if is_told else [gap]
    return None


def _put_variable(context: Context, step: steps.PutVariable, sure: bool) -> None:
    run, (name, value, only_if_unset) = context.run, step
    if only_if_unset and name in run.variables:
        return
    vague = state_of(run).vague_variables
    (vague.discard if sure and value is not UNKNOWN else vague.add)(name)
    if value is UNSET:
        run.variables.pop(name, None)
        run.variable_setters.pop(name, None)
    elif isinstance(value, str):
        run.variables[name] = value
        run.variable_setters[name] = context.importers[-1]


def ctypes_of(context: Context) -> LoadedObject | None:
    """G10: a bare name is searched for on behalf of `_ctypes`."""
    run = context.run
    module = finder_of(run.environment).find("_ctypes")
    if module is None or module.kind != "extension":
        return None
    if module not in run.imported:
        run.imported[module] = True
        return Context(run, context.request).probe(module.path)
    outcome = run.process.open(module.path, Mode.NOW | Mode.NOLOAD)
    return None if outcome.problems else outcome.root


def _open(context: Context, request: str, mode: Mode) -> Library | Attempt:
    caller = None if os.path.isabs(request) else ctypes_of(context)
    if mode & Mode.NOLOAD:
        outcome = context.run.process.open(request, mode, caller)
        if outcome.problems or outcome.root is None:
            return _unrecorded(
                context, Problem(Fault.MISSING_LIBRARY, f"{request} is not loaded", None, request)
            )
    attempt = context.load(request, mode, caller)
    if not attempt.outcome.problems or state_of(context.run).world.grants(attempt.outcome.problems):
        _forgive(context.run, request)
        return Library(None if attempt.outcome.problems else attempt.outcome.root)
    note_setback(context, attempt)
    return attempt


def _forgive(run: Run, request: str) -> None:
    """Failed tries at a library are of no further interest once it has been opened."""
    setbacks, core = state_of(run).setbacks, core_of(request)
    for owner, known in list(setbacks.items()):
        setbacks[owner] = tuple(setback for setback in known if core_of(wanted_by(setback.attempt)) != core)
        if not setbacks[owner]:
            del setbacks[owner]


def _not_found(context: Context, name: str) -> Value:
    run = context.run
    if is_taken_for_granted(run, name):
        return UNSEEN
    return UNSEEN if _lacks(context, usual_file_name(run.environment, name), sees_all_places(run)) else None


def _missed(context: Context, path: str) -> Value:
    """Of a machine that cannot be seen, only the environment's own folders are known."""
    run = context.run
    environment = run.environment
    own = (environment.path, *environment.import_path.folders)
    if run.process.sees_system or any(is_within(path, folder) for folder in own):
        return _lacks(context, path)
    name = os.path.basename(path)
    outcome = run.process.fork().open(name)
    is_assumed = outcome.root is None and not outcome.problems
    return UNKNOWN if is_assumed else _lacks(context, name, is_seen=False)


def _lacks(context: Context, name: str, is_seen: bool = True) -> bool:
    """Notes that a search found nothing. True where it is to be taken for a success."""
    machine = context.run.process.machine
    certain = is_seen and (machine.other is None or machine.shows_every_library)
    problem = Problem(Fault.MISSING_LIBRARY, f"{name} is not found", None, name, certain=certain)
    is_supplied = system_file_name(name, machine) in machine.assumptions.supplied
    if is_supplied or state_of(context.run).world.grants([problem]):
        return True
    attempt = _unrecorded(context, problem)
    attempt.is_search = True
    context.run.empty_searches.append(attempt)
    note_setback(context, attempt)
    return False


def _look_up(context: Context, library: LoadedObject | None, symbol: str) -> Attempt | None:
    run = context.run
    if state_of(run).world.grants_all:
        return None
    if library is None:
        is_seen = run.environment.has_system and run.environment.platform.libc == "glibc"
        # The program's own symbols are known only where its file is.
        if not is_seen or symbol.startswith(("Py", "_Py")) or run.process.global_definer(symbol):
            return None
        message = f"undefined symbol: {symbol}"
        return _unrecorded(context, Problem(Fault.MISSING_SYMBOL, message, None, lacking=(symbol,)))
    if library.binary.defines(symbol):
        return None
    scope = closure([library])
    if run.environment.platform.system != "linux" or any(
        loaded.binary.defines(symbol) or any(edge.via is Via.ASSUMED for edge in loaded.edges)
        for loaded in scope
    ):
        return None
    message = f"{library.opened_as}: undefined symbol: {symbol}"
    problem = Problem(Fault.MISSING_SYMBOL, message, None, library.requested_as, library, (symbol,))
    return _unrecorded(context, problem)


def _unrecorded(context: Context, problem: Problem) -> Attempt:
    """Code often looks just to know, so it joins the record only when an import fails of it."""
    return context.attempt(Outcome(None, problems=(problem,)))


def note_setback(context: Context, attempt: Attempt) -> None:
    run, state = context.run, state_of(context.run)
    setback = Setback(attempt, frozenset(module.name for module in context.importers), len(state.modules))
    importers = context.importers[-2:] if context.importers[-1].kind != "source" else context.importers[-1:]
    for owner in {run.environment.owner(module.path) for module in importers}:
        others = (s for s in state.setbacks.get(owner, ())[-64:] if s.attempt is not attempt)
        state.setbacks[owner] = (*others, setback)


def setbacks_for(run: Run, name: str, path: str) -> Iterator[Attempt]:
    """The failed loads that a module's code may be reacting to."""
    state = state_of(run)
    for attempt, witnesses, before in state.setbacks.get(run.environment.owner(path), ()):
        if name in witnesses or len(state.modules) - before < _REACH:
            yield attempt


def as_of(context: Context, attempt: Attempt) -> Attempt:
    """The attempt as a part of this run's record."""
    if any(attempt is known for known in context.run.attempts):
        return attempt
    certainty = context.request.certainty if attempt.is_decided else attempt.certainty
    return context.run.record(replace(attempt, request=context.request, certainty=certainty))
