"""Where a file's bytes come from."""

import os
import stat
from dataclasses import dataclass
from typing import BinaryIO, Protocol

from libaudit.files.sightings import note


class Contents(Protocol):
    """Plain data that names some bytes, so that a record which holds it can be stored."""

    def open(self) -> BinaryIO:
        """A seekable stream. Raises OSError."""

    def identity(self) -> object:
        """Equal for two names of one file."""


@dataclass(frozen=True, slots=True)
class OnDisk:
    path: str

    def open(self) -> BinaryIO:
        """Refuses the FIFOs and devices on which a read would hang."""
        note(self.path, is_read=True)
        if not stat.S_ISREG(os.stat(self.path).st_mode):
            raise OSError("not a regular file")
        return open(self.path, "rb")

    def identity(self) -> object:
        note(self.path, is_read=True)
        status = os.stat(self.path)
        return status.st_dev, status.st_ino
