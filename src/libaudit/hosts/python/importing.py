"""One request's imports: finds modules, and evaluates them or replays their recordings."""

import ast
import math
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field, replace

from libaudit.binaries.records import Binary
from libaudit.hosts.python import effects, known, native_imports
from libaudit.hosts.python.evaluator import steps
from libaudit.hosts.python.evaluator.assembly import WholeEvaluator
from libaudit.hosts.python.evaluator.models.importing import spec_of
from libaudit.hosts.python.evaluator.source import source_of
from libaudit.hosts.python.evaluator.toplevel import run_module
from libaudit.hosts.python.evaluator.values import (
    UNKNOWN,
    UNSET,
    Instance,
    Library,
    Maybe,
    Namespace,
    Raised,
    Ref,
    Value,
)
from libaudit.hosts.python.load_hooks import LOAD_HOOKS
from libaudit.hosts.python.loading import Context, has_broken_extension
from libaudit.hosts.python.memory import Recording, state_of
from libaudit.hosts.python.modules import Module, finder_of, is_standard
from libaudit.hosts.python.native_imports import Ground
from libaudit.hosts.python.numpy_refusals import NumpyRefusal, caught_refusal
from libaudit.hosts.python.standard_library import is_built_in, is_registered
from libaudit.loader.records import LoadedObject, Mode
from libaudit.process.run import Attempt, Caught, Request, Run
from libaudit.results import GapKind
from libaudit.runtimes import protobuf_stubs

_NOTHING = Caught.NOTHING
_NO_FILE = Module("", "", "namespace", None)
_DEEPEST = 120
"""A longer chain of imports goes on after it has unwound, so that our own stack holds."""
_READS = (steps.GetVariable, steps.GetModule, steps.GetState)
_LOADS = (steps.Import, steps.Execute, steps.Open)
_ERRORS = {
    Caught.REFUSAL: Instance(Ref("builtins.ImportError"), is_open=True),
    Caught.BAD_VALUE: Instance(Ref("builtins.ValueError"), is_open=True),
    Caught.BAD_TYPE: Instance(Ref("builtins.TypeError"), is_open=True),
}


class Deviation(Exception):
    """This process answers a recorded step differently, so the recording does not hold for it."""


@dataclass
class _Level:
    module: Module
    sure: bool
    caught: Caught
    guards_before: int
    importers: tuple[Module, ...]
    recording: Recording | None = None
    imported: set[str] = field(default_factory=set)
    """What it has surely imported outside any `try`, to which a further import adds nothing."""


