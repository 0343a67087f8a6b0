"""Which runtime a path names, for logs, where no file is at hand to tell by its contents."""

import re
from dataclasses import dataclass

from libaudit.runtimes import allocators, blas, cuda, cxx, mpi, openmp, qt

STEMS = (
    "libomp", "libiomp", "libgomp", "vcomp", "libstdc", "libc++", "msvcp", "libmpi", "libopen", "_openmpi",
    "_mpich", "mpi.dll", "malloc.", "tcmalloc", "core.", "qtcore", "core-", "libcu", "libnv", "libnccl",
    "64_", "nvcuda", "mkl", "openblas", "libllvm", "libc-",
)  # fmt: skip
"""A text without any of these names no runtime's file."""
_FAMILIES = {
    "OpenMP": openmp.FILE_NAMES,
    "C++": cxx.FILE_NAMES,
    "MPI": mpi.FILE_NAMES,
    "allocator": allocators.FILE_NAMES,
    "Qt": qt.FILE_NAMES,
    "CUDA": cuda.FILE_NAMES,
    "BLAS": blas.FILE_NAMES,
    "LLVM": {"libllvm": "LLVM"},
    "C": {r"libc-2\.\d+\.so": "glibc"},
}
_VERSION_IN_PATH = {
    "LLVM OpenMP": r"(?:llvm|libomp)[-/](\d+[\d.]*)/",
    "glibc": r"libc-(2\.\d+)",
    "Qt": r"core[\w-]*\.(?:so\.)?(\d+(?:\.\d+)*)|qt(\d)core",
    "NVIDIA driver": r"\.so\.(\d{3}[\d.]*)",
    "OpenBLAS": r"[-.]r?(0\.\d+\.\d+)",
    "LLVM": r"llvm(?:-|\.so\.)(\d+)",
}


@dataclass(frozen=True)
class Runtime:
    family: str
    name: str
    version: str | None

    def __str__(self) -> str:
        return f"{self.name} {self.version}" if self.version else self.name


def runtime_at(path: str) -> Runtime | None:
    path = path.lower().replace("\\", "/")
    name = path.rpartition("/")[2]
    if library := cuda.named(name):
        release = re.search(r"cuda[-/]v?(\d+\.\d+)", path)
        toolkit = f" (CUDA {release[1]})" if release else ""
        return Runtime("CUDA", library.component, f"{library.major}{toolkit}")
    rows = ((family, *row) for family, names in _FAMILIES.items() for row in names.items())
    family, kind = next(
        ((family, kind) for family, pattern, kind in rows if re.match(pattern, name)), ("", "")
    )
    if family == "MPI":
        return Runtime(family, *mpi.at_path(kind, path))
    if kind == "libstdc++" and (minor := re.search(r"\.so\.6\.0\.(\d+)", name)):
        gcc = cxx.gcc_release(f"GLIBCXX_3.4.{minor[1]}")
        return Runtime(family, kind, f"6.0.{minor[1]}" + (f" (GCC {gcc})" if gcc else ""))
    version = re.search(_VERSION_IN_PATH[kind], path) if kind in _VERSION_IN_PATH else None
    return Runtime(family, kind, version[version.lastindex or 0] if version else None) if family else None
