"""Leaves the bodies of functions unparsed until they are called. Most of a class's methods never are."""

import ast
import re
from functools import cache, lru_cache
from typing import Protocol


class _Source(Protocol):
    @property
    def text(self) -> str: ...

    def parse(self, text: str) -> list[ast.stmt] | None: ...

    def lines_in(self, text: str) -> int: ...


class _PutOff(list[ast.stmt]):
    """An empty body that knows where the real one is."""

    __slots__ = ("end", "lines_before", "source", "start")

    def __init__(self, source: _Source, lines_before: int, start: int, end: int) -> None:
        self.source, self.lines_before, self.start, self.end = source, lines_before, start, end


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
                node.body = _PutOff(source, before, *body)
    return None if bodies else tree


def body_of(function: ast.FunctionDef) -> list[ast.stmt] | None:
    """None when it does not parse."""
    if isinstance(body := function.body, _PutOff):
        text = body.source.text[body.start : body.end]
        tree = body.source.parse("\n" * (body.lines_before - 1) + "if 1:" + text)
        function.body = tree[0].body if tree and isinstance(tree[0], ast.If) else []
    return function.body or None


def slim(function: ast.FunctionDef | ast.Lambda) -> None:
    """Leaves of its signature only names and defaults, which halves what an uncalled function keeps."""
    signature = function.args
    for parameters in (signature.args, signature.kwonlyargs):
        parameters[:] = [_parameter(parameter.arg) for parameter in parameters]
    if isinstance(function, ast.FunctionDef):
        function.returns = None


@lru_cache(maxsize=2**12)
def _parameter(name: str) -> ast.arg:
    return ast.arg(name)
