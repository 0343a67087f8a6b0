import pytest

from tests.support.tools import system_file


@pytest.fixture
def two_openmp(venv):
    """Each package has its own LLVM runtime. The imports survive, and the second `call()` aborts."""
    libomp = system_file("/usr/lib/llvm-*/lib/libomp.so.5", "libomp-dev")
    for name in ("first", "second"):
        package = venv.package(name)
        runtime = package.copy(libomp, f"libomp-{name}.so")
        package.extension("caller.c", links=[runtime], defines=["CALLS=omp_get_max_threads"])
    return venv
