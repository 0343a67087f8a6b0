"""A symbol version that the system named with `--system` lacks."""

from libaudit.loader.records import Fault
from libaudit.rules.drafts import Draft, Proposal
from libaudit.rules.failures import Failure
from libaudit.runtimes import cxx
from libaudit.systems.named import NamedSystem, series_of
from libaudit.wording import library_stem, listed, numbers_in


def lacking_system(failure: Failure) -> NamedSystem | None:
    """The named system, if the library that falls short is its own. This machine's copy then says nothing."""
    other, provider = failure.run.process.machine.other, failure.problem.provider
    if other is None or failure.problem.fault is not Fault.MISSING_VERSION:
        return None
    return other.system if provider is None or other.is_replaced(provider.binary.path) else None


def too_old_there(failure: Failure, system: NamedSystem, rule: str, cause: tuple[str, ...]) -> Draft:
    problem, victim = failure.problem, failure.victim
    wanted = {series_of(version): version for version in sorted(problem.lacking, key=numbers_in)}
    series = sorted(wanted, reverse=True)
    needs = listed(
        f"{wanted[name]} (GCC {release})" if (release := cxx.gcc_release(wanted[name])) else wanted[name]
        for name in series
    )
    has = system.newest.get(series[0])
    return failure.draft(
        rule,
        f"{victim.name} needs {needs}, but the {library_stem(problem.name)} of {system.name} "
        + (f"stops at {has}" if has else "lacks it"),
        cause,
        details=[f"{failure.needer} was built for a newer Linux"],
        evidence=failure.evidence()[:1],
        proposals=[
            *(failure.loader_remedies() if failure.better else ()),
            Proposal(f"install a build of {victim.name} that was made for {system.name}"),
            Proposal("run on a newer distribution or base image"),
        ],
    )
