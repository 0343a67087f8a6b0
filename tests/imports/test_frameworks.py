"""Libraries that a framework's compiled code opens, and the settings that choose its back end."""

import pytest

from libaudit.hosts.python.evaluator import toplevel
from tests.support.building import alarms, compile_library

TENSORFLOW, TVM = (
    ("TF_LoadLibrary", "RTLD_NOW", "Exception"),
    ("ModuleLoadFromFile", "RTLD_LAZY", "RuntimeError"),
)
BESIDE = "import os, sys\ndef get_path_to_datafile(name):\n"
BESIDE += "    return os.path.join(os.path.dirname(eval('sys._getframe(2)').f_code.co_filename), name)\n"
LOAD = "engine.load_op_library(resource_loader.get_path_to_datafile('libops.so'))"


def install(venv, framework, handler=None):
    function, mode, base = framework
    venv.package("errors", f"class Refused({base}):\n    pass\n")
    venv.package("tensorflow", "").file("python/platform/resource_loader.py", BESIDE)
    source = f"from . import calls\ndef load_op_library(path):\n    return calls.{function}(path)\n"
    engine = venv.package("engine", source)
    engine.file("calls.py", "from ._engine import *\n")
    defines = ["MODULE=_made", f'FUNCTION="{function}"', f"MODE={mode}"]
    engine.library("_engine.abi3.so", "framework_opener.c", "extension.c", defines=defines, soname=None)
    call = f"try:\n    {LOAD}\nexcept {handler}:\n    pass\n" if handler else f"{LOAD}\n"
    return venv.package(
        "app", f"import engine, errors\nfrom tensorflow.python.platform import resource_loader\n{call}"
    )


@pytest.mark.parametrize("imports", [(), ("app",)])
@pytest.mark.parametrize(
    ("framework", "fault", "handler", "fails"),
    [
        (TENSORFLOW, None, None, False),
        (TENSORFLOW, "function", None, True),
        (TENSORFLOW, "function", "(ImportError, OSError)", True),
        (TENSORFLOW, "function", "errors.Refused", False),
        (TENSORFLOW, "function", "Exception", False),
        (TVM, "function", None, False),
        (TVM, "library", "OSError", True),
        (TVM, "library", "RuntimeError", False),
    ],
)
def test_a_library_of_operators(venv, tmp_path, framework, fault, handler, fails, imports):
    links = [compile_library(tmp_path / "libgone.so", "provider.c")] if fault == "library" else []
    sources = ["caller.c"] if fault else ["provider.c"]
    install(venv, framework, handler).library("libops.so", *sources, links=links)
    assert bool(venv.run("import app").returncode) == fails

    report = venv.scan(*imports)

    assert any(alarm.startswith("error") for alarm in alarms(report)) == fails
    assert not report.gaps


@pytest.mark.parametrize("chosen", ["_core", "_broken"])
def test_a_setting_is_read_however_often_a_skimmed_package_asks(venv, tmp_path, monkeypatch, chosen):
    monkeypatch.setattr(toplevel, "_STEPS_IN_FULL", -1)
    source = f"CHOSEN = '{chosen}'\ndef backend():\n    'Its name.'\n    return CHOSEN\n"
    source += "if backend() == '_core':\n    from . import _core\n" * 5
    venv.package("app", f"{source}if backend() == '_broken':\n    import other\n").extension()
    venv.package("other").extension(links=[compile_library(tmp_path / "libgone.so", "provider.c")])

    report = venv.scan("app")

    assert report.fails() == bool(venv.run("import app").returncode) == (chosen == "_broken")
    assert not report.gaps


ENDLESS = (
    "def work():\n    import os\n    for a in range(400):\n        for b in range(400):\n            c = a\n"
)


@pytest.mark.parametrize("is_broken", [True, False])
def test_a_long_self_test_leaves_its_block_the_steps_for_what_follows(venv, tmp_path, is_broken):
    block = "if __name__:\n    from .maths import fit\n    fit()\n    from . import _core\n"
    package = venv.package("app", block)
    package.file("maths.py", f"{ENDLESS}def fit():\n    work()\n")
    package.extension(links=[compile_library(tmp_path / "libgone.so", "provider.c")] * is_broken)
    report = venv.scan("app")
    assert report.fails() == bool(venv.run("import app").returncode) == is_broken and not report.gaps


@pytest.mark.parametrize(("worker", "is_gap"), [("other", False), ("app.own", True)])
def test_a_failed_load_has_no_other_package_followed_further(venv, tmp_path, worker, is_gap):
    guarded = "try:\n    from . import _core\nexcept ImportError:\n    pass\n"
    package = venv.package("app", f"{guarded}import {worker} as worker\nworker.work()\n")
    package.extension(links=[compile_library(tmp_path / "libgone.so", "provider.c")])
    package.file("own.py", ENDLESS)
    venv.package("other", ENDLESS)
    assert venv.run("import app").returncode == 0
    assert ["too many steps" in gap.reason for gap in venv.scan("app").gaps] == [True] * is_gap


