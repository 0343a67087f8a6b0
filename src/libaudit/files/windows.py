"""Windows' paths and folders, as seen from any host."""

import os
import re
from collections.abc import Iterator, Mapping

from libaudit.files.system import FileSystem, is_within

_DRIVE = re.compile(r"[A-Za-z]:[\\/]")


def any_case(files: FileSystem, *parts: str) -> str:
    """The joined path, spelled as on disk as far as it exists. As on Windows, `..` is taken as text."""
    return files.in_any_case(os.path.normpath(os.path.join(*parts).replace("\\", "/")))


def locate(files: FileSystem, text: str, near: str) -> str:
    """The host path for one that Windows wrote. A drive is the root, or a folder above `near` that fits."""
    if not _DRIVE.match(text):
        return any_case(files, files.locate(text.replace("\\", "/")))
    if os.path.isabs(text) and not files.root:
        return any_case(files, text)
    places = (any_case(files, drive, text[3:].lstrip("\\/")) for drive in _drives(files, near))
    return next(filter(files.real, places), text)


def _drives(files: FileSystem, near: str) -> Iterator[str]:
    if files.root:
        yield files.root
    while near != os.path.dirname(near):
        near = os.path.dirname(near)
        if not files.root or is_within(near, files.root):
            yield near


def variable(variables: Mapping[str, str], name: str) -> str | None:
    return variables.get(name) or next((variables[key] for key in variables if key.upper() == name), None)


def system_folders(files: FileSystem, variables: Mapping[str, str]) -> list[str]:
    """System32 and its 32-bit twin, when the root or the host is a Windows machine."""
    windows = os.path.join(files.root, "Windows") if files.root else variable(variables, "SYSTEMROOT")
    if not windows or not os.path.isabs(windows):
        return []
    return list(
        filter(files.is_folder, (any_case(files, windows, name) for name in ("System32", "SysWOW64")))
    )
