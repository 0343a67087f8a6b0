"""Standard output, report files and the progress line."""

import os
import shutil
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING

from libaudit.cli.options import Colour
from libaudit.errors import LibauditError
from libaudit.filesystem import reason_of
from libaudit.wording import printable

if TYPE_CHECKING:
    from libaudit.reports.terminal import Screen


def screen_for(colour: Colour, output: str | None) -> "Screen":
    from libaudit.reports.terminal import Screen

    on_terminal = output is None and sys.stdout is not None and sys.stdout.isatty()
    forced = output is None and bool(os.environ.get("FORCE_COLOR"))
    wanted = not os.environ.get("NO_COLOR") and (forced or (on_terminal and os.environ.get("TERM") != "dumb"))
    return Screen(
        width=min(shutil.get_terminal_size().columns, 120) if on_terminal else 100,
        colour=wanted if colour is Colour.AUTO else colour is Colour.ALWAYS,
        unicode=output is not None or "utf" in (getattr(sys.stdout, "encoding", None) or "").lower(),
    )


def deliver(text: str, output: str | None) -> None:
    if output is not None and output != "-":
        write_file(output, text)
        return
    if sys.stdout is None:
        raise LibauditError("cannot write the report: standard output is closed")
    try:
        sys.stdout.buffer.write(text.encode(sys.stdout.encoding or "utf-8", "backslashreplace"))
        sys.stdout.flush()
    except OSError as error:
        # Python flushes once more as it exits, which must not fail again.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        if not isinstance(error, BrokenPipeError):
            raise LibauditError(f"cannot write the report: {reason_of(error)}") from error


def write_file(path: str, text: str) -> None:
    """Whole or not at all: an earlier file survives a failed write."""
    data = text.encode("utf-8", "backslashreplace")
    real = os.path.realpath(path)
    in_place = os.path.exists(path) and not os.path.isfile(path)  # /dev/stdout, a pipe
    draft = path if in_place else f"{real}.{os.getpid()}.tmp"
    try:
        with open(draft, "wb") as file:
            file.write(data)
        if not in_place:
            os.replace(draft, real)
    except OSError as error:
        raise LibauditError(f"cannot write {path}: {reason_of(error)}") from error
    finally:
        if not in_place:
            with suppress(OSError):
                os.unlink(draft)


@contextmanager
def progress_line() -> Iterator[Callable[[str], None] | None]:
    """A spinner on standard error, when that is a terminal."""
    if sys.stderr is None or not sys.stderr.isatty():
        yield None
        return
    from rich.console import Console
    from rich.text import Text

    with Console(stderr=True).status("", spinner="line") as status:
        yield lambda step: status.update(Text(printable(step)))
