"""Runs one experiment in a child of the target's interpreter."""

import os
import signal
import subprocess
import sys
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from importlib import resources
from pathlib import Path

_MOST_OUTPUT = 2**22


@dataclass(frozen=True)
class Result:
    output: str
    """What it printed, and the errors that glibc logged, which include those that Python code caught."""
    imported: bool
    """Every import worked."""
    finished: bool
    """So did all that came after them."""
    mapped: frozenset[str]
    """Empty where the platform does not tell."""
    used: frozenset[str]
    """The runtimes that it called."""


def run_child(python: str, steps: Sequence[str], variables: Mapping[str, str], seconds: float) -> Result:
    """`steps` are `kind:value`, as reproducer.py reads them."""
    program = resources.files(__package__).joinpath("reproducer.py").read_text("utf-8")
    with tempfile.TemporaryDirectory(prefix="libaudit-", ignore_cleanup_errors=True) as scratch:
        folder = Path(scratch)
        settings = {
            **variables,
            "PYTHONDONTWRITEBYTECODE": "1",
            "PYTHONUNBUFFERED": "1",
            "NUMBA_CACHE_DIR": scratch,  # by default it is beside the module
            "LD_DEBUG": variables.get("LD_DEBUG", "files"),
            "LD_DEBUG_OUTPUT": str(folder / "loader"),
        }
        with (folder / "output").open("w+b") as output:
            try:
                child = subprocess.Popen(
                    [python, "-c", program, scratch, *steps],
                    env=settings,
                    stdin=subprocess.DEVNULL,
                    stdout=output,
                    stderr=output,
                    start_new_session=True,
                    preexec_fn=None if sys.platform == "win32" else forbid_core_dumps,
                )
            except (OSError, ValueError) as error:
                return Result(str(error), False, False, frozenset(), frozenset())
            _wait(child, seconds)
            output.seek(max(0, output.seek(0, os.SEEK_END) - _MOST_OUTPUT))
            printed = output.read(_MOST_OUTPUT)
        return _result(folder, printed)


def forbid_core_dumps() -> None:
    import resource

    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))


def _wait(child: "subprocess.Popen[bytes]", seconds: float) -> None:
    try:
        with suppress(subprocess.TimeoutExpired):
            child.wait(seconds)
    finally:
        if sys.platform != "win32":
            with suppress(OSError):
                os.killpg(child.pid, signal.SIGKILL)
        child.kill()
        child.wait()


def _result(folder: Path, printed: bytes) -> Result:
    for log in folder.glob("loader.*"):
        with log.open("rb") as lines:
            printed += b"".join(line.partition(b"\t")[2] for line in lines if b": error: " in line)
    written = (folder / "steps").read_bytes() if (folder / "steps").exists() else b""
    steps = [os.fsdecode(step).partition(" ")[::2] for step in written.split(b"\0")]
    kinds = [kind for kind, _ in steps]
    return Result(
        output=printed.decode("utf-8", "surrogateescape"),
        imported="imported" in kinds and "failed" not in kinds[: kinds.index("imported")],
        finished="finished" in kinds and "failed" not in kinds,
        mapped=frozenset(text for kind, text in steps if kind == "mapped"),
        used=frozenset(text for kind, text in steps if kind == "used"),
    )
