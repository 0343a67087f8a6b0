"""Follows every way that a condition could go, and keeps what they have in common."""

import ast
from collections.abc import Callable, Sequence
from typing import NamedTuple

from libaudit.hosts.python.evaluator.state import Evaluator, Exit, Flow
from libaudit.hosts.python.evaluator.values import (
    MORE,
    UNKNOWN,
    UNSET,
    Maybe,
    Raised,
    Table,
    Value,
    are_same,
    either,
)
from libaudit.results import GapKind

_Changes = dict[tuple[int, Value], tuple[Value, Value]]
"""By table and key, or by list: the holder, and what it held at the end of the branch."""


class _Outcome(NamedTuple):
    flow: Flow
    changes: _Changes


def branch(ev: Evaluator, ways: Sequence[Callable[[], Flow]], variables: Table | None = None) -> Flow:
    """A way that raises is taken for one that is not taken, unless all do.

    `variables` are the running function's own, which a way that returns leaves behind.
    """
    outcomes, errors = [], []
    for way in ways:
        try:
            outcomes.append(_follow(ev, way))
        except Raised as raised:
            raised.let_go()
            errors.append(raised)
    if not outcomes and all(error.is_native for error in errors):
        raise errors[0]
    for error in errors:
        note_doubt(ev, error)
    if not outcomes:
        raise next(error for error in errors if not error.is_native)
    _merge(ev, outcomes, variables)
    exits = [outcome.flow for outcome in outcomes if outcome.flow]
    if not exits:
        return None
    kinds = {flow.kind for flow in exits}
    kind = next(kind for kind in (ast.Return, ast.Break, ast.Continue) if kind in kinds)
    is_sure = len(exits) == len(outcomes) and len(kinds) == 1 and all(flow.sure for flow in exits)
    return Exit(kind, either(flow.value for flow in exits if flow.kind is kind), is_sure)


def perhaps(ev: Evaluator, way: Callable[[], Flow]) -> Flow:
    return branch(ev, [way, lambda: None])


def one_of(ev: Evaluator, ways: Sequence[Callable[[], Value]]) -> Value:
    def returning(way: Callable[[], Value]) -> Callable[[], Flow]:
        return lambda: Exit(ast.Return, way())

    flow = branch(ev, list(map(returning, ways)))
    return flow.value if flow else UNKNOWN


def note_doubt(ev: Evaluator, error: Raised) -> None:
    """An exception that may be raised is a gap if a failed load is behind it and nothing stops it."""
    if error.is_native and not ev.would_stop(error.error):
        attempt = error.cause or error.suspects[-1]
        is_own = attempt.importers[-1:] == (ev.importing[-1].module,) and not attempt.is_search
        if error.cause or (is_own and not ev.is_in_a_bystander):
            ev.gap(GapKind.CONDITION, f"the import fails if this branch is taken: {attempt.failure}")


def _follow(ev: Evaluator, way: Callable[[], Flow]) -> _Outcome:
    outer = ev.sure, ev.journal, ev.frame, ev.line
    journal: list[tuple[Value, Value, Value]] = []
    ev.sure, ev.journal = False, journal
    try:
        flow = way()
        return _Outcome(flow, {(id(holder), key): (holder, _held(holder, key)) for holder, key, _ in journal})
    finally:
        ev.sure, ev.journal, ev.frame, ev.line = outer
        ev.steps_left -= 2 + sum(
            1 + len(old) // 8 if isinstance(holder, list) else 1 for holder, key, old in journal
        )
        for holder, key, old in reversed(journal):
            if isinstance(holder, list):
                holder[:] = old
            elif old is UNSET:
                holder.pop(key, None)
            else:
                holder[key] = old


def _held(holder: Value, key: Value) -> Value:
    return holder.copy() if isinstance(holder, list) else holder.get(key, UNSET)


def _merge(ev: Evaluator, outcomes: Sequence[_Outcome], variables: Table | None) -> None:
    going_on = [o for o in outcomes if not (o.flow and o.flow.sure and o.flow.kind is ast.Return)]
    slots = {slot: holder for outcome in outcomes for slot, (holder, _) in outcome.changes.items()}
    for slot, holder in slots.items():
        old = holder, _held(holder, slot[1])
        held = [o.changes.get(slot, old)[1] for o in (going_on if holder is variables else outcomes)]
        if isinstance(holder, list):
            ev.changing(holder)[:] = common_items(held)
        elif held:
            ev.store(holder, slot[1], either(held))


def common_items(versions: Sequence[list[Value]]) -> list[Value]:
    """What all have at their start, and then the rest of each, as items that may not be there."""
    shared = 0
    for row in zip(*versions, strict=False):
        if not all(are_same(row[0], item) for item in row[1:]):
            break
        shared += 1
    rest = (item for version in versions for item in version[shared:])
    return [
        *versions[0][:shared],
        *(MORE if i is UNKNOWN else i if isinstance(i, Maybe) else Maybe(i) for i in rest),
    ]
