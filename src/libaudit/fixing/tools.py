"""Runs the programs that change a target."""

import os
import subprocess
import sys
from collections.abc import Sequence

from libaudit.fetching.base import Fetcher, FetchError
from libaudit.files.system import reason_of

# These would have uv change another environment, or leave the lock as it is.
_OVERRULED = ("UV_SYSTEM_PYTHON", "UV_PYTHON", "UV_LOCKED", "UV_FROZEN", "UV_PROJECT", "UV_LINK_MODE")


def uv_command(arguments: Sequence[str], fetcher: Fetcher) -> list[str]:
    from uv import find_uv_bin

    options = [*["--offline"] * fetcher.offline, *["--no-cache"] * fetcher.no_cache]
    return [find_uv_bin(), "--quiet", "--color=never", *options, *arguments]


def run_tool(command: Sequence[str], fetcher: Fetcher, lock: int | None = None) -> None:
    """Never through a shell. Raises FetchError with the program's last words."""
    name = os.path.basename(command[0])
    try:
        done = subprocess.run(
            command,
            cwd=fetcher.project,
            env={variable: value for variable, value in os.environ.items() if variable not in _OVERRULED},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
            errors="replace",
            pass_fds=() if lock is None or sys.platform == "win32" else (lock,),
        )
    except OSError as error:
        raise FetchError(f"cannot run {name}: {reason_of(error)}") from error
    if done.returncode:
        raise FetchError(f"{name}: {' '.join(done.stdout.split())[-800:] or f'status {done.returncode}'}")
