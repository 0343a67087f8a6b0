"""`ctypes.util.find_library` for a Mac."""

import pytest

from tests.macos.building import Site, conda_prefix, framework, link, venv_of
from tests.support.building import alarms, compile_library, only

SEARCH = """
import ctypes, ctypes.util
path = ctypes.util.find_library({!r})
if not path:
    raise ImportError("install it")
ctypes.CDLL(path)
"""
MAY_FAIL = ["warning load-missing-library"]


def wrapper(site, name="magic"):
    site.package("app", SEARCH.format(name)).library("unused.dylib")
    return site


@pytest.mark.parametrize("name", ["c", "objc", "CoreFoundation", "Quartz"])
def test_the_systems_own_are_found(tmp_path, name):
    assert not wrapper(Site(tmp_path), name).scan().findings


def test_any_other_has_to_come_from_the_machine(tmp_path):
    finding = only(wrapper(Site(tmp_path)).scan(), "load-missing-library")
    assert (finding.severity, finding.symptom) == ("warning", "install it")
    assert "libmagic.dylib has to come from the machine" in finding.message
    assert finding.remedies[0].command == "brew install libmagic"


def test_condas_python_looks_in_its_prefix(tmp_path):
    site = wrapper(conda_prefix(tmp_path / "conda"))
    library = link(tmp_path / "conda/lib/libmagic.dylib")
    assert str(library) in site.scan("app").loaded


@pytest.mark.parametrize("variable", ["DYLD_LIBRARY_PATH", "DYLD_FALLBACK_LIBRARY_PATH"])
def test_the_variables_add_folders(tmp_path, variable):
    site = wrapper(Site(tmp_path / "site"))
    link(tmp_path / "mac/libmagic.dylib")
    compile_library(tmp_path / "linux/libmagic.dylib", "provider.c")
    assert alarms(site.scan(env={variable: str(tmp_path / "mac")})) == []
    assert alarms(site.scan(env={variable: str(tmp_path / "linux")})) == MAY_FAIL


@pytest.mark.parametrize(
    ("folder", "listed", "expected"),
    [
        ("/usr/local/lib", "/usr/local/lib", []),
        ("/opt/homebrew/lib", "/usr/local/lib", MAY_FAIL),
        ("/opt/homebrew/lib", "/opt/homebrew/lib", []),
    ],
)
def test_only_homebrews_own_python_looks_in_its_folder(tmp_path, folder, listed, expected):
    link(tmp_path / "usr/lib/dyld")
    link(tmp_path / folder[1:] / "libmagic.dylib")
    ctypes = framework(tmp_path, "/Library/Frameworks") / "lib/python3.12/ctypes/macholib"
    ctypes.mkdir(parents=True)
    for module in ("__init__.py", "util.py"):
        (ctypes.parent / module).touch()
    (ctypes / "dyld.py").write_text(f"DEFAULT_LIBRARY_FALLBACK = [ {listed!r},\n    '/lib',\n]\n")
    site = venv_of(tmp_path / "venv", "/Library/Frameworks/Python.framework/Versions/3.12/bin/python3.12")
    report = wrapper(site).scan(root=tmp_path)
    assert alarms(report) == expected and not report.gaps
