"""Optional tools. A test that lacks one skips and names it, except in CI, where that is a failure."""

import glob
import os
import shutil
import sys

import pytest


def missing(what):
    if os.environ.get("CI"):
        pytest.fail(f"{what} is not installed; .ci/run should install it")
    pytest.skip(f"needs {what}")


def tool(name):
    """The program's path. Debian puts a version after the names of some of LLVM's."""
    found = shutil.which(name) or max(glob.glob(f"/usr/lib/llvm-*/bin/{name}"), default=None)
    return found or missing(name)


def system_file(pattern, package):
    """The real path of a file that a system package provides."""
    found = sorted(glob.glob(pattern))
    return os.path.realpath(found[-1]) if found else missing(package)


def system_library(name, package):
    return system_file(f"/usr/lib*/**/{name}", package)


def require_system_libraries():
    """conda's Python brings its own, which serve every module that it imports."""
    if os.path.isdir(os.path.join(sys.base_prefix, "conda-meta")):
        missing("a Python that is not conda's")


def offline(*command):
    """The command inside a network namespace that has only loopback, as MPI and wine must run."""
    return [
        tool("unshare"),
        "-rn",
        "sh",
        "-c",
        f'{tool("ip")} link set lo up && exec "$@"',
        "-",
        *map(str, command),
    ]


def other_pythons():
    """The interpreters that LIBAUDIT_TEST_PYTHONS names."""
    return list(filter(None, os.environ.get("LIBAUDIT_TEST_PYTHONS", "").split(os.pathsep)))


def python_of(version):
    name = f"python{version}"
    return next((python for python in other_pythons() if python.endswith(name)), None) or tool(name)
