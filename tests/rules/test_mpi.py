import os
import subprocess

import pytest

import libaudit
from tests.support.building import alarms, compile_library, only
from tests.support.elf_writer import SharedObject, Symbol
from tests.support.tools import offline, system_file, system_library, tool

AS_ROOT = {"OMPI_ALLOW_RUN_AS_ROOT": "1", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1"}
NO_LAUNCHER = {"PATH": "/nonexistent"}


def mpi_package(venv, name, implementation, *defines):
    venv.package(name).extension("mpi_user.c", compiler=f"mpicc.{implementation}", defines=defines)


@pytest.mark.parametrize(("second", "mixed"), [("openmpi", True), ("mpich", False)])
def test_two_mpis_in_one_process(venv, second, mixed):
    mpi_package(venv, "one", "mpich", "STARTS")
    mpi_package(venv, "two", second)
    real = venv.run("import one, two; one.call(); two.call()", wrap=offline)
    assert ("before MPI_INIT" in real.stderr) == mixed
    report = venv.scan(env=NO_LAUNCHER)
    assert alarms(report) == ["error mpi-mixed"] * mixed
    assert all(
        "MPICH 4" in f.message and "Open MPI 4" in f.message for f in report.findings if f.rule == "mpi-mixed"
    )


def test_headers_of_one_mpi_with_the_library_of_another(venv):
    headers = os.path.dirname(system_file("/usr/lib/*/openmpi/include/mpi.h", "libopenmpi-dev"))
    mpich = system_library("libmpich.so.12", "libmpich-dev")
    venv.package("app").extension("mpi_user.c", links=[mpich], flags=[f"-I{headers}"])
    assert "undefined symbol: ompi_" in venv.run("import app", wrap=offline).stderr
    assert alarms(venv.scan("app")) == ["error mpi-mixed"]


@pytest.mark.parametrize(("launcher", "size"), [("openmpi", 1), ("mpich", 2)])
def test_the_launcher_of_another_mpi_starts_worlds_of_one(venv, tmp_path, launcher, size):
    mpi_package(venv, "app", "mpich", "STARTS")
    (tmp_path / "mpiexec").symlink_to(tool(f"mpiexec.{launcher}"))
    command = offline(
        tool(f"mpiexec.{launcher}"), "-n", 2, venv.python, "-Bc", "import app; print(app.call(), end='')"
    )
    variables = os.environ | AS_ROOT | {"OMPI_MCA_rmaps_base_oversubscribe": "1"}
    assert (
        subprocess.run(command, env=variables, capture_output=True, text=True, timeout=60).stdout
        == f"{size}{size}"
    )
    assert alarms(venv.scan("app", env={"PATH": str(tmp_path)})) == ["warning mpi-launcher"] * (size == 1)


def open_mpi(path, release):
    return compile_library(path, "mpi_stand_in.c", defines=[f'RELEASE="{release}"'])


@pytest.mark.parametrize(("release", "expected"), [("1.10.7", ["warning mpi-outdated"]), ("4.0.7", [])])
def test_a_release_line_out_of_support_is_known_by_content(venv, release, expected):
    package = venv.package("app")
    library = open_mpi(package.folder / "libmpi.so.12", release)
    package.extension("caller.c", links=[library], defines=["CALLS=MPI_Init"])
    report = venv.scan("app", env=NO_LAUNCHER)
    assert alarms(report) == expected
    assert all(f"Open MPI {release}" in finding.message for finding in report.findings)


def test_a_module_built_for_a_newer_open_mpi(venv):
    package = venv.package("app")
    library = open_mpi(package.folder / "libmpi.so.40", "4.1.6")
    package.extension("caller.c", links=[library], defines=["CALLS=ompi_mpi_errors_abort"])
    assert "undefined symbol: ompi_mpi_errors_abort" in venv.run("import app").stderr
    assert only(venv.scan("app"), "mpi-outdated").severity == "error"


def test_mpi4py_imports_only_the_extension_for_the_mpi_that_it_finds(venv, tmp_path):
    package = venv.package("mpi4py", "")
    library = open_mpi(venv.path / "lib/libmpi.so.40", "5.0.1")
    absent = compile_library(tmp_path / "libmpi.so.12", "provider.c")
    chosen = package.library("MPI.openmpi.cpython-311-x86_64-linux-gnu.so", links=[library])
    package.library("MPI.mpich.cpython-311-x86_64-linux-gnu.so", links=[absent])
    assert {str(chosen), str(library)} <= set(venv.scan("mpi4py.MPI").loaded)
    guarded = "try:\n  from mpi4py.MPI import Comm\n  from . import _core\nexcept ImportError:\n  pass\n"
    assert str(venv.package("user", guarded).extension()) in venv.scan("user").loaded
    assert not any("libmpi.so.12" in finding.message for finding in venv.scan().findings)
    assert alarms(venv.scan("mpi4py.MPI", env={"MPI4PY_MPIABI": "mpich"})) == ["error load-missing-library"]


@pytest.mark.parametrize(("use", "mixed"), [("library.MPI_Comm_size(0, 0)", True), ("library", False)])
def test_a_second_mpi_that_is_called_through_ctypes(venv, use, mixed):
    mpi_package(venv, "one", "mpich", "STARTS")
    other = system_library("libmpi.so.40", "libopenmpi-dev")
    venv.package("two", f"import ctypes, one\nlibrary = ctypes.CDLL({other!r})\ndef call():\n    {use}\n")
    real = venv.run("import one, two; one.call(); two.call()", wrap=offline)
    assert ("before MPI_INIT" in real.stderr) == mixed
    for imports in (["two"], []):
        assert alarms(venv.scan(*imports, env=NO_LAUNCHER)) == ["error mpi-mixed"] * mixed


@pytest.mark.parametrize(
    ("launcher", "library", "fails"),
    [("5.0.8", "4.1.4", True), ("4.1.4", "5.0.8", False), ("5.0.8", "5.0.8", False)],
)
def test_open_mpi_5_does_not_launch_4(venv, launcher, library, fails):
    package = venv.package("app")
    links = [open_mpi(package.folder / "libmpi.so.40", library)]
    package.extension("caller.c", links=links, defines=["CALLS=MPI_Init"])
    wrapper = venv.package("openmpi", "", launcher).file("mpiexec", "export OPAL_PREFIX\n")
    findings = venv.scan("app", env={"PATH": str(wrapper.parent)}).findings
    assert [f"{f.severity} {f.rule}" for f in findings] == ["warning mpi-launcher"] * fails


def test_mpi4py_takes_the_standard_abi_where_it_has_a_module_for_it(venv):
    package = venv.package("mpi4py", "")
    defines = ['RELEASE="6.0.0"', "STANDARD_ABI"]
    library = compile_library(venv.path / "lib/libmpi_abi.so.1", "mpi_stand_in.c", defines=defines)
    package.library("MPI.openmpi.abi3.so")
    chosen = package.library("MPI.mpiabi.abi3.so", links=[library])
    for variables in ({}, {"MPI4PY_MPIABI": "mpi-abi"}):
        assert {str(chosen), str(library)} <= set(venv.scan("mpi4py.MPI", env=variables).loaded)


@pytest.mark.parametrize(
    ("texts", "release"),
    [
        (["Intel(R) MPI Library 2018.4 for Linux* OS"], "2018.4"),
        (["Intel(R) MPI Library %s for Linux* OS", "2021.14"], "2021.14"),
    ],
)
def test_intel_mpis_release_in_or_beside_its_sentence(venv, texts, release):
    symbols = list(map(Symbol, ("MPI_Init", "PMPI_Init", "I_MPI_Check_image_status")))
    venv.package("app", "").file(
        "libmpi.so.12", bytes(SharedObject("libmpi.so.12", symbols=symbols, texts=texts))
    )
    assert f"Intel MPI {release}" in libaudit.explain("libmpi.so.12", venv.path).matches[0].facts
