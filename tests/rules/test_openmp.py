import os
import subprocess

import pytest

from tests.support.building import alarms, only
from tests.support.runtimes import libgomp, libomp, openmp_package

USE_BOTH = "import one, two; print(one.call(), two.call())"
OPEN_GLOBAL = "import ctypes\nctypes.CDLL({!r}, ctypes.RTLD_GLOBAL)\n"


def llvm(venv, name, file_name=None, **options):
    return openmp_package(
        venv, name, libomp(), file_name or f"libprivate{name}.so", compiler="clang", **options
    )


def gnu(venv, name, **options):
    return openmp_package(venv, name, libgomp(), f"libgomp-{name}.so.1", **options)


def test_two_llvm_runtimes_under_any_name_abort(venv):
    llvm(venv, "one")
    llvm(venv, "two")
    assert "OMP: Error #15" in venv.run(USE_BOTH).stderr
    finding = only(venv.scan(), "openmp-duplicate")
    assert (finding.severity, set(finding.imports)) == ("error", {"one", "two"})
    assert (
        "OMP: Error #15"
        in subprocess.run(finding.reproducer, shell=True, capture_output=True, text=True).stderr
    )
    assert not any("KMP_DUPLICATE_LIB_OK" in f"{r.summary}{r.command}" for r in finding.remedies)
    assert finding.remedies[0].checked
    assert venv.run(USE_BOTH, **dict(finding.remedies[0].experiment.variables)).stdout == "500500 500500\n"


def test_a_soname_that_loads_once_is_one_runtime(venv):
    llvm(venv, "one", "libomp.so")
    llvm(venv, "two", "libomp.so")
    assert venv.run(USE_BOTH).returncode == 0
    assert alarms(venv.scan()) == []


def test_a_symlink_is_one_runtime(venv):
    one, two = llvm(venv, "one"), llvm(venv, "two")
    (two.folder / "libprivatetwo.so").unlink()
    (two.folder / "libprivatetwo.so").symlink_to(one.folder / "libprivateone.so")
    assert venv.run(USE_BOTH).returncode == 0
    assert alarms(venv.scan()) == []


def test_the_silencing_variable_hides_a_duplicate(venv):
    llvm(venv, "one")
    llvm(venv, "two")
    venv.package("setter", "import os\nos.environ.setdefault('KMP_DUPLICATE_LIB_OK', 'True')\n")
    assert venv.run("import setter; " + USE_BOTH).returncode == 0
    assert alarms(venv.scan("setter", "one", "two")) == ["warning openmp-duplicate"]
    assert alarms(venv.scan("one", "two", env={"KMP_DUPLICATE_LIB_OK": "TRUE"})) == [
        "warning openmp-settings"
    ]
    assert alarms(venv.scan("setter", "one", "two", env={"KMP_DUPLICATE_LIB_OK": "FALSE"})) == [
        "error openmp-duplicate"
    ]
    assert alarms(venv.scan("one", env={"KMP_DUPLICATE_LIB_OK": "TRUE"})) == []


@pytest.mark.parametrize(("second", "severity"), [(llvm, "warning"), (gnu, "note")])
def test_severity_follows_the_pair(venv, second, severity):
    gnu(venv, "one")
    second(venv, "two")
    assert venv.run(USE_BOTH).stdout == "500500 500500\n"
    finding = only(venv.scan(), "openmp-duplicate")
    assert finding.severity == severity
    assert {item.remark.partition("used by ")[2] for item in finding.evidence} == {"one", "two"}


def test_a_runtime_linked_statically_and_exported_is_found(venv):
    gnu(venv, "one")
    venv.package("two").extension("exports.c", defines=["FIRST=GOMP_parallel"])
    assert any("linked statically" in item.remark for item in only(venv.scan(), "openmp-duplicate").evidence)


def test_an_orphaned_loop_in_another_runtime_sums_wrongly(venv):
    worker = venv.package("worker", "")
    flags = ["-fopenmp", "-Wl,--as-needed"]
    orphan = worker.library(
        "liborphan.so",
        "openmp_orphan.c",
        links=[worker.copy(libgomp(), "libgomp-w.so.1")],
        flags=flags,
        runpath="$ORIGIN",
    )
    app = venv.package("app")
    runtime = app.copy(libgomp(), "libgomp-a.so.1")
    # Opened first, the loop binds to its own runtime; as app's dependency it finds app's first.
    worker.file("__init__.py", f"import ctypes\nctypes.CDLL({str(orphan)!r})\n")
    app.extension(
        "openmp_region.c", links=[runtime, orphan], flags=flags, runpath="$ORIGIN:$ORIGIN/../worker"
    )

    assert venv.run("import worker, app; print(app.call())").stdout == "2002000\n"
    assert venv.run("import app, worker; print(app.call())").stdout == "500500\n"
    assert alarms(venv.scan("worker", "app")) == ["warning openmp-split"]
    assert alarms(venv.scan("app", "worker")) == []
    finding = only(venv.scan(), "openmp-split")
    assert (finding.imports, finding.remedies[0].summary) == (("worker", "app"), "import app before worker")


