"""Standard libraries that differ from the one that runs libaudit."""

import pytest

import libaudit
from tests.fixing.shelf import SlimVenv, copy_python
from tests.support.building import alarms, compile_library

FALLING_BACK = "try:\n    import newer.abc\nexcept ImportError:\n    from . import _core\n"
REGISTERING = "import sys as _sys, _collections_abc\n_sys.modules['newer.abc'] = _collections_abc\n"


@pytest.fixture
def with_package(tmp_path):
    """A venv whose standard library has a further package, and whose `app` fails if that does not import."""
    venv = SlimVenv(tmp_path / "venv", copy_python(tmp_path / "base"))
    venv.package("app", FALLING_BACK).extension(
        links=[compile_library(tmp_path / "libgone.so", "provider.c")]
    )
    (library,) = tmp_path.glob("base/lib/python3*")

    def add(**modules):
        (library / "newer").mkdir()
        for name, source in modules.items():
            (library / f"newer/{name}.py").write_text(source)
        return venv

    return add


@pytest.mark.parametrize("source", [REGISTERING, ""])
def test_a_submodule_that_its_package_registers_needs_no_file(with_package, tmp_path, source):
    """As `collections.abc` from Python 3.13."""
    venv, script = with_package(__init__=source), tmp_path / "serve.py"
    script.write_text("import newer.abc\n")
    assert venv.run("import app").returncode == (not source)
    assert alarms(venv.scan("app")) == ["error load-missing-library"] * (not source)
    assert alarms(libaudit.scan([venv.path, script])) == ["error import-missing"] * (not source)
    assert not source or not venv.scan("newer.abc").fails()


@pytest.mark.parametrize(
    ("source", "fails"),
    [
        ("import _built_in_later\n", False),
        ("try:\n    import _of_windows\nexcept ImportError:\n    raise\n", True),
        ("import of_windows\n", True),
    ],
)
def test_a_private_module_that_standard_code_counts_on_is_built_in(with_package, source, fails):
    venv = with_package(__init__="", abc=source)
    real = venv.run("import sys; sys.modules['_built_in_later'] = sys; import app")
    assert venv.scan("app").fails() == bool(real.returncode) == fails
