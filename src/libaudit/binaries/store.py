"""Opens each binary once, and remembers the ones that could not be read."""

import os
import re
from collections.abc import Iterable

from libaudit.binaries.elf import image as elf_image
from libaudit.binaries.elf.binary import read_elf
from libaudit.binaries.records import BadBinary, Binary
from libaudit.binaries.view import FileView, viewing
from libaudit.files.contents import Contents
from libaudit.files.system import FileSystem
from libaudit.platforms import Platform, System

_LINKER_SCRIPT = re.compile(rb"\b(INPUT|GROUP|OUTPUT_FORMAT)\s*\(|GNU ld script")
_MACHO_MAGICS = (b"\xcf\xfa\xed\xfe", b"\xce\xfa\xed\xfe", b"\xca\xfe\xba\xbe", b"\xca\xfe\xba\xbf")
_FOREIGN_MAGICS = {
    b"<bigaf>\n": "an AIX archive",
    b"\x01\xdf\0": "an AIX binary",
    b"\x01\xf7\0": "an AIX binary",
    b"\0asm": "WebAssembly",
    b"!<arch>\n": "a static library",
}


class NotALibrary(BadBinary):
    """A sound file that only has a library's name, so it is no damage until something loads it."""


class BinaryStore:
    def __init__(self, files: FileSystem) -> None:
        self.files = files
        self.system: System | None = None
        """Once set, other systems' formats are not parsed."""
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
                with viewing(contents := self.files.contents(real)) as view:
                    self._read[real] = self._parse(real, contents, view)
            except BadBinary as damage:
                self._read[real] = damage.with_traceback(None)
        return self._read[real]

    def get(self, path: str) -> Binary | None:
        """The record of a file that the audit has to cover. Damage is recorded as unreadable."""
        found = self.examine(path)
        if isinstance(found, Binary):
            return found
        if found is None:
            gone = self.files.unreadable.get(os.path.dirname(path), "a link to nothing, or gone")
            self.files.unreadable[path] = (
                "a loop of symbolic links" if self.files.is_link_loop(path) else gone
            )
        elif not isinstance(found, NotALibrary):
            self.files.unreadable[self.files.real(path) or path] = str(found)
        return None

    def unreadable(self) -> dict[str, str]:
        """Why each file that the audit wanted could not be read, in whole or in part."""
        records = (found for found in self._read.values() if isinstance(found, Binary))
        return self.files.unreadable | {binary.path: binary.damage[-1] for binary in records if binary.damage}

    def system_of(self, path: str) -> System | None:
        """Which system the file is for, from its first bytes alone."""
        try:
            with viewing(self.files.contents(self.files.real(path) or path)) as view:
                return _system_of(view.read_some(0, 4))
        except BadBinary:
            return None

    def choose_slices(self, paths: Iterable[str], program: Binary | None = None) -> Platform:
        """Settles which processor a macOS environment is for. Records from before it are void."""
        from libaudit.binaries.macho.binary import MachOBinary, likeliest_machine

        found = (self.examine(path) for path in paths)
        self.system = "macos"
        self.machine = likeliest_machine((b for b in found if isinstance(b, MachOBinary)), program)
        for path, binary in list(self._read.items()):
            if not isinstance(binary, Binary) or binary.platform.machine != self.machine:
                del self._read[path]
        return Platform("macos", self.machine)

    def _parse(self, path: str, contents: Contents, view: FileView) -> Binary:
        start = view.read_some(0, 512)
        system = _system_of(start)
        if system and self.system not in (None, system):
            raise NotALibrary(f"a {system} binary", refused=True)
        if system == "linux":
            return read_elf(path, contents, view)
        if system == "windows":
            from libaudit.binaries.pe.binary import read_pe

            return read_pe(path, contents, view)
        if system == "macos":
            from libaudit.binaries.macho.binary import read_macho

            return read_macho(path, contents, view, self.machine)
        if self.system in ("windows", "macos"):
            raise BadBinary(f"not a {'PE' if self.system == 'windows' else 'Mach-O'} file", refused=True)
        reason = "file too short" if len(start) < 64 else "invalid ELF header"
        if _LINKER_SCRIPT.search(start):
            raise NotALibrary(f"{reason}: a linker script", refused=True)
        for magic, kind in _FOREIGN_MAGICS.items():
            if start.startswith(magic):
                raise NotALibrary(f"{reason}: {kind}", refused=True)
        if self.system == "linux" and path.endswith((".dll", ".pyd", ".dylib")):
            raise NotALibrary(reason, refused=True)
        if start.startswith(b"version https://git-lfs"):
            reason += ": a Git LFS pointer"
        raise BadBinary(reason, refused=True)


def _system_of(start: bytes) -> System | None:
    if start.startswith(elf_image.MAGIC):
        return "linux"
    return "windows" if start.startswith(b"MZ") else "macos" if start.startswith(_MACHO_MAGICS) else None
