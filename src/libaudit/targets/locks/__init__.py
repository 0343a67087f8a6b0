"""A lock or requirements file, or a project that has one and no environment."""

import os
from collections.abc import Sequence

from libaudit.errors import UsageError
from libaudit.files.system import FileSystem
from libaudit.packages.layout import library_names
from libaudit.platforms import Platform
from libaudit.targets.base import Subject, Wanted
from libaudit.targets.selection import Selection

_SUFFIXES = (".lock", ".toml", ".txt", ".in", ".yml", ".yaml")
_OF_A_PROJECT = (
    *("uv.lock", "poetry.lock", "pixi.lock", "pylock.toml", "conda-lock.yml"),
    *("environment.yml", "environment.yaml", "requirements.txt", "requirements.in", "pyproject.toml"),
)


def is_lock_name(path: str) -> bool:
    return path.lower().endswith(_SUFFIXES) and not os.path.isdir(path)


def file_of_project(folder: str) -> str | None:
    """A lock comes before what it was made from."""
    return next(filter(os.path.isfile, (os.path.join(folder, name) for name in _OF_A_PROJECT)), None)


def accepts(wanted: Wanted) -> bool:
    return lock_file_of(wanted.paths, wanted.selection) is not None


def open_target(wanted: Wanted) -> Subject:
    from libaudit.targets.locks.staging import open_lock

    path = lock_file_of(wanted.paths, wanted.selection)
    assert path is not None
    wanted.progress(f"reading {os.path.basename(path)}")
    return open_lock(os.path.abspath(path), wanted)


def platforms_of(paths: Sequence[str], selection: Selection, is_rooted: bool) -> list[Platform]:
    """Those to audit one after the other. Empty where the target has one of its own."""
    if selection.platforms or is_rooted or (path := lock_file_of(paths, selection)) is None:
        return list(selection.platforms)
    if not path.lower().endswith((".yml", ".yaml", "pixi.lock")):  # only conda's locks name any
        return []
    from libaudit.targets.locks.staging import default_platforms

    return default_platforms(os.path.abspath(path), selection)


def lock_file_of(paths: Sequence[str], selection: Selection) -> str | None:
    if files := list(filter(is_lock_name, paths)):
        if len(paths) > 1:
            raise UsageError(f"give {files[0]} alone; --with adds a package or a wheel to it")
        return files[0]
    if len(paths) > 1 or not (paths or selection.lock_options):
        return None
    folder = paths[0] if paths else "."
    path = file_of_project(folder) if folder else None
    return path if path and (selection.lock_options or not _is_target_itself(folder)) else None


def _is_target_itself(folder: str) -> bool:
    """An environment, an unpacked system, or a folder with packages or built libraries to audit."""
    files = FileSystem()
    names = files.entries(os.path.abspath(folder))
    if names.keys() & {"pyvenv.cfg", "conda-meta"} or {"etc", "usr"} <= names.keys():
        return True
    inner = (
        name for own in names if names[own] for name in files.entries(os.path.abspath(f"{folder}/{own}"))
    )
    return any(name.endswith(".dist-info") for name in names) or bool(library_names([*names, *inner]))
