"""Python source that looks for its DLLs, on a Windows machine that cannot be seen."""

import pytest

from tests.support.building import alarms, only
from tests.windows.building import Folder, dll, put

ALONG_PATH = """
for folder in {}:
    import os
    if os.path.isfile(os.path.join(folder, {!r})):
        break
else:
    raise ImportError("no DLL")
"""
ON_PATH = "os.environ.get('PATH', '').split(';')"


@pytest.fixture
def folder(tmp_path):
    return Folder(tmp_path / "site")


@pytest.mark.parametrize(
    ("places", "name", "expected"),
    [
        (ON_PATH, "msvcp140.dll", []),
        (ON_PATH, "vendor.dll", ["warning load-missing-library"]),
        ("[HERE]", "msvcp140.dll", ["error load-missing-library"]),
    ],
)
def test_only_a_file_among_the_packages_is_surely_absent(folder, places, name, expected):
    folder.package("app", source=ALONG_PATH.format(places, name))
    report = folder.scan(env={"PATH": "/usr/bin:/bin"})
    assert alarms(report) == expected and not report.gaps
    assert not any("/usr/bin" in finding.message for finding in report.findings)


@pytest.mark.parametrize(
    ("first", "expected"),
    [(None, []), (b"no DLL " * 20, ["error load-missing-library"])],
    ids=["absent", "bad"],
)
def test_ctypes_tells_an_absent_dll_from_a_bad_one(folder, first, expected):
    source = "try:\n    ctypes.CDLL(HERE + '/libmodel.dll')\n"
    package = folder.package(
        "app", source=f"{source}except FileNotFoundError:\n    ctypes.CDLL(HERE + '/model.dll')"
    )
    package.file("model.dll", dll())
    if first:
        package.file("libmodel.dll", first)
    assert alarms(folder.scan("app")) == expected


@pytest.mark.parametrize(("name", "is_gap"), [("._model.dll", False), ("_model.dll", True)])
def test_the_attributes_that_a_mac_left_beside_a_file_are_no_library(folder, name, is_gap):
    folder.package("app").file(name, b"\0\5\x16\7\0\2\0\0Mac OS X" + bytes(100))
    assert bool(folder.scan().gaps) == is_gap


@pytest.mark.parametrize(("opener", "is_found"), [("cffi.FFI().dlopen", True), ("ctypes.CDLL", False)])
def test_only_cffi_looks_along_path(folder, opener, is_found):
    source = f"import cffi\nos.environ['PATH'] = HERE + '/x64;' + os.environ['PATH']\n{opener}('media.dll')"
    folder.package("cffi")
    folder.package("app", source=source).file("x64/media.dll", dll())
    assert folder.loaded("app") == ["app/x64/media.dll"] * is_found


@pytest.mark.parametrize(("tag", "expected"), [("cp37", []), ("cp38", ["warning load-missing-library"])])
def test_path_serves_the_extensions_of_an_old_python(folder, tag, expected):
    source = "os.environ['PATH'] += ';' + HERE + '/libs'"
    package = folder.package("app", {"maths.dll": ["answer"]}, source)
    package.file("libs/maths.dll", dll())
    (package.folder / "_core.cp312-win_amd64.pyd").rename(package.folder / f"_core.{tag}-win_amd64.pyd")
    assert alarms(folder.scan()) == expected


def test_a_dll_is_chosen_by_the_name_of_the_platform(folder):
    source = "import sysconfig\nlib = ctypes.CDLL(os.path.join(HERE, sysconfig.get_platform() + '.dll'))\n"
    source += "if not lib._name:\n    ctypes.CDLL(os.path.join(HERE, 'fallback.dll'))\n"
    folder.package("app", source=source).file("win-amd64.dll", dll())
    assert folder.loaded("app") == ["app/win-amd64.dll"] and not folder.scan().gaps


@pytest.mark.parametrize("is_there", [True, False])
def test_pywin32s_own_way_to_its_dll(folder, is_there):
    source = (
        "from . import _core\nos.add_dll_directory(HERE)\nctypes.CDLL(_core.GetModuleFilename('types.dll'))"
    )
    folder.package("app", source=source).file("types.dll" if is_there else "other.dll", dll())
    assert folder.loaded("app") == ["app/types.dll"] * is_there
    assert bool(folder.scan().gaps) != is_there


SEARCH = """
import ctypes.util
path = ctypes.util.find_library({!r})
if not path:
    raise ImportError("install it")
ctypes.CDLL(path)
"""
PUT_ON_PATH = "os.environ['PATH'] += os.pathsep + HERE\n"
OR_OWN_COPY = """
try:
    ctypes.CDLL({!r})
except OSError:
    ctypes.CDLL(HERE + "/own.dll")
"""


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        (SEARCH.format("vendor"), ["warning load-missing-library"]),
        (SEARCH.format("vendor").replace("not path", "False"), ["warning load-missing-library"]),
        (SEARCH.format("opengl32"), []),
        (PUT_ON_PATH + SEARCH.format("Vendor"), []),
        (PUT_ON_PATH + SEARCH.format("vendor.dll"), []),
        ("os.add_dll_directory(HERE)\n" + SEARCH.format("vendor"), ["warning load-missing-library"]),
    ],
    ids=["absent", "unchecked", "Windows' own", "on PATH", "with its suffix", "in an added folder"],
)
def test_find_library_looks_along_path_alone(folder, source, expected):
    folder.package("app", source=source).file("vendor.dll", dll())
    report = folder.scan()
    assert alarms(report) == expected and not report.gaps
    assert all("vendor.dll has to come from the machine" in f.message for f in report.findings if expected)


def test_find_library_finds_condas_dll(conda):
    conda.package("app", source=SEARCH.format("vendor"))
    put(conda.path / "Library/bin/vendor.dll", dll())
    assert conda.loaded("app") == ["Library/bin/vendor.dll"]


def test_the_own_copy_loads_when_the_search_finds_none(folder):
    source = "import ctypes.util\nctypes.CDLL(ctypes.util.find_library('vendor') or HERE + '/own.dll')"
    folder.package("app", source=source).file("own.dll", dll())
    assert folder.loaded("app") == ["app/own.dll"]
    assert not folder.scan().findings


@pytest.mark.parametrize("own", [None, b"no DLL " * 20], ids=["absent", "bad"])
@pytest.mark.parametrize(
    ("source", "severity"),
    [
        (OR_OWN_COPY.format("vendor.dll"), "warning"),
        ("import ctypes.util\nctypes.util.find_library('vendor')\nctypes.CDLL(HERE + '/own.dll')", "error"),
    ],
    ids=["an alternative", "unrelated"],
)
def test_a_last_resort_is_no_error_if_the_machine_may_have_the_first_choice(folder, source, severity, own):
    package = folder.package("app", source=source)
    if own:
        package.file("own.dll", own)
    assert alarms(folder.scan("app")) == [f"{severity} load-missing-library"]


def test_of_several_spellings_the_one_for_windows_is_named(folder):
    names = ("libvendor.so.2", "libvendor.2.dylib", "libvendor-2.dll", "vendor")
    source = f"for name in {names}:\n    try:\n        ctypes.CDLL(name)\n        break\n"
    folder.package(
        "app", source=f"{source}    except OSError:\n        pass\nelse:\n    raise OSError('none')"
    )
    assert "libvendor-2.dll has to come" in only(folder.scan(), "load-missing-library").message
