"""Bundles that the real tools make, each started for real with and without the library that it needs."""

import importlib.util
import json
import os
import shutil
import subprocess
import sys
import sysconfig
import zipapp
import zipfile
from pathlib import Path

import pytest

import libaudit
from tests.support.building import Venv, alarms, compile_library, only
from tests.support.command import libaudit_command
from tests.support.mutating import flipped, outcomes, with_odd_value
from tests.support.tools import missing

APP = """\
try:
    import spare
except ImportError:
    pass
def main():
    print(solver.call())
import solver, wary
if __name__ == "__main__":
    main()
"""
SPEC = """\
a = Analysis(["src/app.py"], pathex=[{site!r}], excludes=["inspect", "pkgutil", "zipfile", "logging"])
a.binaries = [row for row in a.binaries if not row[0].startswith(("liboutside", "libnowhere"))]
pyz = PYZ(a.pure)
COLLECT(EXE(pyz, a.scripts, exclude_binaries=True, name="app"), a.binaries, a.datas, name="folder")
EXE(pyz, a.scripts, a.binaries, a.datas, name="onefile")
"""


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    """solver needs a library of its own and one of the machine. spare needs one that is nowhere."""
    top = tmp_path_factory.mktemp("bundles")
    venv = Venv(top / "env")
    outside = compile_library(top / "machine/liboutside.so.1", "provider.c")
    nowhere = compile_library(top / "nowhere/libnowhere.so.1", "provider.c")
    solver = venv.package("solver")
    solver.extension("caller.c", links=[solver.library("libinside.so.1", defines=["VALUE=7"]), outside])
    venv.package("spare").extension("caller.c", links=[nowhere])
    wary = venv.package("wary", "if __name__:\n    from . import _core\n")
    wary.extension("caller.c", links=[wary.library("libwary.so.1")])
    for name in ("solver", "spare", "wary"):
        (venv.site / f"{name}-1.0.dist-info/WHEEL").write_text(
            "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n"
        )
        with (venv.site / f"{name}-1.0.dist-info/RECORD").open("a") as record:
            record.writelines(f"{name}-1.0.dist-info/{file},,\n" for file in ("METADATA", "WHEEL", "RECORD"))
    (top / "src").mkdir()
    (top / "src/app.py").write_text(APP)
    (top / "app.spec").write_text(SPEC.format(site=str(venv.site)))
    return top, venv


def build(top, module, *arguments):
    if not importlib.util.find_spec(module):
        missing(module)
    subprocess.run(
        [sys.executable, "-m", module, *map(str, arguments)], cwd=top, env=caches_in(top), check=True
    )


def caches_in(top):
    names = ("PEX_ROOT", "SHIV_ROOT", "PYINSTALLER_CONFIG_DIR")
    return os.environ | {name: str(top / "caches" / name) for name in names}


@pytest.fixture(scope="module")
def frozen(project):
    name = sysconfig.get_config_var("INSTSONAME").removesuffix(".a").partition(".so")[0]
    if not any(Path(sysconfig.get_config_var("LIBDIR")).glob(f"{name}.so*")):
        missing("a shared libpython, for PyInstaller")
    build(project[0], "PyInstaller", "--log-level=ERROR", "app.spec")
    return project[0] / "dist"


@pytest.fixture(scope="module")
def pex(project):
    top, venv = project
    build(
        top,
        "pex",
        "solver",
        "spare",
        "wary",
        "--venv-repository",
        venv.path,
        "-D",
        "src",
        "-e",
        "app:main",
        "-o",
        "app.pex",
    )
    return top / "app.pex"


@pytest.fixture(scope="module")
def shiv(project):
    top, venv = project
    build(
        top, "shiv", "--site-packages", venv.site, "--site-packages", "src", "-e", "app:main", "-o", "app.pyz"
    )
    return top / "app.pyz"


def holds_for(project, target, command, kind):
    top = project[0]
    for variables, expected in (
        ({"LD_LIBRARY_PATH": str(top / "machine")}, []),
        ({}, ["error load-missing-library"]),
    ):
        done = subprocess.run(command, env=caches_in(top) | variables, capture_output=True, text=True)
        report = libaudit.scan(target, env=variables)
        assert (done.stdout, alarms(report), report.target.kind) == (
            "" if expected else "7\n",
            expected,
            kind,
        )
    finding = report.findings[0]
    assert finding.message == "importing solver fails: liboutside.so.1 is not found"
    assert finding.symptom in done.stderr
    assert not any("pip" in (remedy.command or "") for remedy in finding.remedies)


@pytest.mark.parametrize("target", ["folder", "folder/app", "folder/_internal", "onefile"])
def test_pyinstaller(project, frozen, target):
    holds_for(
        project,
        frozen / target,
        [frozen / ("onefile" if target == "onefile" else "folder/app")],
        "PyInstaller",
    )


def test_run_judges_what_one_file_has_unpacked(frozen):
    done = libaudit_command("run", "--format=json", "--", frozen / "onefile")
    report = json.loads(done.stdout)
    errors = [finding["message"] for finding in report["findings"] if finding["severity"] == "error"]
    assert (done.returncode, report["gaps"], len(errors)) == (1, [], 1) and "liboutside.so.1" in errors[0]


def test_pex(project, pex):
    holds_for(project, [project[1].path, pex], [project[1].python, pex], "pex")


