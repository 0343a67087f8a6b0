"""The table of what well-known packages load in ways that their source does not show."""

import tomllib
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any, Literal, NamedTuple

from libaudit.hosts.python.modules import Module, finder_of
from libaudit.memo import remembered
from libaudit.packages.environment import Environment


class KnownStep(NamedTuple):
    """One of `module`, `library` and `hook` is set."""

    module: str | None = None
    library: str | None = None
    """A file pattern, relative to the folder of the module or library that the entry is about."""
    hook: str | None = None
    mode: Literal["local", "global"] = "local"
    only_with: str | None = None
    """A file that must exist, relative to the same folder."""
    sure: bool = True


class KnownModule(NamedTuple):
    before: tuple[KnownStep, ...] = ()
    after: tuple[KnownStep, ...] = ()
    has_no_file: bool = False
    """An import hook supplies it, so the finder will not."""


class KnownLibrary(NamedTuple):
    defines: str
    at_first_call: tuple[KnownStep, ...]


class Table(NamedTuple):
    modules: Mapping[str, KnownModule]
    libraries: tuple[KnownLibrary, ...]
    operator_lookups: frozenset[str]
    device_questions: frozenset[str]


@cache
def table() -> Table:
    data = tomllib.loads(Path(__file__).with_name("known_packages.toml").read_text("utf-8"))

    def with_steps(entry: dict[str, Any]) -> dict[str, Any]:
        return {
            key: tuple(KnownStep(**step) for step in value) if isinstance(value, list) else value
            for key, value in entry.items()
        }

    return Table(
        modules={name: KnownModule(**with_steps(entry)) for name, entry in data["module"].items()},
        libraries=tuple(KnownLibrary(**with_steps(entry)) for entry in data["library"]),
        operator_lookups=frozenset(data["operator_lookups"]),
        device_questions=frozenset(data["device_questions"]),
    )


@remembered
def hooked_module(environment: Environment, name: str) -> Module | None:
    """A module that has no file, since a known import hook supplies it."""
    entry, (package, _, _) = table().modules.get(name), name.rpartition(".")
    parent = finder_of(environment).find(package) if entry and entry.has_no_file else None
    if parent is None or not parent.folders:
        return None
    return Module(name, parent.path, "namespace", parent)


def find_module(environment: Environment, name: str) -> Module | None:
    return finder_of(environment).find(name) or hooked_module(environment, name)
