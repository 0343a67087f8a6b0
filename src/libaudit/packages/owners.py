"""Traces a file to the package that installed it."""

import os
import re
from collections.abc import Sequence

from libaudit.files.system import FileSystem, is_within
from libaudit.packages.distributions import SYSTEM, Distribution
from libaudit.packages.layout import ImportPath, Interpreter
from libaudit.wording import dotted

_OF_FRAMEWORK_PYTHON = re.compile(r"/Python[3T]?\.framework/Versions/[^/]+/(Python[3T]?$|Resources/|lib/lib)")


class Ownership:
    def __init__(
        self,
        files: FileSystem,
        distributions: Sequence[Distribution],
        import_path: ImportPath,
        interpreter: Interpreter,
        ignore_case: bool,
    ) -> None:
        self._import_path = import_path
        self._library_folders = [files.real(folder) for folder in interpreter.standard_library]
        self._key = str.lower if ignore_case else str
        conda_python = next((d for d in distributions if d.kind == "conda" and d.name == "python"), None)
        version = conda_python.version if conda_python else dotted(interpreter.version or ()) or None
        self.standard_library = Distribution("python", version, "stdlib")
        self._conda_python = conda_python
        self._interpreter = interpreter
        # Wheels come last and so win: pip replaces a conda package's files but not its record.
        self._by_base: dict[str, dict[str, Distribution]] = {}
        for distribution in sorted(distributions, key=lambda d: (not d.is_superseded, d.kind == "wheel")):
            table = self._by_base.setdefault(distribution.base, {})
            table.update(dict.fromkeys(map(self._key, distribution.files), distribution))
        self._found: dict[str, Distribution] = {}
        self._unowned: dict[str, Distribution] = {}

    def owner(self, path: str) -> Distribution:
        if path not in self._found:
            found = self._recorded(path) or self._by_location(path)
            self._found[path] = self.standard_library if found is self._conda_python else found
        return self._found[path]

    def _recorded(self, path: str) -> Distribution | None:
        for base, table in reversed(self._by_base.items()):
            if path.startswith(base + os.sep):
                relative = path[len(base) + 1 :]
            elif (
                self._interpreter.prefix
                and is_within(path, self._interpreter.prefix)
                and _same_drive(path, base)
            ):
                relative = os.path.relpath(path, base)  # some wheels install into the prefix (I8)
            else:
                continue
            if found := table.get(self._key(relative.replace(os.sep, "/"))):
                return found
        return None

    def _by_location(self, path: str) -> Distribution:
        places = [*self._import_path.folders, *self._import_path.mapped.values()]
        folder = max((place for place in places if is_within(path, place)), key=len, default=None)
        if folder is None:
            is_python = path == self._interpreter.executable or os.path.basename(path).startswith(
                "libpython3"
            )
            is_python |= (
                self._interpreter.on_windows and os.path.dirname(path) == self._interpreter.base_prefix
            )
            is_python |= _OF_FRAMEWORK_PYTHON.search(path) is not None
            return self.standard_library if is_python else SYSTEM
        if folder in self._library_folders or os.path.dirname(path) == self._interpreter.base_prefix:
            return self.standard_library
        pth = self._import_path.origins.get(folder)
        if pth and (editable := self._recorded(pth)):
            return editable
        first = path[len(folder) + 1 :].split(os.sep)[0] or os.path.basename(path)
        name = first.partition(".")[0] or first
        by_top_level = self._by_base.get(folder, {}).get(self._key(name))
        return by_top_level or self._unowned.setdefault(name, Distribution(name, None, "unowned"))


def _same_drive(path: str, other: str) -> bool:
    return os.path.splitdrive(path)[0] == os.path.splitdrive(other)[0]
