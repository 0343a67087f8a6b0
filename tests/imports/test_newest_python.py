"""Targets on Python 3.15, with its lazy imports (PEP 810). The real import says whether an error is due."""

import subprocess
import sys

import pytest

from libaudit.hosts.python.standard_library import STANDARD_MODULES, is_standard_name
from tests.support.building import Venv, alarms, compile_library
from tests.support.tools import other_pythons, python_of

LISTED = "__lazy_modules__ = ['broken']\n"
FAILING = {
    "another is listed": "__lazy_modules__ = ['json']\nimport broken",
    "listed, under try": LISTED + "try:\n    import broken\nfinally:\n    pass",
    "listed, in a handler": LISTED + "try:\n    raise KeyError\nexcept KeyError:\n    import broken",
    "listed, in a function": LISTED + "def load():\n    import broken\nload()",
    "listed, with a star": LISTED + "from broken import *",
    "listed and used": LISTED + "import broken\nCALL = broken.call",
    "used": "lazy import broken\nCALL = broken.call",
    "a name is used": "lazy from broken import call as run\nWAYS = [run]",
    "used by a function": "lazy import broken\ndef pick():\n    return broken.call\nCALL = pick()",
    "as a base": "lazy from broken import Base\nclass Mine(Base):\n    pass",
    "as a default": "lazy from broken import call\ndef run(way=call):\n    pass",
    "in a class": "lazy import broken\nclass Mine:\n    way = broken.call",
    "a submodule is used": "lazy import mixed.bad\nlazy import mixed.good\nBAD = mixed.bad",
    "its own submodule is used": "lazy from . import inner\nINNER = inner",
    "taken from another": "from mixed import call",
    "used from another": "import mixed\nCALL = mixed.call",
    "a base from another": "import mixed\nclass Mine(mixed.Base):\n    pass",
    "star of another": "from mixed import *",
    "guarded import of the standard library": """
try:
    import collections.abc, logging, typing, _types
except ImportError:
    pass
else:
    import broken""",
}
WORKING = {
    "listed": LISTED + "import broken",
    "a name from the listed": LISTED + "from broken import call",
    "unused": "lazy import broken\nlazy from broken import (\n    call,\n)",
    "unused, under if": "import sys\nif sys.platform == 'linux':\n    lazy import broken",
    "in an uncalled function": "lazy import broken\ndef pick():\n    return broken.call",
    "in annotations": "lazy from broken import Base\nx: Base\ndef f(a: Base): ...\nclass A:\n    b: Base",
    "used under try": "lazy import broken\ntry:\n    broken.call\nexcept ImportError:\n    pass",
    "another submodule is used": "lazy import mixed.bad\nlazy import mixed.good\nGOOD = mixed.good",
    "its own submodule": "lazy from . import inner",
    "another name is taken": "from mixed import good",
    "passed on lazily": "lazy from mixed import call",
    "rebound": "lazy import broken\nbroken = None\nWAYS = [broken]",
}


def app_in(venv, source):
    venv.package("app", source + "\n").file("inner.py", "import broken\n")
    mixed = venv.package("mixed", "lazy from broken import Base, call\nlazy from . import good\n")
    mixed.file("good.py", "")
    mixed.file("bad.py", "import broken\n")
    gone = compile_library(venv.path.parent / "libgone.so.1", "provider.c")
    venv.package("broken", "from ._core import call\nclass Base: ...\n").extension("caller.c", links=[gone])


@pytest.mark.parametrize("case", [*FAILING, *WORKING])
def test_a_lazy_import_fails_where_its_name_is_used(tmp_path, case):
    venv = Venv(tmp_path / "env", python_of("3.15"))
    app_in(venv, (FAILING | WORKING)[case])
    real, report = venv.run("import app"), venv.scan("app")
    assert ("libgone" in real.stderr, bool(real.returncode)) == (case in FAILING,) * 2, real.stderr
    assert ("error load-missing-library" in alarms(report)) == (case in FAILING)
    assert not report.gaps


@pytest.mark.parametrize(
    "line",
    [
        "def first[T: int](items: list[T]) -> T: ...",
        "type Pair[T] = tuple[T, T]",
        "try: pass\n    except KeyError, ValueError: pass",
        'text = f"{dict(a=1)["a"]}"',
        'text = t"in {__name__}"',
    ],
)
def test_syntax_that_the_running_python_may_not_have(tmp_path, line):
    venv = Venv(tmp_path / "env", python_of("3.15"))
    app_in(venv, f"if __name__:\n    {line}\n    import broken")
    assert "libgone" in venv.run("import app").stderr
    report = venv.scan("app")
    assert alarms(report) == ["error load-missing-library"] and not report.gaps


def test_the_list_means_nothing_to_an_earlier_python(venv):
    app_in(venv, WORKING["listed"])
    is_early = venv.site.parent.name < "python3.15"
    assert bool(venv.run("import app").returncode) == is_early
    assert ("error load-missing-library" in alarms(venv.scan("app"))) == is_early


@pytest.mark.parametrize("python", [sys.executable, *other_pythons()])
def test_the_names_of_the_standard_modules_are_those_of_the_target(python):
    program = "import sys; print(sys.version_info[1], *getattr(sys, 'stdlib_module_names', ()))"
    minor, *real = subprocess.check_output([python, "-c", program], text=True).split()
    if not real:
        pytest.skip("a Python before 3.10 does not list them")
    assert {name for name in STANDARD_MODULES if is_standard_name(name, (3, int(minor)))} == set(real)
