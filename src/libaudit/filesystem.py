"""Read-only, cached access to the target's files.

Every path in libaudit is a path on this host. An absolute path that was read from a file (a
search path, a link's target) first goes through `locate`, which moves it under the root.
"""

import codecs
import fnmatch
import os
import stat
from collections.abc import Iterable, Mapping
from typing import BinaryIO

MAX_LINKS = 40
MAX_TEXT_BYTES = 256 * 2**20


class FileSystem:
    def __init__(self, root: str | None = None, kept: Iterable[str] = ()) -> None:
        """`kept` names folders outside the root that stay where they are, such as the environment."""
        self.root = os.path.realpath(root).rstrip(os.sep) if root else ""
        self._kept = tuple(kept)
        self._real: dict[str, str | None] = {}
        self._loops: set[str] = set()
        self._entries: dict[str, dict[str, bool]] = {}
        self.unreadable: dict[str, str] = {}
        """Why each file or folder that the audit wanted could not be read."""

    def locate(self, path: str) -> str:
        if not self.root or not path.startswith("/"):
            return path
        return path if any(is_within(path, folder) for folder in self._kept) else self.root + path

    def real(self, path: str) -> str | None:
        """The path without links, or None when nothing is there."""
        if path in self._real:
            return self._real[path]
        try:
            return self._resolve(path if os.path.isabs(path) else os.path.join(os.getcwd(), path), 0)
        except (_LinkLoop, RecursionError):
            self._loops.add(path)
            self._real[path] = None
            return None

    def is_link_loop(self, path: str) -> bool:
        return self.real(path) is None and path in self._loops

    def _resolve(self, path: str, links: int) -> str | None:
        if path in self._real:
            return self._real[path]
        folder, name = os.path.split(path)
        if folder == path:
            return path
        real = self._resolve(folder, links)
        if real is not None and name == "..":
            real = real if real == self.root else os.path.dirname(real)
        elif real is not None and name not in ("", "."):
            real = self._follow(os.path.join(real, name), links)
        self._real[path] = real
        return real

    def _follow(self, path: str, links: int) -> str | None:
        try:
            if not stat.S_ISLNK(os.lstat(path).st_mode):
                return path
            target = os.readlink(path)
        except (OSError, ValueError):
            return None
        if links == MAX_LINKS:
            raise _LinkLoop
        if self.root and is_within(path, self.root) and target.startswith("/"):
            target = self.root + target
        return self._resolve(os.path.join(os.path.dirname(path), target), links + 1)

    def is_file(self, path: str) -> bool:
        real = self.real(path)
        return real is not None and os.path.isfile(real)

    def is_folder(self, path: str) -> bool:
        real = self.real(path)
        return real is not None and os.path.isdir(real)

    def entries(self, folder: str) -> Mapping[str, bool]:
        """The names in a folder, sorted, each with whether it is a folder itself."""
        if folder not in self._entries:
            self._entries[folder] = self._list(folder)
        return self._entries[folder]

    def _list(self, folder: str) -> dict[str, bool]:
        real = self.real(folder)
        if real is None:
            return {}
        try:
            with os.scandir(real) as listing:
                return dict(
                    sorted(
                        (entry.name, self.is_folder(entry.path) if entry.is_symlink() else entry.is_dir())
                        for entry in listing
                    )
                )
        except NotADirectoryError:
            return {}
        except OSError as error:
            self.unreadable[real] = reason_of(error)
            return {}

    def matching(self, pattern: str) -> list[str]:
        """The paths that fit an absolute glob. What exists is taken literally, brackets and all."""
        folder, parts = pattern, list[str]()
        while self.real(folder) is None and folder != os.path.dirname(folder):
            folder, part = os.path.split(folder)
            parts.insert(0, part)
        paths = [folder]
        for part in parts:
            paths = [
                os.path.join(path, name)
                for path in paths
                for name in fnmatch.filter(self.entries(path), part)
            ]
        return paths

    def read_bytes(self, path: str) -> bytes | None:
        """The file's content. None when it is absent, or unreadable, which is then recorded."""
        real = self.real(path)
        if real is None:
            return None
        try:
            with open_regular(real) as file:
                if os.fstat(file.fileno()).st_size > MAX_TEXT_BYTES:
                    raise OSError(f"larger than {MAX_TEXT_BYTES // 2**20} MiB")
                return file.read()
        except OSError as error:
            self.unreadable[real] = reason_of(error)
            return None

    def read_text(self, path: str) -> str | None:
        data = self.read_bytes(path)
        return None if data is None else decode_text(data)


class _LinkLoop(Exception):
    pass


def open_regular(path: str) -> BinaryIO:
    """Open for reading, refusing the FIFOs and devices on which a read would hang."""
    if not stat.S_ISREG(os.stat(path).st_mode):
        raise OSError("not a regular file")
    return open(path, "rb")


def decode_text(data: bytes) -> str:
    """Text as editors and shells save it: any byte order mark, UTF-16, any line ending."""
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        text = data.decode("utf-16", "replace")
    elif data[1:4:2] == b"\0\0" or data[0:4:2] == b"\0\0":
        text = data.decode("utf-16-be" if data[0] == 0 else "utf-16-le", "replace")
    else:
        text = data.removeprefix(codecs.BOM_UTF8).decode("utf-8", "surrogateescape")
    return text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text


def reason_of(error: OSError) -> str:
    text = error.strerror or str(error)
    return text[:1].lower() + text[1:]


def is_within(path: str, folder: str) -> bool:
    return path == folder or path.startswith(folder.rstrip(os.sep) + os.sep)
