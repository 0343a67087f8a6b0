"""`libaudit scan`."""

import os
import sys
from dataclasses import replace
from typing import TYPE_CHECKING, Annotated

import typer

from libaudit.cli import options
from libaudit.cli.gate import Gate
from libaudit.cli.options import Colour, Format
from libaudit.cli.output import progress_line, say, write_file
from libaudit.errors import UsageError

if TYPE_CHECKING:
    from libaudit.results import Report

WriteBaseline = Annotated[
    str | None,
    typer.Option(
        "--write-baseline", metavar="FILE", help="Accept today's findings: write them to this file."
    ),
]
Also = Annotated[
    list[str] | None,
    typer.Option("--also", metavar="FORMAT=FILE", help="Also write the report in this format. Repeatable."),
]
Modules = Annotated[
    list[str] | None,
    typer.Option(
        "--module",
        "-m",
        metavar="NAME",
        help="Audit the application that `python -m NAME` starts; NAME:FUNCTION calls that. Repeatable.",
    ),
]
Confirm = Annotated[
    bool,
    typer.Option("--confirm", help="Try each finding and its fix for real. This executes the target's code."),
]
Execute = Annotated[
    bool,
    typer.Option(
        "--execute",
        help="Also make each required import, and each contending pair, for real. Implies --confirm. "
        "This executes the target's code.",
    ),
]
ConfirmTimeout = Annotated[
    float,
    typer.Option("--confirm-timeout", metavar="SECONDS", help="The time limit for each real import."),
]


def scan(
    targets: options.Targets = None,
    imports: options.Imports = None,
    modules: Modules = None,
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
    output_format: options.OutputFormat = Format.TEXT,
    output: options.Output = None,
    also: Also = None,
    fail_on: options.FailOn = None,
    strict: options.Strict = None,
    ignore: options.Ignore = None,
    baseline: options.Baseline = None,
    write_baseline: WriteBaseline = None,
    config: options.Config = None,
    confirm: Confirm = False,
    execute: Execute = False,
    confirm_timeout: ConfirmTimeout = 60,
    notes: options.Notes = False,
    colour: options.Colouring = Colour.AUTO,
) -> None:
    """Audit an environment. Nothing in it is run, unless you give --confirm or --execute.

    Exit status: 0 clean, 1 findings at or above --fail-on or gaps under --strict, 2 no audit was possible.
    """
    from libaudit import api
    from libaudit.process.entry import Entry
    from libaudit.targets.selection import parse_selection

    if not targets:
        _refuse_the_hooks_own_venv()
    if not 0 < confirm_timeout <= 86_400:
        raise UsageError(f"--confirm-timeout takes seconds, above 0 and up to 86400, not {confirm_timeout:g}")
    selection = parse_selection(
        platforms, python, extras, groups, not no_default_groups, additions, offline, no_cache
    )
    gate = Gate(
        output_format,
        output,
        also=also,
        fail_on=fail_on,
        strict=strict,
        ignore=ignore,
        baseline=baseline,
        config=config,
        notes=notes,
        colour=colour,
        use_baseline=write_baseline is None,
    )
    with progress_line() as progress:
        variables = options.parse_variables(env)
        asked = api.options_for(
            gate.policy, imports or (), variables, root, glibc, cuda_driver, cuda_arch, progress, system
        )
        asked = replace(asked, entries=[Entry(name, is_module=True) for name in modules or ()])
        asked = replace(asked, selection=selection, may_recall=True, with_inventory=gate.needs_inventory)
        report = api.scan_with(
            targets, asked, gate.policy, confirm_timeout if confirm or execute else None, execute
        )
    if write_baseline is not None:
        report = _accept_all(report, write_baseline)
    raise typer.Exit(gate.publish(report))


def _accept_all(report: "Report", path: str) -> "Report":
    from libaudit.policy.baseline import Baseline
    from libaudit.policy.policy import with_baseline
    from libaudit.wording import counted, printable

    baseline = Baseline.of(path, report.findings)
    write_file(path, baseline.text())
    say(f"wrote {counted(len(baseline.entries), 'finding')} to {printable(path)}")
    return with_baseline(replace(report, strict=False), baseline, is_whole=True)


def _refuse_the_hooks_own_venv() -> None:
    """pre-commit activates the venv that it made for libaudit, which would always pass."""
    is_active = os.path.realpath(os.environ.get("VIRTUAL_ENV", "/")) == os.path.realpath(sys.prefix)
    if is_active and any(name.startswith(".install_state_v") for name in os.listdir(sys.prefix)):
        raise UsageError("name what to audit in the hook's args, such as args: [.venv] or args: [uv.lock]")
