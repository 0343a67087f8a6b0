import shutil

import pytest

from tests.support.building import alarms, compile_library, only
from tests.support.runtimes import versioned

GUARDED = "try:\n    from . import _core\nexcept ImportError:\n    pass\n"


def with_its_library(venv, **options):
    package = venv.package("app", **options)
    library = package.library("libgone.so.1")
    package.extension("caller.c", links=[library])
    return library


def test_a_library_that_is_there_is_quiet(venv):
    with_its_library(venv)
    assert venv.run("import app").returncode == 0
    assert [f for f in venv.scan().findings if "app" in f.imports] == []


def test_a_missing_library_is_an_error_in_the_loaders_words(venv):
    with_its_library(venv).unlink()
    finding = only(venv.scan("app"), "load-missing-library")
    assert finding.severity == "error"
    assert finding.symptom in venv.run("import app").stderr
    assert finding.chains == (("app", "app/_core.abi3.so"),)


@pytest.mark.parametrize("source", ["", GUARDED, "def later():\n    from . import _core\n"])
def test_a_library_absent_for_an_optional_module_is_a_note(venv, source):
    with_its_library(venv, source=source).unlink()
    assert venv.run("import app").returncode == 0
    report = venv.scan()
    assert alarms(report) == []
    assert any("libgone.so.1" in finding.message for finding in report.findings)
    assert alarms(venv.scan("app._core")) == ["error load-missing-library"]


def test_forty_modules_that_miss_one_library_are_one_finding(venv, tmp_path):
    library = compile_library(tmp_path / "libgone.so.1", "provider.c")
    module = venv.package("p0").extension("caller.c", links=[library])
    for number in range(1, 40):
        venv.package(f"p{number}").file(module.name, module.read_bytes())
    (finding,) = [finding for finding in venv.scan().findings if finding.severity == "error"]
    assert len(finding.modules) == 40


def test_a_copy_off_the_search_path_gives_a_checked_remedy(venv):
    library = with_its_library(venv)
    hidden = library.parent / "hidden"
    hidden.mkdir()
    shutil.move(library, hidden)
    remedy = only(venv.scan("app"), "load-missing-library").remedies[0]
    assert (remedy.command, remedy.checked) == (f"export LD_LIBRARY_PATH={hidden}", True)
    assert venv.run("import app", LD_LIBRARY_PATH=str(hidden)).returncode == 0


def test_a_linker_script_in_place_of_a_library_fails_the_load(venv):
    with_its_library(venv).write_text("INPUT(libother.so.1)" + " " * 64)
    assert "invalid ELF header" in venv.run("import app").stderr
    assert "linker script" in only(venv.scan("app"), "load-missing-library").message


@pytest.mark.parametrize(("installed", "expected"), [("V_1", ["error load-missing-version"]), ("V_2", [])])
def test_a_missing_version(venv, tmp_path, installed, expected):
    package = venv.package("app")
    built_against = compile_library(
        tmp_path / "libv.so.1", "provider.c", flags=versioned(tmp_path, V_2="answer")
    )
    package.extension("caller.c", links=[built_against])
    package.library("libv.so.1", flags=versioned(tmp_path, **{installed: "answer"}))
    assert ("version `V_2' not found" in venv.run("import app").stderr) == bool(expected)
    assert alarms(venv.scan()) == expected


@pytest.mark.parametrize("is_replaced", [False, True])
def test_reinstalling_is_advised_only_where_a_file_is_not_the_one_installed(venv, tmp_path, is_replaced):
    package = venv.package("app")
    new, old = (
        compile_library(
            tmp_path / node / "libv.so.1", "provider.c", flags=versioned(tmp_path, **{node: "answer"})
        )
        for node in ("V_2", "V_1")
    )
    package.extension("caller.c", links=[new])
    shutil.copy(old, package.file("libv.so.1", (new if is_replaced else old).read_bytes()))
    (remedy,) = only(venv.scan(), "load-missing-version").remedies
    assert remedy.summary.startswith("reinstall app" if is_replaced else "install another release of app")


def test_a_driver_is_not_taken_for_a_package(venv, tmp_path):
    venv.package("app").extension(links=[compile_library(tmp_path / "libnvidia-absent.so.1", "provider.c")])
    assert "GPU's driver" in only(venv.scan("app"), "load-missing-library").remedies[-1].summary


def test_an_older_glibc_can_be_asked_about(venv):
    venv.package("app").extension("caller.c", defines=["CALLS=gettid"])  # new in 2.30
    findings = venv.scan("app", glibc="2.28").findings
    assert any(
        "app needs GLIBC_2.30" in finding.message and finding.severity == "error" for finding in findings
    )
    assert not any("app" in finding.modules for finding in venv.scan("app", glibc="2.30").findings)


