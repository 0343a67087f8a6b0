"""Wheels that work on the machine that built them, and not on all that they can be installed on."""

import os
import re
from collections.abc import Iterator
from typing import NamedTuple

from libaudit.binaries.elf.binary import ElfBinary
from libaudit.binaries.records import Binary
from libaudit.loader.records import Edge, Fault, LoadedObject, Via
from libaudit.loader.system import system_file_name
from libaudit.memo import remembered
from libaudit.packages.distributions import Distribution
from libaudit.packages.portability import Excess, binaries_of, excess_of, platform_tags, promise_of
from libaudit.process.run import Certainty, Run
from libaudit.results import Evidence, Severity
from libaudit.rules.drafts import Draft, Proposal, evidence_for, evidence_through
from libaudit.rules.loading.missing_library import GPU_DRIVER
from libaudit.rules.rule import Rule
from libaudit.runtimes.cxx import gcc_release
from libaudit.systems.named import NamedSystem, promised_by, series_of
from libaudit.wording import listed, numbers_in

_BUILD_FOLDER = re.compile(r"/(_?(sk)?build([-_.][^/]*)?|cmake-build[^/]*|bazel-[^/]*|target|te?mp)/")
_REPAIR = "have auditwheel repair bundle the libraries and choose the tag"


class _Tie(NamedTuple):
    """A need that only an absolute path in the wheel meets."""

    user: LoadedObject
    edge: Edge
    target: LoadedObject


@remembered
def _wheel_files(run: Run) -> dict[Distribution, dict[Binary, LoadedObject | None]]:
    """The files to judge, each with the object that an import makes of it.

    Of an installed wheel those are all. A wheel that is audited as a file is judged as a whole.
    """
    environment = run.environment
    found: dict[Distribution, dict[Binary, LoadedObject | None]] = {}
    if environment.platform.system != "linux":
        return found
    for attempt in run.attempts:
        for loaded in attempt.outcome.added:
            if (owner := run.owner(loaded)).kind == "wheel":
                files = found.setdefault(owner, {})
                if attempt.request.certainty > Certainty.PLUGIN:
                    files[loaded.binary] = loaded
    for wheel in filter(None, map(environment.distribution, environment.given_wheels)):
        if wheel in found or (run.stands_for_all and wheel not in environment.files_by_owner):
            found[wheel] = dict.fromkeys(binaries_of(environment, wheel)) | found.get(wheel, {})
    return found


@remembered
def _excesses(run: Run, wheel: Distribution) -> tuple[NamedSystem, list[Excess]] | None:
    environment = run.environment
    promise = promise_of(environment, wheel)
    if promise is None and wheel.key in environment.given_wheels and _is_unrepaired(run, wheel):
        is_musl = environment.platform.libc == "musl"
        promise = promised_by("musllinux_1_2" if is_musl else "manylinux_2_28", environment.platform.machine)
    if promise is None:
        return None
    binaries = (binary for binary in _wheel_files(run)[wheel] if isinstance(binary, ElfBinary))
    return promise, [excess for binary in binaries if (excess := excess_of(environment, binary, promise))]


def _is_unrepaired(run: Run, wheel: Distribution) -> bool:
    tags = platform_tags(run.environment, wheel)
    return bool(tags) and all(tag.startswith("linux_") for tag in tags)


@remembered
def _ties(run: Run, wheel: Distribution) -> list[_Tie]:
    users = filter(None, _wheel_files(run)[wheel].values())
    return [
        _Tie(user, edge, edge.target)
        for user in users
        for edge in user.edges
        if edge.target and edge.target.parent is user and _is_tie(run, user, edge.name, edge.target)
    ]


def _is_tie(run: Run, user: LoadedObject, name: str, target: LoadedObject) -> bool:
    environment, machine = run.environment, run.process.machine
    prefix = environment.interpreter.prefix if environment.kind in ("venv", "conda") else None
    if run.owner(target).kind != "system" or (prefix and target.binary.path.startswith(prefix + os.sep)):
        return False
    if "/" not in system_file_name(target.opened_as, machine):
        return False
    if target.via is Via.BY_PATH:
        return name.startswith("/")
    carriers = (
        o.binary for o in user.ancestry if isinstance(o.binary, ElfBinary) and run.owner(o).kind == "wheel"
    )
    entries = (entry for binary in carriers for entry in (binary.runpath or binary.rpath or "").split(":"))
    folders = {
        os.path.normpath(environment.files.locate(entry)) for entry in entries if entry.startswith("/")
    }
    found = (
        candidate
        for candidate in run.process.candidates(name, user)
        if environment.files.is_file(candidate.path)
    )
    return all(os.path.normpath(os.path.dirname(candidate.path)) in folders for candidate in found)


def _read(run: Run) -> None:
    for wheel in _wheel_files(run):
        platform_tags(run.environment, wheel)
        _excesses(run, wheel)
        _ties(run, wheel)


def _check(run: Run) -> Iterator[Draft]:
    for wheel in _wheel_files(run):
        ties = _ties(run, wheel)
        if ties:
            yield _tied(run, wheel, ties)
        if judged := _excesses(run, wheel):
            yield from _too_new(run, wheel, *judged)
            yield from _unbundled(run, wheel, *judged, {tie.edge.name for tie in ties})


