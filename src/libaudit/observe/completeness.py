"""Finds where glibc's record of a run is lost or cut short."""

import os
import re
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from glob import glob
from pathlib import Path

from libaudit.observe.records import Trace, is_interpreter, unrecorded
from libaudit.results import Gap
from libaudit.wording import listed

_SHELL = re.compile(r"-?(sh|dash|ash|bash|ksh|zsh|t?csh|fish|busybox)")
_LOADER_GAVE_UP = 127
_SHARE_OF_TIME = 0.01


class Lookout:
    """Looks among a program's descendants for a Python that was started without the loader's log."""

    def __init__(self, folder: str) -> None:
        self._folder = folder
        self._sightings: Counter[tuple[int, str]] = Counter()
        self._next = 0.0
        self.program = 0

    def look(self, program: int) -> None:
        self.program, start = program, time.monotonic()
        if start < self._next:
            return
        pending = [program]
        for pid in pending:
            with suppress(OSError):
                for listing in glob(f"/proc/{pid}/task/*/children"):
                    pending += map(int, Path(listing).read_text().split())
                name = os.readlink(f"/proc/{pid}/exe")
                if is_interpreter(name) and not self._is_logged(pid):
                    self._sightings[pid, name] += 1
        self._next = start + min(1, (time.monotonic() - start) / _SHARE_OF_TIME)

    def _is_logged(self, pid: int) -> bool:
        """A program that sets its title overwrites its variables, but still has the log open."""
        if b"LD_DEBUG_OUTPUT=" in Path(f"/proc/{pid}/environ").read_bytes():
            return True
        if os.path.exists(os.path.join(self._folder, f"loader.{pid}")):
            return True
        return any(os.readlink(path).startswith(self._folder) for path in glob(f"/proc/{pid}/fd/*"))

    def gaps(self, traces: Sequence[Trace], status: int) -> Iterator[Gap]:
        # One sighting may have fallen in the middle of an `exec`.
        if unlogged := [name for (_, name), count in self._sightings.items() if count > 1]:
            yield unrecorded(f"{listed(unlogged)} was started without LD_DEBUG, and so was not recorded")
        if _is_cut(self._folder):
            yield unrecorded(
                f"the record is cut short: there was no room for it in {os.path.dirname(self._folder)}"
            )
        elif names := [os.path.basename(trace.start.name) for trace in self._unfinished(traces, status)]:
            yield unrecorded(
                f"the record of {listed(names)} stops before its end, as when a program clears the variables "
                "for the next one, closes the log or calls _exit"
            )

    def _unfinished(self, traces: Sequence[Trace], status: int) -> Iterator[Trace]:
        """Shells, workers and helpers that are killed often end without their destructors."""
        only_shells = all(_SHELL.fullmatch(os.path.basename(trace.start.name)) for trace in traces)
        for pid, trace in {trace.pid: trace for trace in traces}.items():
            name = os.path.basename(trace.start.name)
            if trace.finished or trace.forked_from or not trace.start.worked:
                continue
            if is_interpreter(name):
                is_suspect = pid == self.program and status >= 0 and status != _LOADER_GAVE_UP
            else:
                is_wrapper = name == "env" or (pid == self.program and not _SHELL.fullmatch(name))
                ended_itself = status >= 0 and not (status == _LOADER_GAVE_UP and trace.last_undefined)
                is_suspect = only_shells or (ended_itself and is_wrapper)
            if is_suspect:
                yield trace


def _is_cut(folder: str) -> bool:
    """A disk that is full now, or was so in the middle of a line."""
    try:
        for log in Path(folder).glob("loader.*"):
            with log.open("rb") as file:
                if file.seek(0, os.SEEK_END) and os.pread(file.fileno(), 1, file.tell() - 1) != b"\n":
                    return True
        Path(folder, "probe").write_bytes(b".")
    except OSError:
        return True
    return False
