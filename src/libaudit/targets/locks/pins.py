"""Packages that a lock names exactly, and the plan that fetches them."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import unquote, urlsplit

from packaging.tags import mac_platforms
from packaging.utils import parse_wheel_filename

from libaudit.fetching.base import Destination, Fetcher, macos_release
from libaudit.fetching.settings import toml_lines
from libaudit.fetching.uv import glibc_for_wheels
from libaudit.targets import wheel_tags
from libaudit.targets.locks.base import Plan
from libaudit.wording import canonical_name

_PYPI, _PYPI_FILES = "https://pypi.org/simple", "https://files.pythonhosted.org/"
NO_WHEEL = "no wheel of it fits this Python and platform, so it was not audited"


@dataclass(frozen=True)
class File:
    url: str
    hashes: Mapping[str, str]
    name: str = ""
    """Where the address does not end in it."""

    @property
    def file_name(self) -> str:
        return self.name or unquote(urlsplit(self.url).path.rpartition("/")[2])


@dataclass(frozen=True)
class Pin:
    name: str
    files: Sequence[File]
    index: str | None = None
    """uv keeps its cache and its credentials by index."""


def address(place: str, folder: str) -> str:
    """A URL, of one already or of a path from the folder."""
    return place if "://" in place else Path(os.path.abspath(os.path.join(folder, place))).as_uri()


def hashes_of(spelled: str | None) -> dict[str, str]:
    """Of `sha256:…`."""
    algorithm, _, digest = (spelled or "").partition(":")
    return {algorithm: digest} if digest else {}


def fits(file_name: str, destination: Destination) -> bool:
    if not file_name.endswith(".whl"):
        return False
    platform, tags = destination.platform, parse_wheel_filename(file_name)[3]
    if platform.system == "macos":
        released = {"any", *mac_platforms(macos_release(), platform.platform_machine)}
        tags = frozenset(tag for tag in tags if tag.platform in released)
    python = (destination.python[0], destination.python[1]), False
    return bool(tags) and wheel_tags.fits(tags, [python], platform, glibc_for_wheels(destination))


def add_pins(plan: Plan, pins: Iterable[Pin], destination: Destination, fetcher: Fetcher) -> None:
    """uv picks the best of each package's wheels, and checks its hash."""
    packages = []
    for pin in pins:
        wheels = [file for file in pin.files if fits(file.file_name, destination)]
        if not wheels:
            plan.leave_out(pin.name, NO_WHEEL)
            continue
        package = {
            "name": canonical_name(pin.name),
            "version": str(parse_wheel_filename(wheels[0].file_name)[1]),
            "wheels": [{"name": f.file_name, "url": f.url, "hashes": f.hashes} for f in wheels],
        }
        index = pin.index or (_PYPI if wheels[0].url.startswith(_PYPI_FILES) else "")
        packages.append(package | ({"index": index} if "://" in index else {}))
    if packages:
        lock = {"lock-version": "1.0", "created-by": "libaudit", "packages": packages}
        plan.exact.append(["-r", fetcher.saved("pylock.toml", toml_lines(lock))])
