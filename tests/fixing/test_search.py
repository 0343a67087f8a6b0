"""What a plan holds. Each environment fails for real, and works once the plan is applied."""

import json
import shutil

import pytest
from packaging.specifiers import SpecifierSet
from packaging.version import Version

import libaudit
from libaudit.fixing import releases, trials, walks
from libaudit.fixing.releases import THOROUGH
from tests.fixing.shelf import CORE, applied, installed, moves, tree
from tests.support.building import alarms, compile_library, only
from tests.support.command import libaudit_command
from tests.support.plug_ins import QT_GUI, lacking, opener
from tests.support.runtimes import cuda_library


def test_the_nearest_release_that_works_is_found_in_few_steps(outdated, shelf):
    for minor in range(1, 16):
        shelf.add("base", f"1.{minor}", ships="new" if minor >= 7 else "old")
    before = tree(outdated.path)
    plan = libaudit.plan(outdated.path)
    assert moves(plan) == [("base", "1.0", "1.7")] and plan.simulations < 10
    assert plan.steps[0].resolves == (plan.findings[0].fingerprint,) and not plan.unfixed
    assert tree(outdated.path) == before


@pytest.mark.parametrize("upward", [True, False])
def test_a_walk_finds_every_boundary(upward):
    known = [f"{major}.{minor}.{patch}" for major in (1, 2) for minor in (0, 1, 2, 9) for patch in (0, 1, 4)]
    known = known if upward else known[::-1]

    def pick(versions, lowest):
        return (min if lowest else max)(SpecifierSet(versions).filter(known), key=Version, default=None)

    for boundary in range(1, len(known)):
        bad, good = known[0], known[boundary:]
        for version in walks.outwards(bad, upward, THOROUGH, pick):
            if version in good:
                break
            bad = version
        assert walks.narrowed(bad, version, upward, pick, good.__contains__)[0] == good[0]


def test_what_is_damaged_is_restored_before_another_release_is_tried(venv, shelf):
    for version in ("1.0", "1.1"):
        shelf.add("app", version, needs="old", ships="old")
    shelf.install(venv, "app==1.0")
    (venv.site / "app/libshared.so.1").unlink()
    assert moves(applied(venv.path)) == [("app", "1.0", "1.0")]
    assert venv.run("import app").returncode == 0


def test_a_requirement_that_is_missing_is_installed(venv, shelf):
    shelf.add("app", "1.0", needs="old", requires=["base<2"])
    for version in ("1.0", "2.0"):
        shelf.add("base", version, ships="old")
    shelf.install(venv, "app")
    assert moves(libaudit.plan(venv.path)) == [("base", None, "1.0")]


def test_other_packages_requirements_stay_met(outdated, shelf):
    shelf.add("base", "1.1", ships="new")
    shelf.add("base", "1.2", ships="new", requires=["part>=1"])
    shelf.add("part", "1.0")
    shelf.add("user", "1.0", requires=["base!=1.1"])
    shelf.install(outdated, "user")
    assert moves(libaudit.plan(outdated.path)) == [("base", "1.0", "1.2"), ("part", None, "1.0")]


def test_an_extra_that_the_new_release_asks_for_comes_with_it(outdated, shelf):
    shelf.add("base", "1.1", ships="new", requires=["kit[blas]"])
    shelf.add("kit", "1.0", requires=["blas; extra == 'blas'", "fft; extra == 'fft'"])
    for name in ("blas", "fft"):
        shelf.add(name, "1.0")
    assert [name for name, _, _ in moves(libaudit.plan(outdated.path))] == ["base", "kit", "blas"]


def test_a_stride_does_not_pass_the_last_release_for_one_in_the_making(outdated, shelf):
    for version in ("1.0.1", "1.1", "1.2", "2.0.dev1"):
        shelf.add("base", version, ships="old")
    shelf.add("base", "1.3", ships="new")
    assert moves(libaudit.plan(outdated.path)) == [("base", "1.0", "1.3")]


