"""Tells a bundle from other files, without unpacking it."""

import os

from libaudit.binaries.contents import texts_present
from libaudit.binaries.records import Binary
from libaudit.files.system import FileSystem

_LARGEST_BOOTLOADER = 2**21
_LONGEST_LAUNCHER = 2**16
_ZIP_MEMBER = b"PK\x03\x04"


def is_frozen(program: Binary) -> bool:
    """By the bootloader, which is still there when the archive after it has been cut off."""
    is_small = sum(size for _, size in program.text_ranges()) < _LARGEST_BOOTLOADER
    return is_small and len(texts_present(program, "_MEIPASS", "pyi-runtime-tmpdir")) == 2


def is_zip_application(files: FileSystem, path: str) -> bool:
    """A zip archive after the line that starts it, or with a name that says so; or pex's folder forms."""
    if files.is_folder(path):
        return files.is_file(os.path.join(path, "PEX-INFO"))
    start = files.read_start(path, _LONGEST_LAUNCHER)
    is_named = path.lower().endswith((".pex", ".pyz", ".pyzw", ".shiv")) and files.is_file(path)
    return (
        is_named
        or start.startswith(_ZIP_MEMBER)
        or (start.startswith(b"#!") and b"\n" + _ZIP_MEMBER in start)
    )