class Importing:
    def __init__(self, run: Run, request: Request, guesses: bool) -> None:
        self.run = run
        self.request = request
        self.effects = 0
        self.postponed: list[tuple[Module, bool]] = []
        self.recorded: list[Module] = []
        self._state = state_of(run)
        self._finder = finder_of(run.environment)
        self._guesses = guesses
        self._stack: list[_Level] = []
        self._failed: dict[Module, tuple[int, bool, Raised]] = {}
        world = self._state.world
        self._ev = WholeEvaluator(run.environment, self, world.memory, world.added_names)

    def import_name(self, name: str, sure: bool = True) -> None:
        """With its packages. One that does not exist loads nothing."""
        parts = name.split(".")
        for end in range(1, len(parts) + 1):
            if self.ask(steps.Import(".".join(parts[:end])), sure) is UNSET:
                return

    def ask(self, step: steps.Step, sure: bool) -> Value:
        level = self._stack[-1] if self._stack else None
        name = step.name if type(step) is steps.Import else None
        if level and name in level.imported and (module := self._state.modules.get(name or "")) is not None:
            return module
        is_guarded = level and len(self._ev.guards) > level.guards_before and isinstance(step, _LOADS)
        caught = self._caught_in(level) if level and is_guarded else _NOTHING
        taken = level.recording.steps if level and level.recording else []
        try:
            result = self._take(step, sure, caught)
        except Raised as raised:
            taken.append((step, sure, caught, _gist(raised)))
            raise
        if result is not None or not isinstance(step, steps.Lookup):  # bindings look up thousands
            taken.append((step, sure, caught, type(result) is Namespace or _gist(result)))
        if level and name and sure and caught is _NOTHING:
            level.imported.add(name)
        return result

    def failures_around(self, *namespaces: Namespace) -> list[Attempt]:
        found: list[Attempt] = []
        for namespace in namespaces if self._state.setbacks else ():
            found += effects.setbacks_for(self.run, namespace.module.name, namespace.module.path)
        return found and list(dict.fromkeys(found))

    def note_plain_error(self, place: object) -> None:
        self._state.plain_errors.add(place)

    def survives(self, raised: Raised) -> bool:
        return False

    def has_loaded(self, binary: Binary) -> bool:
        return self.run.has_loaded(binary)

    def has_broken_extension(self, package: Module) -> bool:
        return has_broken_extension(self.run, package)

    def _caught_in(self, level: _Level) -> Caught:
        caught = Caught.NOTHING
        for kind, error in _ERRORS.items():
            handler = self._ev.handler_of(error, level.guards_before)
            if handler is True or (handler and not any(isinstance(node, ast.Raise) for node in handler.body)):
                caught |= kind
        return caught

    def _context(self, sure: bool, caught: Caught = Caught.NOTHING, *last: Module) -> Context:
        top = self._stack[-1] if self._stack else None
        return Context(
            self.run,
            self.request,
            (*top.importers, *last) if top else last,
            sure and (top is None or top.sure),
            caught=caught | top.caught if top else caught,
        )

    def _take(self, step: steps.Step, sure: bool, caught: Caught) -> Value:
        if isinstance(step, steps.Import):
            return self._import(step.name, sure, caught)
        if isinstance(step, steps.Execute):
            return self.execute(step.module, sure, caught)
        self.effects += not isinstance(step, (*_READS, steps.Unbound))
        return effects.answer(self._context(sure, caught), step, sure)

    def _import(self, name: str, sure: bool, caught: Caught) -> Value:
        state = self._state
        if name in state.modules:
            module = state.files.get(name)
            if (
                module
                and sure
                and self.run.imported.get(module) is False
                and (not self._stack or self._stack[-1].sure)
            ):
                self._make_sure(module, caught)
            return UNSET if state.modules[name] is None else state.modules[name]
        module = self._find(name)
        if isinstance(module, Module):
            return self.execute(module, sure, caught, name)
        return module

    def _find(self, name: str) -> Value:
        """A Module, or else what the import gives."""
        state = self._state
        package, _, last = name.rpartition(".")
        parent = state.files.get(package)
        holder = state.modules.get(package, UNKNOWN) if package else None
        if isinstance(holder, Ref) and not (parent and parent.folders):
            return state.modules.setdefault(name, Ref(name, holder.is_standard))
        if holder is None:
            folders: Value = state.path
        elif isinstance(holder, Namespace):
            parent, folders = holder.module, holder.values.get("__path__", ())
        else:
            folders = parent.folders if parent else UNKNOWN
        if not isinstance(folders, (list, tuple)):
            if parent is None:
                return UNKNOWN
            folders = [*parent.folders, UNKNOWN]
        places = known_places = tuple(folders)
        if set(map(type, places)) != {str}:
            places = tuple(place.item if type(place) is Maybe else place for place in places)
            known_places = tuple(place for place in places if isinstance(place, str))
        found = self._finder.search(parent, last, known_places)
        if found is None and (
            is_registered(self.run.environment, name, parent)
            if package and parent
            else is_built_in(self.run.environment, name)
        ):
            return state.modules.setdefault(name, Ref(name))
        return (
            found
            or known.hooked_module(self.run.environment, name)
            or (UNKNOWN if UNKNOWN in places else UNSET)
        )

    def _make_sure(self, module: Module, caught: Caught) -> None:
        """What was only perhaps imported now surely is, and so is what it surely loads."""
        self.run.imported[module] = True
        if module.kind == "extension":
            self._context(True, caught, module).probe(module.path, self.run.mode)
        recording = self._state.world.recordings.get(module)
        if recording is None or len(self._stack) > _DEEPEST:
            return
        self._push(module, True, caught)
        for step, sure, inner, gist in recording.steps:
            if sure and isinstance(step, _LOADS) and gist is True:
                try:
                    self._take(step, sure, inner)
                except Raised:
                    continue
        self._stack.pop()

    def _push(self, module: Module, sure: bool, caught: Caught) -> _Level:
        importers: tuple[Module, ...] = (module,)
        if top := self._stack[-1] if self._stack else None:
            sure, importers = sure and top.sure, (*top.importers, module)
            caught = caught | top.caught if caught else top.caught
        if module.path.endswith(protobuf_stubs.SUFFIX) and sure and Caught.BAD_TYPE not in caught:
            self.run.stubs.setdefault(module, self.request)
        level = _Level(module, sure, caught, len(self._ev.guards), importers)
        self._stack.append(level)
        return level

    def execute(
        self, module: Module, sure: bool, caught: Caught = Caught.NOTHING, name: str | None = None
    ) -> Value:
        run, state = self.run, self._state
        if self._stack and module in self._stack[-1].importers:
            return UNKNOWN  # it has left sys.modules while it runs, and would run without end
        if len(self._stack) > _DEEPEST:
            context = self._context(sure, caught)
            later = module, context.sure and not context.caught
            self.postponed += [] if later in self.postponed else [later]
            return UNKNOWN
        self.effects += 1
        level = self._push(module, sure, caught)
        earlier = self._failed.get(module)
        try:
            if earlier and earlier[0] == len(run.objects) and earlier[1] >= level.sure:
                raise earlier[2]
            run.imported[module] = level.sure
            return self._run(level, name)
        except Raised as raised:
            run.imported.pop(module, None)
            if name:
                state.modules.pop(name, None)
                state.files.pop(name, None)
            if not isinstance(raised, NumpyRefusal):  # the next import may have no handler
                self._failed[module] = len(run.objects), level.sure, raised
            if raised.cause and len(self._stack) > 1:
                context = self._context(True)
                effects.note_setback(replace(context, importers=context.importers[:-1]), raised.cause)
            raise
        finally:
            self._stack.pop()

    def _run(self, level: _Level, name: str | None) -> Value:
        state, module = self._state, level.module
        world = state.world
        recording = world.recordings.get(module)
        is_replay = recording is not None and world.is_shared and self._may_replay(module)
        if recording is None or (module.kind == "source" and not is_replay):
            namespace = self._namespace(module)
            recording = Recording(Ref(module.name) if namespace.is_standard else namespace)
            recording.reads_state = bool(namespace.source and namespace.source.opens_libraries)
        if name:
            state.modules[name], state.files[name] = recording.value, module
        if entry := known.table().modules.get(module.name):
            self.take_known(self._context(True), entry.before, os.path.dirname(module.path), None)
        loaded = None
        if is_replay:
            self._replay(recording)
        elif module.kind == "source" and namespace.source:
            self._record(level, recording, namespace)
        elif module.kind in ("extension", "foreign"):
            loaded = self._start_extension(module)
        elif module.kind != "namespace":
            why = (
                "it is shipped without its source"
                if module.kind == "compiled"
                else "it is not readable as source"
            )
            self._take(steps.NoteGap(GapKind.SOURCE, module.path, why), True, Caught.NOTHING)
        if not (isinstance(recording.value, Namespace) and recording.value.is_application):
            world.recordings[module] = recording
        if entry:
            self.take_known(self._context(True), entry.after, os.path.dirname(module.path), loaded)
        value = state.modules.get(name, recording.value) if name else recording.value
        package, _, last = (name or "").rpartition(".")
        parent = state.modules.get(package)
        if isinstance(parent, Namespace) and last not in parent.writers:
            parent.values.setdefault(last, value)
        return value

    def _may_replay(self, module: Module) -> bool:
        return module.kind == "source"

    def _namespace(self, module: Module) -> Namespace:
        environment = self.run.environment
        source = source_of(environment, module) if module.kind == "source" else None
        values = {
            "__name__": module.name,
            "__file__": module.path,
            "__package__": module.package.name if module.package else "",
            "__spec__": (spec := spec_of(module)),
            "__doc__": UNKNOWN,
            "__builtins__": UNKNOWN,
            "__loader__": spec.attributes["loader"],
        }
        if module.folders:
            values["__path__"] = list(module.folders)
        is_open = source is None and not (module.kind == "namespace" and module.folders)
        return Namespace(module, source, values, is_standard(environment, module), is_open)

    def _record(self, level: _Level, recording: Recording, namespace: Namespace) -> None:
        level.recording = recording
        if self._state.files.get(level.module.name) is level.module:  # then its packages came first
            level.imported.update(package.name for package in level.module.lineage[:-1])
        self.recorded.append(level.module)
        try:
            run_module(self._ev, namespace)
        except Raised as raised:
            recording.raised = raised
            self._state.world.recordings[level.module] = recording
            raise
        finally:
            level.recording = None
        package, memory = level.module.name.partition(".")[0], self._ev.memory
        if memory.spent[package] > memory.allowed.get(package, math.inf) and not namespace.is_standard:
            self.run.skimmed.add(package)
        recording.reads_state |= steps.SetState in {type(taken[0]) for taken in recording.steps}

    def _replay(self, recording: Recording) -> None:
        modules, files, imported = self._state.modules, self._state.files, self.run.imported
        for step, sure, caught, expected in recording.steps:
            if (
                type(step) is steps.Import
                and expected is True
                and modules.get(step.name) is not None
                and imported.get(files.get(step.name, _NO_FILE), True)
            ):
                continue
            if isinstance(step, _READS) and (not recording.reads_state or isinstance(step, steps.GetModule)):
                continue
            try:
                gist = _gist(self._take(step, sure, caught))
            except Raised as raised:
                gist = _gist(raised)
            # An absent module may be a name that a package has yet to bind, in a cycle of imports.
            if gist != expected and (
                isinstance(gist, str) or isinstance(expected, str) or isinstance(step, _READS)
            ):
                raise Deviation
        if recording.raised:
            raise recording.raised

    def _start_extension(self, module: Module) -> LoadedObject | None:
        run, context = self.run, self._context(True)
        attempt = (
            context.overlook(module) if module.kind == "foreign" else context.load(module.path, run.mode)
        )
        loaded = attempt.outcome.root
        if attempt.outcome.problems or loaded is None:
            self._fail(context, attempt, "ModuleNotFoundError" if module.kind == "foreign" else "ImportError")
            return None
        if refusal := caught_refusal(run, attempt):
            raise refusal
        for name, ground in native_imports.imports_of(run, module, loaded.binary, self._guesses):
            failed = self._import_within(name, ground is Ground.SURE)
            if failed and failed.cause and ground is Ground.GUESSED and not self._ev.would_stop(failed.error):
                reason = native_imports.doubt_about(failed.cause.importers[-1].name)
                self._take(steps.NoteGap(GapKind.CONDITION, module.path, reason), True, _NOTHING)
        return loaded

    def _import_within(self, name: str, sure: bool) -> Raised | None:
        """Gives the exception that it has swallowed."""
        try:
            with nullcontext() if sure else self._as_a_guess():
                self.import_name(name, sure)
        except Raised as raised:
            if sure and (raised.cause or isinstance(raised, NumpyRefusal)):
                raise
            return raised
        return None

    @contextmanager
    def _as_a_guess(self) -> Iterator[None]:
        """It may come too early, in a cycle of imports, so its plain errors must leave no trace."""
        guards, self._ev.guards, earlier = self._ev.guards, [], set(self._failed)
        try:
            yield
        finally:
            self._ev.guards = guards
            for module in self._failed.keys() - earlier:
                if not self._failed[module][2].is_native:
                    del self._failed[module]
                    self._state.world.recordings.pop(module, None)

    def _fail(self, context: Context, attempt: Attempt, kind: str) -> None:
        if attempt.outcome.problems and not self._state.world.grants(attempt.outcome.problems):
            effects.note_setback(context, attempt)
            facts = {"args": (attempt.failure,), "msg": attempt.failure, "name": context.importers[-1].name}
            raise Raised(Instance(Ref(f"builtins.{kind}"), facts, is_open=True), attempt, attempt)

    def take_known(
        self,
        context: Context,
        known_steps: Iterable[known.KnownStep],
        folder: str,
        library: LoadedObject | None,
    ) -> None:
        files = self.run.environment.files
        for step in known_steps:
            if step.only_with and not files.is_file(os.path.join(folder, step.only_with)):
                continue
            attempts = [LOAD_HOOKS[step.hook](context, library)] if step.hook else []
            if step.module:
                self._import_within(step.module, step.sure)
            if step.library:
                mode = Mode.NOW | Mode.GLOBAL if step.mode == "global" else Mode.NOW
                within = replace(context, sure=context.sure and step.sure)
                attempts += [
                    within.load(path, mode) for path in files.matching(os.path.join(folder, step.library))
                ]
            for attempt in filter(None, attempts) if step.sure and not context.deferred else ():
                self._fail(context, attempt, "ImportError" if step.hook else "OSError")


def _gist(answer: Value) -> object:
    """A failure's words, and otherwise little more than that there is an answer."""
    if type(answer) is Namespace or type(answer) is Ref:
        return True
    if answer is UNSET:
        return False
    if isinstance(answer, NumpyRefusal):
        return "refused by NumPy"
    if isinstance(answer, Raised):
        return answer.cause.failure if answer.cause else "suspected" if answer.suspects else False
    if isinstance(answer, Attempt):
        return answer.failure
    if isinstance(answer, Library):
        return True
    return answer if isinstance(answer, (str, int, tuple)) else answer is not None
