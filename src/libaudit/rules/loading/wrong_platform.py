"""A file that was built for another processor, C library or Python."""

from dataclasses import replace

from libaudit.binaries.records import Binary
from libaudit.changes import Reinstall
from libaudit.loader.records import Fault, Problem
from libaudit.memo import remembered
from libaudit.process.run import Run
from libaudit.results import Evidence, Severity
from libaudit.rules import remedies
from libaudit.rules.drafts import Draft, Proposal
from libaudit.rules.failures import Failure, failures_of
from libaudit.rules.rule import Rule, Turn


@remembered
def _refused_files(run: Run) -> dict[Problem, tuple[Binary, bool]]:
    """Each with whether its package has a module that does fit."""
    environment, found = run.environment, {}
    for problem in (failure.problem for failure in failures_of(run)):
        binary = environment.store.examine(problem.path) if problem.path else None
        if problem.fault is not Fault.WRONG_PLATFORM or not isinstance(binary, Binary):
            # A musl build under glibc, or the reverse, shows as a missing C library.
            binary = problem.requester.binary if problem.requester else None
            if binary is None or binary.platform.libc in (None, environment.platform.libc):
                continue
        found[problem] = binary, bool(run.host.modules_of(run.owner(binary)))
    return found


def _diagnose(failure: Failure) -> Draft | None:
    run = failure.run
    if failure.problem.path in run.environment.import_path.zipped:
        return failure.draft(
            "load-wrong-platform",
            f"{failure.file} lies in a zip archive, from which Python loads no native module",
            ("zipped", failure.victim.key),
            proposals=[Proposal("build the application with shiv or pex, which unpack it before it runs")],
            when_optional=Severity.NOTE,
        )
    if failure.problem not in _refused_files(run):
        return None
    binary, has_native = _refused_files(run)[failure.problem]
    owner, ours = run.owner(binary), run.environment.platform
    theirs, wanted = str(binary.platform), str(ours)
    if run.environment.suits(binary):
        suffixes = binary.name, run.environment.interpreter.extension_suffix or ""
        theirs, wanted = (suffix.rpartition(".")[0].rpartition(".")[2] for suffix in suffixes)
    draft = failure.draft(
        "load-wrong-platform",
        f"{run.environment.short_name(binary.path)} is built for {theirs}, not {wanted}",
        (owner.key,),
        evidence=[*failure.evidence()[:1], Evidence("refused", run.environment.library(binary.path), theirs)],
        proposals=[
            *remedies.unset_loader_variables(run),
            Proposal(f"reinstall {owner.name} for {wanted}", [Reinstall(owner)]),
        ],
    )
    # Some packages ship a build for every platform and pick one.
    return replace(draft, severity=Severity.NOTE) if has_native and not failure.breaks_import else draft


RULE = Rule(
    "load-wrong-platform",
    reads=_refused_files,
    diagnose=_diagnose,
    turn=Turn.FIRST,
    advice="reinstall the package with this interpreter, on this machine",
)