def test_shiv(project, shiv):
    holds_for(project, shiv, [shiv], "shiv")


def test_a_frozen_folder_that_has_lost_its_python(frozen, tmp_path):
    folder = shutil.copytree(frozen / "folder", tmp_path / "folder", symlinks=True)
    next(folder.glob("_internal/libpython*")).unlink()
    assert subprocess.run([folder / "app"], capture_output=True).returncode
    assert [f.message.partition(":")[0] for f in libaudit.scan(folder).findings] == ["starting app fails"]


def test_a_frozen_package_that_fails_under_a_condition_is_a_warning(project, frozen, tmp_path):
    folder = shutil.copytree(frozen / "folder", tmp_path / "folder", symlinks=True)
    for path in list(folder.rglob("libwary*")):
        path.unlink()
    variables = {"LD_LIBRARY_PATH": str(project[0] / "machine")}
    report = libaudit.scan(folder, env=variables)
    done = subprocess.run([folder / "app"], env=variables, capture_output=True, text=True)
    assert (alarms(report), report.gaps) == (["warning load-missing-library"], ())
    assert report.findings[0].symptom in done.stderr


def test_a_zipapp_cannot_hold_native_code(project, tmp_path):
    top, venv = project
    source = shutil.copytree(top / "src", tmp_path / "src")
    variables, bundle = {"LD_LIBRARY_PATH": str(top / "machine")}, tmp_path / "app.pyz"

    def outcome():
        zipapp.create_archive(source, bundle, str(venv.python), main="app:main")
        done = subprocess.run([bundle], env=os.environ | variables, capture_output=True, text=True)
        return done, libaudit.scan(bundle, env=variables)

    done, report = outcome()
    assert (done.stdout, alarms(report), report.target.kind) == ("7\n", [], "zipapp")
    shutil.copytree(venv.site / "solver", source / "solver")
    done, report = outcome()
    finding = only(report, "load-wrong-platform")
    assert finding.severity == "error" and finding.symptom in done.stderr


@pytest.mark.parametrize("damage", ["cut", "zeroed"])
@pytest.mark.parametrize("kind", ["frozen", "pex", "shiv"])
def test_a_damaged_bundle_is_refused(request, tmp_path, kind, damage):
    path = request.getfixturevalue(kind)
    data = (path / "onefile" if kind == "frozen" else path).read_bytes()
    cut = len(data) * 9 // 10
    (tmp_path / "app").write_bytes(
        data[:cut] if damage == "cut" else data[:cut] + bytes(len(data) - cut - 99) + data[-99:]
    )
    with pytest.raises(libaudit.LibauditError, match=r"app is (damaged|cut short)"):
        libaudit.scan(tmp_path / "app")


@pytest.mark.parametrize(
    ("members", "cause"),
    [
        ({"a.py": ""}, "no __main__.py"),
        ({"__main__.py": "", "PEX-INFO": "{"}, "PEX-INFO is not JSON"),
        ({"__main__.py": "", "PEX-INFO": '{"distributions": {"a-1-py3-none-any.whl": ""}}'}, "lacks a-1"),
        (
            {"__main__.py": "", "PEX-INFO": '{"distributions": {"a-1-cp36-cp36m-win32.whl": ""}}'},
            "does not fit",
        ),
        ({"__main__.py": "", "../a.py": ""}, "lies outside"),
    ],
)
def test_an_archive_that_cannot_run_is_refused(tmp_path, members, cause):
    with zipfile.ZipFile(tmp_path / "app.pex", "w") as archive:
        for name, text in members.items():
            archive.writestr(name, text)
    with pytest.raises(libaudit.LibauditError, match=cause):
        libaudit.scan([sys.prefix, tmp_path / "app.pex"])


def test_the_command_ends_with_status_2_for_damage(tmp_path):
    (tmp_path / "app.pyz").write_text("#!/usr/bin/env python3\nnot an archive")
    done = libaudit_command("scan", tmp_path / "app.pyz")
    assert done.returncode == 2 and "damaged" in done.stderr


def test_a_mutated_table_of_contents_is_read_or_refused(frozen, tmp_path):
    folder = shutil.copytree(frozen / "folder", tmp_path / "folder", symlinks=True)
    data = (folder / "app").read_bytes()
    end = data.rindex(b"MEI\014\013\012\013\016") + 88

    def attempt(random):
        start = end - random.choice([88, 600, 6000])
        (folder / "app").write_bytes(data[:start] + flipped(random, data[start:end]) + data[end:])
        libaudit.scan(folder)

    assert outcomes(attempt, 8)["refused"]


@pytest.mark.parametrize(("kind", "member"), [("pex", "PEX-INFO"), ("shiv", "environment.json")])
def test_mutated_settings_are_read_or_refused(request, project, tmp_path, kind, member):
    with zipfile.ZipFile(request.getfixturevalue(kind)) as archive:
        members = {name: archive.read(name) for name in archive.namelist() if "bootstrap/" not in name}
    members["_bootstrap/__init__.py"] = b""

    def attempt(random):
        settings = json.dumps(with_odd_value(random, json.loads(members[member])))
        with zipfile.ZipFile(tmp_path / "app.pyz", "w") as archive:
            for name, data in (members | {member: settings}).items():
                archive.writestr(name, data)
        libaudit.scan([project[1].path, tmp_path / "app.pyz"])

    assert outcomes(attempt, 6)["read"]
