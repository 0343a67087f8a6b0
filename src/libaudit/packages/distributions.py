"""Reads what is installed: `*.dist-info`, `*.egg-info` and `conda-meta`."""

import json
import os
import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal

from libaudit.files.system import FileSystem
from libaudit.packages.record import parse_record
from libaudit.packages.requirements import requirement_name
from libaudit.wording import canonical_name

_HEADER = re.compile(r"^(name|version|requires-dist)[ \t]*:[ \t]*(.*?)[ \t]*$", re.MULTILINE | re.IGNORECASE)
PYTHON_RECORD = re.compile(r"(.*site-packages)/([^/-]+)-([^/]*)\.(?:dist|egg)-info(?:/|$)")


@dataclass(frozen=True, eq=False)
class Distribution:
    name: str
    version: str | None
    kind: Literal["wheel", "conda", "stdlib", "system", "unowned"]
    installer: str | None = None
    base: str = ""
    """The folder that the keys of `files` start from."""
    files: Mapping[str, str] = field(default_factory=dict, repr=False)
    """Relative path to recorded hash: `sha256=<base64>` from a wheel, hex from conda, or empty."""
    requirements: tuple[str, ...] = ()
    build: str | None = None
    """conda's build string."""
    metadata: str | None = None
    """A wheel's folder of it."""
    is_superseded: bool = False
    """Another release lies over it. Its record is left, and perhaps the files that the other lacks."""

    @property
    def key(self) -> str:
        return canonical_name(self.name)

    @property
    def label(self) -> str:
        return f"{self.name} {self.version}" if self.version else self.name

    @property
    def is_installed(self) -> bool:
        """By a package manager, which can therefore change it."""
        return self.kind in ("wheel", "conda")

    @cached_property
    def python_records(self) -> Collection[tuple[str, str, str]]:
        """The site folder, name and version of each record that a conda package leaves for pip."""
        matches = (PYTHON_RECORD.match(path) for path in self.files if "-info" in path)
        return dict.fromkeys((match[1], canonical_name(match[2]), match[3]) for match in matches if match)

    def named_requirements(self) -> Iterator[tuple[str, bool]]:
        """Each requirement's canonical name, and whether only an extra asks for it."""
        for text in self.requirements:
            if name := requirement_name(text):
                yield canonical_name(name), "extra" in text.partition(";")[2]

    def required_names(self, extras: bool = True) -> list[str]:
        """What it may need beside it, whatever the other markers say."""
        wanted = (name for name, for_extra in self.named_requirements() if extras or not for_extra)
        return list(dict.fromkeys(wanted))


SYSTEM = Distribution("system", None, "system")


def metadata_folders(files: FileSystem, site: str) -> Iterator[tuple[str, str]]:
    """The name of each, with and without its suffix."""
    for entry, is_folder in files.entries(site).items():
        stem, suffix = os.path.splitext(entry)
        if is_folder and suffix.lower() in (".dist-info", ".egg-info"):
            yield entry, stem


def wheel_distributions(files: FileSystem, site: str) -> Iterator[Distribution]:
    for entry, stem in metadata_folders(files, site):
        yield _read_metadata_folder(files, site, entry, stem)


def _read_metadata_folder(files: FileSystem, site: str, entry: str, stem: str) -> Distribution:
    folder = os.path.join(site, entry)

    def read(name: str) -> str:
        return files.read_text(os.path.join(folder, name)) or ""

    headers: dict[str, list[str]] = {}
    for key, value in _HEADER.findall((read("METADATA") or read("PKG-INFO")).lstrip().partition("\n\n")[0]):
        headers.setdefault(key.lower(), []).append(value)
    name, version, *_ = [*stem.split("-"), ""]
    owned = _record_rows(files, os.path.join(folder, "RECORD"))
    if not owned:
        # Debian and conda leave RECORD out; the top-level names still say whose files these are.
        owned = dict.fromkeys(read("top_level.txt").split() or [name], "")
    return Distribution(
        name=headers.get("name", [""])[0] or name,
        version=headers.get("version", [""])[0] or version or None,
        kind="wheel",
        installer=read("INSTALLER").strip().lower() or None,
        base=site,
        files=owned,
        requirements=tuple(headers.get("requires-dist", ())),
        metadata=folder,
    )


def _record_rows(files: FileSystem, path: str) -> dict[str, str]:
    try:
        return parse_record(files.read_text(path) or "")
    except ValueError as error:
        files.unreadable[path] = f"not a valid RECORD: {error}"
        return {}


def conda_distributions(files: FileSystem, prefix: str) -> Iterator[Distribution]:
    folder = os.path.join(prefix, "conda-meta")
    for entry in files.entries(folder):
        path = os.path.join(folder, entry)
        text = files.read_text(path) if entry.endswith(".json") else None
        if text is None:
            continue
        try:
            yield _conda_distribution(json.loads(text), prefix)
        except (ValueError, KeyError, TypeError, AttributeError, RecursionError) as error:
            files.unreadable[path] = f"not a conda package record ({type(error).__name__}: {error})"


def _conda_distribution(record: dict[str, Any], prefix: str) -> Distribution:
    # conda rewrites the prefix inside files, so only the hash taken afterwards can match (A12).
    hashes = {
        row.get("_path"): str(row.get("sha256_in_prefix") or "")
        for row in (record.get("paths_data") or {}).get("paths", ())
        if row.get("path_type") != "softlink"
    }
    return Distribution(
        name=str(record["name"]),
        version=str(record["version"]),
        kind="conda",
        installer="conda",
        base=prefix,
        files={path.replace("\\", "/"): hashes.get(path, "") for path in record.get("files", ())},
        requirements=tuple(map(str, record.get("depends", ()))),
        build=str(record.get("build") or "") or None,
    )
