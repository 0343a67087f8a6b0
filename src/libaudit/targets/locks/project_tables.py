"""The requirements in a `pyproject.toml`: the standard tables, with uv's and Poetry's additions."""

import re
from collections.abc import Collection, Iterable, Iterator
from functools import cached_property
from typing import Any

from packaging.dependency_groups import resolve_dependency_groups
from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet

from libaudit.fetching.base import Destination
from libaudit.targets.locks.base import Table, applies
from libaudit.wording import canonical_name, dotted, numbers_in


class ProjectTables:
    def __init__(self, table: Table) -> None:
        self.table = table
        self._project = table.get("project", {})
        self.uv: Table = table.get("tool", {}).get("uv", {})
        self.poetry: Table = table.get("tool", {}).get("poetry", {})
        self.name = canonical_name(self._project.get("name") or self.poetry.get("name") or "")
        self._own_extras = _keyed(self._project.get("optional-dependencies", {}))
        self._poetry_extras = _keyed(self.poetry.get("extras", {}))
        self.extras = [*self._own_extras, *self._poetry_extras]

    @property
    def is_dynamic(self) -> bool:
        """Whether only a build can tell its requirements."""
        is_stated = "dependencies" not in self._project.get("dynamic", ()) and bool(self._project)
        return not (is_stated or self.poetry.get("dependencies") or (self.groups and not self._project))

    @property
    def requires_python(self) -> str:
        stated = self.poetry.get("dependencies", {}).get("python", "")
        return str(self._project.get("requires-python") or specifier_of(stated))

    @cached_property
    def _poetry_groups(self) -> dict[str, Table]:
        groups = _keyed(self.poetry.get("group", {}))
        if older := self.poetry.get("dev-dependencies"):
            groups["dev"] = {"dependencies": older | groups.get("dev", {}).get("dependencies", {})}
        return groups

    @cached_property
    def groups(self) -> list[str]:
        older = ["dev"] if "dev-dependencies" in self.uv else []
        return sorted({*_keyed(self.table.get("dependency-groups", {})), *self._poetry_groups, *older})

    def is_optional(self, group: str) -> bool:
        """As Poetry sees it."""
        return bool(self._poetry_groups.get(canonical_name(group), {}).get("optional"))

    @property
    def default_groups(self) -> list[str]:
        default = self.uv.get("default-groups", "all" if self.poetry else ["dev"])
        chosen = self.groups if default == "all" else map(canonical_name, default)
        return [group for group in chosen if group in self.groups and not self.is_optional(group)]

    def requirements(
        self, extras: Iterable[str], groups: Iterable[str], destination: Destination
    ) -> list[Requirement]:
        """Those that apply, without their markers. A project may ask for extras of its own."""
        wanted = list(map(canonical_name, extras))
        while True:
            found = [
                r for r in self._all(wanted, groups, destination) if applies(r.marker, destination, wanted)
            ]
            own = {canonical_name(e) for r in found if canonical_name(r.name) == self.name for e in r.extras}
            if own.issubset(wanted):
                break
            wanted += sorted(own.difference(wanted))
        for requirement in found:
            requirement.marker = None
        return [requirement for requirement in found if canonical_name(requirement.name) != self.name]

    def _all(
        self, extras: Collection[str], groups: Iterable[str], destination: Destination
    ) -> list[Requirement]:
        texts = [*self._project.get("dependencies", ())]
        texts += (text for extra in extras for text in self._own_extras.get(extra, ()))
        standard = self.table.get("dependency-groups", {})
        tables = [] if "dependencies" in self._project else [self.poetry.get("dependencies", {})]
        for group in groups:
            if group in _keyed(standard):
                try:
                    texts += resolve_dependency_groups(standard, group)
                except ExceptionGroup as errors:
                    raise ValueError(str(errors.exceptions[0])) from errors
            texts += self.uv.get("dev-dependencies", ()) if group == "dev" else ()
            tables.append(self._poetry_groups.get(group, {}).get("dependencies", {}))
        optional = {canonical_name(name) for extra in extras for name in self._poetry_extras.get(extra, ())}
        texts += (text for table in tables for text in _poetry_texts(table, optional, destination))
        return list(map(Requirement, texts))

    def source_of(self, name: str, destination: Destination, chosen: Collection[str]) -> Table:
        """As `tool.uv.sources` spells it. `chosen` holds the extras and groups."""
        for source in _listed(_keyed(self.uv.get("sources", {})).get(name, [])):
            condition = source.get("extra") or source.get("group")
            if applies(source.get("marker"), destination) and (
                not condition or canonical_name(condition) in chosen
            ):
                return dict(source)
        tables = (self.poetry, *self._poetry_groups.values())
        entries = (
            e for table in tables for e in _listed(_keyed(table.get("dependencies", {})).get(name, []))
        )
        for entry in entries:
            if isinstance(entry, dict) and _poetry_applies(entry, destination):
                source = {key: entry[key] for key in ("path", "url", "git") if key in entry}
                is_other_index = entry.get("source", "pypi").lower() != "pypi"
                return source | ({"index": entry["source"]} if is_other_index else {})
        return {}


def _keyed(table: Table) -> Table:
    return {canonical_name(name): value for name, value in table.items()}


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _poetry_texts(table: Table, optional: Collection[str], destination: Destination) -> Iterator[str]:
    for name, entries in table.items():
        for entry in ({"version": e} if isinstance(e, str) else e for e in _listed(entries)):
            is_wanted = name != "python" and (not entry.get("optional") or canonical_name(name) in optional)
            if is_wanted and _poetry_applies(entry | {"markers": ""}, destination):
                marker = f"; {entry['markers']}" if entry.get("markers") else ""
                extras = ",".join(entry.get("extras", ()))
                yield f"{name}[{extras}]{specifier_of(entry.get('version', ''))}{marker}"


def _poetry_applies(entry: Table, destination: Destination) -> bool:
    return (
        entry.get("platform", destination.platform.sys_platform) == destination.platform.sys_platform
        and SpecifierSet(specifier_of(entry.get("python", ""))).contains(dotted(destination.full_python))
        and applies(entry.get("markers"), destination)
    )


def specifier_of(constraint: str) -> str:
    """Poetry's `^1.2`, `~1.2` and bare `1.2.*` in standard words. Of `A || B` the whole span is kept."""
    first, *others = (list(_clauses(part)) for part in re.split(r"\|\|?", constraint))
    if others:
        lowest = (re.sub(r"==([\d.]*\d).*", r">=\1", clause) for clause in first)
        first = [*(c for c in lowest if c[0] == ">"), *(c for c in others[-1] if c[0] == "<")]
    return ",".join(first)


def _clauses(constraint: str) -> Iterator[str]:
    for operator, version in re.findall(r"([<>=!~^]*)\s*(\w[\w.+!*-]*)", constraint):
        if operator not in ("^", "~"):
            yield f"{operator if operator.strip('=') else '=='}{version}"
            continue
        numbers = numbers_in(re.split(r"[a-zA-Z+]", version)[0])
        first_nonzero = next((n for n, number in enumerate(numbers) if number), len(numbers) - 1)
        kept = first_nonzero if operator == "^" else min(1, len(numbers) - 1)
        yield from (f">={version.removesuffix('.*')}", f"<{dotted([*numbers[:kept], numbers[kept] + 1])}")
