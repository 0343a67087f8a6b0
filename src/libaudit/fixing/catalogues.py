"""Picks one release of a package from a range: of wheels through uv, of conda packages through rattler."""

import difflib
import re
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from libaudit.fetching import wheels
from libaudit.fetching.base import NEWEST_GLIBC, Destination, Unresolvable
from libaudit.files.system import is_within
from libaudit.fixing.edits import Kind, Move, again, installed
from libaudit.fixing.indexes import Indexes
from libaudit.fixing.needs import Pins, constraints_of
from libaudit.packages import conda_specs
from libaudit.packages.demands import Demand, can_all_hold, demands_of
from libaudit.packages.distributions import Distribution
from libaudit.packages.environment import Environment
from libaudit.packages.managers import origin_of
from libaudit.targets.as_if import conda_channels, conda_solution, destination_of
from libaudit.wording import canonical_name, dotted

if TYPE_CHECKING:
    from libaudit.fetching.conda import Record

_NEVER_MOVED = ("python", "python-abi")


@dataclass(frozen=True, eq=False)
class Catalogue:
    _indexes: Indexes
    _glibc: tuple[int, ...] | None
    keeps_labels: bool = True
    """A build such as `+cpu` is followed only by one of its own kind, and not by gigabytes of CUDA."""
    _wheels: dict[object, str | None] = field(default_factory=dict)
    _records: dict[object, list["Record"]] = field(default_factory=dict)

    def pick(
        self,
        environment: Environment,
        name: str,
        kind: Kind,
        versions: str,
        bounds: Sequence[Demand],
        lowest: bool,
    ) -> Move | None:
        """`versions` is a list of comparisons, which pip and conda read alike. Raises FetchError."""
        if kind == "conda":
            builds = self.builds(environment, name, versions, bounds)
            firsts = {build.version: build for build in reversed(builds)}
            newest_first = list(dict.fromkeys(build.version for build in builds))
            return firsts[newest_first[-1 if lowest else 0]] if builds else None
        specifier = ",".join(dict.fromkeys(filter(None, [versions, *(bound.versions for bound in bounds)])))
        destination = destination_of(environment, self._glibc)
        question = (name, specifier, lowest, destination)
        if question not in self._wheels:
            found = wheels.releases(name, specifier, destination, self._indexes.of(name), lowest)
            self._wheels[question] = next(found, None) if can_all_hold(specifier) else None
        version = self._wheels[question]
        return self._of_the_same_kind(environment, Move(name, kind, version)) if version else None

    def pick_beside(
        self, environment: Environment, name: str, specifier: str, lowest: bool, other: Distribution
    ) -> Move | None:
        """The wheel whose requirements allow that release of another."""
        order = ["--resolution", "lowest-direct" if lowest else "highest"]
        wanted = [name + specifier, f"{other.name}=={(other.version or '').partition('+')[0]}"]
        with suppress(Unresolvable):
            destination = destination_of(environment, self._glibc)
            for found in wheels.resolve([*order, "--", *wanted], destination, self._indexes.of(name)):
                if canonical_name(found.name) == canonical_name(name):
                    return self._of_the_same_kind(environment, Move(name, "wheel", found.version))
        return None

    def _of_the_same_kind(self, environment: Environment, move: Move) -> Move | None:
        old = move.replaces(environment)
        label = (old.version or "").partition("+")[2] if old else ""
        if label and move.version and not move.version.endswith(f"+{label}"):
            alike = self.exactly(environment, move.name, f"{move.version.partition('+')[0]}+{label}")
            return alike or (None if self.keeps_labels else move)
        return move

    def exactly(self, environment: Environment, name: str, version: str) -> Move | None:
        with suppress(Unresolvable):
            destination = destination_of(environment, self._glibc)
            (found,) = wheels.resolve(
                ["--no-deps", "--", f"{name}=={version}"], destination, self._indexes.of(name)
            )
            return Move(name, "wheel", found.version)
        return None

    def solved(self, environment: Environment, kept: Collection[str], pins: Pins) -> list[Move]:
        """What conda's solver would change so that all fits. The packages of `kept` stay as they are."""
        present = {d.key: d for d in environment.distributions if d.kind == "conda"}
        specs = [again(present[key]).match_spec for key in (*kept, *_NEVER_MOVED) if key in present]
        for key in sorted(present.keys() & pins.keys() - {*kept, *_NEVER_MOVED}):
            specs += (f"{present[key].name} {pin.versions}" for pin in pins[key] if pin.by.kind == "conda")
        destination = destination_of(environment, self._glibc)
        try:
            records = conda_solution(environment, specs, destination, self._indexes.fetcher)
        except Unresolvable:
            return []
        moves = (Move(r.name.normalized, "conda", str(r.version), str(r.build), (0,)) for r in records)
        return [m for m in moves if m.key not in present or again(present[m.key]).pin != m.pin]

    def builds(
        self, environment: Environment, name: str, versions: str, bounds: Sequence[Demand]
    ) -> list[Move]:
        """conda's, newest release first and its best build first.

        Those that would move another package count only where no other release does without.
        """
        from libaudit.fetching import conda

        destination, channels = destination_of(environment, self._glibc), conda_channels(environment)
        question = (name, destination, *channels)
        if question not in self._records:
            self._records[question] = conda.releases(name, channels, destination, self._indexes.of(name))
        old = installed(environment, canonical_name(name), "conda")
        rated = []
        for record in self._records[question]:
            version, build = str(record.version), str(record.build)
            is_allowed = all(bound.allows(version, build) for bound in bounds)
            if is_allowed and (cost := _cost(environment, record, destination)) is not None:
                rated.append((Move(name, "conda", version, build), cost))
        if any(not moved for move, (moved, _) in rated if old is None or move.version != old.version):
            rated = [(move, cost) for move, cost in rated if not cost[0]]
        order = {version: n for n, version in enumerate(dict.fromkeys(move.version for move, _ in rated))}
        rated = [
            row for row in rated if conda_specs.allows(f"_ {versions or '*'}", row[0].version or "", None)
        ]
        rated.sort(key=lambda row: (order[row[0].version], row[1][0], -_likeness(row[0], old), row[1][1]))
        return [move for move, _ in rated]


