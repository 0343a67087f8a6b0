"""Runs an application's own code. Each thing that it takes from its environment becomes a request."""

import ast
from collections.abc import Callable
from dataclasses import replace
from typing import Protocol

from libaudit.hosts.python.blame import wanted_by
from libaudit.hosts.python.evaluator import steps
from libaudit.hosts.python.evaluator.state import Guard
from libaudit.hosts.python.evaluator.uncalled import run_uncalled
from libaudit.hosts.python.evaluator.values import (
    UNKNOWN,
    Instance,
    Library,
    Namespace,
    Raised,
    Ref,
    Value,
)
from libaudit.hosts.python.importing import Importing
from libaudit.hosts.python.loading import Context
from libaudit.hosts.python.modules import Module
from libaudit.hosts.python.scripts.script import Script
from libaudit.hosts.python.standard_library import STANDARD_MODULES
from libaudit.loader.records import Mode
from libaudit.process.run import Attempt, Caught, Certainty, Origin, Request, Run
from libaudit.runtimes import protobuf_stubs

_SETTINGS = (steps.PutVariable, steps.SetState, steps.AddSearchFolder, steps.ChangeSearch)
_ENDINGS = ("exit", "_exit", "quit", "abort")
_IMPORT_ERROR, _OS_ERROR = (Instance(Ref(f"builtins.{n}"), is_open=True) for n in ("ImportError", "OSError"))
_ABSENCE = Instance(Ref("builtins.ModuleNotFoundError"), is_open=True)


class Settle(Protocol):
    def __call__(self, context: Context, raised: Raised, alone: bool = False) -> bool: ...


