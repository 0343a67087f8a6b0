"""Loads that depend on what the process already holds. `known_packages.toml` refers to them by name.

Each returns the load whose failure makes the import fail, if there is one.
"""

import os
import re
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, cast

from libaudit.binaries.records import Binary
from libaudit.files import windows
from libaudit.hosts.python import plug_ins
from libaudit.hosts.python.environment.import_path import user_base_of
from libaudit.hosts.python.loading import Context
from libaudit.loader.process import closure
from libaudit.loader.records import LoadedObject, Mode
from libaudit.process.run import Abort, Attempt
from libaudit.runtimes import mpi, openmp
from libaudit.wording import numbers_in

if TYPE_CHECKING:
    from libaudit.loader.windows.process import WindowsProcess

LoadHook = Callable[[Context, LoadedObject | None], Attempt | None]
"""The second argument is the library that chooses, or the extension module that was just loaded."""

_MPI_NAMES = {
    "linux": ("libmpi.so", "libmpi.so.12", "libmpi.so.40"),
    "macos": ("libmpi.dylib", "libmpi.12.dylib", "libmpi.40.dylib"),
    "windows": ("impi.dll", "msmpi.dll"),
}
_STANDARD_ABI_NAMES = {"linux": "libmpi_abi.so.1", "macos": "libmpi_abi.1.dylib", "windows": "mpi_abi.dll"}
_MACOS_MPI_FOLDERS = ("/usr/local/lib", "/opt/homebrew/lib", "/opt/local/lib")
_MPI_VARIABLES = (
    ("I_MPI_ROOT", "bin/mpi/release"),
    ("I_MPI_ROOT", "bin/release"),
    ("I_MPI_ROOT", "bin"),
    ("MSMPI_BIN", ""),
    ("MSMPI_ROOT", "bin"),
)
_MKL_MARK = "MKL_Set_Threading_Layer"
_MKL_LAYER = re.compile(r"mkl_(intel|gnu)_thread")
_INTEL_OPENMP = {"linux": "libiomp5.so", "macos": "libiomp5.dylib", "windows": "libiomp5md.dll"}


def _mpi4py(context: Context, _: LoadedObject | None) -> Attempt | None:
    """I7: only the extension for the MPI library that it finds is imported."""
    run, module = context.run, context.importers[-1]
    if module.kind == "extension":
        return None
    system, folder = run.environment.platform.system, os.path.dirname(module.path)
    on_windows = system == "windows"
    abi = re.sub("[ _-]", "", run.variables.get("MPI4PY_MPIABI", "")).lower()
    abi = abi.replace("mpich", "impi") if on_windows else abi.replace("impi", "mpich")
    names = list(_MPI_NAMES[system])
    # The releases that ship a module for the standard ABI also open a library when the variable is set.
    has_standard = bool(run.environment.files.matching(os.path.join(folder, "MPI.mpiabi.*")))
    if has_standard:
        names.append(_STANDARD_ABI_NAMES[system])
        abis = ("impi", "msmpi", "mpiabi") if on_windows else ("", "mpich", "openmpi", "mpiabi")
        names = [name for name, its in zip(names, abis, strict=True) if not abi or its == abi]
    if has_standard or not abi:
        library = run.process.global_definer("MPI_Get_version") or _find_mpi(context, names)
        abi = _abi_of(library, on_windows) if library else abi
    extensions = run.environment.files.matching(os.path.join(folder, f"MPI.{abi or '*'}.*"))
    if not extensions:
        return None
    if abi:
        return context.load(extensions[0], run.mode)
    # No MPI at all: the last name that it tries stands for the failure.
    return context.load(_MPI_NAMES[run.environment.platform.system][-1], Mode.LAZY)


def _abi_of(library: LoadedObject, on_windows: bool) -> str:
    kind = mpi.identify(library.binary)
    if kind and kind.standard_abi:
        return "mpiabi"
    if on_windows:
        return "msmpi" if library.binary.defines("MSMPI_Get_version") else "impi"
    return "openmpi" if any(o.binary.defines("ompi_mpi_comm_self") for o in closure([library])) else "mpich"


def _find_mpi(context: Context, names: Sequence[str]) -> LoadedObject | None:
    mode = Mode.LAZY | (Mode.GLOBAL if context.run.environment.platform.system == "macos" else 0)
    opened = (context.probe(candidate, Mode(mode)) for candidate in _mpi_candidates(context, names))
    return next(filter(None, opened), None)


def _mpi_candidates(context: Context, names: Sequence[str]) -> Iterator[str]:
    environment, variables = context.run.environment, context.run.variables
    interpreter, files = environment.interpreter, environment.files
    prefixes = [interpreter.prefix]
    if environment.kind != "venv" or any(
        site.startswith(f"{interpreter.base_prefix}/") for site in environment.import_path.sites
    ):
        prefixes += [user_base_of(files, variables), interpreter.base_prefix]
    places = [
        os.path.join(prefix, "lib") for prefix in prefixes if prefix and prefix != files.locate("/usr")
    ] + [""]
    separator = ":"
    if environment.platform.system == "macos":
        places += map(files.locate, _MACOS_MPI_FOLDERS)
    if environment.platform.system == "windows":
        places, separator = list(_windows_mpi_folders(context)), ";"
    if "MPI4PY_LIBMPI" in variables:
        places = [files.locate(place) for place in variables["MPI4PY_LIBMPI"].split(separator)]
    for place in places:
        if place and not files.is_folder(place):
            yield place
        else:
            yield from (os.path.join(place, name) for name in names)


