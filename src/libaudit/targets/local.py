"""An environment, a folder of packages or a library on this machine."""

import os
import shutil
from collections.abc import Mapping

from libaudit.errors import TargetError
from libaudit.files.system import FileSystem
from libaudit.platforms import changed
from libaudit.targets.base import Subject, Wanted
from libaudit.targets.places import open_place


def accepts(wanted: Wanted) -> bool:
    return True


def open_target(wanted: Wanted) -> Subject:
    variables = changed(os.environ, wanted.overrides)
    path = os.path.abspath(wanted.path or default_target(variables))
    wanted.progress("reading the environment")
    return open_place(FileSystem(), path, variables, wanted)


def default_target(variables: Mapping[str, str]) -> str:
    for name in ("VIRTUAL_ENV", "CONDA_PREFIX"):
        if variables.get(name):
            return variables[name]
    if os.path.isdir(".venv"):
        return ".venv"
    for program in ("python", "python3"):
        if found := shutil.which(program, path=variables.get("PATH")):
            return found
    raise TargetError("no target given, and no $VIRTUAL_ENV, $CONDA_PREFIX, ./.venv or python on PATH")
