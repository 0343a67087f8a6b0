"""Makes a plan's edits on disk, and says beforehand what that will touch."""

import os
import shutil
import time
from collections.abc import Callable, Container, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

from libaudit.files.archives.scratch import MAX_BYTES, Budget
from libaudit.files.archives.tree import Tree
from libaudit.files.contents import OnDisk
from libaudit.files.system import Symlink, is_within
from libaudit.fixing import start_up
from libaudit.fixing.edits import Edit, Move
from libaudit.fixing.indexes import Indexes
from libaudit.fixing.journal import Footprint
from libaudit.fixing.snapshots import draft_of, write_whole
from libaudit.fixing.tools import run_tool, uv_command
from libaudit.packages.distributions import Distribution
from libaudit.packages.environment import Environment
from libaudit.packages.managers import channel_of, conda_record
from libaudit.version import __version__
from libaudit.wording import canonical_name

Action = tuple[str, Callable[[], object]]
"""What the progress line says, and what is done."""


@dataclass(frozen=True)
class Installation:
    before: Environment
    after: Environment
    """As simulated. Its overlay holds the files of the conda packages."""
    edits: Sequence[Edit]
    indexes: Indexes
    lock: int

    @property
    def prefix(self) -> str:
        return os.path.realpath(self.before.interpreter.prefix or self.before.path)

    @property
    def moves(self) -> list[Move]:
        """The last of each package."""
        last = {edit.place: edit for edit in self.edits if isinstance(edit, Move)}
        return [edit for edit in self.edits if isinstance(edit, Move) and last[edit.place] is edit]

    def outsiders(self) -> list[Distribution]:
        """The packages to be changed that belong to a base interpreter, or to the user's own folder."""
        old = filter(None, (move.replaces(self.before) for move in self.moves))
        has_conda = self.before.kind != "conda" and any(move.kind == "conda" for move in self.moves)
        added = (
            [move.replaces(self.after) for move in self.moves if move.kind == "conda"] if has_conda else []
        )
        return [d for d in (*old, *added) if d and not is_within(os.path.realpath(d.base), self.prefix)]

    def footprint(self) -> Footprint:
        sites = [site for site in self.before.import_path.sites if is_within(site, self.prefix)]
        meta = os.path.join(self.prefix, "conda-meta")
        found = Footprint(paths={os.path.join(self.prefix, ".lock")}, shelves={*sites, meta})  # uv's own lock
        leaving, coming = set[str](), set[str]()
        for move in self.moves:
            for environment, paths in ((self.before, leaving), (self.after, coming)):
                own = move.replaces(environment)
                for package in environment.records_of(own) if own else ():
                    paths.update(_paths_of(package))
                    found.trees.update(_trees_of(package, sites))
            if move.kind == "conda":
                found.overwritten.add(os.path.join(meta, "history"))
        for edit in self.edits:
            if not isinstance(edit, Move):
                written = start_up.files_for(edit, self.after)
                found.paths.update([*written, *map(draft_of, written)])
        for path in [path for path in {*leaving, *coming, *found.paths} if path.endswith(".py")]:
            found.trees.add(os.path.join(os.path.dirname(path), "__pycache__"))
        found.trees = {tree for tree in found.trees if not _is_below_any(tree, found.trees)}
        found.paths |= leaving | coming
        found.overwritten |= coming - leaving
        return found

    def actions(self) -> Iterator[Action]:
        """All removals come first, since two packages may list one file."""
        moves = self.moves
        for move in moves:
            if old := move.replaces(self.before):
                remove = self._remove_files if move.kind == "conda" else self._remove_wheel
                yield f"removing {old.label}", partial(remove, old)
        for move in moves:
            if move.version and (new := move.replaces(self.after)):
                install = (
                    partial(self._link, new) if move.kind == "conda" else partial(self._install_wheel, move)
                )
                yield f"installing {new.label}", install
        if any(move.kind == "conda" for move in moves):
            yield "writing conda's history", self._write_history
        for edit in self.edits:
            for path, text in () if isinstance(edit, Move) else start_up.files_for(edit, self.after).items():
                yield f"writing {os.path.basename(path)}", partial(write_whole, path, text.encode())

    def _uv_pip(self, verb: str, *arguments: str) -> None:
        python = self.before.interpreter.command or ""
        options = ["--python", python, "--no-python-downloads"]
        run_tool(
            uv_command(["pip", verb, *options, *arguments], self.indexes.fetcher),
            self.indexes.fetcher,
            self.lock,
        )

    def _remove_wheel(self, package: Distribution) -> None:
        # uv gives up on conda's record of the same name, which `pip install --ignore-installed` leaves.
        records = filter(os.path.isdir, _records_named(package.key, package.base))
        unlisted = [folder for folder in records if not os.path.exists(f"{folder}/RECORD")]
        if (unlisted and package.metadata not in unlisted) or _passes_a_link(package):
            moved = {move.replaces(self.before) for move in self.moves}
            staying = (d for d in self.before.distributions if d.kind == "conda" and d not in moved)
            self._remove_files(package, kept={path for other in staying for path in _paths_of(other)})
        else:
            self._uv_pip("uninstall", "--", package.name)

    def _install_wheel(self, move: Move) -> None:
        # A copy, since a link to uv's cache would carry on any damage that was done through another link.
        options = ["--no-deps", "--no-build", "--link-mode=copy", "--reinstall"]
        self._uv_pip("install", *options, *self.indexes.of(move.name).indexes, "--", move.pin)

    def _remove_files(self, package: Distribution, kept: Container[str] = ()) -> None:
        paths = [path for path in _paths_of(package) if is_within(path, self.prefix) and path not in kept]
        for path in paths:
            if os.path.islink(path) or os.path.isfile(path):
                os.unlink(path)
        for folder in sorted({os.path.dirname(path) for path in paths}, reverse=True):
            while folder != self.prefix and os.path.basename(folder) != "site-packages":
                if not os.path.isdir(folder) or set(os.listdir(folder)) - {"__pycache__"}:
                    break
                shutil.rmtree(folder)
                folder = os.path.dirname(folder)

    def _link(self, package: Distribution) -> None:
        """The very files that were simulated, with the record last. No link script runs."""
        tree = Tree(self.after.files, Budget(MAX_BYTES))
        for path in _paths_of(package):
            node = tree.node_at(path)
            if isinstance(node, OnDisk | Symlink) and is_within(path, self.prefix):
                os.makedirs(os.path.dirname(path), exist_ok=True)
                with suppress(FileNotFoundError):
                    os.unlink(path)
                if isinstance(node, Symlink):
                    os.symlink(node.target, path)
                else:
                    shutil.copy2(node.path, path)

    def _write_history(self) -> None:
        """conda takes the specs in it for the user's wishes, and would go back to an earlier one."""
        lines = [f"==> {time.strftime('%Y-%m-%d %H:%M:%S')} <==", f"# cmd: libaudit {__version__} fix"]
        specs: dict[str, list[str]] = {"remove": [], "update": []}
        for move in (move for move in self.moves if move.kind == "conda"):
            old, new = move.replaces(self.before), move.replaces(self.after)
            if old and new and (old.version, old.build) == (new.version, new.build):
                continue
            for sign, package, environment in (("-", old, self.before), ("+", new, self.after)):
                if package:
                    subdir = conda_record(environment, package).get("subdir")
                    place = f"{channel_of(environment, package)}/{subdir}"
                    lines.append(f"{sign}{place}::{package.name}-{package.version}-{package.build}")
            if old:
                specs["update" if new else "remove"].append(
                    f"{move.name}={move.version}" if new else move.name
                )
        lines += (f"# {verb} specs: {specs[verb]}".replace("'", '"') for verb in specs if specs[verb])
        with open(os.path.join(self.prefix, "conda-meta", "history"), "a", encoding="utf-8") as file:
            file.writelines(f"{line}\n" for line in lines)


