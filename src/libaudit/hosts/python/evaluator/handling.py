"""`raise`, `try` and `with`."""

import ast
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from functools import partial

from libaudit.hosts.python.evaluator import names
from libaudit.hosts.python.evaluator.branching import note_doubt
from libaudit.hosts.python.evaluator.iteration import Stopped
from libaudit.hosts.python.evaluator.operators import truth
from libaudit.hosts.python.evaluator.state import Evaluator, Flow, Guard, is_subclass
from libaudit.hosts.python.evaluator.values import (
    UNKNOWN,
    UNSET,
    Bound,
    Class,
    Either,
    Frame,
    Instance,
    Lazy,
    Raised,
    Ref,
    Value,
)

_LONGEST_QUOTE = 200


def run_raise(ev: Evaluator, node: ast.Raise, frame: Frame) -> None:
    error = ev.value(node.exc, frame) if node.exc else frame.handling and frame.handling.error
    if isinstance(error, Either):
        error = next((option for option in error.options if isinstance(option, Instance)), UNKNOWN)
    if isinstance(error, (Class, Ref)):
        error = ev.call(error)
    if not isinstance(error, Instance):
        error = Instance(Ref("unknown", is_standard=False), is_open=True)
    if node.exc and (words := _first_words(node.exc)):
        error.attributes.setdefault("first words", words)
    origin = ev.value(node.cause, frame) if node.cause else None
    if isinstance(origin, Instance) and origin.raised and origin.raised.is_native and not error.raised:
        error.raised = origin.raised
    ev.frame, ev.line = frame, node.lineno
    raise ev.raised(error)


def words_of(error: Instance) -> str | None:
    """How its text begins."""
    arguments = error.attributes.get("args")
    text = error.attributes.get("first words") or (
        arguments[0] if isinstance(arguments, tuple) and arguments else None
    )
    return text.strip().partition("\n")[0][:_LONGEST_QUOTE] or None if isinstance(text, str) else None


def _first_words(exception: ast.expr) -> str | None:
    """The literal start of `SomeError("...")`, whose rest may hold this machine's paths or be unknown."""
    text = exception.args[0] if isinstance(exception, ast.Call) and exception.args else None
    while isinstance(text, ast.BinOp) and isinstance(text.op, ast.Add):
        text = text.left
    if isinstance(text, ast.JoinedStr) and text.values:
        text = text.values[0]
    return text.value if isinstance(text, ast.Constant) and isinstance(text.value, str) else None


def _catches(kind: Value, error: Instance) -> bool:
    """In doubt it does, since that can cause no false error."""
    return is_subclass(error.of, kind) is not False


def run_try(ev: Evaluator, node: ast.Try, frame: Frame) -> Flow:
    try:
        flow = _try_and_handle(ev, node, frame)
    except (Raised, Stopped):
        if last := ev.run(node.finalbody, frame):
            return last
        raise
    return ev.run(node.finalbody, frame) or flow


def _try_and_handle(ev: Evaluator, node: ast.Try, frame: Frame) -> Flow:
    def handler_for(error: Instance) -> ast.ExceptHandler | bool:
        guards, ev.guards = ev.guards, []
        try:
            return next(
                (h for h in node.handlers if not h.type or _catches(ev.value(h.type, frame), error)), False
            )
        finally:
            ev.guards = guards

    guards = ev.guards
    guards.append(Guard(handler_for, frame))
    try:
        try:
            flow = ev.run(node.body, frame)
        finally:
            guards.pop()
    except Raised as raised:
        handler = handler_for(raised.error)
        if not isinstance(handler, ast.ExceptHandler):
            raise
        raised.let_go()
        raised.effects = ev.process.effects
        if handler.name:
            names.write(ev, handler.name, raised.error, frame)
        outer, frame.handling = frame.handling, _weightier(raised, frame.handling)
        try:
            return ev.run(handler.body, frame)
        finally:
            frame.handling = outer
    return flow if flow and flow.sure else ev.run(node.orelse, frame) or flow


def _weightier(raised: Raised, outer: Raised | None) -> Raised:
    """A fallback that is merely absent fails because of what made it necessary."""
    if outer and outer.is_native and not raised.is_native:
        return Raised(raised.error, outer.place, outer.cause, outer.suspects)
    return raised


