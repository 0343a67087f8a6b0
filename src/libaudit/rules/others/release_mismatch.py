"""A library of another release than its user was compiled with, where one of them checks (A18)."""

from collections.abc import Iterator
from typing import NamedTuple

from libaudit.binaries.records import Binary
from libaudit.changes import Rebuild, Upgrade
from libaudit.claims import Prints
from libaudit.loader.records import LoadedObject
from libaudit.memo import remembered
from libaudit.process.run import Run
from libaudit.results import Evidence, Severity
from libaudit.rules import remedies
from libaudit.rules.drafts import Draft, Proposal, describe_imports, evidence_for, severity_of
from libaudit.rules.others import refused_stubs
from libaudit.rules.rule import Rule
from libaudit.runtimes.release_checks import (
    CHECKS,
    XMLSEC_SAYS,
    Check,
    Release,
    compares_libxml2,
    libxml2_release,
)
from libaudit.wording import dotted


class _Mismatch(NamedTuple):
    check: Check
    user: LoadedObject
    library: LoadedObject
    headers: Release
    release: Release
    is_certain: bool


@remembered
def _mismatches(run: Run) -> list[_Mismatch]:
    found = []
    for check in CHECKS:
        for library in [loaded for loaded in run.objects if loaded.binary.defines(check.function)]:
            found += _refused_by(run, check, library)
    return found


def _refused_by(run: Run, check: Check, library: LoadedObject) -> list[_Mismatch]:
    owner, binary = run.owner(library), library.binary
    users = (o for o in run.objects if check.function in o.bound_to(binary) and run.owner(o) is not owner)
    built = {user: headers for user in users if (headers := check.built_with(user.binary))}
    release = check.release_of(binary) if built else None
    if release is None:
        return []
    refused = [user for user, headers in built.items() if check.refuses(binary, headers, release)]
    # HDF5 checks only its first caller, and Linux distributions patch the check.
    may_pass = len(refused) < len(built) or owner.kind == "system" or check.switch in run.variables
    is_certain = check.is_always_made and not (check.switch and may_pass)
    return [_Mismatch(check, u, library, built[u], release, is_certain) for u in refused]


class _Libxml2(NamedTuple):
    user: LoadedObject
    file: Binary
    release: Release


@remembered
def _two_libxml2(run: Run) -> tuple[_Libxml2, _Libxml2] | None:
    xmlsec = next((loaded for loaded in run.objects if compares_libxml2(loaded.binary)), None)
    path = run.host.path_of("lxml.etree") if xmlsec else None
    # Its compiled code imports lxml, which the run may not show.
    lxml = run.process.fork().open(path).root if path else None
    ours, theirs = (_libxml2_of(user) if user else None for user in (xmlsec, lxml))
    return (ours, theirs) if ours and theirs and ours.release[:2] != theirs.release[:2] else None


def _libxml2_of(user: LoadedObject) -> _Libxml2 | None:
    file = user.provider_of("__xmlParserVersion") or user.provider_of("xmlParserVersion") or user.binary
    release = libxml2_release(file)
    return _Libxml2(user, file, release) if release else None


def _libxml2_draft(run: Run, ours: _Libxml2, theirs: _Libxml2) -> Draft:
    cause, packages = run.reached_by(ours.user), [run.owner(side.user) for side in (ours, theirs)]
    imports = run.imports_of([cause])
    return Draft(
        "library-release-mismatch",
        Severity.WARNING if cause.guarded else severity_of(cause.certainty),
        f"{describe_imports(run, imports)} fails: {packages[0].name} has libxml2 {dotted(ours.release)}, "
        f"and {packages[1].name} has {dotted(theirs.release)}",
        ("libxml2", packages[0].key),
        details=["they pass each other its trees, so the first two numbers have to agree"],
        symptom=XMLSEC_SAYS,
        claim=Prints(XMLSEC_SAYS),
        evidence=[
            evidence_for(run, "compares", ours.user),
            *(
                Evidence("libxml2", run.environment.library(side.file.path), dotted(side.release))
                for side in (ours, theirs)
            ),
        ],
        imports=imports,
        modules=[cause.request.name],
        proposals=[
            Proposal("install releases of the two that carry one line of libxml2", [*map(Upgrade, packages)]),
            Proposal("build both with the system's libxml2", [*map(Rebuild, packages)]),
        ],
    )


def _check(run: Run) -> Iterator[Draft]:
    yield from refused_stubs.check(run)
    if pair := _two_libxml2(run):
        yield _libxml2_draft(run, *pair)
    for check, user, library, headers, release, is_certain in _mismatches(run):
        package = run.owner(user)
        imports = run.imports_of([run.added_by(library), run.reached_by(user)])
        certainties = run.certainty_of_adding(library), run.reached_by(user).certainty
        severity = severity_of(*certainties) if is_certain else Severity.WARNING
        yield Draft(
            "library-release-mismatch",
            severity,
            f"{describe_imports(run, imports)} loads {check.library} {dotted(release)}, "
            f"but {package.name} was built with {dotted(headers)}",
            (check.library, package.key),
            details=[
                "every symbol resolves, but the two releases are compared at first use, which "
                + ("then fails" if severity is Severity.ERROR else "can fail")
            ],
            symptom=check.says,
            claim=Prints(check.says, at_import=False),
            evidence=[
                evidence_for(run, "needs it", user, f"built with {dotted(headers)}"),
                evidence_for(run, "loaded", library, f"{check.library} {dotted(release)}"),
            ],
            imports=imports,
            modules=[run.reached_by(user).request.name],
            proposals=[
                *remedies.unset_loader_variables(run),
                *remedies.reorder(run, imports),
                Proposal(f"install {check.library} {dotted(headers)}"),
                Proposal(
                    f"rebuild {package.name} with {check.library} {dotted(release)}",
                    [] if user.parent else [Rebuild(package)],
                ),
            ],
        )


RULE = Rule(
    "library-release-mismatch",
    reads=lambda run: (_mismatches(run), _two_libxml2(run), refused_stubs.refused_stubs(run)),
    check=_check,
    advice="use builds that were made with one release of the library, or rebuild with the installed one",
)