@pytest.mark.parametrize(
    ("users", "has_upgrades", "expected"),
    [
        (["one"], True, [("one", "1.0", "1.1")]),
        (["one"], False, [("numpy", "2.0", "1.26"), ("frames", "3.1", "2.0")]),
        (["one", "two", "three"], True, [("numpy", "2.0", "1.26"), ("frames", "3.1", "2.0")]),
    ],
)
def test_a_package_that_forbids_the_wished_release_follows_it(
    venv, shelf, tmp_path, users, has_upgrades, expected
):
    def module(name, *sources, core=""):
        defines = [f"MODULE={name}", f'CORE="{core}"']
        return compile_library(tmp_path / core / name, "extension.c", *sources, soname=None, defines=defines)

    for version, core in (("1.26", "core"), ("2.0", "_core")):
        path = f"numpy/{core}/_multiarray_umath.abi3.so"
        shelf.add("numpy", version, files={path: module("_multiarray_umath", "numpy_user.c")})
    for version, bound in (("1.0", ">=1"), ("2.0", ">=1"), ("3.0", ">=2"), ("3.1", ">=2")):
        shelf.add("frames", version, requires=[f"numpy{bound}"])
    for version, core in [("1.0", "numpy.core"), *[("1.1", "numpy._core")] * has_upgrades]:
        built = module("_core", "numpy_user.c", core=core)
        for name in users:
            shelf.add(name, version, source=CORE, requires=["numpy"], files={f"{name}/_core.abi3.so": built})
    if not has_upgrades:  # a release that helps only by the NumPy that it asks for
        shelf.add("one", "0.9", source=CORE, requires=["numpy<2"], files={"one/_core.abi3.so": built})
    shelf.install(venv, "numpy frames", *(f"{name}==1.0" for name in users))
    assert moves(libaudit.plan(venv.path)) == expected


def test_a_very_large_package_moves_only_where_no_other_can(outdated, shelf, monkeypatch):
    shelf.add("app", "0.9", needs="old")
    shelf.add("base", "1.0.1", ships="new")
    assert moves(libaudit.plan(outdated.path)) == [("base", "1.0", "1.0.1")]
    monkeypatch.setattr(releases, "native_bytes", lambda _, packages: 10**9 * (packages[0].name == "base"))
    assert moves(libaudit.plan(outdated.path))[0][0] == "app"


@pytest.mark.parametrize("ships", ["old", None])
def test_the_indexs_build_replaces_a_labelled_one_that_lacks_something(venv, shelf, ships):
    shelf.add("app", "1.0", needs="new", requires=["base"])
    labelled = shelf.add("base", "1.0+cpu", ships=ships)
    shelf.install(venv, "app base")
    labelled.unlink()
    shelf.add("base", "1.0", ships="new")
    plan = applied(venv.path)
    assert moves(plan) == [("base", "1.0+cpu", "1.0")] and "reinstall" in plan.steps[0].command
    assert venv.run("import app").returncode == 0


def test_a_release_that_brings_another_fault_is_passed_over(outdated, shelf):
    shelf.add("base", "1.1", ships="new", source="import ctypes\nctypes.CDLL('libnowhere.so.7')\n")
    shelf.add("base", "1.2", ships="new")
    assert moves(libaudit.plan(outdated.path)) == [("base", "1.0", "1.2")]


def test_a_warning_behind_the_failed_import_does_not_forbid_its_cure(venv, shelf, tmp_path):
    app = venv.package("app", requires=["base==1.1"])
    xcb = app.folder / "Qt6/plugins/platforms/libqxcb.so"
    gui = app.own(opener(app.folder / "Qt6/lib/libQt6Gui.so.6", QT_GUI, xcb))
    lacking(xcb, tmp_path, gui)
    app.extension(
        "caller.c",
        links=[gui, shelf.builds.library["new"]],
        runpath="$ORIGIN/Qt6/lib:$ORIGIN/../base",
        defines=[f"CALLS={QT_GUI}"],
    )
    shelf.add("base", "1.0", files={"base/libshared.so.2": shelf.builds.library["old"]})
    shelf.add("base", "1.1", ships="new")
    shelf.install(venv, "base==1.0")
    assert "hidden until then: warning[load-missing-library]" in libaudit_command("fix", venv.path).stdout
    plan = applied(venv.path)
    assert moves(plan) == [("base", "1.0", "1.1")] and plan.simulations == 1
    assert plan.uncovered[0].fingerprint == only(venv.scan(), "load-missing-library").fingerprint
    assert venv.run("import app").returncode == 0


