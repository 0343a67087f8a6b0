"""Installed releases of native packages that contradict the metadata (A17)."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from libaudit.changes import Install
from libaudit.loader.records import LoadedObject
from libaudit.memo import remembered
from libaudit.packages.consistency import providers_for, replaced_by_pip, unmet
from libaudit.packages.distributions import Distribution
from libaudit.packages.version_checks import checks_release, excluded_by
from libaudit.process.run import Certainty, Importer, Run
from libaudit.results import Evidence, Severity
from libaudit.rules import remedies
from libaudit.rules.drafts import Draft, Proposal, evidence_for, evidence_through, name_of, stem_of
from libaudit.rules.installs import replacements
from libaudit.rules.rule import Rule
from libaudit.runtimes import c_apis
from libaudit.wording import library_stem


class _Unmet(NamedTuple):
    requirement: str
    installed: Distribution
    user: LoadedObject
    used: LoadedObject


@remembered
def _files_by_package(run: Run) -> dict[Distribution, list[LoadedObject]]:
    """Those of refused loads too, since the wrong release may be why."""
    found: dict[Distribution, list[LoadedObject]] = {}
    for attempt in run.attempts:
        for loaded in attempt.outcome.added if attempt.request.certainty > Certainty.PLUGIN else ():
            if (owner := run.owner(loaded)).is_installed:
                found.setdefault(owner, []).append(loaded)
    return found


@remembered
def _unmet_in(run: Run) -> list[_Unmet]:
    environment, files = run.environment, _files_by_package(run)
    by_key = {package.key: package for package in files}
    return [
        _Unmet(requirement, installed, *link)
        for package in files
        for provider in providers_for(environment, package)
        if (installed := by_key.get(provider.key))
        and (requirement := unmet(environment, package, installed))
        and (link := _native_link(files[package], _with_its_parts(run, installed)))
    ]


def _with_its_parts(run: Run, package: Distribution) -> list[LoadedObject]:
    """conda splits one release into packages, such as pytorch and its libtorch."""
    required = run.environment.requirements_of(package) if package.kind == "conda" else ()
    parts = [package, *(other for other in required if other.version == package.version)]
    return [loaded for part in parts for loaded in _files_by_package(run).get(part, ())]


def _native_link(
    users: Sequence[LoadedObject], used: Sequence[LoadedObject]
) -> tuple[LoadedObject, LoadedObject] | None:
    linked = (
        (user, edge.target) for user in users for edge in user.edges if edge.target and edge.target in used
    )
    imported = (
        pair for pair in itertools.product(users, used) if c_apis.takes_table(pair[0].binary, pair[1].binary)
    )
    by_stem = {stem_of(loaded.binary): loaded for loaded in used}
    absent = ((user, library_stem(edge.name)) for user in users for edge in user.edges if not edge.target)
    renamed = ((user, by_stem[stem]) for user, stem in absent if stem in by_stem)
    return next(itertools.chain(linked, imported, renamed), None)


@remembered
def _checks_in(run: Run) -> dict[tuple[Distribution, Distribution], Importer]:
    """For a package and the native release that it excludes, the first of its modules that looks at it."""
    environment = run.environment
    found: dict[tuple[Distribution, Distribution], Importer] = {}
    for module in (module for module, is_sure in run.imported.items() if is_sure):
        package = environment.owner(module.path)
        for installed in excluded_by(environment, package) if module.path.endswith(".py") else ():
            if (package, installed) not in found and checks_release(environment, module.path, installed):
                found[package, installed] = module
    return found


def _check(run: Run) -> Iterator[Draft]:
    yield from (_excluded(run, case) for case in _unmet_in(run))
    yield from (_checked(run, *pair, module) for pair, module in _checks_in(run).items())
    yield from replacements.check(run, _files_by_package(run))


def _excluded(run: Run, case: _Unmet) -> Draft:
    requirement, installed, user, used = case
    return replace(
        _out_of_bounds(run, run.owner(user), requirement, installed),
        details=[f"{name_of(user)} was not built for this release of {name_of(used)}"],
        evidence=[evidence_for(run, "needs it", user), evidence_through(run, "loaded", used, user)],
        imports=run.imports_of([run.reached_by(user)]),
    )


def _checked(run: Run, package: Distribution, installed: Distribution, module: Importer) -> Draft:
    environment = run.environment
    files = {"checks it": module.path, "excluded": environment.files_of(installed)[0]}
    return replace(
        _out_of_bounds(run, package, excluded_by(environment, package)[installed], installed),
        details=[f"importing {module.name} looks at the release of {installed.name}, and may refuse it"],
        evidence=[Evidence(label, environment.library(path)) for label, path in files.items()],
        imports=run.imports_behind(module),
        gravity=1,
    )


def _out_of_bounds(run: Run, package: Distribution, requirement: str, installed: Distribution) -> Draft:
    build = f" ({installed.build})" if installed.build and len(requirement.split()) > 2 else ""
    return Draft(
        "install-inconsistent",
        Severity.WARNING,
        f"{package.label} requires {requirement}, but {installed.label}{build} is installed",
        ("requirement", installed.key),
        common_cause=("requirement",),
        modules=[package.name],
        proposals=[
            *remedies.back_to_conda(run, installed),
            Proposal(
                f"install a release of {installed.name} that {package.name} accepts",
                [Install(requirement, package.kind == "conda")] if package.kind == installed.kind else [],
            ),
            Proposal(f"install a release of {package.name} that was built for {installed.label}"),
        ],
    )


RULE = Rule(
    "install-inconsistent",
    reads=lambda run: (_unmet_in(run), _checks_in(run), replaced_by_pip(run.environment)),
    check=_check,
    advice="install releases that meet each other's requirements; `pip check` lists them",
)
