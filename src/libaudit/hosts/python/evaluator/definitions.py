"""Runs `def` and `class`, with their decorators."""

import ast

from libaudit.hosts.python.evaluator import names
from libaudit.hosts.python.evaluator.activity import follows_everything
from libaudit.hosts.python.evaluator.attributes import inherited
from libaudit.hosts.python.evaluator.bodies import InnerFunction
from libaudit.hosts.python.evaluator.calls import make_function
from libaudit.hosts.python.evaluator.expressions import values
from libaudit.hosts.python.evaluator.state import Evaluator, ancestors_of
from libaudit.hosts.python.evaluator.values import (
    UNKNOWN,
    UNSET,
    Class,
    Frame,
    Function,
    Instance,
    Member,
    Postponed,
    Ref,
    Value,
    is_opaque,
    is_plain,
)

_PLAIN_BASES = tuple(map(Ref, ("builtins.object", "abc.ABC", "typing.Generic", "typing.Protocol")))


def define_function(ev: Evaluator, node: ast.FunctionDef, frame: Frame) -> None:
    decorators = values(ev, node.decorator_list, frame)
    names.write(ev, node.name, _decorated(ev, make_function(ev, node, frame), decorators), frame)


def define_inner_function(ev: Evaluator, node: InnerFunction, frame: Frame) -> None:
    """A method waits until it is looked up, except where every statement may matter."""
    namespace = frame.namespace
    is_due = namespace.is_application or (not node.is_inert and follows_everything(ev, namespace))
    if frame.making is None or is_due:
        define_function(ev, node.parsed(), frame)
    else:
        postponed = Postponed(node, frame, frame.making.attributes.get(node.name, UNSET))
        names.write(ev, node.name, Member(postponed, node.name), frame)


def define_class(ev: Evaluator, node: ast.ClassDef, frame: Frame) -> None:
    decorators, bases = values(ev, node.decorator_list, frame), values(ev, node.bases, frame)
    lineage = [ancestor for base in bases for ancestor in ancestors_of(base) if ancestor not in _PLAIN_BASES]
    # A base that several share comes after all of them.
    ancestors = list({id(ancestor): ancestor for ancestor in reversed(lineage)}.values())[::-1]
    has_metaclass = any(ev.value(item.value, frame) != Ref("abc.ABCMeta") for item in node.keywords)
    kind = Class(node.name, frame, ancestors)
    kind.is_open = has_metaclass or any(not isinstance(a, Class) or a.is_open for a in ancestors)
    kind.fields = [
        s.target.id for s in node.body if isinstance(s, ast.AnnAssign) and isinstance(s.target, ast.Name)
    ]
    ev.run(node.body, Frame(frame.namespace, frame.statement, kind.attributes, frame, making=kind))
    ev.frame = frame
    if any(isinstance(ancestor, Ref) and ancestor.name.startswith("enum.") for ancestor in ancestors):
        _make_members(kind)
    if isinstance(hook := inherited(ev, ancestors, "__init_subclass__"), Function):
        ev.call(hook, [kind], {item.arg: ev.value(item.value, frame) for item in node.keywords if item.arg})
    names.write(ev, node.name, _decorated(ev, kind, decorators), frame)


def _make_members(enumeration: Class) -> None:
    for name, value in enumeration.attributes.items():
        if not name.startswith("_") and (is_plain(value) or is_opaque(value)):
            facts = {"name": name, "_name_": name, "value": value}
            enumeration.attributes[name] = Instance(enumeration, facts, is_open=True)


def _decorated(ev: Evaluator, value: Value, decorators: list[Value]) -> Value:
    """One that cannot be followed is taken to leave it as it is, as nearly all do."""
    for decorator in reversed(decorators):
        result = ev.call(decorator, [value])
        value = value if result is UNKNOWN else result
    return value
