"""Cuts a module into its top-level statements, so that only those that are needed get parsed."""

import ast
import importlib.util
import math
import re
import warnings
from functools import lru_cache
from sys import intern
from typing import NamedTuple

from libaudit.files.compression import zstd
from libaudit.hosts.python.evaluator.bodies import parse_outline
from libaudit.hosts.python.evaluator.newer_syntax import in_older_syntax
from libaudit.memo import kept, remembered
from libaudit.packages.environment import Environment

# A line at the margin starts a statement, unless it goes on with a block or with the line before.
_STATEMENT_START = re.compile(r"\n(?=[^\s\d#)\]}'\"\0])(?<![,(\[{\\]\n)(?!(?:else|elif|except|finally)\b)")
_WHOLE_TOKENS = re.compile(r"""(?:[^'"#]|'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*")*+""")
_DEFINITION = re.compile(r"(?m)^(?:async +)?(def|class) +(\w+)")
_PLAIN_IMPORT = re.compile(r"(?:from\s+(\.*)\s*([\w.]*)\s+)?import\b([\w\s.,()*\\]+)")
_COMMENT = re.compile(r"#.*|\0\d+\0")
_LONG_STRING = re.compile(r"\0(\d+)\0")
_NOT_CODE = re.compile(r"""#.*|"(?:[^"\\\n{]|\\.)*+"|'(?:[^'\\\n{]|\\.)*+'""")
_DOTTED_NAME = re.compile(r"(?<![\w.])[^\W\d][\w.]*+")
_TARGETS = re.compile(
    r"(?m)^[ \t]*+(?:(?:async +)?(?:def|class) (\w+)|([\w, ()*\[\]]+?) *(?::[^=\n]+)?[-+|*/&]?=(?!=))"
)
_BOUND_ELSEWHERE = re.compile(r"\bfor ([\w, ()]+?) in\b|\bas (\w+)|(\w+) *:=|(?<==) *(\w+) *=(?!=)")
_WORD = re.compile(r"\w+")
_GLOBAL = re.compile(r"global +([\w, ]+)")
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
_ENDS_HEADER = re.compile(r"[\w)\]]:\n[ \t]+r?\Z")
_MAX_JOINED = 2000
_LONGEST_UNPACKED = 1000
_LONGEST_PARSED_WHOLE = 150
_FIRST_INDENT = re.compile(r"\n([ \t]+)[^\s#]")
_ONE_TARGET = re.compile(r"(\w+)(?:: [\w\[\]., |]+)? = ")
_BLOCKS = ("if ", "try", "for ", "with ", "while ", "match ")


class ImportStatement(NamedTuple):
    origin: str | None
    """What follows `from`, without its dots; None for a plain `import`."""
    level: int
    names: list[tuple[str, str | None]]
    """Each name with its alias."""


class Statement:
    """A stretch of its source. A scan holds hundreds of thousands, so it keeps little."""

    __slots__ = (
        "_binds", "_end", "_line", "_start", "_tree", "_was_run",
        "defines", "header_end", "index", "is_class", "is_dead", "plain_import", "source",
    )  # fmt: skip

    def __init__(self, source: "Source", index: int, start: int, text: str) -> None:
        self.source, self.index, self._start, self._end = source, index, start, start + len(text)
        self.plain_import: ImportStatement | None = None
        self.defines: str | None = None
        self.is_class = self._was_run = False
        self.is_dead = False
        """Only a type checker enters it."""
        self.header_end = self._line = 0
        self._binds: tuple[str, ...] | None = None
        self._tree: list[ast.stmt] | None = None
        if text.startswith(("from ", "import ")):
            self.plain_import = _plain_import(text)
        elif text.startswith(("def ", "class ", "@", "async ")) and (found := _DEFINITION.search(text)):
            self.defines, self.is_class, self.header_end = (
                intern(found[2]),
                found[1] == "class",
                found.start(),
            )
        elif text.startswith(_NEVER):
            self.is_dead = not _ELSE.search(text)

    @property
    def text(self) -> str:
        """With a mark in place of each long string."""
        return self.source.text[self._start : self._end]

    @property
    def length(self) -> int:
        return self._end - self._start

    @property
    def code(self) -> str:
        return code_in(self.text)

    @property
    def binds(self) -> tuple[str, ...]:
        """The names that it may give a value, and perhaps more."""
        if self.defines:
            return (self.defines,)
        if self._binds is None:
            self._binds = _names_bound_in(self.text)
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
            if (indent or not self.is_class) and (
                outline := parse_outline(source, self._start, text, indent)
            ):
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
            self._line = self.source.lines_in(self.source.text[: self._start]) + 1
        return self._line


