"""Reads and writes variables."""

import builtins

from libaudit.hosts.python.evaluator.state import Evaluator
from libaudit.hosts.python.evaluator.toplevel import may_have_more, read_global, resolved, write_global
from libaudit.hosts.python.evaluator.values import UNKNOWN, UNSET, Either, Frame, Member, Ref, Value

_BUILTINS = {
    name: Ref(f"builtins.{name}") for name in (*vars(builtins), "exit", "quit") if name != "WindowsError"
}
_BUILTINS |= dict.fromkeys(("IOError", "EnvironmentError"), Ref("builtins.OSError"))


def read(ev: Evaluator, name: str, frame: Frame) -> Value:
    scope: Frame | None = frame
    while scope and scope.variables is not None:
        if name in scope.variables and (scope is frame or scope.making is None):
            value = scope.variables[name]
            return resolved(ev, value) if isinstance(value, (Member, Either)) else value
        scope = scope.outer
    if (value := read_global(ev, frame.namespace, name)) is not UNSET:
        return value
    if name in _BUILTINS:
        return True if name == "__debug__" else _BUILTINS[name]
    if name == "WindowsError" and ev.environment.platform.system == "windows":
        return _BUILTINS["OSError"]
    if f"builtins.{name}" in ev.added_names or may_have_more(frame.namespace):
        return UNKNOWN
    return ev.stumble("NameError", f"name '{name}' is not defined", after_failure=True)


def write(ev: Evaluator, name: str, value: Value, frame: Frame) -> None:
    home = frame.declared.get(name, frame) if frame.declared else frame
    if home is None or home.variables is None:
        write_global(ev, frame.namespace, name, value)
    else:
        ev.store(home.variables, name, value)


def declare(frame: Frame, name: str, is_global: bool) -> None:
    home = None if is_global else frame.outer
    while home and home.variables is not None and name not in home.variables:
        home = home.outer
    frame.declared = (frame.declared or {}) | {name: home}
