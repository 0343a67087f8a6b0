"""Wheels, alone or as if they were installed into an environment."""

import os
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from libaudit.files.system import FileSystem
from libaudit.files.variables import own_variables
from libaudit.packages.environment import Environment
from libaudit.platforms import Assumptions
from libaudit.targets import local, roots
from libaudit.targets.base import Subject, Wanted
from libaudit.wording import canonical_name, listed

if TYPE_CHECKING:
    from libaudit.packages.wheels import Wheel


def accepts(wanted: Wanted) -> bool:
    return any(map(_is_wheel, wanted.paths))


def open_target(wanted: Wanted) -> Subject:
    from libaudit.packages.wheels import read_wheel
    from libaudit.targets.with_wheels import installed_alone, installed_into

    rest = replace(wanted, paths=[path for path in wanted.paths if not _is_wheel(path)])
    is_rooted, wheels = roots.accepts(rest), []
    for path in {os.path.realpath(path): path for path in filter(_is_wheel, wanted.paths)}.values():
        wanted.progress(f"unpacking {os.path.basename(path)}")
        wheels.append(read_wheel(path, wanted.scratch()))
    names = listed(wheel.file_name for wheel in wheels)
    if rest.paths:
        before = roots.open_target(rest) if is_rooted else local.open_target(rest)
        environment = installed_into(
            before.environment, wheels, before.variables, wanted.scratch(), None, wanted.assumptions.glibc
        )
        _note_given(environment, wheels, wanted.assumptions)
        return replace(before, environment=environment, before=before.environment, additions=names)
    root = roots.open_root(rest) if is_rooted else roots.Root(FileSystem(), own_variables(wanted.overrides))
    environment = installed_alone(root.files, wheels, root.variables, wanted.scratch())
    environment.limits += root.limits
    environment.gaps += root.gaps
    environment.description = names
    _note_given(environment, wheels, wanted.assumptions)
    return Subject(environment, root.variables, reported_as=(wheels[0].path, "wheel"))


def _note_given(environment: Environment, wheels: Sequence["Wheel"], assumptions: Assumptions) -> None:
    from libaudit.targets import wheel_tags

    environment.given_wheels = {
        canonical_name(wheel.project): tuple(sorted({tag.platform for tag in wheel.tags})) for wheel in wheels
    }
    for wheel in wheels if assumptions.system and not environment.files.root else ():
        if not wheel_tags.fits(wheel.tags, wheel_tags.PYTHONS, environment.platform, assumptions.glibc):
            reason = f"no installer on {assumptions.system} would take {wheel.file_name}, because of its tag"
            environment.limits.append(reason)


def _is_wheel(path: str) -> bool:
    return path.lower().endswith(".whl") and not os.path.isdir(path)
