"""Sorts what the user named into an environment and the scripts that run in it."""

import os
import re
import shutil
from collections.abc import Mapping, Sequence

from libaudit.errors import TargetError
from libaudit.files.system import FileSystem
from libaudit.files.variables import own_variables
from libaudit.platforms import Variables
from libaudit.process.entry import Entry
from libaudit.targets.bundles.marks import is_zip_application
from libaudit.targets.projects import environment_in, environment_of_project
from libaudit.targets.selection import Selection

_SUFFIXES = (".py", ".pyw", ".ipynb")
# The second form is what installers write where the interpreter's path is too long for the first.
_INTERPRETER = re.compile(
    rb"#!\s*(?:/bin/sh\n'''exec' )?[\"']?(?:\S*env (?:-S )?)?(\S*python[\d.t]*|uv run)\b"
)


def resolve(
    paths: Sequence[str], root: str | None, overrides: Variables, selection: Selection
) -> tuple[Sequence[str], list[Entry]]:
    """A project's folder, or a script alone, gives way to its environment."""
    variables = own_variables(overrides)
    scripts = [path for number, path in enumerate(paths) if _is_script(path, follows=number > 0)]
    rest = [path for path in paths if path not in scripts]
    if not root and not selection.lock_options:
        if len(rest) == 1:
            rest = [environment_of_project(rest[0], variables) or rest[0]]
        elif scripts and not rest and (own := _environment_of(scripts[0], variables)):
            rest = [own]
    return rest, list(map(Entry, scripts))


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


def _is_script(path: str, follows: bool) -> bool:
    if not os.path.lexists(path):
        return path.lower().endswith(_SUFFIXES) or (follows and re.fullmatch(r"[\w-]+", path) is not None)
    if os.path.isdir(path):
        return False
    return path.lower().endswith(_SUFFIXES) or (
        bool(_interpreter_of(path)) and not is_zip_application(FileSystem(), os.path.abspath(path))
    )


def _interpreter_of(path: str) -> str | None:
    match = _INTERPRETER.match(FileSystem().read_start(path, 1024))
    is_shim = os.path.basename(path).startswith("python")
    return os.fsdecode(match[1]) if match and not is_shim else None


def _environment_of(script: str, variables: Mapping[str, str]) -> str | None:
    """None leaves it to the usual default."""
    program = _interpreter_of(script)
    if program and os.path.isabs(program) and not script.lower().endswith(_SUFFIXES):
        return program
    if variables.get("VIRTUAL_ENV") or variables.get("CONDA_PREFIX"):
        return None
    folder = os.path.dirname(os.path.abspath(script))
    while not (found := environment_in(folder, variables)):
        if os.path.exists(os.path.join(folder, ".git")) or folder == os.path.dirname(folder):
            return None
        folder = os.path.dirname(folder)
    return found
