"""A project's folder, which stands for the environment that belongs to it."""

import base64
import hashlib
import os
from collections.abc import Iterator, Mapping
from glob import escape, glob

from libaudit.errors import TargetError
from libaudit.wording import listed

_USUAL = (".venv", "venv", "env", ".env", ".conda", ".pixi/envs/default")
_POETRY_HOMES = (".cache/pypoetry", "Library/Caches/pypoetry", "AppData/Local/pypoetry/Cache")


def environment_of_project(folder: str, variables: Mapping[str, str]) -> str | None:
    """None for what is no project, or has no environment."""
    is_root = all(os.path.isdir(os.path.join(folder, name)) for name in ("etc", "usr"))
    if (
        not os.path.isdir(folder)
        or is_root
        or is_environment(folder)
        or glob(f"{escape(folder)}/*.dist-info")
    ):
        return None
    if usual := environment_in(folder, variables):
        return usual
    inner = sorted(map(os.path.dirname, glob(f"{escape(folder)}/*/pyvenv.cfg", include_hidden=True)))
    if len(inner) > 1:
        raise TargetError(f"{folder} holds several environments; name one: {listed(inner, 8)}")
    return inner[0] if inner else None


def environment_in(folder: str, variables: Mapping[str, str]) -> str | None:
    """The one that the project's own tools would use."""
    return next(filter(is_environment, _usual_places(folder, variables)), None)


def _usual_places(folder: str, variables: Mapping[str, str]) -> Iterator[str]:
    is_project = os.path.isfile(os.path.join(folder, "pyproject.toml"))
    if is_project and (chosen := variables.get("UV_PROJECT_ENVIRONMENT")):
        yield os.path.join(folder, chosen)
    yield from (os.path.normpath(os.path.join(folder, name)) for name in _USUAL)
    if is_project:  # Poetry names an environment after a hash of its project's path
        digest = hashlib.sha256(os.fsencode(os.path.normcase(os.path.realpath(folder)))).digest()
        mark = base64.urlsafe_b64encode(digest).decode()[:8]
        caches = [variables.get("POETRY_CACHE_DIR"), *(os.path.expanduser(f"~/{c}") for c in _POETRY_HOMES)]
        homes = [variables.get("POETRY_VIRTUALENVS_PATH"), *(f"{c}/virtualenvs" for c in caches if c)]
        for home in filter(None, homes):
            yield from sorted(glob(os.path.join(escape(home), f"*-{mark}-py*")), key=os.path.getmtime)[::-1]


def is_environment(folder: str) -> bool:
    return any(os.path.exists(os.path.join(folder, name)) for name in ("pyvenv.cfg", "conda-meta"))
