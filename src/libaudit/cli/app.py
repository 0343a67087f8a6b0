"""The commands. Their modules import only typer until one is called, which keeps `--help` quick."""

from typing import Annotated

import typer

from libaudit.cli.clear_cache import clear_cache
from libaudit.cli.diff import diff
from libaudit.cli.explain import explain
from libaudit.cli.fix import fix
from libaudit.cli.graph import graph
from libaudit.cli.rules import rules
from libaudit.cli.run import run
from libaudit.cli.scan import scan
from libaudit.cli.triage import triage
from libaudit.version import __version__

app = typer.Typer(
    name="libaudit",
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for command in (scan, fix, explain, rules, graph, diff, triage):
    app.command()(command)
# Whatever follows the program's name is the program's.
app.command(context_settings={"allow_interspersed_args": False})(run)
app.command()(clear_cache)


def _print_version(wanted: bool) -> None:
    if wanted:
        typer.echo(f"libaudit {__version__}")
        raise typer.Exit


@app.callback()
def _main_options(
    context: typer.Context,
    version: Annotated[
        bool,
        typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version and exit."),
    ] = False,
) -> None:
    """Predict native library conflicts in a Python environment, without running it."""
    from libaudit.hosts.python.text.read_ahead import reading_ahead

    context.with_resource(reading_ahead())
