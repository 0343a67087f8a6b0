import json
import subprocess
import sys

import pytest

from tests.support.command import libaudit_command
from tests.support.tools import offline, system_library


def confirmed(venv, imports, *more):
    done = libaudit_command("scan", venv.path, "--import", imports, "--confirm", "--format", "json", *more)
    return done.returncode, [f for f in json.loads(done.stdout)["findings"] if f["severity"] != "note"]


def test_a_failing_import_and_its_remedy_are_confirmed_without_writing_to_the_target(contended):
    before = sorted(contended.path.rglob("*"))
    status, (finding,) = confirmed(contended, "old,new")
    assert (status, finding["confirmed"], finding["remedies"][0]["confirmed"]) == (1, True, True)
    assert sorted(contended.path.rglob("*")) == before


def test_an_error_that_does_not_happen_is_refuted_and_passes_the_gate(contended):
    rescue = f"import ctypes; ctypes.CDLL({str(contended.site / 'new/libshared.so.1')!r})"
    (contended.site / "rescue.pth").write_text(f"import os; exec(bytes.fromhex({rescue.encode().hex()!r}))\n")
    status, (finding,) = confirmed(contended, "old,new")
    assert (status, finding["severity"], finding["confirmed"]) == (0, "error", False)


@pytest.mark.parametrize("trouble", ["time.sleep(60)", "os._exit(0)", "os.abort()", "os.stat('/absent')"])
def test_a_run_that_never_comes_to_the_fault_refutes_nothing(contended, trouble):
    source = f"import os, time\neval({trouble!r})\nfrom ._core import call\n"
    (contended.site / "old/__init__.py").write_text(source)
    status, (finding,) = confirmed(contended, "old,new", "--confirm-timeout", "2")
    assert (status, finding["confirmed"]) == (1, None)


def test_two_openmp_runtimes_are_used_not_only_imported(two_openmp):
    assert two_openmp.run("import first, second").returncode == 0
    _, (finding,) = confirmed(two_openmp, "first,second")
    assert (finding["rule"], finding["confirmed"]) == ("openmp-duplicate", True)
    preload = next(remedy for remedy in finding["remedies"] if remedy["checked"])
    assert preload["confirmed"] is True


def test_two_mpis_are_called(venv):
    for name, library in [("openmpi", "libmpi.so.40"), ("mpich", "libmpich.so.12")]:
        links = [system_library(library, f"lib{name}-dev")]
        venv.package(f"on_{name}").extension("caller.c", links=links, defines=["CALLS=MPI_Finalize"])
    flags = ["--import=on_mpich,on_openmpi", "--confirm", "--format=json"]
    done = subprocess.run(
        offline(sys.executable, "-m", "libaudit", "scan", venv.path, *flags), capture_output=True
    )
    assert [f["confirmed"] for f in json.loads(done.stdout)["findings"] if f["rule"] == "mpi-mixed"] == [True]


def test_nothing_runs_for_another_machine(contended):
    status, (finding,) = confirmed(contended, "old,new", "--glibc", "2.39")
    assert (status, finding["confirmed"]) == (1, None)


def test_a_lookup_of_the_export_hook_confirms_nothing(contended):
    """Python 3.15 makes it for every module, and glibc logs it as an undefined symbol."""
    core = str(contended.site / "new/_core.abi3.so")
    source = f"import ctypes, os; hasattr(ctypes.CDLL({core!r}), 'PyModExport__core'); os._exit(0)"
    (contended.site / "old/__init__.py").write_text(
        f"exec(bytes.fromhex({source.encode().hex()!r}))\nfrom ._core import call\n"
    )
    status, (finding,) = confirmed(contended, "old,new")
    assert (status, finding["confirmed"]) == (1, None)
