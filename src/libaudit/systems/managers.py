"""A system's package manager, and what it calls the package that holds a library."""

import os
import re
import shlex
import tomllib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import NamedTuple

from libaudit.systems import debian
from libaudit.wording import library_stem

_COMMANDS = {
    "apt-get": ("apt-get install", "apt-get update && apt-get install -y --no-install-recommends"),
    "dnf": ("dnf install", "dnf install -y"),
    "yum": ("yum install", "yum install -y"),
    "zypper": ("zypper install", "zypper --non-interactive install"),
    "apk": ("apk add", "apk add --no-cache"),
    "brew": ("brew install", "brew install"),
}
"""As a person types it, and as a Dockerfile needs it."""
_PROGRAMS = {
    "apt-get": ("debian", "ubuntu"),
    "zypper": ("suse", "opensuse", "sles"),
    "dnf": ("fedora", "rhel", "centos", "almalinux", "rockylinux", "oraclelinux", "amazonlinux"),
    "apk": ("alpine", "musllinux", "wolfi", "chainguard"),
}
_UBUNTU = {
    "libjpeg.so.8": "libjpeg-turbo8",
    "libjpeg.so.62": "libjpeg62",
    "libturbojpeg.so.0": "libturbojpeg",
}
"""Where it has always differed from Debian."""
_WITH_PROGRAMS = {"libmpi.so.40": "openmpi-bin"}
"""Open MPI starts a daemon as it is initialised, which the library's own package lacks."""
_BREW_FOLDER = re.compile(r"/(?:opt/homebrew|usr/local)/(?:opt|Cellar)/([a-z0-9][\w@.+-]*)/")
_SONAME = re.compile(r"lib[\w.+-]+\.so(\.\d+)+")


class Offer(NamedTuple):
    package: str
    """As the manager takes it."""
    libraries: frozenset[str]
    """The names that installing it makes loadable."""
    is_for_development: bool = False


@dataclass(frozen=True)
class Manager:
    program: str
    release: int = max(debian.RELEASES)
    """The Debian release whose table stands for it."""
    is_debian: bool = False
    """It is that very release."""
    is_ubuntu: bool = False
    is_64_bit: bool = True

    def holding(self, library: str) -> Offer | None:
        """For a file name, or for the whole install name of a macOS library."""
        if self.program == "brew":
            return _formula_for(library)
        table, name = debian.table(self.release), os.path.basename(library)
        package = table.packages.get(name)
        if self.program == "apt-get":
            if self.is_ubuntu and name in _UBUNTU:
                return Offer(_UBUNTU[name], frozenset([name]))
            if package is None:
                return None
            held = table.libraries_of(package)
            return Offer(_WITH_PROGRAMS.get(name, package), held, package.endswith("-dev"))
        # These find a package by its soname. One that no distribution has would fail the whole command.
        if package and package.endswith("-dev") and name.endswith(".so"):
            path = f"/usr/lib{'64' if self.is_64_bit else ''}/{name}"
            return None if self.program == "apk" else Offer(path, frozenset([name]), True)
        if package or (_SONAME.fullmatch(name) and table.releases_of(name)):
            capability = f"so:{name}" if self.program == "apk" else name + "()(64bit)" * self.is_64_bit
            return Offer(capability, frozenset([name]))
        return None

    def answering_search(self, link_name: str) -> Offer | None:
        """For `ctypes.util.find_library`, to which any release will do."""
        names = [link_name] if self.program == "brew" else debian.table(self.release).releases_of(link_name)
        offers = filter(None, map(self.holding, [*names, link_name]))
        return min(offers, key=lambda offer: offer.is_for_development, default=None)

    def other_releases(self, library: str) -> list[str]:
        """What the system is known to have in place of a library that it lacks."""
        table = debian.table(self.release)
        return table.releases_of(library)[:1] if self.is_debian and table.is_complete else []


def command(program: str, packages: Iterable[str], unattended: bool = False) -> str:
    """For the target's own shell, wherever libaudit runs."""
    return f"{_COMMANDS[program][unattended]} {shlex.join(packages)}"


def manager_for(
    names: Iterable[str], release: str, glibc: tuple[int, ...] | None, machine: str
) -> Manager | None:
    """`names` are the distribution's own, and then those of the ones that it is like."""
    names = list(names)
    programs = (program for name in names for program, family in _PROGRAMS.items() if name in family)
    program = next(programs, None)
    if program is None:
        return None
    if program == "dnf" and glibc and glibc < (2, 28):
        program = "yum"
    is_debian = names[0] == "debian" and release in map(str, debian.RELEASES)
    like = int(release) if is_debian else debian.release_like(glibc)
    return Manager(program, like, is_debian, "ubuntu" in names, "64" in machine or machine == "s390x")


def conda_package(library: str) -> str | None:
    return _common_names("conda-forge").get(library_stem(os.path.basename(library)))


def _formula_for(library: str) -> Offer | None:
    """A library from Homebrew is mostly named by its path, which holds the formula's name."""
    place, name = _BREW_FOLDER.match(library), os.path.basename(library)
    formula = place[1] if place else _common_names("homebrew").get(library_stem(name))
    return Offer(formula, frozenset([name])) if formula else None


@cache
def _common_names(channel: str) -> Mapping[str, str]:
    tables = tomllib.loads((Path(__file__).with_name("data") / "common_names.toml").read_text("ascii"))
    return {stem: package for package, stems in tables[channel].items() for stem in stems.split()}
