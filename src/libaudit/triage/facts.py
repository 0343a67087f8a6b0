"""All that is kept of a log: a bounded number of matches of each sign, and the runtimes' files."""

import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cache
from typing import IO

from libaudit.runtimes.by_name import STEMS, Runtime
from libaudit.triage.libraries import Sighting, sightings
from libaudit.triage.reading import Block, Quote, blocks
from libaudit.triage.signs import signs

_MOST_HITS = 64
_MOST_SIGHTINGS = 2000
# Rows of `pip list`, `conda list` and `module list`, and what runtimes print of themselves.
_LISTED = re.compile(
    r"(?<![\w.-])(?P<name>open[ -]?mpi|mpich|impi[-_]rt|intel-openmp|llvm-openmp|libgomp|libstdcxx(?:-ng)?"
    r"|mkl|numpy|cudatoolkit|cuda|cudnn|nvidia-[a-z-]+-cu\d\d|pyqt[56]|pyside[26])"
    r"(?:\)? +v?|==?|[-/]| version: +)(?P<version>\d+\.\d+(?:\.\d+)*)(?!\.?x)",
    re.IGNORECASE,
)
_LISTED_WORDS = (
    "mpich",
    "openmp",
    "open mpi",
    "libgomp",
    "libstdcxx",
    "mkl",
    "numpy",
    "cuda",
    "nvidia",
    "pyqt",
)


@dataclass(frozen=True)
class Hit:
    groups: Mapping[str, str]
    quote: Quote


@dataclass
class Facts:
    hits: dict[str, list[Hit]] = field(default_factory=dict)
    repeats: Counter[str] = field(default_factory=Counter)
    """The most matches of each sign within one block."""
    seen: list[Sighting] = field(default_factory=list)
    listed: dict[Runtime, Quote] = field(default_factory=dict)
    _known: set[object] = field(default_factory=set)

    def of(self, *names: str) -> list[Hit]:
        return [hit for name in names for hit in self.hits.get(name, ())]

    def quotes(self, *names: str) -> list[Quote]:
        """The first of each of these signs."""
        return [self.hits[name][0].quote for name in names if name in self.hits]

    def family(self, family: str) -> list[Sighting]:
        return [sighting for sighting in self.seen if sighting.runtime.family == family]

    def add(self, block: Block) -> None:
        lowered = block.text.lower()
        holds = cache(lowered.__contains__)
        for sign in signs().values():
            forms = [form for form in sign.forms if all(map(holds, form.words))]
            matches = [match for form in forms for match in form.matches(block.text, lowered)]
            self.repeats[sign.name] = max(self.repeats[sign.name], len(matches))
            for match in sorted(matches, key=re.Match.start):
                self._add_hit(sign.name, match, block)
        if any(map(holds, STEMS)) and len(self.seen) < _MOST_SIGHTINGS:
            self.seen += sightings(block, self._known)
        if any(map(holds, _LISTED_WORDS)):
            for match in _LISTED.finditer(block.text):
                runtime = Runtime("package", match["name"], match["version"])
                if runtime not in self.listed and len(self.listed) < _MOST_HITS:
                    self.listed[runtime] = block.quote(*match.span())

    def _add_hit(self, name: str, match: re.Match[str], block: Block) -> None:
        groups = {key: value for key, value in match.groupdict().items() if value}
        key = (name, match.re, *(value for key, value in groups.items() if key != "after"))
        hits = self.hits.setdefault(name, [])
        if key not in self._known and len(hits) < _MOST_HITS:
            self._known.add(key)
            hits.append(Hit(groups, block.quote(*match.span())))


def read_facts(stream: IO[bytes], name: str) -> Facts:
    # Forms that have no word of their own are tried whenever something else draws attention to a block.
    wordings = {form.words for sign in signs().values() for form in sign.forms if form.words}
    wordings |= {(word,) for word in (*STEMS, "exception")}
    facts = Facts()

    def matters(text: str) -> bool:
        holds = cache(text.__contains__)
        return any(all(map(holds, words)) for words in wordings)

    for block in blocks(stream, name, matters):
        facts.add(block)
    return facts
