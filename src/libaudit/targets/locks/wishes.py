"""Requirements that are still to be resolved, gathered so that uv sees none that it would build."""

import os
import re
from collections.abc import Iterable
from glob import escape, glob
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import url2pathname

from packaging.requirements import Requirement

from libaudit.errors import TargetError
from libaudit.fetching.base import Destination, Fetcher
from libaudit.fetching.settings import project_settings, toml_lines
from libaudit.targets.locks.base import Plan, Table, project_in, reading
from libaudit.targets.locks.pins import NO_WHEEL, address, fits
from libaudit.targets.locks.project_tables import ProjectTables
from libaudit.wording import canonical_name

REMOTE = re.compile(r"[a-z][\w+.-]+:|\$\{|git@")


class Wishes:
    def __init__(self, folder: str, destination: Destination) -> None:
        """`folder` is the project's."""
        self.destination = destination
        self.plan = Plan()
        self.lines: list[str] = []
        """Of a requirements file, options included."""
        self.constraints: list[str] = []
        self.options: list[str] = []
        self._folder = folder
        self._overrides: list[str] = []
        self._excluded: list[str] = []
        self._from_index: dict[str, tuple[str, list[str]]] = {}
        self._indexes: dict[str, Table] = {}
        self._visited: set[tuple[str, ...]] = set()

    def leave_out(self, name: str | None, why: str) -> None:
        """An index's package of that name is not the one meant, so it stays out too."""
        self.plan.leave_out(name, why)
        self._excluded += filter(None, [name])

    def add_place(
        self, name: str | None, extras: Iterable[str], place: str, folder: str, rest: str = ""
    ) -> None:
        """A wheel, an archive, a repository or a folder. `rest` holds hashes."""
        if place.startswith("file:"):
            place = url2pathname(place.removeprefix("file://").removeprefix("file:").partition("#")[0])
            place = os.path.expandvars(re.sub(r"^/?\$\{PROJECT_ROOT\}", ".", place))
        is_remote = REMOTE.match(place)
        path = os.path.normpath(os.path.join(folder, place))
        file_name = os.path.basename(urlsplit(place).path if is_remote else path)
        if not is_remote and os.path.isdir(path):
            self.add_project(path, extras, name=name)
        elif not is_remote and not os.path.exists(path):
            raise TargetError(f"{path} is required, but does not exist")
        elif not file_name.endswith(".whl"):
            self.leave_out(name, f"it would be built from {place}, so it was not audited")
        elif not fits(file_name.replace("%2B", "+"), self.destination):
            self.leave_out(name or file_name.partition("-")[0], NO_WHEEL)
        else:
            url = place.replace(" ", "%20") if is_remote else address(place, folder)
            self.lines.append(f"{name or file_name.partition('-')[0]}[{','.join(extras)}] @ {url} {rest}")

    def add_project(
        self,
        folder: str,
        extras: Iterable[str],
        groups: Iterable[str] = (),
        name: str | None = None,
        table: Table | None = None,
    ) -> None:
        """What it requires, but not itself. `table` is given for the project that is the target."""
        extras, groups = sorted(map(canonical_name, extras)), list(groups)
        if (folder, *extras) in self._visited:
            return
        is_first = all(visit[0] != folder for visit in self._visited)
        self._visited.add((folder, *extras))
        with reading(os.path.join(folder, "pyproject.toml")):
            project = ProjectTables(project_in(folder) if table is None else table)
            name = name or project.name or os.path.basename(folder)
            if is_first and project.is_dynamic:
                self.leave_out(name, "only a build can tell what it requires, so neither was audited")
            elif is_first and (table is None or "build-system" in table):
                is_own = os.path.commonpath([folder, self._folder]) == folder
                self.plan.leave_out_folder(name, folder, is_own)
            self._excluded += filter(None, [project.name])
            for requirement in project.requirements(extras, groups, self.destination):
                source = project.source_of(
                    canonical_name(requirement.name), self.destination, [*extras, *groups]
                )
                self._add_requirement(requirement, source, project, folder)
            if table is not None:
                self._add_settings(project)

    def _add_requirement(
        self, requirement: Requirement, source: Table, project: ProjectTables, folder: str
    ) -> None:
        name = canonical_name(requirement.name)
        place = requirement.url or source.get("path") or source.get("url") or source.get("git")
        if source.get("workspace"):
            place = _member_named(name, folder)
        if source.get("git"):
            self.leave_out(name, f"it would be built from {place}, so it was not audited")
        elif place:
            self.add_place(name, requirement.extras, place, folder)
        elif index := source.get("index"):
            known = [*project_settings(folder).get("index", ()), *project.poetry.get("source", ())]
            if (stated := next((i for i in known if i.get("name") == index), None)) is None:
                raise ValueError(f"{name} is to come from the index {index!r}, which it does not define")
            self._indexes[index] = {"name": index, "url": stated["url"], "explicit": True}
            self._indexes[index] |= {key: stated[key] for key in ("format", "authenticate") if key in stated}
            self._from_index.setdefault(name, (index, []))[1].append(str(requirement))
        else:
            self.lines.append(str(requirement))

    def _add_settings(self, project: ProjectTables) -> None:
        for key, into in (("constraint", self.constraints), ("override", self._overrides)):
            requirements = map(Requirement, project.uv.get(f"{key}-dependencies", ()))
            into += (str(requirement) for requirement in requirements if not requirement.url)
        self._excluded += (Requirement(name).name for name in project.uv.get("exclude-dependencies", ()))
        for source in project.poetry.get("source", ()):
            if "url" in source and source.get("priority") != "explicit":
                self.options += [f"--index={source['url']}"]

    def finish(self, fetcher: Fetcher) -> Plan:
        self.plan.index_lines = [line for line in self.lines if line.startswith("-")]
        if self.plan.index_lines == self.lines and not self._from_index:
            return self.plan
        names = [name for name in self._excluded if re.fullmatch(r"[A-Za-z0-9]([\w.-]*[A-Za-z0-9])?", name)]
        files = {
            "-r": self.lines,
            "-c": self.constraints,
            "--overrides": self._overrides,
            "--excludes": names,
        }
        self.plan.open += self.options
        for option, lines in files.items():
            # A line break inside one would start a requirement that nothing here has seen.
            whole = [" ".join(line.split()) for line in lines]
            self.plan.open += [option, fetcher.saved("requirements.txt", whole)] if lines else []
        if self._from_index:
            # Only a project can tie a package to one index.
            texts = [text for _, own in self._from_index.values() for text in own]
            sources = {name: {"index": index} for name, (index, _) in self._from_index.items()}
            stand_in = {
                "project": {"name": "libaudit-stand-in", "version": "0", "dependencies": texts},
                "tool": {"uv": {"sources": sources, "index": list(self._indexes.values())}},
            }
            self.plan.open += ["-r", fetcher.saved("pyproject.toml", toml_lines(stand_in))]
        return self.plan


def _member_named(name: str, folder: str) -> str:
    """The folder of a member of the uv workspace that holds this one."""
    for root in map(str, (Path(folder), *Path(folder).parents)):
        if (workspace := ProjectTables(project_in(root)).uv.get("workspace")) is not None:
            patterns = (
                os.path.join(escape(root), pattern) for pattern in (".", *workspace.get("members", ()))
            )
            members = (os.path.normpath(member) for pattern in patterns for member in sorted(glob(pattern)))
            if found := next((m for m in members if ProjectTables(project_in(m)).name == name), None):
                return found
    raise ValueError(f"{name} is no member of its workspace")
