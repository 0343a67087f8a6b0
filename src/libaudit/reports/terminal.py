"""Lines of styled text. What comes from files goes in as plain text, never as markup or escapes."""

import os
import re
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass

from libaudit.reports import phrases
from libaudit.results import Library, Target
from libaudit.wording import printable

Span = str | tuple[str, str]
"""Text, alone or with its style."""
_ASCII = str.maketrans({"→": "->", "└": "`", "├": "|", "│": "|", "─": "-"})


@dataclass(frozen=True)
class Screen:
    width: int = 100
    colour: bool = False
    unicode: bool = True
    fitted: bool = False
    """The width is a real window's, so even quoted text is better wrapped than left to overflow."""


class Page:
    def __init__(self, screen: Screen, target: Target | None = None) -> None:
        self.screen = screen
        self._lines: list[list[tuple[str, str]]] = []
        self._site: str | None = None
        self._prefix = target.path + os.sep if target and target.kind in ("venv", "conda", "folder") else None
        self._lock = f"{target.path}!{os.sep}" if target and target.kind in ("lock", "requirements") else None

    def line(self, *spans: Span) -> None:
        """Never broken, so that paths and commands can be copied."""
        pairs = ((span, "") if isinstance(span, str) else span for span in spans)
        self._lines.append([(printable(text), style) for text, style in pairs if text])

    def paragraph(self, lead: Span, text: str, style: str = "", indent: int | None = None) -> None:
        """Wrapped at spaces, with `lead` before the first line."""
        width = len(lead if isinstance(lead, str) else lead[0])
        margin = " " * (width if indent is None else indent)
        first, *rest = textwrap.wrap(
            printable(text),
            max(self.screen.width, 40),
            initial_indent="\0" * width,
            subsequent_indent=margin,
            break_long_words=False,
            break_on_hyphens=False,
        ) or [""]
        self.line(lead, (first[width:], style))
        for line in rest:
            self.line((line, style))

    def path(self, path: str) -> str:
        """Shortened by the two names that the report's first lines explain."""
        if self._lock and path.startswith(self._lock):
            return path.removeprefix(self._lock).rpartition(f".whl!{os.sep}")[2]
        if self._prefix is None or not path.startswith(self._prefix):
            return path
        inside = path[len(self._prefix) :].replace(os.sep, "/")
        site = re.match(r"(lib(64)?/python[\d.t]+|Lib)/site-packages(?=/)", inside)
        if site is None or self._site not in (None, site[0]):
            return f"$ENV/{inside}"
        self._site = site[0]
        return "$SITE" + inside[site.end() :]

    def flow(self, lead: Span, pieces: Sequence[Span], margin: int) -> None:
        """Pieces that stay whole, on as few lines as they fit."""
        row: list[Span] = [lead]
        for piece in pieces:
            text, style = (piece, "") if isinstance(piece, str) else piece
            used = sum(len(span if isinstance(span, str) else span[0]) for span in row)
            grows = 0 if self.screen.unicode else (text + str(row)).count("→")
            if len(row) > 1 and used + len(text) + grows > self.screen.width:
                self.line(*row)
                row, text = [" " * margin], text.lstrip()
            row.append((text, style))
        self.line(*row)

    def library(self, library: Library, remark: str = "") -> list[Span]:
        return [self.path(library.path), (f"  ({phrases.owner(library, remark)})", "dim")]

    @property
    def legend(self) -> str | None:
        """What `$SITE` stands for, once a path has used it."""
        return f"$SITE = $ENV/{self._site}" if self._site else None

    def render(self) -> str:
        legend = [[(self.legend, "dim")]] if self.legend else []
        header = next((number for number, line in enumerate(self._lines) if not line), 0)
        lines = [*self._lines[:header], *legend, *self._lines[header:]]
        paint = _painted if self.screen.colour else lambda text, style: text
        page = "\n".join("".join(paint(*span) for span in line) for line in lines) + "\n"
        return page if self.screen.unicode else page.translate(_ASCII)


def _painted(text: str, style: str) -> str:
    # Imported here, since a plain report is ready sooner than rich has loaded.
    from rich.color import ColorSystem
    from rich.style import Style

    return Style.parse(style).render(text, color_system=ColorSystem.STANDARD) if style else text
