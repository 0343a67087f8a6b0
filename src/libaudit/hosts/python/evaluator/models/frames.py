"""What code learns of itself and its callers, mostly to find the folder that it lies in."""

from libaudit.hosts.python.evaluator.models.registry import models
from libaudit.hosts.python.evaluator.state import Evaluator
from libaudit.hosts.python.evaluator.values import (
    UNKNOWN,
    Class,
    Frame,
    Function,
    Instance,
    Namespace,
    Ref,
    Value,
)

_DEEPEST = 4


def _seen(frame: Frame | None, depth: int = 0) -> Value:
    if frame is None or depth == _DEEPEST:
        return UNKNOWN
    namespace = frame.namespace
    facts = {
        "namespace": namespace,
        "f_globals": Instance(Ref("globals"), {"namespace": namespace}),
        "f_code": Instance(Ref("inspect.code"), {"co_filename": namespace.module.path}),
        "f_back": _seen(frame.caller, depth + 1),
    }
    return Instance(Ref("inspect.frame"), facts)


@models("sys._getframe", "inspect.currentframe")
def _frame(ev: Evaluator, level: Value = 0) -> Value:
    if not isinstance(level, int) or level > _DEEPEST:
        return UNKNOWN
    frame: Frame | None = ev.frame
    for _ in range(level):
        frame = frame and frame.caller
    return _seen(frame)


@models("inspect.getmodule")
def _module_of(ev: Evaluator, thing: Value) -> Value:
    if isinstance(thing, (Function, Class)):
        return thing.frame.namespace
    if isinstance(thing, Instance) and thing.of == Ref("inspect.frame"):
        return thing.attributes["namespace"]
    return thing if isinstance(thing, Namespace) else UNKNOWN


@models("inspect.getfile", "inspect.getsourcefile", "inspect.getabsfile")
def _file_of(ev: Evaluator, thing: Value) -> Value:
    return home.module.path if isinstance(home := _module_of(ev, thing), Namespace) else UNKNOWN
