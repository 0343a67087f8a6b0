"""`libaudit fix`."""

from collections.abc import Callable
from dataclasses import replace
from typing import Annotated

import typer

from libaudit.cli import options
from libaudit.cli.options import Colour, PlainFormat
from libaudit.cli.output import deliver, output_path, progress_line, say, screen_for
from libaudit.errors import UsageError

Target = Annotated[
    str | None,
    typer.Argument(
        metavar="TARGET",
        help="A venv, conda prefix, project folder, or lock or requirements file. Default: as for scan.",
    ),
]
Apply = Annotated[
    bool,
    typer.Option(
        "--apply",
        help="Make the changes, check them by real imports, and roll back if anything got worse. "
        "This executes the target's code.",
    ),
]
Execute = Annotated[
    bool,
    typer.Option(
        "--execute",
        help="Also fix the errors that only real imports show, by really importing each candidate. "
        "This executes the code of the target and of the releases that are tried.",
    ),
]
Undo = Annotated[
    bool, typer.Option("--undo", help="Restore the state before the last --apply. Needs no network.")
]
Budget = Annotated[int, typer.Option("--budget", metavar="N", min=1, help="The most candidates to simulate.")]
ProjectFolder = Annotated[
    str | None,
    typer.Option(
        "--project",
        metavar="DIR",
        help="Also edit the requirements of this project. Default: the folder that the environment is in.",
    ),
]
NoProject = Annotated[
    bool, typer.Option("--no-project", help="Leave the project's files and pins out of it.")
]


def fix(
    target: Target = None,
    apply: Apply = False,
    undo: Undo = False,
    execute: Execute = False,
    budget: Budget = 60,
    project: ProjectFolder = None,
    no_project: NoProject = False,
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
    offline: options.Offline = False,
    no_cache: options.NoCache = False,
    ignore: options.Ignore = None,
    baseline: options.Baseline = None,
    config: options.Config = None,
    output_format: options.PlainOutputFormat = PlainFormat.TEXT,
    output: options.Output = None,
    colour: options.Colouring = Colour.AUTO,
) -> None:
    """Plan the smallest change that removes the errors and warnings. Only --apply changes anything.

    Exit status: 0 nothing is left to do, 1 a plan is to be applied or an error remains, 2 it failed.
    """
    from libaudit import api
    from libaudit.policy.policy import load_policy
    from libaudit.reports.json_report import dumps
    from libaudit.reports.plans import plan_document, render_plan
    from libaudit.targets.selection import parse_selection

    if (apply and undo) or (project is not None and no_project):
        raise UsageError(
            f"give {'--apply or --undo' if apply and undo else '--project or --no-project'}, not both"
        )
    output_path(output)
    variables = options.parse_variables(env)
    if undo:
        _undo(target, variables, output_format, output)
        return
    selection = parse_selection(
        platforms, python, extras, groups, not no_default_groups, (), offline, no_cache
    )
    policy = load_policy(config, baseline, ignore or ())
    with progress_line() as progress:
        asked = api.options_for(
            policy,
            imports or (),
            variables,
            root,
            glibc,
            cuda_driver,
            cuda_arch,
            progress or _into_a_log(),
            system,
        )
        asked = replace(asked, selection=selection)
        plan, applied = api.fix_with(target, asked, policy, budget, project, not no_project, apply, execute)
    if output_format is PlainFormat.JSON:
        deliver(dumps(plan_document(plan, applied)), output)
    else:
        deliver(render_plan(plan, applied, screen_for(colour, output)), output)
    is_open = bool(applied.rolled_back or applied.still_failing) if applied else bool(plan.steps)
    raise typer.Exit(int(is_open or plan.leaves_errors))


def _undo(
    target: str | None, variables: dict[str, str | None], form: PlainFormat, output: str | None
) -> None:
    from libaudit.audit.options import Options
    from libaudit.fixing.places import undo
    from libaudit.reports.json_report import SCHEMA_VERSION, dumps
    from libaudit.wording import printable

    steps = undo(target, Options(overrides=variables).variables())
    if form is PlainFormat.JSON:
        deliver(dumps({"schema": SCHEMA_VERSION, "undone": steps}), output)
    else:
        deliver("".join(f"undone: {printable(step)}\n" for step in steps), output)


def _into_a_log() -> Callable[[str], None]:
    """Without a terminal: a line now and then, since a search can take minutes."""
    import time

    from libaudit.wording import printable

    last = time.monotonic()

    def progress(step: str) -> None:
        nonlocal last
        if time.monotonic() - last > 10:
            last = time.monotonic()
            say(printable(step))

    return progress
