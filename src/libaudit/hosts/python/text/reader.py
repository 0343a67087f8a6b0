"""The second process: outlines the modules that the audit is likely to ask for next.

It is told each module that the audit had to read for itself, and follows the imports from there in Python's
order. While the audit needs none, it lays in a stock. A wrong guess costs only time, since an outline is used
for no file but the one that it was made from.
"""

import marshal
import os
import select
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cache
from itertools import accumulate

from libaudit.files.contents import OnDisk
from libaudit.files.text import decode_source
from libaudit.hosts.python.text.channel import Channel
from libaudit.hosts.python.text.outline import (
    SELDOM_ENTERED,
    Outline,
    imports_in_block,
    modules_named,
    outline_of,
)

_LARGEST_FILE = 2**22
_MOST_IN_STOCK = 2**23
_Module = tuple[str, str]
"""Its name and its path."""


def serve() -> None:
    """Until the audit closes either pipe."""
    with suppress(EOFError, OSError):
        _Reader(Channel(0, 1)).run()


class _Walk:
    """Goes through imports depth first, and meets each module once."""

    def __init__(self, folders: Iterable[str]) -> None:
        self._folders = folders
        self.seen: set[str] = set()
        self.pending: list[Iterator[_Module]] = []
        """For each module on the way, those that it has yet to import."""

    def unseen(self, names: Iterable[str]) -> Iterator[_Module]:
        """Each after its packages."""
        for name in names:
            if name and name not in self.seen:
                package, _, last = name.rpartition(".")
                if package not in self.seen:
                    yield from self.unseen([package])
                if name not in self.seen and (path := self._find(package, last)):
                    self.seen.add(name)
                    yield name, path

    def _find(self, package: str, last: str) -> str | None:
        for folder in self._folders:
            inside, entries = _package_in(folder, package)
            if last in entries and "__init__.py" in _entries(f"{inside}/{last}"):
                return f"{inside}/{last}/__init__.py"
            if entries and f"{last}.py" in entries:
                return f"{inside}/{last}.py"
        return None


class _Reader:
    def __init__(self, channel: Channel) -> None:
        self._channel = channel
        self._folders: dict[str, None] = {}
        self._due, self._later = _Walk(self._folders), _Walk(self._folders)
        self._imports: dict[str, list[str]] = {}
        """By path, for each module that has been read."""
        self._stock: dict[str, bytes] = {}
        self._room = _MOST_IN_STOCK

    def run(self) -> None:
        channel = self._channel
        while True:
            for hint in channel.receive():
                self._take_hint(*marshal.loads(hint))
            if channel.unsent:
                channel.flush()
            if self._due.pending and not channel.unsent:
                if answer := self._take_from_stock(self._step(self._due)):
                    channel.send(answer)
            elif self._later.pending and self._room > 0:
                self._step(self._later)
            else:
                select.select([channel.inward], [channel.outward] if channel.unsent else [], [])

    def _take_hint(self, name: str, path: str, is_due: bool) -> None:
        folder = path.removesuffix("/__init__.py")
        for _ in name.split("."):
            folder = os.path.dirname(folder)
        self._folders.setdefault(folder)
        if not is_due:
            self._later.pending.insert(0, self._later.unseen([name]))
        elif name not in self._due.seen:
            self._take_from_stock(path)
            for walk in (self._due, self._later):
                walk.seen.update(accumulate(name.split("."), "{}.{}".format))
                walk.pending.append(walk.unseen(self._imports_of_taken(name, path)))

    def _imports_of_taken(self, name: str, path: str) -> Iterator[str]:
        """Not read before the walk gets there, or a reader that has fallen behind could not catch up."""
        names = self._read(name, path)
        self._take_from_stock(path)
        yield from names

    def _read(self, name: str, path: str) -> list[str]:
        """Gives its imports, and puts it in stock the first time."""
        if path not in self._imports:
            self._imports[path] = []
            if outline := _outline_at(path):
                package = name if path.endswith("/__init__.py") else name.rpartition(".")[0]
                self._imports[path] = list(dict.fromkeys(_imported_by(outline, package)))
                self._stock[path] = os.fsencode(path) + b"\0" + marshal.dumps(tuple(outline))
                self._room -= len(self._stock[path])
        return self._imports[path]

    def _step(self, walk: _Walk) -> str:
        """The path of the module that it has entered, if any."""
        if (module := next(walk.pending[-1], None)) is None:
            walk.pending.pop()
            return ""
        walk.pending.append(walk.unseen(self._read(*module)))
        return module[1]

    def _take_from_stock(self, path: str) -> bytes:
        answer = self._stock.pop(path, b"")
        self._room += len(answer)
        return answer


def _outline_at(path: str) -> Outline | None:
    try:
        with OnDisk(path).open() as file:
            data = file.read() if os.fstat(file.fileno()).st_size <= _LARGEST_FILE else None
    except OSError:
        return None
    text = None if data is None else decode_source(data)
    return None if text is None else outline_of(text)


def _imported_by(outline: Outline, package: str) -> Iterator[str]:
    for start, end, statement, *_, acts, _leads in outline.rows:
        if statement:
            yield from modules_named(statement, package)
        elif acts and not SELDOM_ENTERED.match(outline.text, start):
            for inner in imports_in_block(outline.text[start:end]):
                yield from modules_named(inner, package)


@cache
def _package_in(folder: str, package: str) -> tuple[str, frozenset[str]]:
    """Its folder and its entries. Most names that are tried are a module's members, which need no look."""
    if not package:
        return folder, _entries(folder)
    outer, _, last = package.rpartition(".")
    folder, entries = _package_in(folder, outer)
    return f"{folder}/{last}", _entries(f"{folder}/{last}") if last in entries else frozenset()


@cache
def _entries(folder: str) -> frozenset[str]:
    """Without links, which the audit may resolve under another root."""
    if os.path.islink(folder):
        return frozenset()
    try:
        with os.scandir(folder) as listing:
            return frozenset(entry.name for entry in listing if not entry.is_symlink())
    except (OSError, ValueError):
        return frozenset()
