"""What every CPython does for the loader, whether or not its files can be seen."""

import os
import re
from collections.abc import Iterable

from libaudit.binaries.records import Binary, Link
from libaudit.files import windows
from libaudit.hosts.python.environment.interpreter import python_dll
from libaudit.loader.records import Machine, Program
from libaudit.packages.environment import CONDA_DLL_FOLDERS
from libaudit.packages.layout import Version
from libaudit.platforms import System

_MACOS_LIBRARY = re.compile(r"(.*/)?(libpython3[\w.]*\.dylib|(Python[3T]?)\.framework/(.*/)?\3|\.\./Python3)")
_BESIDE_ANY_PYTHON = ("python3.dll", "vcruntime140.dll", "vcruntime140_1.dll", "python3t.dll")  # W26
_C_LIBRARY = ("libm.so.6", "libpthread.so.0", "libdl.so.2", "libutil.so.1", "libc.so.6")


def is_python_symbol(name: str) -> bool:
    return name.startswith(("Py", "_Py"))


class CPython(Program):
    entry_point = "Py_Initialize"

    def __init__(self, system: System, version: Version | None = None) -> None:
        """`version` counts where the program's own file cannot be seen."""
        self._system, self._version = system, version
        self.usual_needs = _BESIDE_ANY_PYTHON[:2] if system == "windows" else _C_LIBRARY

    def opens_at_start(self, program: Binary) -> tuple[str, ...]:
        """W27. The python3t.dll beside it may be that of a free-threaded build in the same folder."""
        builds = (python_dll(need.name) for need in program.needs)
        version, free_threaded = next(filter(None, builds), ((3, 0), False))
        if free_threaded:
            return ("python3t.dll",)
        return ("python3.dll", *(("abi3t-compat/python3t.dll", "python3t.dll") if version >= (3, 15) else ()))

    def brings_library(self, name: str) -> bool:
        if self._system == "windows":
            return name in _BESIDE_ANY_PYTHON or python_dll(name) is not None
        return (
            bool(_MACOS_LIBRARY.fullmatch(name)) if self._system == "macos" else name.startswith("libpython3")
        )

    def brings_symbol(self, name: str) -> bool:
        return is_python_symbol(name)

    def is_module(self, binary: Binary) -> bool:
        """D16: ctypes passes RTLD_LOCAL unless it is told otherwise, and the import system does not."""
        stem = binary.name.partition(".")[0]
        stem = os.path.basename(os.path.dirname(binary.path)) if stem == "__init__" else stem
        return binary.defines(f"PyInit_{stem}") or binary.defines(f"PyModExport_{stem}")

    def real_file(self, machine: Machine) -> Binary | None:
        """A framework's `bin/python3` only starts the program inside its Python.app."""
        store, launcher = machine.store, super().real_file(machine)
        if launcher is None:
            return None
        for library in (need.name for need in launcher.needs if self.brings_library(need.name)):
            # The second is for the copy of the launcher in a venv.
            for version in (os.path.dirname(launcher.path), store.files.locate(library)):
                pattern = os.path.join(
                    os.path.dirname(version), "Resources/Python.app/Contents/MacOS/Python*"
                )
                if os.path.isabs(pattern):
                    for path in store.files.matching(pattern):
                        if program := store.get(path):
                            return program
        return launcher

    def searches_by_flags(self, machine: Machine) -> bool:
        return (_windows_version(machine) or self._version or (3, 8)) >= (3, 8)  # W1

    def refusal(self, module: Binary, loaded: Iterable[str]) -> tuple[str, str] | None:
        """W27: an extension that was linked with another release's DLL."""
        ours = next(filter(python_dll, loaded), None)
        needs = (need.name for need in module.needs if need.link is Link.NORMAL)
        theirs = next((name for name in needs if python_dll(name) and name != ours), None)
        if not (ours and theirs and module.name.lower().endswith(".pyd")):
            return None
        return theirs, f"Module use of {theirs} conflicts with this version of Python."

    def search_folders(self, machine: Machine, path: tuple[str, ...]) -> tuple[str, ...]:
        """conda's Python adds its prefix's folders (W17), and up to 3.10 those of PATH on request (W18)."""
        files, prefix = machine.store.files, os.path.dirname(machine.executable or "")
        if not prefix or not files.entries(prefix).get("conda-meta"):
            return ()
        folders = (windows.any_case(files, prefix, name) for name in CONDA_DLL_FOLDERS)
        is_old = (_windows_version(machine) or (3, 11)) <= (3, 10)
        wants_path = windows.variable(machine.variables, "CONDA_DLL_SEARCH_MODIFICATION_ENABLE")
        return (*filter(files.is_folder, folders), *(path if is_old and wants_path else ()))


def _windows_version(machine: Machine) -> Version | None:
    names = machine.store.files.entries(os.path.dirname(machine.executable)) if machine.executable else ()
    return max((build[0] for build in map(python_dll, names) if build), default=None)
