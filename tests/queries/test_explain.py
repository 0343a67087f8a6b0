import json

import pytest

import libaudit
from tests.support.building import Venv
from tests.support.command import libaudit_command
from tests.support.elf_writer import SharedObject, Symbol


@pytest.fixture(scope="module")
def env(tmp_path_factory):
    venv = Venv(tmp_path_factory.mktemp("explain") / "env")
    source = "import ctypes, os\nctypes.CDLL(os.path.join(os.path.dirname(__file__), 'libmodel.so'))\n"
    package = venv.package("deep-model", source, module="model")
    base = package.library(
        "libs/libbase-0123abcd.so.1.2",
        "provider.c",
        "cxx_string.cpp",
        soname="libbase.so.1",
        defines=["PROVIDER"],
    )
    base.with_name("libbase.so.1").symlink_to(base.name)
    package.library("libmodel.so", "caller.c", links=[base], rpath="$ORIGIN/libs")
    broken = venv.package("broken")
    gone = broken.library("libgone.so.3")
    broken.extension(links=[gone])
    gone.unlink()
    return venv


@pytest.mark.parametrize(
    ("what", "kind", "files"),
    [
        ("libmodel.so", "library", ["libmodel.so"]),
        ("libbase.so.1", "library", ["libbase-0123abcd.so.1.2"]),
        ("libbase", "library", ["libbase-0123abcd.so.1.2"]),
        ("model/libmodel.so", "library", ["libmodel.so"]),
        ("model", "module", ["libmodel.so"]),
        ("Deep_Model", "distribution", ["libmodel.so", "libbase-0123abcd.so.1.2"]),
        ("libgone.so.3", "library", ["_core.abi3.so"]),
        ("load-missing-library", "rule", []),
    ],
)
def test_what_a_name_can_be(env, what, kind, files):
    explanation = libaudit.explain(what, env.path)
    assert explanation.kind == kind
    assert [match.library.path.rpartition("/")[2] for match in explanation.matches] == files
    assert any("libgone" in f.message for f in explanation.report.findings) == (
        what in ("libgone.so.3", "load-missing-library")
    )


def test_the_tree_says_how_each_edge_was_found(env):
    done = libaudit_command("explain", "libmodel.so", env.path, "--format", "json")
    (match,) = json.loads(done.stdout)["matches"]
    need = match["needs"][0]
    assert (match["distribution"], match["chains"]) == ("deep-model", [["model", "model/libmodel.so"]])
    assert (need["name"], need["via"], need["path"]) == (
        "libbase.so.1",
        "RPATH",
        str(env.site / "model/libs/libbase-0123abcd.so.1.2"),
    )
    assert ("libstdc++.so.6", "ld.so.cache") in [(inner["name"], inner["via"]) for inner in need["needs"]]
    assert "libbase.so.1  [RPATH]" in libaudit_command("explain", "libmodel.so", env.path).stdout


def test_a_missing_library_shows_the_places_tried(env):
    assert "tried $SITE/broken [RUNPATH]" in libaudit_command("explain", "broken", env.path).stdout


def test_a_symbol_shows_who_defines_wants_and_wins(env):
    (symbol,) = libaudit.explain("answer", env.path).symbols
    assert [(use.user.path.rpartition("/")[2], use.provider) for use in symbol.wanted_by] == [
        ("libmodel.so", symbol.defined_by[0])
    ]
    assert libaudit.explain("shop::price", env.path).symbols[0].name.startswith("_ZN4shop5price")


def test_a_near_name_is_suggested(env):
    done = libaudit_command("explain", "libmodle.so", env.path)
    assert (done.returncode, "did you mean libmodel.so" in done.stderr) == (2, True)


def test_a_tree_that_is_cut_says_so(venv):
    package = venv.package("deep", "")
    for n in range(45):
        needs = [f"lib{n + 1}.so"] * (n < 44)
        package.file(f"lib{n}.so", bytes(SharedObject(f"lib{n}.so", needs, runpath="$ORIGIN")))

    cut, whole = (libaudit.explain(name, venv.path).report.limits for name in ("lib0.so", "lib10.so"))

    assert ("shown 40 deep" in cut[0], whole) == (True, ())


def test_every_overload_is_shown(venv):
    overloads = [Symbol("_Z3sum" + "i" * count) for count in range(1, 31)]
    venv.package("many", "").file("libmany.so", bytes(SharedObject("libmany.so", symbols=overloads)))

    assert len(libaudit.explain("sum", venv.path).symbols) == 30


def test_a_name_and_a_path_give_the_same_findings(contended):
    """A name lets the audit pass over the processes that have nothing to do with the file."""
    contended.package("bystander").extension("provider.c")
    by_name = libaudit.explain("libshared.so.1", contended.path)
    by_path = libaudit.explain(str(contended.site / "new/libshared.so.1"), contended.path)
    assert "load-missing-symbol" in [finding.rule for finding in by_name.report.findings]
    assert by_name.report.findings == by_path.report.findings
