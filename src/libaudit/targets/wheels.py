"""Wheels, alone or as if they were installed into an environment."""

import os
from dataclasses import replace

from libaudit.files.system import FileSystem
from libaudit.platforms import changed
from libaudit.targets import local, roots
from libaudit.targets.base import Subject, Wanted
from libaudit.wording import canonical_name, listed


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
    tags = {canonical_name(w.project): tuple(sorted({tag.platform for tag in w.tags})) for w in wheels}
    if rest.paths:
        before = roots.open_target(rest) if is_rooted else local.open_target(rest)
        environment = installed_into(before.environment, wheels, before.variables, wanted.scratch())
        environment.given_wheels = tags
        return replace(before, environment=environment, before=before.environment, additions=names)
    root = (
        roots.open_root(rest)
        if is_rooted
        else roots.Root(FileSystem(), changed(os.environ, wanted.overrides))
    )
    environment = installed_alone(root.files, wheels, root.variables, wanted.scratch())
    environment.limits += root.limits
    environment.gaps += root.gaps
    environment.description, environment.given_wheels = names, tags
    return Subject(environment, root.variables, reported_as=(wheels[0].path, "wheel"))


def _is_wheel(path: str) -> bool:
    return path.lower().endswith(".whl") and not os.path.isdir(path)
