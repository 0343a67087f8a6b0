"""`poetry.lock`, and the way Poetry's own tables spell a requirement."""

import os
import re
from collections import defaultdict
from collections.abc import Iterator

from libaudit.fetching.base import Destination, Fetcher
from libaudit.targets.locks.base import Plan, Source, Table, applies, project_in
from libaudit.targets.locks.pins import NO_WHEEL, File, Pin, add_pins, address, fits, hashes_of
from libaudit.targets.locks.project_tables import ProjectTables, specifier_of
from libaudit.targets.selection import Selection
from libaudit.wording import canonical_name


class PoetryLock(Source):
    def __init__(self, path: str, selection: Selection, lock: Table) -> None:
        super().__init__(path, selection)
        self.check_format(lock["metadata"].get("lock-version", "1.0"), 2)
        self.requires_python = specifier_of(lock["metadata"]["python-versions"])
        self._lock = lock
        self._packages: list[Table] = lock["package"]
        self._project = ProjectTables(project_in(self.folder))
        locked_groups = {group for package in self._packages for group in package.get("groups", ())}
        known = sorted({"main", *locked_groups, *self._project.groups})
        self.check_choices([*lock.get("extras", ()), *self._project.extras], known)
        self._groups = ["main", *self.groups(name for name in known if not self._project.is_optional(name))]

    def plan(self, destination: Destination, fetcher: Fetcher) -> Plan:
        plan, pins, by_index = Plan(), [], defaultdict(list)
        says_who_needs_what = all("groups" in package for package in self._packages)
        chosen = self._marked(destination) if says_who_needs_what else self._reached(destination)
        for package in {canonical_name(package["name"]): package for package in reversed([*chosen])}.values():
            name, source = package["name"], package.get("source", {})
            files = package.get("files", self._lock["metadata"].get("files", {}).get(name, ()))
            if source.get("type") == "directory":
                plan.leave_out_folder(name, os.path.join(self.folder, source["url"]), is_own=False)
            elif source.get("type") in ("url", "file", "git"):
                url = address(source["url"], self.folder)
                pins.append(Pin(name, [File(url, hashes_of(file["hash"])) for file in files]))
            elif hashes := [file["hash"] for file in files if fits(file["file"], destination)]:
                by_index[source.get("url")].append(_line(name, package["version"], hashes))
            else:
                plan.leave_out(name, NO_WHEEL)
        add_pins(plan, pins, destination, fetcher)
        # The lock has the files' names and hashes, but not their addresses.
        for index, lines in by_index.items():
            options = [f"--index={index}"] if index else []
            plan.exact.append([*options, "--no-deps", "-r", fetcher.saved("pins.txt", lines)])
        return plan

    def _marked(self, destination: Destination) -> Iterator[Table]:
        """From version 2.1 of the format."""
        for package in self._packages:
            marker = package.get("markers")
            groups = [group for group in package["groups"] if canonical_name(group) in self._groups]
            markers = (marker.get(group) if isinstance(marker, dict) else marker for group in groups)
            if any(applies(marker, destination, self.selection.extras) for marker in markers):
                yield package

    def _reached(self, destination: Destination) -> Iterator[Table]:
        """Older locks leave it to pyproject.toml, and to each package's dependencies."""
        by_name = defaultdict(list)
        for package in self._packages:
            by_name[canonical_name(package["name"])].append(package)
        pending = self._project.requirements(self.selection.extras, self._groups[1:], destination)
        if not self._project.table:
            needed = {
                canonical_name(n) for package in self._packages for n in package.get("dependencies", ())
            }
            tops = {p["name"]: "*" for p in self._packages if canonical_name(p["name"]) not in needed}
            pending = ProjectTables({"tool": {"poetry": {"dependencies": tops}}}).requirements(
                (), (), destination
            )
        seen = set()
        for requirement in pending:
            candidates = by_name[key := canonical_name(requirement.name)]
            fitting = (
                p for p in candidates if requirement.specifier.contains(p["version"], prereleases=True)
            )
            if not candidates or (visit := (key, *sorted(requirement.extras))) in seen:
                continue
            seen.add(visit)
            yield (package := next(fitting, candidates[0]))
            extras = {
                extra: [re.split(r"[^\w.-]", text)[0] for text in texts]
                for extra, texts in package.get("extras", {}).items()
            }
            own = {"dependencies": package.get("dependencies", {}), "extras": extras}
            pending += ProjectTables({"tool": {"poetry": own}}).requirements(
                requirement.extras, (), destination
            )


def _line(name: str, version: str, hashes: list[str]) -> str:
    line = " --hash=".join([f"{name}=={version}", *hashes])
    if not re.fullmatch(r"\w[\w.-]*==\w[\w.+!-]*( --hash=\w+:\w+)+", line):
        raise ValueError(f"the name, the version or a hash of {name!r} is malformed")
    return line
