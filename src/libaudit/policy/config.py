"""Finds and checks the settings in `libaudit.toml` or `[tool.libaudit]`."""

import os
import re
import tomllib
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from libaudit.errors import UsageError
from libaudit.policy.documents import read_named, text_of
from libaudit.policy.ignores import Ignore
from libaudit.process.entry import Entry
from libaudit.results import Severity
from libaudit.rules.registry import rule_named
from libaudit.wording import did_you_mean

THRESHOLDS = ("error", "warning", "note", "never")
_KEYS = (
    "fail-on",
    "strict",
    "imports",
    "entry-points",
    "env",
    "system",
    "glibc",
    "cuda-driver",
    "cuda-arch",
    "baseline",
    "severity",
    "ignore",
)
_IGNORE_KEYS = ("rule", "package", "library", "reason")


@dataclass(frozen=True)
class Config:
    source: str = ""
    """The file, as messages name it."""
    fail_on: str = "error"
    imports: tuple[tuple[str, ...], ...] = ()
    glibc: str | None = None
    cuda_driver: str | None = None
    cuda_arch: str | None = None
    baseline: str | None = None
    severity: Mapping[str, Severity] = field(default_factory=dict)
    ignores: tuple[Ignore, ...] = ()
    strict: bool = False
    entry_points: tuple[Entry, ...] = ()
    variables: Mapping[str, str | None] = field(default_factory=dict)
    system: str | None = None


def load_config(path: str | None) -> Config:
    """From this file, or else from the nearest one at or above the working folder."""
    if path is not None:
        config = _read(path)
        if config is None:
            raise UsageError(f"{path} has no [tool.libaudit] table")
        return config
    try:
        here = Path.cwd()
    except OSError:  # the working folder has been removed
        return Config()
    places = (
        folder / name for folder in (here, *here.parents) for name in ("libaudit.toml", "pyproject.toml")
    )
    found = (_read(os.path.relpath(place)) for place in places if os.path.isfile(place))
    return next(filter(None, found), Config())


def split_names(given: Sequence[str]) -> tuple[str, ...]:
    texts = [given] if isinstance(given, str) else given
    return tuple(name.strip() for text in texts for name in text.split(",") if name.strip())


def _read(path: str) -> Config | None:
    """None for a pyproject.toml that is only other tools' business."""
    text = text_of(read_named(path, "configuration"), path, "configuration")
    is_shared = os.path.basename(path) == "pyproject.toml"
    if is_shared and "libaudit" not in text.lower():
        return None
    try:
        document = tomllib.loads(text, parse_float=str)  # glibc = 2.30 is not 2.3
        if (table := _tool_table(document)) is not None:
            return _parse(table, path)
        return None if is_shared else _parse(document, path)
    except (ValueError, RecursionError) as error:
        raise UsageError(f"{path} is not valid TOML: {error}") from error
    except UsageError as error:
        raise UsageError(f"{path}: {error}") from error


def _tool_table(document: Mapping[str, Any]) -> object | None:
    """`[tool.libaudit]`. Settings that just miss it are refused, or the gate would run without them."""
    found = {}
    for outer, tables in document.items():
        if outer.lower() == "libaudit":
            found[outer] = tables
        elif outer.lower() in ("tool", "tools") and isinstance(tables, dict):
            found |= {f"{outer}.{name}": tables[name] for name in tables if name.lower() == "libaudit"}
    for name in found:
        if name.lower() != "tool.libaudit" or (len(found) > 1 and name != "tool.libaudit"):
            raise UsageError(f"settings go in one [tool.libaudit] table, not in [{name}]")
    if found and (stray := next((key for key in document if _key(key) in _KEYS), None)):
        raise UsageError(f"{stray} lies outside [tool.libaudit]; move it there")
    return next(iter(found.values()), None)


def _key(written: str) -> str:
    return written.strip().lower().replace("_", "-")


