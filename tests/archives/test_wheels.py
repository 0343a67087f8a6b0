import json
import subprocess
import sys

import pytest

import libaudit
from tests.support.building import Venv, alarms, compile_library, only
from tests.support.command import libaudit_command
from tests.support.packing import pack_wheel

INIT = "from ._core import call\n"


def extension(folder, library, runpath="$ORIGIN", defines=()):
    sources = ("extension.c", "caller.c")
    options = {"soname": None, "links": [library], "runpath": runpath, "defines": ["MODULE=_core", *defines]}
    return compile_library(folder / "_core.abi3.so", *sources, **options)


def self_contained(folder, name, newer, version="1.0"):
    library = compile_library(folder / name / "libshared.so.1", "provider.c", defines=["NEWER"] * newer)
    core = extension(folder / name, library, defines=["CALLS=newer_answer"] * newer)
    files = {f"{name}/__init__.py": INIT, f"{name}/_core.abi3.so": core, f"{name}/libshared.so.1": library}
    return pack_wheel(folder, name, files, version)


def user_wheel(folder, library, runpath, **options):
    files = {"user/__init__.py": INIT, "user/_core.abi3.so": extension(folder / "user", library, runpath)}
    return pack_wheel(folder, "user", files, **options)


def install(venv, *wheels):
    command = [
        sys.executable,
        "-m",
        "uv",
        "pip",
        "install",
        "--offline",
        "--no-cache",
        "--no-deps",
        "--python",
    ]
    subprocess.run([*command, venv.python, *wheels], check=True, capture_output=True)


def snapshot(folder):
    return {path: path.lstat().st_mtime_ns for path in folder.rglob("*")}


def fingerprints(report):
    return [(f.rule, f.severity, f.fingerprint) for f in report.findings if f.severity != "note"]


def test_wheels_together_give_the_findings_of_their_installed_form(tmp_path, venv):
    old, new = self_contained(tmp_path, "old", False), self_contained(tmp_path, "new", True)
    install(venv, old, new)
    assert "undefined symbol" in venv.run("import old, new").stderr

    report = libaudit.scan([old, new])

    assert alarms(report) == ["error load-missing-symbol"]
    assert fingerprints(report) == fingerprints(venv.scan())
    assert f"{new}!/new/_core.abi3.so" in [library.path for library in report.findings[0].libraries]
    assert (report.target.kind, report.target.path) == ("wheel", str(old))
    assert alarms(libaudit.scan(new)) == []


@pytest.mark.parametrize("command", [["scan"], ["explain", "libshared.so.1"]])
def test_output_is_the_same_each_time_and_names_no_scratch_folder(tmp_path, temporary_folder, command):
    wheels = self_contained(tmp_path, "old", False), self_contained(tmp_path, "new", True)

    first, second = (libaudit_command(*command, *wheels, "--format", "json") for _ in range(2))

    assert (first.returncode, first.stdout) == (1, second.stdout)
    assert str(temporary_folder) not in first.stdout
    assert f"{wheels[0]}!/old/libshared.so.1" in first.stdout


def test_a_wheel_is_judged_against_an_environment_that_stays_untouched(tmp_path, venv, library):
    install(venv, self_contained(tmp_path, "old", False))
    venv.package("broken").extension("caller.c", links=[library])
    new, before = self_contained(tmp_path, "new", True), snapshot(venv.path)

    result = libaudit_command("scan", venv.path, new, "--format", "json")

    assert snapshot(venv.path) == before
    errors = [f for f in json.loads(result.stdout)["findings"] if f["severity"] == "error"]
    assert [(f["rule"], f["from_wheels"]) for f in errors] == [
        ("load-missing-symbol", True),
        ("load-missing-library", False),
    ]
    assert errors[0]["details"][0] == f"new: installing {new.name} brings this"
    install(venv, new)
    assert {f["fingerprint"] for f in errors} == {row[2] for row in fingerprints(venv.scan())}


def test_a_reported_path_can_be_explained(tmp_path):
    wheel = self_contained(tmp_path, "old", False)
    path = f"{wheel}!/old/libshared.so.1"

    assert [match.library.path for match in libaudit.explain(path, wheel).matches] == [path]


def test_named_imports_may_come_from_the_wheel(tmp_path, venv):
    install(venv, self_contained(tmp_path, "old", False))
    targets = [venv.path, self_contained(tmp_path, "new", True)]

    assert only(libaudit.scan(targets, imports=["old", "new"]), "load-missing-symbol").from_wheels
    assert alarms(libaudit.scan(targets, imports=["new", "old"])) == []