class Launching(Importing):
    def __init__(self, run: Run, script: Script, settle: Settle) -> None:
        super().__init__(run, Request(script.main.path), guesses=True)
        self._script = script
        self._settle = settle
        self._settings: list[steps.Step] = []
        self._asked: dict[tuple[str, Mode], Certainty] = {}

    def launch(self) -> None:
        script = self._script
        self._state.path = (script.folder, *self._state.path)
        self._push(script.main, True, Caught.NOTHING)
        for name in script.first_imports:
            self.import_name(name)
        self._stack.pop()
        self.execute(script.main, True, name="__main__")
        self._push(script.main, True, Caught.NOTHING)
        run_uncalled(self._ev)

    def survives(self, raised: Raised) -> bool:
        if not self._is_own_turn():
            return False
        if raised.is_native:
            culprit = raised.cause or raised.suspects[-1]
            request = culprit.request
            if request not in self.run.requests or (culprit.is_search and request.is_library):
                request = self._request(wanted_by(culprit), self._certainty(True), is_library=True)
                self.run.requests.append(request)
            self._settle(replace(self._context(True), request=request), raised)
        return True

    def _is_own_turn(self) -> bool:
        return bool(self._stack) and self._script.owns(self._stack[-1].module)

    def _take(self, step: steps.Step, sure: bool, caught: Caught) -> Value:
        if not self._is_own_turn():
            return super()._take(step, sure, caught)
        take = super()._take
        match step:
            case steps.Import(name) if self._is_foreign(name):
                own = caught & Caught.BAD_TYPE
                return self._requesting(name, None, sure, lambda c: take(step, sure, c | own))
            case steps.Open(name, mode) if not mode & Mode.NOLOAD:
                return self._requesting(name, mode, sure, lambda c: take(step, sure, c))
            case steps.Absent(name):
                self._note_absent(name, sure)
                return None
        if isinstance(step, _SETTINGS) and sure:
            self._settings.append(step)
        return take(step, sure, caught)

    def _is_foreign(self, name: str) -> bool:
        """Whether it is a module of the environment's, or of protoc's, that is not yet surely imported."""
        module = self._module_named(name)
        if module is None or self.run.imported.get(module):
            return False
        return module.path.endswith(protobuf_stubs.SUFFIX) or not self._script.owns(module)

    def _module_named(self, name: str) -> Module | None:
        module = self._state.files.get(name) if name in self._state.modules else self._find(name)
        return module if isinstance(module, Module) else None

    def _requesting(self, name: str, mode: Mode | None, sure: bool, take: Callable[[Caught], Value]) -> Value:
        """A failure that the code does not expect is recorded, and the code goes on as if there were none."""
        run, error = self.run, _OS_ERROR if mode else _IMPORT_ERROR
        guard = self._survivor(error)
        is_expected = guard is not None and self._is_meant_for(guard, error)
        certainty = self._certainty(sure and (guard is None or is_expected))
        key = name, mode or Mode.NOW
        if not is_expected and self._asked.get(key, Certainty.PLUGIN) >= certainty:
            return Library(None) if mode else UNKNOWN  # it has failed before
        request = self._request(name, certainty, bool(mode), mode or Mode.NOW)
        outer, self.request, attempts = self.request, request, len(run.attempts)
        run.requests.append(request)
        level = self._stack[-1]
        was_sure, level.sure = level.sure, True  # the doubt is in the request's certainty
        try:
            try:
                result = take(Caught.REFUSAL if guard else Caught.NOTHING)
                if isinstance(result, Attempt) and not is_expected:
                    raise Raised(Instance(error.of, is_open=True), result, result)
            except Raised as raised:
                if is_expected or not raised.is_native:
                    raise
                self._settle(self._context(True), raised, alone=True)
                self._asked[key] = certainty
                return Library(None) if mode else UNKNOWN
            if len(run.attempts) == attempts and name.partition(".")[0] in STANDARD_MODULES:
                run.requests.pop()
            return result
        finally:
            self.request, level.sure = outer, was_sure

    def _certainty(self, sure: bool) -> Certainty:
        return Certainty.NAMED if sure and self._ev.sure and self._stack[-1].sure else Certainty.PRIVATE

    def _request(
        self, name: str, certainty: Certainty, is_library: bool = False, mode: Mode = Mode.NOW
    ) -> Request:
        where = self._ev.place_in_application
        path = (self._script.folder, *self.run.environment.import_path.folders)
        top = None if is_library else self._module_named(name.partition(".")[0])
        is_beside = top and self._script.owns(top)
        settings = [*([steps.SetState("path", path)] if is_beside else []), *self._settings]
        is_outline = self.run.environment.interpreter.frozen_library is not None  # its lines are nobody's
        place = self._script.place(*where) if where and not is_outline else None
        return Request(name, certainty, is_library, mode, Origin(place, self._script.main, tuple(settings)))

    def _survivor(self, error: Instance) -> Guard | None:
        """The `try` that would catch it and let the program go on."""
        for guard in reversed(self._ev.guards):
            if handler := guard.catches(error):
                return guard if handler is True or not _ends_program(handler) else None
        return None

    def _is_meant_for(self, guard: Guard, error: Instance) -> bool:
        """A catch-all far from the import hides a failure, and is no sign that the program can do without."""
        other = Instance(Ref("builtins.ZeroDivisionError"), is_open=True)
        return guard.frame is self._ev.frame or guard.catches(other) is not guard.catches(error)

    def _note_absent(self, name: str, sure: bool) -> None:
        guard = self._survivor(_ABSENCE)
        if guard and self._is_meant_for(guard, _ABSENCE):
            return
        hooked = any(self._script.owns(m) for n in self._ev.memory.hooked if (m := self._state.files.get(n)))
        is_doubtful = hooked or guard or self._script.installs or self.run.environment.import_path.gaps
        self.run.absent.append(self._request(name, self._certainty(sure and not is_doubtful)))

    def _namespace(self, module: Module) -> Namespace:
        namespace = super()._namespace(module)
        if module.kind == "source" and self._script.owns(module):
            namespace.source = self._script.source_of(module)
            namespace.is_application, namespace.is_standard = True, False
            namespace.is_open = namespace.source is None
        return namespace

    def _may_replay(self, module: Module) -> bool:
        return super()._may_replay(module) and not self._script.owns(module)


def _ends_program(handler: ast.ExceptHandler) -> bool:
    calls = (s.value.func for s in handler.body if isinstance(s, ast.Expr) and isinstance(s.value, ast.Call))
    names = (getattr(callee, "attr", None) or getattr(callee, "id", None) for callee in calls)
    return any(isinstance(s, ast.Raise) for s in handler.body) or any(name in _ENDINGS for name in names)
