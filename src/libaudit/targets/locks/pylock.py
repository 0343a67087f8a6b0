"""`pylock.toml`, the standard lock (PEP 751)."""

import os
from collections.abc import Iterable

from libaudit.errors import TargetError
from libaudit.fetching.base import Destination, Fetcher
from libaudit.targets.locks.base import Plan, Source, Table, applies
from libaudit.targets.locks.pins import File, Pin, add_pins, address
from libaudit.targets.selection import Selection


class Pylock(Source):
    def __init__(self, path: str, selection: Selection, lock: Table) -> None:
        super().__init__(path, selection)
        self.check_format(lock.get("lock-version"), 1)
        self.check_choices(
            lock.get("extras", ()), [*lock.get("dependency-groups", ()), *lock.get("default-groups", ())]
        )
        self.requires_python = lock.get("requires-python", "")
        self._lock = lock

    def plan(self, destination: Destination, fetcher: Fetcher) -> Plan:
        check_environments(self.path, self._lock.get("environments", ()), destination)
        plan, pins = Plan(), []
        extras, groups = self.selection.extras, self.groups(self._lock.get("default-groups", ()))
        for package in self._lock["packages"]:
            name = package["name"]
            if not applies(package.get("marker"), destination, extras, groups):
                continue
            if "directory" in package:
                folder = os.path.normpath(os.path.join(self.folder, package["directory"]["path"]))
                plan.leave_out_folder(name, folder, is_own=folder == self.folder)
            else:
                entries = [*package.get("wheels", ()), *filter(None, [package.get("archive")])]
                pins.append(Pin(name, list(map(self._file, entries)), package.get("index")))
        add_pins(plan, pins, destination, fetcher)
        return plan

    def _file(self, entry: Table) -> File:
        url = address(entry.get("path") or entry["url"], self.folder)
        return File(url, entry.get("hashes", {}), entry.get("name", ""))


def check_environments(path: str, markers: Iterable[str], destination: Destination) -> None:
    markers = list(markers)
    if markers and not any(applies(marker, destination) for marker in markers):
        raise TargetError(f"{path} is not locked for {destination}, only for: {'; '.join(markers)}")
