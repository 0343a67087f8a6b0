"""Which kind of shared runtime a binary is, for pictures that put the copies side by side."""

from libaudit.binaries.records import Binary
from libaudit.runtimes import allocators, cuda, cxx, mpi, openmp, qt


def runtime_family(binary: Binary) -> str | None:
    if openmp.identify(binary):
        return "OpenMP"
    if mpi.identify(binary):
        return "MPI"
    if allocators.identify(binary):
        return "allocator"
    if cxx.is_libstdcxx(binary) or cxx.is_libcxx(binary):
        return "C++"
    if cuda.identify(binary) or cuda.is_driver(binary):
        return "CUDA"
    return "Qt" if qt.core_release(binary) else None
