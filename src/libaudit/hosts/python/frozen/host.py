"""PyInstaller's bootloader as a host: it puts the bundle first on the search path, and then opens Python."""

import re
from dataclasses import replace

from libaudit.hosts.python.host import PythonHost
from libaudit.hosts.python.modules import extension_at
from libaudit.loader.process import Process
from libaudit.loader.records import Machine, Mode, Outcome
from libaudit.platforms import Variables, changed
from libaudit.process.entry import Entry
from libaudit.process.run import Certainty, Request, Run
from libaudit.results import GapKind


class FrozenHost(PythonHost):
    def machine(self, changes: Variables) -> Machine:
        machine, environment = super().machine(changes), self.environment
        if environment.platform.system != "linux":
            return machine
        folder = environment.on_target(environment.interpreter.prefix or "")
        path = ":".join(filter(None, [folder, machine.variables.get("LD_LIBRARY_PATH")]))
        return replace(machine, variables=changed(machine.variables, {"LD_LIBRARY_PATH": path}))

    def launch(self, entry: Entry) -> Run:
        """Then each of the other extensions alone, since something in the bundle may import it."""
        if (run := self.start()).attempts[0].fatal:
            return run  # without its Python, every extension would fail too
        run, environment = super().launch(entry), self.environment
        _weigh_doubts(run)
        tried = {loaded.binary.path for attempt in run.attempts for loaded in attempt.outcome.added}
        for file in environment.native_files:
            if environment.files.real(file.path) not in tried and extension_at(environment, file):
                self.perform(run, Request(file.path, Certainty.PLUGIN, is_library=True))
        return run

    def adopt(self, process: Process) -> Run:
        started, interpreter = process.started, self.environment.interpreter
        process.change_search("dll folder", interpreter.prefix or "")
        if interpreter.frozen_library and not started.problems:
            core = process.open(interpreter.frozen_library, Mode.NOW | Mode.GLOBAL)
            process.started = Outcome(started.root, (*started.added, *core.added), core.problems)
        return super().adopt(process)


def _weigh_doubts(run: Run) -> None:
    """An outline decides no condition, but a package none of whose native code loads is in trouble anyway."""
    working = {run.package_of(loaded) for loaded in run.objects if loaded.parent is None}
    settled = set()
    for attempt in run.attempts[1:]:
        root = attempt.outcome.root
        if (
            root
            and attempt.outcome.problems
            and not (attempt.is_decided or attempt.guarded or attempt.deferred)
        ):
            package = run.package_of(root)
            if package not in working and package.kind != "stdlib":
                attempt.needed_for = f"any of {package.name}'s native code"
                settled.add(attempt.failure)
    # The lines are the outline's, and each of them meets the same failure.
    gaps = (replace(gap, reason=re.sub(r"^line \d+: ", "", gap.reason)) for gap in run.gaps)
    distinct = {(gap.reason, gap.kind is GapKind.CONDITION or gap.path): gap for gap in gaps}
    run.gaps = [gap for gap in distinct.values() if not gap.reason.endswith(tuple(settled))]
