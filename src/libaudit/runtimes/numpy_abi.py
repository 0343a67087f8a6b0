"""Which NumPy a binary was built for (A8 to A10)."""

import os
import re
from enum import Enum, auto
from typing import NamedTuple

from libaudit.binaries.contents import find_text, texts_present
from libaudit.binaries.elf.calls import constants_beside
from libaudit.binaries.elf.reach import reaches_text
from libaudit.binaries.records import Binary
from libaudit.memo import remembered
from libaudit.packages.distributions import Distribution
from libaudit.packages.environment import Environment
from libaudit.runtimes import pybind11
from libaudit.wording import numbers_in

_OLD, _OLDEST, _NEW = "numpy.core._multiarray_umath", "numpy.core.multiarray", "numpy._core"
_TABLE = "_ARRAY_API"
_SIZE_CHANGED = "size changed, may indicate binary incompatibility"
_C_API_FAILURE = "module compiled against ABI version"
_GIVING_UP = tuple(f"numpy.{core}.multiarray failed to import" for core in ("core", "_core"))
_ITERATOR = "flatiter"
_ARRAY_SIZES = {80: (1, 0), 88: (1, 20), 96: (1, 22)}
"""In bytes, with the first release that has it."""
_LAST_GROWTH = max(_ARRAY_SIZES.values())
_STARTER = re.compile(r"(?:init|import)_?(?:numpy|array)(?:E?v)?(?![a-z])|numpy(?:_|\d+)?init", re.IGNORECASE)
"""A C++ name goes on with the code of its empty list of parameters."""


class Use(Enum):
    """When a file meets NumPy's layouts."""

    TYPES = auto()
    """Cython measures the types that it imports as the module starts, and raises ValueError."""
    TABLE = auto()
    """`import_array()` fetches the C API, and checks its version."""
    ARRAYS = auto()
    """pybind11 fetches it at the first array, and checks nothing that NumPy 2 refuses."""


class NumpyBuild(NamedTuple):
    runs_on_numpy_2: bool
    use: Use


class Misfit(NamedTuple):
    use: Use
    at_import: bool
    oldest: tuple[int, ...] | None
    """The release that it asks for, unless it was built for NumPy 1."""


class InstalledNumpy(NamedTuple):
    owner: Distribution
    release: tuple[int, ...]
    has_stale_core: bool
    """The other major's is left beside it, and hands its table to the modules that were built for that."""


def misfit_of(numpy: InstalledNumpy, module: Binary, file: Binary) -> Misfit | None:
    """`file` is the module, or a library that it needs."""
    installed = numpy.release
    is_old = file is module and installed < _LAST_GROWTH
    if is_old and (grown := _oldest_by_layout(file)) and installed < grown:
        return Misfit(Use.TYPES, True, grown)
    if not (build := build_of(file)):
        return None
    oldest = _oldest_numpy(file) if installed < (2,) else None
    if installed >= (oldest or ()) and (build.runs_on_numpy_2 or installed < (2,)):
        return None
    is_started = file is module or _starts_numpy_in(module, file)
    is_late = build.use is Use.TABLE and (
        numpy.has_stale_core or (file is module and _fetches_table_later(file))
    )
    return Misfit(build.use, is_started and build.use is not Use.ARRAYS and not is_late, oldest)


@remembered
def build_of(binary: Binary) -> NumpyBuild | None:
    """None for a file that uses neither NumPy's C API nor its types."""
    imports = binary.symbols.undefined
    if "PyImport_ImportModule" not in imports or binary.defines("PyInit__multiarray_umath"):
        return None
    has_table = "PyCapsule_GetPointer" in imports and bool(texts_present(binary, _TABLE))
    if not has_table and not texts_present(binary, _ITERATOR):
        return None
    if texts_present(binary, _NEW):
        return NumpyBuild(True, Use.TABLE if has_table else Use.TYPES)
    texts = texts_present(binary, _ITERATOR, _OLD, _OLDEST, _C_API_FAILURE, _SIZE_CHANGED)
    if texts >= {_ITERATOR, _SIZE_CHANGED} and texts & {_OLD, _OLDEST}:
        return NumpyBuild(False, Use.TYPES)
    if not has_table or not texts & {_OLD, _OLDEST}:
        return None
    return NumpyBuild(False, Use.TABLE if texts & {_C_API_FAILURE, _OLD} else Use.ARRAYS)


