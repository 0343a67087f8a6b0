"""Finds the line in the repository that a finding is about."""

import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from libaudit.files.system import FileSystem, is_within
from libaudit.queries import manifests
from libaudit.results import Finding, Place, Requirement
from libaudit.wording import canonical_name


@dataclass(frozen=True)
class Location:
    path: str
    """From the repository's root, with forward slashes."""
    line: int = 1
    length: int = 0
    remark: str = ""


class Locations:
    def __init__(self, folder: str, requirements: Sequence[Requirement], target: str | None = None) -> None:
        """Reads the manifests in `folder` and in those above it, up to the repository's root.

        A `target` is the lock or requirements file that was audited. Then only it and its sources count.
        """
        here = Path(os.path.realpath(folder))
        upwards = [here, *here.parents]
        depth = next((n for n, above in enumerate(upwards) if os.path.exists(above / ".git")), 0)
        self._root = str(upwards[depth])
        self._files = FileSystem()
        self._asked: dict[str, Location] = {}
        self._locked: dict[str, Location] = {}
        self._first_lines: dict[str, Location] = {}
        if target and is_within(target, self._root):
            self._read([*manifests.sources_of(target), target])
        else:
            for above in upwards[: depth + 1]:
                self._read_folder(str(above))
        self._required_by = defaultdict(list)
        for requirement in requirements:
            self._required_by[requirement.name].append(requirement)

    def of(self, finding: Finding) -> list[Location]:
        """The application's imports and each of its packages' lines, or else the manifest's first line."""
        found = filter(None, (self._of_package(canonical_name(name)) for name in finding.packages))
        places: dict[tuple[str, int], Location] = {}
        for place in (*filter(None, map(self._in_application, finding.places)), *found):
            places.setdefault((place.path, place.line), place)
        return list(places.values()) or list(self._first_lines.values())[:1]

    def any_file(self) -> Location:
        """For a format that demands a place, in a repository that has no manifest."""
        names = [name for name, is_folder in self._files.entries(self._root).items() if not is_folder]
        likely = [name for name in ("libaudit.toml", "Dockerfile", "setup.py", "README.md") if name in names]
        return Location([*likely, *names, "requirements.txt"][0])

    def _in_application(self, place: Place) -> Location | None:
        if not is_within(place.path, self._root):
            return None
        line = (self._files.read_text(place.path) or "").split("\n")[place.line - 1 : place.line]
        name = os.path.relpath(place.path, self._root).replace(os.sep, "/")
        return Location(name, place.line, len("".join(line)), "imported here")

    def _of_package(self, key: str) -> Location | None:
        return (
            self._asked.get(key)
            or self._of_dependent(key, through_extras=False)
            or self._locked.get(key)
            or self._of_dependent(key, through_extras=True)
        )

    def _of_dependent(self, key: str, through_extras: bool) -> Location | None:
        reached = [key]
        for name in reached:
            if place := self._asked.get(name):
                return Location(place.path, place.line, place.length, f"{name} pulls in {key}")
            dependents = (r.of for r in self._required_by[name] if through_extras or not r.is_extra)
            reached += [other for other in dict.fromkeys(dependents) if other not in reached]
        return None

    def _read_folder(self, folder: str) -> None:
        ranked = ((manifests.preference(path), path) for path in self._paths_in(folder))
        self._read([path for _, path in sorted((rank, path) for rank, path in ranked if rank is not None)])

    def _read(self, pending: list[str]) -> None:
        for path in pending:
            real = self._files.real(path)
            if real is None or real in self._first_lines or not is_within(real, self._root):
                continue
            if (text := self._files.read_text(real)) is None:
                continue
            lines = text.split("\n")
            name = os.path.relpath(real, self._root).replace(os.sep, "/")
            self._first_lines[real] = Location(name, 1, len(lines[0]))
            table = self._locked if manifests.is_generated(path, lines) else self._asked
            for index, package in manifests.mentions(path, lines):
                place = Location(name, index + 1, len(lines[index]), f"{package} is asked for here")
                table.setdefault(canonical_name(package), place)
            pending += manifests.includes(path, lines)

    def _paths_in(self, folder: str) -> Iterator[str]:
        for parent in (folder, os.path.join(folder, "requirements")):
            yield from (os.path.join(parent, name) for name in self._files.entries(parent))
