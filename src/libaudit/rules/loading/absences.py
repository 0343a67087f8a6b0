"""Keeps missing libraries to few findings."""

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from libaudit.loader.records import Fault
from libaudit.process.run import Attempt
from libaudit.results import Severity
from libaudit.rules.drafts import Draft
from libaudit.rules.failures import Failure
from libaudit.wording import counted, listed

_CORE_OF_NAME = re.compile(r"(?:lib)*([A-Za-z]\w*)[^/\\]*$")
_SUFFIXES = {"linux": ".so", "macos": ".dylib", "windows": ".dll"}


def wanted_name(failure: Failure) -> str:
    """Mach-O needs are paths, of which only the last part says what the library is."""
    name = first_spelling(failure)
    return os.path.basename(name) if failure.run.environment.platform.system == "macos" else name


def first_spelling(failure: Failure) -> str:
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
    tried = [miss for miss in misses if (m := _CORE_OF_NAME.match(miss)) and m[1] == core[1]]
    suffix = _SUFFIXES[failure.run.environment.platform.system]
    return min(tried, key=lambda miss: suffix not in miss.lower(), default=name)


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
        names, files = [wanted_name(f) for f, _ in group], list(dict.fromkeys(f.file for f, _ in group))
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
            terms=names,
        )
