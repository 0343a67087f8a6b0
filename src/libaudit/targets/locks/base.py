"""What a lock or requirements file is to the code that stages it."""

import os
import tomllib
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from packaging.markers import Marker

from libaudit.errors import TargetError, UsageError
from libaudit.fetching.base import Destination, Fetcher, without_credentials
from libaudit.files.system import FileSystem
from libaudit.platforms import Platform
from libaudit.results import Gap, GapKind
from libaudit.targets.selection import Selection
from libaudit.wording import canonical_name, dotted, listed

if TYPE_CHECKING:
    from libaudit.fetching.conda import Record

Table = dict[str, Any]
_KERNELS = {"linux": "5.15.0", "macos": "24.0.0", "windows": "10"}
_BUILD_FILES = ("setup.py", "meson.build", "CMakeLists.txt", "Cargo.toml", "build.py")


@dataclass
class Plan:
    """The wheels to fetch for one destination."""

    exact: list[list[str]] = field(default_factory=list)
    """Arguments for `uv pip install` that leave it nothing to resolve, one list for each run."""
    open: list[str] = field(default_factory=list)
    """Arguments that it resolves."""
    index_lines: list[str] = field(default_factory=list)
    """The file's own index options, which hold for `--with` too."""
    gaps: list[Gap] = field(default_factory=list)
    own: list[str] = field(default_factory=list)
    """The project's own packages, which are plain Python."""

    def leave_out(self, name: str | None, why: str) -> None:
        self.gaps.append(Gap(GapKind.PACKAGE, name, None, without_credentials(why)))

    def leave_out_folder(self, name: str, folder: str, is_own: bool) -> None:
        """A project's own Python code is in every lock, so only one that may compile something is a gap."""
        if is_own and not any(os.path.exists(os.path.join(folder, file)) for file in _BUILD_FILES):
            self.own.append(name)
        else:
            self.leave_out(name, "it would be built from a folder, so it was not audited")


class Source:
    """One file. Each format overrides what it has a say in."""

    is_lock = True
    requires_python = ""
    made_with: tuple[int, ...] | None = None
    """The Python that it was written for, where it says so."""
    platforms: Sequence[Platform] = ()
    """Empty where it serves any."""

    def __init__(self, path: str, selection: Selection) -> None:
        self.path = path
        self.folder = os.path.dirname(path)
        self.selection = selection

    def conda_packages(self, destination: Destination, fetcher: Fetcher) -> "list[Record] | None":
        """None for a format without them. The destination's Python is still only a wish."""
        return None

    def plan(self, destination: Destination, fetcher: Fetcher) -> Plan:
        raise NotImplementedError

    def check_choices(self, extras: Iterable[str] = (), groups: Iterable[str] = ()) -> None:
        """A misspelt name must not pass for a clean audit."""
        for noun, chosen, known in (
            ("extra", self.selection.extras, sorted(set(map(canonical_name, extras)))),
            ("group", self.selection.groups, sorted(set(map(canonical_name, groups)))),
        ):
            if unknown := [name for name in chosen if name not in known]:
                has = f"; it has {listed(known, 20)}" if known else ""
                raise UsageError(f"{self.path} has no {noun} {unknown[0]!r}{has}")

    def groups(self, default: Iterable[str]) -> list[str]:
        usual = map(canonical_name, default) if self.selection.default_groups else ()
        return list(dict.fromkeys([*usual, *self.selection.groups]))

    def check_format(self, version: object, newest: int) -> None:
        major = str(version).partition(".")[0]
        if not major.isdigit():
            raise TargetError(f"{self.path} is damaged: it does not say which version of its format it is")
        if int(major) > newest:
            raise TargetError(
                f"{self.path} is in version {version} of its format, and this libaudit reads up to {newest}"
            )


def read_text(path: str) -> str:
    files = FileSystem()
    if (text := files.read_text(path)) is None:
        reason = next(iter(files.unreadable.values()), None)
        raise TargetError(f"{path} cannot be read: {reason}" if reason else f"{path} does not exist")
    if "\n<<<<<<< " in f"\n{text}":
        raise TargetError(f"{path} holds a merge conflict")
    return text


def parse_toml(path: str, text: str) -> Table:
    try:
        return tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        raise TargetError(f"{path} is not valid TOML: {error}") from error


def project_in(folder: str) -> Table:
    """Its pyproject.toml, which it need not have."""
    path = os.path.join(folder, "pyproject.toml")
    return parse_toml(path, read_text(path)) if os.path.isfile(path) else {}


@contextmanager
def reading(path: str) -> Iterator[None]:
    """For code that takes a parsed file's shape for granted."""
    try:
        yield
    except KeyError as error:
        raise TargetError(f"{path} is damaged: the key {error} is missing") from error
    except (TypeError, AttributeError, IndexError) as error:
        raise TargetError(f"{path} is damaged: a value has the wrong type ({error})") from error
    except ValueError as error:
        raise TargetError(without_credentials(f"{path} is damaged: {str(error).splitlines()[0]}")) from error


def applies(
    marker: Marker | str | None,
    destination: Destination,
    extras: Collection[str] = (),
    groups: Collection[str] = (),
) -> bool:
    if not marker:
        return True
    platform, version = destination.platform, dotted(destination.full_python)
    values: dict[str, str | frozenset[str]] = {
        "sys_platform": platform.sys_platform,
        "platform_system": platform.platform_system,
        "platform_machine": platform.platform_machine,
        "platform_release": _KERNELS[platform.system],
        "platform_version": "",
        "os_name": platform.os_name,
        "implementation_name": "cpython",
        "implementation_version": version,
        "platform_python_implementation": "CPython",
        "python_version": dotted(destination.python[:2]),
        "python_full_version": version,
        "extras": frozenset(extras),
        "dependency_groups": frozenset(groups),
    }
    parsed = Marker(marker) if isinstance(marker, str) else marker
    return any(parsed.evaluate(values | {"extra": extra}, "lock_file") for extra in extras or [""])
