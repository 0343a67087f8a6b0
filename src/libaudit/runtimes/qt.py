"""Copies of Qt (A6)."""

import re

from libaudit.binaries.contents import find_text
from libaudit.binaries.records import Binary
from libaudit.memo import remembered

FILE_NAMES = {r"(?:lib)?qt\d?core": "Qt"}


@remembered
def core_release(binary: Binary) -> str | None:
    """The release, if this is QtCore. A wheel may rename the file and put its symbols in a namespace."""
    plain = binary.defines("qVersion")
    is_qt = any(re.fullmatch(r"Qt_\d", version) for version in binary.versions)
    if not plain and not (is_qt and any("qt_version_tag" in name for name in binary.symbols.defined)):
        return None
    return find_text(binary, rb"Qt (\d+\.\d+\.\d+) \([\w-]+ (?:shared|static)")
