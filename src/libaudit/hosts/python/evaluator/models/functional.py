"""Functions on iterables and on functions: the built-in ones, itertools, functools and contextlib."""

import ast
import itertools
import math
from collections.abc import Callable

from libaudit.hosts.python.evaluator.branching import one_of, perhaps
from libaudit.hosts.python.evaluator.iteration import for_each, items_of
from libaudit.hosts.python.evaluator.models.registry import Model, models, pure
from libaudit.hosts.python.evaluator.operators import combine, get_item, truth
from libaudit.hosts.python.evaluator.state import Evaluator, Exit, Flow
from libaudit.hosts.python.evaluator.values import (
    MAX_ITEMS,
    MORE,
    UNKNOWN,
    Bound,
    Function,
    Instance,
    Lazy,
    Maybe,
    Ref,
    Value,
    either,
    is_plain,
    is_whole,
    record,
)

Give = Callable[[Value], None]

models("builtins.reversed")(lambda ev, items: items_of(ev, items)[::-1])
models("builtins.map")(
    lambda ev, function, items: Lazy(
        lambda give: for_each(ev, items, lambda item: give(ev.call(function, [item])))
    )
)
models("itertools.chain")(lambda ev, *parts: _chained(ev, parts))
models("operator.itemgetter")(lambda ev, key: Bound(Ref("operator.item_of"), (key,)))
models("operator.item_of")(lambda ev, key, holder: get_item(ev, holder, key))
models("functools.partial")(lambda ev, function, /, *first, **keywords: Bound(function, first, keywords))
models("contextlib.suppress")(lambda ev, *kinds: Instance(Ref("contextlib.suppress"), {"swallows": kinds}))
models("contextlib.nullcontext", "contextlib.closing")(lambda ev, value=None: managed(value))
models("contextlib.ExitStack")(lambda ev: Instance(Ref("contextlib.ExitStack")))
models("contextlib.ExitStack.__enter__", "functools.unchanged")(lambda ev, value: value)
models("functools.cache", "functools.update_wrapper")(lambda ev, function, *_, **__: function)
models("functools.singledispatch")(lambda ev, function: Bound(Ref("functools.dispatch"), (function,)))
models("functools.wraps")(lambda ev, *_, **__: Ref("functools.unchanged"))
models("functools.lru_cache")(
    lambda ev, first=None, **_: first if isinstance(first, (Function, Bound)) else Ref("functools.unchanged")
)
models("contextlib.contextmanager")(lambda ev, function: Bound(Ref("contextlib.manager_of"), (function,)))


@models("functools.dispatch")
def _dispatch(ev: Evaluator, function: Value, /, *arguments: Value, **keywords: Value) -> Value:
    """Another function may have been registered for the argument's type."""
    return one_of(ev, [lambda: ev.call(function, arguments, dict(keywords)), lambda: UNKNOWN])


def managed(value: Value) -> Lazy:
    """A context manager that gives the value."""
    return Lazy(lambda give: give(value), is_manager=True)


@models("contextlib.manager_of", acts=True)
def _manager_of(ev: Evaluator, function: Value, /, *arguments: Value, **keywords: Value) -> Value:
    generator = ev.call(function, arguments, dict(keywords))
    return Lazy(generator.produce, is_manager=True) if isinstance(generator, Lazy) else UNKNOWN


@models("contextlib.ExitStack.enter_context")
def _enter(ev: Evaluator, stack: Value, manager: Value) -> Value:
    if isinstance(manager, Lazy):
        return _next(ev, manager, UNKNOWN)
    return ev.call(ev.lookup(manager, "__enter__")) if isinstance(manager, Instance) else UNKNOWN


@models("itertools.chain.from_iterable")
def _chained(ev: Evaluator, parts: Value) -> Value:
    return Lazy(lambda give: for_each(ev, parts, lambda part: for_each(ev, part, give)))


@models("builtins.iter")
def _iterator(ev: Evaluator, items: Value) -> Value:
    return items if isinstance(items, Lazy) else Lazy(lambda give: for_each(ev, items, give))


