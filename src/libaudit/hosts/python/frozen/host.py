"""PyInstaller's bootloader as a host: it puts the bundle first on the search path, and then opens Python."""

from dataclasses import replace

from libaudit.hosts.python.host import PythonHost
from libaudit.loader.process import Process
from libaudit.loader.records import Machine, Mode, Outcome
from libaudit.platforms import Variables
from libaudit.process.run import Run


class FrozenHost(PythonHost):
    def machine(self, changes: Variables) -> Machine:
        machine, environment = super().machine(changes), self.environment
        if environment.platform.system != "linux":
            return machine
        folder = environment.on_target(environment.interpreter.prefix or "")
        path = ":".join(filter(None, [folder, machine.variables.get("LD_LIBRARY_PATH")]))
        return replace(machine, variables={**machine.variables, "LD_LIBRARY_PATH": path})

    def adopt(self, process: Process) -> Run:
        started, interpreter = process.started, self.environment.interpreter
        process.change_search("dll folder", interpreter.prefix or "")
        if interpreter.frozen_library and not started.problems:
            core = process.open(interpreter.frozen_library, Mode.NOW | Mode.GLOBAL)
            process.started = Outcome(started.root, (*started.added, *core.added), core.problems)
        return super().adopt(process)
