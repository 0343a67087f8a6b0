"""The second process: outlines the modules that the audit is likely to ask for next.

It is told each module that the audit had to read for itself, and follows the imports from there in Python's
order. A wrong guess costs only time, since an outline is used for no file but the one that it was made from.
"""

import marshal
import os
import select
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cache
from itertools import accumulate
from multiprocessing.connection import Connection

from libaudit.files.contents import OnDisk
from libaudit.hosts.python.text.outline import (
    Outline,
    decode_source,
    imports_under_try,
    modules_named,
    outline_of,
)

_LARGEST_FILE = 2**22


def serve() -> None:
    """Until the audit closes either pipe."""
    with suppress(EOFError, OSError):
        _Reader(Connection(0, writable=False), Connection(1, readable=False)).run()


class _Reader:
    def __init__(self, hints: Connection, answers: Connection) -> None:
        self._hints = hints
        self._answers = answers
        self._folders: dict[str, None] = {}
        self._seen: set[str] = set()
        self._pending: list[Iterator[tuple[str, str]]] = []
        """For each module on the way, the name and path of those that it has yet to import."""

    def run(self) -> None:
        while True:
            if not self._pending or select.select([self._hints], [], [], 0)[0]:
                self._take_hint(*marshal.loads(self._hints.recv_bytes()))
            elif module := next(self._pending[-1], None):
                self._read(*module, is_wanted=True)
            else:
                self._pending.pop()

    def _take_hint(self, name: str, path: str) -> None:
        folder = path.removesuffix("/__init__.py")
        for _ in name.split("."):
            folder = os.path.dirname(folder)
        self._folders.setdefault(folder)
        if name not in self._seen:
            self._seen.update(accumulate(name.split("."), "{}.{}".format))
            self._read(name, path, is_wanted=False)

    def _unseen(self, names: Iterable[str]) -> Iterator[tuple[str, str]]:
        """Each after its packages."""
        for name in names:
            if name and name not in self._seen:
                package, _, last = name.rpartition(".")
                if package not in self._seen:
                    yield from self._unseen([package])
                if name not in self._seen and (path := self._find(package, last)):
                    self._seen.add(name)
                    yield name, path

    def _find(self, package: str, last: str) -> str | None:
        for folder in self._folders:
            entries = _entries(inside := f"{folder}/{package.replace('.', '/')}" if package else folder)
            if last in entries and "__init__.py" in _entries(f"{inside}/{last}"):
                return f"{inside}/{last}/__init__.py"
            if f"{last}.py" in entries:
                return f"{inside}/{last}.py"
        return None

    def _read(self, name: str, path: str, is_wanted: bool) -> None:
        try:
            with OnDisk(path).open() as file:
                data = file.read() if os.fstat(file.fileno()).st_size <= _LARGEST_FILE else None
        except OSError:
            return
        if data is None or (text := decode_source(data)) is None:
            return
        outline = outline_of(text)
        if is_wanted:
            self._answers.send_bytes(os.fsencode(path) + b"\0" + marshal.dumps(tuple(outline)))
        package = name if path.endswith("/__init__.py") else name.rpartition(".")[0]
        self._pending.append(self._unseen(_imported_by(outline, package)))


def _imported_by(outline: Outline, package: str) -> Iterator[str]:
    for start, end, statement, *_ in outline.rows:
        if statement:
            yield from modules_named(statement, package)
        elif outline.text.startswith("try:", start):
            for inner in imports_under_try(outline.text[start:end]):
                yield from modules_named(inner, package)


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
