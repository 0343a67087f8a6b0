"""The exception of an extension that loads, and then finds that it was built for another NumPy."""

from libaudit.hosts.python.evaluator.values import Instance, Raised, Ref
from libaudit.hosts.python.modules import Module
from libaudit.loader.process import closure
from libaudit.loader.records import LoadedObject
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
    use = _refused_use(run, module) if attempt.caught else None
    if module is None or use is None or _ERRORS[use][0] not in attempt.caught:
        return None
    if use is Use.TABLE and numpy_abi.may_carry_on(module.binary):
        return None
    return NumpyRefusal(Instance(Ref(f"builtins.{_ERRORS[use][1]}"), is_open=True), attempt)


def ends_in_a_refusal(run: Run, attempt: Attempt) -> bool:
    """One that no handler survives."""
    use = _refused_use(run, attempt.outcome.root)
    return use is not None and _ERRORS[use][0] not in attempt.caught


def would_be_refused(run: Run, module: Module) -> bool:
    return _refused_use(run, run.process.fork().open(module.path).root) is not None


def _refused_use(run: Run, module: LoadedObject | None) -> Use | None:
    numpy = numpy_abi.installed_release(run.environment)
    if module is None or numpy is None or run.owner(module).key == numpy.owner.key:
        return None
    misfits = (numpy_abi.misfit_of(numpy, module.binary, file.binary) for file in closure([module]))
    return next((misfit.use for misfit in misfits if misfit and misfit.at_import), None)
