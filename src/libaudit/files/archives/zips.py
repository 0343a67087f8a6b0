"""Zip archives, of which Python reads the stored and the deflated."""

import os
import zipfile
import zlib
from collections.abc import Callable

from libaudit.files.archives.scratch import BadArchive, Budget, Scratch, parts_of
from libaudit.files.archives.tree import Tree
from libaudit.files.system import FileSystem

# RuntimeError is zipfile's word for an encrypted member, or a method that it lacks.
DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, ValueError, OverflowError)


def check_directory(archive: zipfile.ZipFile) -> None:
    """A damaged length in the directory swallows the entries after it, and `zipfile` says nothing."""
    for info in archive.infolist():
        if b"PK\x01\x02" in info.comment + info.extra or info.orig_filename.count("\0"):
            raise BadArchive("is damaged: its list of members runs together")
        # zipfile puts no bound on what the other methods unpack, and PyPI takes none of them.
        if info.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise BadArchive(f"is damaged, or compresses {info.filename} by a method other than deflate")
        if info.filename.endswith("/") and info.file_size:
            raise BadArchive(f"is damaged: the folder {info.filename} has content")


def unpack_zip(
    files: FileSystem, path: str, top: str, scratch: Scratch, wanted: Callable[[str], bool] = bool
) -> str:
    """Lays the wanted members out in the overlay, and returns the real folder. Raises DAMAGE and OSError."""
    with files.contents(path).open() as file, zipfile.ZipFile(file) as archive:
        check_directory(archive)
        infos = [info for info in archive.infolist() if not info.is_dir() and wanted(info.filename)]
        budget = Budget(os.fstat(file.fileno()).st_size)
        budget.charge(sum(info.file_size for info in infos), len(infos))
        tree = Tree(files, budget)
        top = tree.make_folder(top)
        for info in infos:
            with archive.open(info) as content:
                stored = scratch.save(content, info.file_size, info.filename)
            tree.put(os.path.join(top, *parts_of(info.filename)), stored)
    files.forget()
    return top
