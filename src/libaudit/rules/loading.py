"""Loads that fail for want of a library, a version or a symbol."""

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from libaudit.binaries.demangle import demangle
from libaudit.binaries.records import Binary
from libaudit.loader.records import Fault
from libaudit.results import Evidence, Severity
from libaudit.rules import remedies
from libaudit.rules.drafts import Draft, Proposal, name_of, owner_name, some_symbols, stem_of
from libaudit.rules.failures import Failure
from libaudit.runtimes.cxx import newest
from libaudit.simulation.run import Attempt, Standing
from libaudit.wording import counted, dotted, library_stem, listed

_GPU_DRIVER = re.compile(
    r"libcuda\.so|libnvidia-|libnvcuvid|nvcuda\.dll|libamdhip|libze_loader", re.IGNORECASE
)
_CORE_OF_NAME = re.compile(r"(?:lib)*([A-Za-z]\w*)[^/\\]*$")


def diagnose(failure: Failure) -> Draft | None:
    match failure.problem.fault:
        case Fault.MISSING_LIBRARY:
            return _missing_library(failure)
        case Fault.BAD_FILE:
            return _bad_file(failure)
        case Fault.MISSING_VERSION:
            return _missing_version(failure)
        case Fault.MISSING_SYMBOL:
            return _missing_symbol(failure)
    return None


def _missing_library(failure: Failure) -> Draft:
    run, name = failure.run, _wanted(failure)
    environment = run.environment
    elsewhere = environment.copies_of(name)[:2]
    evidence = [
        *failure.evidence(),
        *(Evidence("not searched", environment.library(c.path)) for c in elsewhere),
    ]
    details = [
        f"{failure.needer} asks ctypes.util.find_library for it, in vain"
        if failure.attempt.is_search
        else f"{failure.needer} needs it; {_searched(failure)}"
    ]
    proposals = []
    for copy in elsewhere if environment.platform.system == "linux" else ():
        folder = remedies.on_target(
            run, os.path.dirname(environment.paths_named(name)[0] if copy.name != name else copy.path)
        )
        path = os.pathsep.join(filter(None, [folder, run.process.machine.variables.get("LD_LIBRARY_PATH")]))
        proposals.append(remedies.set_variable("LD_LIBRARY_PATH", path, "put its folder on the search path"))
    others = [
        other
        for other in environment.library_names
        if other != name and library_stem(other) == library_stem(name)
    ]
    if others and not elsewhere:
        details.append(f"the environment has {listed(others)}, which is no substitute")
    proposals.append(
        Proposal(
            f"install the package that provides {name}, "
            f"or a build of {failure.victim.name} that does not need it"
        )
    )
    reason = f"{name} is not found" if failure.problem.certain else f"{name} has to come from the machine"
    draft = failure.draft(
        "load-missing-library", reason, (library_stem(name),),
        details=details, evidence=evidence, proposals=proposals, when_optional=Severity.NOTE,
    )  # fmt: skip
    if _first_spelling(failure) != failure.problem.name:
        draft = replace(draft, symptom=failure.attempt.complaint)
    # Having no GPU is never an alarm, and a standard module that nothing uses harms nobody.
    importers = failure.attempt.importers
    unused = bool(importers) and environment.owner(importers[0].path).kind == "stdlib"
    harmless = failure.attempt.request.is_survey and (unused or _GPU_DRIVER.match(name))
    return replace(draft, severity=Severity.NOTE) if harmless else draft


def _wanted(failure: Failure) -> str:
    """Mach-O needs are paths, of which only the last part says what the library is."""
    name = _first_spelling(failure)
    return os.path.basename(name) if failure.run.environment.platform.system == "macos" else name


def _first_spelling(failure: Failure) -> str:
    """A wrapper tries the likeliest name first, and fails on the last, which is often another system's."""
    name, importers = failure.problem.name, failure.attempt.importers
    core = _CORE_OF_NAME.match(name)
    if failure.attempt.outcome.root or not importers or not core:
        return name
    misses = (
        attempt.outcome.problems[0].name
        for attempt in failure.run.attempts
        if attempt.importers == importers and attempt.outcome.problems and not attempt.outcome.root
    )
    return next((miss for miss in misses if (m := _CORE_OF_NAME.match(miss)) and m[1] == core[1]), name)


