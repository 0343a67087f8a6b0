"""Reads what glibc's loader writes under LD_DEBUG.

Each program has a file named after its pid. A forked child writes to its parent's file, under its own pid.
"""

import os
import re
from collections.abc import Iterable

from libaudit.observe.records import Load, Trace

CATEGORIES = "files,libs,reloc,scopes"
"""`libs` names the file that was chosen; `reloc` shows lazy binding; `scopes`, global and deep binding."""

_LINE = re.compile(r"(\d+):\t(?!.*\d:\t) *(.*)")  # the last tag: a forked child can break into a line
_FILE = re.compile(r"file=(.*?) \[(\d+)\];  (needed by|dynamically loaded by|generating|destroying) ?(.*)")
_UNDEFINED = re.compile(r"(.*): error: symbol lookup error: undefined symbol: ([^\s,]+)")
_RANGE = re.compile(r"base: (0x\w+) +size: (0x\w+)")
# From 3.15 on, Python asks each extension module for this before PyInit, and most have none.
_PROBE = re.compile(r": undefined symbol: PyModExportU?_")


def errors_in(lines: Iterable[str]) -> str:
    return "".join(
        line.partition("\t")[2] for line in lines if ": error: " in line and not _PROBE.search(line)
    )


def read_log(lines: Iterable[str], owner: int) -> list[Trace]:
    traces: list[Trace] = []
    readers: dict[int, _Reader] = {}
    for line in lines:
        match = _LINE.search(line)
        if match and match[2] and not _PROBE.search(line):
            pid = int(match[1])
            if pid not in readers:
                parent = readers[owner].trace if owner in readers else None
                readers[pid] = _Reader(pid, traces, parent)
            readers[pid].read(match[2])
    for trace in traces:
        if trace.forked_from:
            _settle_inheritance(trace)
    return [trace for trace in traces if not trace.forked_from or len(trace.loads) > trace.inherited]


class _Reader:
    def __init__(self, pid: int, traces: list[Trace], parent: Trace | None) -> None:
        self._pid = pid
        self._traces = traces
        self.trace: Trace | None = None
        self._pending: Load | None = None
        """The load that has not yet come to its constructors."""
        self._tried = ""
        if parent:
            self._begin(
                Trace(
                    pid,
                    parent.start,
                    [*parent.loads],
                    parent,
                    len(parent.loads),
                    search_path=parent.search_path,
                )
            )

    def _begin(self, trace: Trace) -> None:
        self.trace = trace
        self._traces.append(trace)

    def read(self, text: str) -> None:
        load = self._pending
        if text.startswith("file="):
            match = _FILE.match(text)
            # Other namespaces (dlmopen) meet nothing here, and a relocation dependency loads nothing.
            if match and match[2] == "0" and not text.endswith("(relocation dependency)"):
                self._file(match[1], match[3], match[4].removesuffix(" [0]"))
        elif self.trace is None:
            return
        elif text.startswith("trying file="):
            self._tried = text.removeprefix("trying file=")
        elif text.startswith("search path=") and text.endswith("\t\t(LD_LIBRARY_PATH)"):
            folders = text.removeprefix("search path=").partition("\t")[0].split(":")
            self.trace.search_path = self.trace.search_path or folders
        elif not (load and load.mapped) and (lookup := _UNDEFINED.match(text)):
            self.trace.last_undefined = lookup[1], lookup[2]
        elif text.startswith(("object=", "calling fini: ")):
            path = re.sub(r"^(object=|calling fini: )| \[\d+\]$", "", text)
            self.trace.seen.add(path)
            self.trace.finished |= text.startswith("calling fini: ") and path in ("", self.trace.start.name)
        elif text.startswith("add ") and text.endswith(" [0] to global scope"):
            path = text.removeprefix("add ").removesuffix(" [0] to global scope")
            self.trace.loads.append(Load(path, worked=True, promotes=True))
        elif load:
            self._progress(load, text)

    def _progress(self, load: Load, text: str) -> None:
        if text.startswith(("calling init: ", "opening file=", "initialize program: ")):
            load.worked = bool(load.mapped) or text.startswith("opening file=")
            self._pending = None
        elif text.startswith("relocation processing: "):
            load.lazy |= text.endswith(" (lazy)")
            load.unmet = None
        elif text.startswith("scope 0: "):
            load.deep |= bool(load.root) and f"{text} ".startswith(f"scope 0: {load.root} ")
        elif text.startswith("dynamic: ") and (place := _RANGE.search(text)):
            load.addresses.append(range(int(place[1], 16), int(place[1], 16) + int(place[2], 16)))
        elif ": error: " in text and load.mapped and load.error is None:
            load.error = re.sub(r": error: [\w ]+: (.*) \(\w+\)$", r": \1", text)
            load.unmet = None

    def _file(self, name: str, event: str, other: str) -> None:
        load = self._pending
        if event == "needed by":
            if load is None or (other != load.name and other not in load.mapped.values()):
                load = self._pending = Load(other)
                self._begin(Trace(self._pid, load))
            load.unmet, self._tried = (name, other), name
        elif self.trace is None:
            return
        elif event == "dynamically loaded by":
            self._pending, self._tried = Load(name, other), name
            self.trace.loads.append(self._pending)
        elif event == "generating" and load:
            load.mapped[name], load.unmet = self._tried, None
        elif event == "destroying":
            own = self.trace.loads[self.trace.inherited :]
            if holder := next((each for each in reversed(own) if name in each.mapped.values()), None):
                holder.unmapped.add(name)
            if holder is load:
                self._pending = None


def _settle_inheritance(child: Trace) -> None:
    """Drops what the parent must have loaded after the fork, and counts what it must have loaded before."""
    inherited, own = child.loads[: child.inherited], child.loads[child.inherited :]
    paths = {path for load in own for path in load.mapped.values()}
    taken = [place for load in own for place in load.addresses]
    errors = " ".join(load.error or "" for load in own)

    def came_later(load: Load) -> bool:
        clash = any(a.start < b.stop and b.start < a.stop for a in load.addresses for b in taken)
        return load.worked and not load.unmapped and (clash or not paths.isdisjoint(load.mapped.values()))

    def was_there(load: Load) -> bool:
        files = load.mapped.values() if load.worked else ()
        return any(path in child.seen or f"{path}:" in errors for path in files)

    kept = next((index for index, load in enumerate(inherited) if came_later(load)), len(inherited))
    child.loads, child.inherited = [*inherited[:kept], *own], kept
    child.surely_inherited = max((i + 1 for i in range(kept) if was_there(inherited[i])), default=0)


def read_folder(folder: str) -> list[Trace]:
    """In the order in which the processes started, unless pids have wrapped around."""
    traces = []
    logs = filter(None, map(re.compile(r"loader\.(\d+)").fullmatch, os.listdir(folder)))
    for pid, name in sorted((int(log[1]), log[0]) for log in logs):
        with open(os.path.join(folder, name), errors="surrogateescape") as lines:
            traces += read_log(lines, pid)
    return traces
