"""One release laid over another, as `pip install --ignore-installed` and conda do it."""

import pytest

from tests.support.building import alarms, compile_library, only


@pytest.mark.parametrize(("old", "new"), [("1.0", "2.0"), ("2.0", "1.0")])
def test_the_release_on_disk_is_the_one_that_counts_and_stays(venv, tmp_path, old, new):
    gone = compile_library(tmp_path / "libgone.so", "provider.c")
    stale = venv.package("base", f"version = __version__ = '{old}'\n", version=old)
    stale.extension(name="dropped", links=[gone])
    venv.package("base", f"version = __version__ = '{new}'\n", version=new).extension()
    check = f"import base\nif base.__version__ != '{new}':\n    raise ImportError\n"
    venv.package("app", check, requires=[f"base=={new}"])
    assert venv.run("import app").returncode == 0
    report = venv.scan()
    assert alarms(report) == ["warning install-overwritten"]
    assert only(report, "install-overwritten").remedies[0].command.endswith(f"base=={new}")


def test_a_requirement_is_not_met_by_the_release_that_was_overwritten(venv):
    for version in ("2.0", "1.0"):
        venv.package("base", f"version = __version__ = '{version}'\n", version=version).extension()
    check = "import base\nif base.__version__ < '2':\n    raise ImportError\n"
    venv.package("app", check, requires=["base>=2"])
    assert venv.run("import app").returncode == 1
    assert "but base 1.0 is installed" in only(venv.scan("app"), "install-inconsistent").message


def test_a_left_over_extension_that_hides_a_module_is_still_loaded(venv, tmp_path):
    gone = compile_library(tmp_path / "libgone.so", "provider.c")
    venv.package("base", "old = True\nimport base._core\n").extension(links=[gone])
    venv.package("base", "import base._core\n", version="2.0").file("_core.py", "")
    assert "libgone.so" in venv.run("import base").stderr
    assert alarms(venv.scan()) == ["error load-missing-library", "warning install-overwritten"]


@pytest.mark.parametrize(
    ("releases", "fixture", "expected"),
    [
        (["2.2.6", "1.26.4"], "numpy_user.c", []),
        (["2.2.6", "1.26.4"], "numpy_types.c", []),
        (["1.26.4", "2.2.6"], "numpy_user.c", ["warning numpy-abi"]),  # the old core gives it a table
        (["1.26.4", "2.2.6"], "numpy_types.c", ["error numpy-abi"]),
    ],
)
def test_the_core_of_another_numpy_is_left_over(venv, releases, fixture, expected):
    for version in releases:
        numpy = venv.package("numpy", f"version = __version__ = '{version}'\n", version)
        numpy.extension(name=f"{'_core' if version >= '2' else 'core'}/_multiarray_umath")
    venv.package("app").extension(fixture, defines=['CORE="numpy.core"'])
    assert set(alarms(venv.scan())) == {*expected, "warning install-overwritten"}
