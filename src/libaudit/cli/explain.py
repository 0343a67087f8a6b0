"""`libaudit explain`."""

from typing import Annotated

import typer

from libaudit import api
from libaudit.cli import options
from libaudit.cli.options import Colour, Format, Threshold
from libaudit.cli.output import deliver, progress_line, screen_for


def explain(
    what: Annotated[
        str,
        typer.Argument(
            metavar="WHAT", help="A file name, soname, path, module, distribution, symbol or rule id."
        ),
    ],
    target: Annotated[str | None, typer.Argument(metavar="[TARGET]", help=options.TARGET_HELP)] = None,
    imports: options.Imports = None,
    env: options.Variables = None,
    root: options.Root = None,
    glibc: options.Glibc = None,
    cuda_driver: options.CudaDriver = None,
    cuda_arch: options.CudaArch = None,
    output_format: options.OutputFormat = Format.TEXT,
    output: options.Output = None,
    fail_on: options.FailOn = Threshold.ERROR,
    colour: options.Colouring = Colour.AUTO,
) -> None:
    """Show what something is, who loads it, what it needs and its findings. Nothing is run."""
    with progress_line() as progress:
        explanation = api.explain(
            what,
            target,
            imports=imports or (),
            env=options.parse_variables(env),
            root=root,
            glibc=glibc,
            cuda_driver=cuda_driver,
            cuda_arch=cuda_arch,
            progress=progress,
        )
    if output_format is Format.JSON:
        from libaudit.reports.json_report import dumps, explanation_document

        text = dumps(explanation_document(explanation))
    else:
        from libaudit.reports.text_explanation import render_explanation

        text = render_explanation(explanation, screen_for(colour, output))
    deliver(text, output)
    raise typer.Exit(fail_on.status_of(explanation.report))