FORK = """
import one, os, signal
one.call()
if not os.fork():
    signal.alarm(3)
    one.call()
    os._exit(0)
print(os.wait()[1] != 0)
"""


@pytest.mark.parametrize(("runtime", "hangs"), [(gnu, True), (llvm, False)])
def test_only_libgomp_hangs_after_a_fork(venv, runtime, hangs):
    runtime(venv, "one")
    assert venv.run(FORK).stdout == f"{hangs}\n"
    assert [(f.severity, f.rule) for f in venv.scan("one").findings] == [("note", "openmp-fork")] * hangs


def test_pinning_starves_the_second_runtime(venv):
    for name in ("one", "two"):
        openmp_package(venv, name, libgomp(), f"libgomp-{name}.so.1", "openmp_threads.c")
    cores = len(os.sched_getaffinity(0))
    assert venv.run(USE_BOTH, OMP_PROC_BIND="true").stdout == f"{cores} 1\n"
    assert alarms(venv.scan("one", "two", env={"OMP_PROC_BIND": "true"})) == ["warning openmp-settings"]
    assert alarms(venv.scan("one", env={"OMP_PROC_BIND": "true"})) == []


@pytest.mark.parametrize(
    ("layer", "expected"), [("INTEL", ["error openmp-settings"]), ("GNU", []), (None, [])]
)
def test_mkl_service_against_a_global_libgomp(venv, layer, expected):
    venv.package("first", OPEN_GLOBAL.format(libgomp()))
    venv.package("mkl", "from . import _mklinit\n").extension(name="_mklinit")
    assert alarms(venv.scan("first", "mkl", env={"MKL_THREADING_LAYER": layer})) == expected


def test_mkl_opens_its_runtime_at_the_first_call(venv):
    package = venv.package("app")
    runtime = package.copy(libomp(), "libiomp5.so")
    package.extension("caller.c", links=[package.library("libmkl_rt.so.2", "mkl_dispatcher.c")])
    package.library("libmkl_intel_thread.so.2", "openmp_threads.c")
    llvm(venv, "other")
    report = venv.scan("app", "other")
    assert alarms(report) == ["error openmp-duplicate"]
    assert str(runtime) not in report.loaded
    assert alarms(venv.scan("app", "other", env={"MKL_THREADING_LAYER": "SEQUENTIAL"})) == []


@pytest.mark.parametrize(("blas", "at_import"), [("cblas_sdot", True), ("answer", False)])
def test_numpy_starts_mkl_as_it_is_imported(venv, blas, at_import):
    numpy = venv.package("numpy")
    runtime = numpy.copy(libomp(), "libiomp5.so")
    numpy.library("libmkl_intel_thread.so.2", "openmp_threads.c")
    mkl = numpy.library("libmkl_rt.so.2", "mkl_dispatcher.c")
    numpy.extension("caller.c", links=[mkl], defines=[f"CALLS={blas}"])
    assert (str(runtime) in venv.scan("numpy").loaded) == at_import


@pytest.mark.parametrize(("ending", "takes_gnu"), [(".so", False), (".so.1", False), (".so.2", True)])
def test_only_a_newer_mkl_takes_the_libgomp_that_is_loaded(venv, ending, takes_gnu):
    first = venv.package("first")
    first.extension("openmp_sum.c", links=[first.copy(libgomp(), "libgomp.so.1")], flags=["-fopenmp"])
    numpy = venv.package("numpy")
    runtime = numpy.copy(libomp(), "libiomp5.so")
    mkl = numpy.library(f"libmkl_rt{ending}", "mkl_dispatcher.c")
    numpy.extension("caller.c", links=[mkl], defines=["CALLS=cblas_sdot"])
    assert (str(runtime) not in venv.scan("first", "numpy").loaded) == takes_gnu


def test_a_whole_scan_pairs_the_callers_of_another_packages_mkl(venv):
    mkl = venv.package("mkl-libraries", "", module="mkl_files")
    mkl.copy(libomp(), "libiomp5.so")
    mkl.library("libmkl_intel_thread.so.2", "openmp_threads.c")
    dispatcher = mkl.library("libmkl_rt.so.2", "mkl_dispatcher.c")
    venv.package("app").extension("caller.c", links=[dispatcher], runpath=mkl.folder)
    llvm(venv, "other")
    assert alarms(venv.scan()) == ["error openmp-duplicate"]
