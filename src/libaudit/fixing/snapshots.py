"""What is at a set of paths, and how to put it back."""

import errno
import filecmp
import hashlib
import os
import shutil
import stat
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from typing import Literal, NamedTuple

_MOST_HASHED = 2**22


class Entry(NamedTuple):
    kind: Literal["file", "folder", "link"]
    mode: int = 0
    mark: str = ""
    """A link's target, or what tells one state of a file from another."""


def entry_at(path: str, by_content: bool = False) -> Entry | None:
    """`by_content` is for files that editors and git write again unchanged."""
    try:
        status = os.lstat(path)
    except (FileNotFoundError, NotADirectoryError):
        return None
    if stat.S_ISLNK(status.st_mode):
        return Entry("link", 0, os.readlink(path))
    if stat.S_ISDIR(status.st_mode):
        return Entry("folder", stat.S_IMODE(status.st_mode))
    mark = f"{status.st_size} bytes at {int(status.st_mtime)}"  # image layers keep only whole seconds
    if by_content and stat.S_ISREG(status.st_mode) and status.st_size < _MOST_HASHED:
        with open(path, "rb") as file:
            mark = hashlib.file_digest(file, "sha256").hexdigest()
    return Entry("file", stat.S_IMODE(status.st_mode), mark)


def paths_under(trees: Iterable[str]) -> Iterator[str]:
    """Links are not followed."""
    for tree in trees:
        for folder, folders, files in () if os.path.islink(tree) else os.walk(tree):
            yield from (os.path.join(folder, name) for name in (*folders, *files))


def is_cache(path: str) -> bool:
    """Any import writes these, and any run of uv its lock."""
    return "__pycache__" in path.split(os.sep) or os.path.basename(path) == ".lock"


def save(path: str, copy: str, in_place: bool) -> None:
    """A second name costs no space, and serves unless something writes into the file itself."""
    if not in_place:
        with suppress(OSError):
            os.link(path, copy)
            return
    shutil.copy2(path, copy)
    with suppress(PermissionError), open(copy, "rb+") as file:
        os.fsync(file.fileno())


def is_as_saved(path: str, copy: str | None) -> bool:
    """A second name for the same file proves nothing."""
    with suppress(OSError):
        if copy and not os.path.islink(path) and not os.path.samefile(path, copy):
            return filecmp.cmp(path, copy, shallow=False)
    return False


def restore(entries: Mapping[str, Entry | None], copies: Mapping[str, str]) -> None:
    """Needs no free space, and can be begun again after a kill: a copy that is gone is back in its place."""
    for path in sorted(entries, reverse=True):
        wanted, found = entries[path], entry_at(path)
        if found is None or (wanted and wanted.kind == found.kind != "link") or wanted == found:
            continue
        if found.kind != "folder":
            os.unlink(path)
            continue
        shutil.rmtree(os.path.join(path, "__pycache__"), ignore_errors=True)
        if wanted or not os.listdir(path):  # what something else has put there stays
            os.rmdir(path)
    for path in sorted(entries):
        wanted = entries[path]
        if wanted is None or (wanted.kind != "file" and wanted == entry_at(path)):
            continue
        os.makedirs(os.path.dirname(path), exist_ok=True)
        if wanted.kind == "folder":
            os.makedirs(path, exist_ok=True)
            os.chmod(path, wanted.mode)
        elif wanted.kind == "link":
            os.symlink(wanted.mark, path)
        elif os.path.exists(copies[path]):
            _move(copies[path], path)


def _move(copy: str, path: str) -> None:
    try:
        os.replace(copy, path)
    except OSError as error:
        if error.errno != errno.EXDEV:
            raise
        with suppress(FileNotFoundError):
            os.unlink(path)  # it may be a link into an installer's cache
        shutil.copy2(copy, path)


def write_whole(path: str, data: bytes) -> None:
    """An earlier file survives a failed write, and a file that is linked to it is left alone."""
    draft = draft_of(path)
    try:
        with open(draft, "wb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        with suppress(FileNotFoundError):
            shutil.copymode(path, draft)
        os.replace(draft, path)
    finally:
        with suppress(FileNotFoundError):
            os.unlink(draft)


def draft_of(path: str) -> str:
    return f"{path}.libaudit-draft"
