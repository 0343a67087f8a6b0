"""Reads back what uv has installed into a scratch prefix, as wheels that the overlay can take."""

import glob
import os
import re
from collections.abc import Collection, Iterator
from pathlib import Path

from packaging.tags import parse_tag

from libaudit.fetching.base import without_credentials
from libaudit.files.archives.scratch import MAX_BYTES, Budget
from libaudit.files.contents import OnDisk
from libaudit.files.system import FileSystem
from libaudit.packages.record import parse_record
from libaudit.packages.wheels import Wheel, WheelFile
from libaudit.wording import canonical_name


def staged_wheels(prefix: str, names: Collection[str], label: str) -> list[Wheel]:
    """Those with these canonical names, each named as if it lay in the folder `label`."""
    patterns = ("lib*/python3*/site-packages/*.dist-info", "Lib/site-packages/*.dist-info")
    folders = {
        canonical_name(os.path.basename(folder).removesuffix(".dist-info").rpartition("-")[0]): folder
        for pattern in patterns
        for folder in glob.glob(os.path.join(glob.escape(prefix), pattern))
    }
    return [_wheel(prefix, folders[name], label) for name in sorted(names)]


def _wheel(prefix: str, folder: str, label: str) -> Wheel:
    files, name = FileSystem(), os.path.basename(folder)
    rows = re.findall(
        r"(?im)^tag\s*:\s*([\w.]+)-([\w.]+)-([\w.]+)\s*$", files.read_text(f"{folder}/WHEEL") or ""
    )
    spelled = "-".join(".".join(sorted(set(column))) for column in zip(*rows, strict=True)) or "py3-none-any"
    record = parse_record(files.read_text(os.path.join(folder, "RECORD")) or "")
    if (origin := Path(folder, "direct_url.json")).is_file() and not origin.is_symlink():
        origin.write_text(without_credentials(origin.read_text("utf-8")), "utf-8")  # remedies quote it
    return Wheel(
        path=os.path.join(label, f"{name.removesuffix('.dist-info')}-{spelled}.whl"),
        metadata_folder=name,
        tags=parse_tag(spelled),
        files=tuple(_files(prefix, folder, record)),
        budget=Budget(MAX_BYTES),
    )


def _files(prefix: str, folder: str, record: dict[str, str]) -> Iterator[WheelFile]:
    site = os.path.dirname(folder)
    # Of a file that two wheels have, the prefix holds whichever was linked last. The cache holds both.
    unpacked = os.path.dirname(os.path.dirname(os.path.realpath(os.path.join(folder, "METADATA"))))
    is_rearranged = any(name.endswith(".data") for name in os.listdir(unpacked))
    for name, recorded_hash in record.items():
        if not name.startswith("../"):
            own = f"{unpacked}/{name}"
            is_there = not (is_rearranged or ".dist-info/" in name) or os.path.exists(own)
            stored = OnDisk(own if is_there else f"{site}/{name}")
            yield WheelFile(name, "site", tuple(name.split("/")), stored, recorded_hash)
            continue
        path = os.path.normpath(os.path.join(site, name))
        parts = tuple(os.path.relpath(path, prefix).split(os.sep))
        if ".." not in parts:
            yield WheelFile("/".join(parts), "data", parts, OnDisk(path), recorded_hash)
