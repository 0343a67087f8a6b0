"""Runs experiments in children of the target's interpreter, several at once."""

import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from importlib import resources
from pathlib import Path
from typing import NamedTuple

from libaudit.observe import glibc_log
from libaudit.observe.janitor import Scratch
from libaudit.observe.records import Trace

_MOST_OUTPUT = 2**22
_MOST_AT_ONCE = 8
_POLL_SECONDS = 0.01


@dataclass(frozen=True)
class Job:
    steps: Sequence[str]
    """`kind:value`, as reproducer.py reads them."""
    variables: Mapping[str, str]
    wants_trace: bool = False
    """Even if it works."""


class Raised(NamedTuple):
    summary: str
    traceback: str
    """With every exception that led to it."""


@dataclass(frozen=True)
class Result:
    output: str
    """What it printed, and the errors that glibc logged, which include those that Python code caught."""
    imported: bool = False
    """Every import worked."""
    finished: bool = False
    """So did all that came after them."""
    mapped: frozenset[str] = frozenset()
    """Empty where the platform does not tell."""
    used: frozenset[str] = frozenset()
    """The runtimes that it called."""
    status: int | None = None
    """Negative for a signal. None when it ran out of time, or never started."""
    begun: int = 0
    """How many of the imports it came to."""
    printed: str = ""
    """Since it began the last of those."""
    raised: Raised | None = None
    extension: str | None = None
    """The extension module whose own start-up code failed."""
    trace: Trace | None = None


class Runner:
    def __init__(self, python: str, seconds: float, scratch: Scratch) -> None:
        """`seconds` limits each import of a child."""
        self._command = [
            python,
            "-c",
            resources.files(__package__).joinpath("reproducer.py").read_text("utf-8"),
        ]
        self.seconds = seconds
        self._scratch = scratch

    def run(self, jobs: Sequence[Job]) -> Iterator[tuple[int, Result]]:
        """Each job's position and result, as they finish."""
        waiting, running = list(enumerate(jobs))[::-1], dict[int, _Child]()
        try:
            while waiting or running:
                while waiting and len(running) < _at_once():
                    position, job = waiting.pop()
                    try:
                        running[position] = _Child(self._command, job, self._scratch)
                    except (OSError, ValueError) as error:
                        yield position, Result(str(error))
                time.sleep(_POLL_SECONDS)
                for position in [p for p, child in running.items() if child.is_over(self.seconds)]:
                    yield position, running.pop(position).result()
        finally:
            for child in running.values():
                child.stop()


def _at_once() -> int:
    cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
    return max(2, min(cores, _MOST_AT_ONCE))


def forbid_core_dumps() -> None:
    import resource

    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))


class _Child:
    def __init__(self, command: Sequence[str], job: Job, scratch: Scratch) -> None:
        self._job, self._scratch = job, scratch
        self._folder = folder = Path(tempfile.mkdtemp(dir=scratch.folder))
        settings = {
            **job.variables,
            "PYTHONDONTWRITEBYTECODE": "1",
            "PYTHONUNBUFFERED": "1",
            "NUMBA_CACHE_DIR": str(folder),  # by default it is beside the module
            "LD_DEBUG": job.variables.get("LD_DEBUG", "files"),
            "LD_DEBUG_OUTPUT": str(folder / "loader"),
        }

        def prepare() -> None:
            scratch.watch(os.getpid())
            forbid_core_dumps()

        with (folder / "output").open("ab") as output:
            self._process = subprocess.Popen(
                [*command, str(folder), *job.steps],
                env=settings,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,
                preexec_fn=None if sys.platform == "win32" else prepare,
            )
        if sys.platform == "win32":
            scratch.watch(self._process.pid)
        self._begun, self._since = 0, time.monotonic()

    def is_over(self, seconds: float) -> bool:
        with suppress(OSError):
            if (begun := (self._folder / "begun").stat().st_size) > self._begun:
                self._begun, self._since = begun, time.monotonic()
        return self._process.poll() is not None or time.monotonic() - self._since > seconds

    def stop(self) -> None:
        if sys.platform != "win32":
            with suppress(OSError):
                os.killpg(self._process.pid, signal.SIGKILL)
        self._process.kill()
        self._process.wait()
        self._scratch.release(self._process.pid)

    def result(self) -> Result:
        status = self._process.poll()
        self.stop()
        try:
            return self._read(status)
        except OSError as error:
            return Result(str(error))
        finally:
            shutil.rmtree(self._folder, ignore_errors=True)

    def _read(self, status: int | None) -> Result:
        folder = self._folder
        written = (folder / "steps").read_bytes() if (folder / "steps").exists() else b""
        steps = [step.decode("utf-8", "surrogateescape").partition(" ")[::2] for step in written.split(b"\0")]
        kinds, last = [kind for kind, _ in steps], dict(steps)
        with (folder / "output").open("rb") as file:
            start = file.seek(max(0, file.seek(0, os.SEEK_END) - _MOST_OUTPUT))
            output = file.read(_MOST_OUTPUT)
        printed = output[max(0, int(last.get("importing") or 0) - start) :]
        said = output.decode("utf-8", "surrogateescape")
        for log in folder.glob("loader.*"):
            with log.open(encoding="utf-8", errors="surrogateescape") as lines:
                said += glibc_log.errors_in(lines)
        finished = "finished" in kinds and "failed" not in kinds
        is_traced = "strict" in kinds and (self._job.wants_trace or not finished)
        return Result(
            output=said,
            imported="imported" in kinds and "failed" not in kinds[: kinds.index("imported")],
            finished=finished,
            mapped=frozenset(text for kind, text in steps if kind == "mapped"),
            used=frozenset(text for kind, text in steps if kind == "used"),
            status=status,
            begun=kinds.count("importing"),
            printed=printed.decode("utf-8", "backslashreplace"),
            raised=Raised(last["raised"], last.get("traceback", "")) if "raised" in last else None,
            extension=last.get("inside") or None,
            trace=self._trace() if is_traced else None,
        )

    def _trace(self) -> Trace | None:
        pid = self._process.pid
        with (
            suppress(FileNotFoundError),
            (self._folder / f"loader.{pid}").open(errors="surrogateescape") as log,
        ):
            return next((trace for trace in reversed(glibc_log.read_log(log, pid)) if trace.pid == pid), None)
        return None
