"""Evaluates expressions."""

import ast
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from libaudit.hosts.python.evaluator import names
from libaudit.hosts.python.evaluator.attributes import attribute
from libaudit.hosts.python.evaluator.branching import one_of, perhaps
from libaudit.hosts.python.evaluator.calls import call_for_effect, make_function
from libaudit.hosts.python.evaluator.iteration import for_each, items_of
from libaudit.hosts.python.evaluator.operators import combine, compare, get_item, is_key, text_of, truth
from libaudit.hosts.python.evaluator.state import Evaluator, Flow, OutOfSteps
from libaudit.hosts.python.evaluator.steps import OpenUnknown
from libaudit.hosts.python.evaluator.values import (
    MORE,
    UNKNOWN,
    Either,
    Frame,
    Lazy,
    Maybe,
    Ref,
    SetOf,
    Table,
    Value,
    bounded,
    either,
    is_opaque,
    is_plain,
    is_whole,
)
from libaudit.results import GapKind

# What is called on an object that was not followed, and can only mean one thing.
_OPENING_METHODS = {
    "dlopen": "cffi.compiled_dlopen",
    "LoadLibrary": "ctypes.CDLL",
    "CDLL": "ctypes.CDLL",
    "GetModuleFilename": "pywin32.GetModuleFilename",
    "ModuleLoadFromFile": "tvm.ModuleLoadFromFile",
    "TF_LoadLibrary": "tensorflow.TF_LoadLibrary",
}


def value(ev: Evaluator, node: ast.expr, frame: Frame) -> Value:
    ev.steps_left -= 1
    if ev.steps_left < 0:
        raise OutOfSteps
    if type(node) is ast.Constant:
        return UNKNOWN if node.value is ... else node.value
    if type(node) is ast.Name:
        return names.read(ev, node.id, frame)
    handler = _HANDLERS.get(type(node))
    return handler(ev, node, frame) if handler else UNKNOWN


def values(ev: Evaluator, nodes: Sequence[ast.expr], frame: Frame) -> list[Value]:
    found = []
    for node in nodes:
        if isinstance(node, ast.Starred):
            found += items_of(ev, value(ev, node.value, frame))
        else:
            found.append(value(ev, node, frame))
    return found


def call(ev: Evaluator, node: ast.Call, frame: Frame, for_effect: bool = False) -> Value:
    callee = value(ev, node.func, frame)
    if isinstance(node.func, ast.Attribute) and node.func.attr in _OPENING_METHODS:
        is_foreign = callee is UNKNOWN or (isinstance(callee, Ref) and not callee.is_standard)
        callee = Ref(_OPENING_METHODS[node.func.attr]) if is_foreign else callee
    arguments = values(ev, node.args, frame)
    keywords: Table = {}
    for item in node.keywords:
        given = value(ev, item.value, frame)
        keywords |= {item.arg: given} if item.arg else given if isinstance(given, dict) else {MORE: UNKNOWN}
    ev.frame, ev.line = frame, node.lineno
    if callee is UNKNOWN and arguments and _is_named_like_an_opener(node.func):
        ev.ask(OpenUnknown())
        ev.gap(GapKind.NAME, "it may open a library, through a function that could not be followed")
    return (
        call_for_effect(ev, callee, arguments, keywords)
        if for_effect
        else ev.call(callee, arguments, keywords)
    )


def _is_named_like_an_opener(callee: ast.expr) -> bool:
    name = callee.id if isinstance(callee, ast.Name) else getattr(callee, "attr", "")
    return name.endswith(("DLL", "dlopen", "LoadLibrary"))


def _boolean(ev: Evaluator, node: ast.BoolOp, frame: Frame) -> Value:
    deciding = isinstance(node.op, ast.Or)
    for position, operand in enumerate(node.values[:-1], 1):
        result = value(ev, operand, frame)
        answer = truth(ev, result)
        if answer is deciding:
            return result
        if answer is None:
            rest = partial(_boolean, ev, ast.BoolOp(node.op, node.values[position:]), frame)
            return _undecided(ev, result, rest, deciding)
    return value(ev, node.values[-1], frame)


