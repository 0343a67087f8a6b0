"""Audits a recording with the rules of a scan."""

import os
import re
import shutil
from collections import Counter, defaultdict
from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import replace

from libaudit.audit.options import Options
from libaudit.audit.report import Audit, distinct_gaps
from libaudit.audit.session import Session, open_session
from libaudit.binaries.records import Binary
from libaudit.binaries.store import BinaryStore
from libaudit.errors import LibauditError, TargetError
from libaudit.files.system import FileSystem
from libaudit.hosts.program.environment import is_of_system, open_program
from libaudit.loader.system import host_platform
from libaudit.observe.launchers import launcher_family
from libaudit.observe.program_replay import ProgramReplay
from libaudit.observe.records import (
    Difference,
    Observation,
    ObservedProcess,
    Recording,
    Trace,
    is_interpreter,
    unrecorded,
)
from libaudit.observe.replay import Replay
from libaudit.observe.symptoms import findings_in
from libaudit.observe.unpacked import point_into_bundle
from libaudit.process.run import Run
from libaudit.results import Gap, GapKind, Report, Severity, Unreadable
from libaudit.targets.base import Subject
from libaudit.targets.bundles.marks import is_frozen
from libaudit.wording import listed

_IN_PREFIX = re.compile(r"(.*?)[/\\](?:lib(?:64)?/python[\d.t]+|Lib)[/\\](site-packages|lib-dynload)[/\\]")


def audit_recording(recording: Recording, options: Options) -> Observation:
    if not recording.traces:
        reason = listed(map(str, recording.gaps)) or "the program is static, protected or too brief"
        raise LibauditError(f"nothing was recorded: {reason}")
    with ExitStack() as stack:
        return _Auditor(recording, options, stack).observation()


