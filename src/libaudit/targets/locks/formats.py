"""Tells the formats apart: by the usual names, and otherwise by what the file holds."""

import os
import re
from fnmatch import fnmatch

from libaudit.errors import TargetError
from libaudit.targets.locks.base import Source, Table, parse_toml, read_text, reading
from libaudit.targets.locks.poetry import PoetryLock
from libaudit.targets.locks.pylock import Pylock
from libaudit.targets.locks.pyproject import Pyproject
from libaudit.targets.locks.requirements_file import RequirementsFile
from libaudit.targets.locks.uv_lock import UvLock
from libaudit.targets.selection import Selection

_OTHERS = {
    "pipfile.lock": "give the output of `pipenv requirements`",
    "pdm.lock": "give the output of `pdm export -f pylock`",
    "pixi.toml": "give its pixi.lock",
}
_KNOWN = (
    "uv.lock, pylock.toml, poetry.lock, pyproject.toml, requirements files, environment.yml, "
    "pixi.lock and conda-lock.yml"
)


def read_source(path: str, selection: Selection) -> Source:
    name, text = os.path.basename(path).lower(), read_text(path)
    if name in _OTHERS:
        raise TargetError(f"libaudit does not read {path}; {_OTHERS[name]}")
    if not text.strip():
        raise TargetError(f"{path} is empty")
    with reading(path):
        if re.search(r"(?m)^\s*@EXPLICIT\s*$", text):
            from libaudit.targets.locks.conda_files import ExplicitList

            return ExplicitList(path, selection, text)
        if name.endswith((".txt", ".in")) or fnmatch(name, "*requirements*.lock"):
            return RequirementsFile(path, selection, text)
        is_yaml = name.endswith((".yml", ".yaml", "pixi.lock")) or re.search(r"(?m)^version:", text)
        source = _of_yaml(path, selection, text) if is_yaml else _of_toml(path, selection, text)
    if source is None:
        raise TargetError(f"{path} is none of the files that libaudit reads: {_KNOWN}")
    return source


def _of_toml(path: str, selection: Selection, text: str) -> Source | None:
    name, table = os.path.basename(path).lower(), parse_toml(path, text)
    if "lock-version" in table or name.startswith("pylock."):
        return Pylock(path, selection, table)
    if "content-hash" in table.get("metadata", ()) or name == "poetry.lock":
        return PoetryLock(path, selection, table)
    if {"version", "requires-python"} <= table.keys() or name == "uv.lock":
        return UvLock(path, selection, table)
    if table.keys() & {"project", "dependency-groups", "tool"} or name == "pyproject.toml":
        return Pyproject(path, selection, table)
    return None


def _of_yaml(path: str, selection: Selection, text: str) -> Source | None:
    is_pixi = path.lower().endswith("pixi.lock") or re.search(r"(?m)^environments:", text)
    table = {} if is_pixi else _parse_yaml(path, text)
    if not is_pixi and not table.keys() & {"package", "dependencies"}:
        return None
    from libaudit.targets.locks.conda_files import CondaLock, EnvironmentFile, PixiLock

    if is_pixi:
        return PixiLock(path, selection, text)
    return (CondaLock if "package" in table else EnvironmentFile)(path, selection, table)


def _parse_yaml(path: str, text: str) -> Table:
    import yaml

    try:
        # Every value stays text: the version 1.10 is not the number 1.1.
        table = yaml.load(text, getattr(yaml, "CBaseLoader", yaml.BaseLoader))
    except (yaml.YAMLError, RecursionError) as error:
        mark = getattr(error, "problem_mark", None)
        where = f", line {mark.line + 1}," if mark else ""
        raise TargetError(f"{path}{where} is not valid YAML: {getattr(error, 'problem', error)}") from error
    return table if isinstance(table, dict) else {}