def _undecided(ev: Evaluator, first: Value, rest: Callable[[], Value], deciding: bool) -> Value:
    if isinstance(first, Either):
        first = either(option for option in first.options if truth(ev, option) in (None, deciding))
    later: list[Value] = []
    perhaps(ev, lambda: later.append(rest()))
    # `unknown and False` is still false, and `unknown or True` true.
    if later and is_opaque(first) and not isinstance(first, Either) and truth(ev, later[0]) is deciding:
        return later[0] if isinstance(later[0], bool) or not deciding else UNKNOWN
    return either([first, *later])


def _compare(ev: Evaluator, node: ast.Compare, frame: Frame) -> Value:
    left, result = value(ev, node.left, frame), True
    for op, operand in zip(node.ops, node.comparators, strict=True):
        right = value(ev, operand, frame)
        answer = compare(ev, left, op, right)
        if answer is False:
            return False
        left, result = right, result and answer is True
    return result or UNKNOWN


def _unary(ev: Evaluator, node: ast.UnaryOp, frame: Frame) -> Value:
    operand = value(ev, node.operand, frame)
    if isinstance(node.op, ast.Not):
        answer = truth(ev, operand)
        return UNKNOWN if answer is None else not answer
    if not isinstance(operand, int):
        return UNKNOWN
    return (
        -operand
        if isinstance(node.op, ast.USub)
        else ~operand
        if isinstance(node.op, ast.Invert)
        else operand
    )


def _choice(ev: Evaluator, node: ast.IfExp, frame: Frame) -> Value:
    answer = truth(ev, value(ev, node.test, frame))
    if answer is None:
        return one_of(ev, [partial(value, ev, side, frame) for side in (node.body, node.orelse)])
    return value(ev, node.body if answer else node.orelse, frame)


def _named(ev: Evaluator, node: ast.NamedExpr, frame: Frame) -> Value:
    ev.assign(node.target, result := value(ev, node.value, frame), frame)
    return result


def _dictionary(ev: Evaluator, node: ast.Dict, frame: Frame) -> Value:
    table: Table = {}
    for key_node, item_node in zip(node.keys, node.values, strict=True):
        key, item = key_node and value(ev, key_node, frame), value(ev, item_node, frame)
        if key_node is None:
            table |= item if isinstance(item, dict) else {MORE: UNKNOWN}
        else:
            table[key if is_key(key) else MORE] = item
    return table


def _joined(ev: Evaluator, node: ast.JoinedStr, frame: Frame) -> Value:
    text: Value = ""
    for part in values(ev, node.values, frame):
        text = combine(ev, text, ast.Add(), part)
    return text


def _formatted(ev: Evaluator, node: ast.FormattedValue, frame: Frame) -> Value:
    item = value(ev, node.value, frame)
    if node.conversion in (-1, ord("s")) and node.format_spec is None:
        return text_of(ev, item)
    if not is_plain(item):
        return UNKNOWN
    spec = value(ev, node.format_spec, frame) if node.format_spec else ""
    template = "{" + ("" if node.conversion < 0 else f"!{chr(node.conversion)}") + f":{spec}}}"
    return ev.call(ev.lookup(template, "format"), [item]) if isinstance(spec, str) else UNKNOWN


def _subscript(ev: Evaluator, node: ast.Subscript, frame: Frame) -> Value:
    holder = value(ev, node.value, frame)
    if type(holder) is Ref and holder.name.startswith("typing.") and not ev.is_wary():
        _mention(ev, node.slice, frame)
        return holder
    return get_item(ev, holder, value(ev, node.slice, frame))


def _mention(ev: Evaluator, node: ast.expr, frame: Frame) -> None:
    """In a type, a bare name loads nothing, and the class behind it can go on waiting."""
    if isinstance(node, (ast.Tuple, ast.List)):
        for item in node.elts:
            _mention(ev, item, frame)
    elif not isinstance(node, ast.Name):
        value(ev, node, frame)


def _slice(ev: Evaluator, node: ast.Slice, frame: Frame) -> Value:
    ends = [end and value(ev, end, frame) for end in (node.lower, node.upper, node.step)]
    return slice(*ends) if is_plain(ends) else UNKNOWN


