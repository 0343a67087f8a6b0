"""Installs and removes packages in the overlay: nothing is written into the environment."""

import csv
import io
import os
from collections import defaultdict
from collections.abc import Mapping, Sequence

from libaudit.errors import TargetError
from libaudit.files.archives.scratch import MAX_BYTES, BadArchive, Budget, Scratch
from libaudit.files.archives.tree import Tree
from libaudit.files.contents import OnDisk
from libaudit.files.system import FileSystem, Symlink, is_within
from libaudit.packages.distributions import Distribution, wheel_distributions
from libaudit.packages.layout import library_names
from libaudit.packages.wheels import Wheel
from libaudit.wording import canonical_name


class Installer:
    def __init__(self, files: FileSystem, prefix: str, site: str, name: str, scratch: Scratch) -> None:
        """`name` is what INSTALLER will say."""
        self._files = files
        self._site = site
        self._prefix = prefix
        self._name = name
        self._scratch = scratch
        self.origins: dict[str, str] = {}
        """For each installed file, its name in its wheel: `a.whl!/pkg/x.so`."""
        self.replaced: list[Distribution] = []

    def install(self, wheels: Sequence[Wheel]) -> None:
        installed = list(wheel_distributions(self._files, self._site))
        for step in (lambda w: self._uninstall(w, installed), self._unpack):
            for wheel in wheels:
                try:
                    step(wheel)
                except BadArchive as damage:
                    raise TargetError(f"{wheel.path} {damage}") from damage
                self._files.forget()
        self._files.unreadable.clear()

    def _uninstall(self, wheel: Wheel, installed: Sequence[Distribution]) -> None:
        key = canonical_name(wheel.project)
        for old in (distribution for distribution in installed if distribution.key == key):
            self.replaced.append(old)
            uninstall(self._files, old, self._prefix)

    def _unpack(self, wheel: Wheel) -> None:
        tree, record = Tree(self._files, wheel.budget), io.StringIO()
        rows = csv.writer(record, lineterminator="\n")
        folders = {"site": self._site, "data": self._prefix, "scripts": os.path.join(self._prefix, "bin")}
        by_folder = defaultdict(list)
        for file in (file for file in wheel.files if file.scheme in folders):
            by_folder[folders[file.scheme], *file.parts[:-1]].append(file)
            name = "/".join(file.parts)
            if file.scheme != "site":
                name = os.path.relpath(os.path.join(folders[file.scheme], name), self._site)
            rows.writerow([name, file.recorded_hash, ""])
        for parts, own in by_folder.items():
            real = tree.put_files(os.path.join(*parts), {file.parts[-1]: file.stored for file in own})
            self.origins |= {f"{real}{os.sep}{f.parts[-1]}": f"{wheel.path}!{os.sep}{f.member}" for f in own}
        for name, text in (("RECORD", record.getvalue()), ("INSTALLER", self._name)):
            stored = self._scratch.save_bytes(text.encode("utf-8", "surrogateescape"))
            tree.put(os.path.join(self._site, wheel.metadata_folder, name), stored)


def uninstall(files: FileSystem, old: Distribution, prefix: str) -> None:
    """A wheel or a conda package. Nothing outside the prefix goes."""
    base = old.base
    has_record = old.kind == "conda" or any("/" in name for name in old.files)  # or else top-level names
    names = old.files if has_record else [*old.files, *(f"{name}.py" for name in old.files)]
    paths = (os.path.normpath(os.path.join(base, name)) for name in names)
    to_remove = [
        path
        for path in paths
        if is_within(path, prefix)
        and not is_within(base, path)
        and not (has_record and files.is_folder(path) and not files.is_link(path))
    ]
    if old.kind == "conda":
        to_remove.append(os.path.join(base, "conda-meta", f"{old.name}-{old.version}-{old.build}.json"))
    for name in files.entries(base):
        stem, suffix = os.path.splitext(name)
        is_own = old.key in (canonical_name(stem.partition("-")[0]), canonical_name(stem.rpartition("-")[0]))
        if is_own and suffix.lower() in (".dist-info", ".egg-info"):
            to_remove.append(os.path.join(base, name))
    tree = Tree(files, Budget(MAX_BYTES))
    for path in to_remove:
        tree.remove(path)
    # An emptied folder would pass for a namespace package.
    parents = dict.fromkeys(map(os.path.dirname, to_remove))
    folders = {folder for parent in parents for folder in _folders_between(base, os.path.join(parent, "-"))}
    for folder in sorted(folders, reverse=True):
        if os.path.basename(folder) != "site-packages" and files.entries(folder).keys() <= {"__pycache__"}:
            tree.remove(folder)
    files.forget()


def mount(files: FileSystem, staged: str, prefix: str) -> list[str]:
    """Lays a folder on disk over the prefix, and returns where its files now are."""
    placed: list[str] = []
    tree, pending = Tree(files, Budget(MAX_BYTES)), [(staged, prefix)]
    for source, place in pending:
        nodes: dict[str, OnDisk | Symlink] = {}
        with os.scandir(source) as entries:
            for entry in entries:
                if entry.is_dir(follow_symlinks=False):
                    pending.append((entry.path, os.path.join(place, entry.name)))
                else:
                    nodes[entry.name] = (
                        Symlink(os.readlink(entry)) if entry.is_symlink() else OnDisk(entry.path)
                    )
        real = tree.put_files(place, nodes)
        placed += (f"{real}{os.sep}{name}" for name in nodes)
    files.forget()
    return placed


def link_origins(files: FileSystem, origins: Mapping[str, str]) -> None:
    """A library's path in a report can then be given to `explain` and `--import`."""
    tree, links = Tree(files, Budget(MAX_BYTES)), defaultdict[str, dict[str, Symlink]](dict)
    for path in library_names(origins):
        folder, name = os.path.split(origins[path])
        links[folder][name] = Symlink(path)
    for folder, own in links.items():
        tree.put_files(folder, own)


def _folders_between(top: str, path: str) -> list[str]:
    folders = []
    while is_within(path := os.path.dirname(path), top) and path != top:
        folders.append(path)
    return folders
