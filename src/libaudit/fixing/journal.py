"""The record from which a fix is undone. It is complete before anything changes.

.libaudit/fix-N/saved/K       the file that was at the K-th path
.libaudit/fix-N/journal.json  the state before; without it, nothing has changed
.libaudit/fix-N/after.json    the state after; without it, the fix or its undoing was cut off
.libaudit/fix-N/undoing.json  what after.json is called once an undo has begun
"""

import json
import os
import re
import shutil
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from libaudit.errors import TargetError
from libaudit.files.system import is_within
from libaudit.fixing import snapshots
from libaudit.fixing.snapshots import Entry, entry_at, is_cache, paths_under
from libaudit.wording import listed

VERSION = 1
FOLDER = ".libaudit"
_RECORD = re.compile(r".*\.(dist-info|egg-info)|.*-[^-]+-[^-]+\.json")
_LISTS = ("trees", "documents", "shelves", "other_records")
_INSTALLER_NOTES = (".dist-info/REQUESTED", ".dist-info/RECORD")
"""`uv sync` rewrites them to say who asked for a package, and leaves the package as it is."""
_INSTALLER_DRAFT = re.compile(r"\.tmp[A-Za-z0-9]{6}")


@dataclass
class Footprint:
    """All that a fix may touch, as real paths."""

    paths: set[str] = field(default_factory=set)
    trees: set[str] = field(default_factory=set)
    """With whatever is, or comes to be, below them."""
    overwritten: set[str] = field(default_factory=set)
    """Those that an installer may write into, and not replace."""
    documents: set[str] = field(default_factory=set)
    """Text files that are edited. Only these may lie outside the journal's base."""
    shelves: set[str] = field(default_factory=set)
    """The folders that hold the records of installed packages."""


@dataclass(frozen=True)
class Journal:
    base: str
    folder: str
    steps: Sequence[str]
    before: Mapping[str, Entry | None]
    trees: Sequence[str]
    documents: Sequence[str]
    shelves: Sequence[str]
    other_records: Sequence[str]
    """Of the packages that the fix leaves alone."""

    @property
    def is_finished(self) -> bool:
        return os.path.exists(self._after)

    @property
    def _after(self) -> str:
        return os.path.join(self.folder, "after.json")

    @property
    def _copies(self) -> dict[str, str]:
        return {path: os.path.join(self.folder, "saved", str(n)) for n, path in enumerate(self.before)}

    def finish(self) -> None:
        """Keeps only what differs, so that the rest may change without standing in the way of an undo."""
        copies, after = self._copies, {}
        for path in {*self.before, *paths_under(self.trees)}:
            old, new = self.before.get(path), entry_at(path, path in self.documents)
            # Two builds of a file may agree in size and time.
            is_replaced = old and new and new.kind == "file" and path not in self.documents
            if old != new or (is_replaced and not os.path.samefile(copies[path], path)):
                after[path] = new
        _write(self._after, {"version": VERSION, "entries": _relative_keys(after, self.base)})

    def undo(self) -> None:
        """Raises TargetError, and changes nothing, where that would destroy a later change."""
        after = self._read_after() if self.is_finished else None
        if later := self._later_changes(after):
            names = listed(os.path.relpath(path, self.base) for path in later)
            raise TargetError(
                f"the fix cannot be undone, because {names} changed after it; "
                f"take that back first, or delete {self.folder} to keep things as they are"
            )
        self.roll_back(after)

    def roll_back(self, after: Mapping[str, Entry | None] | None = None) -> None:
        paths = {*self.before, *paths_under(self.trees), *self._installer_drafts()}
        if after is not None:
            paths = {*after, *filter(is_cache, paths)}
        undoing = os.path.join(self.folder, "undoing.json")
        if self.is_finished:
            os.replace(self._after, undoing)  # a rename needs no free space
        elif os.path.exists(undoing):
            paths = {*self._read_after(undoing), *filter(is_cache, paths)}
        snapshots.restore({path: self.before.get(path) for path in paths}, self._copies)
        os.unlink(os.path.join(self.folder, "journal.json"))
        tidy(self.base)

    def _read_after(self, path: str | None = None) -> dict[str, Entry | None]:
        document = _read(path or self._after)
        try:
            return self._checked(_entries(document["entries"], self.base))
        except (KeyError, TypeError, ValueError, AttributeError) as error:
            raise _damaged(path or self._after, error) from error

    def _checked(self, entries: dict[str, Entry | None]) -> dict[str, Entry | None]:
        allowed = {*self.documents, *map(snapshots.draft_of, self.documents)}
        for path in (*entries, *self.trees):
            if path not in allowed and (path == self.base or not is_within(path, self.base)):
                raise ValueError(f"{path} is not in {self.base}")
        return entries

    def _later_changes(self, after: Mapping[str, Entry | None] | None) -> list[str]:
        later = set(self.other_records) ^ (_records_in(self.shelves) - self.before.keys())
        if after is not None:
            copies = self._copies
            ours = (path for path in after if not path.endswith(_INSTALLER_NOTES))
            changed = (path for path in ours if after[path] != entry_at(path, path in self.documents))
            # pixi writes conda-meta/history back as it was, at its next run.
            later |= {path for path in changed if not snapshots.is_as_saved(path, copies.get(path))}
            made = (tree for tree in self.trees if self.before.get(tree) is None)
            later |= {path for path in paths_under(made) if path not in after}
        return sorted((path for path in later if not is_cache(path)), key=lambda path: (len(path), path))

    def _installer_drafts(self) -> list[str]:
        """uv writes a file under another name first, and a kill leaves that behind."""
        folders = {os.path.dirname(path) for path in self.before if is_within(path, self.base)}
        return [
            os.path.join(folder, name)
            for folder in filter(os.path.isdir, folders)
            for name in filter(_INSTALLER_DRAFT.fullmatch, os.listdir(folder))
        ]


