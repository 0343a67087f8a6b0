"""`diff`, for a person and as JSON."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import asdict

from libaudit.queries.diff import Changed, Difference, Group, PackageChange, Provider
from libaudit.queries.snapshots import Build
from libaudit.reports.json_report import SCHEMA_VERSION, Document, dumps
from libaudit.reports.terminal import Page, Screen
from libaudit.results import Unreadable
from libaudit.wording import counted, listed

_MOST_FILES = 3
_MOST_GROUPS = 20
_MARGIN = 12


def render_json(groups: Sequence[Group], unreadable: Sequence[Unreadable]) -> str:
    def document(group: Group) -> Document:
        difference = group.difference
        builds = {
            "changed": [
                {"before": c.before._asdict(), "after": c.after._asdict()} for c in difference.changed
            ],
            "added": [build._asdict() for build in difference.added],
            "removed": [build._asdict() for build in difference.removed],
        }
        return {"members": group.members} | asdict(difference) | builds

    return dumps(
        {
            "schema": SCHEMA_VERSION,
            "same": len(groups) == 1 and not unreadable,
            "groups": [document(group) for group in groups],
            "unreadable": [asdict(item) for item in unreadable],
        }
    )


def render_text(groups: Sequence[Group], screen: Screen) -> str:
    page = Page(screen)
    usual, *odd = groups
    total = sum(len(group.members) for group in groups)
    if not odd:
        page.paragraph("", f"no differences: all {total:,} are alike", "bold green")
        return page.render()
    page.paragraph(("--- ", "bold"), _members(usual, 3), "bold")
    for group in odd[:_MOST_GROUPS]:
        page.paragraph(("+++ ", "bold"), _members(group, 12), "bold")
        _add_difference(page, group.difference)
        page.line()
    if rest := [name for group in odd[_MOST_GROUPS:] for name in group.members]:
        page.paragraph("", f"{listed(rest, 12)} differ too; --format json says how")
        page.line()
    count = total - len(usual.members)
    verdict = f"{count:,} of {total:,} {'differs' if count == 1 else 'differ'} from the largest group"
    page.paragraph("", _counts(odd[0].difference) if total == 2 else verdict, "bold")
    return page.render()


def _members(group: Group, most: int) -> str:
    return listed(group.members, most) + (f"  ({len(group.members):,} alike)" if group.members[1:] else "")


def _counts(difference: Difference) -> str:
    return (
        f"libraries: {len(difference.added):,} added, {len(difference.removed):,} removed, "
        f"{len(difference.changed):,} changed, {len(difference.resolved_elsewhere):,} resolved elsewhere; "
        f"findings: {len(difference.gained):,} gained, {len(difference.lost):,} lost"
    )


def _label(text: str = "", style: str = "dim") -> tuple[str, str]:
    return f"  {text}".ljust(_MARGIN), style


def _add_difference(page: Page, difference: Difference) -> None:
    for fact in difference.facts:
        page.paragraph(
            _label("differs", "yellow"), f"{fact.what}: {fact.before or 'none'} → {fact.after or 'none'}"
        )
    for label, headlines in (
        (_label("gained", "red"), difference.gained),
        (_label("lost", "green"), difference.lost),
    ):
        for headline in headlines:
            page.paragraph(label, f"{headline.severity}[{headline.rule}]: {headline.message}")
            if headline.platforms:
                page.paragraph(_label(), f"on {listed(headline.platforms, 20)}")
            if causes := listed(map(_package_change, headline.causes), 12):
                page.paragraph(
                    _label(), f"by {causes}" if headline.are_certain else f"by some of {causes}", "bold"
                )
    for move in difference.resolved_elsewhere:
        users = listed((user.rpartition("/")[2] for user in move.users), 2)
        page.paragraph(_label("resolved", "yellow"), f"{move.need}, for {users}")
        _add_providers(page, "was", move.before)
        _add_providers(page, "now", move.after)
    _add_files(page, _label("changed", "yellow"), map(_change, difference.changed))
    _add_files(page, _label("added", "cyan"), ((_owner(build), build.name) for build in difference.added))
    _add_files(page, _label("removed", "cyan"), ((_owner(build), build.name) for build in difference.removed))


def _package_change(change: PackageChange) -> str:
    if change.before and change.after:
        return f"{change.name} {change.before} → {change.after}"
    along = f" (for {listed(change.required_by)})" if change.required_by else ""
    return f"{'adding' if change.after else 'removing'} {change.name} {change.after or change.before}{along}"


def _add_providers(page: Page, when: str, providers: Iterable[Provider]) -> None:
    for provider in providers:
        via = [(f"  [{provider.via}]", "dim")] if provider.via else []
        page.flow(_label(), [f"{when} {provider.name or 'not found'}", *via], _MARGIN + 4)


def _owner(build: Build) -> str:
    return f"{build.distribution} {build.version}".strip()


def _change(pair: Changed) -> tuple[str, str]:
    before, after, name = _owner(pair.before), _owner(pair.after), pair.before.name
    if name != pair.after.name:
        name += f" → {pair.after.name.rpartition('/')[2]}"
    elif before == after:
        return f"{before}, other contents", name
    return before if before == after else f"{before} → {after}", name


def _add_files(page: Page, label: tuple[str, str], rows: Iterable[tuple[str, str]]) -> None:
    """By owner, since one upgrade changes a hundred files. The system's files are each their own matter."""
    by_owner = defaultdict(list)
    for owner, name in rows:
        by_owner[owner].append(name)
    for owner, names in sorted(by_owner.items()):
        page.line(label, owner)
        shown = names if owner.startswith("system") or len(names) <= _MOST_FILES + 1 else names[:_MOST_FILES]
        for name in shown:
            page.line(_label(), (f"  {name}", "dim"))
        if more := len(names) - len(shown):
            page.line(_label(), (f"  and {counted(more, 'more library', 'more libraries')}", "dim"))
