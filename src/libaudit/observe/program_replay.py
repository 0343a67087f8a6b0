"""The replay of a program that is not Python: each library that it opens is a request of its own."""

import os
from collections.abc import Mapping

from libaudit.hosts.program.recorded import Opening, RecordedHost
from libaudit.loader.records import LoadedObject, Mode, Outcome, Program
from libaudit.observe.records import Load, Recording, Trace
from libaudit.observe.replay import Replay, words_of
from libaudit.packages.environment import Environment
from libaudit.platforms import Assumptions
from libaudit.process.run import Attempt, Certainty, Request


class ProgramReplay(Replay):
    def __init__(
        self,
        environment: Environment,
        variables: Mapping[str, str],
        trace: Trace,
        recording: Recording,
        executable: str | None,
    ) -> None:
        program, files = Program(), environment.files
        if executable is None:
            program.usual_needs = tuple(trace.start.mapped)
        # The loader lists every folder that it might try, with those for each kind of processor.
        seen = trace.search_path and [
            os.path.normpath(f) for f in trace.search_path if f and files.is_folder(f)
        ]
        self._host = RecordedHost(environment, variables, Assumptions(), executable, program, seen)
        self._host.name = os.path.basename(trace.start.name)
        super().__init__(self._host, trace, recording, executable)

    def _open(self, load: Load, name: str, mode: Mode, caller: LoadedObject | None) -> Outcome:
        if load.worked or load.mapped:
            self._host.openings.append(Opening(name, mode, caller.binary.path if caller else None))
        return super()._open(load, name, mode, caller)

    def _attributed(self, load: Load, outcome: Outcome, caller: LoadedObject | None) -> Attempt | None:
        path = load.root or load.name
        request = Request(os.path.normpath(path), is_library=True)
        attempt = Attempt(request, outcome, Certainty.NAMED)
        if not (load.worked or load.mapped):
            self._host.openings.append(Opening(load.name, Mode.LAZY, caller.binary.path if caller else None))
        if self._is_foreign_plug_in(outcome):
            return None
        self._host.openings[-1].seen = attempt
        return attempt

    def _settle_failures(self) -> None:
        """Programs try many files in vain. The one that counts is the last that the program complains of."""
        if not self._status:
            if not self._trace.start.worked:  # a helper that the command can do without
                self.run.attempts[0].certainty = Certainty.OPTIONAL
            return
        if (call := self._trace.last_undefined) and not self._trace.finished:
            path = os.path.realpath(call[0]) if os.sep in call[0] else self._host.executable
            self._host.failed_call = path or "", call[1]
            self._host.make_first_calls(self.run)
            if self.run.attempts[-1].is_call:
                return
        failed = [attempt for attempt in self.run.attempts[1:] if attempt.outcome.problems]
        refused = [attempt for attempt in failed if attempt.outcome.root]
        if self._error_output:
            named = [a for a in (*failed, *refused) if words_of(a) in self._error_output]
        else:  # a terminal cannot be read back
            named = [attempt for attempt in refused[-1:] if self._is_last(attempt)]
        for attempt in named[-1:]:
            attempt.fatal = True

    def _is_last(self, attempt: Attempt) -> bool:
        """Printing an error can load more of the program's own parts."""
        later = self.run.attempts[self.run.attempts.index(attempt) + 1 :]
        return all(other.outcome.problems or self._host.is_own(other.request) for other in later)
