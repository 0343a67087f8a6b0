"""Takes the triple-quoted strings out of source, since docstrings often hold lines that look like imports."""

import re
from typing import NamedTuple

_WHOLE_TOKENS = re.compile(r"""(?:[^'"#]|'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*")*+""")
_MARK = re.compile(r"\0(\d+)\0")
_ENDS_HEADER = re.compile(r"[\w)\]]:\n[ \t]+r?")


class Masked(NamedTuple):
    text: str
    """With a numbered mark in place of each long string."""
    strings: list[str | int]
    """Nothing reads a docstring, so only the number of its line ends is kept."""

    def restored(self, part: str) -> str:
        return _MARK.sub(self._string, part) if "\0" in part else part

    def lines_in(self, part: str) -> int:
        lines = part.count("\n")
        for number in part.split("\0")[1::2] if "\0" in part else ():
            string = self.strings[int(number)]
            lines += string if isinstance(string, int) else string.count("\n")
        return lines

    def _string(self, mark: re.Match[str]) -> str:
        string = self.strings[int(mark[1])]
        return '"""' + "\n" * string + '"""' if isinstance(string, int) else string


def mask(text: str) -> Masked:
    text = text.replace("\0", "")
    parts, strings, find, done = [], list[str | int](), text.find, 0
    double, single = find('"""'), find("'''")
    while double >= 0 or single >= 0:
        start, quote = (double, '"""') if single < 0 or 0 <= double < single else (single, "'''")
        after = start + 3
        line = text.rfind("\n", done, start) + 1 or done
        if (before := text[line:start]).isspace() or _WHOLE_TOKENS.fullmatch(before):
            after = _closing_quote(text, quote, after) + 3
            parts.append(f"{text[done:start]}\0{len(strings)}\0")
            is_docstring = _ENDS_HEADER.fullmatch(text, line - 3, start)
            strings.append(text.count("\n", start, after) if is_docstring else text[start:after])
            done = after
        if 0 <= double < after:
            double = find('"""', after)
        if 0 <= single < after:
            single = find("'''", after)
    return Masked("".join([*parts, text[done:]]), strings)


def _closing_quote(text: str, quote: str, start: int) -> int:
    while (end := text.find(quote, start)) >= 0:
        if text[end - 1] != "\\":
            return end
        body = text[max(start, end - 8) : end]
        if (len(body) - len(body.rstrip("\\"))) % 2 == 0:
            return end
        start = end + 1
    return len(text)