def _searched(failure: Failure) -> str:
    environment = failure.run.environment
    candidates = failure.run.process.candidates(failure.problem.name, failure.problem.requester)
    if environment.platform.system == "macos":
        folders = [os.path.normpath(os.path.dirname(candidate.path)) for candidate in candidates]
        where = listed((remedies.on_target(failure.run, folder) for folder in folders), 6)
        return f"looked for {failure.problem.name} in {where or 'no folder: it has no LC_RPATH'}"
    places = [re.sub(" of .*", "", candidate.via).replace("folder", "folders") for candidate in candidates]
    if environment.platform.libc == "glibc" and "default folders" in places:
        places.insert(places.index("default folders"), "ld.so.cache")
    return f"looked in {listed(places, 6)}" if places and places != ["path"] else "there is no such file"


def one_for_each_load(drafts: Sequence[tuple[Failure, Draft]]) -> Iterator[tuple[Failure, Draft]]:
    """A load that lacks several libraries is one finding: its worst, with the others named."""
    by_load: dict[Attempt, list[tuple[Failure, Draft]]] = {}
    for failure, draft in drafts:
        if failure.problem.fault is Fault.MISSING_LIBRARY and draft.severity is not Severity.NOTE:
            by_load.setdefault(failure.attempt, []).append((failure, draft))
        else:
            yield failure, draft
    for group in by_load.values():
        failure, worst = max(group, key=lambda pair: pair[1].severity.rank)
        others = [other.problem.name for other, draft in group if draft.fingerprint != worst.fingerprint]
        yield (
            failure,
            replace(worst, details=[*worst.details, f"also not found: {listed(others, 8)}"])
            if others
            else worst,
        )


def fold_absent(drafts: Iterable[tuple[Failure, Draft]]) -> Iterator[Draft]:
    """One note for each package whose optional parts lack libraries, however many there are."""
    by_package: dict[str, list[tuple[Failure, Draft]]] = {}
    for failure, draft in drafts:
        if draft.rule == "load-missing-library" and draft.severity is Severity.NOTE:
            by_package.setdefault(failure.victim.key, []).append((failure, draft))
        else:
            yield draft
    for key, group in by_package.items():
        first, draft = group[0]
        names, files = [_wanted(f) for f, _ in group], list(dict.fromkeys(f.file for f, _ in group))
        subject = (
            first.victim.name
            if not first.attempt.outcome.root
            else files[0]
            if len(files) == 1
            else f"{counted(len(files), 'file')} of {first.victim.name}"
        )
        yield replace(
            draft,
            message=f"{subject} cannot load without {listed(names)}",
            cause=("optional", key),
            details=[f"absent: {listed(names, 40)}"] if len(set(names)) > 4 else draft.details,
            modules=files,
        )


def _bad_file(failure: Failure) -> Draft:
    path = failure.problem.path or failure.problem.name
    library = failure.run.environment.library(path)
    owner = failure.run.environment.owner(path)
    complaint = failure.problem.message.removeprefix(path + ": ")
    is_misaligned = "address/offset" in complaint
    # One pass of a tool over a package spoils many of its files, and one reinstall mends them all.
    spoilt = "layout" if is_misaligned and owner.kind != "system" else library_stem(os.path.basename(path))
    return failure.draft(
        "load-missing-library",
        f"{os.path.basename(path)} is no usable library ({complaint})",
        ("unusable", owner.key, spoilt),
        details=["strip can do this to a file that patchelf has changed, as in wheel repair"] * is_misaligned,
        evidence=[*failure.evidence(), Evidence("refused", library)],
        proposals=[
            *remedies.unset_loader_variables(failure.run),
            Proposal("reinstall or replace the file", remedies.command_for(failure.run, "reinstall", owner)),
        ],
    )


def _missing_version(failure: Failure) -> Draft:
    run, problem, victim = failure.run, failure.problem, failure.victim
    wanted = newest(problem.lacking, problem.lacking[0]) or problem.lacking[0]
    if wanted.startswith("GLIBC_"):
        return _newer_glibc(failure, wanted)
    provider = problem.provider
    assert provider
    has = newest(provider.binary.versions, wanted)
    shortfall = f"stops at {has}" if has else "does not have it"
    return failure.draft(
        "load-missing-version",
        f"{victim.name} needs {wanted}, but {owner_name(run, provider)} {name_of(provider)} {shortfall}",
        _cause(failure, provider.binary),
        details=[f"{failure.needer} needs {listed(problem.lacking)} from {problem.name}"],
        proposals=[*failure.loader_remedies(), *_matching_releases(failure, provider.binary)],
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
        else (newest(libc.versions if libc else (), wanted) or "older").removeprefix("GLIBC_")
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
                remedies.command_for(run, "reinstall", owner),
            ),
            Proposal("run on a newer distribution or base image"),
        ],
    )


