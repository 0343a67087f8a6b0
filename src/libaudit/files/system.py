"""Read-only, cached access to the target's files.

Every path in libaudit is a path on this host. An absolute path that was read from a file (a
search path, a link's target) first goes through `locate`, which moves it under the root.

Wheels and images are an overlay: their names, folders and links exist only in memory, and the
content of each file lies in a scratch folder. So only this module may hand a path to the system.
"""

import fnmatch
import os
import stat
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from operator import attrgetter
from typing import Literal

from libaudit.files.absences import Absences
from libaudit.files.contents import OnDisk
from libaudit.files.sightings import note
from libaudit.files.text import decode_source, decode_text

MAX_LINKS = 40
_READ_WITHOUT_WAITING = os.O_RDONLY | getattr(os, "O_NONBLOCK", 0) | getattr(os, "O_BINARY", 0)
MAX_TEXT_BYTES = 256 * 2**20


@dataclass(frozen=True, slots=True)
class Symlink:
    target: str


Node = OnDisk | Symlink | Literal["folder", "gone"]


@dataclass(slots=True)
class Listing:
    """What the overlay says of one folder."""

    on_disk: bool
    nodes: dict[str, Node] = field(default_factory=dict)


class FileSystem:
    def __init__(
        self,
        root: str | None = None,
        kept: Iterable[str] = (),
        overlay: dict[str, Listing] | None = None,
        working_folder: str | None = None,
    ) -> None:
        """`kept` names folders outside the root that stay where they are, such as the environment."""
        self.overlay = overlay or {}
        """By real folder. When it is not empty, the target is not on disk and cannot be run."""
        self.root = root if root in self.overlay else os.path.realpath(root).rstrip(os.sep) if root else ""
        self.working_folder = working_folder or self.root or os.getcwd()
        self._kept = tuple(kept)
        self._real: dict[str, str | None] = {}
        self._loops: set[str] = set()
        self._absences = Absences()
        self._entries: dict[str, dict[str, bool]] = {}
        self._without_links: dict[str, Mapping[str, bool]] = {}
        """By real folder, the listings whose entries need no look of their own to be resolved."""
        self._spellings: dict[str, dict[str, str]] = {}
        self.unreadable: dict[str, str] = {}
        """Why each file or folder that the audit wanted could not be read."""

    def fork(self) -> "FileSystem":
        """The same files, with nothing remembered and an overlay of its own."""
        overlay = {path: Listing(old.on_disk, dict(old.nodes)) for path, old in self.overlay.items()}
        return FileSystem(self.root, self._kept, overlay, self.working_folder)

    def forget(self) -> None:
        """For whoever changes the overlay."""
        self._real.clear()
        self._loops.clear()
        self._absences = Absences()
        self._entries.clear()
        self._without_links.clear()
        self._spellings.clear()

    def locate(self, path: str) -> str:
        if not self.root or not path.startswith("/"):
            return path
        return path if any(is_within(path, folder) for folder in self._kept) else self.root + path

    def real(self, path: str) -> str | None:
        """The path without links, or None when nothing is there."""
        if path in self._real:
            return self._real[path]
        folder, _, name = path.rpartition(os.sep)
        if name in self._without_links.get(folder, ()):
            return path
        try:
            return self._resolve(os.path.join(self.working_folder, path), 0)
        except (_LinkLoop, RecursionError):
            self._loops.add(path)
            self._real[path] = None
            return None

    def is_link_loop(self, path: str) -> bool:
        return self.real(path) is None and path in self._loops

    def _resolve(self, path: str, links: int) -> str | None:
        if path in self._loops:
            raise _LinkLoop
        if path in self._real:
            return self._real[path]
        folder, name = os.path.split(path)
        if folder == path or path == self.root:
            return path.replace("/", os.sep)
        real = self._resolve(folder, links)
        if real is not None and name in ("", ".", "..") and not self.is_folder(real):
            real = None
        elif real is not None and name == "..":
            real = real if real == self.root else os.path.dirname(real)
        elif real is not None and name not in ("", "."):
            real = self._follow(os.path.join(real, name), links)
        self._real[path] = real
        if real is not None:
            self._real[real] = real
        return real

    def _follow(self, path: str, links: int) -> str | None:
        node = self._node(path)
        if not isinstance(node, Symlink):
            return None if node == "gone" else path
        if links == MAX_LINKS:
            raise _LinkLoop
        target = node.target
        if self.root and target.startswith("/"):
            if is_within(path, self.root):
                target = self.root + target
            elif any(is_within(path, folder) for folder in self._kept):
                target = self.locate(target)
        return self._resolve(os.path.join(os.path.dirname(path), target), links + 1)

    def _node(self, path: str) -> Node | None:
        """What is at a path whose folder is real. None for a file or folder on disk."""
        if self.overlay:
            folder, name = os.path.split(path)
            listing = self.overlay.get(folder)
            if listing and (name in listing.nodes or not listing.on_disk):
                return listing.nodes.get(name, "gone")
        if self._absences.is_absent(path):
            return "gone"
        note(path, is_read=False)
        try:
            return Symlink(os.readlink(path)) if stat.S_ISLNK(os.lstat(path).st_mode) else None
        except PermissionError as error:
            self.unreadable[os.path.dirname(path)] = reason_of(error)
            return "gone"
        except (OSError, ValueError):
            self._absences.add(path)
            return "gone"

    def is_link(self, path: str) -> bool:
        folder = self.real(os.path.dirname(path))
        return folder is not None and isinstance(
            self._node(os.path.join(folder, os.path.basename(path))), Symlink
        )

    def contents(self, real: str) -> OnDisk:
        """Where the bytes are of a file that `real` has named."""
        folder, name = os.path.split(real) if self.overlay else ("", "")
        node = self.overlay[folder].nodes.get(name) if folder in self.overlay else None
        return node if isinstance(node, OnDisk) else OnDisk(real)

    def is_file(self, path: str) -> bool:
        real = self.real(path)
        return real is not None and os.path.isfile(self.contents(real).path)

    def is_folder(self, path: str) -> bool:
        real = self.real(path)
        if real is None or self.contents(real).path != real:
            return False
        return real in self.overlay or os.path.isdir(real)

    def entry_in_any_case(self, folder: str, name: str) -> str | None:
        """The path of the folder's entry of this name, as Windows and macOS would find it."""
        if name in self.entries(folder):
            return os.path.join(folder, name)
        if folder not in self._spellings:
            self._spellings[folder] = {entry.lower(): entry for entry in reversed(list(self.entries(folder)))}
        entry = self._spellings[folder].get(name.lower())
        return entry and os.path.join(folder, entry)

    def in_any_case(self, path: str) -> str:
        """The path, spelled as on disk as far as it exists."""
        missing: list[str] = []
        while os.path.isabs(path) and self.real(path) is None and path != os.path.dirname(path):
            path, name = os.path.split(path)
            missing.append(name)
        for name in reversed(missing):
            path = self.entry_in_any_case(path, name) or os.path.join(path, name)
        return path

    def entries(self, folder: str) -> Mapping[str, bool]:
        """The names in a folder, sorted, each with whether it is a folder itself."""
        if folder not in self._entries:
            self._entries[folder] = self._list(folder)
        return self._entries[folder]

    def _list(self, folder: str) -> dict[str, bool]:
        real = self.real(folder)
        if real is None or self.contents(real).path != real:
            return {}
        listing = self.overlay.get(real)
        if listing is None:
            return self._list_on_disk(real)
        names = self._list_on_disk(real) if listing.on_disk else {}
        for name, node in listing.nodes.items():
            if node == "gone":
                names.pop(name, None)
            else:
                is_link = isinstance(node, Symlink)
                names[name] = self.is_folder(os.path.join(real, name)) if is_link else node == "folder"
        return dict(sorted(names.items()))

    def _list_on_disk(self, real: str) -> dict[str, bool]:
        note(real, is_read=True)
        try:
            with os.scandir(real) as listing:
                entries = sorted(listing, key=attrgetter("name"))
            names = dict.fromkeys(map(attrgetter("name"), entries), False)
            others = [entry for entry in entries if not entry.is_file(follow_symlinks=False)]
            if not self.overlay and not any(e.is_symlink() for e in others) and os.access(real, os.X_OK):
                self._without_links[real] = names
            for entry in others:
                if entry.is_symlink():
                    names[entry.name] = self.is_folder(entry.path)
                elif entry.is_dir():
                    names[entry.name] = True
                    if not self.overlay:
                        self._real[entry.path] = entry.path
            return names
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
            with self.contents(real).open() as file:
                if os.fstat(file.fileno()).st_size > MAX_TEXT_BYTES:
                    raise OSError(f"larger than {MAX_TEXT_BYTES // 2**20} MiB")
                return file.read()
        except OSError as error:
            self.unreadable[real] = reason_of(error)
            return None

    def read_start(self, path: str, size: int) -> bytes:
        """A quick look: whatever goes wrong is left for a full read to report."""
        real = self.real(path) if self.root or self.overlay else path
        note(real or "", is_read=True)
        try:
            descriptor = os.open(self.contents(real or "").path, _READ_WITHOUT_WAITING)
        except (OSError, ValueError):
            return b""
        try:
            return os.read(descriptor, size) if stat.S_ISREG(os.fstat(descriptor).st_mode) else b""
        except OSError:
            return b""
        finally:
            os.close(descriptor)

    def read_source(self, path: str) -> str:
        """Python's. Empty where it cannot be read or decoded."""
        return decode_source(self.read_bytes(path) or b"") or ""

    def read_text(self, path: str) -> str | None:
        data = self.read_bytes(path)
        try:
            return None if data is None else decode_text(data)
        except UnicodeError as error:
            self.unreadable[self.real(path) or path] = str(error)
            return None


class _LinkLoop(Exception):
    pass


def reason_of(error: OSError) -> str:
    text = error.strerror or str(error)
    return text[:1].lower() + text[1:]


def is_within(path: str, folder: str) -> bool:
    return path == folder or path.startswith(folder.rstrip(os.sep) + os.sep)
