"""Cuts a module into its top-level statements, and tells of each what needs no parser."""

import re
from collections.abc import Iterator
from functools import lru_cache
from sys import intern
from typing import Literal, NamedTuple

from libaudit.hosts.python.text.long_strings import mask
from libaudit.hosts.python.text.words import (
    acts_plainly,
    bracket_depth,
    code_in,
    leads_in,
    leads_in_header,
    names_bound_in,
    names_declared_global,
    opens_libraries,
)

_AT_THE_MARGIN = re.compile(r"\n(?![ \n])(?=[^\s\d#)\]}'\"\0])(?!(?:else|elif|except|finally)\b)")
_OPEN_ENDS = (",", "(", "[", "{", "\\")
_DEFINITION = re.compile(r"(?:async +)?(def|class) +(\w+)")
_PLAIN_IMPORT = re.compile(r"(?:from\s+(\.*)\s*([\w.]*)\s+)?import\b([\w\s.,()*\\]+)")
_IMPORT_IN_BLOCK = re.compile(r"\n {2,4}((?:from \S+ )?import (?:\([^()]*\)|.*))")
_COMMENT = re.compile(r"#.*|\0\d+\0")
_NEVER = ("if TYPE_CHECKING:", "if typing.TYPE_CHECKING:", "if t.TYPE_CHECKING:")
SELDOM_ENTERED = re.compile(r"if (?:__name__|[\w.]*TYPE_CHECKING)")
_ELSE = re.compile(r"\nel(?:se|if)\b")

Names = tuple[str, ...]
Block = Literal["try", "if"] | None
ImportStatement = tuple[str | None, int, tuple[tuple[str, str | None], ...]]
"""What follows `from` without its dots, or None; the number of dots; each name with its alias."""
Row = tuple[int, int, ImportStatement | None, str | None, bool, int, bool, Names, bool | None, Names]
"""The fields of a `Statement`, in the order in which it takes them."""


class Outline(NamedTuple):
    """Built-in types only, so that it can pass between processes."""

    text: str
    long_strings: list[str | int]
    opens_libraries: bool
    declared_global: Names
    rows: list[Row]


def outline_of(source: str) -> Outline:
    text, strings = mask(source)
    head, *parts = _statements_in(text)
    rows = [_row(text, 0, max(len(head) - 1, 0))]
    start = after = len(head)
    for part in parts:
        at, after = after, after + len(part) + 1
        if found := _DEFINITION.match(part):
            name, is_class, header = intern(found[2]), found[1] == "class", at - start
            bases = part[found.end() : part.find(":", found.end())] if is_class else ""
            leads = leads_in_header(text[start : start + header], bases) if header or bases else ()
            rows.append((start, after - 1, None, name, is_class, header, False, (), None, leads))
        elif part[0] == "@":
            continue
        else:
            rows.append(_row(text, start, after - 1))
        start = after
    return Outline(text, strings, opens_libraries(text), names_declared_global(text), rows)


def _statements_in(text: str) -> Iterator[str]:
    """A line at the margin starts one, unless it goes on with a block or with the line before."""
    begun: list[str] = []
    depth = 0
    for part in _AT_THE_MARGIN.split("\n" + text):
        if part.endswith(_OPEN_ENDS):  # as a comment or a tuple may too
            depth += bracket_depth(code := code_in(part))
            if depth > 0 or code.endswith("\\"):
                begun.append(part)
                continue
        yield "\n".join([*begun, part]) if begun else part
        begun, depth = [], 0
    if begun:
        yield "\n".join(begun)


def imports_in(source: str) -> Iterator[tuple[ImportStatement, Block]]:
    """Those at the margin, and those under a `try` or an `if` there."""
    for part in _statements_in(mask(source).text):
        if part.startswith(("from ", "import ")) and (statement := plain_import(part)):
            yield statement, None
        elif part.startswith("try:"):
            yield from ((statement, "try") for statement in imports_in_block(part))
        elif part.startswith("if ") and not SELDOM_ENTERED.match(part):
            yield from ((statement, "if") for statement in imports_in_block(part))


def imports_in_block(text: str) -> Iterator[ImportStatement]:
    """Those that are indented once, other than in a handler."""
    return filter(None, map(plain_import, _IMPORT_IN_BLOCK.findall(text.partition("\nexcept")[0])))


def _row(whole: str, start: int, end: int) -> Row:
    text = whole[start:end]
    if text.startswith(("from ", "import ")) and (statement := plain_import(text)):
        return start, end, statement, None, False, 0, False, (), True, ()
    if text.startswith(_NEVER) and not _ELSE.search(text):
        return start, end, None, None, False, 0, True, (), False, ()
    return start, end, None, None, False, 0, False, names_bound_in(text), acts_plainly(text), leads_in(text)


@lru_cache(maxsize=2**10)
def plain_import(text: str) -> ImportStatement | None:
    """Most statements that matter are one import."""
    match = _PLAIN_IMPORT.fullmatch(_COMMENT.sub("", text) if "#" in text or "\0" in text else text)
    if match is None or match[3].count("(") != match[3].count(")") or match[3].endswith("\\"):
        return None
    items = map(str.split, match[3].replace("\\", " ").strip().strip("()").split(","))
    names = [(intern(words[0]), words[2] if len(words) == 3 else None) for words in items if words]
    return match[2] and intern(match[2]), len(match[1] or ""), tuple(names)


def absolute_name(package: object, level: int, name: str) -> str | None:
    if not level:
        return name
    parts = package.split(".") if isinstance(package, str) and package else []
    return ".".join(filter(None, [*parts[: len(parts) - level + 1], name])) if len(parts) >= level else None


def modules_named(statement: ImportStatement, package: str | None) -> list[str]:
    """Whatever it takes from a package is counted as a module."""
    origin, level, names = statement
    if origin is None:
        return [name for name, _ in names]
    base = absolute_name(package, level, origin)
    return [base, *(f"{base}.{name}" for name, _ in names)] if base else []
