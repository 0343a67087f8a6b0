"""Packages that open another wheel's library themselves, before a module that has no search path to it."""

import pytest

from tests.support.building import Package, alarms

MISSING = ["error load-missing-library"]
# As CuPy does: a module's `__getattr__` has a finder open the library, and then imports the extension.
ON_FIRST_ACCESS = """
import importlib, finder

def __getattr__(name):
    if name != "rand":
        raise AttributeError(name)
    {}
    return importlib.import_module(f"{{__name__}}.{{name}}")
"""
FINDER = """
import ctypes, glob, os, site

def load(name):
    for folder in site.getsitepackages():
        for path in glob.glob(os.path.join(folder, "vendor", "lib", f"lib{name}.so.*")):
            return ctypes.CDLL(path, mode=os.RTLD_GLOBAL)
    raise ImportError(name)
"""
# As torch does: after a failure it looks along all of sys.path, and tries again.
ALONG_THE_PATH = """
import ctypes, glob, os, sys

DEPENDENCIES = os.path.join(os.path.dirname(__file__), "libdependencies.so")
try:
    ctypes.CDLL(DEPENDENCIES, mode=ctypes.RTLD_GLOBAL)
except OSError as error:
    if "libruntime.so" not in error.args[0]:
        raise
    for folder in sys.path:
        if found := glob.glob(os.path.join(folder, "vendor", "lib", "libruntime.so.*[0-9]")):
            ctypes.CDLL(found[0])
            break
    ctypes.CDLL(DEPENDENCIES, mode=ctypes.RTLD_GLOBAL)
"""


@pytest.mark.parametrize(("opening", "expected"), [("finder.load(name)", []), ("pass", MISSING)])
def test_a_library_that_is_opened_on_first_access(venv, opening, expected):
    library = venv.package("vendor", "").library("lib/librand.so.10")
    venv.package("finder", FINDER)
    arrays = venv.package("arrays", "", requires=["finder"])
    arrays.file("libs/__init__.py", ON_FIRST_ACCESS.format(opening))
    arrays.extension("caller.c", name="libs/rand", links=[library])
    arrays.file("random.py", "from arrays.libs import rand\n")

    assert venv.run("import arrays.random").returncode == len(expected)
    assert alarms(venv.scan("arrays.random")) == expected
    assert expected or alarms(venv.scan()) == []


@pytest.mark.parametrize(("is_on_path", "expected"), [(True, []), (False, MISSING)])
def test_a_library_of_an_indirect_requirement_in_another_site_folder(venv, tmp_path, is_on_path, expected):
    (other_site := tmp_path / "other").mkdir()
    library = Package(other_site, "vendor-runtime", "1.0", (), "vendor").library("lib/libruntime.so.13")
    venv.package("toolkit", "", requires=["vendor-runtime; extra == 'runtime'"])
    tensors = venv.package("tensors", ALONG_THE_PATH, requires=["toolkit[runtime]"])
    tensors.library("libdependencies.so", "caller.c", links=[library], runpath="$ORIGIN/../vendor/lib")
    variables = {"PYTHONPATH": str(other_site)} if is_on_path else {}

    assert venv.run("import tensors", **variables).returncode == len(expected)
    assert alarms(venv.scan("tensors", env=variables)) == alarms(venv.scan(env=variables)) == expected


UNREAD = {
    "unknown path": "ctypes.CDLL(os.popen('echo ' + path).read().strip())",
    "too many steps": "[n for n in range(400) for m in range(400)] and ctypes.CDLL(path)",
}


@pytest.mark.parametrize("opening", UNREAD.values(), ids=UNREAD)
@pytest.mark.parametrize(("extra", "expected"), [("runtime", []), ("other", MISSING)])
def test_what_was_not_followed_may_open_a_library_of_an_indirect_requirement(venv, opening, extra, expected):
    library = venv.package("vendor", "").library("libruntime.so.13")
    venv.package("toolkit", "", requires=["vendor; extra == 'runtime'"])
    path = "libm.so.6" if expected else library
    source = f"import ctypes, os\npath = '{path}'\n{opening}\nfrom . import _core\n"
    venv.package("tensors", source, requires=[f"toolkit[{extra}]"]).extension("caller.c", links=[library])

    assert venv.run("import tensors").returncode == len(expected)
    assert alarms(venv.scan()) == expected


def test_a_finder_that_recurses_on_an_unknown_name_leaves_steps_for_the_rest(venv):
    source = """import ctypes, os
def load(name):
    for first in os.popen("true " + name):
        load(first)
    for second in os.popen("true " + name):
        load(second)
    ctypes.CDLL(name)
def load_all():
    load(os.popen("echo libm.so.6").read().strip())
    ctypes.CDLL("libabsent.so.1")
load_all()
"""
    venv.package("app", source)
    assert "libabsent.so.1" in venv.run("import app").stderr
    assert alarms(venv.scan()) == MISSING


@pytest.mark.parametrize(
    ("mode", "is_gap"), [("os.RTLD_NOLOAD", False), ("os.RTLD_NOLOAD | os.RTLD_GLOBAL", True)]
)
def test_a_handle_of_an_unknown_library_that_is_loaded_changes_nothing(venv, mode, is_gap):
    venv.package("pools", f"import ctypes, os\nctypes.CDLL(os.popen('printf libc.so.6').read(), {mode})\n")
    assert venv.run("import pools").returncode == 0
    assert bool(venv.scan("pools").gaps) == is_gap
