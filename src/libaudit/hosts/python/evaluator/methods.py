"""Defines a method when it is first looked up."""

from dataclasses import replace

from libaudit.hosts.python.evaluator.state import Evaluator
from libaudit.hosts.python.evaluator.toplevel import resolved
from libaudit.hosts.python.evaluator.values import (
    UNKNOWN,
    UNSET,
    Class,
    Either,
    Member,
    Postponed,
    Raised,
    Value,
)


def attribute_of(ev: Evaluator, kind: Class, name: str) -> Value:
    value = kind.attributes[name]
    return resolved(ev, value) if isinstance(value, (Member, Either)) else value


def defined(ev: Evaluator, method: Postponed) -> Value:
    if method.value is not UNSET:
        return method.value
    name, variables = method.node.name, dict(method.frame.variables or {})
    variables.pop(name, None)
    variables |= {} if method.earlier is UNSET else {name: method.earlier}
    guards, ev.guards = ev.guards, []
    method.value, value = UNKNOWN, UNSET  # its decorator may look it up
    try:
        with ev.out_of_turn():
            ev.run([method.node.parsed()], replace(method.frame, variables=variables))
        value = variables.get(name, UNKNOWN)
    except Raised as raised:
        raised.let_go()
        value = UNKNOWN
    finally:
        ev.guards, method.value = guards, value
    return value
