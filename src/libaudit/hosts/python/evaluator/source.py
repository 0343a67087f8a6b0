"""A module's source as top-level statements, of which only those that are needed get parsed."""

import ast
import math
import re
import warnings
from collections.abc import Callable, Iterable
from functools import lru_cache, partial
from typing import Self

from libaudit.files.sightings import note
from libaudit.files.system import FileSystem
from libaudit.files.text import decode_source
from libaudit.hosts.python.evaluator.bodies import parse_around_functions, parse_header
from libaudit.hosts.python.evaluator.newer_syntax import in_older_syntax, with_lazy_imports
from libaudit.hosts.python.modules import Module
from libaudit.hosts.python.text import read_ahead
from libaudit.hosts.python.text.long_strings import Masked, mask
from libaudit.hosts.python.text.outline import ImportStatement, Outline, Row, outline_of
from libaudit.hosts.python.text.words import acts_plainly, bracket_depth, code_in
from libaudit.memo import kept, remembered
from libaudit.packages.environment import Environment
from libaudit.process.run import Importer

_MAKES_NAMES = ("globals()", "locals()", "vars()", "__dict__", "exec(", "sys.modules", "setattr(")
_MAX_JOINED = 2000
_LONGEST_PARSED_WHOLE = 100
_FIRST_INDENT = re.compile(r"\n([ \t]+)[^\s#]")
_TEXTS_AT_HAND = 2**8


class Statement:
    """A stretch of its source. A scan holds a hundred thousand, so it keeps little."""

    __slots__ = (
        "_acts",
        "_binds",
        "_line",
        "_tree",
        "_was_run",
        "defines",
        "end",
        "header_end",
        "index",
        "is_class",
        "is_dead",
        "leads",
        "plain_import",
        "source",
        "start",
    )  # fmt: skip

    is_dead: bool
    """Only a type checker enters it."""
    leads: tuple[str, ...]
    """The few names that are looked into when its package is skimmed."""

    def __init__(self, source: "Source", index: int, row: Row) -> None:
        (
            self.start, self.end, imports, self.defines, self.is_class, self.header_end,
            self.is_dead, self._binds, self._acts, self.leads,
        ) = row  # fmt: skip
        self.plain_import = imports and _shared(imports)
        self.source = source
        self.index = index
        self._line = 0
        self._was_run = False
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
    def run_part(self) -> str:
        """Of a definition, its decorators and defaults."""
        text, end = self.text, self.header_end
        return text[:end] + text[end : text.find(":\n", end)].partition("=")[2] if self.defines else text

    @property
    def acts_plainly(self) -> bool:
        """Whether its own code imports, loads or changes the process."""
        if self._acts is None:
            self._acts = acts_plainly(self.text)
        return self._acts

    @property
    def binds(self) -> tuple[str, ...]:
        """The names that it may give a value, and perhaps more."""
        return (self.defines,) if self.defines else self._binds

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
        if len(text) > _LONGEST_PARSED_WHOLE and "def " in text:
            if self.defines and not self.is_class:
                if function := parse_header(source, self.start, text):
                    return [function]
            elif outline := parse_around_functions(source, self.start, text):
                return outline
        tree = source.parse(text)
        # A bracket can carry a statement on to a line that is not indented.
        depth = bracket_depth(self.code) if tree is None else 0
        for following in source.statements[self.index + 1 : self.index + _MAX_JOINED] if depth > 0 else ():
            text += "\n" + following.text
            depth += bracket_depth(following.code)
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
    def __init__(self, outline: Outline, masked: Callable[[], Masked]) -> None:
        self.masked = masked
        """Gives the text anew, since most is never looked at again once its module has run."""
        self.length = len(outline.text)
        self.opens_libraries = outline.opens_libraries
        self.declared_global = outline.declared_global
        self.statements = [Statement(self, index, row) for index, row in enumerate(outline.rows)]
        self._ways: dict[str, set[str]] = {}

    @classmethod
    def of_text(cls, text: str) -> Self:
        outline = outline_of(text)
        return cls(outline, partial(Masked, outline.text, outline.long_strings))

    @property
    def text(self) -> str:
        """With a mark in place of each long string."""
        return self.masked().text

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
        if tree := _parse(text):
            return tree
        return (tree := _parse(in_older_syntax(text))) and with_lazy_imports(tree)


@remembered
def source_of(environment: Environment, module: Importer) -> Source | None:
    return _shelf_of(environment).source(module)


def expect_imports(environment: Environment, modules: Iterable[Module]) -> None:
    """Lets the second process start on the packages whose turn has yet to come."""
    files = environment.files
    if ahead := read_ahead.current.get():
        real = ((m.name, files.real(m.path)) for m in modules if m.kind == "source" and m.folders)
        ahead.expect(files, [(name, files.contents(path).path) for name, path in real if path])


@remembered
def _shelf_of(environment: Environment) -> "_Shelf":
    return _Shelf(environment.files)


class _Shelf:
    """Reads source files. Only the texts in recent use stay in memory."""

    def __init__(self, files: FileSystem) -> None:
        self._files = files
        self._just_read: dict[str, Masked] = {}
        self._masked = lru_cache(maxsize=_TEXTS_AT_HAND)(self._read_again)

    def source(self, module: Importer) -> Source | None:
        if (outline := self._read_ahead(module)) is None:
            if (text := self._text(module.path)) is None:
                return None
            outline = outline_of(text)
        source = Source(outline, partial(self._masked, module.path, len(outline.text)))
        self._just_read = {module.path: Masked(outline.text, outline.long_strings)}
        source.masked()
        return source

    def _read_ahead(self, module: Importer) -> Outline | None:
        if (ahead := read_ahead.current.get()) is None or (real := self._files.real(module.path)) is None:
            return None
        note(path := self._files.contents(real).path, is_read=True)
        return ahead.take(self._files, module.name, path)

    def _read_again(self, path: str, length: int) -> Masked:
        masked = self._just_read.pop(path, None) or mask(self._text(path) or "")
        if len(masked.text) == length:
            return masked
        self._files.unreadable.setdefault(path, "it changed during the scan")
        return Masked("", [])

    def _text(self, path: str) -> str | None:
        data = self._files.read_bytes(path)
        return None if data is None else decode_source(data)


@lru_cache(maxsize=2**14)
def _shared(statement: ImportStatement) -> ImportStatement:
    return statement


def _parse(text: str) -> list[ast.stmt] | None:
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(text).body or [ast.Pass()]
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None
