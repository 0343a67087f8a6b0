"""allocator-late, qt-duplicate and install-overwritten."""

import pytest

from tests.support.building import alarms, only
from tests.support.tools import system_library


def test_an_allocator_that_arrives_after_libstdcxx(venv):
    tcmalloc = system_library("libtcmalloc_minimal.so.4", "libtcmalloc-minimal4")
    venv.package("plain").extension("cxx_streams.cpp")
    venv.package("fast").extension(
        "cxx_growing.cpp", links=[tcmalloc], flags=["-O2", "-fno-sized-deallocation"]
    )
    program = "import plain, fast; fast.call()"
    assert "invalid pointer" in venv.run(program).stderr
    assert only(venv.scan(), "allocator-late").remedies[0].checked
    assert venv.run(program, LD_PRELOAD=tcmalloc).returncode == 0
    assert alarms(venv.scan("plain", "fast", env={"LD_PRELOAD": tcmalloc})) == []
    assert venv.run("import fast; fast.call()").returncode == 0
    assert alarms(venv.scan("fast")) == []


def test_an_allocator_that_a_start_up_hook_opens_is_late_too(venv):
    tcmalloc = system_library("libtcmalloc_minimal.so.4", "libtcmalloc-minimal4")
    venv.package("plain").extension("cxx_growing.cpp", flags=["-O2", "-fno-sized-deallocation"])
    assert venv.run("import plain; plain.call()").returncode == 0 and alarms(venv.scan("plain")) == []
    (venv.site / "_libaudit_tcmalloc.py").write_text(f"import ctypes\nctypes.CDLL({str(tcmalloc)!r})\n")
    (venv.site / "_libaudit_tcmalloc.pth").write_text("import _libaudit_tcmalloc\n")
    assert venv.run("import plain; plain.call()").returncode != 0
    assert alarms(venv.scan("plain")) == ["warning allocator-late"]


def with_qt(venv, name, release):
    package = venv.package(name)
    text = f'TEXT="Qt {release} (x86_64-little_endian-lp64 shared (dynamic) release build)"'
    package.extension(
        links=[package.library(f"libQtCore-{name}.so", "exports.c", defines=["FIRST=qVersion", text])]
    )
    return package


def test_a_bundled_qt_with_its_own_platform_plugin(venv):
    with_qt(venv, "binding", "5.15.2")
    vision = with_qt(venv, "vision", "5.15.0")
    assert only(venv.scan(), "qt-duplicate").severity == "note"
    vision.library("qt/plugins/platforms/libqxcb.so")
    assert alarms(venv.scan()) == ["warning qt-duplicate"]
    assert venv.scan("vision").findings == ()


@pytest.mark.parametrize(("value", "overwritten"), [(2, True), (1, False)])
def test_two_distributions_own_one_file(venv, value, overwritten):
    venv.package("vision-contrib", module="vision").extension("caller.c", "provider.c", defines=["VALUE=1"])
    venv.package("vision-plain", module="vision").extension(
        "caller.c", "provider.c", defines=[f"VALUE={value}"]
    )
    assert venv.run("import vision; print(vision.call())").stdout == f"{value}\n"
    report = venv.scan()
    assert alarms(report) == ["warning install-overwritten"] * overwritten
    assert all(
        f.message.startswith("vision-plain 1.0 has overwritten")
        for f in report.findings
        if f.severity != "note"
    )


def test_namespace_markers_and_stray_tests_are_no_overwrite(venv):
    venv.package("one", "__path__ = __import__('pkgutil').extend_path(__path__, __name__)\n", module="shared")
    venv.package("two", "# namespace\n", module="shared")
    venv.package("three", "x = 3\n", module="tests")
    venv.package("four", "x = 4\n", module="tests")
    assert alarms(venv.scan()) == []


def test_an_overwrite_that_breaks_an_import_is_undone(venv):
    library = venv.package("libnew", "").library("../app/libshared.so.1", defines=["NEWER"])
    venv.package("app", requires=["libnew"]).extension(
        "caller.c", links=[library], defines=["CALLS=newer_answer"]
    )
    venv.package("old", "").library("../app/libshared.so.1")
    assert "undefined symbol: newer_answer" in venv.run("import app").stderr
    report = venv.scan()
    findings = [f for f in report.findings if f.severity != "note"]
    assert [f.rule for f in findings] == ["load-missing-symbol", "install-overwritten"]
    assert all("uninstall old &&" in f.remedies[0].command for f in findings)


@pytest.mark.parametrize("last", ["frames", "engine"])
def test_a_package_that_replaces_a_module_of_its_requirement_is_never_to_be_removed(venv, last):
    for name in sorted(["engine", "frames"], key=last.__eq__):
        venv.package(name, f"name = '{name}'\n", requires=["engine"] * (name == "frames"), module="db")
    assert venv.run("import db; print(db.name)").stdout == f"{last}\n"
    finding = only(venv.scan(), "install-overwritten")
    assert finding.severity == ("note" if last == "frames" else "warning")
    commands = [remedy.command for remedy in finding.remedies]
    assert ["frames==1.0" in c and "uninstall" not in c for c in commands] == [True] * (last == "engine")
