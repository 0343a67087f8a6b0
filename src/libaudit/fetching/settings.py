"""The user's and the project's settings for uv, as far as they say where packages come from.

uv is not left to find them, because `no-binary` in any of them makes it build a package despite `--no-build`.
"""

import json
import os
import tomllib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from libaudit.fetching.base import FetchError
from libaudit.files.system import FileSystem

Table = dict[str, Any]
_KEPT = {
    *("index", "index-url", "extra-index-url", "no-index", "find-links", "index-strategy", "torch-backend"),
    *("keyring-provider", "native-tls", "system-certs", "allow-insecure-host", "offline"),
    *("http-proxy", "https-proxy", "no-proxy", "concurrent-downloads", "cache-dir"),
    *("resolution", "prerelease", "exclude-newer", "exclude-newer-package", "dependency-metadata"),
}
_PLACES = ("index", "index-url", "extra-index-url", "find-links", "cache-dir")


def is_set(variable: str) -> bool:
    return os.environ.get(variable, "").lower() in ("1", "true", "yes", "on")


def uv_settings(project: str) -> Table:
    """Merged as uv does it: the nearer value wins, and lists add up."""
    if chosen := os.environ.get("UV_CONFIG_FILE"):
        return _kept_of(Path(chosen).absolute())
    if is_set("UV_NO_CONFIG"):
        return {}
    merged = project_settings(project)
    merged.pop("cache-dir", None)  # nothing is written into the project
    for path in _user_files():
        merged = _merged(merged, _kept_of(path))
    return merged


def project_settings(project: str) -> Table:
    folder = Path(project).absolute()
    paths = (above / name for above in (folder, *folder.parents) for name in ("uv.toml", "pyproject.toml"))
    return next(filter(None, map(_kept_of, paths)), {})


def _user_files() -> Iterator[Path]:
    if os.name == "nt":
        folders = [os.environ.get("APPDATA"), os.environ.get("PROGRAMDATA")]
    else:
        user = os.environ.get("XDG_CONFIG_HOME") or os.path.expanduser("~/.config")
        folders = [user, *(os.environ.get("XDG_CONFIG_DIRS") or "/etc/xdg").split(":"), "/etc"]
    return (Path(folder, "uv", "uv.toml") for folder in folders if folder)


def _kept_of(path: Path) -> Table:
    text = FileSystem().read_text(str(path)) or ""
    is_shared = path.name == "pyproject.toml"
    if is_shared and "uv" not in text:
        return {}
    try:
        table = tomllib.loads(text)
        table = table.get("tool", {}).get("uv", {}) if is_shared else table
        own, pip = (_kept(part, str(path.parent)) for part in (table, table.get("pip", {})))
    except (ValueError, TypeError, AttributeError, RecursionError) as error:
        raise FetchError(f"cannot read uv's settings in {path}: {error}") from error
    return own | ({"pip": pip} if pip else {})


def _kept(table: Table, folder: str) -> Table:
    kept = _KEPT & table.keys()
    return {key: _anchored(table[key], folder) if key in _PLACES else table[key] for key in sorted(kept)}


def _anchored(value: Any, folder: str) -> Any:
    if isinstance(value, list):
        return [_anchored(item, folder) for item in value]
    if isinstance(value, dict):
        return value | {"url": _anchored(value.get("url"), folder)}
    return value if ":" in value else os.path.join(folder, os.path.expanduser(value))


def _merged(near: Table, far: Table) -> Table:
    merged = far | near
    for key in near.keys() & far.keys():
        if isinstance(near[key], list) and isinstance(far[key], list):
            merged[key] = near[key] + far[key]
        elif key == "pip":
            merged[key] = _merged(near[key], far[key])
    return merged


def toml_lines(table: Mapping[str, object]) -> list[str]:
    """With every table inline. tomlkit takes seconds over a large lock."""
    return [f"{_toml(key)} = {_toml(value)}" for key, value in table.items()]


def _toml(value: object) -> str:
    if isinstance(value, Mapping):
        return "{" + ", ".join(toml_lines(value)) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(_toml, value)) + "]"
    return json.dumps(value, ensure_ascii=False) if isinstance(value, str | int | float) else str(value)
