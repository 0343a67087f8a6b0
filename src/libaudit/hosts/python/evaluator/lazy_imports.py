"""Python 3.15's lazy imports (PEP 810), which load a module when its name is first used."""

from collections.abc import Callable
from functools import partial

from libaudit.hosts.python.evaluator import imports, names
from libaudit.hosts.python.evaluator.state import Evaluator
from libaudit.hosts.python.evaluator.toplevel import read_global, resolved
from libaudit.hosts.python.evaluator.values import UNSET, Deferred, Frame, Member, Namespace, Value
from libaudit.hosts.python.text.outline import ImportStatement, absolute_name

_LIST = "__lazy_modules__"


def run_import(ev: Evaluator, statement: ImportStatement, frame: Frame, has_keyword: bool = False) -> None:
    namespace = frame.namespace
    if not has_keyword and _LIST not in namespace.writers and _LIST not in namespace.values:
        imports.run_import(ev, statement, frame)
        return
    origin, level, imported = statement
    package = origin if origin is None else absolute_name(namespace.values.get("__package__"), level, origin)
    for name, alias in imported:
        is_lazy = has_keyword or _is_listed(ev, package or name, frame)
        if not is_lazy or name == "*" or (origin is not None and not package):
            imports.run_import(ev, (origin, level, ((name, alias),)), frame)
        elif package:
            _bind(ev, alias or name, partial(_member, package, name), frame)
        elif alias:
            _bind(ev, alias, partial(_module, name, namespace), frame)
        else:
            top = name.partition(".")[0]
            namespace.lazy_modules += (name,)
            _bind(ev, top, partial(_module, top, namespace), frame)


def _is_listed(ev: Evaluator, name: str, frame: Frame) -> bool:
    """The list counts only outside functions, classes and `try`."""
    if frame.variables is not None or frame.handling or any(guard.frame is frame for guard in ev.guards):
        return False
    listed = read_global(ev, frame.namespace, _LIST)
    is_new = (ev.environment.interpreter.version or (3, 0)) >= (3, 15)
    return is_new and (not isinstance(listed, (list, tuple)) or name in listed)


def _bind(ev: Evaluator, name: str, load: Callable[[Evaluator], Value], frame: Frame) -> None:
    frame.namespace.lazy_names |= {name}
    names.write(ev, name, Member(Deferred(load), name), frame)


def _member(package: str, name: str, ev: Evaluator) -> Value:
    value = imports.member_of(ev, imports.import_name(ev, package), package, name)
    return resolved(ev, value) if type(value) is Member else value


def _module(name: str, importer: Namespace, ev: Evaluator) -> Value:
    """After `lazy import a.b`, using `a` imports only that, and `a.b` stays lazy."""
    module = imports.import_name(ev, name)
    for inner in (inner for inner in importer.lazy_modules if inner.startswith(f"{name}.")):
        child = inner[len(name) + 1 :].partition(".")[0]
        if not isinstance(module, Namespace):
            imports.import_name(ev, inner)
        elif (held := module.values.get(child, UNSET)) is UNSET or isinstance(held, Namespace):
            module.values[child] = Member(Deferred(partial(_module, f"{name}.{child}", importer)), child)
    return module
