"""Has uv resolve and stage wheels, and list a project's releases."""

import os
import re
import sysconfig
from collections.abc import Iterator, Sequence
from contextlib import suppress

from libaudit.fetching.base import Destination, Fetcher, FetchError, Unresolvable
from libaudit.fetching.staged import staged_wheels
from libaudit.fetching.uv import Release, pip_install
from libaudit.packages.distributions import Distribution
from libaudit.packages.wheels import Wheel
from libaudit.wording import canonical_name

# How uv says that a release exists, but not as a wheel for the destination.
_NO_WHEEL = re.compile(r"(?:Wheels are (?:required|available)|only found wheels) for `([\w.-]+)`")


def stage(
    arguments: Sequence[str],
    destination: Destination,
    fetcher: Fetcher,
    label: str,
    beside: Sequence[Distribution] = (),
) -> list[Wheel]:
    """What `uv pip install ARGUMENTS` adds to the distributions `beside`. See `staged_wheels` for `label`."""
    fetcher.progress(f"fetching wheels for {destination}")
    prefix = _prefix_with(beside, fetcher)
    added = pip_install(arguments, prefix, destination, fetcher)
    return staged_wheels(prefix, {release.name for release in added}, label)


def resolve(
    arguments: Sequence[str], destination: Destination, fetcher: Fetcher, beside: Sequence[Distribution] = ()
) -> list[Release]:
    """What `stage` would fetch."""
    return pip_install(["--dry-run", *arguments], _prefix_with(beside, fetcher), destination, fetcher)


def releases(
    name: str, specifier: str, destination: Destination, fetcher: Fetcher, oldest_first: bool = False
) -> Iterator[str]:
    """The versions that have a wheel for the destination. Each costs a run of uv, which has no listing."""
    order = ["--no-deps", "--resolution", "lowest" if oldest_first else "highest"]
    bound: list[str] = []
    with suppress(Unresolvable):
        while True:
            wanted = name + ",".join(filter(None, [specifier, *bound]))
            version = resolve([*order, "--", wanted], destination, fetcher)[0].version
            yield version
            bound = [f"{'>' if oldest_first else '<'}{version.partition('+')[0]}"]


def stage_available(
    arguments: Sequence[str],
    destination: Destination,
    fetcher: Fetcher,
    label: str,
    beside: Sequence[Distribution] = (),
) -> tuple[list[Wheel], list[str]]:
    """Like `stage`, but without the packages that have no wheel, whose names come second."""
    fetcher.progress(f"resolving for {destination}")
    lacking = _Lacking(arguments, destination, fetcher, beside).find()
    return stage(_without(lacking, arguments, fetcher), destination, fetcher, label, beside), lacking


def _without(names: Sequence[str], arguments: Sequence[str], fetcher: Fetcher) -> list[str]:
    return ["--excludes", fetcher.saved("excludes.txt", names), *arguments] if names else [*arguments]


class _Lacking:
    """Finds the packages that an installer would have to build."""

    def __init__(
        self,
        arguments: Sequence[str],
        destination: Destination,
        fetcher: Fetcher,
        beside: Sequence[Distribution],
    ) -> None:
        self._arguments = arguments
        self._destination = destination
        self._fetcher = fetcher
        self._beside = beside

    def find(self) -> list[str]:
        lacking: list[str] = []
        while True:
            try:
                resolved = self._resolve(lacking)
            except Unresolvable as failure:
                if not (named := self._named_by(failure, lacking)):
                    raise
                lacking.append(named[0])
                continue
            if not (avoided := self._avoided(resolved, lacking)):
                break
            lacking.append(avoided)
        # uv also names a package of which only old releases have no wheel, when another stops the new ones.
        for name in lacking[:-1]:
            others = [other for other in lacking if other != name]
            with suppress(Unresolvable):
                if not self._avoided(self._resolve(others), others):
                    lacking = others
        return sorted(lacking)

    def _resolve(self, lacking: Sequence[str], *more: str) -> list[Release]:
        arguments = _without(lacking, [*more, *self._arguments], self._fetcher)
        return resolve(arguments, self._destination, self._fetcher, self._beside)

    def _avoided(self, resolved: Sequence[Release], lacking: Sequence[str]) -> str | None:
        """A package without a wheel, for want of which uv went back to an old release of another."""
        if "--no-deps" in self._arguments:
            return None
        chosen = dict(resolved)
        try:
            # The same requirements, so the same pins and indexes, but nothing that holds another back.
            names = self._fetcher.saved("names.txt", chosen)
            newest = dict(self._resolve(lacking, "--no-deps", "-r", names))
        except FetchError:  # offline, for one, the cache need not know what was never chosen
            return None
        held = [name for name, version in chosen.items() if newest.get(name, version) != version]
        wishes = [f"{name}=={newest[name]}" for name in held]
        for wish in [*wishes, *(f"{name}>{chosen[name].partition('+')[0]}" for name in held)]:
            try:
                self._resolve(lacking, "-c", self._fetcher.saved("newer.txt", [wish]))
            except FetchError as failure:
                if named := self._named_by(failure, [*lacking, *chosen]):
                    return named[0]
        return None

    @staticmethod
    def _named_by(failure: FetchError, known: Sequence[str]) -> list[str]:
        names = (canonical_name(name) for name in _NO_WHEEL.findall(str(failure)))
        return [name for name in names if name not in known]


def _prefix_with(installed: Sequence[Distribution], fetcher: Fetcher) -> str:
    """A prefix with only their metadata, so that uv keeps them as it would in their environment."""
    prefix = fetcher.new_folder()
    site = sysconfig.get_path("purelib", "venv", {"base": prefix, "platbase": prefix})
    for distribution in {d.key: d for d in reversed(installed)}.values():
        stem = f"{distribution.key.replace('-', '_')}-{distribution.version}"
        if not re.fullmatch(r"\w+-\d[\w.+!]*", stem):
            continue
        extras = re.findall(r"""extra\s*==\s*["']([\w.-]+)""", " ".join(distribution.requirements))
        headers = [
            *("Metadata-Version: 2.1", f"Name: {distribution.key}", f"Version: {distribution.version}"),
            *(f"Provides-Extra: {extra}" for extra in dict.fromkeys(extras)),
            *(f"Requires-Dist: {requirement}" for requirement in distribution.requirements),
        ]
        folder = os.path.join(site, f"{stem}.dist-info")
        os.makedirs(folder)
        texts = {
            "METADATA": "\n".join(headers),
            "WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any",
            "RECORD": "\n".join(f"{stem}.dist-info/{name},," for name in ("METADATA", "WHEEL", "RECORD")),
        }
        for name, text in texts.items():
            with open(os.path.join(folder, name), "w", encoding="utf-8", errors="replace") as file:
                file.write(text + "\n")
    return prefix