def test_a_question_to_the_gpu_leaves_steps_for_the_load(venv):
    venv.package("torch", "from . import cuda\n").file("cuda.py", ENDLESS.replace("work", "current_device"))
    venv.package(
        "app", "import ctypes, torch\nctypes.CDLL('libabsent.so.1', torch.cuda.current_device() or 0)\n"
    )
    assert "libabsent.so.1" in venv.run("import app").stderr
    assert alarms(venv.scan("app")) == ["error load-missing-library"]


@pytest.mark.parametrize("opens", [False, True])
def test_a_module_that_opens_libraries_follows_a_large_package_only_where_that_does_too(venv, opens):
    last = "inner.load()" if opens else "None"
    busy = "".join(f"import os; [os.getpid() for _ in range(900)]; x = {n}\n" for n in range(3))
    work = f"def work():\n    import os\n    [m for n in range({30 if opens else 400}) for m in range(400)]\n"
    large = venv.package("large", f"from . import inner\n{busy}{work}    return {last}\n")
    large.file("inner.py", "import ctypes\ndef load():\n    return ctypes.CDLL('libabsent.so.1')\n")
    venv.package("app", "import ctypes, large\nlarge.work()\nctypes.CDLL('libm.so.6')\n")
    assert venv.run("import app").returncode == opens
    report = venv.scan("app")
    assert (alarms(report), report.gaps) == (["error load-missing-library"] * opens, ())


REGISTERS = """
import ctypes, os, torch.library
try:
    ctypes.CDLL(os.path.dirname(__file__) + "/libops.so")
    torch.library.known.add("vision::nms")
except OSError:
    pass

@torch.library.register_fake("vision::nms")
def fake():
    pass
"""
LOOKS_UP = "known = set()\ndef register_fake(name):\n    known.remove(name)\n    return id\n"


@pytest.mark.parametrize(
    ("text", "loads", "fails"),
    [
        ("vision::nms(Tensor boxes)", False, True),
        (r"vision\0nms(Tensor boxes)", False, True),
        (r"vision\0nms(Tensor boxes)", True, False),
        (r"audio\0nms(Tensor boxes)", False, False),
    ],
)
def test_an_operator_is_absent_when_the_library_with_its_schema_does_not_load(
    venv, tmp_path, text, loads, fails
):
    venv.package("torch", "").file(
        "library.py", LOOKS_UP.replace("set()", "set()" if fails else "{'vision::nms'}")
    )
    links = [] if loads else [compile_library(tmp_path / "libgone.so", "provider.c")]
    defines = ["FIRST=first", f'TEXT="{text}"']
    venv.package("vision", REGISTERS).library("libops.so", "exports.c", defines=defines, links=links)
    assert bool(venv.run("import vision").returncode) == fails
    assert venv.scan().fails() == venv.scan("vision").fails() == fails


@pytest.mark.parametrize("loads", [True, False])
def test_a_skimmed_package_is_followed_where_it_has_a_framework_open_a_library(
    venv, tmp_path, monkeypatch, loads
):
    monkeypatch.setattr(toplevel, "_STEPS_IN_FULL", -1)
    source = "import ctypes\nclass Ops:\n    def load_library(self, path):\n        ctypes.CDLL(path)\n"
    venv.package("engine", f"{source}ops = Ops()\n")
    source = "import engine, os\nNAMES = ['libops.so']\nfor name in NAMES:\n"
    app = venv.package(
        "app", f"{source}    engine.ops.load_library(os.path.dirname(__file__) + '/' + name)\n"
    )
    app.library("libops.so", links=[] if loads else [compile_library(tmp_path / "libgone.so", "provider.c")])
    assert bool(venv.run("import app").returncode) == venv.scan("app").fails() == (not loads)


def test_the_places_of_a_library_that_has_opened_are_not_blamed(venv):
    source = """
import ctypes, os
here = os.path.dirname(__file__)
def places():
    return [p for p in (f"{here}/build/libcore.so", f"{here}/libcore.so") if os.path.exists(p)]
ctypes.CDLL(places()[0])
ops = os.path.join(os.path.dirname(places()[0]), "libops_2.so")
if not os.path.exists(ops):
    raise FileNotFoundError("no operators")
"""
    venv.package("app", source).library("libcore.so")
    assert "no operators" in venv.run("import app").stderr
    (finding,) = venv.scan("app").findings
    assert "libops_2.so is not found" in finding.message