def run_with(
    ev: Evaluator, node: ast.With, frame: Frame, items: Sequence[ast.withitem] | None = None
) -> Flow:
    first, *rest = node.items if items is None else items
    body = partial(run_with, ev, node, frame, rest) if rest else partial(ev.run, node.body, frame)

    def enter(value: Value) -> Flow:
        if first.optional_vars:
            ev.assign(first.optional_vars, value, frame)
        was_sheltered = ev.is_sheltered
        ev.is_sheltered |= has_import and _may_swallow(ev, manager, first.context_expr, frame)
        try:
            return body()
        finally:
            ev.is_sheltered = was_sheltered

    # Around an import it is often there to make that optional.
    has_import = any(isinstance(statement, (ast.Import, ast.ImportFrom)) for statement in node.body)
    with ev.followed(briefly=False) if has_import else nullcontext():
        manager = ev.value(first.context_expr, frame)
    if isinstance(manager, Lazy) and manager.is_manager:
        return _within_generator(ev, manager, enter)
    if not isinstance(manager, Instance):
        try:
            return enter(UNKNOWN)
        except Raised as raised:
            # Any other that was not followed may swallow it too, but hardly any does.
            if has_import and _is_made_by_a_package(ev, first.context_expr, frame):
                return _perhaps_swallowed(ev, raised, node, frame)
            raise
    opening, closing = (ev.lookup(manager, name) for name in ("__enter__", "__exit__"))
    value = UNKNOWN if opening is UNSET else ev.call(opening)
    swallowed = manager.attributes["swallows"] if manager.of == Ref("contextlib.suppress") else ()
    guards = ev.guards
    guards.append(Guard(partial(_catches, swallowed), frame))
    try:
        try:
            flow = enter(value)
        finally:
            guards.pop()
    except Raised as raised:
        if _catches(swallowed, raised.error):
            return None
        outer, frame.handling, raised.effects = frame.handling, raised, ev.process.effects
        try:
            with ev.followed(briefly=False):
                told = [raised.error.of, raised.error, UNKNOWN]
                swallows = isinstance(closing, Bound) and truth(ev, ev.call(closing, told))
        finally:
            frame.handling = outer
        if swallows is None and has_import:
            return _perhaps_swallowed(ev, raised, node, frame)
        if swallows:
            return None
        raise
    if isinstance(closing, Bound):
        ev.call(closing, [None, None, None])
    return flow


def _may_swallow(ev: Evaluator, manager: Value, node: ast.expr, frame: Frame) -> bool:
    """In a way that shows only once something is raised."""
    if isinstance(manager, Instance):
        return isinstance(manager.of, Class)
    return not isinstance(manager, Lazy) and _is_made_by_a_package(ev, node, frame)


def _is_made_by_a_package(ev: Evaluator, manager: ast.expr, frame: Frame) -> bool:
    """One that was made earlier is mostly a lock."""
    maker = ev.value(manager.func, frame) if isinstance(manager, ast.Call) else None
    return maker is not None and not (isinstance(maker, Ref) and maker.is_standard)


def _perhaps_swallowed(ev: Evaluator, raised: Raised, node: ast.With, frame: Frame) -> Flow:
    """Unless the code around the manager expects it."""
    if ev.is_expected_in(frame, raised.error):
        raise raised
    raised.let_go()
    ev.frame, ev.line = frame, node.lineno
    note_doubt(ev, raised)
    return None


def _within_generator(ev: Evaluator, manager: Lazy, enter: Callable[[Value], Flow]) -> Flow:
    flows: list[Flow] = []
    frame, sure, journal = ev.frame, ev.sure, ev.journal

    def on_yield(value: Value) -> None:
        if not flows:
            flows.append(None)
            # The block runs once, whichever of its branches the manager takes.
            inner, (ev.frame, ev.sure, ev.journal) = (ev.frame, ev.sure, ev.journal), (frame, sure, journal)
            try:
                flows[0] = enter(value)
            finally:
                ev.frame, ev.sure, ev.journal = inner

    manager.produce(on_yield)
    return flows[0] if flows else enter(UNKNOWN)
