"""Follows control flow."""

import ast
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from libaudit.hosts.python.evaluator import expressions, names
from libaudit.hosts.python.evaluator.attributes import set_attribute
from libaudit.hosts.python.evaluator.bodies import InnerFunction
from libaudit.hosts.python.evaluator.branching import branch, perhaps
from libaudit.hosts.python.evaluator.definitions import define_class, define_function, define_inner_function
from libaudit.hosts.python.evaluator.handling import run_raise, run_try, run_with
from libaudit.hosts.python.evaluator.iteration import for_each
from libaudit.hosts.python.evaluator.operators import combine, set_item, truth
from libaudit.hosts.python.evaluator.patterns import matches
from libaudit.hosts.python.evaluator.state import Evaluator, Exit, Flow, OutOfSteps
from libaudit.hosts.python.evaluator.values import MORE, UNKNOWN, UNSET, Either, Frame, Ref, Value, either

_MAX_ROUNDS = 1000
_ROUNDS_OF_WORK = 4
"""An application's loops train and serve, and load what they load in their first rounds."""


def run(ev: Evaluator, body: Sequence[ast.stmt], frame: Frame) -> Flow:
    for position, node in enumerate(body):
        ev.steps_left -= 1
        if ev.steps_left < 0:
            raise OutOfSteps
        if handler := _HANDLERS.get(type(node)):
            ev.frame, ev.line = frame, node.lineno
            if flow := handler(ev, node, frame):
                if flow.sure or position + 1 == len(body):
                    return flow
                ways: list[Callable[[], Flow]] = [
                    partial(flow._replace, sure=True),
                    partial(run, ev, body[position + 1 :], frame),
                ]
                return branch(ev, ways, frame.variables)
    return None


def assign(ev: Evaluator, target: ast.expr, value: Value, frame: Frame) -> None:
    """UNSET deletes the target."""
    if isinstance(target, ast.Name):
        names.write(ev, target.id, value, frame)
    elif isinstance(target, (ast.Tuple, ast.List)):
        expressions.unpack(ev, target.elts, value, frame)
    elif isinstance(target, ast.Attribute):
        set_attribute(ev, ev.value(target.value, frame), target.attr, value)
    elif isinstance(target, ast.Subscript):
        set_item(ev, ev.value(target.value, frame), ev.value(target.slice, frame), value)


def _expression(ev: Evaluator, node: ast.Expr, frame: Frame) -> None:
    if isinstance(node.value, ast.Call):
        expressions.call(ev, node.value, frame, for_effect=True)
    else:
        ev.value(node.value, frame)


def _assignment(ev: Evaluator, node: ast.Assign | ast.AnnAssign, frame: Frame) -> None:
    if node.value:
        value = ev.value(node.value, frame)
        for target in node.targets if isinstance(node, ast.Assign) else [node.target]:
            assign(ev, target, value, frame)


def _augmented(ev: Evaluator, node: ast.AugAssign, frame: Frame) -> None:
    old, more = ev.value(node.target, frame), ev.value(node.value, frame)
    if isinstance(old, list) and isinstance(node.op, ast.Add):
        ev.call(Ref("list.extend"), [old, more])
    else:
        assign(ev, node.target, combine(ev, old, node.op, more), frame)


def _delete(ev: Evaluator, node: ast.Delete, frame: Frame) -> None:
    """Names stay, since statements that wait may still need them."""
    for target in node.targets:
        if isinstance(target, (ast.Attribute, ast.Subscript)):
            assign(ev, target, UNSET, frame)


def _import(ev: Evaluator, node: ast.Import | ast.ImportFrom, frame: Frame) -> None:
    origin, level = (node.module or "", node.level) if isinstance(node, ast.ImportFrom) else (None, 0)
    imported = tuple((alias.name, alias.asname) for alias in node.names)
    ev.run_import((origin, level, imported), frame, bool(getattr(node, "is_lazy", False)))


def _if(ev: Evaluator, node: ast.If, frame: Frame) -> Flow:
    answer = truth(ev, ev.value(node.test, frame))
    if answer is not None:
        return run(ev, node.body if answer else node.orelse, frame)

    def way(body: Sequence[ast.stmt], holds: bool) -> Flow:
        _narrow(ev, node.test, holds, frame)
        return run(ev, body, frame)

    return branch(ev, [partial(way, node.body, True), partial(way, node.orelse, False)], frame.variables)


