"""Rewrites the commonest syntax of later Pythons so that the running one parses it, with the same loads."""

import ast
import re

_LAZY = "__lazy_import__"
_PARAMETERS = r"\[(?:[^\[\]]|\[(?:[^\[\]]|\[[^\[\]]*+\])*+\])*+\]"
_REWRITES = (
    (rf"(?m)^(\s*+(?:async +)?(?:def|class) +\w+){_PARAMETERS}", r"\1"),  # type parameters, 3.12
    (rf"(?m)^([ \t]*+)type +(\w+)(?:{_PARAMETERS})? *=", r"\1\2 = lambda:"),  # aliases are lazy, 3.12
    (r"(?m)^([ \t]*+except\*? +)([\w.]+(?:, *[\w.]+)+):", r"\1(\2):"),  # 3.14
    (r"""(?<=[\s(\[{,=+])([rR]?)[tT]([rR]?["'])""", r"\1f\2"),  # template strings, 3.14
    (r"(?m)^([ \t]*+)lazy +(?=import |from )", rf"\1if {_LAZY}: "),  # 3.15
)
_F_STRING = re.compile(r"""\b([rR]?[fF][rR]?)(["'])((?:[^{}\n]|\{\{|\}\}|\{[^{}\n]*+\})*?)\2""")


def in_older_syntax(text: str) -> str:
    for pattern, replacement in _REWRITES:
        text = re.sub(pattern, replacement, text)
    return _F_STRING.sub(_requoted, text)


def _requoted(string: re.Match[str]) -> str:
    """Since 3.12 a field may use the string's own quotes."""
    prefix, quote, body = string.groups()
    other = "'''" if quote == '"' else '"""'
    return f"{prefix}{other}{body}{other}" if quote in body and not body.endswith(other[0]) else string[0]


def with_lazy_imports(tree: list[ast.stmt]) -> list[ast.stmt]:
    """Marks the rewritten ones as Python 3.15's own parser does."""
    for node in (node for statement in tree for node in ast.walk(statement)):
        match node:
            case ast.If(test=ast.Name(id=name)) if name == _LAZY:
                node.test = ast.copy_location(ast.Constant(True), node.test)
                vars(node.body[0])["is_lazy"] = 1
    return tree