@remembered
def _fetches_table_later(module: Binary) -> bool:
    """pybind11 calls a module's start-up code directly, so it shows if that has no `import_array()`."""
    is_plain = "PyModuleDef_Init" not in module.symbols.undefined and pybind11.table_of(module)
    return bool(is_plain) and {reaches_text(module, start, _TABLE) for start in _starts_of(module)} == {False}


@remembered
def needs_numpy_to_start(module: Binary) -> bool:
    """The macro `import_array()` gives up without NumPy. Code that can do without avoids it."""
    if imports_types(module):
        return True
    complaints = texts_present(module, *_GIVING_UP) if build_of(module) else ()
    answers = (reaches_text(module, start, *complaints) for start in _starts_of(module))
    return bool(complaints) and set(answers) == {True}


def may_carry_on(module: Binary) -> bool:
    """In C++ bindings `import_array()` returns only from a helper, and its exception may get lost."""
    return bool(pybind11.table_of(module)) or any("boost_python" in need.name for need in module.needs)


def _starts_of(module: Binary) -> list[str]:
    return [name for name in module.symbols.defined if name.startswith("PyInit_")]


def _starts_numpy_in(module: Binary, library: Binary) -> bool:
    """Whether the module calls a function of the library whose job is `import_array()`."""
    called = filter(library.defines, module.symbols.undefined)
    return any(_STARTER.search(name) for name in called)


@remembered
def _oldest_numpy(binary: Binary) -> tuple[int, ...] | None:
    text = find_text(binary, rb"C-API version 0x%x \(NumPy (\d+\.\d+)\)")
    return numbers_in(text) if text else None


@remembered
def imports_types(binary: Binary) -> bool:
    """Cython's `cimport numpy` imports NumPy as the module starts. C code may do so later, or never."""
    can_import = "PyImport_ImportModule" in binary.symbols.undefined
    return can_import and len(texts_present(binary, _ITERATOR, _SIZE_CHANGED)) == 2


@remembered
def _oldest_by_layout(binary: Binary) -> tuple[int, ...] | None:
    """A Cython module refuses an `ndarray` that is smaller than the one that it was compiled with."""
    if not imports_types(binary):
        return None
    sizes = set(constants_beside(binary, "ndarray")) & _ARRAY_SIZES.keys()
    return _ARRAY_SIZES[min(sizes)] if sizes else None


def complaint_under_numpy_2(use: Use) -> str | None:
    return {
        Use.TYPES: f"numpy.dtype {_SIZE_CHANGED}",
        Use.TABLE: "A module that was compiled using NumPy 1.x cannot be run in NumPy 2",
    }.get(use)


@remembered
def installed_release(environment: Environment) -> InstalledNumpy | None:
    """NumPy 2 moved its core to `numpy._core`; the package's version only adds the minor."""
    cores = {
        file.package: environment.owner(file.path)
        for file in reversed(environment.native_files)
        if os.path.basename(file.path).startswith("_multiarray_umath.")
    }
    for major, package in ((2, ("numpy", "_core")), (1, ("numpy", "core"))):
        if (owner := cores.get(package)) and not owner.is_superseded:
            stated = numbers_in(owner.version or "")[:2]
            release = stated if stated[:1] == (major,) else (major,) if major > 1 else (1, 26)
            return InstalledNumpy(owner, release, any(other.is_superseded for other in cores.values()))
    return None
