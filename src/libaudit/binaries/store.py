"""Opens each binary once, and remembers the ones that could not be read."""

import re

from libaudit.binaries import elf_image
from libaudit.binaries.elf import read_elf
from libaudit.binaries.records import BadBinary, Binary
from libaudit.binaries.view import FileView, viewing
from libaudit.filesystem import FileSystem
from libaudit.platforms import System

_LINKER_SCRIPT = re.compile(rb"\b(INPUT|GROUP|OUTPUT_FORMAT)\s*\(|GNU ld script")
_MACHO_MAGICS = (b"\xcf\xfa\xed\xfe", b"\xce\xfa\xed\xfe", b"\xca\xfe\xba\xbe", b"\xca\xfe\xba\xbf")


class NotALibrary(BadBinary):
    """A sound file that only has a library's name, so it is no damage until something loads it."""


class BinaryStore:
    def __init__(self, files: FileSystem) -> None:
        self.files = files
        self.system: System | None = None
        """Once set, other systems' formats are not parsed, so an ELF scan never imports LIEF."""
        self.machine: str | None = None
        """Which slice of a fat Mach-O file to read."""
        self._read: dict[str, Binary | BadBinary] = {}

    def examine(self, path: str) -> Binary | BadBinary | None:
        """The record, or what is wrong with the file, or None when nothing is there."""
        real = self.files.real(path)
        if real is None:
            return None
        if real not in self._read:
            try:
                with viewing(real) as view:
                    self._read[real] = self._parse(real, view)
            except BadBinary as damage:
                self._read[real] = damage.with_traceback(None)
        return self._read[real]

    def get(self, path: str) -> Binary | None:
        """The record of a file that the audit has to cover. Damage is recorded as unreadable."""
        found = self.examine(path)
        if isinstance(found, Binary):
            return found
        if found is None:
            self.files.unreadable[path] = (
                "a loop of symbolic links" if self.files.is_link_loop(path) else "a link to nothing, or gone"
            )
        elif not isinstance(found, NotALibrary):
            self.files.unreadable[self.files.real(path) or path] = str(found)
        return None

    def _parse(self, path: str, view: FileView) -> Binary:
        start = view.read_some(0, 512)
        if start.startswith(elf_image.MAGIC):
            return read_elf(path, view, self.files.unreadable.__setitem__)
        if start.startswith((b"MZ", *_MACHO_MAGICS)):
            raise NotALibrary("invalid ELF header: a Windows or macOS binary", refused=True)
        reason = "file too short" if len(start) < 64 else "invalid ELF header"
        if _LINKER_SCRIPT.search(start):
            raise NotALibrary(f"{reason}: a linker script", refused=True)
        if start.startswith(b"version https://git-lfs"):
            reason += ": a Git LFS pointer"
        raise BadBinary(reason, refused=True)
