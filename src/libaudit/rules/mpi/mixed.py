"""Two MPIs in one process, or a module that was compiled for one and gets another."""

from collections.abc import Iterator

from libaudit.changes import Rebuild
from libaudit.claims import TwoMpi
from libaudit.process.contenders import Group, Survey, every_pair
from libaudit.process.run import Certainty, Run
from libaudit.rules import remedies
from libaudit.rules.drafts import Draft, Proposal, describe_imports, name_of, severity_of
from libaudit.rules.failures import Failure
from libaudit.rules.mpi.usage import MpiLibrary, evidence_of, lack_in, libraries_in, used_in
from libaudit.rules.rule import Rule, reading
from libaudit.runtimes import mpi


def _diagnose(failure: Failure) -> Draft | None:
    lack, victim = lack_in(failure), failure.victim
    if lack is None or not lack.is_for_another_mpi:
        return None
    reason = (
        f"{victim.name} was compiled for {'Open MPI' if lack.for_open_mpi else 'MPICH'} "
        f"(it needs {lack.symbols[0]}), but its {name_of(lack.library)} is {lack.kind}"
    )
    return failure.draft("mpi-mixed", reason, (victim.key,), evidence=lack.evidence, proposals=lack.proposals)


def _check(run: Run) -> Iterator[Draft]:
    """Each MPI knows only its own handles and its own start (I4)."""
    used = used_in(run)
    if len(used) < 2:
        return
    pair = used[:2]
    causes = [library.cause(run) for library in pair]
    packages = [library.packages(run)[0] for library in pair]
    if packages[0] is packages[1] and any(cause.request.certainty < Certainty.REQUIRED for cause in causes):
        return  # one module for each MPI, of which the package picks one
    called = {
        b.provider
        for lib in used
        for user in lib.users
        for b in user.bindings
        if b.symbols & mpi.calls(user.binary)
    } | {library.loaded.binary for library in used if library.by_hand}
    if (
        len(called & {library.loaded.binary for library in used}) < 2
        and len({library.kind.abi for library in used}) == 1
    ):
        return  # one copy captures every call, and the handles fit
    imports = run.imports_of(causes)
    yield Draft(
        "mpi-mixed",
        severity_of(*(cause.certainty for cause in causes)),
        f"{describe_imports(run, imports)} mixes two MPIs: "
        + " and ".join(
            f"{package.name} uses {lib.kind} ({name_of(lib.loaded)})"
            for package, lib in zip(packages, pair, strict=True)
        ),
        tuple(sorted(library.kind.abi for library in pair)),
        details=[
            "the imports survive; a call then reaches an MPI that was never initialised, "
            "or crashes on the other's handles"
        ],
        evidence=[evidence_of(run, library) for library in used],
        imports=imports,
        claim=TwoMpi(tuple(library.loaded.binary.path for library in used)),
        modules=[name for library in used for name in library.names(run)],
        proposals=[
            *remedies.unset_loader_variables(run),
            *_one_mpi(run, pair),
        ],
    )


def _one_mpi(run: Run, pair: list[MpiLibrary]) -> Iterator[Proposal]:
    ways = sorted([pair, pair[::-1]], key=lambda way: way[0].packages(run)[0].kind != "wheel")
    for library, other in ways:
        package = library.packages(run)[0]
        if not library.users:
            yield Proposal(
                f"keep one MPI, or have {package.name} open {other.kind} in place of {library.kind}"
            )
    for library, other in ways:
        package = library.packages(run)[0]
        if library.users:
            yield from remedies.back_to_conda(run, package)
            rebuild = Rebuild(package, with_mpi=other.loaded.binary.path)
            yield Proposal(f"rebuild {package.name} with the mpicc of {other.kind}", [rebuild])


def _scenarios(survey: Survey) -> Iterator[Group]:
    return every_pair(
        (library.loaded.binary, survey.by_object[user])
        for profile in survey.profiles
        for library in libraries_in(profile.run)
        for user in [
            u for u in (*library.users, *[library.loaded] * bool(library.by_hand)) if u in survey.by_object
        ][:1]
    )


RULE = Rule(
    "mpi-mixed",
    reads=reading(mpi.identify),
    diagnose=_diagnose,
    check=_check,
    scenarios=_scenarios,
    advice="build every package that uses MPI with the same mpicc",
)
