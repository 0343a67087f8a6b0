"""Cuts a module into its top-level statements, so that only those that are needed get parsed."""

import ast
import importlib.util
import math
import re
import warnings
from collections.abc import Callable
from functools import lru_cache, partial
from sys import intern
from typing import NamedTuple, Self

from libaudit.hosts.python.evaluator.bodies import parse_outline
from libaudit.hosts.python.evaluator.long_strings import Masked
from libaudit.hosts.python.evaluator.newer_syntax import in_older_syntax
from libaudit.hosts.python.evaluator.words import (
    acts_plainly,
    code_in,
    names_bound_in,
    names_called_in,
    names_declared_global,
)
from libaudit.memo import kept, remembered
from libaudit.packages.environment import Environment

# A line at the margin starts a statement, unless it goes on with a block or with the line before.
_STATEMENT_START = re.compile(
    r"\n(?![ \n])(?=[^\s\d#)\]}'\"\0])(?<![,(\[{\\]\n)(?!(?:else|elif|except|finally)\b)"
)
_DEFINITION = re.compile(r"(?m)^(?:async +)?(def|class) +(\w+)")
_PLAIN_IMPORT = re.compile(r"(?:from\s+(\.*)\s*([\w.]*)\s+)?import\b([\w\s.,()*\\]+)")
_COMMENT = re.compile(r"#.*|\0\d+\0")
OPENING_WORDS = (
    "CDLL",
    "cdll",
    "dlopen",
    "LoadLibrary",
    "find_library",
    "WinDLL",
    "windll",
    "PyDLL",
    "dll_directory",
)
_PARTS_OF_OPENING_WORDS = ("DLL", "dll", "dlopen", "ibrary")
_MAKES_NAMES = ("globals()", "locals()", "vars()", "__dict__", "exec(", "sys.modules", "setattr(")
_NEVER = ("if TYPE_CHECKING:", "if typing.TYPE_CHECKING:", "if t.TYPE_CHECKING:")
_ELSE = re.compile(r"\nel(?:se|if)\b")
_MAX_JOINED = 2000
_LONGEST_PARSED_WHOLE = 100
_FIRST_INDENT = re.compile(r"\n([ \t]+)[^\s#]")
_TEXTS_AT_HAND = 2**7


class ImportStatement(NamedTuple):
    origin: str | None
    """What follows `from`, without its dots; None for a plain `import`."""
    level: int
    names: list[tuple[str, str | None]]
    """Each name with its alias."""


class Statement:
    """A stretch of its source. A scan holds a hundred thousand, so it keeps little."""

    __slots__ = (
        "_acts", "_binds", "_line", "_tree", "_was_run", "defines", "end",
        "header_end", "index", "is_class", "is_dead", "plain_import", "source", "start",
    )  # fmt: skip

    def __init__(self, source: "Source", index: int, start: int, end: int) -> None:
        self.source = source
        self.index = index
        self.start = start
        self.end = end
        self.plain_import: ImportStatement | None = None
        self.defines: str | None = None
        self.is_class = self._was_run = False
        self.is_dead = False
        """Only a type checker enters it."""
        self.header_end = self._line = 0
        self._acts: bool | None = None
        self._binds: tuple[str, ...] | None = None
        self._tree: list[ast.stmt] | None = None

    @property
    def text(self) -> str:
        """With a mark in place of each long string."""
        return self.source.masked().text[self.start : self.end]

    @property
    def length(self) -> int:
        return self.end - self.start

    @property
    def code(self) -> str:
        return code_in(self.text)

    @property
    def acts_plainly(self) -> bool:
        """Whether its own code imports, loads or changes the process."""
        if self._acts is None:
            text = self.text
            self._acts = acts_plainly(text) and acts_plainly(code_in(text))
        return self._acts

    @property
    def first_calls(self) -> list[str]:
        return names_called_in(self.text[:200])[:2]

    @property
    def binds(self) -> tuple[str, ...]:
        """The names that it may give a value, and perhaps more."""
        if self.defines:
            return (self.defines,)
        if self._binds is None:
            self._binds = names_bound_in(self.text)
        return self._binds

    @property
    def indent(self) -> str:
        """That of a class's methods."""
        if not self.is_class:
            return ""
        text = self.text
        end_of_header = text.find(":\n", self.header_end)
        found = _FIRST_INDENT.search(text, end_of_header) if end_of_header >= 0 else None
        first = _FIRST_INDENT.search(text, self.header_end)
        return min((indent[1] for indent in (found, first) if indent), key=len, default="")

    def tree_to_run(self) -> list[ast.stmt] | None:
        """None when it does not parse. Most statements run once, so only a second run keeps the tree."""
        tree = self._parsed() if self._tree is None else self._tree
        if self._was_run:
            self._tree = tree
        self._was_run = True
        return tree

    def _parsed(self) -> list[ast.stmt] | None:
        source, text = self.source, self.text
        if self.defines and len(text) > _LONGEST_PARSED_WHOLE:
            indent = self.indent
            if (indent or not self.is_class) and (outline := parse_outline(source, self.start, text, indent)):
                return outline
        tree = source.parse(text)
        # A bracket can carry a statement on to a line that is not indented.
        depth = _bracket_depth(self.code) if tree is None else 0
        for following in source.statements[self.index + 1 : self.index + _MAX_JOINED] if depth > 0 else ():
            text += "\n" + following.text
            depth += _bracket_depth(following.code)
            following._tree = []
            if depth <= 0:
                return source.parse(text)
        return tree

    @property
    def line(self) -> int:
        if not self._line:
            self._line = self.source.masked().lines_in(self.source.text[: self.start]) + 1
        return self._line


