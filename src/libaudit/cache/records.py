"""Results as JSON and back. Only the plain records of two modules can be made, so an entry holds no code."""

from dataclasses import fields, is_dataclass
from enum import Enum
from typing import Any

from libaudit import claims, results

_KINDS: dict[str, Any] = {
    name: kind
    for module in (results, claims)
    for name, kind in vars(module).items()
    if isinstance(kind, type) and (is_dataclass(kind) or issubclass(kind, Enum))
}
_GROUPS: dict[str, Any] = {kind.__name__: kind for kind in (tuple, list, frozenset)}


def encoded(value: Any) -> Any:
    """Whatever is no scalar becomes a list that starts with the name of its type. Raises TypeError."""
    name = type(value).__name__
    if value is None or type(value) in (str, int, float, bool):
        return value
    if name in _GROUPS:
        return [name, *map(encoded, value)]
    if name == "dict":
        return [name, *map(encoded, value.items())]
    if _KINDS.get(name) is not type(value):
        raise TypeError(f"{name} cannot be kept")
    if isinstance(value, Enum):
        return [name, value.value]
    return [name, *(encoded(getattr(value, field.name)) for field in fields(value))]


def decoded(value: Any) -> Any:
    """Raises LookupError, TypeError or ValueError."""
    if not isinstance(value, list):
        return value
    name, parts = value[0], map(decoded, value[1:])
    if name == "dict":
        return dict(parts)
    return _GROUPS[name](parts) if name in _GROUPS else _KINDS[name](*parts)
