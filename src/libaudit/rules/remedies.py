"""Remedies that several rules offer."""

import os
from collections.abc import Iterable, Sequence

from libaudit.binaries.records import Binary
from libaudit.changes import Preload, Reinstall, Remove, Reorder, SetVariable, UnloadModule
from libaudit.packages.consistency import replaced_by_pip
from libaudit.packages.distributions import Distribution
from libaudit.packages.losses import losses
from libaudit.packages.overwrites import overwrites
from libaudit.process.run import Request, Run
from libaudit.rules.drafts import Proposal, request_name


def reorder(run: Run, imports: Sequence[Request]) -> list[Proposal]:
    if len(imports) < 2:
        return []
    summary = f"{run.host.verb} {request_name(run, imports[-1])} before {request_name(run, imports[0])}"
    return [Proposal(summary, [Reorder((imports[-1], *imports[:-1]))])]


def preload(run: Run, binary: Binary, summary: str) -> list[Proposal]:
    path = run.environment.on_target(binary.path)
    if run.environment.platform.system != "linux" or " " in path or ":" in path:  # G42: these split the list
        return []
    return [Proposal(summary, [Preload(path)])]


def unset_loader_variables(run: Run) -> list[Proposal]:
    names: tuple[str, ...] = ("LD_LIBRARY_PATH", "LD_PRELOAD")
    if run.environment.platform.system == "macos":
        names = ("DYLD_LIBRARY_PATH", "DYLD_FRAMEWORK_PATH", "DYLD_INSERT_LIBRARIES")
    variables = run.process.machine.variables
    unset = [Proposal(f"unset {name}", [SetVariable(name, None)]) for name in names if variables.get(name)]
    return [*_unload_modules(run), *unset]


def _unload_modules(run: Run) -> list[Proposal]:
    """Narrower than unsetting the variable, on which the other modules depend."""
    variables = run.process.machine.variables
    folders = variables.get("LD_LIBRARY_PATH", "").split(":")
    modules = map(UnloadModule, filter(None, variables.get("LOADEDMODULES", "").split(":")))
    return [Proposal(f"unload the module {m.name}", [m]) for m in modules if any(map(m.owns, folders))]


def back_to_conda(run: Run, wheel: Distribution) -> list[Proposal]:
    """For a wheel that has taken the place of a conda package."""
    package = replaced_by_pip(run.environment).get(wheel)
    return (
        [Proposal(f"go back to conda's {package.name}", [Remove(wheel), Reinstall(package)])]
        if package
        else []
    )


def remove_either(run: Run, distributions: Iterable[Distribution]) -> list[Proposal]:
    """Only a package that nothing else asks for can go."""
    return [
        Proposal(f"remove {distribution.name}, if you can do without it", [Remove(distribution)])
        for distribution in dict.fromkeys(distributions)
        if distribution.key not in run.environment.required_keys and distribution.is_installed
    ]


def keep_one(keep: Distribution, drop: Distribution, summary: str) -> Proposal:
    """Removing one deletes the files that both own."""
    return Proposal(summary, [Remove(drop), Reinstall(keep)])


def restore_lost(run: Run, name: str) -> list[Proposal]:
    """For a missing library that an installed package once had."""
    lost = (loss for path, loss in losses(run.environment).items() if name in (path, os.path.basename(path)))
    owners = dict.fromkeys(loss.owner for loss in lost)
    return [Proposal(f"reinstall {owner.name}, which has lost it", [Reinstall(owner)]) for owner in owners]


def undo_overwrite(run: Run, libraries: set[str]) -> list[Proposal]:
    """For a library that falls short because its package has replaced another's file."""
    for overwrite in overwrites(run.environment):
        if overwrite.winner and libraries.intersection(map(run.environment.files.real, overwrite.paths)):
            (loser,) = (owner for owner in overwrite.owners if owner is not overwrite.winner)
            summary = f"restore {loser.label}'s copy, which {overwrite.winner.label} has overwritten"
            return [keep_one(loser, overwrite.winner, summary)]
    return []