class _Auditor:
    def __init__(self, recording: Recording, options: Options, stack: ExitStack) -> None:
        self._recording = recording
        self._options = replace(options, activates_conda=False)
        self._stack = stack
        self._variables = options.variables()
        self._launcher = launcher_family(self._variables, recording.traces)
        self._sessions: dict[str, Session] = {}
        self._homes: dict[str, Session] = {}
        self._runs: dict[Session, list[Run]] = defaultdict(list)
        self._differences: dict[tuple[str, str], Difference] = {}
        self._unreadable: list[Unreadable] = []
        self._gaps = list(recording.gaps)

    def observation(self) -> Observation:
        traces = self._recording.traces
        counts = Counter(map(_signature, traces))
        distinct = {_signature(trace): trace for trace in reversed(traces)}
        # The shells and tools around a program are only recorded, unless there is nothing else.
        chosen = [t for t in traces if _is_python(t) or not _is_plain_tool(t, self._variables)] or traces
        processes = []
        for signature, count in counts.items():
            trace = distinct[signature]
            program = _program(trace, self._variables)
            run = self._audit(trace, program) if trace in chosen else None
            first = [o.binary.path for o in run.objects[:2]] if run else [program]
            files = dict.fromkeys(map(os.path.realpath, [*filter(None, first), *trace.files]))
            name = trace.start.name
            processes.append(ObservedProcess(name, bool(trace.forked_from), bool(run), tuple(files), count))
        if not self._runs:
            raise LibauditError(f"no process could be audited: {listed(map(str, self._gaps))}")
        loaded = dict.fromkeys(path for process in processes if process.audited for path in process.loaded)
        report = self._with_last_words(self._report(tuple(loaded)))
        return Observation(report, self._recording.status, (*processes,), (*self._differences.values(),))

    def _with_last_words(self, report: Report) -> Report:
        """For a failure that the loads do not explain: a fault that the program's own output states."""
        if not self._recording.status or any(f.severity is Severity.ERROR for f in report.findings):
            return report
        stated = (f for f in findings_in(self._recording.error_output) if f.severity is Severity.ERROR)
        # The loader's record is the better witness of what the loader did, unless a part of it is lost.
        trusted = self._recording.from_glibc and not self._gaps
        added = [
            replace(finding, details=(*finding.details, "from what the program wrote to standard error"))
            for finding in stated
            if not (trusted and finding.rule.startswith("load-"))
        ]
        return replace(report, findings=(*added, *report.findings))

    def _audit(self, trace: Trace, program: str | None) -> Run | None:
        try:
            session = (
                self._environment_of(trace, program) if _is_python(trace) else self._home_of(trace, program)
            )
        except TargetError as error:
            self._gaps.append(unrecorded(f"{trace.start.name} was not audited: {error}"))
            return None
        self._options.progress("auditing what was loaded")
        environment = session.host.environment
        if _is_python(trace):
            executable = environment.interpreter.executable if is_interpreter(trace.start.name) else program
            replay = Replay(session.host, trace, self._recording, executable)
        else:
            executable = environment.path if environment.kind == "program" else None
            replay = ProgramReplay(environment, self._variables, trace, self._recording, executable)
        run = replay.run
        run.launched_by = self._launcher
        self._runs[session].append(run)
        self._unreadable += [Unreadable(path, "loaded, but gone or unreadable now") for path in replay.gone]
        compared = replay.prediction.differences(run, self._recording.status == 0 and not trace.forked_from)
        for difference in (*replay.differences, *(compared if _is_python(trace) else ())):
            self._differences.setdefault((difference.kind, difference.path), difference)
        return run

    def _home_of(self, trace: Trace, program: str | None) -> Session:
        """The log has only the program's name. Where that leads to no file, a library stands for it."""
        store = BinaryStore(FileSystem())
        binary = store.examine(program) if program else None
        files = (store.examine(path) for path in trace.files)
        known = next((b for b in (binary, *files) if isinstance(b, Binary)), None)
        if known is None:
            raise TargetError("neither its file nor any library of it can be read")
        if known.path not in self._homes:
            environment = open_program(store, known)
            if known is not binary:
                environment = replace(environment, kind="programs", programs=())
            self._homes[known.path] = Session(Subject(environment, self._variables), self._options, True)
        return self._homes[known.path]

    def _environment_of(self, trace: Trace, program: str | None) -> Session:
        """The log has only the program's name, and a wrapper may have changed PATH. Its files say more."""
        binary = BinaryStore(FileSystem()).examine(program) if program else None
        if isinstance(binary, Binary) and is_frozen(binary):
            session = self._open(binary.path)
            point_into_bundle(trace, session.host.environment.interpreter.prefix or "")
            return session
        places = [match for path in trace.files if (match := _IN_PREFIX.match(os.path.abspath(path)))]
        prefixes = [match[1] for match in sorted(places, key=lambda match: match[2] != "site-packages")]
        prefixes = [prefix for prefix in prefixes if _is_environment(prefix)]
        if program and is_interpreter(trace.start.name):
            session = self._open(program)
            interpreter = session.host.environment.interpreter
            own = {os.path.realpath(p) for p in (interpreter.prefix, interpreter.base_prefix) if p}
            is_exact = os.sep in trace.start.name and host_platform().system == "linux"
            if is_exact or not prefixes or os.path.realpath(prefixes[0]) in own:
                return session
        if not prefixes and not trace.files:
            raise TargetError("it loaded nothing")
        return self._open([*prefixes, *(match[1] for match in places), *trace.files][0])

    def _open(self, target: str) -> Session:
        if target not in self._sessions:
            session = self._stack.enter_context(open_session([target], self._options, one_process=True))
            path = session.host.environment.path
            same = (other for other in self._sessions.values() if other.host.environment.path == path)
            self._sessions[target] = next(same, session)
        return self._sessions[target]

    def _report(self, loaded: tuple[str, ...]) -> Report:
        sessions = sorted(
            self._runs, key=lambda session: -max(len(run.objects) for run in self._runs[session])
        )
        report = sessions[0].report([Audit(self._runs[session], is_one_process=True) for session in sessions])
        unreadable = {item.path: item for item in (*self._unreadable, *report.unreadable)}
        known = [gap for gap in report.gaps if gap.kind is GapKind.FILE]
        gone = unreadable.keys() - {gap.path for gap in known}
        lost = (Gap(GapKind.FILE, None, path, unreadable[path].reason) for path in sorted(gone))
        return replace(
            report,
            loaded=loaded,
            unreadable=tuple(unreadable[path] for path in sorted(unreadable)),
            library_count=len(loaded),
            # What a scan would have to assume or guess was seen here.
            assumed=(),
            gaps=distinct_gaps([*self._gaps, *known, *lost]),
        )


def _signature(trace: Trace) -> object:
    loads = ((load.name, load.worked, *load.mapped.values()) for load in (trace.start, *trace.loads))
    return bool(trace.forked_from), *loads


def _is_python(trace: Trace) -> bool:
    return is_interpreter(trace.start.name) or any(
        os.path.basename(path).startswith("libpython") or _IN_PREFIX.match(path) for path in trace.files
    )


def _is_plain_tool(trace: Trace, variables: Mapping[str, str]) -> bool:
    """A program of the system's that starts, and has nothing but the system's libraries."""
    paths = [*filter(None, [_program(trace, variables)]), *trace.files]
    files = FileSystem()
    return (
        trace.start.worked
        and not trace.loads
        and not trace.last_undefined
        and all(is_of_system(files, os.path.realpath(path)) for path in paths)
    )


def _is_environment(prefix: str) -> bool:
    return any(os.path.exists(os.path.join(prefix, mark)) for mark in ("pyvenv.cfg", "conda-meta"))


def _program(trace: Trace, variables: Mapping[str, str]) -> str | None:
    found = shutil.which(trace.start.name, path=variables.get("PATH"))
    return os.path.abspath(found) if found else None
