"""Goes through what a loop would see. Generators run only as far as their items are wanted."""

import ast
from collections.abc import Callable

from libaudit.hosts.python.evaluator.branching import branch, common_items
from libaudit.hosts.python.evaluator.state import Evaluator, Exit, Flow, OutOfSteps
from libaudit.hosts.python.evaluator.values import (
    MAX_ITEMS,
    MORE,
    UNKNOWN,
    UNSET,
    Class,
    Either,
    Function,
    Instance,
    Lazy,
    Maybe,
    Raised,
    Value,
)


class Stopped(Exception):
    """Leaves a generator from the outside, past its own handlers."""

    def __init__(self, loop: object, raised: Raised | None = None) -> None:
        self.loop = loop
        self.raised = raised


def for_each(ev: Evaluator, iterable: Value, body: Callable[[Value], Flow]) -> Flow:
    """The first `break` or `return` that surely happens, or else one that may."""
    pending: list[Exit] = []
    variables = ev.frame.variables

    def visit(item: Value) -> bool:
        """Whether to go on."""
        ev.steps_left -= 1
        if ev.steps_left < 0:
            raise OutOfSteps
        ways: list[Callable[[], Flow]] = [lambda: body(item.item if isinstance(item, Maybe) else item)]
        if isinstance(item, Maybe):
            ways.append(lambda: None)
        if pending:
            ways.append(lambda: pending[0]._replace(sure=True))
        flow = branch(ev, ways, variables) if len(ways) > 1 else ways[0]()
        if flow and flow.kind is not ast.Continue:
            pending[:] = [flow]
        return not (pending and pending[0].sure)

    if isinstance(iterable, Instance):
        iterator = ev.lookup(iterable, "__iter__")
        iterable = ev.call(iterator) if iterator is not UNSET else UNKNOWN
    if isinstance(iterable, Lazy):
        _drive(ev, iterable, visit)
    else:
        for item in _items(iterable):
            if not visit(item):
                break
    return pending[0] if pending else None


def _drive(ev: Evaluator, generator: Lazy, visit: Callable[[Value], bool]) -> None:
    frame, guards, journal, position = ev.frame, list(ev.guards), ev.journal, 0

    def on_yield(item: Value) -> None:
        nonlocal position
        position += 1
        if position <= generator.taken:
            return
        generator.taken = position
        inner = ev.frame, ev.guards, ev.line
        ev.frame, ev.guards = frame, guards
        try:
            if ev.journal is not journal:  # the generator is inside a branch of its own
                seen.append(item if isinstance(item, Maybe) else Maybe(item))
            elif not all(map(visit, [*drain(), item])):
                raise Stopped(generator)
        except Raised as raised:
            raise Stopped(generator, raised) from None
        finally:
            ev.frame, ev.guards, ev.line = inner

    def drain() -> list[Value]:
        items, seen[:] = seen.copy(), []
        return items

    seen: list[Value] = []
    try:
        generator.produce(on_yield)
    except Stopped as stop:
        if stop.loop is not generator:
            raise
        if stop.raised:
            raise stop.raised from None
    else:
        all(map(visit, drain()))


def _items(iterable: Value) -> list[Value]:
    if isinstance(iterable, (list, tuple, dict, str, bytes, range)) and not iterable_is_huge(iterable):
        return list(iterable)
    if isinstance(iterable, Either) and all(type(option) in (list, tuple) for option in iterable.options):
        return common_items(list(map(_items, iterable.options)))
    if isinstance(iterable, Class):  # an enumeration
        members = [
            item
            for item in iterable.attributes.values()
            if isinstance(item, Instance) and item.of is iterable
        ]
        return members or [MORE]
    return [MORE]


def iterable_is_huge(iterable: Value) -> bool:
    return bool(iterable[MAX_ITEMS:]) if isinstance(iterable, range) else len(iterable) > MAX_ITEMS


def items_of(ev: Evaluator, iterable: Value) -> list[Value]:
    """All at once. Those that may not be there are wrapped in Maybe."""
    if not isinstance(iterable, (Lazy, Instance, Function)):
        return _items(iterable)
    found: list[Value] = []
    for_each(ev, iterable, lambda item: ev.changing(found).append(item))
    return found if len(found) <= MAX_ITEMS else [MORE]
