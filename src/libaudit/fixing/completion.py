"""Adds to a move those that it cannot do without, so that declared requirements stay met."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import reduce

from libaudit.fixing.catalogues import Catalogue, may_move
from libaudit.fixing.edits import Edit, Move, again, describe, kind_of
from libaudit.fixing.indexes import Indexes
from libaudit.fixing.needs import Need, Pins, bounds_on, newly_unmet
from libaudit.fixing.states import State
from libaudit.packages.demands import Demand
from libaudit.packages.distributions import Distribution
from libaudit.packages.environment import Environment
from libaudit.packages.overwrites import overwrites
from libaudit.wording import numbers_in


class Unfit(Exception):
    """The message says why, after the edit's name."""


@dataclass(frozen=True)
class Completion:
    catalogue: Catalogue
    indexes: Indexes
    pins: Pins
    most_companions: int = 24

    def after(self, before: State, edits: Sequence[Edit], fetched: dict[str, int]) -> State:
        """Raises Unfit or FetchError. `fetched` gets the size of each release either way."""

        def made(state: State, edit: Edit) -> State:
            state = state.after(edit, self.indexes)
            fetched[describe(edit)] = state.last_bytes
            return state

        def completed(state: State) -> State:
            while move := self._next(before, state):
                if len(state.edits) - len(before.edits) - len(edits) == self.most_companions:
                    raise Unfit("it takes too many other changes")
                state = made(state, move)
            return state

        begun, moves = reduce(made, edits, before), [edit for edit in edits if isinstance(edit, Move)]
        try:
            return completed(begun) if moves else begun
        except Unfit:
            # One choice at a time changes the least, and cannot go back on a choice as a solver does.
            keys = [move.key for move in moves if move.kind == "conda" and move.version]
            if not keys or not self.most_companions or len(begun.sessions) > 1:
                raise
            companions = self.catalogue.solved(begun.environment(), keys, self.pins)
            if not 0 < len(companions) <= self.most_companions:
                raise
        return completed(reduce(made, companions, begun))

    def _next(self, before: State, state: State) -> Move | None:
        moves = [edit for edit in state.edits[len(before.edits) :] if isinstance(edit, Move)]
        moved = {move.key for move in moves}
        for platform in range(len(state.sessions)):
            was, now = before.environment(platform), state.environment(platform)
            # What the moved packages ask for comes first, since it may settle what the others object to.
            needs = sorted(newly_unmet(was, now), key=lambda need: need.demand.by.key not in moved)
            if needs:
                move = self._meeting(needs[0], was, now, moves)
                if move is None:
                    raise Unfit(f"it does not meet {needs[0].demand.by.name}'s requirement {needs[0].demand}")
                return replace(move, adds_on=(platform,))
            if harmed := next((d for d in _sharing_files(was, now, moves) if d.key not in moved), None):
                return again(harmed)
        return None

    def _meeting(self, need: Need, was: Environment, now: Environment, moves: Sequence[Move]) -> Move | None:
        demand, found, moved = need.demand, need.found, {move.key for move in moves}
        if demand.key in moved:
            return (
                None if demand.by.key in moved or not found else self._following(demand.by, found, was, now)
            )
        if found and not may_move(now, found):
            return None
        kind = kind_of(found or demand.by)
        bounds = bounds_on(now, demand.key, kind)
        pins = self.pins.get(demand.key, ())
        for binding in (bounds, [bound for bound in bounds if bound.by.key in moved]):
            if move := self.nearest(now, demand.key, found, demand, [*binding, *pins]):
                return move
        return None

    def nearest(
        self, now: Environment, key: str, found: Distribution | None, by: Demand, bounds: Sequence[Demand]
    ) -> Move | None:
        """The release within the bounds that is nearest to the installed one, or else the newest."""
        kind = kind_of(found or by.by)
        if found is None or not found.version:
            return self.catalogue.pick(now, key, kind, "", bounds, lowest=False)
        version = found.version.partition("+")[0]
        above = self.catalogue.pick(now, found.name, kind, f">={version}", bounds, lowest=True)
        return above or self.catalogue.pick(now, found.name, kind, f"<{version}", bounds, lowest=False)

    def _following(
        self, package: Distribution, leader: Distribution, was: Environment, now: Environment
    ) -> Move | None:
        """Packages that are released together bear one number. Others go the same way, as far as need be."""
        earlier = was.distribution(leader.key)
        if not (
            may_move(now, package) and package.version and leader.version and earlier and earlier.version
        ):
            return None
        kind, version = kind_of(package), package.version.partition("+")[0]
        bounds = [*bounds_on(now, package.key, kind), *self.pins.get(package.key, ())]
        upward = numbers_in(leader.version) > numbers_in(earlier.version)
        versions = f"{'>' if upward else '<'}{version}"
        if package.version == earlier.version:
            versions = f"=={leader.version.partition('+')[0]}"
        elif kind == "wheel":
            specifier = ",".join(filter(None, [versions, *(bound.versions for bound in bounds)]))
            if move := self.catalogue.pick_beside(now, package.name, specifier, upward, leader):
                return move
        return self.catalogue.pick(now, package.name, kind, versions, bounds, lowest=upward)


def _sharing_files(was: Environment, now: Environment, moves: Sequence[Move]) -> Iterator[Distribution]:
    """The packages that lose files of their own when the moved ones go."""
    for move in moves:
        old = move.replaces(was)
        if old is None or (old.version, old.build) == (move.version, move.build):
            continue
        rivals = {
            owner for overwrite in overwrites(was) if old in overwrite.owners for owner in overwrite.owners
        }
        for other in was.distributions:
            if other is not old and other.base == old.base:
                shared = (name for name in old.files.keys() & other.files.keys() if not name.endswith(".pyc"))
                if other in rivals or any(
                    was.files.real(path) and not now.files.real(path)
                    for path in (f"{other.base}/{name}" for name in shared)
                ):
                    yield other
