"""`environment.yml` and `conda-meta/pinned`, edited line by line, since YAML libraries drop comments."""

import os
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from libaudit.errors import TargetError
from libaudit.fixing.projects.documents import (
    Document,
    Wish,
    index_options_in,
    rewritten,
    split_conda_spec,
    wish_for,
)
from libaudit.packages.demands import Demand
from libaudit.wording import canonical_name

_ITEM = re.compile(r"""(\s*-\s+)(["']?)(.*?)\2(\s+#.*|\s*)""")


class _Item(NamedTuple):
    number: int
    lead: str
    quote: str
    text: str
    comment: str
    is_pips: bool


class EnvironmentFile(Document):
    knows_conda = True

    def _items(self) -> Iterator[_Item]:
        is_inside, pip_depth = False, None
        for number, line in enumerate(self.text.split("\n")):
            if re.match(r"[^\s#-]", line):
                is_inside = bool(re.match(r"dependencies\s*:", line))
            elif is_inside and (item := _ITEM.fullmatch(line)):
                depth = item[1].index("-")
                is_pips = pip_depth is not None and depth > pip_depth
                pip_depth = depth if item[3] == "pip:" else pip_depth if is_pips else None
                yield _Item(number, item[1], item[2], item[3], item[4], is_pips)

    def pins(self) -> Iterator[Demand]:
        for item in self._items():
            yield from self.wheel_pin(item.text) if item.is_pips else self.conda_pin(item.text)

    def index_options(self) -> list[str]:
        lines = "\n".join(item.text for item in self._items() if item.is_pips)
        return index_options_in(lines, os.path.dirname(self.path))

    def edited(self, wishes: Sequence[Wish], adds: bool) -> str:
        lines, items = [[line] for line in self.text.split("\n")], list(self._items())
        if not items:
            raise TargetError(
                f"{self.path} cannot be edited: list its dependencies one to a line, or give --no-project"
            )
        named = set()
        for item in items:
            wish = (
                wish_for(self.parsed(item.text), wishes) if item.is_pips else _conda_wish(item.text, wishes)
            )
            named.add(wish)
            if wish and wish.after:
                text = rewritten(item.text, wish) if item.is_pips else _respelled(item.text, wish)
                lines[item.number] = [f"{item.lead}{item.quote}{text}{item.quote}{item.comment}"]
            elif wish:
                lines[item.number] = []
        new = [w for w in wishes if adds and w not in named and w.is_asked_for]
        conda = [item for item in items if not item.is_pips and item.text != "pip:"] or items
        lead, wheels = conda[-1].lead, [f"{w.name}=={w.after}" for w in new if w.kind == "wheel"]
        last_of_pip = next((item for item in reversed(items) if item.is_pips), None)
        lines[conda[-1].number] += [lead + wish.conda_spec for wish in new if wish.kind == "conda"]
        if last_of_pip:
            lines[last_of_pip.number] += [last_of_pip.lead + text for text in wheels]
        elif wheels:
            lines[conda[-1].number] += [f"{lead}pip:", *(f"    {lead}{text}" for text in wheels)]
        return "\n".join(line for group in lines for line in group)


class PinnedFile(Document):
    def pins(self) -> Iterator[Demand]:
        return (pin for line in self.text.splitlines() for pin in self.conda_pin(line.partition("#")[0]))

    def edited(self, wishes: Sequence[Wish], adds: bool) -> str:
        def changed(match: re.Match[str]) -> str:
            wish, pins = _conda_wish(match[0], wishes), self.conda_pin(match[0])
            is_excluded = wish and wish.after and not all(pin.allows(wish.after, wish.build) for pin in pins)
            return _respelled(match[0], wish) if wish and is_excluded else match[0]

        return re.sub(r"(?m)^[^#\n]*[^#\s]", changed, self.text)


def _conda_wish(spec: str, wishes: Sequence[Wish]) -> Wish | None:
    key = canonical_name(split_conda_spec(spec)[0])
    return next((wish for wish in wishes if wish.kind == "conda" and wish.key == key), None)


def _respelled(spec: str, wish: Wish) -> str:
    channel, colons, _ = spec.rpartition("::")
    return channel + colons + wish.conda_spec