def test_a_missing_symbol_is_demangled(venv):
    venv.package("app").extension("caller.c", defines=["CALLS=_ZN4shop4openEv"])
    assert "undefined symbol: _ZN4shop4openEv" in venv.run("import app").stderr
    assert "shop::open()" in only(venv.scan("app"), "load-missing-symbol").message


@pytest.mark.parametrize(("symbol", "works"), [("PyErr_Occurred", True), ("PyFuture_Function", False)])
def test_the_python_api_resolves_against_the_interpreter(venv, symbol, works):
    venv.package("app").extension("caller.c", defines=[f"CALLS={symbol}"])
    assert (venv.run("import app").returncode == 0) == works
    assert alarms(venv.scan()) == ([] if works else ["error load-missing-symbol"])


def test_a_plugin_may_take_its_symbols_from_its_host(venv):
    package = venv.package("app")
    package.extension()
    package.library("plugins/libplugin.so", "caller.c")
    assert alarms(venv.scan()) == []


def test_a_bare_extension_loads_after_what_it_requires(venv):
    base = venv.package("base")
    library = base.library("libbase.so")
    base.extension("caller.c", links=[library])
    addon = venv.package("addon", requires=["base"], module="addon_files")
    (addon.folder / "__init__.py").unlink()
    addon.extension("caller.c", name="../addon", links=[library])
    assert venv.run("import base, addon").returncode == 0
    assert alarms(venv.scan()) == []
    assert alarms(venv.scan("addon")) == ["error load-missing-library"]


def test_a_stray_copy_in_an_unrelated_package_does_not_hide_a_failure(venv):
    library = venv.package("other", "").library("libneeded.so.1")
    venv.package("app").extension("caller.c", links=[library])
    assert "libneeded.so.1: cannot open" in venv.run("import app").stderr
    assert alarms(venv.scan()) == ["error load-missing-library"]


def test_a_sibling_that_nothing_imports_does_not_hide_a_failure(venv):
    package = venv.package("app")
    library = package.library("hidden/libneeded.so.1")
    package.extension("caller.c", name="_aside", links=[library], runpath="$ORIGIN/hidden")
    package.extension("caller.c", links=[library])
    assert "libneeded.so.1: cannot open" in venv.run("import app").stderr
    assert alarms(venv.scan()) == ["error load-missing-library"]


def test_a_load_that_lacks_several_libraries_is_one_finding(venv, tmp_path):
    absent = [compile_library(tmp_path / name, "provider.c") for name in ("liba.so.1", "libb.so.1")]
    venv.package("app").extension(links=absent)
    finding = only(venv.scan("app"), "load-missing-library")
    assert "liba.so.1" in finding.message
    assert "libb.so.1" in finding.details[-1]


def test_a_library_that_counts_on_a_fellows_need_blames_the_copy_that_won(venv):
    early, late = venv.package("early"), venv.package("late")
    early.extension("caller.c", links=[early.library("libtasks.so.12", "provider.c")], runpath="$ORIGIN")
    tasks = late.library("libtasks.so.12", "provider.c", defines=["NEWER"])
    core = late.library("libcore.so", "caller.c", defines=["answer=newer_answer"])
    late.extension(links=[core, tasks], runpath="$ORIGIN")
    assert venv.run("import late").returncode == 0
    assert "newer_answer" in venv.run("import early, late").stderr

    finding = only(venv.scan("early", "late"), "load-missing-symbol")

    assert finding.imports == ("early", "late")
    assert "early's libtasks.so.12 lacks" in finding.message
    assert (finding.remedies[0].summary, finding.remedies[0].checked) == ("import late before early", True)


@pytest.mark.parametrize("start", [b"<bigaf>\n", b"\x01\xf7\0\x04", b"\0asm\x01", b"!<arch>\n", b"\0\0\0\0"])
def test_a_file_for_a_system_that_is_not_simulated_is_no_damage_until_it_is_loaded(venv, start):
    library = with_its_library(venv)
    library.with_name("spare.aix.so").write_bytes(start.ljust(64, b"\0"))
    library.with_name("spare.dll").write_bytes(start)
    assert [gap.kind for gap in venv.scan().gaps] == ["file"] * (not any(start))
    library.write_bytes(start.ljust(64, b"\0"))
    assert "invalid ELF header" in venv.run("import app").stderr
    assert alarms(venv.scan("app")) == ["error load-missing-library"]
