"""BLAS libraries and their callers."""

import os
import re
from collections.abc import Iterable

from libaudit.binaries.contents import find_text, texts_present
from libaudit.binaries.records import Binary
from libaudit.memo import remembered

FILE_NAMES = {r"(?:lib)?mkl_(?:rt|core)|libmklml": "MKL", r"lib(?:scipy_)?openblas": "OpenBLAS"}
SCIPY_TABLES = ("scipy.linalg.cython_blas", "scipy.linalg.cython_lapack")
"""Compiled code takes SciPy's BLAS from these modules at run time, so no symbol shows it."""

# Wheels put a prefix and a suffix on the names, so that their copies stay apart.
_CALL = re.compile(
    r"(scipy_)?(cblas_)?[sdcz](gemm|gemv|syrk|trsm|axpy|scal|dot[cu]?|nrm2|copy|swap|getrf|gesv|potrf|geqrf"
    r"|gesdd|syevd?|heevd?)(_?(64_?)?|_64_?|\$.*)"
)
_MARKS = {
    "MKL": ("MKL_Get_Version", "mkl_get_version", "mkl_serv_get_version", "mkl_blas_dgemm"),
    "FlexiBLAS": ("flexiblas_get_version",),
    "OpenBLAS": tuple(f"{start}openblas_get_config{end}" for start in ("", "scipy_") for end in ("", "64_")),
    "BLIS": ("bli_info_get_version_str",),
    "ATLAS": ("ATL_xerbla", "ATL_buildinfo"),
}


@remembered
def identify(binary: Binary) -> str | None:
    """Its name, with the release where the file states one."""
    name = next((name for name, marks in _MARKS.items() if any(map(binary.defines, marks))), None)
    if name == "OpenBLAS" and (release := find_text(binary, rb"OpenBLAS (\d+\.\d+\.\d+)")):
        return f"OpenBLAS {release}"
    return name


def is_whole(binary: Binary) -> bool:
    """A BLAS library, and not a module with a static copy of one."""
    return binary.soname is not None and any(any(map(binary.defines, marks)) for marks in _MARKS.values())


def dispatches_to(dispatcher: Binary, layer: Binary) -> bool:
    """libmkl_rt only opens such a layer beside it, and passes the calls on."""
    is_beside = os.path.dirname(dispatcher.path) == os.path.dirname(layer.path)
    sonames = f"{dispatcher.soname} {layer.soname}"
    return is_beside and bool(re.fullmatch(r"libmkl_rt\.\S+ libmkl_(intel|gf)_lp64\.\S+", sonames))


def calls_among(names: Iterable[str]) -> bool:
    return any(map(_CALL.fullmatch, names))


def uses_scipy_tables(binary: Binary) -> bool:
    return bool(texts_present(binary, *SCIPY_TABLES))
