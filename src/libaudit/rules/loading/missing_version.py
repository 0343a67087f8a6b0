"""Loads that fail for want of a symbol version."""

from libaudit.changes import Reinstall
from libaudit.loader.records import Fault
from libaudit.rules.drafts import Draft, Proposal, name_of, owner_name
from libaudit.rules.failures import Failure
from libaudit.rules.loading.releases import cause_of, matching_releases
from libaudit.rules.named_system import lacking_system, too_old_there
from libaudit.rules.rule import Rule, Turn
from libaudit.runtimes.cxx import newest
from libaudit.wording import dotted, listed


def _diagnose(failure: Failure) -> Draft | None:
    if failure.problem.fault is not Fault.MISSING_VERSION:
        return None
    run, problem, victim = failure.run, failure.problem, failure.victim
    wanted = newest(problem.lacking, problem.lacking[0]) or problem.lacking[0]
    if wanted.startswith("GLIBC_"):
        return _newer_glibc(failure, wanted)
    if system := lacking_system(failure):
        return too_old_there(failure, system, "load-missing-version", (victim.key, "system"))
    provider = problem.provider
    assert provider
    has = newest(provider.binary.versions, wanted)
    shortfall = f"stops at {has}" if has else "does not have it"
    return failure.draft(
        "load-missing-version",
        f"{victim.name} needs {wanted}, but {owner_name(run, provider)} {name_of(provider)} {shortfall}",
        cause_of(failure, provider.binary),
        details=[f"{failure.needer} needs {listed(problem.lacking)} from {problem.name}"],
        proposals=[*failure.loader_remedies(), *matching_releases(failure, provider.binary)],
    )


def _newer_glibc(failure: Failure, wanted: str) -> Draft:
    run, provider, requester = failure.run, failure.problem.provider, failure.problem.requester
    assert requester
    owner = run.owner(requester)
    wanted = (
        newest(
            (
                v
                for p in failure.attempt.outcome.problems
                if p.fault is Fault.MISSING_VERSION
                for v in p.lacking
            ),
            wanted,
        )
        or wanted
    )
    assumed = run.process.machine.assumptions.glibc
    libc = next(
        (o.binary for o in run.objects if o.binary.soname == "libc.so.6"), provider and provider.binary
    )
    has = (
        dotted(assumed)
        if assumed
        else (newest(libc.versions if libc else (), "GLIBC_2") or "older").removeprefix("GLIBC_")
    )
    return failure.draft(
        "load-missing-version",
        f"{owner.name} needs {wanted}, but the {'target' if assumed else 'system'}'s glibc is {has}",
        ("glibc", owner.key),
        details=[
            f"{failure.needer} was built for a newer Linux; "
            "glibc cannot be replaced from inside an environment"
        ],
        evidence=failure.evidence()[:1] if assumed else failure.evidence(),
        proposals=[
            Proposal(
                f"reinstall {owner.name} on that machine, so that a build for its glibc is chosen",
                [Reinstall(owner)],
            ),
            Proposal("run on a newer distribution or base image"),
        ],
    )


RULE = Rule(
    "load-missing-version",
    diagnose=_diagnose,
    turn=Turn.GENERIC,
    advice="use a newer copy of the library, or a build made for this system",
)