def _parse(raw: object, path: str) -> Config:
    table = _keyed(raw, _KEYS, "the settings")
    baseline = _text(table, "baseline")
    if baseline and re.search(r"[\b\t\n\f\r]", baseline):
        raise UsageError(f"baseline is {baseline!r}, since TOML reads a backslash as an escape; write /")
    ignores = table.get("ignore", [])
    return Config(
        source=path,
        fail_on=_choice(table.get("fail-on", "error"), THRESHOLDS, "fail-on"),
        strict=_choice(table.get("strict", False), ("true", "false"), "strict") == "true",
        entry_points=_entry_points(table.get("entry-points", []), os.path.dirname(path)),
        variables=_variables(table.get("env", {})),
        imports=_orders(table.get("imports", [])),
        system=_text(table, "system"),
        glibc=_text(table, "glibc"),
        cuda_driver=_text(table, "cuda-driver"),
        cuda_arch=_text(table, "cuda-arch"),
        baseline=baseline and os.path.join(os.path.dirname(path), baseline.replace("\\", "/")),
        severity={
            rule_named(rule).id: Severity(_choice(level, THRESHOLDS[:3], f"the severity of {rule}"))
            for rule, level in _table(table.get("severity", {}), "severity").items()
        },
        ignores=tuple(map(_ignore, ignores if isinstance(ignores, list) else [ignores])),
    )


def _table(raw: object, what: str) -> dict[str, Any]:
    if not isinstance(raw, dict):
        raise UsageError(f"{what} must be a table, not {raw!r}")
    return raw


def _keyed(raw: object, known: Collection[str], what: str) -> dict[str, Any]:
    table: dict[str, Any] = {}
    for written, value in _table(raw, what).items():
        key = _key(written)
        if key not in known:
            hint = did_you_mean(key, known) or f"; the keys are {', '.join(known)}"
            if key in _KEYS:
                hint = "; move it above the first table"
            raise UsageError(f"unknown key {written!r} in {what}{hint}")
        if key in table:
            raise UsageError(f"{key} is given twice in {what}")
        table[key] = value
    return table


def _text(table: Mapping[str, Any], key: str) -> str | None:
    value = table.get(key)
    if value is not None and (type(value) not in (str, int) or not str(value).strip()):
        raise UsageError(f"{key} must be a string that is not empty, not {value!r}")
    return None if value is None else str(value).strip()


def _choice(value: object, choices: Sequence[str], what: str) -> str:
    word = str(value).strip().lower()
    if word not in choices:
        raise UsageError(f"{what} is {value!r}, but must be one of {', '.join(choices)}")
    return word


def _orders(raw: object) -> tuple[tuple[str, ...], ...]:
    """A list of names is one order, and a list of such lists is several."""

    def is_order(value: object) -> bool:
        return isinstance(value, list) and all(isinstance(name, str) for name in value)

    orders: Any = [[raw]] if isinstance(raw, str) else [raw] if raw and is_order(raw) else raw
    if not isinstance(orders, list) or not all(is_order(order) and split_names(order) for order in orders):
        raise UsageError('imports must be a list of orders, such as [["torch", "sklearn"], ["scipy"]]')
    return tuple(map(split_names, orders))


def _entry_points(raw: object, folder: str) -> tuple[Entry, ...]:
    """A file is named from the configuration's folder. What has no slash or suffix is a module."""
    names = [raw] if isinstance(raw, str) else raw
    if not isinstance(names, list) or not all(isinstance(name, str) and name.strip() for name in names):
        raise UsageError('entry-points must be a list, such as ["serve.py", "app.worker", "app.cli:main"]')
    return tuple(
        Entry(os.path.join(folder, name))
        if "/" in name or name.lower().endswith((".py", ".pyw", ".ipynb"))
        else Entry(name, is_module=True, folder=os.path.abspath(folder))
        for name in (name.strip().replace("\\", "/") for name in names)
    )


def _variables(raw: object) -> dict[str, str | None]:
    variables = _table(raw, "env")
    for name, value in variables.items():
        if not name.isidentifier() or type(value) not in (str, int):
            raise UsageError(f'env takes variables with text, such as OMP_NUM_THREADS = "4", not {name!r}')
        if _key(name) in _KEYS and name.islower():
            raise UsageError(f"{name} lies in the env table; move it above the first table")
    return {name: str(value) or None for name, value in variables.items()}


def _ignore(raw: object) -> Ignore:
    if not isinstance(raw, dict):
        raise UsageError(f'an ignore must be a table, such as {{ rule = {raw!r}, reason = "..." }}')
    table = _keyed(raw, _IGNORE_KEYS, "an ignore")
    rule, package, library, reason = (_text(table, key) for key in _IGNORE_KEYS)
    ignore = Ignore(reason or "", rule and rule_named(rule).id, package, library)
    if not str(ignore):
        raise UsageError("an ignore needs a rule, a package or a library")
    if not reason:
        raise UsageError(f"the ignore of {ignore} needs a reason")
    return ignore
