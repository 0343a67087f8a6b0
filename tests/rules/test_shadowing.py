import pytest

from tests.support.building import alarms, compile_library, only

GLOBAL = "import ctypes, os\nctypes.CDLL(os.path.join(os.path.dirname(__file__), 'libeager.so'), {})\n"


def with_helper(venv, name, core):
    package = venv.package(name)
    handles = package.library(core, "handles.c")
    helper = package.library(
        "libhelper-0123abcd.so.1", "handles_user.c", defines=["HELPER"], links=[handles], runpath="$ORIGIN"
    )
    package.extension("handles_user.c", links=[helper, handles])


@pytest.mark.parametrize(
    ("second_core", "works"), [("libcore-22222222.so.1", False), ("libcore-11111111.so.1", True)]
)
def test_one_name_for_two_copies_with_different_dependencies(venv, second_core, works):
    with_helper(venv, "one", "libcore-11111111.so.1")
    with_helper(venv, "two", second_core)
    assert venv.run("import one, two; print(two.call())").stdout == f"{works:d}\n"
    assert alarms(venv.scan()) == ([] if works else ["warning load-shadowed"])
    assert alarms(venv.scan("two")) == []


@pytest.mark.parametrize(("kind", "shadowed"), [("runpath", True), ("rpath", False)])
def test_the_library_path_beats_a_runpath_but_not_an_rpath(venv, tmp_path, kind, shadowed):
    package = venv.package("app")
    package.extension("caller.c", links=[package.library("libown.so.1")], **{kind: "$ORIGIN"})
    other = compile_library(tmp_path / "other/libown.so.1", "provider.c", defines=["VALUE=7"])
    variables = {"LD_LIBRARY_PATH": str(other.parent)}
    assert venv.run("import app; print(app.call())", **variables).stdout == ("7\n" if shadowed else "1\n")
    report = venv.scan("app", env=variables)
    assert alarms(report) == ["warning load-shadowed"] * shadowed
    assert [r.command for f in report.findings for r in f.remedies if r.checked] == [
        "unset LD_LIBRARY_PATH"
    ] * shadowed


@pytest.mark.parametrize(("mode", "captured"), [("ctypes.RTLD_GLOBAL", True), ("ctypes.RTLD_LOCAL", False)])
def test_a_global_library_captures_another_packages_calls(venv, mode, captured):
    venv.package("eager", GLOBAL.format(mode)).library("libeager.so", defines=["VALUE=7", "answer=H5Fopen"])
    venv.package("victim").extension("caller.c", "provider.c", defines=["answer=H5Fopen"])
    assert venv.run("import eager, victim; print(victim.call())").stdout == ("7\n" if captured else "1\n")
    report = venv.scan()
    assert alarms(report) == ["warning symbol-interposed"] * captured
    if captured:
        finding = only(report, "symbol-interposed")
        assert "HDF5" in finding.message
        assert (finding.remedies[0].summary, finding.remedies[0].checked) == (
            "import victim before eager",
            True,
        )
