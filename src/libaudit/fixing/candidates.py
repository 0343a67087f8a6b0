"""What might remove a finding, of each kind. Nothing here decides: each candidate is simulated."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import replace

from libaudit.changes import (
    Change,
    Install,
    Preload,
    Reinstall,
    Remove,
    Replace,
    SetVariable,
)
from libaudit.fixing import start_up
from libaudit.fixing.completion import Completion
from libaudit.fixing.edits import (
    Edit,
    Kind,
    LastingPreload,
    LastingVariable,
    Move,
    again,
    away,
    installed,
    kind_of,
)
from libaudit.fixing.leads import MOST_SUSPECTS, Leads
from libaudit.fixing.needs import Need, bounds_on, needs_in, pin
from libaudit.packages.alternatives import CPU_BUILDS, HEADLESS_BUILDS
from libaudit.packages.consistency import replaced_by_pip
from libaudit.packages.demands import Demand, demands_of
from libaudit.packages.distributions import Distribution
from libaudit.packages.environment import Environment
from libaudit.packages.managers import channel_of, origin_of
from libaudit.process.run import Request
from libaudit.rules.loading.absences import wanted_name
from libaudit.rules.loading.other_builds import conda_guesses
from libaudit.targets.as_if import python_distributions

Candidates = Iterator[Sequence[Edit]]
_MOST_BUILDS = 3
_MOST_PRELOADS = 12
_LACKS_A_FILE = ("load-missing-library", "cuda-mismatch")


def restorations(leads: Leads, completion: Completion) -> Candidates:
    """Put back what was there, or what the metadata says should be."""
    for wheel in leads.involved:
        if package := replaced_by_pip(leads.environment).get(wheel):
            yield [away(wheel), again(package)]
    for changes in leads.proposed:
        packages = [change.package for change in changes if isinstance(change, Reinstall)]
        if packages and not any(origin_of(leads.environment, package) for package in packages):
            yield list(map(again, packages))
    unmet = [n for n in needs_in(leads.environment) if not n.is_met and n.demand.by in leads.involved]
    for need in unmet:
        if need.found and leads.is_free(need.found) and (move := _meeting(leads, need, completion)):
            yield [move]
    if leads.goal.cases[0].draft.rule in _LACKS_A_FILE:
        lacking = {need.demand.key: need for need in unmet if need.found is None}
        moves = list(filter(None, (_meeting(leads, need, completion) for need in lacking.values())))
        yield from ([move] for move in moves if len(moves) <= MOST_SUSPECTS)
        yield from [moves] if len(moves) > 1 else ()


def _meeting(leads: Leads, need: Need, completion: Completion) -> Move | None:
    demand = need.demand
    bounds = bounds_on(leads.environment, demand.key, kind_of(need.found or demand.by))
    bounds += [demand, *completion.pins.get(demand.key, ())]
    move = completion.nearest(leads.environment, demand.key, need.found, demand, bounds)
    return move and _here(leads, move)


def wished_releases(leads: Leads, completion: Completion, moves_others: bool) -> Candidates:
    """`moves_others` allows one that other packages forbid, which then have to follow."""
    for key, versions in leads.wishes:
        if (package := leads.environment.distribution(key)) in leads.suspects and package:
            wish = pin("", kind_of(package), key, versions)
            move = _meeting(leads, Need(wish, package, False), completion)
            if moves_others and not move:
                bounds = [wish, *completion.pins.get(key, ())]
                move = completion.nearest(leads.environment, key, package, wish, bounds)
            yield from [[move]] if move else ()


def additions(leads: Leads, completion: Completion) -> Candidates:
    """A package that brings what an import lacks, or a build that bundles it."""
    # On a cluster a module is not loaded, and a package's MPI would hide the site's own for good.
    if not leads.is_error or leads.lacks_an_mpi:
        return
    absence = leads.goal.cases[0].draft.absence
    for change in (*leads.changes, *(conda_guesses(absence, wanted_name(absence)) if absence else ())):
        if isinstance(change, Replace) and leads.is_free(change.package):
            yield _to_wheel(leads, change.package, change.name)
        for demand in _absent(leads.environment, change) if isinstance(change, Install) else ():
            if move := _meeting(leads, Need(demand, None, False), completion):
                yield [replace(move, stands_alone=True)]


def _absent(environment: Environment, change: Install) -> list[Demand]:
    """The package, or of an installed one what its extras add."""
    kind: Kind = "conda" if change.from_conda else "wheel"
    demands = list(demands_of(environment, Distribution("", None, kind, requirements=(change.requirement,))))
    if change.from_conda:  # a wheel of the same name is mostly the library's wrapper
        return [demand for demand in demands if not installed(environment, demand.key, "conda")]
    if demands and (package := environment.distribution(demands[0].key)):
        usual = set(demands_of(environment, package))
        extra = (demand for name in demands[0].extras for demand in demands_of(environment, package, name))
        demands = [demand for demand in extra if demand not in usual]
    return [demand for demand in demands if not environment.distribution(demand.key)]


def other_builds(leads: Leads, completion: Completion) -> Candidates:
    """Of the installed release, or conda's nearest."""
    environment, catalogue = leads.environment, completion.catalogue
    for package in leads.suspects:
        public = (package.version or "").partition("+")[0]
        if package.kind == "conda":
            bounds = [
                *bounds_on(environment, package.key, "conda"),
                *completion.pins.get(package.key, ()),
            ]
            builds = catalogue.builds(environment, package.name, f"=={public}", bounds)
            yield from [[build] for build in builds if build.build != package.build][:_MOST_BUILDS]
            continue
        if _was_built_here(environment, package):
            yield [again(package)]
        # A GPU is not given up for a warning.
        for name in filter(
            None, [HEADLESS_BUILDS.get(package.key), leads.is_error and CPU_BUILDS.get(package.key)]
        ):
            yield _to_wheel(leads, package, str(name))
        if leads.is_error:
            labels = (d.version.partition("+")[2] for d in environment.distributions if d.version)
            for label in [label for label in dict.fromkeys(labels) if label][:2]:
                wanted = f"{public}+{label}"
                if wanted != package.version and (
                    move := catalogue.exactly(environment, package.name, wanted)
                ):
                    yield [move]
        if environment.kind == "conda" and not leads.is_sought_by_source:
            # conda-forge skips releases, and is late with others.
            ranges = [("==", False), *([("<", False), (">", True)] if leads.is_error else [])]
            pins = completion.pins.get(package.key, ())
            picks = (
                catalogue.pick(environment, package.key, "conda", sign + public, pins, lowest)
                for sign, lowest in ranges
            )
            if build := next(filter(None, picks), None):
                yield [away(package), _here(leads, build)]


