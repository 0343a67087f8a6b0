"""Keeps the extension modules that an environment has lost in view, so that importing one fails."""

import os
import re

from libaudit.files.system import is_within
from libaudit.packages.environment import Environment
from libaudit.packages.layout import EXTENSION_NAME, NativeFile
from libaudit.packages.losses import losses


def add_lost_modules(environment: Environment) -> None:
    files, import_path = environment.files, environment.import_path
    own_suffix = environment.interpreter.extension_suffix
    added = []
    for path, loss in losses(environment).items():
        folder, name = os.path.split(path)
        stem, dot, rest = name.partition(".")
        site = next((site for site in import_path.sites if is_within(path, site)), None)
        is_for_another = re.match(r"cpython-|cp\d", rest) and own_suffix not in (None, dot + rest)
        if site is None or is_for_another or not files.is_folder(folder):
            continue
        others = (entry for entry in files.entries(folder) if entry.partition(".")[0] == stem)
        if any(entry.endswith((".py", ".pyc", ".so", ".pyd")) for entry in others):
            continue  # an import finds that one
        package = tuple(path[len(site) + 1 :].split(os.sep)[:-1])
        is_tagged = EXTENSION_NAME.search(name)
        # mypyc names a module by a hash, which may start with a digit.
        if all(map(str.isidentifier, (*package, f"_{stem}"))) and (is_tagged or rest == "so"):
            import_path.lost[os.path.join(folder, stem)] = path
            # An untagged file may have been a plain library, so it counts only where it is imported.
            if is_tagged and not loss.is_spare:
                added.append(NativeFile(path, package))
    environment.native_files = [*environment.native_files, *added]
