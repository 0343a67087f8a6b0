"""Python source that looks for its DLLs, on a Windows machine that cannot be seen."""

import pytest

from tests.support.building import alarms
from tests.windows.building import Folder, dll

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
