"""Notes what an audit sees of the disk and the variables, so that a later one can tell what has changed."""

import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field

Mark = list[int]
"""An error's number; or a mode, and for what has contents its inode, size, `mtime` and `ctime`."""


@dataclass
class Sightings:
    names: dict[str, Mark] = field(default_factory=dict)
    """What was only looked up, without following a link."""
    contents: dict[str, Mark] = field(default_factory=dict)
    """What was read or listed."""
    variables: list[str] = field(default_factory=list)
    """The names of those that were read."""

    def files_still_hold(self) -> bool:
        names = (_mark(path, is_read=False) == mark for path, mark in self.names.items())
        contents = (_mark(path, is_read=True) == mark for path, mark in self.contents.items())
        return all(contents) and all(names)

    @property
    def last_change(self) -> int:
        """In nanoseconds. No program can set `ctime` back, as it can the time of modification."""
        marks = (*self.names.values(), *self.contents.values())
        return max((mark[-1] for mark in marks if len(mark) > 1), default=0)


_watcher: ContextVar[Sightings | None] = ContextVar("watcher", default=None)


@contextmanager
def watching() -> Iterator[Sightings]:
    token = _watcher.set(sightings := Sightings())
    try:
        yield sightings
    finally:
        _watcher.reset(token)


def note(path: str, is_read: bool) -> None:
    """To be called before the look itself, so that a change in between shows later."""
    if sightings := _watcher.get():
        table = sightings.contents if is_read else sightings.names
        if path not in table:
            table[path] = _mark(path, is_read)


def note_variable(name: str) -> None:
    if (sightings := _watcher.get()) and name not in sightings.variables:
        sightings.variables.append(name)


def _mark(path: str, is_read: bool) -> Mark:
    try:
        status = os.stat(path, follow_symlinks=is_read)
    except (OSError, ValueError) as error:
        return [-(getattr(error, "errno", None) or 0)]
    if not is_read and stat.S_ISDIR(status.st_mode):
        return [status.st_mode]  # only passed through, as /tmp and the home folder are
    return [status.st_mode, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns]
