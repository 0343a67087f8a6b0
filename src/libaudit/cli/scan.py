"""`libaudit scan`."""

from typing import Annotated

import typer

from libaudit import api
from libaudit.cli import options
from libaudit.cli.options import Colour, Format, Threshold
from libaudit.cli.output import deliver, progress_line, screen_for


def scan(
    targets: Annotated[
        list[str] | None, typer.Argument(metavar="[TARGET]...", help=options.TARGET_HELP)
    ] = None,
    imports: options.Imports = None,
    env: options.Variables = None,
    root: options.Root = None,
    glibc: options.Glibc = None,
    cuda_driver: options.CudaDriver = None,
    cuda_arch: options.CudaArch = None,
    output_format: options.OutputFormat = Format.TEXT,
    output: options.Output = None,
    fail_on: options.FailOn = Threshold.ERROR,
    notes: Annotated[
        bool, typer.Option("--notes", "-v", help="Show the notes, not only their count.")
    ] = False,
    colour: options.Colouring = Colour.AUTO,
) -> None:
    """Audit an environment. Nothing in it is run or changed.

    Exit status: 0 clean, 1 findings at or above --fail-on, 2 the audit could not be done.
    """
    with progress_line() as progress:
        report = api.scan(
            targets,
            imports=imports or (),
            env=options.parse_variables(env),
            root=root,
            glibc=glibc,
            cuda_driver=cuda_driver,
            cuda_arch=cuda_arch,
            progress=progress,
        )
    if output_format is Format.JSON:
        from libaudit.reports.json_report import dumps, report_document

        text = dumps(report_document(report))
    else:
        from libaudit.reports.text_report import render_report

        text = render_report(report, screen_for(colour, output), notes or fail_on is Threshold.NOTE)
    deliver(text, output)
    raise typer.Exit(fail_on.status_of(report))
