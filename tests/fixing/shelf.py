"""An index of small wheels in a folder."""

import hashlib
import os
import platform
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

from libaudit import api
from libaudit.policy.policy import load_policy
from tests.support.building import Venv, compile_library
from tests.support.packing import LINUX_TAG, pack_wheel
from tests.support.tools import tool

_EXTENSIONS = ("_ctypes", "_struct", "math", "_math_integer", "select", "_posixsubprocess", "fcntl")
CORE = "from ._core import call\n"


class Builds:
    """An old and a new library of one soname, and a module for each. Compiled once for all tests."""

    def __init__(self, folder):
        self.library, self.module = {}, {}
        for age, defines, calls in (("old", [], "answer"), ("new", ["NEWER", "VALUE=2"], "newer_answer")):
            library = compile_library(folder / age / "libshared.so.1", "provider.c", defines=defines)
            self.library[age] = library
            self.module[age] = compile_library(
                folder / age / "_core.abi3.so",
                "extension.c",
                "caller.c",
                soname=None,
                links=[library],
                runpath="$ORIGIN:$ORIGIN/../base",
                defines=["MODULE=_core", f"CALLS={calls}"],
            )


def copy_python(prefix):
    """The running Python with few of its extension modules, each of which a scan would simulate."""
    library = Path(sysconfig.get_path("stdlib"))
    own = prefix / "lib" / library.name
    for folder in (prefix / "bin", own / "lib-dynload", own / "site-packages"):
        folder.mkdir(parents=True)
    shutil.copy(os.path.realpath(sys.executable), prefix / "bin/python")
    kept = [path for path in library.iterdir() if not (own / path.name).exists()]
    kept += [path for name in _EXTENSIONS for path in library.glob(f"lib-dynload/{name}.*")]
    for path in (*kept, *library.parent.glob("libpython*")):
        if path.name != "EXTERNALLY-MANAGED":
            (own.parent / path.relative_to(library.parent)).symlink_to(path)
    return prefix / "bin/python"


class SlimVenv(Venv):
    def __init__(self, path, python):
        self.path, self.python = path.resolve(), path.resolve() / "bin/python"
        self.site = self.path / "lib/python{}.{}/site-packages".format(*sys.version_info)
        for folder in (self.site, self.python.parent):
            folder.mkdir(parents=True)
        self.python.symlink_to(python)
        settings = f"include-system-site-packages = false\nversion = {platform.python_version()}\n"
        (self.path / "pyvenv.cfg").write_text(f"home = {python.parent}\n{settings}")


class Shelf:
    def __init__(self, folder, builds):
        self.folder, self.builds = folder, builds
        folder.mkdir()

    def add(
        self,
        name,
        version,
        needs=None,
        ships=None,
        requires=(),
        source=None,
        tag=LINUX_TAG,
        files=(),
        module=None,
    ):
        """`needs` and `ships` are "old" or "new". A module finds the library beside it, or else in base."""
        module = module or name
        contents = {f"{module}/__init__.py": (CORE if needs else "") if source is None else source}
        if needs:
            contents[f"{module}/_core.abi3.so"] = self.builds.module[needs]
        if ships:
            contents[f"{module}/libshared.so.1"] = self.builds.library[ships]
        folder = self.folder / name.replace("_", "-")
        folder.mkdir(exist_ok=True)
        wheel = pack_wheel(folder, name, contents | dict(files), version, tag, requires)
        links = (
            f'<a href="{path.name}#sha256={hashlib.sha256(path.read_bytes()).hexdigest()}">{path.name}</a>\n'
            for path in sorted(folder.glob("*.whl"))
        )
        (folder / "index.html").write_text("".join(links))
        return wheel

    def install(self, venv, *pins):
        for pin in pins:
            command = [tool("uv"), "pip", "install", "-q", "--no-deps", "--link-mode=copy", *pin.split()]
            subprocess.run([*command, "--python", venv.python], check=True)


def apply(target, progress=None):
    policy = load_policy()
    return api.fix_with(target, api.options_for(policy, progress=progress), policy, 60, applies=True)


def applied(target):
    plan, outcome = apply(target)
    assert plan.steps and not plan.unfixed and not outcome.rolled_back and not outcome.still_failing
    return plan


def moves(plan):
    return [(p.name, p.before, p.after) for step in plan.steps for p in step.packages]


def installed(site):
    return sorted(path.stem.replace("-", "==") for path in site.glob("*.dist-info"))


def tree(folder):
    """All that can be told of each file, apart from Python's caches."""
    found = {}
    for path in folder.rglob("*"):
        if "__pycache__" not in path.parts:
            status = path.lstat()
            is_file = path.is_file() and not path.is_symlink()
            link = os.readlink(path) if path.is_symlink() else None
            found[str(path.relative_to(folder))] = (
                (path.read_bytes(), status.st_mode, status.st_mtime_ns) if is_file else (link, status.st_mode)
            )
    return found
