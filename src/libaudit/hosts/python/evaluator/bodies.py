"""Leaves functions unparsed until they are called. Most of a class's methods never are."""

import ast
import re
from functools import cache, lru_cache
from typing import Protocol

from libaudit.hosts.python.text.long_strings import Masked

_WORKED_OUT_DEFAULT = re.compile(r"""=(?! ?(?:None|True|False|-?[\d.]+|"[^"]*"|'[^']*'|\(\)) *[,)\n])""")


class _Source(Protocol):
    def masked(self) -> Masked: ...

    def parse(self, text: str) -> list[ast.stmt] | None: ...


class _PutOff(list[ast.stmt]):
    """An empty body that knows where the whole function is."""

    __slots__ = ("end", "has_signature", "source", "start")

    def __init__(self, source: _Source, start: int, end: int, has_signature: bool) -> None:
        self.source, self.start, self.end, self.has_signature = source, start, end, has_signature


@cache
def _functions_at(indent: str) -> re.Pattern[str]:
    name = rf"\n{indent}(?:async )?def \w++"
    signature = rf"(?:.*\n{indent}[ \t)])*?.*:[ \t]*"
    return re.compile(rf"({name})({signature})((?:\n{indent}[ \t].*+|\n[ \t]*+(?:#.*+)?(?=\n))++)")


def parse_outline(source: _Source, start: int, text: str, indent: str) -> list[ast.stmt] | None:
    """One definition whose functions are at this indent. None where its layout is too unusual.

    A signature is put off too, unless it has a default that is worked out when the function is defined.
    """
    bodies: dict[int, _PutOff] = {}
    parts, line, at = _functions_at(indent).split("\n" + text), 0, start - 1
    lines_in, outline = source.masked().lines_in, list[str]()
    for position in range(0, len(parts) - 1, 4):
        before, name, signature, body = parts[position : position + 4]
        is_kept = bool(_WORKED_OUT_DEFAULT.search(signature))
        line, at = line + lines_in(before) + 1, at + len(before)
        bodies[line] = _PutOff(source, at + 1, at := at + len(name) + len(signature) + len(body), is_kept)
        in_signature, in_body = lines_in(signature), lines_in(body)
        stub = f"{signature}\n{indent} pass" if is_kept else "():pass" + "\n" * (in_signature + 1)
        outline += before, name, stub, "\n" * (in_body - 1)
        line += in_signature + in_body
    tree = source.parse("".join([*outline, parts[-1]])[1:])
    if not tree or not isinstance(tree[0], ast.ClassDef | ast.FunctionDef | ast.AsyncFunctionDef):
        return None
    for node in tree[0].body if indent else tree:
        if isinstance(node, (ast.FunctionDef, ast.AsyncFunctionDef)):
            node.body = bodies.pop(node.lineno, node.body)
    return None if bodies else tree


def has_signature(function: ast.FunctionDef | ast.Lambda) -> bool:
    """If not, `body_of` supplies it, and all its defaults are constants."""
    return not isinstance(function.body, _PutOff) or function.body.has_signature


def body_of(function: ast.FunctionDef) -> list[ast.stmt] | None:
    """None when it does not parse."""
    if isinstance(body := function.body, _PutOff):
        text, lines_before = body.source.masked().text[body.start : body.end], function.lineno - 1
        if text[:1].isspace():
            tree = body.source.parse("\n" * (lines_before - 1) + "if 1:\n" + text)
            tree = tree[0].body if tree and isinstance(tree[0], ast.If) else None
        else:
            tree = body.source.parse("\n" * lines_before + text)
        function.body = []
        if tree and isinstance(whole := tree[0], ast.FunctionDef):
            function.args, function.body = whole.args, whole.body
            slim(function)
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
