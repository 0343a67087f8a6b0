"""Leaves the bodies of functions unparsed until they are called. Most of a class's methods never are."""

import ast
import re
from functools import cache
from typing import Protocol

_PUT_OFF = "put_off"


class _Source(Protocol):
    @property
    def text(self) -> str: ...

    def parse(self, text: str) -> list[ast.stmt] | None: ...

    def lines_in(self, text: str) -> int: ...


@cache
def _functions_at(indent: str) -> re.Pattern[str]:
    header = rf"\n{indent}(?:async )?def (?:.*\n{indent}[ \t)])*?.*:[ \t]*"
    return re.compile(rf"({header})((?:\n{indent}[ \t].*|\n[ \t]*(?:#.*)?(?=\n))++)")


def parse_outline(source: _Source, start: int, text: str, indent: str) -> list[ast.stmt] | None:
    """One definition whose functions are at this indent. None where its layout is too unusual."""
    bodies: dict[int, tuple[int, int]] = {}
    parts, line, at = _functions_at(indent).split("\n" + text), 0, start - 1
    for position, part in enumerate(parts):
        length = source.lines_in(part)
        if position % 3 == 2:
            bodies[line] = at, at + len(part)
            parts[position] = f"\n{indent} pass" + "\n" * (length - 1)
        line, at = line + length, at + len(part)
    tree = source.parse("".join(parts)[1:])
    if not tree or not isinstance(tree[0], ast.ClassDef | ast.FunctionDef | ast.AsyncFunctionDef):
        return None
    for node in tree[0].body if indent else tree:
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
            before = node.body[0].lineno - 1
            if (body := bodies.pop(before, None)) is not None:
                vars(node)[_PUT_OFF] = source, before, *body
                node.body = []
    return None if bodies else tree


def body_of(function: ast.FunctionDef) -> list[ast.stmt] | None:
    """None when it does not parse."""
    if put_off := vars(function).pop(_PUT_OFF, None):
        source, before, start, end = put_off
        tree = source.parse("\n" * (before - 1) + "if 1:" + source.text[start:end])
        function.body = tree[0].body if tree and isinstance(tree[0], ast.If) else []
    return function.body or None