def test_a_release_that_lacks_the_module_is_no_cure(outdated, shelf):
    shelf.add("app", "0.1", module="something_else")
    shelf.add("base", "1.1", ships="old")
    plan = libaudit.plan(outdated.path)
    assert not plan.steps and plan.leaves_errors
    assert plan.unfixed[0].tried == (
        "base 1.1, app 1.0 and base 1.0: the finding stays",
        "app 0.1: it has no module app",
    )


@pytest.mark.parametrize("statement", ["from base import OLD", "import base.old"])
def test_a_release_that_breaks_a_pure_python_dependant_is_passed_over(venv, shelf, statement):
    old = {"source": "OLD = 1\n", "files": {"base/old.py": ""}}
    shelf.add("app", "1.0", needs="new", requires=["base"])
    shelf.add("base", "1.0", ships="old", **old)
    shelf.add("base", "1.1", ships="new")
    shelf.add("user", "1.0", requires=["base"], source=f"{statement}\n")
    shelf.install(venv, "app base==1.0 user")
    (unfixed,) = libaudit.plan(venv.path).unfixed
    assert unfixed.tried[0].startswith("base 1.1: importing user would fail: it imports base.")

    shelf.add("app", "0.5", needs="old", requires=["base"])
    assert moves(applied(venv.path)) == [("app", "1.0", "0.5")]
    assert venv.run("import app, user").returncode == 0


def test_a_dependant_that_fails_already_holds_nothing_back(outdated, shelf):
    shelf.add("base", "1.1", ships="new")
    shelf.add("user", "1.0", requires=["base"], source="from base import NEVER\n")
    shelf.install(outdated, "user")
    assert moves(applied(outdated.path)) == [("base", "1.0", "1.1")]


def test_an_import_that_would_go_on_to_lack_a_name_is_cured_too(venv, shelf):
    shelf.add(
        "app", "1.0", needs="new", requires=["base"], source="from . import _core\nfrom base import NEW\n"
    )
    shelf.add("base", "1.0", ships="old")
    shelf.add("base", "1.1", ships="new")
    shelf.install(venv, "app base==1.0")
    plan = libaudit.plan(venv.path)
    assert moves(plan) == [("base", "1.0", "1.1")]
    assert plan.limits == ("`import app` will still fail: it imports base.NEW, which base 1.1 does not have",)

    shelf.add("base", "1.2", ships="new", source="NEW = 1\n")
    assert moves(applied(venv.path)) == [("base", "1.0", "1.2")]
    assert venv.run("import app").returncode == 0


def test_a_pure_python_dependant_follows_the_package_that_was_broken(venv, shelf):
    shelf.add("app", "1.0", needs="new", ships="old", source="from . import _core\nOLD = 1\n")
    shelf.add("app", "1.1", needs="new", ships="new")
    shelf.add("user", "1.0", requires=["app"], source="from app import OLD\n")
    shelf.add("user", "2.0", requires=["app"], source="from app import call\n")
    shelf.install(venv, "app==1.0 user==1.0")
    assert moves(applied(venv.path)) == [("app", "1.0", "1.1"), ("user", "1.0", "2.0")]
    assert venv.run("import app, user").returncode == 0


def test_a_release_that_drops_one_of_its_modules_is_passed_over(venv, shelf):
    second = {"second/__init__.py": ""}
    shelf.add("app", "1.0", needs="new", ships="old", files=second)
    shelf.add("app", "1.1", needs="new", ships="new")
    shelf.add("app", "0.5", needs="old", ships="old", files=second)
    shelf.install(venv, "app==1.0")
    assert moves(libaudit.plan(venv.path)) == [("app", "1.0", "0.5")]


def test_the_search_keeps_to_its_budget(outdated, shelf):
    for minor in range(1, 9):
        shelf.add("base", f"1.{minor}", ships="old")
    steps = []
    plan = libaudit.plan(outdated.path, budget=2, progress=steps.append)
    assert plan.simulations == 2 and "cut short by its budget of 2" in plan.unfixed[0].tried[-1]
    assert "trying base 1.1 (1 of at most 2)" in steps