def _generator(ev: Evaluator, element: ast.expr, loops: Sequence[ast.comprehension], frame: Frame) -> Lazy:
    outermost = value(ev, loops[0].iter, frame)
    inner = Frame(frame.namespace, frame.statement, {}, frame, function=frame.function)

    def produce(give: Callable[[Value], None], level: int = 0, iterable: Value = outermost) -> None:
        def visit(item: Value) -> Flow:
            ev.assign(loops[level].target, item, inner)
            answer = truth(
                ev, _boolean(ev, ast.BoolOp(ast.And(), [*loops[level].ifs, ast.Constant(True)]), inner)
            )
            return None if answer is False else go_on() if answer else perhaps(ev, go_on)

        def go_on() -> Flow:
            if level + 1 < len(loops):
                produce(give, level + 1, value(ev, loops[level + 1].iter, inner))
            else:
                give(value(ev, element, inner))
            return None

        for_each(ev, iterable, visit)

    return Lazy(produce)


def _comprehension(ev: Evaluator, node: ast.ListComp | ast.SetComp, frame: Frame) -> Value:
    items = items_of(ev, _generator(ev, node.elt, node.generators, frame))
    return items if isinstance(node, ast.ListComp) else ev.call(Ref("builtins.set"), [items])


def _dictionary_comprehension(ev: Evaluator, node: ast.DictComp, frame: Frame) -> Value:
    pairs = _generator(ev, ast.Tuple([node.key, node.value], ast.Load()), node.generators, frame)
    return ev.call(Ref("builtins.dict"), [pairs])


def _yield(ev: Evaluator, node: ast.Yield | ast.YieldFrom, frame: Frame) -> Value:
    item = node.value and value(ev, node.value, frame)
    if give := frame.on_yield:
        if isinstance(node, ast.Yield):
            give(item)
        else:
            for_each(ev, item, give)
    return UNKNOWN


def unpack(ev: Evaluator, targets: Sequence[ast.expr], given: Value, frame: Frame) -> None:
    if isinstance(given, Either) and all(
        isinstance(o, tuple) and len(o) == len(targets) for o in given.options
    ):
        given = tuple(map(either, zip(*given.options, strict=True)))
    items = items_of(ev, given)
    star = next((n for n, target in enumerate(targets) if isinstance(target, ast.Starred)), None)
    if star is not None and is_whole(items):
        end = len(items) - (len(targets) - star - 1)
        items = [*items[:star], items[star:end], *items[end:]] if end >= star else []
    if len(items) != len(targets) or any(isinstance(item, Maybe) for item in items):
        if given is None:
            ev.stumble("TypeError", "cannot unpack non-iterable NoneType object", after_failure=True)
        elif is_whole(items):
            ev.stumble("ValueError", after_failure=not items)
        items = [UNKNOWN] * len(targets)
    for target, item in zip(targets, items, strict=True):
        ev.assign(target.value if isinstance(target, ast.Starred) else target, item, frame)


_HANDLERS: dict[type[ast.expr], Callable[[Evaluator, Any, Frame], Value]] = {
    ast.Attribute: lambda ev, node, frame: attribute(ev, value(ev, node.value, frame), node.attr),
    ast.Call: call,
    ast.Compare: _compare,
    ast.BoolOp: _boolean,
    ast.UnaryOp: _unary,
    ast.BinOp: lambda ev, node, frame: combine(
        ev, value(ev, node.left, frame), node.op, value(ev, node.right, frame)
    ),
    ast.IfExp: _choice,
    ast.NamedExpr: _named,
    ast.List: lambda ev, node, frame: bounded(values(ev, node.elts, frame)),
    ast.Tuple: lambda ev, node, frame: bounded(tuple(values(ev, node.elts, frame))),
    ast.Set: lambda ev, node, frame: bounded(SetOf(values(ev, node.elts, frame))),
    ast.Dict: _dictionary,
    ast.JoinedStr: _joined,
    ast.FormattedValue: _formatted,
    ast.Subscript: _subscript,
    ast.Slice: _slice,
    ast.ListComp: _comprehension,
    ast.SetComp: _comprehension,
    ast.DictComp: _dictionary_comprehension,
    ast.GeneratorExp: lambda ev, node, frame: _generator(ev, node.elt, node.generators, frame),
    ast.Lambda: make_function,
    ast.Yield: _yield,
    ast.YieldFrom: _yield,
}