class Source:
    def __init__(self, masked: Callable[[], Masked]) -> None:
        self.masked = masked
        """Gives the text anew, since most is never looked at again once its module has run."""
        self._ways: dict[str, set[str]] = {}
        text = masked().text
        self.length = len(text)
        self.opens_libraries = any(map(text.__contains__, _PARTS_OF_OPENING_WORDS)) and any(
            map(text.__contains__, OPENING_WORDS)
        )
        self.statements = _statements_in(self, text)

    @classmethod
    def of_text(cls, text: str) -> Self:
        masked = Masked(text)
        return cls(lambda: masked)

    @property
    def text(self) -> str:
        """With a mark in place of each long string."""
        return self.masked().text

    @kept
    def declared_global(self) -> frozenset[str]:
        return names_declared_global(self.text)

    @kept
    def first_name_maker(self) -> float:
        """The index of the first statement that may bind names without spelling them out."""
        first = min((at for at in map(self.text.find, _MAKES_NAMES) if at >= 0), default=math.inf)
        return next((s.index for s in self.statements if first < s.end), math.inf)

    def ways_to(self, name: str) -> set[str]:
        """The name, and the functions and classes that mention it."""
        if name not in self._ways:
            find = self.text.find
            users = (s.defines for s in self.statements if s.defines and find(name, s.start, s.end) >= 0)
            self._ways[name] = {name, *users}
        return self._ways[name]

    def parse(self, text: str) -> list[ast.stmt] | None:
        text = self.masked().restored(text)
        return _parse(text) or _parse(in_older_syntax(text))


def _statements_in(source: Source, text: str) -> list[Statement]:
    head, *parts = _STATEMENT_START.split("\n" + text)
    statements = [Statement(source, 0, 0, max(len(head) - 1, 0))]
    start = after = len(head)
    for part in parts:
        at, after = after, after + len(part) + 1
        # A comment that ends in a comma keeps a decorator and its definition in one part.
        found = _DEFINITION.search(part) if part[0] == "@" else _DEFINITION.match(part)
        if part[0] == "@" and not found:
            continue
        statement = Statement(source, len(statements), start, after - 1)
        statements.append(statement)
        if found:
            kind, name = found.groups()
            statement.defines, statement.is_class = intern(name), kind == "class"
            statement.header_end = at + found.start() - start
        elif part.startswith(("from ", "import ")):
            statement.plain_import = _plain_import(part)
        elif part.startswith(_NEVER):
            statement.is_dead = not _ELSE.search(part)
        start = after
    return statements


def decode_source(data: bytes) -> str | None:
    """None for what Python itself could not decode."""
    try:
        return importlib.util.decode_source(data)
    except (SyntaxError, ValueError, LookupError):
        return None


class _Unreadable(Exception):
    pass


@remembered
def source_of(environment: Environment, path: str) -> Source | None:
    try:
        return Source(partial(_reader(environment), path))
    except _Unreadable:
        return None


@remembered
def _reader(environment: Environment) -> Callable[[str], Masked]:
    """Only the texts in recent use stay in memory."""
    files, lengths = environment.files, dict[str, int]()

    @lru_cache(maxsize=_TEXTS_AT_HAND)
    def read(path: str) -> Masked:
        data = files.read_bytes(path)
        text = None if data is None else decode_source(data)
        if text is not None and lengths.setdefault(path, len(text)) == len(text):
            return Masked(text)
        if path not in lengths:
            raise _Unreadable
        files.unreadable.setdefault(path, "it changed during the scan")
        return Masked("")

    return read


@lru_cache(maxsize=2**14)
def _plain_import(text: str) -> ImportStatement | None:
    """Most statements that matter are one import, which needs no parser."""
    match = _PLAIN_IMPORT.fullmatch(_COMMENT.sub("", text) if "#" in text or "\0" in text else text)
    if match is None:
        return None
    dots, origin, listed = match.groups("")
    if listed.count("(") != listed.count(")") or listed.endswith("\\"):
        return None
    items = map(str.split, listed.replace("\\", " ").strip().strip("()").split(","))
    names = [(intern(words[0]), words[2] if len(words) == 3 else None) for words in items if words]
    return ImportStatement(None if match[2] is None else origin, len(dots), names)


def _bracket_depth(text: str) -> int:
    return sum(map(text.count, "([{")) - sum(map(text.count, ")]}"))


def _parse(text: str) -> list[ast.stmt] | None:
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(text).body or [ast.Pass()]
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None
