"""`__lazy_modules__`, which defers imports from Python 3.15 on (PEP 810)."""

import os
import subprocess

import pytest

import libaudit
from tests.support.building import Package, alarms, compile_library

LISTED = "__lazy_modules__ = ['broken']\n"
CASES = {
    "listed": (LISTED + "import broken", False),
    "a name from it": (LISTED + "from broken import call", False),
    "another is listed": ("__lazy_modules__ = ['json']\nimport broken", True),
    "under try": (LISTED + "try:\n    import broken\nfinally:\n    pass", True),
    "in a function": (LISTED + "def load():\n    import broken\nload()", True),
}


@pytest.mark.parametrize("minor", [14, 15])
@pytest.mark.parametrize(("source", "fails_on_3_15"), CASES.values(), ids=CASES)
def test_a_listed_module_is_not_loaded_by_its_import(tmp_path, minor, source, fails_on_3_15):
    """LIBAUDIT_TEST_PYTHONS may name real interpreters, against which the expectations are then held."""
    site = tmp_path / f"env/lib/python3.{minor}/site-packages"
    site.mkdir(parents=True)
    (tmp_path / "env/pyvenv.cfg").write_text(f"version = 3.{minor}.0\n")
    Package(site, "app", "1.0", (), "app").file("__init__.py", source)
    broken = Package(site, "broken", "1.0", (), "broken")
    broken.file("__init__.py", "from ._core import call\n")
    broken.extension("caller.c", links=[compile_library(tmp_path / "libgone.so.1", "provider.c")])
    fails = fails_on_3_15 or minor < 15

    assert ("error load-missing-library" in alarms(libaudit.scan(tmp_path / "env", imports=["app"]))) == fails
    for python in os.environ.get("LIBAUDIT_TEST_PYTHONS", "").split(os.pathsep):
        if f"3.{minor}" in python:
            assert bool(subprocess.run([python, "-Bc", "import app"], cwd=site).returncode) == fails
