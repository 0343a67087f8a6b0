"""The systems that `--system` can name. scripts/system_table.py makes their table."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Literal

from libaudit.errors import UsageError
from libaudit.systems import debian
from libaudit.wording import did_you_mean, listed, numbers_in

_ALIASES = {
    "manylinux1": "manylinux_2_5",
    "manylinux2010": "manylinux_2_12",
    "manylinux2014": "manylinux_2_17",
    "debian:stretch": "debian:9",
    "debian:buster": "debian:10",
    "debian:bullseye": "debian:11",
    "debian:bookworm": "debian:12",
    "debian:trixie": "debian:13",
    "ubuntu:bionic": "ubuntu:18.04",
    "ubuntu:focal": "ubuntu:20.04",
    "ubuntu:jammy": "ubuntu:22.04",
    "ubuntu:noble": "ubuntu:24.04",
}
_ALPINE = re.compile(r"alpine(:3(\.\d+){0,2})?")
_PROGRAM_LOADER = re.compile(r"ld-linux.*|ld64\.so\.\d|ld-musl-.*|libc\.musl-.*")
_OF_ANY_DISTRIBUTION = frozenset(
    "libc.so.6 libm.so.6 libmvec.so.1 libdl.so.2 librt.so.1 libutil.so.1 libanl.so.1 libpthread.so.0 "  # noqa: SIM905
    "libresolv.so.2 libgcc_s.so.1 libstdc++.so.6 libz.so.1".split()
)
"""glibc, and the libraries whose versions were measured."""
_VERSIONED = ("GLIBC_", "GLIBCXX_", "CXXABI_", "GCC_", "LIBATOMIC_", "ZLIB_")


@dataclass(frozen=True, eq=False)
class NamedSystem:
    name: str
    libc: Literal["glibc", "musl"]
    newest: Mapping[str, str]
    """The last symbol version of each series."""
    libraries: frozenset[str]
    is_listed_in_full: bool
    """Whether it is known to have no other library."""

    @property
    def glibc(self) -> tuple[int, ...] | None:
        return numbers_in(self.newest["GLIBC_"])[:2] if self.libc == "glibc" else None

    def has_library(self, name: str) -> bool:
        return name in self.libraries or _PROGRAM_LOADER.fullmatch(name) is not None

    def knows_of(self, version: str) -> bool:
        """Whether its data says if it has this symbol version."""
        return self.libc == "glibc" and version.startswith(_VERSIONED) and version != "GLIBC_PRIVATE"

    def lacks_version(self, version: str) -> bool:
        newest = self.newest.get(series_of(version))
        return self.knows_of(version) and (newest is None or numbers_in(version) > numbers_in(newest))


@cache
def series_of(version: str) -> str:
    """`GLIBCXX_` for `GLIBCXX_3.4.30`. A version without a number at its end is a series of one."""
    return re.sub(r"(?<=_)[\d.]+$", "", version)


@cache
def _rows() -> dict[str, dict[str, list[str]]]:
    """By system, and then by processor."""
    rows: dict[str, dict[str, list[str]]] = {}
    for line in (Path(__file__).with_name("data") / "systems.tsv").read_text("ascii").splitlines():
        if not line.startswith("#"):
            name, machine, *facts = line.split("\t")
            rows.setdefault(name, {})[machine] = facts
    return rows


def canonical(given: str) -> str:
    """The table's name for what a user wrote, such as `Debian:bookworm-slim`. Raises UsageError."""
    name = re.sub(r"-(slim|minimal)$|_(x86_64|aarch64)$", "", given.strip().lower())
    name = _ALIASES.get(name, name)
    if name in _rows() or _ALPINE.fullmatch(name):
        return name
    family = re.match("[a-z]*", name)[0]  # type: ignore[index]
    releases = [known for known in _rows() if family and re.match(rf"{family}[:_]", known)]
    hint = f"; there is for {listed(releases, 20)}" if releases else did_you_mean(name, [*_rows(), "alpine"])
    raise UsageError(
        f"there is no data for the system {given!r}"
        + (hint or "; name one like manylinux_2_28, debian:12 or ubuntu:24.04, or give its image with --root")
    )


def glibc_of(name: str) -> tuple[int, ...] | None:
    system = named_system(name, "x86_64")
    return system.glibc if system else None


@cache
def named_system(name: str, machine: str) -> NamedSystem | None:
    """None where the system does not exist for that processor, or was not measured there."""
    is_alpine = name.startswith("alpine")
    facts = _rows()["musllinux_1_2" if is_alpine else name].get(machine)
    if facts is None:
        return None
    newest = {series_of(version): version for version in facts[0].split()}
    libc: Literal["glibc", "musl"] = "glibc" if newest else "musl"
    if promised := facts[1:]:
        return NamedSystem(name, libc, newest, frozenset(promised[0].split()), not is_alpine)
    family, _, release = name.partition(":")
    if family == "debian" and int(release) in debian.RELEASES:
        return NamedSystem(name, libc, newest, debian.table(int(release)).base, True)
    return NamedSystem(name, libc, newest, _OF_ANY_DISTRIBUTION, False)


def promised_by(tag: str, machine: str) -> NamedSystem | None:
    """What a wheel with this platform tag, less its processor, may count on.

    Between two policies, only glibc's own release is known, so the rest is that of the later one.
    """
    name = _ALIASES.get(tag, tag)
    if name in _rows() and ":" not in name:
        return named_system(name, machine)
    if not re.fullmatch(r"manylinux_2_\d{1,3}", name):
        return None
    policies = (known for known in _rows() if known.startswith("manylinux"))
    later = next((known for known in policies if numbers_in(known) > numbers_in(name)), None)
    policy = named_system(later, machine) if later else None
    glibc = {"GLIBC_": f"GLIBC_2.{numbers_in(name)[1]}"}
    return policy and NamedSystem(name, "glibc", {**policy.newest, **glibc}, policy.libraries, True)
