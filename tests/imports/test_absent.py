"""A package imports a module that is not installed."""

import pytest

from tests.support.building import alarms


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
