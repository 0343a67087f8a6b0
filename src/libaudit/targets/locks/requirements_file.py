"""pip's requirements files. uv gets a copy with the includes spelled out, and with nothing to build."""

import os
import re
from collections.abc import Iterator, Sequence

from packaging.requirements import Requirement

from libaudit.errors import TargetError
from libaudit.fetching.base import Destination, Fetcher, without_credentials
from libaudit.targets.locks.base import Plan, Source, applies, read_text
from libaudit.targets.locks.pins import address
from libaudit.targets.locks.wishes import REMOTE, Wishes
from libaudit.targets.selection import Selection
from libaudit.wording import numbers_in

_OPTION = re.compile(r"""(--[a-z-]+|-[a-z])[\s=]*("[^"]*"|'[^']*'|(?!-)(?:(?!\s+-).)*)\s*""")
_SHORT = {
    "-r": "--requirement",
    "-c": "--constraint",
    "-e": "--editable",
    "-i": "--index-url",
    "-f": "--find-links",
}
_EVERY_INDEX = "--index-strategy=unsafe-best-match"
_WITHOUT_EFFECT = ("--prefer-binary", "--only-binary", "--use-feature", "--require-hashes")
_PLACE = re.compile(r"[./\\~$]|[A-Za-z][\w+.-]*:|[^\s@;<>=]*([/\\]|\.(whl|zip|tar\.\w+|tgz)($|[\s\[;]))")
_MADE_WITH = re.compile(r"(?im)^#.*(?:pip-compile with python|--python-version|--python|\s-p)[ =](3\.\d+)")


class RequirementsFile(Source):
    is_lock = False

    def __init__(self, path: str, selection: Selection, text: str) -> None:
        super().__init__(path, selection)
        self.check_choices()
        if not any(_logical_lines(text)):
            raise TargetError(f"{path} asks for no package")
        if stated := _MADE_WITH.search(text[:2000]):
            self.made_with = numbers_in(stated[1])
        self._text = text

    def plan(self, destination: Destination, fetcher: Fetcher) -> Plan:
        wishes = Wishes(self.folder, destination)
        add_requirements(wishes, self.path, self._text)
        return wishes.finish(fetcher)


def add_requirements(
    wishes: Wishes,
    path: str,
    text: str,
    constrains: bool = False,
    includers: Sequence[str] = (),
    numbered: bool = True,
) -> None:
    """Not `numbered` where the text is only a part of the file."""
    for number, line in _logical_lines(text):
        try:
            _Line(wishes, path, constrains, [*includers, os.path.realpath(path)]).read(line)
        except ValueError as error:
            reason = str(error).splitlines()[0]
            place = f"{path}, line {number}" if numbered else path
            raise TargetError(
                without_credentials(f"{place}: {reason}: {without_credentials(line)[:200]}")
            ) from error


def _logical_lines(text: str) -> Iterator[tuple[int, str]]:
    first, pending = 0, ""
    for number, line in enumerate([*text.split("\n"), ""], 1):
        line = re.sub(r"(^|\s)#.*", "", line).replace("\xa0", " ").rstrip()
        first, pending = first or number, pending + line.removesuffix("\\")
        if not line.endswith("\\"):
            if pending.strip():
                yield first, " ".join(pending.split())
            first, pending = 0, ""


class _Line:
    def __init__(self, wishes: Wishes, path: str, constrains: bool, includers: Sequence[str]) -> None:
        self._wishes = wishes
        self._folder = os.path.dirname(path)
        self._constrains = constrains
        self._includers = includers

    def read(self, line: str) -> None:
        if not line.startswith("-"):
            self._requirement(line)
        while line.startswith("-"):
            if (match := _OPTION.match(line)) is None:
                raise ValueError("this is no option")
            line = line[match.end() :]
            self._option(_SHORT.get(match[1], match[1]), re.sub(r"""^(["'])(.*)\1$""", r"\2", match[2]))

    def _option(self, option: str, value: str) -> None:
        wishes = self._wishes
        if option in ("--requirement", "--constraint"):
            self._include(value, self._constrains or option == "--constraint")
        elif option == "--editable":
            self._requirement(value if _PLACE.match(value) or "@" in value else f"./{value}")
        elif option in ("--index-url", "--extra-index-url", "--find-links"):
            url = value if re.match(r"\w\w+:|\$\{", value) else address(self._found(value), "")
            wishes.lines.append(f"{option} {url.split()[0]}")
            if option == "--extra-index-url" and "UV_INDEX_STRATEGY" not in os.environ:
                # pip looks in every index, and uv by default only in the first that knows the name.
                wishes.options += [] if _EVERY_INDEX in wishes.options else [_EVERY_INDEX]
        elif option == "--no-index":
            wishes.lines.append(option)
        elif option == "--pre":
            wishes.options += [] if "--prerelease=allow" in wishes.options else ["--prerelease=allow"]
        elif option == "--trusted-host":
            wishes.options.append(f"--allow-insecure-host={value}")
        elif option == "--no-binary":
            self._built_from_source([name.strip() for name in value.split(",")])
        elif option not in _WITHOUT_EFFECT:
            raise ValueError(f"{option} is no option of a requirements file")

    def _built_from_source(self, names: Sequence[str]) -> None:
        for name in names:
            if name == ":all:":
                self._wishes.leave_out(
                    None, "--no-binary builds every package, but their wheels were audited"
                )
            elif name != ":none:":
                self._wishes.leave_out(name, "--no-binary has it built from source, so it was not audited")

    def _include(self, place: str, constrains: bool) -> None:
        if re.match(r"https?://", place):
            raise ValueError("a file at an address could have packages built, so include a copy of it")
        path = self._found(place.removeprefix("file://").removeprefix("file:"))
        if os.path.realpath(path) in self._includers:
            raise ValueError("the files include each other")
        if not os.path.isfile(path):
            raise ValueError(f"{path} does not exist")
        add_requirements(self._wishes, path, read_text(path), constrains, self._includers)

    def _found(self, place: str) -> str:
        """pip takes some paths from the file's folder and others from the working folder."""
        spellings = (os.path.expanduser(place), place.replace("\\", "/"))
        paths = [os.path.abspath(os.path.join(folder, s)) for folder in (self._folder, "") for s in spellings]
        return next(filter(os.path.exists, paths), paths[0])

    def _requirement(self, line: str) -> None:
        text, *options = re.split(r"\s+(?=--[a-z])", line)
        hashes = " ".join(option for option in options if re.fullmatch(r"--hash[= ]\w+:\w+", option))
        if broken := next((o for o in options if o.startswith("--hash") and o not in hashes), None):
            raise ValueError(f"{broken} is no hash")
        name, extras = None, list[str]()
        if _PLACE.match(text):
            place, _, marker = map(str.strip, text.partition(";"))
            if named := re.search(r"[#&]egg=([\w.-]+)", place):
                name = named[1]
            if bracketed := re.fullmatch(r"(.*)\[([\w\s,.-]*)\]", place):
                place, extras = bracketed[1], bracketed[2].replace(",", " ").split()
        else:
            requirement = Requirement(text)
            name, extras, place = requirement.name, sorted(requirement.extras), requirement.url or ""
            marker = str(requirement.marker or "")
        if not applies(marker, self._wishes.destination):
            return
        if not place:
            (self._wishes.constraints if self._constrains else self._wishes.lines).append(f"{text} {hashes}")
        elif not self._constrains:
            is_path = not REMOTE.match(place)
            self._wishes.add_place(
                name, extras, self._found(place) if is_path else place, self._folder, hashes
            )
