"""Takes the triple-quoted strings out of source, since docstrings often hold lines that look like imports."""

import re

_WHOLE_TOKENS = re.compile(r"""(?:[^'"#]|'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*")*+""")
_MARK = re.compile(r"\0(\d+)\0")
_ENDS_HEADER = re.compile(r"[\w)\]]:\n[ \t]+r?\Z")


class Masked:
    """`text` has a numbered mark in place of each such string."""

    __slots__ = ("_spans", "_whole", "text")

    def __init__(self, whole: str) -> None:
        self._whole = whole = whole.replace("\0", "")
        self._spans: list[tuple[int, int]] = []
        parts, spans, find, done = [], self._spans, whole.find, 0
        double, single = find('"""'), find("'''")
        while double >= 0 or single >= 0:
            start, quote = (double, '"""') if single < 0 or 0 <= double < single else (single, "'''")
            after = start + 3
            before = whole[whole.rfind("\n", done, start) + 1 or done : start]
            if before.isspace() or _WHOLE_TOKENS.fullmatch(before):
                after = _closing_quote(whole, quote, after) + 3
                parts.append(f"{whole[done:start]}\0{len(spans)}\0")
                spans.append((start, after))
                done = after
            if 0 <= double < after:
                double = find('"""', after)
            if 0 <= single < after:
                single = find("'''", after)
        self.text = "".join([*parts, whole[done:]])

    def restored(self, part: str) -> str:
        """A docstring comes back with only its line ends, since nothing reads it."""
        return _MARK.sub(self._string, part) if "\0" in part else part

    def lines_in(self, part: str) -> int:
        lines = part.count("\n")
        for number in part.split("\0")[1::2] if "\0" in part else ():
            lines += self._whole.count("\n", *self._spans[int(number)])
        return lines

    def _string(self, mark: re.Match[str]) -> str:
        whole, (start, end) = self._whole, self._spans[int(mark[1])]
        if _ENDS_HEADER.search(whole, max(whole.rfind("\n", 0, start) - 2, 0), start):
            return '"""' + "\n" * whole.count("\n", start, end) + '"""'
        return whole[start:end]


def _closing_quote(text: str, quote: str, start: int) -> int:
    while (end := text.find(quote, start)) >= 0:
        if text[end - 1] != "\\":
            return end
        body = text[max(start, end - 8) : end]
        if (len(body) - len(body.rstrip("\\"))) % 2 == 0:
            return end
        start = end + 1
    return len(text)