def _narrow(ev: Evaluator, test: ast.expr, holds: bool, frame: Frame) -> None:
    """Leaves a variable that the test is about only with those of its values that lead this way."""
    subject = (
        test.operand
        if isinstance(test, ast.UnaryOp)
        else test.left
        if isinstance(test, ast.Compare)
        else test
    )
    is_plain = not isinstance(test, ast.Compare) or isinstance(test.comparators[0], ast.Constant)
    if is_plain and isinstance(subject, ast.Name) and isinstance(value := ev.value(subject, frame), Either):
        fitting = []
        for option in value.options:
            trial = Frame(frame.namespace, frame.statement, {subject.id: option}, frame)
            fitting += [option] if truth(ev, ev.value(test, trial)) in (None, holds) else []
        names.write(ev, subject.id, either(fitting) if fitting else UNKNOWN, frame)


def _for(ev: Evaluator, node: ast.For, frame: Frame) -> Flow:
    def visit(item: Value) -> Flow:
        assign(ev, node.target, item, frame)
        return run(ev, node.body, frame)

    iterable = ev.value(node.iter, frame)
    if frame.namespace.is_application and isinstance(iterable, range) and iterable[_ROUNDS_OF_WORK:]:
        iterable = [*iterable[:_ROUNDS_OF_WORK], MORE]
    if iterable is None:
        ev.stumble("TypeError", "'NoneType' object is not iterable", after_failure=True)
    return _after_loop(ev, for_each(ev, iterable, visit), node.orelse, frame)


def _while(ev: Evaluator, node: ast.While, frame: Frame) -> Flow:
    flow = None
    most = _ROUNDS_OF_WORK if frame.namespace.is_application else _MAX_ROUNDS
    for round_number in range(most):
        answer = truth(ev, ev.value(node.test, frame))
        if answer is False:
            return run(ev, node.orelse, frame)
        is_last = answer is None or round_number + 1 == most
        flow = perhaps(ev, partial(run, ev, node.body, frame)) if is_last else run(ev, node.body, frame)
        flow = None if flow and flow.kind is ast.Continue else flow
        if is_last or (flow and not flow.sure):
            # More rounds may follow, which could change whatever it assigns.
            for target in (
                n for n in ast.walk(node) if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store)
            ):
                names.write(ev, target.id, UNKNOWN, frame)
        if flow or is_last:
            break
    return _after_loop(ev, flow, node.orelse, frame)


def _after_loop(ev: Evaluator, flow: Flow, orelse: Sequence[ast.stmt], frame: Frame) -> Flow:
    if flow is None:
        return run(ev, orelse, frame)
    left = flow._replace(sure=True) if flow.kind is ast.Return else None
    return left if flow.sure else branch(ev, [lambda: left, partial(run, ev, orelse, frame)], frame.variables)


def _match(ev: Evaluator, node: ast.Match, frame: Frame) -> Flow:
    subject = ev.value(node.subject, frame)

    def from_case(number: int) -> Flow:
        for position, case in enumerate(node.cases[number:], number):
            answer = matches(ev, case.pattern, subject, frame)
            if (
                answer is not False
                and case.guard
                and (allowed := truth(ev, ev.value(case.guard, frame))) is not True
            ):
                answer = allowed
            if answer is None:
                ways = [partial(run, ev, case.body, frame), partial(from_case, position + 1)]
                return branch(ev, ways, frame.variables)
            if answer:
                return run(ev, case.body, frame)
        return None

    return from_case(0)


def _assert(ev: Evaluator, node: ast.Assert, frame: Frame) -> None:
    if truth(ev, ev.value(node.test, frame)) is False:
        ev.stumble("AssertionError", ev.value(node.msg, frame) if node.msg else "", after_failure=True)


def _declare(ev: Evaluator, node: ast.Global | ast.Nonlocal, frame: Frame) -> None:
    for name in node.names:
        names.declare(frame, name, isinstance(node, ast.Global))


_HANDLERS: dict[type[ast.stmt], Callable[[Evaluator, Any, Frame], Flow]] = {
    ast.Expr: _expression,
    ast.Assign: _assignment,
    ast.AnnAssign: _assignment,
    ast.AugAssign: _augmented,
    ast.Delete: _delete,
    ast.Import: _import,
    ast.ImportFrom: _import,
    ast.If: _if,
    ast.For: _for,
    ast.While: _while,
    ast.Match: _match,
    ast.Try: run_try,
    ast.TryStar: run_try,
    ast.With: run_with,
    ast.Raise: run_raise,
    ast.Assert: _assert,
    ast.FunctionDef: define_function,
    InnerFunction: define_inner_function,
    ast.AsyncFunctionDef: lambda ev, node, frame: names.write(ev, node.name, UNKNOWN, frame),
    ast.ClassDef: define_class,
    ast.Return: lambda ev, node, frame: Exit(ast.Return, node.value and ev.value(node.value, frame)),
    ast.Break: lambda ev, node, frame: Exit(ast.Break),
    ast.Continue: lambda ev, node, frame: Exit(ast.Continue),
    ast.Global: _declare,
    ast.Nonlocal: _declare,
}
