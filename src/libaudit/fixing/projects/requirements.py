"""pip's requirements files, edited line by line."""

import os
import re
from collections.abc import Callable, Iterator, Sequence

from libaudit.fixing.projects.documents import Applies, Document, Wish, index_options_in, rewritten, wish_for
from libaudit.packages.demands import Demand

_LOGICAL_LINE = re.compile(r"(?m)^(?:[^\n#]*\\\n)*[^\n]*\n?")
_PARTS = re.compile(r"(?s)(\s*)(.*?)((?:[\s\\]+--hash[= ]\S+)*)((?:\s+(?:#|--)[^\n]*)?\s*)")
_INCLUDE = re.compile(r"(?m)^\s*(?:-[rc]\s*|--(?:requirement|constraint)[= ]\s*)(\S+)")
Hashes = Callable[[str], Sequence[str]]
"""Those of a pinned release's files."""


class RequirementsFile(Document):
    def __init__(self, path: str, applies: Applies, hashes: Hashes) -> None:
        super().__init__(path, applies)
        self._hashes = hashes

    @property
    def includes(self) -> list[str]:
        paths = (os.path.join(os.path.dirname(self.path), name) for name in _INCLUDE.findall(self.text))
        return [os.path.realpath(path) for path in paths if os.path.isfile(path)]

    def _lines(self) -> Iterator[tuple[str, str, str, str]]:
        """Each one's indentation, requirement, hashes and the rest."""
        for line in _LOGICAL_LINE.findall(self.text):
            parts = _PARTS.fullmatch(line)
            assert parts
            yield parts[1], parts[2], parts[3], parts[4]

    def pins(self) -> Iterator[Demand]:
        return (pin for _, text, _, _ in self._lines() for pin in self.wheel_pin(_joined(text)))

    def index_options(self) -> list[str]:
        return index_options_in(self.text, os.path.dirname(self.path))

    def named(self, wishes: Sequence[Wish]) -> set[Wish | None]:
        return {wish_for(self.parsed(_joined(text)), wishes) for _, text, _, _ in self._lines()}

    def edited(self, wishes: Sequence[Wish], adds: bool) -> str:
        lines, has_hashes = [], any(hashes for _, _, hashes, _ in self._lines())
        for indent, text, hashes, rest in self._lines():
            wish = wish_for(self.parsed(_joined(text)), wishes)
            if wish is None:
                lines.append(indent + text + hashes + rest)
            elif wish.after:
                lines.append(indent + rewritten(_joined(text), wish) + (hashes and self._hashed(wish)) + rest)
        text, named = "".join(lines), self.named(wishes)
        for wish in wishes if adds or has_hashes else ():  # with hashes, pip takes only what is listed
            if wish.kind == "wheel" and wish.after and wish not in named:
                text += "\n" * (text[-1:] not in ("", "\n"))
                text += f"{wish.name}=={wish.after}{self._hashed(wish) if has_hashes else ''}\n"
        return text

    def _hashed(self, wish: Wish) -> str:
        return "".join(f" \\\n    --hash={digest}" for digest in self._hashes(f"{wish.name}=={wish.after}"))


def _joined(text: str) -> str:
    return text.replace("\\\n", "")
