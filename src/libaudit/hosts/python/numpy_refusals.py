"""The exception of an extension that loads, and then finds that it was built for another NumPy."""

from libaudit.hosts.python.evaluator.values import Instance, Raised, Ref
from libaudit.loader.process import closure
from libaudit.process.run import Attempt, Caught, Run
from libaudit.runtimes import numpy_abi
from libaudit.runtimes.numpy_abi import Use

_ERRORS = {Use.TYPES: (Caught.BAD_VALUE, "ValueError"), Use.TABLE: (Caught.REFUSAL, "ImportError")}


class NumpyRefusal(Raised):
    """Raised only where a handler carries on, so that its flags and fallbacks count.

    Elsewhere `numpy-abi` reports the failure, and the import goes on to show what else is wrong.
    """


def caught_refusal(run: Run, attempt: Attempt) -> NumpyRefusal | None:
    module = attempt.outcome.root
    numpy = numpy_abi.installed_release(run.environment) if attempt.caught else None
    if module is None or numpy is None or run.owner(module) is numpy[0]:
        return None
    misfits = (numpy_abi.misfit_of(numpy[1], module.binary, file.binary) for file in closure([module]))
    for misfit in misfits:
        if misfit and misfit.at_import:
            kind, name = _ERRORS[misfit.use]
            error = Instance(Ref(f"builtins.{name}"), is_open=True)
            return NumpyRefusal(error, attempt) if kind in attempt.caught else None
    return None
