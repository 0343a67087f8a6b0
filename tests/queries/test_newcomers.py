"""What `explain` says of runtimes and words, and the names that examples use."""

import pytest

import libaudit
from libaudit.loader.records import Via
from libaudit.queries.glossary import definition_of
from tests.support.building import only
from tests.support.command import libaudit_command
from tests.support.reports import valid_report
from tests.support.runtimes import libgomp, libomp, openmp_package
from tests.support.tools import system_library

GLOBAL = "import ctypes, os\nctypes.CDLL(os.path.dirname(__file__) + '/libmkl_rt.so', ctypes.RTLD_GLOBAL)\n"


def uses(what, venv, *imports):
    return [(use.package, use.runtime) for use in libaudit.explain(what, venv.path, imports=imports).uses]


def test_blas_is_the_one_that_the_calls_reach(venv):
    def blas(package, name, mark, value):
        return package.library(
            name, defines=["answer=dgemm_", "NEWER", f"newer_answer={mark}", f"VALUE={value}"]
        )

    arrays = venv.package("arrays")
    own = blas(arrays, "libopenblas.so", "openblas_get_config", 1)
    arrays.extension("caller.c", links=[own], defines=["CALLS=dgemm_"])
    blas(venv.package("eager", GLOBAL), "libmkl_rt.so", "MKL_Get_Version", 2)
    venv.package("plain").extension("provider.c")

    assert [
        venv.run(f"import {names}; print(arrays.call())").stdout for names in ("arrays", "eager, arrays")
    ] == ["1\n", "2\n"]
    assert uses("blas", venv) == [("arrays", "OpenBLAS")]
    assert uses("BLAS", venv, "eager", "arrays") == [("arrays", "MKL")]
    document = valid_report(libaudit_command("explain", "blas", venv.path, "--format=json").stdout)
    assert (document["uses"][0]["library"]["path"], document["findings"][0]["rule"]) == (
        str(own),
        "symbol-interposed",
    )


def test_openmp_and_mpi_by_package(venv):
    assert uses("mpi", venv) == []
    openmp_package(venv, "first", libgomp(), "libgomp-0123abcd.so.1")
    openmp_package(venv, "second", libomp(), "libomp-0123abcd.so.5", compiler="clang")
    mpich = system_library("libmpich.so.12", "libmpich-dev")
    venv.package("solver").extension("caller.c", links=[mpich], defines=["CALLS=MPI_Finalize"])
    assert uses("openmp", venv) == [("first", "GNU OpenMP"), ("second", "LLVM OpenMP")]
    assert [(package, runtime.split()[0]) for package, runtime in uses("mpi", venv)] == [("solver", "MPICH")]


def test_a_word_needs_no_environment(tmp_path):
    done = libaudit_command("explain", "RPATH", tmp_path / "nothing")
    assert (done.returncode, "comes before LD_LIBRARY_PATH" in " ".join(done.stdout.split())) == (0, True)


def test_a_module_comes_before_a_word_of_its_name(venv):
    assert (
        libaudit.explain("soname", venv.path).kind == libaudit.explain("static-tls", venv.path).kind == "word"
    )
    venv.package("soname").extension("provider.c")
    assert libaudit.explain("soname", venv.path).kind == "module"


@pytest.mark.parametrize(
    "via", [Via.RPATH, Via.RUNPATH, Via.LD_SO_CACHE, Via.PRELOAD, Via.LC_RPATH, Via.DELAYED]
)
def test_the_words_of_a_tree_are_explained(via):
    assert definition_of(via.value)


def test_the_tree_leaves_glibc_out_unless_asked(venv):
    app = venv.package("app")
    app.extension("caller.c", links=[app.library("libown.so.1")])
    folded, whole = (libaudit_command("explain", "app", venv.path, *flag).stdout for flag in ([], ["--all"]))
    assert ("libown.so.1" in folded, "libc.so.6" in folded, "--all" in folded) == (True, False, True)
    assert ("libc.so.6" in whole, "--all" in whole) == (True, False)


@pytest.mark.parametrize("user", ["_loss/__init__.py", "models/_boosting.py"])
def test_examples_name_the_module_that_a_person_would_import(venv, user):
    learn = venv.package("learn")
    learn.extension("provider.c")
    own = learn.library("_loss/libown.so.1")
    learn.extension("caller.c", name="_loss/_loss", links=[own], defines=["CALLS=newer_answer"])
    learn.file("_loss/__init__.py", "")
    learn.file("models/__init__.py", "from . import _boosting\n")
    learn.file("models/_boosting.py", "")
    learn.file(user, "from learn._loss import _loss\n")
    name = "learn.models" if user.startswith("models") else "learn._loss._loss"

    finding = only(venv.scan(), "load-missing-symbol")

    assert (finding.imports, finding.chains[0][0]) == ((name,), name)
    assert finding.symptom in venv.run(f"import {name}").stderr
    assert libaudit.explain("libown.so.1", venv.path).matches[0].chains[0][0] == name
