"""The plug-ins that installed distributions announce in `entry_points.txt`."""

import os
from typing import NamedTuple

from libaudit.memo import remembered
from libaudit.packages.distributions import metadata_folders
from libaudit.packages.environment import Environment
from libaudit.wording import canonical_name


class EntryPoint(NamedTuple):
    group: str
    name: str
    value: str
    """As `module:attribute [extras]`."""


@remembered
def entry_points_of(environment: Environment, group: str) -> list[EntryPoint]:
    found: list[EntryPoint] = []
    for path, text in _announcements(environment):
        if group in text:
            found += _parse(environment, path, text, group)
    return found


@remembered
def _announcements(environment: Environment) -> list[tuple[str, str]]:
    """Of two distributions with one name, the first on the import path counts."""
    files, paths = environment.files, dict[str, str]()
    for folder in environment.import_path.folders:
        for entry, stem in metadata_folders(files, folder):
            name = canonical_name(stem.partition("-")[0])
            paths.setdefault(name, os.path.join(folder, entry, "entry_points.txt"))
    return [(path, files.read_text(path) or "") for path in paths.values() if files.is_file(path)]


def _parse(environment: Environment, path: str, text: str, group: str) -> list[EntryPoint]:
    import configparser  # few scans come here

    parser = configparser.ConfigParser(delimiters="=", interpolation=None, strict=False)
    parser.optionxform = str  # type: ignore[assignment]
    try:
        parser.read_file(map(str.strip, text.splitlines()), "entry_points.txt")
    except configparser.Error as error:
        environment.files.unreadable[path] = f"not a list of entry points: {' '.join(error.message.split())}"
        return []
    return [EntryPoint(group, *item) for item in parser.items(group)] if parser.has_section(group) else []
