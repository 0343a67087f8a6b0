"""conda's files: `environment.yml`, `pixi.lock`, `conda-lock.yml` and explicit lists."""

import os
import re
from collections.abc import Iterator
from typing import Any

from libaudit.errors import TargetError, UsageError
from libaudit.fetching import conda
from libaudit.fetching.base import Destination, Fetcher
from libaudit.fetching.platform_names import CONDA_SUBDIRS, subdir_of
from libaudit.platforms import Platform
from libaudit.targets.locks.base import Plan, Source, Table
from libaudit.targets.locks.pins import File, Pin, add_pins, address
from libaudit.targets.locks.requirements_file import add_requirements
from libaudit.targets.locks.wishes import Wishes
from libaudit.targets.selection import Selection
from libaudit.wording import canonical_name, dotted, listed

_ANACONDA = ["https://repo.anaconda.com/pkgs/main", "https://repo.anaconda.com/pkgs/r"]
_SELECTORS = {"linux": ("linux", "unix"), "macos": ("osx", "unix"), "windows": ("win",)}


class EnvironmentFile(Source):
    is_lock = False

    def __init__(self, path: str, selection: Selection, table: Table) -> None:
        super().__init__(path, selection)
        self.check_choices()
        self._table = table
        self._items: list[Any] = table["dependencies"]
        if not isinstance(self._items, list) or not self._items:
            raise TargetError(f"{path} asks for no package")

    def conda_packages(self, destination: Destination, fetcher: Fetcher) -> list[conda.Record]:
        specs = list(self._specs(destination.platform))
        if self.selection.python:
            specs.append(f"python {dotted(self.selection.python)}.*")
        elif self._pip_lines():
            specs.append("python")
        return conda.solve(specs, list(self._channels()), destination, fetcher)

    def plan(self, destination: Destination, fetcher: Fetcher) -> Plan:
        wishes = Wishes(self.folder, destination)
        add_requirements(wishes, self.path, "\n".join(self._pip_lines()), numbered=False)
        return wishes.finish(fetcher)

    def _specs(self, platform: Platform) -> Iterator[str]:
        for item in self._items:
            if isinstance(item, str):
                yield item
                continue
            for key, value in item.items():
                if (selector := re.fullmatch(r"sel\((\w+)\)", key)) is None and key != "pip":
                    raise ValueError(f"{key!r} is neither a package nor pip's section")
                if selector and selector[1] in _SELECTORS[platform.system]:
                    yield value

    def _pip_lines(self) -> list[str]:
        return [line for item in self._items if isinstance(item, dict) for line in item.get("pip") or ()]

    def _channels(self) -> Iterator[str]:
        named = [name for name in self._table.get("channels") or () if name != "nodefaults"]
        for name in named or conda.default_channels():
            if name == "defaults":
                yield from _ANACONDA
            else:
                yield address(name, self.folder) if name.startswith((".", "/")) else os.path.expandvars(name)


class _LockedForSome(Source):
    def subdir_for(self, platform: Platform) -> str:
        if platform not in self.platforms:
            has = f", only for {listed(map(str, self.platforms), 10)}" if self.platforms else ""
            raise TargetError(f"{self.path} is not locked for {platform}{has}")
        return subdir_of(platform)


class PixiLock(_LockedForSome):
    """`--group` names one of its environments."""

    def __init__(self, path: str, selection: Selection, text: str) -> None:
        super().__init__(path, selection)
        stated = re.search(r"(?m)^version:\s*(\S+)", text)
        self.check_format(stated and stated[1], 7)
        environments = dict(conda.read_lock(path, text).environments())
        self.check_choices(groups=environments)
        if len(selection.groups) > 1:
            raise UsageError(f"the environments of {path} are installed apart, so give one --group")
        wanted = [*selection.groups, "default"][0]
        self._environment = {canonical_name(name): own for name, own in environments.items()}[wanted]
        self._locked = {
            str(platform.subdir): platform for platform in reversed(self._environment.platforms())
        }
        self.platforms = [platform for name, platform in CONDA_SUBDIRS.items() if name in self._locked]

    def _packages(self, destination: Destination) -> list[Any]:
        return self._environment.packages(self._locked[self.subdir_for(destination.platform)]) or []

    def conda_packages(self, destination: Destination, fetcher: Fetcher) -> list[conda.Record]:
        return [p.repo_data_record() for p in self._packages(destination) if hasattr(p, "repo_data_record")]

    def plan(self, destination: Destination, fetcher: Fetcher) -> Plan:
        plan, pins = Plan(), []
        for package in self._packages(destination):
            place = package.location.removeprefix("direct+")
            folder = os.path.normpath(os.path.join(self.folder, place))
            if hasattr(package, "repo_data_record"):
                continue
            if "://" not in place and not place.endswith((".whl", ".tar.gz", ".zip")):
                plan.leave_out_folder(package.name, folder, is_own=folder == self.folder)
            else:
                pins.append(Pin(package.name, [File(address(place, self.folder), _hashes_of(package))]))
        add_pins(plan, pins, destination, fetcher)
        return plan


