"""`uv.lock`. uv itself says which of its packages the extras and groups need."""

import os
import tomllib
from dataclasses import replace
from pathlib import Path

from libaudit.fetching.base import Destination, Fetcher
from libaudit.fetching.settings import toml_lines
from libaudit.fetching.uv import run_uv
from libaudit.targets.locks.base import Plan, Source, Table, applies, project_in
from libaudit.targets.locks.pins import File, Pin, add_pins, address, hashes_of
from libaudit.targets.locks.pylock import check_environments
from libaudit.targets.selection import Selection


class UvLock(Source):
    def __init__(self, path: str, selection: Selection, lock: Table) -> None:
        super().__init__(path, selection)
        self.check_format(lock.get("version"), 1)
        self.requires_python = lock["requires-python"]
        self._lock = lock
        self._packages: list[Table] = lock.get("package", [])
        self._members = lock.get("manifest", {}).get("members", ())
        self._root = next((p for p in self._packages if "." in p["source"].values()), None)

    def plan(self, destination: Destination, fetcher: Fetcher) -> Plan:
        check_environments(self.path, self._lock.get("supported-markers", ()), destination)
        plan, pins = Plan(), []
        for chosen in self._exported(fetcher).get("packages", ()):
            if not applies(chosen.get("marker"), destination):
                continue
            package = self._locked_as(chosen)
            source, name = package["source"], package["name"]
            if place := source.get("editable") or source.get("directory"):
                plan.leave_out_folder(
                    name, os.path.join(self.folder, place), place == "." or name in self._members
                )
            elif "virtual" not in source:
                files = [self._file(wheel, source) for wheel in package.get("wheels", ())]
                pins.append(Pin(name, files, source.get("registry")))
        add_pins(plan, pins, destination, fetcher)
        return plan

    def _exported(self, fetcher: Fetcher) -> Table:
        """From a copy that lists no files, since uv would download every one whose hash is not locked."""
        packages = [_numbered(package, number) for number, package in enumerate(self._packages)]
        copy = fetcher.saved("uv.lock", toml_lines(self._lock | {"package": packages}))
        groups = self._groups()
        # The lock alone is enough only from its revision 5 on.
        project: Table = {
            "dependency-groups": {group: [] for group in groups},
            "tool": {"uv": {"workspace": {}}},
        }
        if self._root:
            extras: Table = {extra: [] for extra in self.selection.extras}
            project["project"] = {"name": self._root["name"], "version": "0", "optional-dependencies": extras}
        Path(copy).with_name("pyproject.toml").write_text("\n".join(toml_lines(project)), "utf-8")
        options = ["--frozen", "--format", "pylock.toml", "--directory", os.path.dirname(copy)]
        options += [] if self._root else ["--all-packages"]
        options += (f"--extra={extra}" for extra in self.selection.extras)
        options += ["--no-default-groups", *(f"--group={group}" for group in groups)]
        return tomllib.loads(run_uv("export", options, replace(fetcher, offline=True)))

    def _groups(self) -> list[str]:
        owners = [self._root] if self._root else [p for p in self._packages if p["name"] in self._members]
        known = {*self._lock.get("manifest", {}).get("dependency-groups", ())}
        known |= {name for p in owners for name in p.get("dev-dependencies", ())}
        empty = (name for p in owners for name in p.get("metadata", {}).get("requires-dev", ()))
        extras = [name for p in owners for name in p.get("optional-dependencies", ())]
        extras += (name for p in owners for name in p.get("metadata", {}).get("provides-extras", ()))
        self.check_choices(extras, [*known, *empty])
        stated = project_in(self.folder).get("tool", {}).get("uv", {}).get("default-groups")
        default = (self._root or {}).get("default-groups", ["dev"]) if stated is None else stated
        return [name for name in self.groups(sorted(known) if default == "all" else default) if name in known]

    def _locked_as(self, chosen: Table) -> Table:
        """One name may be locked in several versions, or from several places."""
        if (digest := chosen.get("sdist", {}).get("hashes", {}).get("sha256")) and "archive" not in chosen:
            return self._packages[int(digest)]
        places = set()
        for key in ("directory", "archive"):
            places |= set(map(chosen.get(key, {}).get, ("path", "url")))

        def likeness(package: Table) -> tuple[bool, bool]:
            is_version = chosen.get("version") in (None, package.get("version"))
            return is_version, not places.isdisjoint(package["source"].values())

        return max((package for package in self._packages if package["name"] == chosen["name"]), key=likeness)

    def _file(self, wheel: Table, source: Table) -> File:
        place = wheel.get("url") or source.get("path") or os.path.join(source["registry"], wheel["path"])
        return File(address(place, self.folder), hashes_of(wheel.get("hash")), wheel.get("filename", ""))


def _numbered(package: Table, number: int) -> Table:
    """In place of a release's files, one whose hash tells in the export which entry of the lock it is."""
    if (index := package["source"].get("registry")) is None:
        return package
    name = f"{package['name']}-{package['version']}.tar.gz"
    place = {"url": f"{index}/{name}"} if "://" in index else {"path": name}
    return package | {"wheels": [], "sdist": place | {"hash": f"sha256:{number:064}"}}