def test_the_downloads_of_dropped_candidates_count_against_the_budget(outdated, shelf, monkeypatch):
    for minor in range(1, 9):
        shelf.add("base", f"1.{minor}", ships="new", requires=["not-offered"])
    monkeypatch.setattr(trials, "MOST_BYTES", 100)
    (tried,) = (item.tried for item in libaudit.plan(outdated.path).unfixed)
    assert "base 1.2" not in " ".join(tried) and "GB of native files" in tried[-1]


def test_a_labelled_build_keeps_its_label_where_another_cure_exists(venv, shelf):
    shelf.add("app", "1.0", needs="new")
    shelf.add("app", "0.5", needs="old")
    shelf.add("base", "1.0+cpu", ships="old")
    shelf.install(venv, "app==1.0 base")
    shelf.add("base", "1.0.1", ships="new")
    assert moves(libaudit.plan(venv.path)) == [("app", "1.0", "0.5")]


def test_a_lone_failure_is_never_silenced_by_removing_its_package(venv, shelf):
    shelf.add("app", "1.0", source="import ctypes\nctypes.CDLL('libnowhere.so.7')\n")
    shelf.add("app", "0.9", source="def later():\n    import ctypes\n    ctypes.CDLL('libnowhere.so.7')\n")
    shelf.install(venv, "app==1.0")
    done = libaudit_command("fix", venv.path, "--apply")
    assert done.returncode == 1 and "you can  install" in done.stdout and installed(venv.site) == ["app==1.0"]


def test_of_two_builds_that_overwrite_each_other_the_fuller_stays(venv, shelf):
    shelf.add("full", "1.0", module="app", needs="new", ships="new", files={"app/more.py": ""})
    shelf.add("lean", "1.0", module="app", needs="old", ships="old")
    shelf.install(venv, "full", "lean")
    assert moves(applied(venv.path)) == [("lean", "1.0", None), ("full", "1.0", "1.0")]
    assert venv.run("import app.more; print(app.call())").stdout == "2\n"


def test_a_package_from_a_file_is_not_swapped_for_an_indexs(venv, shelf):
    shelf.add("app", "1.0", needs="new", requires=["base"])
    shelf.install(venv, "app", str(shelf.add("base", "1.0", ships="old")))
    shelf.add("base", "1.1", ships="new")
    assert not libaudit.plan(venv.path).steps


def test_pips_own_index_is_asked_where_pip_filled_the_environment(outdated, shelf, monkeypatch, tmp_path):
    shelf.add("base", "1.1", ships="new")
    for marker in outdated.site.glob("*.dist-info/INSTALLER"):
        marker.write_text("pip\n")
    (tmp_path / "empty").mkdir()
    (tmp_path / "pip.conf").write_text(f"[global]\nindex_url = {shelf.folder.as_uri()}\n")
    (tmp_path / "uv.toml").write_text(f'index-url = "{(tmp_path / "empty").as_uri()}"\n')
    monkeypatch.setenv("PIP_CONFIG_FILE", str(tmp_path / "pip.conf"))
    for name in ("PIP_INDEX_URL", "UV_DEFAULT_INDEX"):
        monkeypatch.delenv(name)
    assert moves(libaudit.plan(outdated.path)) == [("base", "1.0", "1.1")]


@pytest.mark.parametrize("name", ["libshared.so.1", "libshared-0123abcd.so.1"])
def test_a_lasting_preload_needs_no_activation_and_outlasts_an_update(venv, shelf, name):
    def build(name):
        library = compile_library(venv.site / "app/hidden" / name, "provider.c")
        return app.extension("caller.c", links=[app.own(library)])

    app = venv.package("app")
    build(name)
    assert venv.run("import app").returncode == 1
    (step,) = applied(venv.path).steps
    assert step.command is None and "whenever this environment's Python starts" in step.summary
    assert venv.run("import app").returncode == 0 and alarms(venv.scan()) == []
    shutil.rmtree(venv.site / "app/hidden")
    assert venv.run("pass").stderr == ""
    build(name.replace("0123abcd", "4567cdef"))
    assert venv.run("import app").returncode == 0


