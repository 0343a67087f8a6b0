"""Keeps two runs from changing one target at once."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from libaudit.errors import TargetError
from libaudit.files.system import reason_of

LOCK = ".libaudit.lock"


@contextmanager
def locked(folder: str) -> Iterator[int]:
    """The lock's descriptor. A child that inherits it holds the lock even if this process is killed."""
    path = os.path.join(folder, LOCK)
    descriptor = _acquire(path, folder)
    try:
        yield descriptor
    finally:
        if sys.platform == "win32":  # an open file cannot be removed there, so no other run can lose it
            os.close(descriptor)
        with suppress(OSError):
            os.unlink(path)
        if sys.platform != "win32":
            os.close(descriptor)


def _acquire(path: str, folder: str) -> int:
    while True:
        try:
            descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o666)
        except OSError as error:
            raise TargetError(f"{folder} cannot be changed: {reason_of(error)}") from error
        try:
            _lock(descriptor)
        except OSError as error:
            os.close(descriptor)
            if isinstance(error, BlockingIOError | PermissionError):
                raise TargetError(f"another libaudit fix is changing {folder}; wait for it to end") from error
            raise TargetError(f"{folder} cannot be locked: {reason_of(error)}") from error
        # The last holder may have removed the file since it was opened.
        with suppress(FileNotFoundError):
            if os.path.samestat(os.fstat(descriptor), os.stat(path)):
                return descriptor
        os.close(descriptor)


def _lock(descriptor: int) -> None:
    if sys.platform == "win32":
        import msvcrt

        msvcrt.locking(descriptor, msvcrt.LK_NBLCK, 1)
    else:
        import fcntl

        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
