"""Modules that Cython has really compiled import each other, with no source to say so."""

import importlib.util
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

from libaudit.hosts.python import native_imports
from tests.support.building import FIXTURES, alarms, compile_library
from tests.support.tools import missing, system_file, tool

MODULES = ("functions", "kinds", "front")


@pytest.fixture(scope="session", params=["-O0", "-O2 -fno-plt"])
def compiled(request, tmp_path_factory):
    if importlib.util.find_spec("Cython") is None:
        missing("Cython")
    headers = Path(system_file(f"{sysconfig.get_path('include')}/Python.h", "Python's headers")).parent
    folder = shutil.copytree(FIXTURES / "cython", tmp_path_factory.mktemp("cython") / "app")
    (folder / "__init__.py").touch()
    sources = [f"app/{name}.pyx" for name in MODULES]
    subprocess.run([sys.executable, "-m", "cython", "-3", *sources], cwd=folder.parent, check=True)
    flags = [*request.param.split(), f"-I{headers}"]
    return [compile_library(folder / f"{n}.so", folder / f"{n}.c", soname=None, flags=flags) for n in MODULES]


@pytest.fixture
def install(venv, compiled):
    def install(broken=None, source="from .front import call\n"):
        package = venv.package("app", source)
        package.extension(name="spare")
        for file in compiled:
            package.file(file.name, file.read_bytes())
        for file in package.folder.glob(f"{broken}.*"):
            subprocess.run([tool("patchelf"), "--add-needed", "libgone.so", file], check=True)
            package.own(file)
        return package

    return install


def test_predicts_what_they_map(venv, install):
    own = str(install().folder)
    real = venv.run("import app; print(open('/proc/self/maps').read())").stdout.split()
    predicted = {path for path in venv.scan("app").loaded if path.startswith(own)}
    # `spare` is named, so it is guessed at.
    assert predicted - {f"{own}/spare.abi3.so"} == {path for path in real if path.startswith(own)}
    assert len(predicted) >= len(MODULES)


@pytest.mark.parametrize("imports", [(), ("app",)])
@pytest.mark.parametrize(("broken", "fails"), [("kinds", True), ("functions", True), ("spare", False)])
def test_a_broken_module_fails_those_that_cimport_it(venv, install, broken, fails, imports):
    install(broken)
    assert ("libgone.so" in venv.run("import app").stderr) == fails

    report = venv.scan(*imports)

    assert [finding.imports for finding in report.findings if finding.severity == "error"] == [
        ("app",)
    ] * fails


def test_a_handler_catches_it(venv, install):
    install("functions", "try:\n    from .front import call\nexcept ImportError:\n    call = None\n")
    assert venv.run("import app").returncode == 0
    report = venv.scan("app")
    assert not report.fails()
    assert not report.gaps


def test_in_a_package_that_is_only_a_shell(venv, install):
    package = install("functions", "")
    package.file("helper.py", "try:\n    from . import functions, kinds\nexcept ImportError:\n    pass\n")
    assert "libgone.so" in venv.run("import app.front").stderr
    assert [f.imports for f in venv.scan().findings if f.severity == "error"] == [("app.front",)]


def test_from_another_distribution(venv, install):
    package = install("functions", "")
    user = venv.package("user", "from .front import call\n")
    user.file("front.so", (package.folder / "front.so").read_bytes())
    assert "libgone.so" in venv.run("import user").stderr
    assert alarms(venv.scan("user")) == ["error load-missing-library"]


@pytest.mark.parametrize("imports", [(), ("app",)])
def test_where_the_code_cannot_be_read_it_is_a_gap(venv, install, imports, monkeypatch):
    monkeypatch.setattr(native_imports, "has_readable_code", lambda binary: False)
    install("kinds")
    report = venv.scan(*imports)
    assert not report.fails()
    assert {gap.reason for gap in report.gaps} == {"its compiled code may import app.kinds, which fails"}
