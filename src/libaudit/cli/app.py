"""The command line's entry point, and the one place where errors become an exit status."""

import importlib.util
import os
import sys
import traceback
from typing import Annotated

import typer

from libaudit.cli.explain import explain
from libaudit.cli.rules import rules
from libaudit.cli.scan import scan
from libaudit.errors import LibauditError
from libaudit.version import __version__
from libaudit.wording import printable

CANNOT_AUDIT = 2
INTERRUPTED = 130

app = typer.Typer(
    name="libaudit",
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for command in (scan, explain, rules):
    app.command()(command)
for name in ("graph", "diff", "run", "triage"):
    if importlib.util.find_spec(f"libaudit.cli.{name}"):
        importlib.import_module(f"libaudit.cli.{name}").register(app)


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"libaudit {__version__}")
        raise typer.Exit


@app.callback()
def _main_options(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version and exit."),
    ] = False,
) -> None:
    """Predict native library conflicts in a Python environment, without running it."""


def main() -> None:
    try:
        app(prog_name="libaudit")
    except LibauditError as error:
        _fail(printable(str(error)))
    except KeyboardInterrupt:
        sys.exit(INTERRUPTED)
    except Exception as error:
        if os.environ.get("LIBAUDIT_TRACEBACK"):
            traceback.print_exc()
        _fail(
            f"internal error: {printable(repr(error))}\n"
            "This is a bug in libaudit. Please report it, with the output of the same command "
            "run with LIBAUDIT_TRACEBACK=1."
        )


def _fail(message: str) -> None:
    print(f"libaudit: {message}", file=sys.stderr)
    sys.exit(CANNOT_AUDIT)