def test_one_lasting_preload_opens_all_that_is_needed_of_a_folder(venv, shelf):
    app = venv.package("app")
    inner = app.own(compile_library(app.folder / "hidden/libinner.so.1", "provider.c"))
    outer = app.own(compile_library(app.folder / "hidden/libouter.so.1", "caller.c", links=[inner]))
    app.own(compile_library(app.folder / "hidden/libidle.so.1", "provider.c"))
    app.extension(links=[outer])
    assert venv.run("import app").returncode == 1
    (step,) = applied(venv.path).steps
    assert step.summary.startswith("load app's libinner.so.1 and libouter.so.1 whenever")
    assert venv.run("import app").returncode == 0 and len(list(venv.site.glob("*.pth"))) == 1


@pytest.mark.parametrize("lacks_more", [True, False])
def test_a_plug_in_that_fails_for_another_reason_is_not_cured(venv, shelf, tmp_path, lacks_more):
    def library(name):
        return cuda_library(tmp_path / name, "cudaRuntimeGetVersion")

    def release(version, *links):
        plug_in = compile_library(
            tmp_path / version / "libplug.so", "provider.c", links=links, runpath="$ORIGIN/../cuda"
        )
        shelf.add("app", version, needs="old", ships="old", files={"app/libplug.so": plug_in})

    runtime = library("libcudart.so.12")
    shelf.add("cuda", "12.0", files={"cuda/libcudart.so.12": runtime})
    release("1.0", library("libcudart.so.11.0"))
    release("1.1", runtime, *[library("libcufft.so.11")] * lacks_more)
    shelf.install(venv, "app==1.0 cuda")
    assert alarms(venv.scan()) == ["warning cuda-mismatch"]
    plan = libaudit.plan(venv.path)
    if lacks_more:
        assert not plan.steps and "app 1.1: libplug.so still cannot load" in plan.unfixed[0].tried
    else:
        assert moves(plan) == [("app", "1.0", "1.1")]


def test_a_release_comes_before_a_preload(venv, shelf):
    shelf.add("old", "1.0", needs="old", ships="old")
    shelf.add("new", "1.0", needs="new", ships="new")
    shelf.install(venv, "old new")
    assert "load new's libshared.so.1" in libaudit.plan(venv.path).steps[0].summary
    shelf.add("old", "1.1", needs="old", ships="new")
    assert moves(libaudit.plan(venv.path)) == [("old", "1.0", "1.1")]


def test_a_fault_from_the_shell_is_left_to_the_user(venv, shelf, builds):
    for version in ("1.0", "0.9"):
        shelf.add("app", version, needs="new" if version == "1.0" else "old", ships="new")
    shelf.install(venv, "app==1.0")
    plan = libaudit.plan(venv.path, env={"LD_LIBRARY_PATH": str(builds.library["old"].parent)})
    assert not moves(plan)


def test_the_command_line(outdated, shelf):
    shelf.add("base", "1.1", ships="new")
    assert f"libaudit fix {outdated.path}" in libaudit_command("scan", outdated.path).stdout
    done = libaudit_command("fix", outdated.path, "--format", "json")
    document = json.loads(done.stdout)
    (step,) = document["plan"]
    assert done.returncode == 1 and step["resolves"] == [document["findings"][0]["fingerprint"]]
    assert step["summary"] == "change base from 1.0 to 1.1" and step["command"].endswith("base==1.1")
    ignoring = libaudit_command("fix", outdated.path, "--ignore", "load-missing-symbol")
    assert ignoring.returncode == 0 and "nothing to fix" in ignoring.stdout


def test_a_module_that_a_requirement_has_overwritten_is_put_back(venv, shelf):
    shelf.add("engine", "1.0", source="name = 'engine'\n", module="db")
    shelf.add("frames", "1.0", source="name = 'frames'\n", module="db", requires=["engine"])
    shelf.install(venv, "frames", "engine")
    assert moves(applied(venv.path)) == [("frames", "1.0", "1.0")]
    assert venv.run("import db; print(db.name)").stdout == "frames\n"
    assert alarms(venv.scan()) == []