def begin(base: str, footprint: Footprint, steps: Sequence[str]) -> Journal:
    """Saves the footprint. Only the holder of the lock calls this."""
    tidy(base)
    documents = sorted(footprint.documents)
    paths = {*footprint.paths, *footprint.trees, *footprint.overwritten, *paths_under(footprint.trees)}
    paths = {path for path in paths if is_within(path, base) and path != base}
    paths |= {*documents, *map(snapshots.draft_of, documents)}
    paths |= {folder for path in {*map(os.path.dirname, paths)} for folder in _folders_down_to(base, path)}
    before = {path: entry_at(path, path in documents) for path in sorted(paths)}
    folder = os.path.join(base, FOLDER, f"fix-{max(_numbers(base), default=0) + 1}")
    shelves = sorted(footprint.shelves)
    others = sorted(_records_in(shelves) - paths)
    journal = Journal(base, folder, steps, before, sorted(footprint.trees), documents, shelves, others)
    try:
        os.makedirs(os.path.join(folder, "saved"))
        snapshots.write_whole(os.path.join(base, FOLDER, ".gitignore"), b"*\n")
        for path, copy in journal._copies.items():
            if (entry := before[path]) and entry.kind == "file":
                snapshots.save(path, copy, path in footprint.overwritten or path in footprint.documents)
        lists = {name: getattr(journal, name) for name in _LISTS}
        document = {name: [os.path.relpath(path, base) for path in lists[name]] for name in lists}
        head = {"version": VERSION, "steps": steps, "entries": _relative_keys(before, base)}
        _write(os.path.join(folder, "journal.json"), head | document)
    except BaseException:
        tidy(base)
        raise
    return journal


