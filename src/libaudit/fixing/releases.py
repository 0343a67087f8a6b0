"""Finds the release of a suspect, nearest to the installed one, that removes a finding."""

from collections.abc import Iterator, Sequence
from contextlib import suppress

from packaging.version import InvalidVersion, Version

from libaudit.fixing import walks
from libaudit.fixing.completion import Completion
from libaudit.fixing.edits import Move, kind_of
from libaudit.fixing.needs import bounds_on
from libaudit.fixing.states import native_bytes
from libaudit.fixing.trials import Bench, Spent, Trial
from libaudit.fixing.walks import FARTHEST, NEAREST
from libaudit.packages.distributions import Distribution

QUICK = (NEAREST, FARTHEST)
USUAL = (NEAREST, 1, 1, 2, FARTHEST)
THOROUGH = (NEAREST, 1, 1, 2, 4, 8, FARTHEST)
_HEAVY_BYTES = 400 * 10**6


def nearest_cure(
    bench: Bench, suspects: Sequence[Distribution], strides: Sequence[int], completion: Completion
) -> Trial | None:
    """A release of a very large package costs as much as all the others' walks, so those go first."""
    environment = bench.state.environment(bench.goal.key.platform)
    light = [package for package in suspects if native_bytes(environment, [package]) < _HEAVY_BYTES]
    heavy = [package for package in suspects if package not in light]
    return _nearest(bench, light, strides, completion) or _nearest(bench, heavy, strides, completion)


def _nearest(
    bench: Bench, suspects: Sequence[Distribution], strides: Sequence[int], completion: Completion
) -> Trial | None:
    """All suspects take a step each way in turn, so that no long walk is made where a short one ends it."""
    ways = [_Walk(bench, package, upward, completion) for upward in (True, False) for package in suspects]
    # The oldest release of all is seldom wanted, and is the likeliest to hide a fault from the audit.
    walking = {way: way.steps([s for s in strides if way.upward or s != FARTHEST]) for way in ways}
    found: list[tuple[_Walk, Trial]] = []
    try:
        while walking and not any(trial.size == 1 for _, trial in found):
            is_last_round = bool(found)
            for way, steps in list(walking.items()):
                trial = next(steps, False)
                if trial is not None:
                    del walking[way]
                if isinstance(trial, Trial):
                    found.append((way, trial))
            if is_last_round:
                break
    except Spent:
        if not found:
            raise
    best = min(found, key=lambda row: (row[1].size, -row[1].resolved, row[0].distance(row[1])), default=None)
    return best and best[1]


def _is_unfinished(version: str) -> bool:
    try:
        return Version(version).is_prerelease
    except InvalidVersion:
        return False


class _Walk:
    def __init__(self, bench: Bench, package: Distribution, upward: bool, completion: Completion) -> None:
        self.upward = upward
        self._bench = bench
        self._package = package
        self._completion = completion
        self._moves: dict[str, Move] = {}

    def steps(self, strides: Sequence[int]) -> Iterator[Trial | None]:
        """A cure or None for each stride."""
        bad = self._package.version or "0"
        for version in walks.outwards(bad, self.upward, strides, self._pick):
            yield self._nearest_between(bad, version) if self._screen(version) else None
            bad = version

    def distance(self, trial: Trial) -> tuple[int, int]:
        move = trial.edits[0]
        assert isinstance(move, Move)
        return walks.distance(self._package.version or "0", move.version or "0")

    def _nearest_between(self, bad: str, good: str) -> Trial | None:
        versions = [good]
        with suppress(Spent):
            versions = walks.narrowed(bad, good, self.upward, self._pick, lambda v: bool(self._screen(v)))
        trials = sorted(filter(None, map(self._screen, versions)), key=lambda trial: trial.size)
        return next(filter(self._bench.holds, trials), None)

    def _screen(self, version: str) -> Trial | None:
        return self._bench.screen([self._moves[version]], self._completion, in_a_walk=True)

    def _pick(self, versions: str, lowest: bool) -> str | None:
        package, kind = self._package, kind_of(self._package)
        environment = self._bench.state.environment(self._bench.goal.key.platform)
        bounds = [*bounds_on(environment, package.key, kind), *self._completion.pins.get(package.key, ())]
        move = self._completion.catalogue.pick(environment, package.name, kind, versions, bounds, lowest)
        if move is None or move.version is None:
            return None
        # uv offers one where a range holds nothing else, and a stride would then pass the last true release.
        if kind == "wheel" and _is_unfinished(move.version) and not _is_unfinished(package.version or ""):
            return None
        self._moves[move.version] = move
        return move.version
