"""Opens what the user named, for the length of one audit."""

import gc
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TypeVar

from libaudit.audit.options import Options
from libaudit.audit.simulator import Simulator
from libaudit.environment.targets import default_target, open_target
from libaudit.errors import TargetError, UsageError

Result = TypeVar("Result")


@contextmanager
def opened(targets: Sequence[str], options: Options) -> Iterator[Simulator]:
    """The target, ready to be audited for as long as the block lasts."""
    if len(targets) > 1:
        raise UsageError(f"give one environment at a time, not {len(targets)}")
    if options.root is not None and not os.path.isdir(options.root):
        raise TargetError(f"the root {options.root} is not a folder")
    variables = options.variables()
    options.progress("reading the environment")
    # An audit builds a great many sets that all stay alive, and collecting would only walk them again.
    was_collecting = gc.isenabled()
    gc.disable()
    try:
        environment = open_target(
            targets[0] if targets else default_target(variables), variables, options.root
        )
        one_process = bool(options.imports) or environment.kind == "library"
        yield Simulator(environment, variables, options.assumptions, one_process)
    finally:
        if was_collecting:
            gc.enable()


def presented(simulator: Simulator, result: Result) -> Result:
    """A result as the user should see it. Call it inside `opened`, before any policy is applied."""
    return result