@models("builtins.next")
def _next(ev: Evaluator, items: Value, *default: Value) -> Value:
    if not isinstance(items, (Lazy, list)):
        return UNKNOWN
    flow = for_each(ev, items, lambda item: Exit(ast.Return, item))
    if isinstance(items, list):  # it stands for an iterator, such as `Path.glob` gives
        ev.changing(items)[:] = items[1:] if is_whole(items) else [MORE]
    if flow is None and not default:
        return ev.stumble("StopIteration", after_failure=True)
    return flow.value if flow and flow.sure else either([*([flow.value] if flow else []), *default])


@models("builtins.filter")
def _filter(ev: Evaluator, test: Value, items: Value) -> Value:
    def produce(give: Give) -> Flow:
        def visit(item: Value) -> Flow:
            answer = truth(ev, item if test is None else ev.call(test, [item]))
            if answer is None:
                return perhaps(ev, lambda: give(item))
            if answer:
                give(item)
            return None

        return for_each(ev, items, visit)

    return Lazy(produce)


def _quantifier(deciding: bool) -> Model:
    def model(ev: Evaluator, items: Value) -> Value:
        def visit(item: Value) -> Flow:
            answer = truth(ev, item)
            return None if answer is (not deciding) else Exit(ast.Return, sure=answer is deciding)

        flow = for_each(ev, items, visit)
        return not deciding if flow is None else deciding if flow.sure else UNKNOWN

    return model


models("builtins.any")(_quantifier(True))
models("builtins.all")(_quantifier(False))


@models("builtins.sorted")
def _sorted(ev: Evaluator, items: Value, key: Value = None, reverse: Value = False) -> Value:
    found = items_of(ev, items)
    keys = [ev.call(key, [item]) for item in found] if key is not None and is_whole(found) else found
    try:
        order = (
            sorted(range(len(found)), key=keys.__getitem__, reverse=reverse is True)
            if is_plain(keys)
            else None
        )
    except TypeError:
        order = None
    return found if order is None else [found[position] for position in order]


def _extreme(largest: bool) -> Model:
    def model(ev: Evaluator, *items: Value, key: Value = None, default: Value = UNKNOWN) -> Value:
        ordered = _sorted(ev, items[0] if len(items) == 1 else items, key, largest)
        return default if not ordered else ordered[0] if is_plain(ordered) else UNKNOWN

    return model


models("builtins.max")(_extreme(True))
models("builtins.min")(_extreme(False))


@models("builtins.sum")
def _sum(ev: Evaluator, items: Value, start: Value = 0) -> Value:
    for item in items_of(ev, items):
        start = combine(ev, start, ast.Add(), UNKNOWN if isinstance(item, Maybe) else item)
    return start


@models("builtins.enumerate")
def _enumerate(ev: Evaluator, items: Value, start: Value = 0) -> Value:
    found = items_of(ev, items)
    if is_whole(found) and isinstance(start, int):
        return list(enumerate(found, start))
    return [Maybe((UNKNOWN, item.item)) if isinstance(item, Maybe) else (UNKNOWN, item) for item in found]


@models("builtins.zip")
def _zip(ev: Evaluator, *columns: Value, strict: Value = False) -> Value:
    known = [items_of(ev, column) for column in columns]
    return list(zip(*known, strict=False)) if all(map(is_whole, known)) else [MORE]


@models("itertools.product")
def _product(ev: Evaluator, *factors: Value) -> Value:
    known = [items_of(ev, factor) for factor in factors]
    is_small = all(map(is_whole, known)) and math.prod(map(len, known)) <= MAX_ITEMS
    return list(itertools.product(*known)) if is_small else [MORE]


@models("collections.namedtuple")
@pure
def _named_tuple(name: str, fields: Value, **_: Value) -> Value:
    names = fields.replace(",", " ").split() if isinstance(fields, str) else fields
    return Bound(Ref("collections.make_tuple"), (tuple(map(str, names)),))


@models("collections.make_tuple")
def _make_tuple(ev: Evaluator, fields: tuple[str, ...], /, *items: Value, **keywords: Value) -> Value:
    given = dict(zip(fields, items, strict=False)) | keywords
    return record(**{name: given.get(name, UNKNOWN) for name in fields})