class CondaLock(_LockedForSome):
    """Its categories are the groups, or the extras."""

    def __init__(self, path: str, selection: Selection, lock: Table) -> None:
        super().__init__(path, selection)
        self.check_format(lock.get("version"), 1)
        for package in lock["package"]:
            if (
                package["manager"] not in ("conda", "pip")
                or package["platform"] not in lock["metadata"]["platforms"]
            ):
                raise ValueError(f"the manager or the platform of {package['name']} is unknown")
        known = {category for package in lock["package"] for category in _categories(package)}
        self.check_choices(known, known)
        wanted = {"main", *self.groups(["dev"]), *selection.extras}
        self._packages = [package for package in lock["package"] if wanted & _categories(package)]
        self.platforms = [
            CONDA_SUBDIRS[name] for name in lock["metadata"]["platforms"] if name in CONDA_SUBDIRS
        ]

    def _of(self, manager: str, destination: Destination) -> list[Table]:
        subdir = self.subdir_for(destination.platform)
        chosen = (p for p in self._packages if (p["manager"], p["platform"]) == (manager, subdir))
        return list({package["name"]: package for package in chosen}.values())

    def conda_packages(self, destination: Destination, fetcher: Fetcher) -> list[conda.Record]:
        return [
            _record_at(
                package["url"],
                package["hash"],
                [f"{name} {spec}".strip() for name, spec in (package.get("dependencies") or {}).items()],
            )
            for package in self._of("conda", destination)
        ]

    def plan(self, destination: Destination, fetcher: Fetcher) -> Plan:
        plan, pins = Plan(), []
        for package in self._of("pip", destination):
            url = address(os.path.expandvars(package["url"]), self.folder)
            pins.append(Pin(package["name"], [File(url.partition("#")[0], package.get("hash") or {})]))
        add_pins(plan, pins, destination, fetcher)
        return plan


class ExplicitList(_LockedForSome):
    """What `conda list --explicit` prints."""

    def __init__(self, path: str, selection: Selection, text: str) -> None:
        super().__init__(path, selection)
        self.check_choices()
        lines = [line.strip() for line in text.splitlines()]
        self._urls = [address(line, self.folder) for line in lines if line and line[0] not in "#@"]
        self._pip_lines = [line.removeprefix("# pip ") for line in lines if line.startswith("# pip ")]
        subdirs = {url.split("/")[-2] for url in self._urls}
        self.platforms = [platform for name, platform in CONDA_SUBDIRS.items() if name in subdirs]

    def conda_packages(self, destination: Destination, fetcher: Fetcher) -> list[conda.Record]:
        self.subdir_for(destination.platform)
        parts = (line.partition("#") for line in self._urls)
        digests = ((url, digest.removeprefix("sha256:")) for url, _, digest in parts)
        return [_record_at(url, {"md5" if len(d) == 32 else "sha256": d}, []) for url, d in digests]

    def plan(self, destination: Destination, fetcher: Fetcher) -> Plan:
        wishes = Wishes(self.folder, destination)
        add_requirements(wishes, self.path, "\n".join(self._pip_lines), numbered=False)
        wishes.options.append("--no-deps")
        return wishes.finish(fetcher)


def _hashes_of(package: Any) -> dict[str, str]:
    try:
        return {"sha256": package.hashes.sha256.hex()}
    except AttributeError:  # rattler's way of saying that there is none
        return {}


def _categories(package: Table) -> set[str]:
    return set(map(canonical_name, package.get("categories") or [package.get("category") or "main"]))


def _record_at(url: str, hashes: Table, depends: list[str]) -> conda.Record:
    file_name = url.rpartition("/")[2]
    if not (parts := re.fullmatch(r"(.+)-([^-]+)-([^-]+)\.(?:conda|tar\.bz2)", file_name)):
        raise ValueError(f"{file_name!r} is not named as a conda package is, NAME-VERSION-BUILD.conda")
    name, version, build = parts.groups()
    fields = {"name": name, "version": version, "build": build, "depends": depends}
    return conda.record_of(fields | hashes | {"url": os.path.expandvars(url)})