class Source:
    def __init__(self, text: str) -> None:
        self._long_strings: list[str] = []
        self._ways: dict[str, set[str]] = {}
        self._text = text = self._without_long_strings(text.replace("\0", ""))
        self._packed = b""
        self.length = len(text)
        self.opens_libraries = any(map(text.__contains__, _PARTS_OF_OPENING_WORDS)) and any(
            map(text.__contains__, OPENING_WORDS)
        )
        head, *parts = _STATEMENT_START.split("\n" + text)
        self.statements = statements = [Statement(self, 0, 0, head[1:])]
        decorators, start = "", len(head)
        for part in parts:
            if part.startswith("@") and not _DEFINITION.search(part):
                decorators += part + "\n"
            else:
                statements.append(Statement(self, len(statements), start, decorators + part))
                decorators, start = "", start + len(decorators) + len(part) + 1

    @property
    def text(self) -> str:
        """With a mark in place of each long string."""
        return _unpacked(self._packed).text if self._packed else self._text

    def put_away(self) -> None:
        """Once its module has run, most source is never looked at again."""
        if not self._packed and self.length > _LONGEST_UNPACKED:
            parts = "\0".join([str(len(self._long_strings)), *self._long_strings, self._text])
            self._packed = zstd.compress(parts.encode(errors="surrogatepass"), 1)
            self._text, self._long_strings = "", []

    @kept
    def declared_global(self) -> frozenset[str]:
        return frozenset(_WORD.findall(" ".join(_GLOBAL.findall(self.text))))

    @kept
    def first_name_maker(self) -> float:
        """The index of the first statement that may bind names without spelling them out."""
        first = min((at for at in map(self.text.find, _MAKES_NAMES) if at >= 0), default=math.inf)
        return next((s.index for s in self.statements if first < s._end), math.inf)

    def ways_to(self, name: str) -> set[str]:
        """The name, and the functions and classes that mention it."""
        if name not in self._ways:
            self._ways[name] = {name, *(s.defines for s in self.statements if s.defines and name in s.text)}
        return self._ways[name]

    def restored(self, text: str) -> str:
        if "\0" not in text:
            return text
        strings = _unpacked(self._packed).long_strings if self._packed else self._long_strings
        return _LONG_STRING.sub(lambda mark: strings[int(mark[1])], text)

    def lines_in(self, text: str) -> int:
        return self.restored(text).count("\n")

    def parse(self, text: str) -> list[ast.stmt] | None:
        text = self.restored(text)
        return _parse(text) or _parse(in_older_syntax(text))

    def _without_long_strings(self, text: str) -> str:
        """Docstrings often hold lines that look like imports."""
        parts: list[str] = []
        done = 0
        double, single = text.find('"""'), text.find("'''")
        while double >= 0 or single >= 0:
            start = double if single < 0 or 0 <= double < single else single
            after = start + 3
            before = text[text.rfind("\n", done, start) + 1 or done : start]
            if before.isspace() or _WHOLE_TOKENS.fullmatch(before):
                end = _closing_quote(text, text[start:after], after) + 3
                parts += text[done:start], f"\0{len(self._long_strings)}\0"
                is_docstring = _ENDS_HEADER.search(text, max(start - len(before) - 3, 0), start)
                self._long_strings.append(
                    _blank(text.count("\n", start, end)) if is_docstring else text[start:end]
                )
                done = after = end
            if 0 <= double < after:
                double = text.find('"""', after)
            if 0 <= single < after:
                single = text.find("'''", after)
        return "".join([*parts, text[done:]])


def decode_source(data: bytes) -> str | None:
    """None for what Python itself could not decode."""
    try:
        return importlib.util.decode_source(data)
    except (SyntaxError, ValueError, LookupError):
        return None


@remembered
def source_of(environment: Environment, path: str) -> Source | None:
    data = environment.files.read_bytes(path)
    text = None if data is None else decode_source(data)
    return None if text is None else Source(text)


class _Unpacked(NamedTuple):
    text: str
    long_strings: list[str]


@lru_cache(maxsize=2**6)
def _unpacked(packed: bytes) -> _Unpacked:
    count, _, rest = zstd.decompress(packed).decode(errors="surrogatepass").partition("\0")
    *long_strings, text = rest.split("\0", int(count))
    return _Unpacked(text, long_strings)


@lru_cache(maxsize=2**9)
def _blank(line_ends: int) -> str:
    return '"""' + "\n" * line_ends + '"""'


@lru_cache(maxsize=2**6)
def code_in(text: str) -> str:
    """Without comments and plain strings."""
    return _NOT_CODE.sub("", text)


def _names_bound_in(text: str) -> tuple[str, ...]:
    is_block = text.startswith(_BLOCKS) or (";" in text and ";" in code_in(text))
    code = code_in(text) if is_block else text.partition("\n")[0]
    if not is_block and not text.startswith(("(", "[")):
        if "=" not in code:
            return ()
        if (only := _ONE_TARGET.match(code)) and "=" not in code[only.end() :]:
            return (only[1],)
        code = code_in(code)
    lines = code.replace(";", "\n").replace(": ", ":\n") if is_block else code
    found = [*_TARGETS.findall(lines), *_BOUND_ELSEWHERE.findall(lines)]
    if is_block:
        found += _TARGETS.findall(code)
    elif code.startswith(("(", "[")):
        found.append((code_in(text).partition("=")[0],))
    return tuple(dict.fromkeys(_WORD.findall(" ".join(map(" ".join, found)))))


def names_in(code: str) -> frozenset[str]:
    """Each with its attributes, as in `os.path.join`."""
    return frozenset(_DOTTED_NAME.findall(code))


@lru_cache(maxsize=2**14)
def _plain_import(text: str) -> ImportStatement | None:
    """Most statements that matter are one import, which needs no parser."""
    match = _PLAIN_IMPORT.fullmatch(_COMMENT.sub("", text) if "#" in text or "\0" in text else text)
    if match is None or match[3].count("(") != match[3].count(")") or match[3].endswith("\\"):
        return None
    items = (item.split() for item in match[3].replace("\\", " ").strip().strip("()").split(","))
    names = [(intern(words[0]), words[2] if len(words) == 3 else None) for words in items if words]
    return ImportStatement(match[2], len(match[1] or ""), names)


def _bracket_depth(text: str) -> int:
    return sum(map(text.count, "([{")) - sum(map(text.count, ")]}"))


def _parse(text: str) -> list[ast.stmt] | None:
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(text).body or [ast.Pass()]
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None


def _closing_quote(text: str, quote: str, start: int) -> int:
    while (end := text.find(quote, start)) >= 0:
        if text[end - 1] != "\\":
            return end
        body = text[max(start, end - 8) : end]
        if (len(body) - len(body.rstrip("\\"))) % 2 == 0:
            return end
        start = end + 1
    return len(text)
