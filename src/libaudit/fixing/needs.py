"""The declared requirements that an environment does not meet, and the user's own pins."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from libaudit.fixing.edits import Kind, installed, kind_of
from libaudit.memo import remembered
from libaudit.packages.demands import Demand, demands_of
from libaudit.packages.distributions import Distribution
from libaudit.packages.environment import Environment
from libaudit.packages.managers import conda_record
from libaudit.packages.requirements import requirement_name
from libaudit.targets.as_if import python_distributions
from libaudit.wording import canonical_name

Pins = Mapping[str, Sequence[Demand]]
"""By canonical name. Each is `by` a stand-in that has the name of the file in which it stands."""


def pin(source: str, kind: Kind, name: str, versions: str) -> Demand:
    return Demand(Distribution(source, None, kind), canonical_name(name), versions)


@dataclass(frozen=True)
class Need:
    demand: Demand
    found: Distribution | None
    """The package that answers to it, if one does."""
    is_met: bool

    @property
    def identity(self) -> tuple[str | None, ...]:
        """A package that was left out on purpose stays out, whichever release asks for it."""
        by, found = self.demand.by, self.found
        releases = (by.version, found.version) if found else ()
        return by.key, by.kind, self.demand.key, *releases


@remembered
def needs_in(environment: Environment) -> list[Need]:
    """pip judges by `.dist-info` folders, whoever put them there, and conda by its own records."""
    conda = {d.key: d for d in environment.distributions if d.kind == "conda"}
    wheels = [d for d in environment.distributions if d.kind == "wheel"]
    from_conda = (
        [d for d in python_distributions(environment) if not installed(environment, d.key, "wheel")]
        if conda
        else []
    )
    seen_by_pip = {d.key: d for d in reversed([*wheels, *from_conda])}
    needs = []
    asked = [(package, "") for package in (*wheels, *from_conda)]
    for package, extra in asked:
        for demand in demands_of(environment, package, extra):
            seen = seen_by_pip.get(demand.key)
            asked += [(seen, name) for name in demand.extras if seen and (seen, name) not in asked]
            if package in wheels or seen in wheels:
                found = seen if seen in wheels else (seen and conda.get(demand.key)) or seen
                needs.append(Need(demand, found, seen is not None and demand.allows(seen.version)))
    for package in conda.values():
        limits = (d for d in constraints_of(package, _constrains(environment, package)) if d.key in conda)
        for demand in (*demands_of(environment, package), *limits):
            found = conda.get(demand.key)
            needs.append(Need(demand, found, found is not None and demand.allows(found.version, found.build)))
    return list(dict.fromkeys(needs))


def _constrains(environment: Environment, package: Distribution) -> list[str]:
    specs = conda_record(environment, package).get("constrains")
    return list(map(str, specs)) if isinstance(specs, list) else []


def constraints_of(package: Distribution, specs: Sequence[str]) -> Iterator[Demand]:
    """conda's bounds on packages that need not be there."""
    for spec in specs:
        if name := requirement_name(spec):
            yield Demand(package, canonical_name(name), spec[len(name) :].strip())


def newly_unmet(before: Environment, after: Environment) -> list[Need]:
    known = {need.identity for need in needs_in(before) if not need.is_met}
    return [need for need in needs_in(after) if not need.is_met and need.identity not in known]


def bounds_on(environment: Environment, key: str, kind: Kind) -> list[Demand]:
    """What the other packages ask of one."""
    demands = (need.demand for need in needs_in(environment) if need.demand.key == key)
    return [d for d in demands if d.by.key != key and (kind == "conda" or kind_of(d.by) == "wheel")]
