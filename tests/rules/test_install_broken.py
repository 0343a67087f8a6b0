"""Native files that are lost or empty, and venvs that have lost their interpreter."""

import json
import shutil
import sys

import pytest

from tests.support.building import alarms, only

GUARDED = "try:\n    from ._core import call\nexcept ModuleNotFoundError:\n    call = None\n"


def dangle(path):
    path.unlink()
    path.symlink_to("nowhere")


HARMS = {
    "lost": lambda path: path.unlink(),
    "empty": lambda path: path.write_bytes(b""),
    "dangling": dangle,
}


@pytest.mark.parametrize("harm", HARMS)
def test_a_required_module_that_is_lost_or_empty_is_an_error(venv, harm):
    module = venv.package("app").extension()
    assert venv.scan().findings == ()

    HARMS[harm](module)

    assert venv.run("import app").returncode == 1
    assert alarms(venv.scan()) == alarms(venv.scan("app")) == ["error install-broken"]
    finding = only(venv.scan(), "install-broken")
    assert (finding.imports, finding.libraries[0].path) == (("app",), str(module))
    assert "reinstall" in finding.remedies[0].command
    assert venv.scan().gaps == ()


def test_an_empty_library_is_an_error_for_the_import_that_needs_it(venv):
    package = venv.package("app")
    library = package.library("libneeded.so.1")
    package.extension("caller.c", links=[library])
    library.write_bytes(b"")

    assert "file too short" in venv.run("import app").stderr
    assert alarms(venv.scan()) == ["error install-broken"]


def test_a_lost_library_is_one_finding_whose_remedy_is_to_reinstall(venv):
    package = venv.package("app")
    library = package.library("libneeded.so.1")
    package.extension("caller.c", links=[library])
    library.unlink()

    (finding,) = venv.scan().findings

    assert (finding.rule, finding.severity) == ("load-missing-library", "error")
    assert "reinstall" in finding.remedies[0].command


def test_a_module_that_the_package_does_without_is_a_warning(venv):
    venv.package("app", GUARDED).extension().unlink()

    assert venv.run("import app").returncode == 0
    assert alarms(venv.scan()) == ["warning install-broken"]


@pytest.mark.parametrize(
    "spare", ["tests/_helper.abi3.so", "_c_tests.abi3.so", "libunused.so.1", "compiled.abi3.so"]
)
def test_pruning_what_no_import_needs_is_a_note(venv, spare):
    package = venv.package("app", "from . import _core, compiled\n")
    package.extension()
    package.file("compiled.py", "")
    package.library(spare).unlink()

    assert venv.run("import app").returncode == 0
    assert [(f.rule, f.severity) for f in venv.scan().findings] == [("install-broken", "note")]
    assert venv.scan("app").findings == ()


def test_a_package_that_is_wholly_gone_is_an_error(venv):
    package = venv.package("app")
    package.extension()
    shutil.rmtree(package.folder)

    assert alarms(venv.scan()) == ["error install-broken"]


def test_a_file_that_was_shipped_empty_is_not_broken(venv):
    venv.package("app", "").file("libplaceholder.so", b"")

    assert venv.scan().findings == ()


def test_the_record_of_an_earlier_release_counts_for_nothing(venv):
    venv.package("app", version="0.9").extension(name="_old").unlink()
    venv.package("app").extension()

    assert venv.scan().findings == ()


@pytest.mark.parametrize("by_pip", [True, False])
def test_a_conda_record_counts_unless_pip_has_removed_the_package(tmp_path, venv, by_pip):
    site = venv.site.relative_to(venv.path)
    base = tmp_path / "conda"
    (base / "bin").mkdir(parents=True)
    shutil.copy(venv.python.resolve(), base / "bin/python3")
    names = [f"{site}/app/__init__.py", f"{site}/app/_core.abi3.so", f"{site}/app-1.dist-info/METADATA"]
    record = json.dumps({"name": "app", "version": "1", "files": names})
    kept = {"conda-meta/app-1-0.json": record, f"{site.parent}/os.py": "", f"{site}/other.py": ""}
    if not by_pip:
        kept |= {names[2]: "Name: app\n", names[2].replace("METADATA", "INSTALLER"): "conda"}
    for name, text in kept.items():
        (base / name).parent.mkdir(parents=True, exist_ok=True)
        (base / name).write_text(text)
    venv.path = base

    assert ("error install-broken" in alarms(venv.scan())) != by_pip


def lead_to(venv, program):
    for link in venv.path.glob("bin/python*"):
        link.unlink()
        link.symlink_to(program)


def test_a_dangling_interpreter_is_an_error_even_if_its_home_remains(venv, tmp_path):
    lead_to(venv, tmp_path / "gone")

    assert alarms(venv.scan()) == alarms(venv.scan("sys")) == ["error install-broken"]


@pytest.mark.parametrize("upgraded", [False, True])
def test_an_interpreter_of_another_version_is_an_error_until_the_venv_follows(venv, tmp_path, upgraded):
    earlier = f"3.{sys.version_info.minor - 1}"
    for folder in (f"base/lib/python{earlier}", "base/bin"):
        (tmp_path / folder).mkdir(parents=True)
    (tmp_path / f"base/lib/python{earlier}/os.py").touch()
    lead_to(venv, shutil.copy(venv.python.resolve(), tmp_path / f"base/bin/python{earlier}"))
    if upgraded:
        (venv.path / f"lib/python{earlier}/site-packages").mkdir(parents=True)

    found = [f for f in venv.scan().findings if f.rule == "install-broken"]

    assert [f"starts Python {earlier}" in finding.message for finding in found] == [True] * (not upgraded)


@pytest.mark.parametrize(("lost", "expected"), [(1, []), (2, ["warning install-broken"])])
def test_a_package_that_has_no_native_file_left_is_a_warning(venv, lost, expected):
    package = venv.package("app", "")
    for library in [package.library("libone.so"), package.library("libtwo.so")][:lost]:
        library.unlink()

    assert alarms(venv.scan()) == expected
