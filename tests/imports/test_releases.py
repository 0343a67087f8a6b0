"""Imports that rest on another package's release, checked with the real `packaging`."""

import shutil
from pathlib import Path

import packaging
import pytest

from tests.support.building import Venv, compile_library

PRELUDE = """
from importlib.metadata import version
from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.version import parse
from app.vendored.version import Version
"""


@pytest.fixture(scope="module")
def outcome(tmp_path_factory):
    folder = tmp_path_factory.mktemp("releases")
    venv = Venv(folder / "env")
    shutil.copytree(Path(packaging.__file__).parent, venv.site / "packaging")
    native = venv.package("native", version="2.5.0+cpu")
    native.extension(links=[compile_library(folder / "libgone.so.1", "provider.c")])
    package = venv.package("app", "")

    shutil.copytree(venv.site / "packaging", package.folder / "vendored")

    def of(test):
        package.file("__init__.py", f"{PRELUDE}if {test}:\n    import native\n")
        report = venv.scan("app")
        return "libgone.so.1" in venv.run("import app").stderr, report.fails(), bool(report.gaps)

    return of


@pytest.mark.parametrize(("wanted", "holds"), [(">=2.4,<3", True), (">=2.6", False)])
@pytest.mark.parametrize(
    "test",
    [
        "Requirement('native{}').specifier.contains(parse(version('native')).base_version)",
        "version(Requirement('native[more]').name) in SpecifierSet('{}')",
        "SpecifierSet('{}').contains('2.5rc1', prereleases=True)",
        "(wanted := Requirement('native{}')).specifier.contains('2.5') and not (wanted.extras or wanted.url)",
        "not SpecifierSet() and parse('2.5') in SpecifierSet('{}')",
    ],
)
def test_a_specifier_decides_an_import(outcome, test, wanted, holds):
    assert outcome(test.format(wanted)) == (holds, holds, False)


@pytest.mark.parametrize(("least", "holds"), [("2.4", True), ("2.10", False)])
def test_so_does_a_vendored_copy_of_packaging(outcome, least, holds):
    test = f"Version(Version(version('native')).base_version) >= Version('{least}')"
    assert outcome(test) == (holds, holds, False)


def test_a_pre_release_decides_nothing(outcome):
    assert outcome("'2.5rc1' in SpecifierSet('>=2')")[1:] == (False, True)


@pytest.mark.parametrize("made", ["Numbered('2.13.0+cpu')", "os.popen('printf 2.13.0+cpu').read()"])
@pytest.mark.parametrize(
    ("test", "verdict"),
    [
        ("release.split('.')[1] == '13' and 'cpu' in release", (True, False)),
        ("release >= '2.0'", (True, False)),
        ("release >= '3'", (False, False)),
        ("release < '2.9'", (False, True)),
    ],
)
def test_a_version_of_a_class_of_its_own_decides_what_text_and_numbers_agree_on(
    venv, tmp_path, made, test, verdict
):
    numbered = "class Numbered(str):\n    def __lt__(self, other):\n        return False\n"
    venv.package("tensors", f"import os\n{numbered}__version__ = {made}\n", version="2.13.0+cpu")
    package = venv.package(
        "app", f"from tensors import __version__ as release\nif {test}:\n    import app._core\n"
    )
    package.extension(links=[compile_library(tmp_path / "libgone.so.1", "provider.c")])
    report = venv.scan("app")
    assert (report.fails(), bool(report.gaps)) == verdict
    assert report.gaps or bool(venv.run("import app").returncode) == report.fails()
