"""Two distributions that own one file (A11 to A13)."""

from collections.abc import Iterator

from libaudit.environment.overwrites import Overwrite, overwrites
from libaudit.results import Evidence, Library, Severity
from libaudit.rules import remedies
from libaudit.rules.drafts import Draft, Proposal
from libaudit.simulation.run import Run
from libaudit.wording import counted


def check_environment(run: Run, whole: bool) -> Iterator[Draft]:
    """`whole` is false when only the packages that this process imports are of interest."""
    environment = run.environment
    touched = {environment.owner(module.path) for module in run.imported} | set(map(run.owner, run.objects))
    for overwrite in overwrites(environment):
        if whole or touched.intersection(overwrite.owners):
            yield _draft(run, overwrite)


def _draft(run: Run, overwrite: Overwrite) -> Draft:
    first, second = overwrite.owners
    winner, name = overwrite.winner, run.environment.short_name(overwrite.paths[0])
    loser = second if winner is first else first
    more = f" and {counted(len(overwrite.paths) - 1, 'more file')}" if len(overwrite.paths) > 1 else ""
    keep = winner or first
    steps = [
        remedies.command_for(run, "remove", loser if winner else second),
        remedies.command_for(run, "reinstall", keep),
    ]
    return Draft(
        "install-overwritten",
        Severity.WARNING,
        f"{winner.label} has overwritten {name}{more} of {loser.label}"
        if winner
        else f"{first.label} and {second.label} both own {name}{more}",
        tuple(sorted((first.key, second.key))),
        details=["uninstalling either deletes the shared files, so the one that stays has to be reinstalled"],
        evidence=[Evidence("on disk", Library(overwrite.paths[0], keep.name, keep.version))],
        modules=[first.name, second.name],
        proposals=[Proposal(f"keep one of them, such as {keep.name}", " && ".join(filter(None, steps)))],
    )
