"""`libaudit explain`."""

from dataclasses import replace
from typing import Annotated

import typer

from libaudit.cli import options
from libaudit.cli.options import Colour, PlainFormat
from libaudit.cli.output import deliver, progress_line, screen_for


def explain(
    what: Annotated[
        str,
        typer.Argument(
            metavar="WHAT",
            help="A file name, soname, path, module, distribution, symbol or rule id; "
            "blas, openmp or mpi; or a word such as RPATH.",
        ),
    ],
    targets: options.Targets = None,
    imports: options.Imports = None,
    env: options.Variables = None,
    root: options.Root = None,
    system: options.System = None,
    glibc: options.Glibc = None,
    cuda_driver: options.CudaDriver = None,
    cuda_arch: options.CudaArch = None,
    platforms: options.Platforms = None,
    python: options.Python = None,
    extras: options.Extras = None,
    groups: options.Groups = None,
    no_default_groups: options.NoDefaultGroups = False,
    additions: options.With = None,
    offline: options.Offline = False,
    no_cache: options.NoCache = False,
    output_format: options.PlainOutputFormat = PlainFormat.TEXT,
    output: options.Output = None,
    fail_on: options.FailOn = None,
    config: options.Config = None,
    show_all: Annotated[
        bool, typer.Option("--all", help="Show glibc's own libraries in the tree too.")
    ] = False,
    colour: options.Colouring = Colour.AUTO,
) -> None:
    """Show what something is, who loads it, what it needs and its findings. Nothing is run."""
    from libaudit import api
    from libaudit.policy.policy import load_policy
    from libaudit.targets.selection import parse_selection

    policy = load_policy(config, fail_on=fail_on)
    selection = parse_selection(
        platforms, python, extras, groups, not no_default_groups, additions, offline, no_cache
    )
    with progress_line() as progress:
        variables = options.parse_variables(env)
        asked = api.options_for(
            policy, imports or (), variables, root, glibc, cuda_driver, cuda_arch, progress, system
        )
        explanation = api.explain_with(
            what, targets, replace(asked, selection=selection, may_recall=True), policy
        )
    if output_format is PlainFormat.JSON:
        from libaudit.reports.json_report import dumps, explanation_document

        text = dumps(explanation_document(explanation))
    else:
        from libaudit.reports.text_explanation import render_explanation

        text = render_explanation(explanation, screen_for(colour, output), show_all)
    deliver(text, output)
    raise typer.Exit(int(explanation.report.fails()))
