"""A file in which a user asks for packages, and what a fix wants of it."""

import os
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from packaging.requirements import InvalidRequirement, Requirement
from packaging.specifiers import SpecifierSet

from libaudit.errors import TargetError
from libaudit.files.system import reason_of
from libaudit.files.text import encoding_of
from libaudit.fixing.edits import Kind
from libaudit.fixing.needs import pin
from libaudit.packages.demands import Demand
from libaudit.wording import canonical_name, numbers_in

_BOM = "\ufeff"
_HEAD = re.compile(r"\s*([\w.-]+)(\s*\[[^\]]*\])?[^;]*?(?=\s*(;|$))")
Applies = Callable[[str], bool]
"""Whether a requirement's marker holds on any of the audited platforms."""


@dataclass(frozen=True)
class Wish:
    """One package is to be otherwise."""

    name: str
    kind: Kind
    before: str | None
    after: str | None
    build: str | None = None
    """Given only where the release stays."""
    instead_of: str | None = None
    """The canonical name of the wheel whose place it takes."""
    goes_to_conda: bool = False
    """The wheel is removed, and conda's package meets whatever asks pip for it."""
    stands_alone: bool = False
    """Nothing requires it."""

    @property
    def key(self) -> str:
        return canonical_name(self.name)

    @property
    def is_asked_for(self) -> bool:
        """A package that only comes with another needs no line of its own where a resolver runs."""
        return self.after is not None and bool(self.before or self.instead_of or self.stands_alone)

    @property
    def bound(self) -> str:
        """Shuts out the faulty release and all beyond it."""
        after, before = ((version or "").partition("+")[0] for version in (self.after, self.before))
        if not before or numbers_in(after) == numbers_in(before):
            return f"=={self.after}"
        return f"{'>=' if numbers_in(after) > numbers_in(before) else '<='}{after}"

    @property
    def conda_spec(self) -> str:
        return "=".join(filter(None, [self.name, self.after, self.build]))


class Document:
    """It is written back in its own encoding, with its own line endings."""

    knows_conda = False

    def __init__(self, path: str, applies: Applies) -> None:
        self.path, self.applies = path, applies
        try:
            with open(path, "rb") as file:
                data = file.read()
        except OSError as error:
            raise TargetError(f"{path} cannot be read: {reason_of(error)}") from error
        if (encoding := encoding_of(data)) is None:
            raise TargetError(f"{path} is not text in UTF-8, UTF-16, UTF-32 or Windows-1252")
        self._encoding, raw = encoding, data.decode(encoding)
        self._start = _BOM * raw.startswith(_BOM)
        self._newline = next(iter(re.findall(r"\r\n|\r|\n", raw)), "\n")
        self.text = re.sub(r"\r\n?", "\n", raw.removeprefix(_BOM))

    def encoded(self, text: str) -> bytes:
        return (self._start + text.replace("\n", self._newline)).encode(self._encoding)

    def pins(self) -> Iterator[Demand]:
        return iter(())

    def index_options(self) -> list[str]:
        """For uv, which reads only its own settings."""
        return []

    def own_indexes(self) -> dict[str, str]:
        """By canonical name, the address of the index that a package is tied to."""
        return {}

    def edited(self, wishes: Sequence[Wish], adds: bool) -> str:
        """Without `adds`, only the packages that it names already are touched."""
        raise NotImplementedError

    def parsed(self, text: object) -> Requirement | None:
        """None for what is no requirement on an index's package, or does not apply."""
        try:
            requirement = Requirement(text) if isinstance(text, str) else None
        except InvalidRequirement:
            return None
        return requirement if requirement and not requirement.url and self.applies(str(text)) else None

    def wheel_pin(self, text: object) -> Iterator[Demand]:
        if (requirement := self.parsed(text)) and requirement.specifier:
            yield pin(self.path, "wheel", requirement.name, str(requirement.specifier))

    def conda_pin(self, spec: str) -> Iterator[Demand]:
        name, versions = split_conda_spec(spec)
        if name and versions:
            yield pin(self.path, "conda", name, versions)


def index_options_in(lines: str, folder: str) -> list[str]:
    """Of a requirements file."""
    options = ["--no-index"] * bool(re.search(r"(?m)^\s*--no-index\b", lines))
    for flag, value in re.findall(r"(?m)^\s*(-i|-f|--(?:extra-)?index-url|--find-links)[= \t]+(\S+)", lines):
        place = os.path.expandvars(value.strip("'\""))
        flag = {"-i": "--index-url", "-f": "--find-links"}.get(flag, flag)
        options.append(f"{flag}={place if '://' in place else os.path.join(folder, place)}")
    return options


def wish_for(requirement: Requirement | None, wishes: Sequence[Wish]) -> Wish | None:
    """A replacement comes before the removal that goes with it."""
    key = requirement and canonical_name(requirement.name)
    own = [wish for wish in wishes if key and wish.kind == "wheel" and key in (wish.key, wish.instead_of)]
    return max(own, key=lambda wish: wish.after is not None, default=None)


def rewritten(text: str, wish: Wish, is_locked: bool = False) -> str:
    """With its extras and its marker. A bound does where a lock holds the release itself."""
    head, old = _HEAD.match(text), Requirement(text)
    assert head and wish.after
    versions = f"=={wish.after}"
    if is_locked and not any(clause.operator.startswith("==") for clause in old.specifier):
        kept = (
            str(clause)
            for clause in old.specifier
            if clause.operator[0] != wish.bound[0] and SpecifierSet(str(clause)).contains(wish.after, True)
        )
        versions = ",".join(sorted([*kept, wish.bound], reverse=True))
    name = head[1] if canonical_name(head[1]) == wish.key else wish.name
    return f"{name}{head[2] or ''}{versions}{text[head.end() :]}"


def split_conda_spec(spec: str) -> tuple[str, str]:
    """The name, and `VERSIONS [BUILD]` as conda's records spell them."""
    match = re.fullmatch(r"(?:\S*::)?([\w.-]+)\s*(.*)", spec.strip().strip("'\""))
    if match is None:
        return "", ""
    name, rest = match.groups()
    if rest.startswith("["):
        keys = dict(re.findall(r"""(version|build)=['"]?([^'"\]]+)""", rest))
        return name, f"{keys.get('version', '*')} {keys.get('build', '')}".strip() if keys else ""
    rest = re.sub(r"(?<=[<>=!~,|])\s+|\s+(?=[,|])", "", rest)
    return name, re.sub(r"(?<=[\w*])=(?!=)", " ", rest)
