"""Starts a program, or each program of a folder, and opens the libraries that the user names."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

from libaudit import shell
from libaudit.binaries.elf.binary import ElfBinary
from libaudit.binaries.records import Binary
from libaudit.errors import UsageError
from libaudit.hosts.program import calls
from libaudit.hosts.program.environment import ProgramEnvironment, is_of_system
from libaudit.hosts.python import known
from libaudit.hosts.python.load_hooks import LOAD_HOOKS
from libaudit.hosts.python.loading import Context
from libaudit.hosts.python.requests import file_named
from libaudit.loader.process import Process
from libaudit.loader.records import Fault, LoadedObject, Machine, Mode, Problem, Program, Via
from libaudit.packages.distributions import Distribution
from libaudit.packages.environment import Environment
from libaudit.packages.layout import is_library_name
from libaudit.platforms import Assumptions, Variables
from libaudit.process.contenders import Contender, Profile
from libaudit.process.host import Host, Progress
from libaudit.process.run import Certainty, Request, Run
from libaudit.results import Gap, GapKind
from libaudit.wording import listed

_OPENERS = frozenset({"dlopen", "LoadLibraryA", "LoadLibraryW", "LoadLibraryExA", "LoadLibraryExW"})
_LONGEST_LAUNCHER = 2**16


class ProgramHost(Host):
    verb = "load"

    def __init__(
        self,
        environment: Environment,
        variables: Mapping[str, str],
        assumptions: Assumptions,
        executable: str | None,
        program: Program | None = None,
    ) -> None:
        """Without an executable it stands for a folder, and only surveys."""
        super().__init__(environment, program or Program(), variables, assumptions)
        self.executable = executable
        self.name = os.path.basename(executable or environment.path)

    def machine(self, changes: Variables) -> Machine:
        return replace(super().machine(changes), executable=self.executable)

    def adopt(self, process: Process) -> Run:
        if problem := self._missing_loader(process.started.root):
            process.started = replace(process.started, problems=(problem,))
        return super().adopt(process)

    def _missing_loader(self, program: LoadedObject | None) -> Problem | None:
        """The kernel opens the loader, so no search comes into it."""
        files = self.environment.files
        path = program and isinstance(program.binary, ElfBinary) and program.binary.program_loader
        if not path or not (self.environment.has_system or files.root) or files.real(files.locate(path)):
            return None
        return Problem(Fault.MISSING_LIBRARY, f"{self.name}: No such file or directory", program, path)

    def own_requests(self) -> list[Request] | None:
        return [] if self.executable else None

    def perform(self, run: Run, request: Request) -> bool:
        run.requests.append(request)
        if run.attempts[0].fatal:
            return False
        attempt = Context(run, request).load(request.name, Mode.NOW)
        attempt.fatal = bool(attempt.outcome.problems)
        return not attempt.fatal

    def make_first_calls(self, run: Run) -> None:
        if run.attempts[0].fatal:
            return
        self._call_own_functions(run)
        for library in known.table().libraries:
            for loaded in [loaded for loaded in run.objects if loaded.binary.defines(library.defines)]:
                cause = run.reached_by(loaded)
                context = Context(run, cause.request, sure=cause.is_decided, deferred=True)
                for hook in filter(None, (step.hook for step in library.at_first_call)):
                    LOAD_HOOKS[hook](context, loaded)

    def _call_own_functions(self, run: Run) -> None:
        files = self.environment.files
        own = [o for o in run.objects if o.via is Via.PROGRAM or not is_of_system(files, o.binary.path)]
        for loaded in own:
            if names := calls.unbound_functions(run, loaded):
                calls.record_call(run, loaded, names, Certainty.OPTIONAL)
        owner = run.owner(own[0]) if own else None
        openers = [
            o.binary.name for o in own if run.owner(o) is owner and _OPENERS & o.binary.symbols.undefined
        ]
        if openers and not run.requests:
            reason = (
                f"what {listed(openers)} may open by name is not known; "
                "give those libraries to --import, or use libaudit run"
            )
            run.gaps.append(Gap(GapKind.NAME, None, self.executable, reason))

    def request_named(self, name: str) -> Request:
        if self.executable is None:
            raise UsageError(f"--import needs one program, and {self.environment.name} is a folder of them")
        path = file_named(self.environment, name)
        if path is None and (os.sep in name or not is_library_name(name)):
            raise UsageError(f"{self.name} is no Python, and {name} is no library that it could open")
        return Request(path or name, is_library=True)

    def requests_for_file(self, path: str) -> list[Request]:
        return [Request(path, is_library=True)]

    def path_of(self, module: str) -> str | None:
        return None

    def modules_of(self, distribution: Distribution) -> list[Binary]:
        return []

    def survey(self, progress: Progress) -> list[Profile]:
        """Each program in a process of its own, and then the libraries that none of them needs."""
        environment = self.environment
        assert isinstance(environment, ProgramEnvironment)
        runs = []
        for number, path in enumerate(environment.programs, 1):
            progress(f"starting {os.path.basename(path)} ({number} of {len(environment.programs)})")
            runs.append(self._as_launched(ProgramHost(environment, self.variables, self._assumptions, path)))
        _merge_open_names(runs)
        profiles = [
            Profile(environment.owner(path), run)
            for path, run in zip(environment.programs, runs, strict=True)
        ]
        return [*profiles, *self._plug_ins(runs)]

    def _as_launched(self, host: "ProgramHost") -> Run:
        """A script beside it may start it with the folder's libraries on the search path."""
        run = host.run([])
        if not run.attempts[0].fatal or not (launchers := list(self._launchers())):
            return run
        folders = dict.fromkeys(os.path.dirname(file.path) for file in self.environment.native_files)
        launched = host.run([], {"LD_LIBRARY_PATH": ":".join(map(self.environment.on_target, folders))})
        if launched.attempts[0].fatal:
            return run
        reason = f"it starts only with LD_LIBRARY_PATH set, which {listed(launchers)} may do"
        launched.gaps.append(Gap(GapKind.CONDITION, None, host.executable, reason))
        return launched

    def _launchers(self) -> Iterator[str]:
        files, top = self.environment.files, self.environment.path
        for folder in (top, os.path.join(top, "bin")):
            for name in files.entries(folder):
                start = files.read_start(os.path.join(folder, name), _LONGEST_LAUNCHER)
                if start.startswith(b"#!") and b"LD_LIBRARY_PATH=" in start:
                    yield name

    def _plug_ins(self, runs: Sequence[Run]) -> Iterator[Profile]:
        environment = self.environment
        covered = {
            loaded.binary for run in runs for attempt in run.attempts for loaded in attempt.outcome.added
        }
        for owner, files in environment.files_by_owner.items():
            run = self.start()
            for binary in filter(None, (environment.store.get(file.path) for file in files)):
                if binary not in covered and environment.suits(binary):
                    request = Request(binary.path, Certainty.PLUGIN, is_library=True)
                    run.requests.append(request)
                    covered.update(
                        [binary], (o.binary for o in Context(run, request).load(binary.path).outcome.added)
                    )
            if run.requests:
                yield Profile(owner, run)

    def bring_together(self, groups: Iterable[Sequence[Contender]]) -> Iterable[Run]:
        return ()  # programs share no process

    def reproducer(self, requests: Sequence[Request], then_run: str, variables: Variables) -> str | None:
        if requests or self.executable is None:
            return None
        return shell.with_variables(shell.join(self.environment.on_target(self.executable)), variables)


def _merge_open_names(runs: Sequence[Run]) -> None:
    """One gap for all the programs that can open libraries."""
    gaps = [gap for run in runs for gap in run.gaps if gap.kind is GapKind.NAME]
    if len(gaps) > 1:
        for run in runs:
            run.gaps = [gap for gap in run.gaps if gap.kind is not GapKind.NAME]
        names = listed(os.path.basename(gap.path or "") for gap in gaps)
        reason = f"what {names} may open by name is not known; use libaudit run"
        runs[0].gaps.append(Gap(GapKind.NAME, None, None, reason))
