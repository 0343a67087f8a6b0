"""Which tool manages an environment, and where its packages came from."""

import json
import os
import re
from dataclasses import dataclass
from typing import Literal
from urllib.parse import unquote, urlsplit

from libaudit.memo import remembered
from libaudit.packages.distributions import Distribution
from libaudit.packages.environment import Environment
from libaudit.wording import canonical_name

_CONDA_TOOL = re.compile(r"(?m)^# cmd: (?:.*?[/\\])??(micromamba|mamba|conda)(?:\.exe|-script\.py|-env)?\s")
_TOOLS: dict[str, Literal["uv", "poetry", "pixi"]] = {
    "uv.lock": "uv",
    "poetry.lock": "poetry",
    "pixi.lock": "pixi",
}
_LOCKED_NAME = re.compile(r'(?m)^name = "([^"]+)"')


@dataclass(frozen=True)
class Project:
    """A project whose next sync would undo what is done to its environment behind its back."""

    tool: Literal["uv", "poetry", "pixi"]
    folder: str
    locked: frozenset[str] | None = None
    """The canonical names in its lock. None where the tool owns all of the environment."""

    def manages(self, key: str) -> bool:
        return self.locked is None or key in self.locked


@remembered
def project_of(environment: Environment) -> Project | None:
    files, prefix = environment.files, environment.interpreter.prefix or environment.path
    folder, lock = os.path.split(environment.locked_by or "")
    if lock in _TOOLS:
        return Project(_TOOLS[lock], folder)
    parent, name = os.path.split(prefix)
    if os.path.basename(os.path.dirname(parent)) == ".pixi":
        return Project("pixi", os.path.dirname(os.path.dirname(parent)))
    if environment.kind != "venv" or name != ".venv" or not files.is_file(f"{parent}/pyproject.toml"):
        return None
    for tool in ("uv", "poetry"):
        if (text := files.read_text(os.path.join(parent, f"{tool}.lock"))) is not None:
            return Project(tool, parent, frozenset(map(canonical_name, _LOCKED_NAME.findall(text))))
    return None


def conda_prefix(environment: Environment) -> str:
    return environment.interpreter.base_prefix or environment.path


@remembered
def conda_history(environment: Environment) -> str:
    return environment.files.read_text(os.path.join(conda_prefix(environment), "conda-meta", "history")) or ""


def conda_tool(environment: Environment) -> str:
    """The one that changed the environment last."""
    tools: list[str] = _CONDA_TOOL.findall(conda_history(environment))
    return tools[-1] if tools else "conda"


def conda_record(environment: Environment, package: Distribution) -> dict[str, object]:
    name = f"{package.name}-{package.version}-{package.build}.json"
    return _json_object(environment.files.read_text(os.path.join(package.base, "conda-meta", name)))


@remembered
def channel_of(environment: Environment, package: Distribution) -> str | None:
    """A name where the channel has one, and otherwise an address without credentials."""
    url = conda_record(environment, package).get("url")
    if not isinstance(url, str) or url.count("/") < 4:
        return None
    channel = re.sub(r"/t/[^/]+|(?<=//)[^/@]*@", "", url.rsplit("/", 2)[0])
    return channel.removeprefix("https://conda.anaconda.org/")


@dataclass(frozen=True)
class Origin:
    """Where a wheel came from, if not from an index. An index's package of that name may be anyone's."""

    place: str
    is_editable: bool = False


@remembered
def origin_of(environment: Environment, package: Distribution) -> Origin | None:
    name = next((name for name in package.files if name.endswith(".dist-info/direct_url.json")), None)
    if package.kind != "wheel" or name is None:
        return None
    record = _json_object(environment.files.read_text(os.path.join(package.base, name)))
    if not isinstance(url := record.get("url"), str):
        return None
    url = re.sub(r"(?<=://)(?!git@)[^/@]*@", "", url)
    if isinstance(vcs := record.get("vcs_info"), dict):
        url = f"{vcs.get('vcs')}+{url}@{vcs.get('commit_id')}"
    folder = record.get("dir_info")
    if isinstance(folder, dict) and folder.get("editable") and url.startswith("file:///"):
        return Origin(unquote(urlsplit(url).path), is_editable=True)
    return Origin(url + (f"#subdirectory={record['subdirectory']}" if record.get("subdirectory") else ""))


def _json_object(text: str | None) -> dict[str, object]:
    try:
        value = json.loads(text or "{}")
    except (ValueError, RecursionError):
        return {}
    return value if isinstance(value, dict) else {}
