"""A package imports a module or a name that is not there."""

import pytest

from tests.support.building import alarms, compile_library


def reasons(report):
    return [(gap.kind, gap.distribution, gap.reason) for gap in report.gaps]


@pytest.mark.parametrize(
    ("source", "fails"),
    [
        ("import absent\nimport another\n", True),
        ("from absent.part import name\n", True),
        ("try:\n    import absent\nexcept ModuleNotFoundError:\n    pass\n", False),
        ("import random\nif random.random() > 1:\n    import absent\n", False),
        ("def later():\n    import absent\n", False),
        ("import sys, types\nsys.modules['absent'] = types.ModuleType('absent')\nimport absent\n", False),
    ],
)
def test_it_is_a_gap_where_the_import_surely_stops(venv, source, fails):
    package = venv.package("app", "from . import _core, part\n")
    package.extension()
    package.file("part.py", source)
    assert ("No module named 'absent'" in venv.run("import app").stderr) == fails
    for report in (venv.scan(), venv.scan("app")):
        assert reasons(report) == [("package", "app", "it imports absent, which is not installed")] * fails
        assert alarms(report) == []


def test_an_importer_that_expects_the_failure_has_no_gap(venv):
    venv.package("extra", "import absent\n").extension()
    venv.package("app", "try:\n    import extra\nexcept ImportError:\n    pass\n")
    assert venv.run("import app").returncode == 0
    assert reasons(venv.scan("app")) == []


def test_a_further_module_counts_only_when_it_is_named(venv):
    package = venv.package("app")
    package.extension()
    package.file("../app_adapter/__init__.py", "import absent\n")
    assert (len(venv.scan().gaps), len(venv.scan("app_adapter").gaps)) == (0, 1)


def test_a_build_script_beside_a_bare_extension_is_no_main_module(venv):
    package = venv.package("app-python", "", module="tests")
    package.extension(name="../native")
    package.file("../_build.py", "import absent\n")
    assert venv.run("import native").returncode == 0
    assert reasons(venv.scan()) == []


SWALLOWS = """
class Optional:
    def __enter__(self):
        return self

    def __exit__(self, kind, error, trace):
        return isinstance(error, ImportError)
"""


@pytest.mark.parametrize("statement", ["import absent", "from base import gone", "import base.gone"])
@pytest.mark.parametrize(
    ("manager", "fails"),
    [
        ("Optional()", False),
        ("random.choice([Optional])()", False),
        ("contextlib.suppress(ImportError)", False),
        ("warnings.catch_warnings()", True),
    ],
)
def test_a_context_manager_may_make_the_import_optional(venv, statement, manager, fails):
    venv.package("base", "")
    venv.package(
        "app", f"import contextlib, random, warnings\n{SWALLOWS}\nwith {manager}:\n    {statement}\n"
    )
    assert venv.run("import app").returncode == fails
    assert len(venv.scan("app").gaps) == fails


LACKS_IT = [("package", "app", "it imports base.wanted, which base 2.0 does not have")]
HOOK = "def __getattr__(name):\n    if name in NAMES:\n        return 1\n    raise AttributeError(name)\n"


@pytest.mark.parametrize(
    ("source", "part", "fails"),
    [
        ("other = 1\n", "", True),
        ("wanted = 1\n", "", False),
        ("def other(wanted):\n    return locals()\n", "", True),
        ('import os\n"""wanted"""\nother = hasattr(os, "wanted")  # wanted\n', "", True),
        ("def other():\n    global wanted\n    wanted = 1\nlist(map(lambda f: f(), [other]))\n", "", False),
        ("import random\nif random.random() < 2:\n    wanted = 1\n", "", False),
        ("globals().update({'wan' + 'ted': 1})\n", "", False),
        ("for name in ['wanted']:\n    locals()[name] = 1\n", "", False),
        ("import sys\nsetattr(sys.modules[__name__], 'wanted'.lower(), 1)\n", "", False),
        ("from .part import *\n", "other = 1\n", True),
        ("from .part import *\n", "wanted = 1\n", False),
        ("from .part import *\n", "__all__ = ['other']\nglobals()['other'] = 1\n", True),
        ("from .part import *\n", "__all__ = []\n__all__ += ['wanted']\nglobals().update(wanted=1)\n", False),
        ("from .part import *\n", "from third import wanted\n__all__ = []\n", True),
        ("from .part import *\n", "from third import wanted\n", False),
        (f"NAMES = ['other']\n{HOOK}", "", True),
        (f"NAMES = ['other']\ndef names(of):\n    return of.__dict__\n{HOOK}", "", True),
        (f"NAMES = ['wanted']\n{HOOK}", "", False),
        (f"import random\nNAMES = random.sample(['wanted'], 1)\n{HOOK}", "", False),
    ],
)
def test_a_name_that_another_distribution_lacks(venv, source, part, fails):
    venv.package("base", source, version="2.0").file("part.py", part)
    venv.package("third", "def wanted():\n    pass\n")
    venv.package("app", "from base import wanted\nfrom . import _core\n").extension()
    done = venv.run("import app")
    assert (done.returncode, "cannot import name 'wanted'" in done.stderr) == (fails, fails)
    for report in (venv.scan(), venv.scan("app")):
        assert (reasons(report), alarms(report)) == (LACKS_IT * fails, [])


@pytest.mark.parametrize(
    "statement", ["import base.wanted", "from base.wanted.inner import name", "from base import wanted"]
)
@pytest.mark.parametrize("fails", [True, False])
def test_a_module_that_another_distribution_lacks(venv, statement, fails):
    base = venv.package("base", "", version="2.0")
    base.file(f"{'other' if fails else 'wanted'}/inner.py", "name = 1\n")
    venv.package("app", f"{statement}\n")
    assert venv.run("import app").returncode == fails
    assert reasons(venv.scan("app")) == LACKS_IT * fails


@pytest.mark.parametrize(("name", "fails"), [("call", False), ("added_later", True)])
def test_a_name_that_a_compiled_module_lacks(venv, name, fails):
    venv.package("base", "", version="2.0").extension()
    venv.package("app", f"from base._core import {name}\n")
    assert venv.run("import app").returncode == fails
    reason = f"it imports base._core.{name}, which base 2.0 does not have"
    assert reasons(venv.scan("app")) == [("package", "app", reason)] * fails


def test_a_name_may_come_from_a_library_of_the_compiled_module(venv):
    base = venv.package("base", "")
    library = compile_library(base.folder / "libbase.so", "extension.c", defines=["MODULE=_core"])
    stub = base.library("_core.abi3.so", links=[library], runpath="$ORIGIN")
    assert b"call\0" not in stub.read_bytes()
    venv.package("app", "from base._core import call\n")
    assert venv.run("import app").returncode == 0
    assert reasons(venv.scan("app")) == []


@pytest.mark.parametrize(
    "source",
    [
        "try:\n    from base import wanted\nexcept ImportError:\n    pass\n",
        "import base\nbase.wanted = 1\nfrom base import wanted\n",
        "import random\nif random.random() > 1:\n    from base import wanted\n",
    ],
)
def test_an_importer_may_do_without_the_name_or_supply_it(venv, source):
    venv.package("base", "")
    venv.package("app", source)
    assert venv.run("import app").returncode == 0
    assert reasons(venv.scan("app")) == []