def test_a_wheel_replaces_the_installed_release(tmp_path, venv, library):
    user = user_wheel(tmp_path, library, "$ORIGIN/../base_lib/lib")
    install(venv, user, pack_wheel(tmp_path, "base_lib", {"base_lib/lib/libneeded.so.1": library}))
    keeps = pack_wheel(tmp_path, "Base_Lib", {"base_lib/lib/libneeded.so.1": library}, "1.1")
    drops = pack_wheel(tmp_path, "base_lib", {"base_lib/libneeded.so.1": library}, "2.0")

    kept, dropped = (
        libaudit.scan([venv.path, keeps], imports=["user"]),
        libaudit.scan([venv.path, drops]),
    )

    assert alarms(kept) == []
    assert f"{keeps}!/base_lib/lib/libneeded.so.1" in kept.loaded
    assert alarms(dropped) == ["error load-missing-library"]
    assert f"audited as if installed: {drops.name}, in place of base_lib 1.0" in dropped.limits
    install(venv, drops)
    assert "cannot open shared object" in venv.run("import user").stderr


def test_a_wheel_finds_the_environments_libraries(tmp_path, venv, library):
    venv.package("base", "").file("libneeded.so.1", library.read_bytes())

    report = libaudit.scan([venv.path, user_wheel(tmp_path, library, "$ORIGIN/../base")], imports=["user"])

    assert alarms(report) == []
    assert str(venv.site / "base/libneeded.so.1") in report.loaded


@pytest.mark.parametrize(
    ("member", "runpath"),
    [
        ("data/lib", "$ORIGIN/../../.."),
        ("platlib/base", "$ORIGIN/../base"),
        ("purelib/base", "$ORIGIN/../base"),
    ],
)
def test_data_folders_land_where_an_installer_puts_them(tmp_path, venv, library, member, runpath):
    base = pack_wheel(tmp_path, "base", {f"base-1.0.data/{member}/libneeded.so.1": library})
    user = user_wheel(tmp_path, library, runpath)

    for targets in ([user, base], [venv.path, user, base]):
        report = libaudit.scan(targets, imports=["user"])
        assert alarms(report) == []
        assert f"{base}!/base-1.0.data/{member}/libneeded.so.1" in report.loaded
    install(venv, user, base)
    assert venv.run("import user").returncode == 0


@pytest.mark.parametrize(
    ("requires", "severity"),
    [("base", "warning"), ("base; extra == 'gpu'", "error"), ("base; sys_platform == 'win32'", "error")],
)
def test_a_library_that_a_required_wheel_may_bring_is_no_error(tmp_path, library, requires, severity):
    report = libaudit.scan(user_wheel(tmp_path, library, "$ORIGIN/../base", requires=[requires]))

    assert alarms(report) == [f"{severity} load-missing-library"]


def test_wheels_that_own_one_file_are_reported(tmp_path):
    wheels = [pack_wheel(tmp_path, name, {"cv/__init__.py": f"print({name!r})"}) for name in ("b", "a")]

    assert only(libaudit.scan(wheels), "install-overwritten").message.startswith("a 1.0 has overwritten")


@pytest.mark.parametrize(
    ("tag", "platform", "python"),
    [
        ("cp312-cp312-manylinux_2_17_aarch64.manylinux2014_aarch64", "linux-aarch64", "3.12"),
        ("cp313-cp313t-musllinux_1_2_x86_64", "linux-x86_64-musl", "3.13"),
        ("cp39-abi3-win_amd64", "windows-x86_64", None),
        ("cp311-cp311-win32", "windows-i686", "3.11"),
        ("cp310-cp310-macosx_11_0_arm64", "macos-aarch64", "3.10"),
    ],
)
def test_the_tags_give_the_platform_and_the_python(tmp_path, tag, platform, python):
    pure = pack_wheel(tmp_path, "pure", {"pure.py": ""}, tag="py2.py3-none-any")

    target = libaudit.scan([pure, pack_wheel(tmp_path, "a", {"a.py": ""}, tag=tag)]).target

    assert (target.platform, target.python) == (platform, python)


def test_contents_that_belie_the_tag_are_an_error(tmp_path, library):
    wheel = user_wheel(tmp_path, library, "$ORIGIN", tag="cp38-abi3-manylinux2014_s390x")

    assert alarms(libaudit.scan(wheel)) == ["error load-wrong-platform"]


@pytest.mark.parametrize("tag", ["cp37-cp37m-linux_x86_64", "py3-none-win_amd64", "cp399-abi3-any"])
def test_a_wheel_that_no_installer_would_take_is_refused(tmp_path, tag):
    wheel = pack_wheel(tmp_path, "a", {"a.py": ""}, tag=tag)

    with pytest.raises(libaudit.LibauditError, match=f"cannot be installed into .*: it is for {tag}"):
        libaudit.scan([Venv(tmp_path / "env").path, wheel])


def test_wheels_that_cannot_meet_are_refused(tmp_path):
    first = pack_wheel(tmp_path, "a", {}, tag="cp311-cp311-win_amd64")

    with pytest.raises(libaudit.LibauditError, match="no CPython 3 that fits a-1"):
        libaudit.scan([first, pack_wheel(tmp_path, "b", {}, tag="cp312-cp312-win_amd64")])
    with pytest.raises(libaudit.LibauditError, match="cannot be installed together"):
        libaudit.scan([first, pack_wheel(tmp_path, "A", {}, "2.0", tag="cp311-cp311-win_amd64")])
