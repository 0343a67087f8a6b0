"""Which OpenMP runtime each object really uses, for the rules about them."""

from collections.abc import Sequence
from typing import NamedTuple

from libaudit.loader.process import closure
from libaudit.loader.records import LoadedObject
from libaudit.memo import remembered
from libaudit.process.contenders import Contender, Profile, Survey
from libaudit.process.run import Attempt, Request, Run
from libaudit.results import Evidence
from libaudit.rules import remedies
from libaudit.rules.drafts import Proposal, evidence_for, evidence_through, packages_of
from libaudit.runtimes import openmp
from libaudit.wording import listed


class Runtime(NamedTuple):
    loaded: LoadedObject
    kind: openmp.OpenMp
    users: list[LoadedObject]
    """The objects whose calls bind to it, the most certain first. Without any it never starts (O7)."""

    def cause(self, run: Run) -> Attempt:
        return run.reached_by(self.users[0] if self.users else self.loaded)


@remembered
def runtimes_in(run: Run) -> list[Runtime]:
    found = {o.binary: Runtime(o, kind, []) for o in run.objects if (kind := openmp.identify(o.binary))}
    if found:
        for loaded in run.objects:
            own = found.get(loaded.binary)
            if own and own.kind.embedded and not _is_captured(loaded):
                own.users.append(loaded)
            if own is None:
                for binding in loaded.bindings:
                    runtime = found.get(binding.provider)
                    if runtime is None or loaded in runtime.users[-1:]:
                        continue
                    # A DLL may be called by ordinal, which names no function.
                    if loaded.binary.format == "PE" or binding.symbols & openmp.calls(loaded.binary):
                        runtime.users.append(loaded)
    for runtime in found.values():
        runtime.users.sort(key=lambda user: not run.reached_by(user).is_certain)
    return list(found.values())


def contender_for(survey: Survey, profile: Profile, loaded: LoadedObject) -> Contender | None:
    """MKL's threading layer and runtime belong to other packages, but come with whoever calls MKL."""
    run = profile.run
    importers = run.added_by(loaded).importers
    is_for_it = bool(importers) and run.environment.owner(importers[-1].path) is profile.distribution
    return survey.by_object.get(loaded) or (Contender(profile, loaded) if is_for_it else None)


def _is_captured(loaded: LoadedObject) -> bool:
    entry_points = {"__kmpc_fork_call", "GOMP_parallel"}
    return any(b.provider is not loaded.binary and b.symbols & entry_points for b in loaded.bindings)


def evidence_of(run: Run, runtimes: Sequence[Runtime]) -> list[Evidence]:
    return [
        evidence_through(
            run, "runtime", r.loaded, r.users[0], f"{r.kind}; used by {listed(packages_of(run, r.users))}"
        )
        if r.users
        else evidence_for(run, "idle", r.loaded, f"{r.kind}; no call binds to it")
        for r in runtimes
    ]


def imports_of(run: Run, runtimes: Sequence[Runtime]) -> tuple[Request, ...]:
    """With the import that made a runtime global, where only that brings its user to it."""
    strays = (r for r in runtimes if r.users and r.loaded not in closure(r.users[:1]))
    return run.imports_of([*(r.cause(run) for r in runtimes), *(run.added_by(r.loaded) for r in strays)])


def users_of(run: Run, runtimes: Sequence[Runtime]) -> list[str]:
    return packages_of(run, (user for runtime in runtimes for user in runtime.users))


def one_runtime(run: Run, runtimes: Sequence[Runtime]) -> list[Proposal]:
    shared = [runtime for runtime in runtimes if not runtime.kind.embedded]
    return [
        *(
            p
            for r in shared
            for p in remedies.preload(
                run, r.loaded.binary, "preload one runtime, so that every call goes to it"
            )
        ),
        Proposal(f"take {listed(users_of(run, runtimes))} from one channel, so that they share one runtime"),
    ]
