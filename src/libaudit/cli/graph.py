"""`libaudit graph`."""

from dataclasses import replace
from enum import StrEnum
from typing import Annotated

import typer

from libaudit.cli import options
from libaudit.cli.output import deliver, progress_line, say, say_gaps


class GraphFormat(StrEnum):
    DOT = "dot"
    MERMAID = "mermaid"
    JSON = "json"


def graph(
    targets: options.Targets = None,
    imports: options.Imports = None,
    env: options.Variables = None,
    root: options.Root = None,
    platforms: options.Platforms = None,
    python: options.Python = None,
    extras: options.Extras = None,
    groups: options.Groups = None,
    no_default_groups: options.NoDefaultGroups = False,
    additions: options.With = None,
    offline: options.Offline = False,
    no_cache: options.NoCache = False,
    whole: Annotated[
        bool, typer.Option("--all", help="Draw every library, not only the packages and shared runtimes.")
    ] = False,
    output_format: Annotated[
        GraphFormat, typer.Option("--format", case_sensitive=False, help="The graph's format.")
    ] = GraphFormat.DOT,
    output: options.Output = None,
    config: options.Config = None,
) -> None:
    """Draw the packages and the runtimes that they share. Nothing is run."""
    from libaudit import api
    from libaudit.policy.policy import load_policy
    from libaudit.queries.graph import every_library, shared_runtimes
    from libaudit.reports import graphs
    from libaudit.targets.selection import parse_selection

    policy = load_policy(config, use_baseline=False)
    selection = parse_selection(
        platforms, python, extras, groups, not no_default_groups, additions, offline, no_cache
    )
    with progress_line() as progress:
        asked = api.options_for(policy, imports or (), options.parse_variables(env), root, progress=progress)
        report = api.scan_with(targets, replace(asked, selection=selection), policy)
    say_gaps(report)
    drawn = every_library(report) if whole else shared_runtimes(report)
    if not drawn.nodes and not whole:
        say(
            "the graph is empty: no packages share a runtime, and no library is in an error or a warning. "
            "Other libraries, Python's own included, are left out; --all draws them"
        )
    render = {"dot": graphs.render_dot, "mermaid": graphs.render_mermaid, "json": graphs.render_json}
    deliver(render[output_format](drawn), output)