def latest(base: str) -> Journal | None:
    for number in sorted(_numbers(base), reverse=True):
        folder = os.path.join(base, FOLDER, f"fix-{number}")
        if os.path.exists(path := os.path.join(folder, "journal.json")):
            document = _read(path)
            try:
                lists = {name: [_absolute(item, base) for item in document[name]] for name in _LISTS}
                steps, before = list(map(str, document["steps"])), _entries(document["entries"], base)
                journal = Journal(base, folder, steps, before, **lists)
                journal._checked(before)
            except (KeyError, TypeError, ValueError, AttributeError) as error:
                raise _damaged(path, error) from error
            return journal
    return None


def refuse_unfinished(base: str) -> None:
    if (journal := latest(base)) and not journal.is_finished:
        raise TargetError(
            f"a fix of {base} is under way, or was cut off; `libaudit fix --undo` takes it back"
        )


def tidy(base: str) -> None:
    """Removes the folders that have no journal yet, or none any more."""
    for number in _numbers(base):
        folder = os.path.join(base, FOLDER, f"fix-{number}")
        if not os.path.exists(os.path.join(folder, "journal.json")):
            shutil.rmtree(folder, ignore_errors=True)
    ignore = os.path.join(base, FOLDER, ".gitignore")
    if not _numbers(base):
        for path in (ignore, snapshots.draft_of(ignore)):
            with suppress(OSError):
                os.unlink(path)
        with suppress(OSError):
            os.rmdir(os.path.join(base, FOLDER))


def _numbers(base: str) -> list[int]:
    folder = os.path.join(base, FOLDER)
    matches = (re.fullmatch(r"fix-([1-9]\d*)", name) for name in _names_in(folder))
    return [int(match[1]) for match in matches if match]


def _names_in(folder: str) -> list[str]:
    return os.listdir(folder) if os.path.isdir(folder) else []


def _records_in(shelves: Iterable[str]) -> set[str]:
    return {os.path.join(s, name) for s in shelves for name in filter(_RECORD.fullmatch, _names_in(s))}


def _folders_down_to(base: str, folder: str) -> Iterable[str]:
    while folder != base and is_within(folder, base):
        yield folder
        folder = os.path.dirname(folder)


def _relative_keys(entries: Mapping[str, Entry | None], base: str) -> dict[str, Entry | None]:
    """So that the environment may move."""
    return {os.path.relpath(path, base): entry for path, entry in entries.items()}


def _absolute(path: str, base: str) -> str:
    return os.path.normpath(os.path.join(base, _valid_path(path)))


def _valid_path(path: str) -> str:
    if b"\0" in os.fsencode(path):
        raise ValueError(f"{path!r} is no path")
    return path


def _entries(stored: Mapping[str, Any], base: str) -> dict[str, Entry | None]:
    return {_absolute(path, base): _entry(entry) for path, entry in stored.items()}


def _entry(stored: object) -> Entry | None:
    """Checked now, since an undo that stopped at it would be half done."""
    match stored:
        case None:
            return None
        case ["file" | "folder" | "link" as kind, int(mode), str(mark)] if 0 <= mode <= 0o7777 and (
            mark or kind == "folder"
        ):
            return Entry(kind, mode, _valid_path(mark))
    raise ValueError(f"{stored!r} is no file, folder or link")


def _write(path: str, document: Mapping[str, object]) -> None:
    snapshots.write_whole(path, json.dumps(document).encode())


def _read(path: str) -> dict[str, Any]:
    try:
        with open(path, "rb") as file:
            document: dict[str, Any] = json.load(file)
        version = document["version"]
    except (OSError, ValueError, KeyError, TypeError, RecursionError) as error:
        raise _damaged(path, error) from error
    if version != VERSION:
        raise TargetError(f"{path} has format {version}, and this libaudit knows {VERSION}; upgrade libaudit")
    return document


def _damaged(path: str, error: Exception) -> TargetError:
    return TargetError(
        f"the journal {path} cannot be read ({type(error).__name__}: {error}); "
        f"delete {os.path.dirname(path)} to keep things as they are"
    )
