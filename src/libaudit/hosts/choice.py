"""Which host an environment has."""

from collections.abc import Mapping

from libaudit.hosts.program.host import ProgramHost
from libaudit.hosts.python.frozen.host import FrozenHost
from libaudit.hosts.python.host import PythonHost
from libaudit.packages.environment import Environment
from libaudit.platforms import Assumptions
from libaudit.process.host import Host


def host_for(
    environment: Environment, variables: Mapping[str, str], assumptions: Assumptions, one_process: bool
) -> Host:
    if environment.kind in ("program", "programs"):
        executable = environment.path if environment.kind == "program" else None
        return ProgramHost(environment, variables, assumptions, executable)
    kind = FrozenHost if environment.interpreter.frozen_library else PythonHost
    return kind(environment, variables, assumptions, one_process)
