"""Carries out requests as Python would, and says which failed load makes one fail."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import TYPE_CHECKING, cast

from libaudit.hosts.python import effects, known
from libaudit.hosts.python.blame import blamed, hopes_beside, in_doubt
from libaudit.hosts.python.deep_stack import on_deep_stack
from libaudit.hosts.python.evaluator.handling import words_of
from libaudit.hosts.python.evaluator.steps import Step
from libaudit.hosts.python.evaluator.values import Raised
from libaudit.hosts.python.importing import Deviation, Importing
from libaudit.hosts.python.loading import Context, modules_in
from libaudit.hosts.python.memory import PythonState, World, state_of
from libaudit.hosts.python.modules import Module
from libaudit.packages.environment import Environment
from libaudit.packages.layout import START_UP_MODULE
from libaudit.process.run import START_UP, Attempt, Request, Run
from libaudit.results import Gap, GapKind

if TYPE_CHECKING:
    from libaudit.hosts.python.scripts.script import Script

_MOST_TRIES = 12


class _Misjudged(Exception):
    """An exception was put down to a failed load, and would be raised without that too."""


class ImportSystem:
    def __init__(self, environment: Environment, guess_native_imports: bool = False) -> None:
        self._environment = environment
        self._guesses = guess_native_imports
        self._shared = World(is_shared=True)
        self._doubted = self._shared.memory.doubted
        self._confirmed: set[object] = set()

    def start(self, run: Run) -> None:
        run.host_state = PythonState(self._shared, run.fork(), tuple(self._environment.import_path.folders))
        if self._imported_at_start():
            self._do(run, self._import_at_start)

    def perform(self, run: Run, request: Request) -> bool:
        """Whether it works. A module that does not exist loads nothing, and so works."""
        return self._do(run, partial(self._perform, request))

    def launch(self, run: Run, script: "Script") -> None:
        from libaudit.hosts.python.scripts.launching import Launching

        def launch(run: Run) -> bool:
            importing = Launching(run, script, self._settle)
            with _forgetting(importing):
                importing.launch()
            return True

        self._do(run, launch)

    def load_directly(self, run: Run, request: Request, module: Module) -> bool:
        """Opens an extension without reading its packages' source. Nothing is recorded unless it loads."""

        def load(run: Run) -> bool:
            loaded = module.kind == "extension" and Context(run, request, (module,)).probe(
                module.path, run.mode
            )
            run.requests += [request] if loaded else []
            return bool(loaded)

        return self._do(run, load)

    def first_calls(self, run: Run) -> None:
        """What the loaded libraries open when the program starts to use them."""
        self._do(run, self._first_calls)

    def _do(self, run: Run, action: Callable[[Run], bool]) -> bool:
        state_of(run).actions.append(action)
        return on_deep_stack(partial(self._until_it_holds, run, action))

    def _until_it_holds(self, run: Run, action: Callable[[Run], bool]) -> bool:
        with suppress(Deviation, _Misjudged):
            return action(run)
        for _ in range(_MOST_TRIES):
            with suppress(_Misjudged):
                again, works = self._again(run, World(is_shared=False))
                break
        else:
            again, works = self._again(run, World(is_shared=False, grants_all=True))
            name = again.requests[-1].name if again.requests else START_UP.name
            reason = f"it could not be told whether a failed load stops the import of {name}"
            again.gaps.append(Gap(GapKind.CONDITION, None, None, reason, name))
        again.stands_for_all, again.launched_by = run.stands_for_all, run.launched_by
        vars(run).update(vars(again))
        return works

    def _again(self, run: Run, world: World, only: Request | None = None) -> tuple[Run, bool]:
        """All that was asked of the run, or only this, with every module evaluated anew."""
        state, world.memory.doubted = state_of(run), self._doubted
        again = state.origin.fork()
        path = tuple(self._environment.import_path.folders)
        again.host_state = fresh = PythonState(world, state.origin, path)
        works = True
        for action in [partial(self._perform, only)] if only else state.actions:
            fresh.actions.append(action)
            works = action(again)
        return again, works

    def _importing(self, run: Run, request: Request) -> Importing:
        return Importing(run, request, self._guesses)

    def _imported_at_start(self) -> list[str]:
        """pywin32 adds its DLL folder from a .pth file, and `fix` preloads from one."""
        names, system = self._environment.import_path.imported_at_start, self._environment.platform.system
        return [name for name in names if system == "windows" or name.startswith(START_UP_MODULE)]

    def _import_at_start(self, run: Run) -> bool:
        for name in self._imported_at_start():
            with suppress(Raised):
                self._importing(run, START_UP).import_name(name, sure=name.startswith(START_UP_MODULE))
        return True

    def _perform(self, request: Request, run: Run) -> bool:
        run.requests.append(request)
        context = Context(run, request)
        if origin := request.origin:
            for step in origin.settings:
                effects.answer(Context(run, request, (cast(Module, origin.program),)), cast(Step, step), True)
        if request.is_library:
            attempt = context.load(request.name, request.mode, effects.ctypes_of(context))
            attempt.fatal = bool(attempt.outcome.problems)
            return not attempt.fatal
        importing = self._importing(run, request)
        with _forgetting(importing):
            try:
                importing.import_name(request.name)
                for module, sure in importing.postponed:
                    with suppress(*() if sure else (Raised,)):
                        importing.import_name(module.name, sure)
            except Raised as raised:
                return self._settle(context, raised)
        return True

    def _settle(self, context: Context, raised: Raised, alone: bool = False) -> bool:
        """`alone`: the request itself raised, so the rest of an application need not be followed again."""
        run = context.run
        if not raised.is_native:
            return True
        if raised.cause is None and raised.place not in self._confirmed:
            world = World(is_shared=False, grants_all=True)
            world.memory.watched = frozenset(state_of(run).world.memory.near_failure)
            healthy, _ = self._again(run, world, context.request if alone else None)
            if raised.place in state_of(healthy).plain_errors:
                self._doubted.update(state_of(healthy).plain_errors)
                raise _Misjudged
            self._confirmed.add(raised.place)
        around = [setback.attempt for setbacks in state_of(run).setbacks.values() for setback in setbacks]
        cause = blamed(run, raised, around)
        if (unseen := hopes_beside(cause, around)) and not self._fails_on_any_machine(run, cause):
            cause = in_doubt(cause, unseen)
        cause = effects.as_of(context, cause)
        if cause.certainty < context.request.certainty:  # every way led to it
            cause = effects.as_of(context, context.attempt(cause.outcome, like=cause))
        cause.fatal = True
        if (words := words_of(raised.error)) and not cause.failure.startswith(words):
            cause.complaint = words
        return False

    def _fails_on_any_machine(self, run: Run, cause: Attempt) -> bool:
        again, _ = self._again(run, World(is_shared=False, grants_unseen=True))
        return any(attempt.fatal and attempt.failure == cause.failure for attempt in again.attempts)

    def _first_calls(self, run: Run) -> bool:
        for library in known.table().libraries:
            for loaded in [loaded for loaded in run.objects if loaded.binary.defines(library.defines)]:
                cause = run.reached_by(loaded)
                context = Context(run, cause.request, modules_in(cause), cause.is_decided, deferred=True)
                folder = os.path.dirname(loaded.opened_as)
                self._importing(run, cause.request).take_known(context, library.at_first_call, folder, loaded)
        return True


@contextmanager
def _forgetting(importing: Importing) -> Iterator[None]:
    """Where imports have to start again, their recordings may refer to modules that were left half done."""
    try:
        yield
    except (Deviation, _Misjudged):
        for module in importing.recorded:
            state_of(importing.run).world.recordings.pop(module, None)
        raise
