"""The cache's files. There are no locks: an entry appears whole, by a rename, and any failure is a miss."""

import json
import os
import re
import tempfile
import zlib
from contextlib import suppress
from typing import Any

from platformdirs import user_cache_dir

from libaudit.files.contents import OnDisk

MOST_BYTES = 64 * 2**20
MOST_ENTRIES = 512
_OURS = re.compile(r"[0-9a-f]{64}\.audit(\w{8})?")


def cache_folder() -> str:
    return os.path.abspath(
        os.environ.get("LIBAUDIT_CACHE_DIR") or user_cache_dir("libaudit", appauthor=False)
    )


def read(key: str) -> Any:
    """None for a miss."""
    entry = OnDisk(os.path.join(cache_folder(), f"{key}.audit"))
    with suppress(OSError, zlib.error, ValueError, RecursionError), entry.open() as file:
        # Whoever else can write here could otherwise make a gate pass.
        if os.fstat(file.fileno()).st_uid == os.getuid():
            return json.loads(zlib.decompress(file.read(MOST_BYTES)))
    return None


def write(key: str, document: Any) -> None:
    folder, name = cache_folder(), f"{key}.audit"
    data = zlib.compress(json.dumps(document, separators=(",", ":")).encode(), 1)
    with suppress(OSError):
        os.makedirs(folder, 0o700, exist_ok=True)
        descriptor, partial = tempfile.mkstemp(prefix=name, dir=folder)
        try:
            with open(descriptor, "wb") as file:
                file.write(data)
            os.replace(partial, os.path.join(folder, name))
        finally:
            with suppress(OSError):
                os.unlink(partial)
        _trim()


def clear() -> int:
    """How many entries it has removed. Nothing else in the folder is touched. Raises OSError."""
    entries = _entries()
    for _, _, path in entries:
        with suppress(FileNotFoundError):
            os.unlink(path)
    return len(entries)


def _trim() -> None:
    total = 0
    for number, (_, size, path) in enumerate(sorted(_entries(), reverse=True)):
        total += size
        if total > MOST_BYTES or number >= MOST_ENTRIES:
            with suppress(OSError):
                os.unlink(path)


def _entries() -> list[tuple[int, int, str]]:
    """The time, size and path of each."""
    found = []
    with suppress(FileNotFoundError), os.scandir(cache_folder()) as listing:
        for entry in (entry for entry in listing if _OURS.fullmatch(entry.name)):
            with suppress(FileNotFoundError):  # another process has trimmed it
                status = entry.stat(follow_symlinks=False)
                found.append((status.st_mtime_ns, status.st_size, entry.path))
    return found
