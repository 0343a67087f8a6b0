"""Python code that finds and opens its library or its extension by hand."""

import sys

import pytest

import libaudit
from tests.support.building import Package, alarms, compile_library, only
from tests.support.elf_roots import Root

REQUIRES = """\
import ctypes
from ctypes.util import find_library

def load():
    path = find_library({name!r})
    if not path:
        {otherwise}
    return ctypes.CDLL(path)

library = load()
"""
SWIG = """\
def swig_import_helper():
    from os.path import dirname
    import imp
    fp, pathname, description = imp.find_module('_core', [dirname(__file__)])
    if fp is not None:
        return imp.load_module('_core', fp, pathname, description)
_core = swig_import_helper()
"""


def test_a_library_that_find_library_does_not_find(venv):
    venv.package("app", REQUIRES.format(name="nowhere", otherwise="raise ImportError('absent')"))
    assert "ImportError: absent" in venv.run("import app").stderr
    finding = only(venv.scan("app"), "load-missing-library")
    assert finding.severity == "error"
    assert "libnowhere.so" in finding.message
    assert finding.symptom == "absent"


def test_find_library_loads_nothing_and_finds_what_cannot_load(venv, tmp_path):
    gone = compile_library(tmp_path / "lib/libgone.so.1", "provider.c")
    compile_library(tmp_path / "lib/libthere.so", "provider.c", links=[gone])
    gone.unlink()
    source = REQUIRES.format(name="there", otherwise="raise ImportError('absent')")
    venv.package("app", source.replace("return ctypes.CDLL(path)", "return lambda: ctypes.CDLL(path)"))
    variables = {"LD_LIBRARY_PATH": str(tmp_path / "lib")}
    assert venv.run("import app", **variables).returncode == 0
    assert venv.scan("app", env=variables).findings == ()


def test_a_wrapper_that_does_without_its_library_is_quiet(venv):
    venv.package("app", REQUIRES.format(name="nowhere", otherwise="return None"))
    assert venv.run("import app").returncode == 0
    assert venv.scan("app").findings == ()


def test_a_library_that_find_library_finds_is_loaded(venv):
    venv.package("app", REQUIRES.format(name="stdc++", otherwise="raise ImportError('absent')"))
    assert venv.run("import app").returncode == 0
    report = venv.scan("app")
    assert alarms(report) == []
    assert any("libstdc++.so.6" in str(path) for path in report.loaded)


def test_an_extension_that_swig_loads_through_imp(venv):
    package = venv.package("app", SWIG)
    package.extension("caller.c", defines=["CALLS=undefined_anywhere"])
    assert venv.run("import app").returncode == 1
    # Python 3.12 has no imp, so there the import never gets as far as the extension.
    if sys.version_info < (3, 12):
        assert alarms(venv.scan("app")) == ["error load-missing-symbol"]
    else:
        assert alarms(venv.scan("app")) == []


def test_a_whole_scan_follows_a_wrapper_that_has_no_native_file(venv):
    venv.package("app", REQUIRES.format(name="nowhere", otherwise="raise ImportError('absent')"))
    venv.package("modest", REQUIRES.format(name="elsewhere", otherwise="return None"))
    assert alarms(venv.scan()) == ["error load-missing-library"]


def test_cffi_opens_a_file_name_as_ctypes_does(venv):
    venv.package("cffi", "import ctypes\nclass FFI:\n    dlopen = ctypes.CDLL\n")
    opening = "from cffi import FFI\nffi = FFI()\nlibrary = ffi.dlopen({!r})\n"
    venv.package("app", opening.format("libnowhere.so.1"))
    venv.package("fine", opening.format("libm.so.6"))
    assert "libnowhere.so.1" in venv.run("import app").stderr
    assert alarms(venv.scan("app")) == ["error load-missing-library"]
    assert alarms(venv.scan("fine")) == []
    venv.package("guessing", opening.format("m.so"))
    assert alarms(venv.scan("guessing")) == []


