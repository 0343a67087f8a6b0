"""Functions that glibc looks up only at their first call, and would not find (G40)."""

from collections.abc import Collection

from libaudit.binaries.elf.binary import ElfBinary
from libaudit.loader.elf_process import sees_every_symbol
from libaudit.loader.records import Fault, LoadedObject, Outcome, Problem
from libaudit.process.run import Attempt, Certainty, Run


def unbound_functions(run: Run, loaded: LoadedObject) -> list[str]:
    binary, process = loaded.binary, run.process
    if not isinstance(binary, ElfBinary) or not process.sees_system:
        return []
    symbols = binary.symbols
    wanted = (symbols.lazy_references & symbols.undefined) - symbols.weak_references
    unbound = wanted.difference(*(binding.symbols for binding in loaded.bindings))
    if not unbound or not sees_every_symbol(process.machine, process.objects):
        return []
    return sorted(name for name in unbound if not process.global_definer(name))


def record_call(run: Run, loaded: LoadedObject, names: Collection[str], certainty: Certainty) -> None:
    """The first of the names is the one that is called."""
    message = f"{loaded.opened_as}: undefined symbol: {next(iter(names))}"
    problem = Problem(Fault.MISSING_SYMBOL, message, loaded, lacking=tuple(names))
    outcome = Outcome(loaded.ancestry[0], problems=(problem,))
    run.record(Attempt(run.added_by(loaded).request, outcome, certainty, fatal=True, is_call=True))
