"""Turns a trace into the `Run` that the rules read. Where the model and the log disagree, the log wins."""

import os
from collections.abc import Mapping
from dataclasses import replace

from libaudit.binaries.elf.binary import ElfBinary
from libaudit.loader.glibc.process import GlibcProcess
from libaudit.loader.process import Process
from libaudit.loader.records import (
    Candidate,
    Edge,
    Fault,
    LoadedObject,
    Machine,
    Mode,
    Outcome,
    Problem,
    Via,
)
from libaudit.loader.start import start_process
from libaudit.observe.prediction import Prediction
from libaudit.observe.records import Difference, Load, Recording, Trace
from libaudit.process.host import Host
from libaudit.process.run import Attempt, Certainty, Run


class _LoggedProcess(GlibcProcess):
    """Takes the files that the log names, and leaves the binding of symbols to the model."""

    def __init__(self, machine: Machine, start: Load) -> None:
        self.logged = start
        super().__init__(machine)

    def _find(self, name: str, requester: LoadedObject | None, opening: bool = False) -> Edge | Problem:
        path = self.logged.mapped.get(name)
        binary = self.machine.store.examine(path) if path and name not in self._by_name else None
        if path and isinstance(binary, ElfBinary):
            expected, _ = next(self.findable(name, requester), (None, ""))
            if expected is not binary:
                return self._accept(
                    binary, name, Candidate(path, Via.OBSERVED), None if opening else requester
                )
        return super()._find(name, requester, opening)

    def _unload_from(self, first: int) -> None:
        if not self.logged.worked:
            super()._unload_from(first)