def _cost(environment: Environment, record: "Record", destination: Destination) -> tuple[int, int] | None:
    """How many packages it would move, and add. None for a build that cannot run here."""
    package = Distribution(record.name.normalized, None, "conda", requirements=tuple(record.depends))
    for spec in record.depends:
        is_too_new = spec.startswith("__glibc") and not conda_specs.allows(
            spec, dotted(destination.glibc or NEWEST_GLIBC), None
        )
        if is_too_new or (spec.startswith("__cuda") and not _has_cuda(environment)):
            return None
    present = {d.key: d for d in environment.distributions if d.kind == "conda"}
    limits = (limit for limit in constraints_of(package, record.constrains) if limit.key in present)
    moved = added = 0
    for demand in (*demands_of(environment, package), *limits):
        other = present.get(demand.key)
        if other is None:
            added += 1
        elif not demand.allows(other.version, other.build):
            if demand.key in _NEVER_MOVED:
                return None
            moved += 1
    return moved, added


def _has_cuda(environment: Environment) -> bool:
    return any(spec.startswith("__cuda") for d in environment.distributions for spec in d.requirements)


def _likeness(move: Move, old: Distribution | None) -> float:
    """A build's name tells its variant, such as `mpi_mpich_py311`, ahead of a hash and a number."""
    ours, theirs = (
        re.sub(r"h[0-9a-f]{7}|_\d+$", "", build or "") for build in (move.build, old and old.build)
    )
    return difflib.SequenceMatcher(None, ours, theirs).ratio() if old else 0


def may_move(environment: Environment, package: Distribution) -> bool:
    """Not one of a base interpreter. An index's namesake of one from elsewhere may be anyone's."""
    if package not in environment.distributions or not package.version or origin_of(environment, package):
        return False
    if package.kind == "conda":
        return environment.kind == "conda" and package.key not in _NEVER_MOVED
    prefix = environment.files.real(environment.interpreter.prefix or "") or ""
    return environment.kind not in ("venv", "conda") or is_within(package.base, prefix)
