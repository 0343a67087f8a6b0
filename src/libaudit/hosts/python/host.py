"""CPython as a host."""

import os
from collections.abc import Iterable, Mapping, Sequence

from libaudit import shell
from libaudit.binaries.records import Binary
from libaudit.hosts.python.doubts import note_doubts_of_process
from libaudit.hosts.python.evaluator.source import expect_imports
from libaudit.hosts.python.importer import ImportSystem
from libaudit.hosts.python.known import find_module
from libaudit.hosts.python.modules import extension_at
from libaudit.hosts.python.program import CPython
from libaudit.hosts.python.public_names import public_request
from libaudit.hosts.python.requests import request_named, top_level_modules
from libaudit.hosts.python.scenarios import Scenarios
from libaudit.hosts.python.scripts.settings import statements_before
from libaudit.hosts.python.survey import survey
from libaudit.loader.process import Process
from libaudit.loader.records import Mode
from libaudit.packages.distributions import Distribution
from libaudit.packages.environment import Environment
from libaudit.packages.layout import NativeFile
from libaudit.platforms import Assumptions, Variables
from libaudit.process.contenders import Contender, Profile
from libaudit.process.entry import Entry
from libaudit.process.host import Host, Progress
from libaudit.process.run import Request, Run


class PythonHost(Host):
    def __init__(
        self,
        environment: Environment,
        variables: Mapping[str, str],
        assumptions: Assumptions,
        one_process: bool,
    ) -> None:
        program = CPython(environment.platform.system, environment.interpreter.version)
        super().__init__(environment, program, variables, assumptions)
        if environment.interpreter.is_embedded:
            self.name = os.path.basename(environment.interpreter.executable or "")
        self._is_one_process = one_process
        self._usual: dict[Request, Request] = {}
        # A survey loads every extension anyway, so it need not guess which of them import each other.
        self.importer = ImportSystem(environment, guess_native_imports=one_process)

    def adopt(self, process: Process) -> Run:
        run = super().adopt(process)
        self.importer.start(run)
        return run

    def own_entry(self) -> Entry | None:
        bundle = self.environment.bundle
        if bundle and bundle.entry_point:
            return Entry(bundle.entry_point, is_module=True, folder=bundle.folder)
        return Entry(bundle.script) if bundle and bundle.script else None

    def usual_request(self, request: Request) -> Request:
        if request not in self._usual:
            self._usual[request] = public_request(self, request)
        return self._usual[request]

    def expect(self, requests: Sequence[Request]) -> None:
        modules = (find_module(self.environment, r.name) for r in requests if not r.is_library)
        expect_imports(self.environment, (package for m in modules if m for package in m.lineage))

    def perform(self, run: Run, request: Request) -> bool:
        return self.importer.perform(run, request)

    def launch(self, entry: Entry) -> Run:
        from libaudit.hosts.python.scripts.script import script_for

        run = self.start()
        self.importer.launch(run, script_for(self.environment, entry))
        self.make_first_calls(run)
        run.entry = entry
        return run

    def make_first_calls(self, run: Run) -> None:
        self.importer.first_calls(run)
        if self._is_one_process:
            note_doubts_of_process(run)

    def request_named(self, name: str) -> Request:
        return request_named(self.environment, name)

    def requests_for_file(self, path: str) -> list[Request]:
        environment = self.environment
        real = environment.files.real(path)
        files = (file for file in environment.native_files if environment.files.real(file.path) == real)
        file = next(files, NativeFile(path, ()))
        if module := extension_at(environment, file):
            return [Request(module.name)]
        package = top_level_modules(environment, environment.owner(file.path)) if file.package else []
        return [*(Request(module.name) for module in package), Request(file.path, is_library=True)]

    def path_of(self, module: str) -> str | None:
        found = find_module(self.environment, module)
        return found.path if found else None

    def modules_of(self, distribution: Distribution) -> list[Binary]:
        environment = self.environment
        modules = (
            extension_at(environment, file) for file in environment.files_by_owner.get(distribution, ())
        )
        binaries = (environment.store.examine(m.path) for m in modules if m and m.kind == "extension")
        return [binary for binary in binaries if isinstance(binary, Binary) and environment.suits(binary)]

    def survey(self, progress: Progress) -> list[Profile]:
        return survey(self, progress)

    def bring_together(self, groups: Iterable[Sequence[Contender]]) -> Iterable[Run]:
        return Scenarios(self).play(groups)

    def reproducer(self, requests: Sequence[Request], then_run: str, variables: Variables) -> str | None:
        environment = self.environment
        if environment.bundle:
            return None if then_run else shell.with_variables(self._command_of_bundle(), variables)
        if not requests or environment.interpreter.is_embedded:
            return None
        statements: list[str] = []
        for request in requests:
            statements += [s for s in statements_before(request, environment) if s not in statements]
            if request.is_library:
                mode = ", ctypes.RTLD_GLOBAL" if request.mode & Mode.GLOBAL else ""
                statements.append(
                    f"import ctypes; ctypes.CDLL({environment.on_target(request.name)!r}{mode})"
                )
            elif not all(map(str.isidentifier, request.name.split("."))):
                statements.append(f"__import__({request.name!r})")
            elif statements and statements[-1].startswith("import ") and ";" not in statements[-1]:
                statements[-1] += f", {request.name}"
            else:
                statements.append(f"import {request.name}")
        python = environment.on_target(environment.interpreter.command or "python")
        return shell.python_program(python, "; ".join([*statements, *filter(None, [then_run])]), variables)

    def _command_of_bundle(self) -> str:
        words = filter(None, [self.environment.interpreter.command, self.environment.path])
        return shell.join(*map(self.environment.on_target, words))