def plain_builds(leads: Leads) -> Candidates:
    """The index's own in place of a `+cpu` one, for a package that was built against that."""
    if not leads.is_error:
        return
    for package in dict.fromkeys([*leads.suspects, *leads.required]):
        public, _, label = (package.version or "").partition("+")
        if label and package.kind == "wheel":
            yield [Move(package.name, "wheel", public)]


def wheels_for_condas(leads: Leads) -> Candidates:
    """For a wheel that goes with the other's wheel. A private package's namesake may be anyone's."""
    if not leads.is_error or all(d.kind != "wheel" for d in leads.involved):
        return
    known_to_pip = {(d.key, d.version) for d in python_distributions(leads.environment)}
    for package in leads.suspects:
        channel = channel_of(leads.environment, package) if package.kind == "conda" else None
        is_public = (channel or "").rpartition("/")[2] == "conda-forge"
        if is_public and (package.key, package.version) in known_to_pip:
            yield _to_wheel(leads, package, package.name)


def _to_wheel(leads: Leads, package: Distribution, name: str) -> list[Edit]:
    """That wheel takes the package's place, at the same release."""
    return [away(package), _here(leads, Move(name, "wheel", package.version))]


def _here(leads: Leads, move: Move) -> Move:
    return replace(move, adds_on=(leads.goal.key.platform,))


def start_ups(leads: Leads) -> Candidates:
    environment = leads.environment
    for changes in leads.working if start_up.own_site(environment) else ():
        if all(isinstance(c, SetVariable) and start_up.can_last(c.name) for c in changes):
            yield [LastingVariable(c.name, c.value) for c in changes if isinstance(c, SetVariable)]
        for paths in filter(None, (_preloads_for(leads, change) for change in changes)):
            # A name is taken by whichever copy is loaded first. Only symbols need the global scope.
            yield from ([LastingPreload(paths, is_global)] for is_global in (False, True))


def _preloads_for(leads: Leads, change: Change) -> tuple[str, ...]:
    """A loaded library is found by its name, as if its folder were on the search path."""
    files = leads.environment.files
    if isinstance(change, Preload):
        return (files.locate(change.path),)
    if not (isinstance(change, SetVariable) and change.name == "LD_LIBRARY_PATH" and change.value):
        return ()
    folder, (draft, run) = files.locate(change.value.partition(":")[0]), leads.goal.cases[0]
    names, chosen = draft.terms, list[str]()
    while len(chosen) < _MOST_PRELOADS:
        paths = (path for name in names for path in leads.environment.paths_named(name))
        path = next((p for p in paths if os.path.dirname(p) == folder and p not in chosen), None)
        if path is None:
            break
        chosen.insert(0, path)  # one that was chosen before may need it
        trial = run.host.run([*(Request(path, is_library=True) for path in chosen), *draft.imports])
        names = [problem.name for attempt in trial.attempts for problem in attempt.outcome.problems]
    return tuple(chosen)


def removals(leads: Leads) -> Candidates:
    """Only where a rule says that two packages cannot live together, never to silence a lone failure."""
    for changes in leads.proposed:
        gone = [away(change.package) for change in changes if isinstance(change, Remove)]
        kept = [again(change.package) for change in changes if isinstance(change, Reinstall)]
        if gone and (kept or leads.is_error):
            yield [*gone, *kept]


def _was_built_here(environment: Environment, package: Distribution) -> bool:
    """Or for another C library. An index has only manylinux and musllinux wheels."""
    name = next((name for name in package.files if name.endswith(".dist-info/WHEEL")), None)
    tags = (name and environment.files.read_text(os.path.join(package.base, name))) or ""
    return (
        "linux_" in tags and ("musllinux" if environment.platform.libc == "musl" else "manylinux") not in tags
    )