def _paths_of(package: Distribution) -> list[str]:
    """Through no link but their own. conda's record is the last."""
    names = [*package.files]
    if package.kind == "conda":
        names.append(f"conda-meta/{package.name}-{package.version}-{package.build}.json")
    places = [os.path.split(os.path.normpath(os.path.join(package.base, name))) for name in names]
    real = {folder: os.path.realpath(folder) for folder in {folder for folder, _ in places}}
    return [os.path.join(real[folder], name) for folder, name in places]


def _passes_a_link(package: Distribution) -> bool:
    """pip writes through a link that conda has in a folder's place, and uv cannot remove that folder."""
    base = os.path.realpath(package.base)
    folders = {os.path.dirname(os.path.normpath(os.path.join(base, name))) for name in package.files}
    return any(os.path.realpath(folder) != folder for folder in folders if is_within(folder, base))


def _trees_of(package: Distribution, sites: Sequence[str]) -> Iterator[str]:
    """What it has directly in site-packages, and whichever records bear its name."""
    for site in sites:
        inside = (path[len(site) + 1 :] for path in _paths_of(package) if path.startswith(site + os.sep))
        yield from (os.path.join(site, name) for name in {path.partition(os.sep)[0] for path in inside})
        yield from _records_named(package.key, site)


def _records_named(key: str, site: str) -> list[str]:
    records = (name for name in os.listdir(site) if name.endswith((".dist-info", ".egg-info")))
    return [os.path.join(site, name) for name in records if canonical_name(name.partition("-")[0]) == key]


def _is_below_any(path: str, trees: set[str]) -> bool:
    while path != (path := os.path.dirname(path)):
        if path in trees:
            return True
    return False
