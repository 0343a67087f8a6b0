"""A call across the two `std::string` ABIs."""

import itertools
from collections.abc import Iterator
from typing import NamedTuple

from libaudit.binaries.demangle import demangle
from libaudit.binaries.records import Binary
from libaudit.changes import Rebuild
from libaudit.loader.process import closure
from libaudit.loader.records import Fault, Problem
from libaudit.memo import remembered
from libaudit.process.run import Run
from libaudit.results import Evidence
from libaudit.rules.drafts import Draft, Proposal, evidence_for, owner_name
from libaudit.rules.failures import Failure, failures_of
from libaudit.rules.rule import Rule
from libaudit.runtimes import cxx

_MOST_SYMBOLS = 20


class _Twin(NamedTuple):
    wanted: str
    defined: str
    provider: Binary
    in_scope: bool


@remembered
def _twins(run: Run) -> dict[Problem, _Twin]:
    failures = (f for f in failures_of(run) if f.problem.fault is Fault.MISSING_SYMBOL)
    return {failure.problem: twin for failure in failures if (twin := _find_twin(failure))}


def _find_twin(failure: Failure) -> _Twin | None:
    run, root, requester = failure.run, failure.attempt.outcome.root, failure.problem.requester
    symbols = [name for name in failure.problem.lacking if cxx.qualified_name(name)][:_MOST_SYMBOLS]
    if not symbols or requester is None:
        return None
    scope = [loaded.binary for loaded in (*closure([root] if root else []), *run.process.global_scope)]
    for provider in itertools.chain(scope, _maybe_dropped(failure)):
        if provider is not requester.binary and not cxx.is_libstdcxx(provider):
            for symbol in symbols:
                if twin := cxx.other_abi_twin(symbol, provider):
                    return _Twin(symbol, twin, provider, provider in scope)
    return None


def _maybe_dropped(failure: Failure) -> Iterator[Binary]:
    """With --as-needed the linker leaves out a library that had none of the symbols in this ABI."""
    run, environment = failure.run, failure.run.environment
    lacks_library = any(
        problem.fault is Fault.MISSING_LIBRARY for problem in failure.attempt.outcome.problems
    )
    if lacks_library or failure.better or failure.definer:
        return
    yield from (loaded.binary for loaded in run.objects)
    for file in environment.native_files:
        binary = environment.store.examine(file.path)
        # Nobody links with a file that has no soname, unless it is their own.
        if (
            isinstance(binary, Binary)
            and (binary.soname or run.owner(binary) is failure.victim)
            and environment.suits(binary)
        ):
            yield binary


def _diagnose(failure: Failure) -> Draft | None:
    run, victim = failure.run, failure.victim
    twin = _twins(run).get(failure.problem)
    if twin is None:
        return None
    provider, name = twin.provider, twin.provider.soname or twin.provider.name
    setting = int("cxx11" in twin.defined)
    ours, theirs = ("old", "new") if setting else ("new", "old")
    details = [f"wanted:  {demangle(twin.wanted)}", f"defined: {demangle(twin.defined)}"]
    if not twin.in_scope:
        details.append(f"{name} is not among its needs: the linker drops a library in which nothing matches")
    present = (*failure.attempt.outcome.added, *run.objects)
    loaded = next((loaded for loaded in present if loaded.binary is provider), None)
    other = (
        evidence_for(run, "other ABI", loaded)
        if loaded
        else Evidence("other ABI", run.environment.library(provider.path), "not loaded")
    )
    flag = f"-D_GLIBCXX_USE_CXX11_ABI={setting}"
    return failure.draft(
        "cxx-abi-mismatch",
        f"{victim.name} was built with the {ours} std::string ABI, "
        f"and {owner_name(run, provider)} {name} with the {theirs}",
        (victim.key, run.owner(provider).key),
        details=details,
        evidence=[*failure.evidence()[:1], other],
        proposals=[
            *failure.loader_remedies(),
            Proposal(
                f"rebuild {victim.name} with {flag}",
                [Rebuild(victim, (("CPPFLAGS", flag), ("CXXFLAGS", flag)))],
            ),
        ],
    )


RULE = Rule(
    "cxx-abi-mismatch",
    reads=_twins,
    diagnose=_diagnose,
    advice="use a build made for the installed library's release and _GLIBCXX_USE_CXX11_ABI",
)
