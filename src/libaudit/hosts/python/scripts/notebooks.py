"""Turns a Jupyter notebook into the Python that its kernel would run."""

import json
import re
import shlex
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field

from libaudit.errors import TargetError

_MAGIC = re.compile(r"(\s*)(?:([\w, ]+)=\s*)?(?:%([A-Za-z_]\w*)|(!))\s*(.*)")
_HELP = re.compile(r"(\s*)(?:\?\??[\w.]+|[\w.]+\?\??)\s*")
_CELL_TYPES = ("code", "markdown", "raw", "heading")
_RUN_THEIR_CELL = ("time", "timeit", "capture", "prun", "memit", "debug")
_INSTALL = re.compile(r"\b(pip3?|conda|mamba|micromamba|uv)\b.*\b(install|add)\b")
_STRING_OR_COMMENT = re.compile(r"""#.*|\"{3}|'{3}|"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'""")
_UNKNOWN = "get_ipython()"
_SETTINGS = {"matplotlib": "import matplotlib.pyplot", "pylab": "import numpy, matplotlib.pyplot"}


@dataclass
class Cell:
    number: int
    code: list[str]
    lines: list[int]
    """For each line of code, its line in the notebook's file."""


@dataclass
class Notebook:
    cells: list[Cell] = field(default_factory=list)
    installs: bool = False
    """It installs packages as it runs."""


def read_notebook(text: str, name: str) -> Notebook:
    try:
        document = json.loads(text)
        kernel = document.get("metadata", {}).get("kernelspec", {}).get("language", "python")
        cells = document["cells"] if "cells" in document else document["worksheets"][0]["cells"]
        sources = ["".join(c.get("source", c.get("input", ""))) * (c["cell_type"] == "code") for c in cells]
    except (ValueError, RecursionError) as error:
        raise TargetError(f"{name} is not a notebook, since it is not valid JSON: {error}") from error
    except (LookupError, TypeError, AttributeError) as error:
        raise TargetError(f"{name} is not a notebook: it has no list of cells with their source") from error
    if not str(kernel).lower().startswith("python"):
        raise TargetError(f"{name} is a notebook in {kernel}, not in Python")
    for number, cell in enumerate(cells, 1):
        if cell["cell_type"] not in _CELL_TYPES:
            raise TargetError(f"cell {number} of {name} has the unknown type {cell['cell_type']!r}")
    notebook, in_file = Notebook(), _LineFinder(text)
    for number, source in enumerate(sources, 1):
        lines = source.replace("\r\n", "\n").split("\n")
        notebook.installs |= bool(_INSTALL.search(source)) and bool(re.search(r"(?m)^\s*[%!]", source))
        if source.strip() and (code := _as_python(lines)):
            notebook.cells.append(Cell(number, code, list(map(in_file.next, lines))))
    return notebook


class _LineFinder:
    """A notebook's file has each line of a cell on a line of its own, as a JSON string."""

    def __init__(self, text: str) -> None:
        self._text, self._offset, self._line = text, 0, 1

    def next(self, code: str) -> int:
        found = self._text.find(json.dumps(code, ensure_ascii=False)[:-1], self._offset) if code else -1
        if found >= 0:
            self._line += self._text.count("\n", self._offset, found)
            self._offset = found + 1
        return self._line


def _as_python(lines: list[str]) -> list[str]:
    """Line for line. Empty for a cell that is handed to another program."""
    start = next(number for number, line in enumerate(lines) if line.strip())
    indent = lines[start].removesuffix(lines[start].lstrip())  # IPython drops it
    lines = [line.removeprefix(indent) for line in lines]
    if lines[start].startswith("%%"):
        if lines[start][2:].partition(" ")[0].strip() not in _RUN_THEIR_CELL:
            return []
        lines[start] = ""
    return list(_without_magics(lines))


def _without_magics(lines: list[str]) -> Iterator[str]:
    depth, quote, goes_on, in_magic = 0, "", False, False
    for line in lines:
        starts_statement = not (depth or quote or goes_on)
        goes_on = line.endswith("\\")
        if in_magic:
            yield ""
        elif starts_statement and (magic := _MAGIC.fullmatch(line)):
            indent, target, name, _, rest = magic.groups()
            yield indent + (f"{target}= {_UNKNOWN}" if target else _python_for(name, rest.strip(" \\")))
            in_magic = True
        elif starts_statement and (asked := _HELP.fullmatch(line)):
            yield asked[1] + "pass"
        else:
            yield line
            if quote and quote not in line:
                continue
            code, quote = line.partition(quote)[2] if quote else line, ""
            while token := _STRING_OR_COMMENT.search(code):
                before, code = code[: token.start()], code[token.end() :]
                depth += _depth_of(before)
                if token[0] in ('"""', "'''"):
                    _, closed, code = code.partition(token[0])
                    quote = "" if closed else token[0]
            depth = max(depth + _depth_of(code), 0)
        in_magic &= goes_on


def _depth_of(code: str) -> int:
    return sum(map(code.count, "([{")) - sum(map(code.count, ")]}"))


def _python_for(magic: str | None, rest: str) -> str:
    if magic in _RUN_THEIR_CELL:
        return re.sub(r"^(-[nrp] ?\d+\s+|-\w+\s+)*", "", rest) or "pass"
    if magic in ("env", "set_env") and (setting := re.fullmatch(r"(\w+)\s*[= ]\s*(.*)", rest)):
        value = _UNKNOWN if re.search(r"[${]", setting[2]) else repr(setting[2])
        return f"__import__('os').environ[{setting[1]!r}] = {value}"
    if magic in ("load_ext", "reload_ext") and re.fullmatch(r"[\w.]+", rest):
        return "pass" if rest in ("autoreload", "storemagic") else f"__import__({rest!r})"
    if magic == "run":
        with suppress(ValueError, StopIteration):
            path = next(word for word in shlex.split(rest) if not word.startswith("-"))
            return f"__import__('runpy').run_path({path!r}, run_name='__main__')"
    return _SETTINGS.get(magic or "", "pass")
