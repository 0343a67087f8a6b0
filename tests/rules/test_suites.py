"""Packages that are built against, or bundle, a whole suite of libraries."""

import pytest

from tests.support.building import alarms, compile_library, only
from tests.support.runtimes import versioned


@pytest.mark.parametrize(
    ("symbol", "expected"),
    [("_ZN4shop4openEv", ["warning load-missing-symbol"]), ("_ZN4host4openEv", []), ("host_open", [])],
)
def test_a_plugin_built_for_another_release_of_its_framework(venv, symbol, expected):
    framework = venv.package("framework", "").library("libshop.so", "cxx_string.cpp", defines=["PROVIDER"])
    plugin = venv.package("addon", "").library(
        "libops.so",
        "caller.c",
        links=[framework],
        runpath="$ORIGIN/../framework",
        defines=[f"CALLS={symbol}"],
    )
    assert "undefined symbol" in venv.run(f"import ctypes; ctypes.CDLL('{plugin}')").stderr
    report = venv.scan()
    assert alarms(report) == expected
    if expected:
        assert "framework's libshop.so lacks" in only(report, "load-missing-symbol").message


@pytest.mark.parametrize(
    ("fitting", "expected"),
    [("shop-2.10/libops.so", []), ("shop-2.10/libother.so", ["warning load-missing-symbol"])],
)
def test_a_plugin_that_comes_in_a_build_for_each_release(venv, fitting, expected):
    framework = venv.package("framework", "").library("libshop.so", "cxx_string.cpp", defines=["PROVIDER"])
    addon = venv.package("addon", "")
    linked = {"links": [framework], "runpath": "$ORIGIN/../../framework"}
    old = addon.library("shop-2.9/libops.so", "caller.c", defines=["CALLS=_ZN4shop4goneEv"], **linked)
    new = addon.library(fitting, **linked)
    assert [venv.run(f"import ctypes; ctypes.CDLL('{path}')").returncode for path in (old, new)] == [1, 0]
    assert alarms(venv.scan()) == expected


def test_the_sibling_that_lost_its_name_is_the_one_blamed(venv, tmp_path):
    """Both libraries of the suite have one version name, and the need is filed under the wrong one."""
    script = versioned(tmp_path, SUITE="*")
    old, new = venv.package("old"), venv.package("new")
    old.extension(links=[old.library("libcore.so.1", flags=script)])
    core = new.library("libcore.so.1", defines=["NEWER"], flags=script)
    linked = compile_library(tmp_path / "libgui.so.1", "provider.c", defines=["NEWER"], flags=script)
    new.library("libgui.so.1", links=[core], runpath="$ORIGIN", flags=script)
    new.extension("caller.c", links=[linked], defines=["CALLS=newer_answer"])
    assert venv.run("import new, old").returncode == 0
    assert "undefined symbol: newer_answer" in venv.run("import old, new").stderr
    finding = only(venv.scan("old", "new"), "load-missing-symbol")
    assert finding.message.startswith("importing old, then new, fails")
    assert "old's libcore.so.1 lacks" in finding.message
    assert finding.remedies[0].checked


def test_the_headline_names_the_core_of_a_suite_that_fails_throughout(venv):
    suite = venv.package("suite", "")
    core = suite.library("libcore.so.1")
    radio = suite.library("libradio.so.1", links=[core], runpath="$ORIGIN")
    for name, links in (("Bluetooth", [radio, core]), ("Core", [core])):
        suite.extension("caller.c", name=name, links=links, defines=["CALLS=newer_answer"])
        assert "undefined symbol" in venv.run(f"import suite.{name}").stderr
    assert only(venv.scan(), "load-missing-symbol").message.startswith("importing suite.Core fails")


def test_two_bundles_of_a_suite_are_one_finding(venv):
    old, new = venv.package("old", ""), venv.package("new", "")
    for part in ("core", "gui"):
        old.extension(name=part, links=[old.library(f"lib{part}.so.1")])
        library = new.library(f"lib{part}.so.1", defines=["NEWER"])
        new.extension("caller.c", name=part, links=[library], defines=["CALLS=newer_answer"])
    assert "undefined symbol" in venv.run("import old.gui, new.gui").stderr
    assert only(venv.scan(), "load-missing-symbol").modules == ("new.core", "new.gui")


def test_a_crowd_that_contends_for_one_name_is_one_finding(venv):
    for name in ("old1", "old2"):
        package = venv.package(name)
        package.extension(links=[package.library("libshared.so.1")])
    for name in ("new1", "new2", "new3"):
        package = venv.package(name)
        library = package.library("libshared.so.1", defines=["NEWER"])
        package.extension("caller.c", links=[library], defines=["CALLS=newer_answer"])
    assert only(venv.scan(), "load-missing-symbol").modules == ("new1", "new2", "new3")


@pytest.mark.parametrize(("failing", "expected"), [(1, []), (8, ["error load-missing-library"])])
def test_a_shell_of_many_modules_is_of_use_while_most_of_them_load(venv, tmp_path, failing, expected):
    absent, suite = compile_library(tmp_path / "libsound.so.0", "provider.c"), venv.package("suite", "")
    sound, broken = suite.extension(name="Part00"), suite.extension(name="Part01", links=[absent])
    for number, model in enumerate([broken] * (failing - 1) + [sound] * (13 - failing), 2):
        suite.file(
            f"Part{number:02}.abi3.so",
            model.read_bytes().replace(model.name[:6].encode(), b"Part%02d" % number),
        )
    assert alarms(venv.scan()) == expected


@pytest.mark.parametrize("fault", ["library", "numpy"])
@pytest.mark.parametrize(
    ("folders", "working", "guarded", "is_error"),
    [("abc", 1, False, True), ("abc", 3, False, False), ("aab", 1, False, False), ("abc", 1, True, False)],
)
def test_a_package_whose_subpackages_mostly_fail_is_of_no_use(
    venv, tmp_path, fault, folders, working, guarded, is_error
):
    venv.package("numpy", "", "2.0.2").extension(name="_core/_multiarray_umath")
    gone = compile_library(tmp_path / "libgone.so.1", "provider.c")
    science = venv.package("science", "from . import _fine0\n")
    for number in range(working):
        science.extension(name=f"_fine{number}")
    for number, folder in enumerate(folders):
        statement, name = f"from . import _part{number}", f"{folder}/_part{number}"
        source = f"try:\n    {statement}\nexcept ImportError:\n    pass" if guarded else statement
        science.file(f"{folder}/__init__.py", source)
        if fault == "numpy":
            science.extension("numpy_user.c", name=name, defines=['CORE="numpy.core"'])
        else:
            science.extension("caller.c", name=name, links=[gone])
    errors = [finding for finding in venv.scan().findings if finding.severity == "error"]
    assert [finding.imports for finding in errors] == [("science.a",)] * is_error
    if fault == "library":
        assert not venv.run("import science").returncode
        assert bool(venv.run("import science.a").returncode) != guarded
