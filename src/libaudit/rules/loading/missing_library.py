"""Loads that fail for want of a valid library."""

import os
import re
from dataclasses import replace

from libaudit.changes import Reinstall, SetVariable
from libaudit.claims import Refused
from libaudit.loader.records import MISALIGNED, Fault, Inherited, Via
from libaudit.process.run import Certainty, Run
from libaudit.results import Evidence, Severity
from libaudit.rules import remedies
from libaudit.rules.drafts import Draft, Proposal
from libaudit.rules.failures import Failure, failures_of
from libaudit.rules.loading import delay_loads
from libaudit.rules.loading.absences import first_spelling, wanted_name
from libaudit.rules.loading.other_builds import from_conda, other_wheels
from libaudit.rules.rule import Rule, Turn
from libaudit.wording import library_stem, listed

GPU_DRIVER = re.compile(
    r"libcuda\.so|libnvidia-|libnvcuvid|nvcuda\.dll|libamdhip|libze_loader", re.IGNORECASE
)
_STRIPPED = "strip can do this to a file that patchelf has changed, as in wheel repair"


def _diagnose(failure: Failure) -> Draft | None:
    match failure.problem.fault:
        case Fault.MISSING_LIBRARY:
            return _missing_library(failure)
        case Fault.BAD_FILE:
            return _bad_file(failure)
    return None


def _missing_library(failure: Failure) -> Draft:
    run, name = failure.run, wanted_name(failure)
    environment = run.environment
    elsewhere = environment.copies_of(name)[:2]
    evidence = [
        *failure.evidence(),
        *(Evidence("not searched", environment.library(c.path)) for c in elsewhere),
    ]
    details = [
        f"{failure.needer} looks for it"
        + (
            ", and there is no such file"
            if "/" in failure.problem.name
            else " with ctypes.util.find_library, which does not find it"
        )
        if failure.attempt.is_search
        else f"{failure.needer} needs it; {_searched(failure)}"
    ]
    proposals = []
    if environment.platform.system == "linux":
        for copy in elsewhere:
            folder = run.environment.on_target(
                os.path.dirname(environment.paths_named(name)[0] if copy.name != name else copy.path)
            )
            path = os.pathsep.join(
                filter(None, [folder, run.process.machine.variables.get("LD_LIBRARY_PATH")])
            )
            proposals.append(
                Proposal("put its folder on the search path", [SetVariable("LD_LIBRARY_PATH", path)])
            )
    proposals += remedies.restore_lost(run, name)
    others = [
        other
        for other in environment.library_names
        if other != name and library_stem(other) == library_stem(name)
    ]
    if others and not elsewhere:
        details.append(f"the environment has {listed(others)}, which is no substitute")
    proposals += [*from_conda(failure, name), *other_wheels(failure, name)]
    reason = f"{name} is not found" if failure.problem.certain else f"{name} has to come from the machine"
    draft = failure.draft(
        "load-missing-library", reason, (library_stem(name),),
        details=details, evidence=evidence, proposals=proposals, when_optional=Severity.NOTE,
    )  # fmt: skip
    if first_spelling(failure) != failure.problem.name:
        said = failure.attempt.complaint
        draft = replace(draft, symptom=said, claim=Refused(said, frozenset()) if said else None, terms=[name])
    return replace(
        draft, severity=Severity.NOTE if _is_harmless(failure) else draft.severity, absence=failure
    )


def is_alarming(failure: Failure) -> bool:
    return failure.severity(when_optional=Severity.NOTE) is not Severity.NOTE and not _is_harmless(failure)


def _is_harmless(failure: Failure) -> bool:
    """Having no GPU is never an alarm, and a standard module that nothing uses harms nobody."""
    importers = failure.attempt.importers
    unused = bool(importers) and failure.run.environment.owner(importers[0].path).kind == "stdlib"
    is_driver = GPU_DRIVER.match(wanted_name(failure)) is not None
    return failure.attempt.request.certainty < Certainty.NAMED and (unused or is_driver)


def _searched(failure: Failure) -> str:
    environment = failure.run.environment
    candidates = failure.run.process.candidates(failure.problem.name, failure.problem.requester)
    if environment.platform.system == "macos":
        folders = [os.path.normpath(os.path.dirname(candidate.path)) for candidate in candidates]
        where = listed((failure.run.environment.on_target(folder) for folder in folders), 6)
        return f"looked for {failure.problem.name} in {where or 'no folder: it has no LC_RPATH'}"
    ways = [
        candidate.via.via if isinstance(candidate.via, Inherited) else candidate.via
        for candidate in candidates
    ]
    if other := failure.run.process.machine.other:
        how = "does not have it" if other.system.is_listed_in_full else "may not have it"
        return f"{other.system.name} {how}, unless it is installed there"
    if environment.platform.libc == "glibc" and Via.DEFAULT_FOLDER in ways:
        ways.insert(ways.index(Via.DEFAULT_FOLDER), Via.LD_SO_CACHE)
    if ways in ([], [Via.BY_PATH]):
        return "there is no such file"
    return f"looked in {listed((way.replace('folder', 'folders') for way in ways), 6)}"


def _bad_file(failure: Failure) -> Draft:
    path = failure.problem.path or failure.problem.name
    library = failure.run.environment.library(path)
    owner = failure.run.environment.owner(path)
    complaint = failure.problem.message.removeprefix(path + ": ")
    is_misaligned = complaint == MISALIGNED
    # One pass of a tool over a package damages many of its files, and one reinstall restores them all.
    damaged = "layout" if is_misaligned and owner.kind != "system" else library_stem(os.path.basename(path))
    return failure.draft(
        "load-missing-library",
        f"{os.path.basename(path)} is not a valid library ({complaint})",
        ("unusable", owner.key, damaged),
        details=[_STRIPPED] if is_misaligned else [],
        evidence=[*failure.evidence(), Evidence("refused", library)],
        proposals=[
            *remedies.unset_loader_variables(failure.run),
            Proposal("reinstall or replace the file", [Reinstall(owner)]),
        ],
    )


def _read(run: Run) -> None:
    for failure in failures_of(run):
        if failure.problem.fault is Fault.MISSING_LIBRARY:
            run.environment.copies_of(wanted_name(failure))
            _searched(failure)
            from_conda(failure, wanted_name(failure))
    delay_loads.unmet(run)


RULE = Rule(
    "load-missing-library",
    reads=_read,
    diagnose=_diagnose,
    check=delay_loads.check,
    turn=Turn.GENERIC,
    advice="install what provides the library, or a build that does not need it",
)
