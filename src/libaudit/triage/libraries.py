"""The libraries that a log names, and whether the process had loaded them."""

import posixpath
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Literal

from libaudit.results import Library
from libaudit.runtimes.by_name import Runtime, runtime_at
from libaudit.triage.reading import Block, Quote

Role = Literal["mapped", "frame", "named"]
"""In a list of what one process has loaded, in a backtrace, or merely mentioned."""

_PATH = re.compile(
    r"""(?<![^\s'"`(\[<=,;|:])(?:[A-Za-z]:)?[^\s'"`()\[\]<>=,;|:]{1,500}?"""
    r"(?:\.(?:so(?:\.\d+)*|dll|dylib|pyd)|\.framework/Versions/\w+/Qt\w+)(?![\w/-])",
    re.IGNORECASE,
)
_MAPPED_AFTER = re.compile(
    r"(?:[r-][w-][x-][ps] +\w+ +\w+:\w+ +\d+|<(?P<uuid>[\w-]{32,36})>|=>|filepath['\"]?:|calling init:"
    r"|0x[0-9a-f]+ +(?:- +0x[0-9a-f]+|Yes(?: \(\*\))?|[r-][w-][x-]p)|ModLoad: \S+ \S+)"
    r"""[\s'"]+(?:(?:/|[A-Z]:\\)[^\n.]{0,80} )?$""",
    re.IGNORECASE,
)
_FRAME_AFTER = re.compile(r"(?:\)(?: const)?\s+(?:from|at|in)|^\s+from|\w at|module (?:name|path):) $", re.I)
_FRAME_BEFORE = re.compile(
    r" ?\([\w.@]*\+ ?0?x?[0-9a-f]+\)|\(\) ?\[0x|\[0x|\+0x|!|\s+(?:0x)?[0-9a-f]{9,16}\s"
)


@dataclass(frozen=True)
class Sighting:
    path: str
    role: Role
    runtime: Runtime
    quote: Quote
    uuid: str = ""
    """macOS hides folders in its reports, so that two copies can have one path."""

    @property
    def name(self) -> str:
        return file_name(self.path)

    @property
    def folder(self) -> str:
        folder = posixpath.dirname(posixpath.normpath(re.sub(r"\\+", "/", self.path)))
        return re.sub(r"^/usr(?=/lib)", "", folder).lower()


def file_name(path: str) -> str:
    return re.split(r"[/\\]", path)[-1]


def library_at(path: str) -> Library:
    """With the owner that the path suggests."""
    plain = posixpath.normpath(re.sub(r"\\+", "/", path))
    if package := re.search(r"(?:site|dist)-packages/(\w+)", plain):
        return Library(path, package[1], None)
    is_system = re.match(r"/(usr/)?lib(64)?/|/System/|\w:/Windows/", plain, re.IGNORECASE)
    return Library(path, "system" if is_system else "unknown", None)


def sightings(block: Block, known: set[object]) -> Iterator[Sighting]:
    """Those that are not yet in `known`, to which they are added."""
    for match in _PATH.finditer(block.text):
        path, before = match[0], block.text[max(0, match.start() - 160) : match.start()].rpartition("\n")[2]
        runtime = runtime_at(path)
        if runtime is None:
            continue
        mapped = _MAPPED_AFTER.search(before)
        in_frame = _FRAME_AFTER.search(before) or _FRAME_BEFORE.match(block.text, match.end())
        role: Role = "mapped" if mapped else "frame" if in_frame else "named"
        uuid = (mapped and mapped["uuid"]) or ""
        if (path, role, uuid) not in known:
            known.add((path, role, uuid))
            yield Sighting(path, role, runtime, block.quote(*match.span()), uuid)


def copies(seen: Iterable[Sighting]) -> list[Sighting]:
    """The different files that one process had loaded. A backtrace may name a link to what a map names."""
    loaded = [sighting for sighting in seen if sighting.role != "named"]
    mapped = {sighting.runtime.name for sighting in loaded if sighting.role == "mapped"}
    found: dict[object, Sighting] = {}
    for sighting in sorted(loaded, key=lambda sighting: (sighting.role != "mapped", not sighting.folder)):
        kind = sighting.runtime.name
        stem = sighting.name.lower().partition(".")[0]
        is_known = any(other.name.lower().partition(".")[0] == stem for other in found.values())
        if (sighting.role == "frame" and kind in mapped) or (not sighting.folder and is_known):
            continue
        found.setdefault((sighting.folder, stem, sighting.uuid), sighting)
    return list(found.values())
