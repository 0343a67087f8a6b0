"""The options that several commands share."""

from collections.abc import Sequence
from enum import StrEnum
from typing import Annotated

import typer

from libaudit.errors import UsageError


class Format(StrEnum):
    TEXT = "text"
    JSON = "json"
    SARIF = "sarif"
    GITHUB = "github"
    MARKDOWN = "markdown"
    HTML = "html"


class PlainFormat(StrEnum):
    TEXT = "text"
    JSON = "json"


class Threshold(StrEnum):
    ERROR = "error"
    WARNING = "warning"
    NOTE = "note"
    NEVER = "never"


class Colour(StrEnum):
    AUTO = "auto"
    ALWAYS = "always"
    NEVER = "never"


def rule_ids(incomplete: str) -> list[str]:
    """For shell completion."""
    from libaudit.rules.registry import catalogue

    return [name for name in catalogue() if name.startswith(incomplete)]


TARGET_HELP = (
    "A lock or requirements file, venv, conda prefix, interpreter, folder of packages, library or image "
    "archive (IMAGE!/path picks an environment in it), and any wheels to audit as if installed. "
    "A script, notebook or console script, "
    "alone or after an environment, is audited as it would run. "
    "Default: $VIRTUAL_ENV, $CONDA_PREFIX, ./.venv, then the python on PATH."
)
Targets = Annotated[list[str] | None, typer.Argument(metavar="TARGET", help=TARGET_HELP)]
Imports = Annotated[
    list[str] | None,
    typer.Option(
        "--import",
        metavar="A,B",
        help="Audit only the process that imports these modules or libraries, in this order.",
    ),
]
Variables = Annotated[
    list[str] | None,
    typer.Option(
        "--env",
        metavar="NAME=VALUE",
        help="Set a variable for the audited process; NAME= unsets it. Repeatable.",
    ),
]
Root = Annotated[
    str | None,
    typer.Option(
        "--root",
        metavar="DIR",
        help="Take the system's libraries from this folder or image; TARGET may be a path inside it.",
    ),
]
Glibc = Annotated[
    str | None,
    typer.Option(
        "--glibc",
        metavar="VERSION",
        help="Audit for this glibc, such as 2.28, with this machine's other libraries. See --system.",
    ),
]
System = Annotated[
    str | None,
    typer.Option(
        "--system",
        metavar="NAME",
        help="Audit for this system's glibc, libstdc++ and base libraries: manylinux_2_28, debian:12...",
    ),
]
CudaDriver = Annotated[
    str | None,
    typer.Option("--cuda-driver", metavar="VERSION", help="Audit for this NVIDIA driver, such as 535.104."),
]
CudaArch = Annotated[
    str | None, typer.Option("--cuda-arch", metavar="sm_XX", help="Audit for this GPU, such as sm_86.")
]
_LOCKS = "Lock and requirements files"
Platforms = Annotated[
    list[str] | None,
    typer.Option(
        "--platform",
        metavar="NAME",
        rich_help_panel=_LOCKS,
        help="Audit for linux-x86_64, macos-aarch64, windows-x86_64... Repeatable. Default: this machine's.",
    ),
]
Python = Annotated[
    str | None,
    typer.Option(
        "--python", metavar="VERSION", rich_help_panel=_LOCKS, help="Such as 3.12. Default: the project's."
    ),
]
Extras = Annotated[
    list[str] | None,
    typer.Option("--extra", metavar="NAME", rich_help_panel=_LOCKS, help="Include this extra. Repeatable."),
]
Groups = Annotated[
    list[str] | None,
    typer.Option(
        "--group",
        metavar="NAME",
        rich_help_panel=_LOCKS,
        help="Include this dependency group, or take this pixi environment. Repeatable.",
    ),
]
NoDefaultGroups = Annotated[
    bool,
    typer.Option(
        "--no-default-groups", rich_help_panel=_LOCKS, help="Leave out dev and other default groups."
    ),
]
With = Annotated[
    list[str] | None,
    typer.Option(
        "--with", metavar="REQUIREMENT", help="Fetch this, and audit as if it were installed. Repeatable."
    ),
]
Offline = Annotated[bool, typer.Option("--offline", help="Fetch packages only from the caches.")]
NoCache = Annotated[bool, typer.Option("--no-cache", help="Neither read nor write any cache.")]
OutputFormat = Annotated[Format, typer.Option("--format", case_sensitive=False, help="The report's format.")]
PlainOutputFormat = Annotated[
    PlainFormat, typer.Option("--format", case_sensitive=False, help="The output's format.")
]
Output = Annotated[
    str | None,
    typer.Option(
        "--output", "-o", metavar="FILE", help="Write to this file. {host} and {rank} are filled in."
    ),
]
FailOn = Annotated[
    Threshold | None,
    typer.Option(
        "--fail-on",
        case_sensitive=False,
        help="Exit with 1 on a finding of this severity or worse. Default: error.",
    ),
]
Strict = Annotated[
    bool | None,
    typer.Option(
        "--strict/--no-strict", help="Also exit with 1 on a gap: a load that libaudit could not work out."
    ),
]
Ignore = Annotated[
    list[str] | None,
    typer.Option(
        "--ignore",
        metavar="RULE",
        autocompletion=rule_ids,
        help="Do not count this rule's findings. Repeatable.",
    ),
]
Baseline = Annotated[
    str | None, typer.Option("--baseline", metavar="FILE", help="Do not count the findings in this file.")
]
Config = Annotated[
    str | None,
    typer.Option(
        "--config",
        metavar="FILE",
        help="Read settings from this file, not from the nearest libaudit.toml or pyproject.toml.",
    ),
]
Notes = Annotated[
    bool, typer.Option("--notes", "-v", help="Show notes and accepted findings, not only their count.")
]
Colouring = Annotated[Colour, typer.Option("--color", case_sensitive=False, help="When to use colour.")]


def parse_variables(settings: Sequence[str] | None) -> dict[str, str | None]:
    variables = {}
    for setting in settings or ():
        name, equals, value = setting.partition("=")
        if not equals or not name.isidentifier():
            raise UsageError(f"--env takes NAME=VALUE, not {setting!r}")
        variables[name] = value or None
    return variables
