"""What the installed packages ask of one another."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

from libaudit.memo import remembered
from libaudit.packages import conda_specs
from libaudit.packages.distributions import Distribution
from libaudit.packages.environment import Environment
from libaudit.packages.requirements import applicable, requirement_name
from libaudit.wording import canonical_name

_EXTRA = re.compile(r"""\bextra\s*==\s*["']([^"']+)""")


class Demand(NamedTuple):
    by: Distribution
    key: str
    versions: str
    """A specifier from a wheel, and `VERSIONS [BUILD]` from conda. Empty allows any."""
    extras: tuple[str, ...] = ()

    def allows(self, version: str | None, build: str | None = None) -> bool:
        """A version that cannot be compared counts as fitting."""
        from packaging.specifiers import SpecifierSet

        if not version or not self.versions:
            return True
        if self.by.kind == "conda":
            return conda_specs.allows(f"{self.key} {self.versions}", version, build)
        with suppress(ValueError):
            return SpecifierSet(self.versions).contains(version, prereleases=True)
        return True

    @property
    def is_exact(self) -> bool:
        return self.versions.startswith("==")

    def __str__(self) -> str:
        return f"{self.key}{' ' * (self.by.kind == 'conda')}{self.versions}".strip()


def demands_of(environment: Environment, package: Distribution, extra: str = "") -> Iterator[Demand]:
    """Without conda's virtual packages. The package need not be installed."""
    if package.kind == "conda":
        for spec in package.requirements:
            if name := requirement_name(spec):
                yield Demand(package, canonical_name(name), spec[len(name) :].strip())
        return
    python = environment.interpreter.version
    for wanted in applicable(package.requirements, environment.platform, python, extra):
        yield Demand(package, canonical_name(wanted.name), str(wanted.specifier), (*sorted(wanted.extras),))


def optional_parts(environment: Environment, package: Distribution) -> dict[Demand, str]:
    """What its extras pin to its own release, as mlx does with its back ends, each with one such extra."""
    usual, parts = set(demands_of(environment, package)), dict[Demand, str]()
    for extra in dict.fromkeys(_EXTRA.findall("\n".join(package.requirements))):
        for demand in demands_of(environment, package, extra):
            if (
                demand not in usual
                and demand.key != package.key
                and demand.versions == f"=={package.version}"
            ):
                parts.setdefault(demand, extra)
    return parts


@remembered
def with_requirements(environment: Environment, package: Distribution) -> list[Distribution]:
    """Itself and all that is installed for its sake, also through the extras that are asked for."""
    found = [(package, "")]
    for each, extra in found:
        for demand in demands_of(environment, each, extra):
            if other := environment.distribution(demand.key):
                found += [(other, wanted) for wanted in ("", *demand.extras) if (other, wanted) not in found]
    return list(dict.fromkeys(each for each, _ in found))


@remembered
def _dependants(environment: Environment) -> Mapping[str, Sequence[Distribution]]:
    table = defaultdict(list)
    for package in environment.distributions:
        for key in package.required_names(extras=False):
            table[key].append(package)
    return table


@remembered
def demands_on(environment: Environment, key: str) -> list[Demand]:
    others = (other for other in _dependants(environment).get(key, ()) if other.key != key)
    return [demand for other in others for demand in demands_of(environment, other) if demand.key == key]


def can_all_hold(specifiers: str) -> bool:
    """Whether some version meets a wheel's specifiers: one that they name, or one just above it."""
    from packaging.specifiers import SpecifierSet
    from packaging.version import Version

    try:
        clauses = SpecifierSet(specifiers)
        named = [clause.version.removesuffix(".*") for clause in clauses]
        points = ["0", *named, *(f"{Version(text).base_version}.0.0.1" for text in named)]
    except ValueError:
        return True
    return any(clauses.contains(point, prereleases=True) for point in points)
