"""The patterns of `match`."""

import ast

from libaudit.hosts.python.evaluator import names
from libaudit.hosts.python.evaluator.operators import compare, truth
from libaudit.hosts.python.evaluator.state import Evaluator
from libaudit.hosts.python.evaluator.values import SCALARS, UNKNOWN, Frame, Ref, Value, is_whole


def matches(ev: Evaluator, pattern: ast.pattern, subject: Value, frame: Frame) -> bool | None:
    """None when it cannot be decided. It binds the pattern's names."""
    match pattern:
        case ast.MatchValue(value):
            return compare(ev, subject, ast.Eq(), ev.value(value, frame))
        case ast.MatchSingleton(singleton):
            return compare(ev, subject, ast.Is(), singleton)
        case ast.MatchAs(inner, name):
            if name:
                names.write(ev, name, subject, frame)
            return matches(ev, inner, subject, frame) if inner else True
        case ast.MatchOr(options):
            answers = [matches(ev, option, subject, frame) for option in options]
            return True if True in answers else None if None in answers else False
        case ast.MatchSequence(parts) if isinstance(subject, (list, tuple)) and is_whole(subject):
            return _sequence(ev, parts, list(subject), frame)
        case ast.MatchSequence() | ast.MatchMapping() if isinstance(subject, SCALARS):
            return False
        case ast.MatchClass(kind, [], [], []):
            return truth(ev, ev.call(Ref("builtins.isinstance"), [subject, ev.value(kind, frame)]))
    for node in ast.walk(pattern):
        if isinstance(node, (ast.MatchAs, ast.MatchStar)) and node.name:
            names.write(ev, node.name, UNKNOWN, frame)
    return None


def _sequence(ev: Evaluator, parts: list[ast.pattern], items: list[Value], frame: Frame) -> bool | None:
    for position, part in enumerate(parts):
        if isinstance(part, ast.MatchStar) and len(items) >= len(parts) - 1:
            end = len(items) - (len(parts) - position - 1)
            items = [*items[:position], items[position:end], *items[end:]]
            parts = [*parts[:position], ast.MatchAs(None, part.name), *parts[position + 1 :]]
    if len(items) != len(parts):
        return False
    answers = [matches(ev, part, item, frame) for part, item in zip(parts, items, strict=True)]
    return False if False in answers else None if None in answers else True
