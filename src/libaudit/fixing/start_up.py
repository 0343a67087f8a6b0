"""A preload or a variable that lasts: a module in the environment, which a `.pth` file has Python import.

It needs no activation, and no other program sees it. Scans follow it like any other source.
"""

import os
import re

from libaudit.binaries.records import Binary
from libaudit.files.system import is_within
from libaudit.fixing.edits import LastingPreload, StartUp
from libaudit.packages.environment import Environment
from libaudit.packages.layout import START_UP_MODULE
from libaudit.wording import library_stem

# The loader and the C library have read these by the time that Python starts.
_READ_TOO_EARLY = re.compile(r"(LD|DYLD|GLIBC|PYTHON)\w*|PATH")
_HASH = re.compile(r"-[0-9a-f]{8,}")
_HEAD = (
    '"""Written by `libaudit fix`. To end its effect, delete the .pth file of this name."""\n\nimport os\n\n'
)
_PRELOAD = """try:
    import ctypes

    _folder = {folder}
{loading}
except (ImportError, OSError):
    pass  # Python has to start even when the library is gone
"""
_BY_NAME = "    ctypes.CDLL(os.path.join(_folder, {name!a}), {mode})"
_BY_STEM = """    for _name in sorted(os.listdir(_folder)):  # the hash in its name changes with each release
        if _name.startswith({stem!a}):
            ctypes.CDLL(os.path.join(_folder, _name), {mode})"""


def can_last(variable: str) -> bool:
    return not _READ_TOO_EARLY.fullmatch(variable)


def own_site(environment: Environment) -> str | None:
    """None where there is no folder that only this environment's Python reads at its start."""
    prefix = environment.interpreter.prefix
    if environment.kind not in ("venv", "conda") or not prefix or not environment.interpreter.executable:
        return None
    prefix = environment.files.real(prefix) or prefix
    return next((site for site in environment.import_path.sites if is_within(site, prefix)), None)


def files_for(edit: StartUp, environment: Environment) -> dict[str, str]:
    """By path, the module first."""
    site = own_site(environment)
    assert site
    if isinstance(edit, LastingPreload):
        subject, body = library_stem(os.path.basename(edit.paths[-1])), _preloading(edit, environment, site)
    elif edit.value is None:
        subject, body = edit.name, f"os.environ.pop({edit.name!a}, None)\n"
    else:
        subject, body = edit.name, f"os.environ[{edit.name!a}] = {edit.value!a}\n"
    module = START_UP_MODULE + re.sub(r"[^a-z0-9]", "_", subject.lower().replace("+", "x"))
    return {
        os.path.join(site, f"{module}.py"): _HEAD + body,
        os.path.join(site, f"{module}.pth"): f"import {module}\n",
    }


def lasting_name(path: str, environment: Environment) -> str:
    """An update of the library changes the file's name, and keeps the link that its soname names."""
    folder, name = os.path.split(path)
    binary = environment.store.examine(path)
    if isinstance(binary, Binary) and binary.soname and environment.files.real(f"{folder}/{binary.soname}"):
        return binary.soname
    return name


def _preloading(edit: LastingPreload, environment: Environment, site: str) -> str:
    folder = os.path.dirname(edit.paths[0])
    prefix = environment.files.real(environment.interpreter.prefix or site) or site
    spelled = ascii(environment.on_target(folder))
    if is_within(folder, prefix):
        spelled = (
            f"os.path.normpath(os.path.join(os.path.dirname(__file__), {os.path.relpath(folder, site)!a}))"
        )
    mode = f"ctypes.RTLD_{'GLOBAL' if edit.is_global else 'LOCAL'}"
    loading = (_opening(lasting_name(path, environment), mode) for path in edit.paths)
    return _PRELOAD.format(folder=spelled, loading="\n".join(loading))


def _opening(name: str, mode: str) -> str:
    if hashed := _HASH.search(name):
        return _BY_STEM.format(stem=name[: hashed.start() + 1], mode=mode)
    return _BY_NAME.format(name=name, mode=mode)