def _missing_symbol(failure: Failure) -> Draft:
    run, problem = failure.run, failure.problem
    provider = failure.provider
    symbol = demangle(problem.lacking[0])
    more = f" and {counted(len(problem.lacking) - 1, 'more symbol')}" if len(problem.lacking) > 1 else ""
    details = [f"also lacking: {some_symbols(problem.lacking[1:])}"] if more else []
    evidence = failure.evidence(unused_remark="has it")
    proposals = failure.loader_remedies()
    if provider:
        lack = f"which {owner_name(run, provider)} {name_of(provider)} lacks"
        proposals += _matching_releases(failure, provider.binary)
    elif symbol.startswith(("Py", "_Py")):
        lack = f"which Python {dotted(run.environment.interpreter.version or ())} does not have"
        proposals.append(_for_this_python(failure))
    else:
        lack = "which nothing in its scope defines"
        if definer := failure.definer:
            evidence.append(Evidence("defines it", run.environment.library(definer.path), "not in its scope"))
            proposals += remedies.preload(run, definer, f"preload {definer.name}")
        proposals.append(
            remedies.rebuild(
                run, failure.victim, f"rebuild {failure.victim.name} against the libraries that are installed"
            )
        )
    return failure.draft(
        "load-missing-symbol",
        f"{failure.needer} needs {_shortened(symbol)}{more}, {lack}",
        _cause(failure, provider.binary if provider else None),
        details=details,
        evidence=evidence,
        proposals=proposals,
        # A private module that only ever gets these symbols from its host is no fault.
        when_optional=Severity.WARNING
        if provider or failure.attempt.request.standing > Standing.PRIVATE
        else Severity.NOTE,
    )


def _for_this_python(failure: Failure) -> Proposal:
    """A file with this Python's own tag was compiled for it already, and would come out the same again."""
    run, victim = failure.run, failure.victim
    suffix = run.environment.interpreter.extension_suffix
    if suffix and failure.needer.endswith(suffix):
        summary = f"upgrade {victim.name} to a release that supports this Python"
        return Proposal(summary, remedies.command_for(run, "upgrade", victim))
    return Proposal(
        f"reinstall {victim.name} for this Python", remedies.command_for(run, "reinstall", victim)
    )


def _shortened(symbol: str) -> str:
    return symbol if len(symbol) < 90 else symbol.partition("(")[0][:90] + "(...)"


def _cause(failure: Failure, provider: Binary | None) -> tuple[str, ...]:
    """When copies contend for a name, that name is the cause, however many packages suffer."""
    if not (provider and failure.better):
        return failure.victim.key, failure.run.owner(provider).key if provider else ""
    # Two wheels that each bundle a suite, such as Qt, contend for all its names for one reason.
    one, other = (
        {os.path.basename(path) for path in failure.run.environment.files_of(owner)}
        if owner.kind == "wheel"
        else set()
        for owner in map(failure.run.owner, (provider, failure.better))
    )
    suite = (name for name in one & other if name.startswith("lib"))
    return "contended", min([stem_of(provider), *map(library_stem, suite)])


def _matching_releases(failure: Failure, provider: Binary) -> list[Proposal]:
    run, owner = failure.run, failure.run.owner(provider)
    if failure.better and failure.culprit:
        proposals = remedies.remove_either(run, [owner])
        if owner.kind == "wheel" and (other := run.owner(failure.better)).kind == "wheel":
            proposals.append(
                Proposal(
                    f"install releases of {owner.name} and {other.name} "
                    f"that bundle the same {stem_of(provider)}"
                )
            )
        return proposals
    if owner is failure.victim:
        return [
            Proposal(
                f"reinstall {owner.name}, whose files do not match",
                remedies.command_for(run, "reinstall", owner),
            )
        ]
    what = provider.soname or provider.name if owner.kind == "system" else owner.name
    return [Proposal(f"install the release of {what} that {failure.victim.label} was built for")]
