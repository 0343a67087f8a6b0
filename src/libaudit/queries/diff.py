"""Groups identical environments, and says how each other group differs from the usual one."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from libaudit.queries.snapshots import Build, MetNeed, Release, Snapshot, slot_of
from libaudit.wording import canonical_name, library_stem

MOST_CANDIDATES = 12


@dataclass(frozen=True)
class Fact:
    what: str
    before: str
    after: str


@dataclass(frozen=True)
class Changed:
    before: Build
    after: Build


@dataclass(frozen=True)
class Provider:
    name: str | None
    via: str


@dataclass(frozen=True)
class Moved:
    """A need that is met from another place."""

    need: str
    before: tuple[Provider, ...]
    after: tuple[Provider, ...]
    users: tuple[str, ...]


@dataclass(frozen=True)
class PackageChange:
    name: str
    before: str | None
    after: str | None
    """None where that side lacks the package."""
    required_by: tuple[str, ...] = ()
    """For one that comes or goes: the changed packages that take it along."""


@dataclass(frozen=True)
class Headline:
    rule: str
    severity: str
    fingerprint: str
    message: str
    imports: tuple[str, ...] = field(default=(), compare=False)
    platforms: tuple[str, ...] = ()
    causes: tuple[PackageChange, ...] = ()
    """Between two locks: the changes that it may come from."""
    are_certain: bool = False
    """Each of `causes` is the only candidate, or taking it back alone takes the finding away."""


@dataclass(frozen=True)
class Difference:
    facts: tuple[Fact, ...] = ()
    gained: tuple[Headline, ...] = ()
    lost: tuple[Headline, ...] = ()
    resolved_elsewhere: tuple[Moved, ...] = ()
    changed: tuple[Changed, ...] = ()
    added: tuple[Build, ...] = ()
    removed: tuple[Build, ...] = ()


@dataclass(frozen=True)
class Group:
    members: tuple[str, ...]
    difference: Difference


def group_alike(sources: Iterable[tuple[str, Snapshot]]) -> list[Group]:
    """The largest group comes first, or the earliest of the largest, and the rest are held against it."""
    members: dict[Snapshot, list[str]] = defaultdict(list)
    for name, snapshot in sources:
        members[snapshot].append(name)
    ordered = sorted(members, key=lambda snapshot: -len(members[snapshot]))
    groups: dict[Difference, list[str]] = defaultdict(list)
    for snapshot in ordered:
        groups[compare(ordered[0], snapshot)] += members[snapshot]
    return [Group(tuple(names), difference) for difference, names in groups.items()]


def compare(before: Snapshot, after: Snapshot) -> Difference:
    facts = (
        Fact("platform", before.platform, after.platform),
        Fact("Python", before.python, after.python),
        Fact("unreadable", ", ".join(sorted(before.unreadable)), ", ".join(sorted(after.unreadable))),
    )
    removed, added = sorted(before.builds - after.builds), sorted(after.builds - before.builds)
    successors: dict[str, list[Build]] = defaultdict(list)
    for build in added:
        successors[slot_of(build.name)].append(build)
    changed = []
    for build in removed:
        if candidates := successors[slot_of(build.name)]:
            successor = next((other for other in candidates if other.name == build.name), candidates[0])
            candidates.remove(successor)
            changed.append(Changed(build, successor))
    paired = {build for pair in changed for build in (pair.before, pair.after)}
    return Difference(
        facts=tuple(fact for fact in facts if fact.before != fact.after),
        gained=_only_in(after, before, is_gained=True),
        lost=_only_in(before, after, is_gained=False),
        resolved_elsewhere=_moved(before, after),
        changed=tuple(changed),
        added=tuple(build for build in added if build not in paired),
        removed=tuple(build for build in removed if build not in paired),
    )


def _only_in(one: Snapshot, other: Snapshot, is_gained: bool) -> tuple[Headline, ...]:
    places = defaultdict(list)
    for seen in sorted(one.findings - other.findings):
        places[seen.rule, seen.severity, seen.fingerprint].append(seen.platform)
    found = []
    for key, platforms in places.items():
        told, causes = one.told[key[2]], tuple[PackageChange, ...]()
        if platforms[0] in one.releases and platforms[0] in other.releases:
            sides = other.releases[platforms[0]], one.releases[platforms[0]]
            with_libraries = {canonical_name(build.distribution) for build in one.builds | other.builds}
            causes = _candidates(told.packages, with_libraries, *(sides if is_gained else sides[::-1]))
        named = tuple(filter(None, platforms))
        found.append(Headline(*key, told.message, told.imports, named, causes, len(causes) == 1))
    return tuple(
        sorted(found, key=lambda h: (h.severity != "error", h.severity != "warning", h.rule, h.message))
    )


def _candidates(
    involved: Sequence[str],
    with_libraries: Collection[str],
    before: Mapping[str, Release],
    after: Mapping[str, Release],
) -> tuple[PackageChange, ...]:
    """The changes to a finding's packages and to what they require, or else to any with libraries."""

    def requires(name: str) -> list[str]:
        return [other for side in (before, after) if name in side for other in side[name].requires]

    versions = {
        name: [s[name].version if name in s else None for s in (before, after)] for name in {*before, *after}
    }
    changed = sorted(name for name, (old, new) in versions.items() if old != new)
    reached = list(involved)
    for name in reached:
        reached += [other for other in dict.fromkeys(requires(name)) if other not in reached]
    near = [name for name in reached if name in changed]
    if len(near) > MOST_CANDIDATES:
        near = [name for name in near if name in involved or name in with_libraries]
    names = near or [name for name in changed if name in with_libraries] or changed
    return tuple(
        PackageChange(
            name,
            versions[name][0],
            versions[name][1],
            tuple(other for other in changed if None in versions[name] and name in requires(other)),
        )
        for name in names
    )


def _moved(before: Snapshot, after: Snapshot) -> tuple[Moved, ...]:
    users = {slot_of(link.user) for link in before.links ^ after.links}
    old, new = _needs(before, users), _needs(after, users)
    moves: dict[tuple[str, tuple[Provider, ...], tuple[Provider, ...]], list[str]] = defaultdict(list)
    for key in sorted(old.keys() & new.keys()):
        if {slot_of(link.provider) for link in old[key]} != {slot_of(link.provider) for link in new[key]}:
            first = new[key][0]
            moves[first.need, _providers(before, old[key]), _providers(after, new[key])].append(first.user)
    found = (Moved(*move, tuple(names)) for move, names in moves.items())
    return tuple(sorted(found, key=lambda move: (move.need, move.users)))


def _needs(snapshot: Snapshot, users: set[str]) -> dict[tuple[str, str], list[MetNeed]]:
    table = defaultdict(list)
    for link in sorted(link for link in snapshot.links if slot_of(link.user) in users):
        table[slot_of(link.user), library_stem(link.need)].append(link)
    return table


def _providers(snapshot: Snapshot, links: list[MetNeed]) -> tuple[Provider, ...]:
    names = dict.fromkeys(link.provider for link in links)
    return tuple(Provider(name or None, snapshot.found_by.get(name, "") if name else "") for name in names)
