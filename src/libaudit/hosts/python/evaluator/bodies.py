"""Leaves functions unparsed until they are used. Most of a class's methods never are."""

import ast
import re
from functools import lru_cache
from typing import Protocol

from libaudit.hosts.python.text.long_strings import Masked

_WORKED_OUT_DEFAULT = re.compile(r"""=(?! ?(?:None|True|False|-?[\d.]+|"[^"]*"|'[^']*'|\(\)) *[,)\n])""")
_DEF = re.compile(r"(?m)^[ \t]*+(?:async )?def ")
_HEADER = re.compile(r"([ \t]*+)(def \w++)((?:.*\n\1[ \t)\]])*?.*:[ \t]*)\n(?=[\s#])")
_GOES_ON = r".*+(?:\n\1[ \t)\]].*+|\n[ \t]*+(?:#.*+)?(?=\n))*+"
_INNER = re.compile(rf"\n([ \t]++)(?=[@d])((?:@{_GOES_ON}\n\1)*+)def (\w++){_GOES_ON}")
_BLOCKS = ("body", "orelse", "finalbody", "handlers", "cases")


class _Source(Protocol):
    def masked(self) -> Masked: ...

    def parse(self, text: str) -> list[ast.stmt] | None: ...


class InnerFunction(ast.stmt):
    """Stands for a `def` in a class or a block, with its decorators."""

    name: str
    source: _Source
    span: tuple[int, int]
    is_inert: bool
    """It has no decorator, and only constants for defaults, so defining it cannot fail or act."""

    def parsed(self) -> ast.FunctionDef:
        """One that does not parse has no body."""
        start, end = self.span
        text = self.source.masked().text[start:end]
        return (
            parse_header(self.source, start, text, self.lineno)
            or _function(self.source, text, self.lineno)
            or _empty_function(self.name, self.lineno)
        )


class _PutOff(list[ast.stmt]):
    """An empty body that knows where its whole function is."""

    __slots__ = ("has_signature", "source", "span")

    def __init__(self, source: _Source, span: tuple[int, int], has_signature: bool) -> None:
        self.source, self.span, self.has_signature = source, span, has_signature


def _function(source: _Source, text: str, line: int) -> ast.FunctionDef | None:
    """Parsed as if it began in this line of its statement."""
    if text[:1].isspace():
        tree = source.parse("\n" * (line - 2) + "if 1:\n" + text)
        tree = tree[0].body if tree and isinstance(tree[0], ast.If) else None
    else:
        tree = source.parse("\n" * (line - 1) + text)
    return tree[0] if tree and isinstance(tree[0], ast.FunctionDef) else None


def _empty_function(name: str, line: int) -> ast.FunctionDef:
    signature = ast.arguments([], [], None, [], [], None, [])
    return ast.FunctionDef(name, signature, [], [], None, lineno=line)


def parse_header(source: _Source, start: int, text: str, line: int = 1) -> ast.FunctionDef | None:
    """A function without its body. None where its layout is too unusual.

    The signature is put off too, unless it has a default that is worked out when the function is defined.
    """
    first = _DEF.search(text)
    found = first and _HEADER.match(text, first.start())
    if not found or text.count("(") != text.count(")"):
        return None
    has_signature = bool(_WORKED_OUT_DEFAULT.search(found[3]))
    if has_signature:
        function = _function(source, f"{text[: found.end(3)]}\n{found[1]} pass", line)
    elif found.start():
        function = _function(source, f"{text[: found.end(2)]}():pass", line)
    else:
        function = _empty_function(found[2].removeprefix("def "), line)
    if function:
        function.body = _PutOff(source, (start + found.start(), start + len(text)), has_signature)
    return function


def parse_around_functions(source: _Source, start: int, text: str) -> list[ast.stmt] | None:
    """A class or a block, with an `InnerFunction` for each function. None where its layout is too unusual."""
    functions: dict[int, InnerFunction] = {}
    lines_in, outline, line, done = source.masked().lines_in, list[str](), 1, 0
    for found in _INNER.finditer(text):
        before, whole = text[done : found.start()], found[0]
        line += lines_in(before)
        function = functions[line + 1] = InnerFunction()
        function.name, function.source, function.lineno = found[3], source, line + 1
        function.span, done = (start + found.start() + 1, start + found.end()), found.end()
        function.is_inert = not found[2] and not _WORKED_OUT_DEFAULT.search(whole.partition(":\n")[0])
        line += (length := lines_in(whole))
        outline += before, "\n", found[1], "pass", "\n" * (length - 1)
    tree = source.parse("".join([*outline, text[done:]]))
    pending: list[list[ast.stmt]] = [tree] if tree and functions else []
    while pending:
        for position, node in enumerate(block := pending.pop()):
            if type(node) is ast.Pass:
                block[position] = functions.pop(node.lineno, node)
            else:
                pending += (getattr(node, part) for part in _BLOCKS if hasattr(node, part))
    return None if functions else tree


def has_signature(function: ast.FunctionDef | ast.Lambda) -> bool:
    """If not, `body_of` supplies it, and all its defaults are constants."""
    return not isinstance(function.body, _PutOff) or function.body.has_signature


def body_of(function: ast.FunctionDef) -> list[ast.stmt] | None:
    """None when it does not parse."""
    if isinstance(body := function.body, _PutOff):
        text = body.source.masked().text[slice(*body.span)]
        function.body = []
        if whole := _function(body.source, text, function.lineno):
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