def _tied(run: Run, wheel: Distribution, ties: list[_Tie]) -> Draft:
    environment = run.environment
    user, edge, target = ties[0]
    folder = environment.on_target(os.path.dirname(target.opened_as))
    # A package that was built in place may well name a cluster's modules or /opt, and on purpose.
    is_built_here = _is_unrepaired(run, wheel) and wheel.key not in environment.given_wheels
    is_hazard = _BUILD_FOLDER.search(folder + "/") if is_built_here else platform_tags(environment, wheel)
    names = [os.path.basename(tie.edge.name) for tie in ties]
    return Draft(
        "wheel-not-portable",
        Severity.WARNING if is_hazard else Severity.NOTE,
        f"{wheel.name} finds {listed(names)} only through the absolute path {folder}",
        ("path", wheel.key),
        details=["it will fail to load on any machine that lacks this folder, and here once that is cleaned"],
        evidence=[evidence_for(run, "needs it", user), evidence_through(run, "loaded", target, user)],
        imports=run.imports_of([run.added_by(user)]),
        modules=[wheel.name],
        proposals=[
            Proposal(_REPAIR),
            Proposal(f"ship {os.path.basename(edge.name)} in the wheel, with a search path from $ORIGIN"),
        ],
        terms=names,
    )


def _too_new(run: Run, wheel: Distribution, promise: NamedSystem, excesses: list[Excess]) -> Iterator[Draft]:
    excesses = [excess for excess in excesses if excess.versions]
    if not excesses or _is_unrepaired(run, wheel):
        return
    versions = sorted((version for excess in excesses for version in excess.versions), key=numbers_in)
    wanted = dict(sorted({series_of(version): version for version in versions}.items(), reverse=True))
    needs = (f"{v} (GCC {gcc})" if (gcc := gcc_release(v)) else v for v in wanted.values())
    limits = [promise.newest[series] for series in wanted if series in promise.newest]
    yield _broken_promise(
        run, wheel, excesses, "versions",
        f"{wheel.name} is tagged {promise.name}, but needs {listed(needs)}",
        "installers will pick it for systems that cannot load it"
        + (f": that tag promises no more than {listed(limits)}" if limits else ""),
        [Proposal(f"build it in the {promise.name} image"), Proposal("have auditwheel choose the tag")],
        list(wanted.values()),
    )  # fmt: skip


def _unbundled(
    run: Run, wheel: Distribution, promise: NamedSystem, excesses: list[Excess], tied: set[str]
) -> Iterator[Draft]:
    """The GPU's driver cannot be bundled, and every such wheel leaves it out."""
    excesses = [
        excess._replace(libraries=left)
        for excess in excesses
        if (left := tuple(n for n in excess.libraries if n not in tied and not GPU_DRIVER.match(n)))
    ]
    if not excesses:
        return
    names = list(dict.fromkeys(name for excess in excesses for name in excess.libraries))
    is_unrepaired = _is_unrepaired(run, wheel)
    # A library that is missing even here is an error of another rule, or comes with a requirement.
    problems = (problem for attempt in run.attempts for problem in attempt.outcome.problems)
    missing = {problem.name for problem in problems if problem.fault is Fault.MISSING_LIBRARY}
    yield _broken_promise(
        run, wheel, excesses, "libraries",
        f"{wheel.name} takes {listed(names)} from the system, which "
        + ("no portable wheel may do" if is_unrepaired else f"its tag {promise.name} does not promise"),
        "it will fail to load where they are not installed",
        [Proposal(_REPAIR), Proposal("tell its users which system packages to install")],
        names,
        may_warn=not is_unrepaired and not missing.issuperset(names),
    )  # fmt: skip


def _broken_promise(
    run: Run,
    wheel: Distribution,
    excesses: list[Excess],
    kind: str,
    message: str,
    detail: str,
    proposals: list[Proposal],
    terms: list[str],
    may_warn: bool = True,
) -> Draft:
    """A warning only for whoever audits the wheel's file, and can so be taken to be able to mend it."""
    objects, environment = _wheel_files(run)[wheel], run.environment
    imported = [loaded for excess in excesses if (loaded := objects[excess.binary])]
    is_used = imported or (kind == "versions" and any(excess.binary.program_loader for excess in excesses))
    is_given = wheel.key in environment.given_wheels
    evidence = [
        Evidence("needs it", environment.library(excess.binary.path), listed(getattr(excess, kind)))
        for excess in sorted(excesses, key=lambda excess: objects[excess.binary] is None)
    ]
    return Draft(
        "wheel-not-portable",
        Severity.WARNING if may_warn and is_given and is_used else Severity.NOTE,
        message,
        (kind, wheel.key),
        details=[detail],
        evidence=evidence,
        imports=run.imports_of([run.added_by(loaded) for loaded in imported[:1]]),
        modules=[wheel.name],
        proposals=proposals if is_given else [],
        terms=terms,
    )


RULE = Rule(
    "wheel-not-portable",
    reads=_read,
    check=_check,
    advice="repair the wheel with auditwheel, or install a build that was made for this system",
)
