"""Puts the cures into words and commands, and into wishes for a project's files."""

import os
from collections.abc import Iterator, Mapping, Sequence

from libaudit.audit.commands import install_command, reinstall_command, remove_command
from libaudit.audit.installers import channel_for, conda_command, project_command
from libaudit.fixing import start_up
from libaudit.fixing.edits import Edit, LastingPreload, Move, StartUp
from libaudit.fixing.needs import Pins
from libaudit.fixing.projects.documents import Wish
from libaudit.fixing.search import Cure
from libaudit.fixing.states import State
from libaudit.packages.distributions import Distribution
from libaudit.packages.environment import Environment
from libaudit.packages.managers import project_of
from libaudit.plans import PackageChange, Step
from libaudit.wording import listed


def steps_of(cures: Sequence[Cure], base: State, pins: Pins, is_installed: bool) -> list[Step]:
    """A cure whose packages all move again later is a part of that later one."""
    steps, waiting = [], set[str]()
    for number, cure in enumerate(cures):
        later = {
            edit.place for other in cures[number + 1 :] for edit in other.edits if isinstance(edit, Move)
        }
        edits = [edit for edit in cure.edits if not isinstance(edit, Move) or edit.place not in later]
        waiting |= {base.alarms[key].reported_as for key in cure.resolves if key in base.alarms}
        if edits:
            steps.append(_step(edits, sorted(waiting), base, pins, is_installed))
            waiting = set()
    return steps


def _step(
    edits: Sequence[Edit], resolves: Sequence[str], base: State, pins: Pins, is_installed: bool
) -> Step:
    environment, moves = base.environment(), [edit for edit in edits if isinstance(edit, Move)]
    olds = {move: _old(move, base) for move in moves}
    # The first that is installed is the point. Those after it only meet requirements.
    extra = [move for move in moves if move.version][1:]
    extra = [move for move in extra if olds[move] is None]
    summaries = [
        _of_move(edit, olds[edit]) if isinstance(edit, Move) else _of_start_up(edit, environment)
        for edit in edits
        if edit not in extra
    ]
    summaries += [f"add {listed((f'{m.name} {m.version}' for m in extra), len(extra))}"] if extra else []
    details = [text for move in moves for text in _moved_pins(move, olds[move], pins)]
    for edit in edits:
        if not isinstance(edit, Move):
            names = map(os.path.basename, start_up.files_for(edit, environment))
            details.append(
                f"writes {listed(names)} into site-packages; a new environment will need them again"
            )
    has_command = is_installed and len(moves) == len(edits)
    return Step(
        summary=listed(summaries, len(summaries)),
        command=" && ".join(_commands(olds, environment)) if has_command else None,
        resolves=tuple(resolves),
        details=tuple(details),
        packages=tuple(
            PackageChange(m.name, m.kind, old.version if old else None, m.version) for m, old in olds.items()
        ),
    )


def _old(move: Move, base: State) -> Distribution | None:
    return next(filter(None, (move.replaces(session.host.environment) for session in base.sessions)), None)


def _is_again(move: Move, old: Distribution | None) -> bool:
    return old is not None and (old.version, old.build) == (move.version, move.build)


def _of_move(move: Move, old: Distribution | None) -> str:
    name = f"conda's {move.name}" if move.kind == "conda" else move.name
    if old is None:
        return f"install {name} {move.version}"
    if move.version is None:
        return f"remove {name} {old.version}"
    if move.version == old.version:
        return f"reinstall {name} {old.version}" + (
            "" if _is_again(move, old) else f" as the build {move.build}"
        )
    return f"change {name} from {old.version} to {move.version}"


def _of_start_up(edit: StartUp, environment: Environment) -> str:
    if isinstance(edit, LastingPreload):
        owner = environment.owner(edit.paths[-1])
        whose = "the system" if owner.kind == "system" else owner.name
        what = f"load {whose}'s {listed(start_up.lasting_name(path, environment) for path in edit.paths)}"
    else:
        what = f"unset {edit.name}" if edit.value is None else f"set {edit.name} to {edit.value}"
    return f"{what} whenever this environment's Python starts"


def _moved_pins(move: Move, old: Distribution | None, pins: Pins) -> Iterator[str]:
    for pin in () if _is_again(move, old) else pins.get(move.key, ()):
        if pin.by.kind == move.kind and (move.version is None or not pin.allows(move.version, move.build)):
            source = os.path.basename(pin.by.name)
            yield f"your pin {pin} in {source} has to move: no fix was found that keeps it"


def _commands(olds: Mapping[Move, Distribution | None], environment: Environment) -> Iterator[str]:
    """conda's packages come last, and together, since they may be many."""
    by_channel: dict[str | None, list[str]] = {}
    for move, old in olds.items():
        if old and move.version is None:
            yield remove_command(environment, old)
        elif old and _is_again(move, old):
            yield reinstall_command(environment, old)
        elif move.kind == "wheel":
            yield install_command(environment, move.name, move.version)
        else:
            by_channel.setdefault(channel_for(environment, old), []).append(move.pin)
    for channel, pins in by_channel.items():
        if project := project_of(environment):
            yield project_command(environment, project, "add", [], pins)
        else:
            yield conda_command(environment, "install", ["--no-deps"], pins, channel)


def wishes_of(cures: Sequence[Cure], base: State) -> list[Wish]:
    wishes: dict[object, Wish] = {}
    for cure in cures:
        moves = [edit for edit in cure.edits if isinstance(edit, Move)]
        for earlier, move in zip([None, *moves], moves, strict=False):
            old = _old(move, base)
            if _is_again(move, old):
                wishes.pop(move.place, None)
                continue
            before = old.version if old else None
            instead_of = earlier.key if earlier and earlier.version is None and old is None else None
            build = move.build if before == move.version else None
            to_conda = move.kind == "wheel" and any(
                m.place == (move.key, "conda") and m.version for m in moves
            )
            wishes[move.place] = Wish(
                move.name, move.kind, before, move.version, build, instead_of, to_conda, move.stands_alone
            )
    return list(wishes.values())
