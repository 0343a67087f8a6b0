"""What might remove a finding, of each kind. Nothing here decides: each candidate is simulated."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from libaudit.audit.verify import Verifier, scenario_after
from libaudit.changes import (
    Change,
    Install,
    Preload,
    PutFirstOnPath,
    Reinstall,
    Remove,
    Replace,
    SetVariable,
    UnloadModule,
    Upgrade,
)
from libaudit.fixing import start_up
from libaudit.fixing.catalogues import may_move
from libaudit.fixing.completion import Completion
from libaudit.fixing.edits import Edit, Kind, LastingPreload, LastingVariable, Move, again, away, kind_of
from libaudit.fixing.needs import Need, bounds_on, needs_in, pin
from libaudit.fixing.states import Alarm
from libaudit.packages.alternatives import CPU_BUILDS, HEADLESS_BUILDS
from libaudit.packages.consistency import replaced_by_pip
from libaudit.packages.demands import Demand, demands_of
from libaudit.packages.distributions import Distribution
from libaudit.packages.environment import Environment
from libaudit.packages.managers import origin_of
from libaudit.packages.requirements import requirement_name
from libaudit.process.run import Request
from libaudit.results import Severity
from libaudit.rules.loading.absences import wanted_name
from libaudit.rules.loading.other_builds import conda_guesses
from libaudit.targets.as_if import python_distributions
from libaudit.wording import canonical_name, library_stem

Candidates = Iterator[Sequence[Edit]]
_MOST_SUSPECTS = 4
_MOST_BUILDS = 3
_MOST_PRELOADS = 12
_OF_THE_PATH = "mpi-launcher"
_LACKS_A_SYMBOL = "load-missing-symbol"
_LACKS_A_FILE = ("load-missing-library", "cuda-mismatch")


@dataclass(frozen=True)
class Leads:
    goal: Alarm

    @property
    def environment(self) -> Environment:
        return self.goal.cases[0].run.environment

    @cached_property
    def proposed(self) -> list[tuple[Change, ...]]:
        """The rule's own remedies."""
        drafts = (case.draft for case in self.goal.cases[:_MOST_SUSPECTS])
        return list(dict.fromkeys(tuple(p.changes) for draft in drafts for p in draft.proposals if p.changes))

    @property
    def _changes(self) -> list[Change]:
        return [change for changes in self.proposed for change in changes]

    @cached_property
    def involved(self) -> list[Distribution]:
        """The one whose import fails, the owners of the libraries, and those that were imported before."""
        draft, run = self.goal.cases[0]
        places = {place: path for path, place in self.environment.origins.items()}
        imported = [r.name if r.is_library else run.host.path_of(r.name) for r in reversed(draft.imports)]
        libraries = [places.get(item.library.path, item.library.path) for item in draft.evidence]
        # Any library that a file links may be the one that should have had what it lacks.
        users = (loaded for attempt in run.attempts for loaded in attempt.outcome.added)
        edges = (edge for user in users if user.binary.path in libraries[:1] for edge in user.edges)
        linked = [edge.target.binary.path for edge in edges if edge.target and draft.rule == _LACKS_A_SYMBOL]
        owners = [self.environment.owner(path) for path in filter(None, [*libraries, *imported, *linked])]
        named = [self.environment.distribution(key) for key, _ in self._wishes]
        named += [c.package for c in self._changes if isinstance(c, Remove | Reinstall | Upgrade)]
        return [d for d in dict.fromkeys([*owners, *named]) if d and d.is_installed]

    @cached_property
    def suspects(self) -> list[Distribution]:
        """Those whose release may change. One that another pins exactly moves only with that other."""
        found = [package for package in self.involved if self._is_free(package)][:_MOST_SUSPECTS]
        holders = (
            need.demand.by
            for need in needs_in(self.environment)
            if need.found in found and need.is_met and need.demand.is_exact
        )
        return list(dict.fromkeys([*found, *filter(self._is_free, holders)]))[: _MOST_SUSPECTS + 2]

    @cached_property
    def required(self) -> list[Distribution]:
        """What the involved packages build on, as far as its release may change."""
        names = (name for package in self.involved for name in package.required_names(extras=False))
        return [d for d in map(self.environment.distribution, names) if d and self._is_free(d)]

    def _is_free(self, package: Distribution) -> bool:
        return may_move(self.environment, package)

    @cached_property
    def _wishes(self) -> list[tuple[str, str]]:
        """Each package and range of versions that the rule asks for."""
        texts = (c.requirement for c in self._changes if isinstance(c, Install))
        named = ((requirement_name(text) or text, text) for text in texts)
        return [(canonical_name(name), text[len(name) :].strip()) for name, text in named]

    @property
    def is_sought_by_source(self) -> bool:
        """No binary needs the library, so a release that seemed to do without would only seek it later."""
        draft = self.goal.cases[0].draft
        return draft.rule == "load-missing-library" and not draft.evidence

    @property
    def lacks_a_foreign_library(self) -> bool:
        """No file here is like it, so it most likely comes from the system."""
        draft = self.goal.cases[0].draft
        stems = set(map(library_stem, self.environment.library_names))
        return draft.rule == "load-missing-library" and stems.isdisjoint(map(library_stem, draft.terms[:1]))

    @cached_property
    def _working(self) -> list[tuple[Change, ...]]:
        """The remedies that need no other files, and work in the simulation."""
        draft, run = self.goal.cases[0]
        verifier = Verifier(run.host)
        scenarios = ((changes, scenario_after(changes, run, draft.imports)) for changes in self.proposed)
        return [changes for changes, scenario in scenarios if scenario and verifier.cures(draft, scenario)]

    @property
    def comes_from_the_shell(self) -> bool:
        """A variable that is set brings it on, and no package should change for that."""
        draft, run = self.goal.cases[0]
        variables = run.process.machine.variables
        return draft.rule == _OF_THE_PATH or any(
            isinstance(change, PutFirstOnPath | UnloadModule)
            or (isinstance(change, SetVariable) and change.value is None and change.name in variables)
            for changes in self._working
            for change in changes
        )

    @property
    def has_a_plain_way_out(self) -> bool:
        """Then a long search for a release is not worth its downloads."""
        changes = self._changes
        is_swap = any(isinstance(change, Replace) for change in changes)
        is_overwrite = any(isinstance(change, Remove) for change in changes) and any(
            isinstance(change, Reinstall) for change in changes
        )
        return is_swap or is_overwrite or next(self.start_ups(), None) is not None

    def restorations(self, completion: Completion) -> Candidates:
        """Put back what was there, or what the metadata says should be."""
        for wheel in self.involved:
            if package := replaced_by_pip(self.environment).get(wheel):
                yield [away(wheel), again(package)]
        for changes in self.proposed:
            packages = [change.package for change in changes if isinstance(change, Reinstall)]
            if packages and not any(origin_of(self.environment, package) for package in packages):
                yield list(map(again, packages))
        unmet = [n for n in needs_in(self.environment) if not n.is_met and n.demand.by in self.involved]
        for need in unmet:
            if need.found and self._is_free(need.found) and (move := self._meeting(need, completion)):
                yield [move]
        if self.goal.cases[0].draft.rule in _LACKS_A_FILE:
            lacking = {need.demand.key: need for need in unmet if need.found is None}
            moves = list(filter(None, (self._meeting(need, completion) for need in lacking.values())))
            yield from ([move] for move in moves if len(moves) <= _MOST_SUSPECTS)
            yield from [moves] if len(moves) > 1 else ()

    def _meeting(self, need: Need, completion: Completion) -> Move | None:
        demand = need.demand
        bounds = bounds_on(self.environment, demand.key, kind_of(need.found or demand.by))
        bounds += [demand, *completion.pins.get(demand.key, ())]
        move = completion.nearest(self.environment, demand.key, need.found, demand, bounds)
        return move and self._here(move)

    def wished_releases(self, completion: Completion, moves_others: bool = False) -> Candidates:
        """`moves_others` allows one that other packages forbid, which then have to follow."""
        for key, versions in self._wishes:
            if (package := self.environment.distribution(key)) in self.suspects and package:
                wish = pin("", kind_of(package), key, versions)
                move = self._meeting(Need(wish, package, False), completion)
                if moves_others and not move:
                    bounds = [wish, *completion.pins.get(key, ())]
                    move = completion.nearest(self.environment, key, package, wish, bounds)
                yield from [[move]] if move else ()

    def shares_a_wish_with(self, other: "Leads") -> bool:
        return other.goal is not self.goal and not set(self._wishes).isdisjoint(other._wishes)

    def additions(self, completion: Completion) -> Candidates:
        """A package that brings what an import lacks, or a build that bundles it."""
        if self.goal.severity is not Severity.ERROR or self._lacks_an_mpi:
            return
        absence = self.goal.cases[0].draft.absence
        for change in (*self._changes, *(conda_guesses(absence, wanted_name(absence)) if absence else ())):
            if isinstance(change, Replace) and self._is_free(change.package):
                yield [away(change.package), self._here(Move(change.name, "wheel", change.package.version))]
            for demand in self._absent(change) if isinstance(change, Install) else ():
                if move := self._meeting(Need(demand, None, False), completion):
                    yield [replace(move, stands_alone=True)]

    @property
    def _lacks_an_mpi(self) -> bool:
        """On a cluster a module is not loaded, and a package's MPI would hide the site's own for good."""
        return any(library_stem(name) == "libmpi" for name in self.goal.cases[0].draft.terms[:1])

    def _absent(self, change: Install) -> list[Demand]:
        """Of an installed package, what the extras ask for."""
        kind: Kind = "conda" if change.from_conda else "wheel"
        asker = Distribution("", None, kind, requirements=(change.requirement,))
        demands = list(demands_of(self.environment, asker))
        for demand in demands[:1]:
            for package in filter(None, [self.environment.distribution(demand.key)]):
                demands += (
                    d for extra in demand.extras for d in demands_of(self.environment, package, extra)
                )
        return [demand for demand in demands if not self.environment.distribution(demand.key)]

    def other_builds(self, completion: Completion) -> Candidates:
        """Of the installed release, or conda's nearest."""
        environment, catalogue = self.environment, completion.catalogue
        is_error = self.goal.severity is Severity.ERROR
        for package in self.suspects:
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
                None, [HEADLESS_BUILDS.get(package.key), is_error and CPU_BUILDS.get(package.key)]
            ):
                yield [away(package), self._here(Move(str(name), "wheel", package.version))]
            if is_error:
                labels = (d.version.partition("+")[2] for d in environment.distributions if d.version)
                for label in [label for label in dict.fromkeys(labels) if label][:2]:
                    wanted = f"{public}+{label}"
                    if wanted != package.version and (
                        move := catalogue.exactly(environment, package.name, wanted)
                    ):
                        yield [move]
            if environment.kind == "conda" and not self.is_sought_by_source:
                # conda-forge skips releases, and is late with others.
                ranges = [("==", False), *([("<", False), (">", True)] if is_error else [])]
                pins = completion.pins.get(package.key, ())
                picks = (
                    catalogue.pick(environment, package.key, "conda", sign + public, pins, lowest)
                    for sign, lowest in ranges
                )
                if build := next(filter(None, picks), None):
                    yield [away(package), self._here(build)]

    def plain_builds(self) -> Candidates:
        """The index's own in place of a `+cpu` one, for a package that was built against that."""
        if self.goal.severity is not Severity.ERROR:
            return
        for package in dict.fromkeys([*self.suspects, *self.required]):
            public, _, label = (package.version or "").partition("+")
            if label and package.kind == "wheel":
                yield [Move(package.name, "wheel", public)]

    def wheels_for_condas(self) -> Candidates:
        """For a wheel that was built to go with the other's wheel."""
        if self.goal.severity is not Severity.ERROR or all(d.kind != "wheel" for d in self.involved):
            return
        known_to_pip = {(d.key, d.version) for d in python_distributions(self.environment)}
        for package in self.suspects:
            if package.kind == "conda" and (package.key, package.version) in known_to_pip:
                yield [away(package), self._here(Move(package.name, "wheel", package.version))]

    def _here(self, move: Move) -> Move:
        return replace(move, adds_on=(self.goal.key.platform,))

    def start_ups(self) -> Candidates:
        environment = self.environment
        for changes in self._working if start_up.own_site(environment) else ():
            if all(isinstance(c, SetVariable) and start_up.can_last(c.name) for c in changes):
                yield [LastingVariable(c.name, c.value) for c in changes if isinstance(c, SetVariable)]
            for paths in filter(None, map(self._preloads_for, changes)):
                # A name is taken by whichever copy is loaded first. Only symbols need the global scope.
                yield from ([LastingPreload(paths, is_global)] for is_global in (False, True))

    def _preloads_for(self, change: Change) -> tuple[str, ...]:
        """A loaded library is found by its name, as if its folder were on the search path."""
        files = self.environment.files
        if isinstance(change, Preload):
            return (files.locate(change.path),)
        if not (isinstance(change, SetVariable) and change.name == "LD_LIBRARY_PATH" and change.value):
            return ()
        folder, (draft, run) = files.locate(change.value.partition(":")[0]), self.goal.cases[0]
        names, chosen = draft.terms, list[str]()
        while len(chosen) < _MOST_PRELOADS:
            paths = (path for name in names for path in self.environment.paths_named(name))
            path = next((p for p in paths if os.path.dirname(p) == folder and p not in chosen), None)
            if path is None:
                break
            chosen.insert(0, path)  # one that was chosen before may need it
            trial = run.host.run([*(Request(path, is_library=True) for path in chosen), *draft.imports])
            names = [problem.name for attempt in trial.attempts for problem in attempt.outcome.problems]
        return tuple(chosen)

    def removals(self) -> Candidates:
        """Only where a rule says that two packages cannot live together, never to silence a lone failure."""
        for changes in self.proposed:
            gone = [away(change.package) for change in changes if isinstance(change, Remove)]
            kept = [again(change.package) for change in changes if isinstance(change, Reinstall)]
            if gone and (kept or self.goal.severity is Severity.ERROR):
                yield [*gone, *kept]


def _was_built_here(environment: Environment, package: Distribution) -> bool:
    """Or for another C library. An index has only manylinux and musllinux wheels."""
    name = next((name for name in package.files if name.endswith(".dist-info/WHEEL")), None)
    tags = (name and environment.files.read_text(os.path.join(package.base, name))) or ""
    return (
        "linux_" in tags and ("musllinux" if environment.platform.libc == "musl" else "manylinux") not in tags
    )
