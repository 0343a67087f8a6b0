"""A wheel's RECORD: each file, with its hash."""

import base64
import csv
import re

from libaudit.binaries.contents import sha256_of
from libaudit.files.system import FileSystem

# Without quotes, padding or backslashes, which is how installers write it, RECORD needs no CSV reader.
_NOT_PLAIN = ('"', "\\", " ", "\t")
_PLAIN_ROW = re.compile(r"\n([^,\n]{1,4096}),([^,\n]*)")


def parse_record(text: str) -> dict[str, str]:
    """Raises ValueError with the reason."""
    if any(map(text.__contains__, _NOT_PLAIN)):
        try:
            rows = [row for row in csv.reader(text.splitlines()) if len(row) > 1 and row[0]]
        except csv.Error as error:
            raise ValueError(str(error)) from error
        hashes = {row[0].strip().replace("\\", "/"): row[1].strip() for row in rows}
    else:
        hashes = dict(_PLAIN_ROW.findall("\n" + text))
    if text.strip() and not hashes:
        raise ValueError("it has no columns separated by commas")
    return hashes


def digest_in(recorded: str) -> bytes | None:
    """Of `sha256=<base64>` from a wheel, or of hex from conda."""
    try:
        if recorded.startswith("sha256="):
            return base64.urlsafe_b64decode(recorded.removeprefix("sha256=") + "==") or None
        return bytes.fromhex(recorded) or None
    except ValueError:
        return None


def digest_of(files: FileSystem, path: str) -> bytes | None:
    return sha256_of(files.contents(files.real(path) or path))
