"""Changes the overlay of a `FileSystem`, as unpacking or installing would change the disk."""

import os
from collections.abc import Mapping

from libaudit.files.archives.scratch import BadArchive, Budget
from libaudit.files.contents import OnDisk
from libaudit.files.system import FileSystem, Listing, Node, Symlink


def empty_root(root: str, working_folder: str | None = None) -> FileSystem:
    return FileSystem(root, overlay={root: Listing(on_disk=False)}, working_folder=working_folder)


class Tree:
    """Call `files.forget()` after the last change."""

    def __init__(self, files: FileSystem, budget: Budget) -> None:
        self._files = files
        self._budget = budget

    def make_folder(self, path: str) -> str:
        """The real folder at this path. Links on the way are followed, and what is missing is made."""
        real = self._files.real(path)
        if real is not None and self._files.is_folder(real):
            return real
        if self._files.is_link_loop(path):
            raise BadArchive(f"has a member behind a loop of links: {path.removeprefix(self._files.root)}")
        folder, name = os.path.split(path)
        folder = self.make_folder(folder)
        node = self._listing(folder).nodes.get(name)
        if real is None and isinstance(node, Symlink):
            return self.make_folder(os.path.join(folder, self._files.locate(node.target)))
        if name in ("", ".", ".."):
            return self._files.real(os.path.join(folder, name)) or folder
        self._budget.charge(0, members=1)
        return self.put(os.path.join(folder, name), "folder")

    def put(self, path: str, node: Node) -> str:
        """Replace what is at the path, except that a folder stays a folder. Returns where that is."""
        folder, name = os.path.split(path)
        folder = self.make_folder(folder)
        real, nodes = os.path.join(folder, name), self._listing(folder).nodes
        old = nodes.get(name)
        if old == node == "folder":
            return real
        nodes[name] = node
        self._files.overlay.pop(real, None)
        if node == "folder":
            self._files.overlay[real] = Listing(on_disk=False)
        # Only folders are resolved while the tree changes, so one file for another changes no answer.
        if not isinstance(node, OnDisk) or old == "folder" or isinstance(old, Symlink):
            self._files.forget()
        return real

    def put_files(self, folder: str, files: Mapping[str, OnDisk | Symlink]) -> str:
        """As `put` for each, but with one look at the folder, whose real path it returns."""
        real = self.make_folder(folder)
        nodes = self._listing(real).nodes
        replaced = [name for name in files.keys() & nodes.keys() if not isinstance(nodes[name], OnDisk)]
        for name in replaced:
            self._files.overlay.pop(os.path.join(real, name), None)
        nodes.update(files)
        if replaced or any(isinstance(node, Symlink) for node in files.values()):
            self._files.forget()
        return real

    def node_at(self, path: str) -> Node | None:
        folder, name = os.path.split(path)
        listing = self._files.overlay.get(self._files.real(folder) or "")
        return listing.nodes.get(name) if listing else None

    def remove(self, path: str) -> None:
        if self._files.is_folder(os.path.dirname(path)):
            self.put(path, "gone")

    def empty(self, folder: str) -> None:
        """Not through a link, whose target is another folder."""
        if not self._files.is_link(folder) and (real := self._files.real(folder)) in self._files.overlay:
            self._files.overlay[real] = Listing(on_disk=False)
            self._files.forget()

    def _listing(self, real_folder: str) -> Listing:
        return self._files.overlay.setdefault(real_folder, Listing(on_disk=True))
