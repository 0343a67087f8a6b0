"""Two distributions that own one file (A11 to A13)."""

from collections.abc import Iterator

from libaudit.changes import Reinstall
from libaudit.packages.distributions import Distribution
from libaudit.packages.overwrites import Overwrite, overwrites
from libaudit.process.run import Run
from libaudit.results import Evidence, Library, Severity
from libaudit.rules import remedies
from libaudit.rules.drafts import Draft, Proposal
from libaudit.rules.rule import Rule
from libaudit.wording import counted


def _check(run: Run) -> Iterator[Draft]:
    return (
        _draft(run, overwrite) for overwrite in overwrites(run.environment) if run.concerns(*overwrite.owners)
    )


def _draft(run: Run, overwrite: Overwrite) -> Draft:
    first, second = overwrite.owners
    winner, name = overwrite.winner, run.environment.short_name(overwrite.paths[0])
    loser = second if winner is first else first
    more = f" and {counted(len(overwrite.paths) - 1, 'more file')}" if len(overwrite.paths) > 1 else ""
    on_disk = winner or first
    is_meant = overwrite.is_upgrade or (winner is not None and winner is overwrite.extender)
    return Draft(
        "install-overwritten",
        Severity.NOTE if is_meant else Severity.WARNING,
        f"{winner.label} has overwritten {name}{more} of {loser.label}"
        if winner
        else f"{first.label} and {second.label} both own {name}{more}",
        tuple(sorted((first.key, second.key))),
        details=["uninstalling either deletes the shared files, so the one that stays has to be reinstalled"],
        evidence=[
            Evidence(
                "on disk",
                Library(run.environment.reported(overwrite.paths[0]), on_disk.name, on_disk.version),
            )
        ],
        modules=[first.name, second.name],
        proposals=_proposals(run, overwrite),
    )


def _proposals(run: Run, overwrite: Overwrite) -> list[Proposal]:
    if extender := overwrite.extender:
        summary = f"reinstall {extender.name}, which requires the other and is meant to come last"
        return [] if extender is overwrite.winner else [Proposal(summary, [Reinstall(extender)])]
    first, second = overwrite.owners
    if second.is_superseded and (first.key, first.is_superseded) == (second.key, False):
        summary = f"install {first.label} afresh, which clears away what is left of {second.version}"
        return [remedies.keep_one(first, second, summary)]
    keep, drop = _keep_and_drop(run, overwrite)
    return [remedies.keep_one(keep, drop, f"keep one of them, such as {keep.name}")]


def _keep_and_drop(run: Run, overwrite: Overwrite) -> list[Distribution]:
    """One that others require stays, or else the one with more to lose."""
    required = run.environment.required_keys
    return sorted(
        overwrite.owners, key=lambda o: (o.key not in required, -len(o.files), o is not overwrite.winner)
    )


RULE = Rule(
    "install-overwritten",
    reads=lambda run: overwrites(run.environment),
    check=_check,
)