def _windows_mpi_folders(context: Context) -> Iterator[str]:
    environment, variables = context.run.environment, context.run.variables
    files, interpreter = environment.files, environment.interpreter
    for prefix in filter(None, (interpreter.prefix or environment.path, interpreter.base_prefix)):
        yield from (windows.any_case(files, prefix, inside) for inside in ("DLLs", "Library/bin"))
    yield ""
    for name, inside in _MPI_VARIABLES:
        if folder := windows.variable(variables, name):
            yield windows.locate(files, f"{folder}/{inside}", environment.path)


def _mkl_service(context: Context, extension: LoadedObject | None) -> Attempt | None:
    """mkl-service picks MKL's threading layer by the runtime that is in the global scope (O15)."""
    run = context.run
    if run.environment.platform.system != "linux" or extension is None:
        return None
    layer = run.variables.get("MKL_THREADING_LAYER", "").upper()
    present = run.process.global_definer("omp_get_num_threads")
    name = os.path.basename(present.opened_as) if present else ""
    is_other = present is not None and "libiomp5.so" not in name
    if not layer:
        run.variables["MKL_THREADING_LAYER"] = layer = "GNU" if is_other else "INTEL"
        run.variable_setters["MKL_THREADING_LAYER"] = context.importers[-1]
    if layer == "INTEL" and present is None:
        context.probe("libiomp5.so", Mode.LAZY | Mode.GLOBAL, extension)
    elif layer == "INTEL" and present and is_other and "MKL_SERVICE_FORCE_INTEL" not in run.variables:
        message = (
            "Error: mkl-service + Intel(R) MKL: "
            f"MKL_THREADING_LAYER=INTEL is incompatible with {name} library."
        )
        run.aborts.append(Abort(run.reached_by(extension), present, message))
    return None


def _blas_call(context: Context, _: LoadedObject | None) -> Attempt | None:
    """The package tests its BLAS as it starts. Where that is MKL, this is MKL's first call."""
    run = context.run
    package = run.environment.owner(context.importers[-1].path)
    blas = {o.provider_of("cblas_sdot") for o in run.objects if run.owner(o) is package}
    for loaded in [o for o in run.objects if o.binary in blas and o.binary.defines(_MKL_MARK)]:
        _mkl(context, loaded)
    return None


def _mkl(context: Context, dispatcher: LoadedObject | None) -> Attempt | None:
    """O14: a threading layer, after the OpenMP runtime that it leaves unnamed."""
    assert dispatcher
    run = context.run
    if "mkl_rt" not in (dispatcher.binary.soname or dispatcher.binary.name).lower():
        return None  # MKL linked statically has chosen already
    if any(_MKL_LAYER.search(loaded.binary.name) for loaded in run.objects):
        return None  # it chooses once
    system = run.environment.platform.system
    layer = run.variables.get("MKL_THREADING_LAYER", "").upper()
    gnu = [o for o in run.objects if o.binary.soname == "libgomp.so.1" and openmp.identify(o.binary)]
    # Only libmkl_rt.so.2 and later look for a libgomp that is there already.
    adapts = system == "linux" and numbers_in((dispatcher.binary.soname or "").partition(".so")[2]) >= (2,)
    if adapts and gnu and (not layer or (layer == "INTEL" and gnu[0] in run.process.global_scope)):
        layer = "GNU"
    if layer in ("SEQUENTIAL", "TBB"):
        return None
    runtime = "libgomp.so.1" if layer == "GNU" else _INTEL_OPENMP[system]
    folder, mode = os.path.dirname(dispatcher.binary.path), Mode.LAZY | Mode.GLOBAL
    beside = None if layer == "GNU" else context.probe(os.path.join(folder, runtime), mode, dispatcher)
    if threads := beside or context.probe(runtime, mode, dispatcher):
        for part in ("core", "gnu_thread" if layer == "GNU" else "intel_thread"):
            name = dispatcher.binary.name.replace("mkl_rt", f"mkl_{part}")
            if system == "windows":
                _hand_over(context, os.path.join(folder, name), runtime, threads)
            context.probe(os.path.join(folder, name), mode, dispatcher)
    return None


def _hand_over(context: Context, layer_path: str, name: str, runtime: LoadedObject) -> None:
    """The layer delay-loads its runtime through a hook, so an earlier DLL of that name does not serve."""
    layer = context.run.environment.store.examine(layer_path)
    if isinstance(layer, Binary):
        cast("WindowsProcess", context.run.process).hook_delay_load(layer, name, runtime)


LOAD_HOOKS: dict[str, LoadHook] = {
    "mpi4py": _mpi4py,
    "mkl-service": _mkl_service,
    "mkl": _mkl,
    "blas-call": _blas_call,
    "cudnn": plug_ins.cudnn,
    "gdal": plug_ins.gdal,
    "tensorflow": plug_ins.tensorflow,
    "qt-platform": plug_ins.qt_platform,
    "opengl": plug_ins.opengl,
    "opengl-by-name": plug_ins.opengl_by_name,
}
