"""`libaudit diff`."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING, Annotated

import typer

from libaudit.cli import options
from libaudit.cli.options import Colour, PlainFormat
from libaudit.cli.output import deliver, progress_line, say, say_gaps, screen_for
from libaudit.errors import LibauditError, UsageError

if TYPE_CHECKING:
    from libaudit.audit.options import Options
    from libaudit.policy.policy import Policy
    from libaudit.queries.snapshots import Snapshot
    from libaudit.results import Report, Unreadable


def diff(
    sources: Annotated[
        list[str],
        typer.Argument(
            metavar="SOURCE", help="Environments, lock files, or reports saved by scan --format json."
        ),
    ],
    imports: options.Imports = None,
    env: options.Variables = None,
    root: options.Root = None,
    platforms: options.Platforms = None,
    python: options.Python = None,
    extras: options.Extras = None,
    dependency_groups: options.Groups = None,
    no_default_groups: options.NoDefaultGroups = False,
    offline: options.Offline = False,
    no_cache: options.NoCache = False,
    output_format: options.PlainOutputFormat = PlainFormat.TEXT,
    output: options.Output = None,
    config: options.Config = None,
    colour: options.Colouring = Colour.AUTO,
) -> None:
    """Show what differs between environments, locks or saved reports. Nothing is run.

    Those that are alike are grouped. Exit status: 0 all the same, 1 some differ, 2 one could not be read.
    """
    from libaudit.queries.diff import group_alike
    from libaudit.reports import differences
    from libaudit.targets.selection import Selection, parse_selection
    from libaudit.wording import printable

    if len(sources) < 2:
        raise UsageError("diff needs at least two environments or saved reports")
    selection = parse_selection(
        platforms, python, extras, dependency_groups, not no_default_groups, (), offline, no_cache
    )
    failures: list[Unreadable] = []
    with progress_line() as progress:

        def settings(target: str) -> tuple["Options", "Policy"]:
            from libaudit import api
            from libaudit.policy.policy import load_policy

            policy, variables = load_policy(config, use_baseline=False), options.parse_variables(env)
            asked = api.options_for(policy, imports or (), variables, root, progress=progress)
            # An environment beside a lock has made its choices.
            chooses = _is_lock(target) or not any(map(_is_lock, sources))
            return replace(asked, selection=selection if chooses else Selection(no_cache=no_cache)), policy

        def scan(target: str) -> "Report":
            from libaudit import api

            report = api.scan_with(target, *settings(target))
            say_gaps(report)
            return report

        groups = group_alike(_snapshots(sources, scan, failures))
        for number, group in enumerate(groups[1:], 1):
            if _is_lock(before := groups[0].members[0]) and _is_lock(after := group.members[0]):
                from libaudit.queries.causes import narrowed

                groups[number] = replace(
                    group, difference=narrowed(group.difference, before, after, settings(after)[0])
                )
    # One node's broken report must not hide what the others show.
    if len(sources) - len(failures) > 1:
        if output_format is PlainFormat.JSON:
            deliver(differences.render_json(groups, failures), output)
        else:
            deliver(differences.render_text(groups, screen_for(colour, output)), output)
    for reason in dict.fromkeys(failure.reason for failure in failures):
        say(printable(reason))
    raise typer.Exit(2 if failures else int(len(groups) > 1))


def _snapshots(
    sources: Sequence[str], scan: Callable[[str], "Report"], failures: list["Unreadable"]
) -> Iterator[tuple[str, "Snapshot"]]:
    from libaudit.policy.documents import parse_versioned, read_named
    from libaudit.queries.snapshots import content_key, snapshot_of
    from libaudit.reports.json_report import SCHEMA_VERSION, report_document
    from libaudit.results import Unreadable

    # Most nodes are alike, and one of each kind is enough to parse.
    parsed: dict[bytes, Snapshot] = {}
    distinct: dict[Snapshot, Snapshot] = {}
    for source in sources:
        try:
            if not _is_saved_report(source):
                yield source, snapshot_of(report_document(scan(source)), source)
                continue
            data = read_named(source, "report")
            key = content_key(data)
            if key not in parsed:
                snapshot = snapshot_of(
                    parse_versioned(data, source, "report", "schema", SCHEMA_VERSION), source
                )
                parsed[key] = distinct.setdefault(snapshot, snapshot)
            yield source, parsed[key]
        except LibauditError as error:
            failures.append(Unreadable(source, str(error)))


def _is_lock(source: str) -> bool:
    from libaudit.targets.locks import is_lock_name

    with suppress(UsageError):
        return is_lock_name(source) and not _is_saved_report(source)
    return False


def _is_saved_report(source: str) -> bool:
    from libaudit.files.text import decode_text

    if os.path.isdir(source):
        return False
    if source.lower().endswith(".json") or (os.path.exists(source) and not os.path.isfile(source)):
        return True
    try:
        with open(source, "rb") as file:
            start = decode_text(file.read(64)).lstrip()
    except (OSError, UnicodeError):
        return False
    if start.startswith("$ENV = ") or source.lower().endswith((".log", ".md", ".html")):
        raise UsageError(f"{source} is no JSON report; save one with `libaudit scan --format json`")
    return start.startswith("{")
