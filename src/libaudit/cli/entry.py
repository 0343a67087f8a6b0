"""The command line's entry point, and the one place where errors become an exit status."""

import errno
import gc
import os
import signal
import sys
from typing import NoReturn

from libaudit.errors import LibauditError

CANNOT_AUDIT = 2
INTERRUPTED = 130
_ENDING_SIGNALS = ("SIGTERM", "SIGHUP")


def main() -> None:
    # Unwinding removes half-written reports and scratch folders, which dying on the spot would not.
    for number in (getattr(signal, name) for name in _ENDING_SIGNALS if hasattr(signal, name)):
        if signal.getsignal(number) is not signal.SIG_IGN:
            signal.signal(number, lambda number, frame: sys.exit(128 + number))
    gc.disable()  # nearly all that a command builds lives until it ends
    try:
        _run()
    except KeyboardInterrupt:
        sys.exit(INTERRUPTED)
    except Exception as error:
        _fail(error)
    finally:
        gc.freeze()  # spares the collection at exit


def _run() -> None:
    import typer

    from libaudit.cli.app import app

    try:
        app(prog_name="libaudit")
    except SystemExit as ending:
        # typer turns these two into status 1, which here means findings.
        cause = ending.__context__
        if isinstance(cause, BrokenPipeError):
            sys.exit(0)
        if isinstance(cause, typer.Abort):
            raise cause.__context__ or cause from None
        raise


def _fail(error: Exception) -> NoReturn:
    import traceback

    from libaudit.cli.output import discard, say
    from libaudit.files.system import reason_of
    from libaudit.version import __version__
    from libaudit.wording import printable

    if isinstance(error, LibauditError):
        say(printable(str(error)))
    elif isinstance(error, MemoryError):
        say("out of memory")
    elif isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EPIPE):
        say(f"cannot write: {reason_of(error)}")
    else:
        trace = traceback.format_exc() if os.environ.get("LIBAUDIT_TRACEBACK") else ""
        say(
            f"internal error: {printable(repr(error))}\n{trace}"
            f"This is a bug in libaudit {__version__}. Please report it, with the output of the same "
            "command run with LIBAUDIT_TRACEBACK=1."
        )
    for stream in filter(None, (sys.stdout, sys.stderr)):
        try:
            stream.flush()
        except OSError:
            discard(stream)
    sys.exit(CANNOT_AUDIT)
