"""`ctypes.util.find_library`, which searches in its own way on each platform, never as the loader does."""

import os
import re
from collections.abc import Iterator

from libaudit.binaries.records import Binary
from libaudit.files import windows
from libaudit.loader.dyld import system as dyld_system
from libaudit.memo import remembered
from libaudit.packages.environment import CONDA_DLL_FOLDERS, Environment
from libaudit.process.run import Run

_MACOS_FOLDERS = {
    "LIBRARY": ("/usr/local/lib", "/lib", "/usr/lib"),
    "FRAMEWORK": ("/Library/Frameworks", "/System/Library/Frameworks"),
}
_LISTED_FOLDERS = re.compile(r"DEFAULT_(LIBRARY|FRAMEWORK)_FALLBACK = \[(.*?)\]", re.DOTALL)


def find_library(run: Run, name: str) -> str | None:
    """Among the files that can be seen."""
    environment = run.environment
    if environment.platform.system == "windows":
        return next(filter(environment.files.is_file, _places_on_windows(run, name)), None)
    if prefix := _conda_prefix(environment):  # conda patches it
        files = (usual_file_name(environment, name), name, f"{name}.so")
        paths = (os.path.join(prefix, "lib", file) for file in files)
        if path := next(filter(environment.files.is_file, paths), None):
            return path
    if environment.platform.system == "macos":
        return _on_macos(run, name)
    return _on_musl(run, name) if environment.platform.libc == "musl" else _on_glibc(run, name)


def is_taken_for_granted(run: Run, name: str) -> bool:
    """Whether it would find one of the system's own libraries, whose files are not read."""
    environment = run.environment
    if environment.platform.system == "macos":
        return any(map(dyld_system.is_well_known, _places_on_macos(run, name)))
    if environment.platform.libc == "glibc" and run.process.sees_system:
        return False
    file = usual_file_name(environment, name)
    outcomes = (run.process.fork().open(spelling) for spelling in (file, f"{file}.1"))
    # An assumed library has no file, and musl answers for several names itself.
    return any(not o.problems and o.root in (None, *run.process.started.added) for o in outcomes)


def sees_all_places(run: Run) -> bool:
    """PATH is set by whoever starts the program, and a Mac's own libraries are not on its disk."""
    return run.environment.platform.system == "linux" and run.process.sees_system


def usual_file_name(environment: Environment, name: str) -> str:
    if environment.platform.system == "windows":
        return name if name.lower().endswith(".dll") else f"{name}.dll"
    if environment.platform.system == "macos":
        stem = name.removesuffix(".dylib")
        return f"{stem}.dylib" if stem.startswith("lib") else f"lib{stem}.dylib"
    return f"lib{name}.so"


def _conda_prefix(environment: Environment) -> str | None:
    prefix = environment.interpreter.base_prefix
    return prefix if prefix and environment.files.is_folder(os.path.join(prefix, "conda-meta")) else None


def _on_glibc(run: Run, name: str) -> str | None:
    """It asks ldconfig, and then the compiler and the linker, which are taken to be there."""
    environment, link_name = run.environment, f"lib{name}.so"
    if cached := next((n for n in run.process.cached_names() if n.startswith(f"lib{name}.")), None):
        return cached
    folders = [
        *run.variables.get("LD_LIBRARY_PATH", "").split(":"),
        *run.variables.get("LIBRARY_PATH", "").split(":"),
    ]
    given = (environment.store.examine(environment.files.locate(f"{f}/{link_name}")) for f in folders if f)
    found = (*given, *(binary for binary, _ in run.process.findable(link_name, None)))
    return next((binary.soname or link_name for binary in found if isinstance(binary, Binary)), None)


def _on_musl(run: Run, name: str) -> str | None:
    """As Alpine's Python, which lists the loader's folders. Any other finds no more than that."""
    link_name, machine = f"lib{name}.so", run.process.machine
    folders = (os.path.dirname(place.path) for place in run.process.candidates(link_name, None))
    names = (entry for folder in folders for entry in run.environment.files.entries(folder))
    return next((n for n in (*names, *sorted(machine.assumptions.supplied)) if n.startswith(link_name)), None)


def _places_on_windows(run: Run, name: str) -> Iterator[str]:
    """Along PATH, where `conda activate` has put its prefix's folders."""
    files, prefix = run.environment.files, _conda_prefix(run.environment)
    activated = [os.path.join(prefix, folder) for folder in ("", *CONDA_DLL_FOLDERS)] if prefix else []
    for folder in (*activated, *run.process.folders_on_path()):
        for file in (name, usual_file_name(run.environment, name)):
            yield windows.any_case(files, folder, file)


def _on_macos(run: Run, name: str) -> str | None:
    environment = run.environment
    paths = (environment.files.in_any_case(environment.files.locate(p)) for p in _places_on_macos(run, name))
    # This host's own folders say nothing of the Mac's.
    return next((path for path in paths if environment.store.system_of(path) == "macos"), None)


def _places_on_macos(run: Run, name: str) -> Iterator[str]:
    """As the Mac spells them."""
    spellings = (f"lib{name}.dylib", f"{name}.dylib", f"{name}.framework/{name}")
    for spelling, kind in zip(spellings, ("LIBRARY", "LIBRARY", "FRAMEWORK"), strict=True):
        first, last = (run.variables.get(f"DYLD_{turn}{kind}_PATH") for turn in ("", "FALLBACK_"))
        folders = [
            *(first or "").split(":"),
            *(last.split(":") if last else _fallbacks(run.environment, kind)),
        ]
        yield from (f"{folder}/{spelling}" for folder in folders if folder)


@remembered
def _fallbacks(environment: Environment, kind: str) -> list[str]:
    """Homebrew and MacPorts add their folders to the lists in the standard library."""
    paths = (os.path.join(f, "ctypes/macholib/dyld.py") for f in environment.interpreter.standard_library)
    lists = dict(_LISTED_FOLDERS.findall(next(filter(None, map(environment.files.read_text, paths)), "")))
    return [*re.findall(r"""["'](/[^"']*)["']""", lists.get(kind, "")), *_MACOS_FOLDERS[kind]]
