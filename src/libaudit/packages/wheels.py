"""Reads a wheel: its tags, and its files by the place where an installer would put them."""

import os
import re
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass

from packaging.tags import Tag, parse_tag

from libaudit.errors import TargetError
from libaudit.files.archives.scratch import BadArchive, Budget, Scratch, parts_of
from libaudit.files.archives.zips import DAMAGE, check_directory
from libaudit.files.contents import OnDisk
from libaudit.files.system import FileSystem, reason_of
from libaudit.packages.record import parse_record

_SCHEMES = ("purelib", "platlib", "data", "scripts", "headers")


@dataclass(frozen=True)
class WheelFile:
    member: str
    scheme: str
    """site, data, scripts or headers."""
    parts: tuple[str, ...]
    """From the scheme's folder."""
    stored: OnDisk
    recorded_hash: str


@dataclass(frozen=True, eq=False)
class Wheel:
    path: str
    metadata_folder: str
    tags: frozenset[Tag]
    files: tuple[WheelFile, ...]
    budget: Budget

    @property
    def file_name(self) -> str:
        return os.path.basename(self.path)

    @property
    def project(self) -> str:
        return self.metadata_folder.rpartition(".")[0].rsplit("-", 1)[0]


def read_wheel(path: str, scratch: Scratch) -> Wheel:
    try:
        with OnDisk(path).open() as file, zipfile.ZipFile(file) as archive:
            return _read(os.path.realpath(path), archive, scratch, Budget(os.path.getsize(path)))
    except BadArchive as damage:
        raise TargetError(f"{path} {damage}") from damage
    except DAMAGE as error:
        raise TargetError(f"{path} is damaged, cut short or no wheel: {error}") from error
    except OSError as error:
        raise TargetError(f"{path} cannot be read: {reason_of(error)}") from error


def _read(path: str, archive: zipfile.ZipFile, scratch: Scratch, budget: Budget) -> Wheel:
    check_directory(archive)
    infos = [info for info in archive.infolist() if not info.filename.endswith("/")]
    budget.charge(sum(info.file_size for info in infos), len(infos))
    if outside := next((info.filename for info in infos if info.filename.startswith("/")), None):
        raise BadArchive(f"has a member that lies outside it: {outside}")
    named = {"/".join(parts_of(info.filename)): info for info in infos}
    folders = sorted({name.partition("/")[0] for name in named if re.match(r"[^/]+\.dist-info/", name)})
    if len(folders) != 1:
        raise BadArchive(f"is no wheel: it has {len(folders) or 'no'} .dist-info folders at its top")
    stored = {}
    for name, info in named.items():
        with archive.open(info) as content:
            stored[name] = scratch.save(content, info.file_size, name)

    def text_of(name: str) -> str:
        file = stored.get(f"{folders[0]}/{name}")
        return (file and FileSystem().read_text(file.path)) or ""

    hashes = _recorded_hashes(text_of("RECORD"))
    files = (WheelFile(name, *_place_of(name), stored[name], hashes.get(name, "")) for name in named if name)
    return Wheel(path, folders[0], frozenset(_tags(path, text_of("WHEEL"))), tuple(files), budget)


def _recorded_hashes(record: str) -> dict[str, str]:
    try:
        return parse_record(record)
    except ValueError as error:
        raise BadArchive(f"is damaged: its RECORD is not CSV ({error})") from error


def _place_of(member: str) -> tuple[str, tuple[str, ...]]:
    top, *rest = member.split("/")
    if not top.endswith(".data") or not rest:
        return "site", (top, *rest)
    if len(rest) < 2 or rest[0] not in _SCHEMES:
        raise BadArchive(f"cannot be installed: {member} is in none of {', '.join(_SCHEMES)}")
    return "site" if rest[0] in _SCHEMES[:2] else rest[0], tuple(rest[1:])


def _tags(path: str, wheel_file: str) -> Iterator[Tag]:
    """Installers go by the file's name. WHEEL speaks for one that was renamed."""
    triple = r"(?:py|cp|pp|graalpy)[\w.]+-[\w.]+-[\w.]+"
    named = re.search(rf"-({triple})\.whl$", path, re.IGNORECASE)
    for text in [named[1]] if named else re.findall(rf"(?im)^tag\s*:\s*({triple})\s*$", wheel_file):
        if len(text) < 256:
            yield from parse_tag(text)
