import os

import pytest

from tests.support.building import Venv

_INHERITED = (
    "LD_",
    "DYLD_",
    "KMP_",
    "MKL_",
    "OMP_",
    "GOMP_",
    "MPI4PY_",
    "PYTHONPATH",
    "VIRTUAL_ENV",
    "CONDA_PREFIX",
)
os.environ["LIBAUDIT_NO_CACHE"] = "1"  # the tests of the cache turn it on, in a folder of their own
_OF_THE_TERMINAL = ("FORCE_COLOR", "NO_COLOR", "COLUMNS", "GITHUB_")


@pytest.fixture(autouse=True)
def plain_variables(monkeypatch):
    for name in list(os.environ):
        if name.startswith(_INHERITED + _OF_THE_TERMINAL):
            monkeypatch.delenv(name)


@pytest.fixture
def venv(tmp_path):
    return Venv(tmp_path / "env")


@pytest.fixture
def contended(venv):
    """Two packages that ship one soname. `import old, new` fails, and `import new, old` works."""
    old, new = venv.package("old"), venv.package("new")
    old.extension("caller.c", links=[old.library("libshared.so.1")])
    library = new.library("libshared.so.1", defines=["NEWER", "VALUE=2"])
    new.extension("caller.c", links=[library], defines=["CALLS=newer_answer"])
    return venv
