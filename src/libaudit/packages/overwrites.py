"""Finds the files that two distributions list with different contents (A11 to A13)."""

import os
import re
from collections.abc import Iterator
from typing import NamedTuple

from libaudit.binaries.records import Binary
from libaudit.memo import remembered
from libaudit.packages.distributions import Distribution
from libaudit.packages.environment import Environment
from libaudit.packages.layout import is_library_name
from libaudit.packages.record import digest_in, digest_of
from libaudit.wording import library_stem

_STRAY = re.compile(r"(.*site-packages/)?(tests?|docs?|examples?|benchmarks?|scripts|tools|build)/")
_NO_CODE = re.compile(
    r"\s*(#.*|.*(extend_path|declare_namespace|import pkg).*|try:|except.*:|pass|__\w+__\s*=.*)?"
)


class Overwrite(NamedTuple):
    owners: tuple[Distribution, Distribution]
    paths: list[str]
    """Binaries first."""
    winner: Distribution | None
    is_upgrade: bool = False
    """Only links are contested, and each leads to the library that defines more."""

    @property
    def extender(self) -> Distribution | None:
        """The one that requires the other and replaces only modules of it. pip installs that one last."""
        users = [a for a, b in (self.owners, self.owners[::-1]) if b.key in a.required_names(extras=False)]
        return users[0] if len(users) == 1 and self.paths[0].endswith(".py") else None


class _Link(NamedTuple):
    winner: Distribution
    is_upgrade: bool


@remembered
def overwrites(environment: Environment) -> list[Overwrite]:
    return list(_overwrites(environment))


def _overwrites(environment: Environment) -> Iterator[Overwrite]:
    """Records are compared first, and only one contested file of each pair is hashed."""
    claims: dict[str, dict[str, Distribution]] = {}
    contested: dict[tuple[Distribution, Distribution], list[str]] = {}
    links: dict[str, _Link] = {}
    for distribution in environment.distributions:
        table = claims.setdefault(distribution.base, {})
        for relative in table.keys() & distribution.files.keys():
            earlier = table[relative]
            hashes = earlier.files[relative], distribution.files[relative]
            if (
                all(hashes)
                and hashes[0] != hashes[1]
                and _holds_code(environment, distribution.base, relative)
            ):
                contested.setdefault((earlier, distribution), []).append(relative)
            elif not any(hashes) and (link := _contested_link(environment, relative, earlier, distribution)):
                contested.setdefault((earlier, distribution), []).append(relative)
                links[relative] = link
        table.update(dict.fromkeys(distribution.files, distribution))
    for owners, names in contested.items():
        names.sort(key=lambda name: (not is_library_name(name), name))
        paths = [os.path.normpath(os.path.join(owners[0].base, name)) for name in names]
        digest = digest_of(environment.files, paths[0])
        by_hash = next((o for o in owners if digest and digest_in(o.files[names[0]]) == digest), None)
        is_upgrade = all(name in links and links[name].is_upgrade for name in names)
        yield Overwrite(owners, paths, links[names[0]].winner if names[0] in links else by_hash, is_upgrade)


@remembered
def is_as_installed(environment: Environment, path: str) -> bool:
    """Whether the file has the hash that its owner recorded."""
    owner = environment.owner(path)
    recorded = digest_in(
        owner.files.get(os.path.relpath(path, environment.files.real(owner.base) or os.sep), "")
    )
    return recorded is not None and recorded == digest_of(environment.files, path)


def _contested_link(environment: Environment, relative: str, *owners: Distribution) -> _Link | None:
    """Whose library a link of two conda packages leads to, if the other has a different one for it."""
    files, base = environment.files, owners[0].base
    path = os.path.join(base, relative)
    if owners[0].kind != "conda" or not is_library_name(relative) or not files.is_link(path):
        return None
    target = (files.real(path) or "").removeprefix(f"{files.real(base)}/")
    winners = [owner for owner in owners if target in owner.files]
    if len(winners) != 1:
        return None
    (winner,), (loser,) = winners, [owner for owner in owners if owner not in winners]
    namesakes = (name for name, digest in loser.files.items() if digest not in ("", winner.files[target]))
    stem, link = library_stem(relative), os.path.basename(relative)
    meant = (environment.store.examine(os.path.join(base, n)) for n in namesakes if library_stem(n) == stem)
    # The loader goes by the soname. A bare `libx.so` beside two majors serves only the linker.
    lost = next(
        (b for b in meant if isinstance(b, Binary) and os.path.basename(b.soname or "") == link), None
    )
    if lost is None:
        return None
    kept = environment.store.examine(path)
    return _Link(winner, isinstance(kept, Binary) and len(kept.symbols.defined) > len(lost.symbols.defined))


def _holds_code(environment: Environment, base: str, relative: str) -> bool:
    if is_library_name(relative):
        return True
    if not relative.endswith(".py") or _STRAY.match(relative):
        return False
    source = environment.files.read_text(os.path.join(base, relative)) or ""
    return not all(map(_NO_CODE.fullmatch, re.sub(r'(?s)""".*?"""', "", source).splitlines()))