def test_a_known_step_that_fails_does_not_hide_the_rest_of_the_import(venv):
    package = venv.package("torch")
    library = package.library("lib/libgone.so.1")
    package.library("lib/libtorch_global_deps.so", links=[library])
    package.extension("caller.c", links=[library])
    library.unlink()
    assert "libgone.so.1" in venv.run("import torch").stderr
    assert alarms(venv.scan("torch")) == ["error load-missing-library"]


RELAY = """\
from ctypes import CFUNCTYPE, c_int
from . import finder

LIBRARY = None

def library():
    global LIBRARY
    if not LIBRARY:
        LIBRARY = finder.load()
    return LIBRARY

def bind(name):
    return CFUNCTYPE(c_int)((name, library()))

{use}
"""
SPELLINGS = """\
import ctypes, ctypes.util, itertools

def names():
    for stem, suffix in itertools.product({stems!r}, ("", "-7")):
        yield ctypes.util.find_library(stem + suffix)

def load():
    for name in names():
        if name is not None:
            return ctypes.CDLL(name)
    raise ImportError("no such thing\\n" + __name__)

library = load()
"""


@pytest.mark.parametrize(
    ("name", "use", "fails"),
    [("nowhere", "f = bind('rand')", True), ("c", "f = bind('rand')", False), ("nowhere", "f = bind", False)],
)
def test_a_library_that_a_sibling_module_opens(venv, name, use, fails):
    finder = REQUIRES.format(name=name, otherwise="raise ImportError('absent')")
    venv.package("app", RELAY.format(use=use)).file("finder.py", finder.replace("library = load()", ""))
    assert venv.run("import app").returncode == fails
    assert alarms(venv.scan("app")) == ["error load-missing-library"] * fails


def test_many_spellings_are_all_tried_and_the_first_is_named(venv):
    venv.package("app", SPELLINGS.format(stems=["nowhere", "libnowhere"]))
    venv.package("fine", SPELLINGS.format(stems=["nowhere", "m"]))
    finding = only(venv.scan("app"), "load-missing-library")
    assert finding.message == "importing app fails: libnowhere.so is not found"
    assert f"ImportError: {finding.symptom}\n" in venv.run("import app").stderr
    assert venv.run("import fine").returncode == 0
    assert venv.scan("fine").findings == ()


@pytest.mark.parametrize(
    ("name", "otherwise", "fails"),
    [
        ("nowhere", "raise OSError", True),
        ("m", "raise OSError", False),
        ("nowhere", "path = 'libm.so.6'", False),
    ],
)
def test_a_search_that_is_checked_at_the_top_level(venv, name, otherwise, fails):
    search = f"import ctypes.util\npath = ctypes.util.find_library({name!r})\n"
    venv.package("app", f"{search}if path is None:\n    {otherwise}\nctypes.CDLL(path)\n")
    assert venv.run("import app").returncode == fails
    assert alarms(venv.scan("app")) == ["error load-missing-library"] * fails


@pytest.mark.parametrize(
    ("libc", "name", "installed", "expected"),
    [
        ("musl", "magic", "/usr/lib/libmagic.so.1", []),
        ("musl", "magic", "/opt/lib/libmagic.so.1", ["error load-missing-library"]),
        ("musl", "pthread", "/opt/lib/libmagic.so.1", []),
        ("glibc", "magic", "/usr/lib/libmagic.so.1", ["warning load-missing-library"]),
        ("glibc", "z", "/usr/lib/libmagic.so.1", []),
    ],
)
def test_find_library_with_musl_and_on_a_system_that_cannot_be_seen(
    tmp_path, libc, name, installed, expected
):
    root = Root(tmp_path, libc=libc).with_musl()
    root.library(installed)
    package = Package(root.at("/site/app").parent, "app", "1.0", (), "app")
    package.file("__init__.py", REQUIRES.format(name=name, otherwise="raise ImportError('absent')"))
    needs = ["libc.musl-x86_64.so.1" if libc == "musl" else "libc.so.6"]
    root.library(f"/site/app/_core.cpython-311-x86_64-linux-{libc.replace('glibc', 'gnu')}.so", needs=needs)
    assert alarms(libaudit.scan("/site", root=root.path, imports=["app"])) == expected
