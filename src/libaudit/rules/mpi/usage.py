"""Which MPI library each object really uses, for the rules about them."""

from typing import NamedTuple

from libaudit.changes import Rebuild
from libaudit.loader.process import closure
from libaudit.loader.records import Fault, LoadedObject
from libaudit.memo import remembered
from libaudit.packages.distributions import Distribution
from libaudit.process.run import Attempt, Run
from libaudit.results import Evidence
from libaudit.rules import remedies
from libaudit.rules.drafts import Proposal, evidence_for, evidence_through
from libaudit.rules.failures import Failure
from libaudit.runtimes import mpi
from libaudit.wording import listed


class MpiLibrary(NamedTuple):
    loaded: LoadedObject
    kind: mpi.Mpi
    users: list[LoadedObject]
    """The objects that were linked with it and call MPI."""
    by_hand: list[Attempt]
    """The loads by which Python code opened it in order to call it."""

    def cause(self, run: Run) -> Attempt:
        return run.reached_by(self.users[0]) if self.users else self.by_hand[0]

    def packages(self, run: Run) -> list[Distribution]:
        """That of `cause` first."""
        callers = (run.environment.owner(attempt.importers[-1].path) for attempt in self.by_hand)
        return list(dict.fromkeys([*map(run.package_of, self.users), *callers]))

    def names(self, run: Run) -> list[str]:
        return [package.name for package in self.packages(run)]


def kind_of(run: Run, loaded: LoadedObject) -> mpi.Mpi | None:
    return mpi.with_release(mpi.identify(loaded.binary), run.owner(loaded))


@remembered
def libraries_in(run: Run) -> list[MpiLibrary]:
    found = {loaded: kind for loaded in run.objects if (kind := kind_of(run, loaded))}
    # A front end for another ABI, or a profiler, is a part of the MPI that it needs.
    wrappers = [loaded for loaded in found if any(other in found for other in closure([loaded])[1:])]
    libraries = {
        loaded: MpiLibrary(loaded, kind, [], _calls_by_hand(run, loaded))
        for loaded, kind in found.items()
        if loaded not in wrappers
    }
    if libraries:
        for user in run.objects:
            if user not in found and mpi.calls(user.binary):
                nearest = next((libraries[other] for other in closure([user]) if other in libraries), None)
                if nearest and not _is_part_of(run, user, nearest.loaded):
                    nearest.users.append(user)
    for library in libraries.values():
        library.users.sort(key=lambda user: not run.reached_by(user).is_certain)
    return list(libraries.values())


def _calls_by_hand(run: Run, library: LoadedObject) -> list[Attempt]:
    """I10: a package that only preloads an MPI, or looks which one it is, does not use it."""
    environment = run.environment
    opened = (a for a in run.attempts if a.outcome.root is library and not a.outcome.problems)
    openers = ((attempt, attempt.importers[-1].path) for attempt in opened if attempt.importers)
    return [a for a, path in openers if a.is_decided and mpi.is_called_by_name(environment, path)]


def _is_part_of(run: Run, user: LoadedObject, library: LoadedObject) -> bool:
    return user.binary.name.startswith(("libmpi", "libmca")) and run.owner(user) is run.owner(library)


def evidence_of(run: Run, library: MpiLibrary) -> Evidence:
    remark = f"{library.kind}; for {listed(library.names(run))}"
    return evidence_through(run, "MPI", library.loaded, (*library.users, library.loaded)[0], remark)


class Lack(NamedTuple):
    """A load that fails for want of MPI's own symbols."""

    symbols: list[str]
    kind: mpi.Mpi
    library: LoadedObject
    for_open_mpi: bool
    evidence: list[Evidence]
    proposals: list[Proposal]

    @property
    def is_for_another_mpi(self) -> bool:
        return self.for_open_mpi != (self.kind.abi == "Open MPI")


def lack_in(failure: Failure) -> Lack | None:
    run, problem, requester = failure.run, failure.problem, failure.problem.requester
    if problem.fault is not Fault.MISSING_SYMBOL or requester is None:
        return None
    lacking = [
        name for name in problem.lacking if name.startswith(("ompi_", "MPI_", "PMPI_", "MPIR_", "MPIX_"))
    ]
    library = next((loaded for loaded in closure([requester]) if mpi.identify(loaded.binary)), None)
    kind = kind_of(run, library) if library else None
    if not lacking or library is None or kind is None:
        return None
    evidence = [*failure.evidence()[:1], evidence_for(run, "loaded", library, str(kind))]
    rebuild = Proposal(
        f"rebuild {failure.victim.name} with the mpicc of {kind}",
        [Rebuild(failure.victim, with_mpi=library.binary.path)],
    )
    for_open_mpi = mpi.built_for_open_mpi(requester.binary)
    return Lack(
        lacking,
        kind,
        library,
        for_open_mpi,
        evidence,
        [*failure.loader_remedies(), *remedies.back_to_conda(run, failure.victim), rebuild],
    )


def used_in(run: Run) -> list[MpiLibrary]:
    return [library for library in libraries_in(run) if library.users or library.by_hand]
