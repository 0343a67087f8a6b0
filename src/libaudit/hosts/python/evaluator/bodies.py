"""Leaves the bodies of functions unparsed until they are called. Most of a class's methods never are."""

import ast
import re
from collections.abc import Callable
from functools import cache

Parse = Callable[[str], list[ast.stmt] | None]
_PUT_OFF = "put_off"


@cache
def _functions_at(indent: str) -> re.Pattern[str]:
    header = rf"\n{indent}(?:async )?def (?:.*\n{indent}[ \t)])*?.*:[ \t]*"
    return re.compile(rf"({header})((?:\n{indent}[ \t].*|\n[ \t]*(?:#.*)?(?=\n))++)")


def parse_outline(
    text: str, indent: str, parse: Parse, lines_in: Callable[[str], int]
) -> list[ast.stmt] | None:
    """One definition whose functions are at this indent. None where its layout is too unusual."""
    bodies: dict[int, str] = {}
    parts, line = _functions_at(indent).split("\n" + text), 0
    for position, part in enumerate(parts):
        length = lines_in(part)
        if position % 3 == 2:
            bodies[line] = part
            parts[position] = f"\n{indent} pass" + "\n" * (length - 1)
        line += length
    tree = parse("".join(parts)[1:])
    if not tree or not isinstance(tree[0], ast.ClassDef | ast.FunctionDef | ast.AsyncFunctionDef):
        return None
    for node in tree[0].body if indent else tree:
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
            before = node.body[0].lineno - 1
            if (body := bodies.pop(before, None)) is not None:
                vars(node)[_PUT_OFF] = "\n" * (before - 1) + "if 1:" + body, parse
    return None if bodies else tree


def body_of(function: ast.FunctionDef) -> list[ast.stmt] | None:
    """None when it does not parse."""
    if put_off := vars(function).pop(_PUT_OFF, None):
        text, parse = put_off
        tree = parse(text)
        function.body = tree[0].body if tree and isinstance(tree[0], ast.If) else []
    return function.body or None