class Replay:
    def __init__(self, host: Host, trace: Trace, recording: Recording, executable: str | None):
        self._trace = trace
        self._status = recording.status
        self._error_output = recording.error_output
        self._from_glibc = recording.from_glibc
        self._environment = host.environment
        self.prediction = Prediction(host)
        self.differences: list[Difference] = []
        self.gone: list[str] = []
        """Files that were loaded and can no longer be read."""
        machine = replace(self.prediction.run.process.machine, executable=executable)
        process: Process
        if recording.from_glibc:
            process = _LoggedProcess(replace(machine, variables=self._variables(machine)), trace.start)
        else:
            process = start_process(machine)
        if trace.start.worked:
            process.started = replace(process.started, problems=())
        self.run: Run = host.adopt(process)
        self._play()

    def _variables(self, machine: Machine) -> Mapping[str, str]:
        """A wrapper script may have changed the preloads, which come before the program's own needs."""
        program = machine.store.examine(machine.executable) if machine.executable else None
        needs = {need.name for need in program.needs} if isinstance(program, ElfBinary) else set()
        names = list(self._trace.start.mapped)
        preloads = names[: next((index for index, name in enumerate(names) if name in needs), 0)]
        given = machine.variables.get("LD_PRELOAD", "").replace(":", " ").split()
        if not preloads or preloads == given:
            return machine.variables
        return {**machine.variables, "LD_PRELOAD": ":".join(preloads)}

    def _play(self) -> None:
        run, trace = self.run, self._trace
        for position, load in enumerate(trace.loads):
            inherited = position < trace.inherited
            if load.was_closed or (inherited and not load.worked):
                continue
            if load.promotes:
                self._open(load, load.name, Mode.NOW | Mode.GLOBAL | Mode.NOLOAD, None)
            elif attempt := self._attempt(load):
                if inherited and position >= trace.surely_inherited:
                    attempt.certainty = Certainty.UNDECIDED
                run.requests += [attempt.request] if attempt.request not in run.requests else []
                run.record(attempt)
        self._settle_failures()
        # The log holds no variables, so those that packages set are taken from their source.
        predicted = self.prediction.run
        run.variables.update({name: predicted.variables[name] for name in predicted.variable_setters})
        run.variable_setters |= predicted.variable_setters
        run.imported |= predicted.imported
        if self._status:
            for abort in predicted.aborts:
                cause = next((o for o in run.objects if o.binary is abort.because_of.binary), None)
                attempt = next((a for a in run.attempts if a.request == abort.attempt.request), None)
                run.aborts += [replace(abort, attempt=attempt, because_of=cause)] if cause and attempt else []

    def _open(self, load: Load, name: str, mode: Mode, caller: LoadedObject | None) -> Outcome:
        process = self.run.process if load.worked else self.run.process.fork()
        if isinstance(process, _LoggedProcess):
            process.logged = load
        return process.open(name, mode, caller)

    def _attempt(self, load: Load) -> Attempt | None:
        run, files = self.run, self._environment.files
        if self._from_glibc:
            self.gone += [path for path in load.mapped.values() if not self._environment.store.get(path)]
        calling = files.real(load.caller) if "/" in load.caller else None
        caller = next((loaded for loaded in run.objects if loaded.binary.path == calling), None)
        mode = (Mode.LAZY if load.lazy else Mode.NOW) | (Mode.DEEPBIND if load.deep else 0)
        outcome = self._open(load, load.name, Mode(mode), caller)
        if not load.worked and not load.mapped and outcome.root:
            return None  # RTLD_NOLOAD: it only asked whether the file was loaded
        if self.gone and not set(self.gone).isdisjoint(load.mapped.values()) and not outcome.root:
            return None
        outcome = self._as_logged(load, outcome)
        if not outcome.added and not outcome.problems:
            return None
        return self._attributed(load, outcome, caller)

    def _is_foreign_plug_in(self, outcome: Outcome) -> bool:
        """Libraries try plug-ins that were made for other hosts, and do without them."""
        return not self._status and any(
            p.fault is Fault.MISSING_SYMBOL and not p.name for p in outcome.problems
        )

    def _attributed(self, load: Load, outcome: Outcome, caller: LoadedObject | None) -> Attempt | None:
        """The load, with the request behind it."""
        if caller and not self._is_python(caller):
            if self._is_foreign_plug_in(outcome):
                return None
            cause = self.run.reached_by(caller)
            return Attempt(cause.request, outcome, Certainty.NAMED, cause.importers, deferred=True)
        request, importers = self.prediction.explain(load.root or load.name)
        return Attempt(request, outcome, Certainty.NAMED, importers)

    def _is_python(self, caller: LoadedObject) -> bool:
        name = caller.binary.name
        return caller.via is Via.PROGRAM or name.startswith(("libpython", "_ctypes.", "_cffi_backend."))

    def _as_logged(self, load: Load, outcome: Outcome) -> Outcome:
        path = os.path.realpath(load.root) if load.root else load.name
        if load.worked and outcome.problems:
            if self._from_glibc and not self.gone:
                detail = f"it loaded, though the simulation says: {outcome.problems[0].message}"
                self.differences.append(Difference("outcome", path, detail))
            return replace(outcome, problems=()) if self._from_glibc else Outcome(None)
        if load.worked or outcome.problems:
            return outcome
        problem = _logged_problem(load, outcome)
        if problem or load.unmapped:
            reason = problem.message if problem else load.error or "the log gives no reason"
            detail = f"it failed, though the simulation loads it: {reason}"
            self.differences.append(Difference("outcome", path, detail))
        return replace(outcome, problems=(problem,)) if problem else Outcome(None)

    def _settle_failures(self) -> None:
        """The log does not say whether Python caught a failure. A program that ends well has coped."""
        ending = True
        for attempt in reversed(self.run.attempts[1:]):
            root = attempt.outcome.root
            if not attempt.outcome.problems:
                # Printing a traceback can import more of the standard library.
                ending &= root is None or self.run.owner(root).kind == "stdlib"
            elif self._status and not attempt.deferred:
                predicted = self.prediction.attempt_at(_path_of(attempt))
                if predicted and predicted.outcome.problems and predicted.is_decided:
                    attempt.fatal = predicted.fatal
                else:
                    attempt.fatal = ending and self._status > 0 and not (predicted and predicted.guarded)
                ending = False
        # Where the program's last words name some failures, it has survived the others.
        fatal = [attempt for attempt in self.run.attempts[1:] if attempt.fatal]
        if named := [attempt for attempt in fatal if words_of(attempt) in self._error_output]:
            for attempt in fatal:
                attempt.fatal = attempt in named


def words_of(attempt: Attempt) -> str:
    """The part of the loader's message that holds no folder."""
    problem = attempt.outcome.problems[0]
    if problem.fault in (Fault.MISSING_SYMBOL, Fault.MISSING_VERSION):
        return problem.lacking[0]
    return problem.message.rpartition("/")[2]


def _path_of(attempt: Attempt) -> str:
    root = attempt.outcome.root
    return root.binary.path if root else attempt.outcome.problems[0].name


def _logged_problem(load: Load, outcome: Outcome) -> Problem | None:
    def added(path: str) -> LoadedObject | None:
        return next((o for o in outcome.added if o.binary.path == os.path.realpath(path)), None)

    path, found, symbol = (load.error or "").partition(": undefined symbol: ")
    if found and (requester := added(path)):
        return Problem(Fault.MISSING_SYMBOL, load.error or "", requester, lacking=(symbol.partition(",")[0],))
    if load.unmet and load.unmapped:
        name, needer = load.unmet
        message = f"{name}: cannot open shared object file: No such file or directory"
        return Problem(Fault.MISSING_LIBRARY, message, added(needer), name)
    return None
