"""What a finding says about its cure: the packages concerned, and the rule's own remedies."""

from dataclasses import dataclass
from functools import cached_property

from libaudit.audit.verify import Verifier, scenario_after
from libaudit.changes import (
    Change,
    Install,
    PutFirstOnPath,
    Reinstall,
    Remove,
    Replace,
    SetVariable,
    UnloadModule,
    Upgrade,
)
from libaudit.fixing.catalogues import may_move
from libaudit.fixing.needs import needs_in
from libaudit.fixing.states import Alarm
from libaudit.packages.distributions import Distribution
from libaudit.packages.environment import Environment
from libaudit.packages.requirements import requirement_name
from libaudit.results import Severity
from libaudit.wording import canonical_name, library_stem

MOST_SUSPECTS = 4
_OF_THE_PATH = "mpi-launcher"
_LACKS_A_SYMBOL = "load-missing-symbol"


@dataclass(frozen=True)
class Leads:
    goal: Alarm

    @property
    def environment(self) -> Environment:
        return self.goal.cases[0].run.environment

    @cached_property
    def proposed(self) -> list[tuple[Change, ...]]:
        """The rule's own remedies."""
        drafts = (case.draft for case in self.goal.cases[:MOST_SUSPECTS])
        return list(dict.fromkeys(tuple(p.changes) for draft in drafts for p in draft.proposals if p.changes))

    @property
    def changes(self) -> list[Change]:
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
        named = [self.environment.distribution(key) for key, _ in self.wishes]
        named += [c.package for c in self.changes if isinstance(c, Remove | Reinstall | Upgrade)]
        return [d for d in dict.fromkeys([*owners, *named]) if d and d.is_installed]

    @cached_property
    def suspects(self) -> list[Distribution]:
        """Those whose release may change. One that another pins exactly moves only with that other."""
        found = [package for package in self.involved if self.is_free(package)][:MOST_SUSPECTS]
        holders = (
            need.demand.by
            for need in needs_in(self.environment)
            if need.found in found and need.is_met and need.demand.is_exact
        )
        return list(dict.fromkeys([*found, *filter(self.is_free, holders)]))[: MOST_SUSPECTS + 2]

    @cached_property
    def required(self) -> list[Distribution]:
        """What the involved packages build on, as far as its release may change."""
        names = (name for package in self.involved for name in package.required_names(extras=False))
        return [d for d in map(self.environment.distribution, names) if d and self.is_free(d)]

    def is_free(self, package: Distribution) -> bool:
        return may_move(self.environment, package)

    @cached_property
    def wishes(self) -> list[tuple[str, str]]:
        """Each package and range of versions that the rule asks for."""
        texts = (c.requirement for c in self.changes if isinstance(c, Install))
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
    def working(self) -> list[tuple[Change, ...]]:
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
            for changes in self.working
            for change in changes
        )

    @property
    def is_error(self) -> bool:
        return self.goal.severity is Severity.ERROR

    @property
    def lacks_an_mpi(self) -> bool:
        return any(library_stem(name) == "libmpi" for name in self.goal.cases[0].draft.terms[:1])

    @property
    def proposes_a_swap(self) -> bool:
        """Of one build for another, or of which package's files survive."""
        kinds = set(map(type, self.changes))
        return Replace in kinds or kinds >= {Remove, Reinstall}

    def shares_a_wish_with(self, other: "Leads") -> bool:
        return other.goal is not self.goal and not set(self.wishes).isdisjoint(other.wishes)
