import glob
import json
import os
import shutil
import subprocess
import sys

import pytest

import libaudit
from tests.support.building import Venv, alarms, compile_library, only
from tests.support.command import libaudit_command
from tests.support.tools import tool

OTHER_PYTHONS = sorted(
    glob.glob(os.path.expanduser("~/.pyenv/versions/3.*/bin/python")) + glob.glob("/usr/bin/python3")
)
MAPS = "import {}; print(*[line.split()[-1] for line in open('/proc/self/maps') if '.so' in line])"


def break_package(package, tmp_path):
    return package.extension(links=[compile_library(tmp_path / "libgone.so", "provider.c")])


@pytest.mark.parametrize("python", dict.fromkeys([sys.executable, *OTHER_PYTHONS]))
def test_each_interpreter_on_this_machine(tmp_path, python):
    venv = Venv(tmp_path / "env", python)
    venv.package("app").extension()
    real = set(venv.run(MAPS.format("app, sqlite3")).stdout.split())
    report = venv.scan("app", "sqlite3")
    assert (
        report.target.python == venv.run("import sys; print('%d.%d' % sys.version_info[:2])").stdout.strip()
    )
    assert {path for path in real if "sqlite" in path or "/app/" in path or "libc.so" in path} <= set(
        report.loaded
    )
    assert alarms(venv.scan()) == []


def test_a_venv_is_found_by_folder_interpreter_variable_or_working_folder(venv, tmp_path):
    (tmp_path / ".venv").symlink_to(venv.path)
    elsewhere = {"cwd": "/"}
    ways = [
        ([venv.path], elsewhere),
        ([venv.python], elsewhere),
        ([], {"env": {"VIRTUAL_ENV": venv.path}, **elsewhere}),
        ([], {"cwd": tmp_path}),
        ([], {"env": {"PATH": venv.path / "bin"}, **elsewhere}),
    ]
    for arguments, options in ways:
        done = libaudit_command("scan", *arguments, "--import", "sys", "--format", "json", **options)
        assert json.loads(done.stdout)["target"]["path"] == str(venv.path)


def test_a_uv_environment_gets_uv_commands(tmp_path):
    subprocess.run([tool("uv"), "venv", "-q", "--python", sys.executable, tmp_path / "env"], check=True)
    site = next(tmp_path.glob("env/lib/python3*/site-packages"))
    made = Venv(tmp_path / "other")
    made.package("app").extension().write_bytes(b"")
    shutil.copytree(made.site, site, dirs_exist_ok=True)
    assert (
        only(libaudit.scan(tmp_path / "env"), "install-broken")
        .remedies[0]
        .command.startswith("uv pip install")
    )


def test_a_conda_prefix_traces_files_to_its_packages(venv, tmp_path):
    prefix, version = tmp_path / "conda", venv.site.parent.name
    site = prefix / "lib" / version / "site-packages"
    (site / "app").mkdir(parents=True)
    (site.parent / "os.py").touch()
    (site / "app/__init__.py").write_text("from . import _core")
    (prefix / "lib/python3.1").symlink_to(version)
    (prefix / "bin").mkdir()
    shutil.copy(os.path.realpath(venv.python), prefix / "bin" / version)
    (prefix / "bin/python").symlink_to(version)
    library = compile_library(prefix / "lib/libbase.so.1", "provider.c")
    options = {
        "links": [library],
        "rpath": "$ORIGIN/../../..",
        "defines": ["MODULE=_core", "CALLS=newer_answer"],
    }
    module = compile_library(site / "app/_core.abi3.so", "extension.c", "caller.c", **options)
    (prefix / "conda-meta").mkdir()
    for name, files in {"libbase": [library], "py-app": [module, site / "app/__init__.py"]}.items():
        record = {"name": name, "version": "2.0", "files": [os.path.relpath(file, prefix) for file in files]}
        (prefix / f"conda-meta/{name}-2.0-0.json").write_text(json.dumps(record))

    assert libaudit.scan(prefix / "bin/python").target == libaudit.scan(prefix).target
    explanation = libaudit.explain("libbase.so.1", prefix)

    assert explanation.report.target.kind == "conda"
    assert explanation.matches[0].library == libaudit.Library(str(library), "libbase", "2.0")
    assert only(libaudit.scan(prefix), "load-missing-symbol").libraries[0].distribution == "py-app"


def test_a_free_threaded_layout(venv):
    # Of another version than the real base, which would otherwise be believed.
    minor = 14 if venv.site.parent.name == "python3.13" else 13
    module = venv.package("app").extension()
    module.rename(module.with_name(f"_core.cpython-3{minor}t-x86_64-linux-gnu.so"))
    venv.site.parent.rename(venv.path / f"lib/python3.{minor}t")
    report = libaudit.scan(venv.path, imports=["app"])
    assert report.target.python == f"3.{minor}"
    assert any(f"3{minor}t" in path for path in report.loaded)


@pytest.mark.parametrize("folders", [["python3.13t"], ["python3.13t", "python3.13"]])
def test_a_program_without_the_t_is_free_threaded_when_its_only_library_is(venv, tmp_path, folders):
    prefix = tmp_path / "prefix"
    (prefix / "bin").mkdir(parents=True)
    shutil.copy(os.path.realpath(venv.python), prefix / "bin/python3.13")
    (prefix / "bin/python").symlink_to("python3.13")
    for folder in folders:
        module = prefix / "lib" / folder / "site-packages/app.so"
        compile_library(module, "extension.c", defines=["MODULE=app"])
        (prefix / "lib" / folder / "os.py").touch()
    assert str(module) in libaudit.scan(prefix, imports=["app"]).loaded


def test_pth_paths_are_followed_and_their_code_is_not_run(venv, tmp_path):
    package = venv.package("app")
    break_package(package, tmp_path)
    (tmp_path / "checkout").mkdir()
    shutil.move(package.folder, tmp_path / "checkout")
    package.file(
        "../app.pth", f"# comment\nimport os; os.mkdir({str(tmp_path / 'ran')!r})\n{tmp_path / 'checkout'}\n"
    )
    package.folder.rmdir()
    assert only(venv.scan("app"), "load-missing-library").libraries[0].distribution == "app"
    assert alarms(venv.scan()) == ["error load-missing-library"]
    assert not (tmp_path / "ran").exists()


def test_a_setuptools_editable_install(venv, tmp_path):
    package = venv.package("app")
    break_package(package, tmp_path)
    package.file(
        "../__editable___app_1_0_finder.py",
        f"MAPPING: dict[str, str] = {{'app': {str(tmp_path / 'src')!r}}}\n",
    )
    package.file(
        "../__editable__.app-1.0.pth",
        "import __editable___app_1_0_finder; __editable___app_1_0_finder.install()",
    )
    shutil.move(package.folder, tmp_path / "src")
    assert alarms(venv.scan()) == ["error load-missing-library"]


def test_an_editable_hook_that_cannot_be_read_is_said(venv):
    (venv.site / "app-editable.pth").write_text("import _app_editable_loader\n")
    assert "app-editable.pth" in venv.scan("sys").limits[0]


@pytest.mark.parametrize("included", [True, False])
def test_outside_packages_count_only_where_they_are_enabled(venv, tmp_path, included):
    break_package(venv.package("app"), tmp_path)
    shutil.move(venv.site, tmp_path / "user/lib" / venv.site.parent.name / "site-packages")
    venv.site.mkdir()
    config = venv.path / "pyvenv.cfg"
    config.write_text(config.read_text().replace("= false", f"= {included}"))
    variables = {"PYTHONUSERBASE": str(tmp_path / "user")}
    assert ("libgone" in venv.run("import app", **variables).stderr) == included
    if included:
        assert alarms(venv.scan("app", env=variables)) == ["error load-missing-library"]
    else:
        with pytest.raises(libaudit.UsageError, match="no module 'app'"):
            venv.scan("app", env=variables)


def test_a_plain_folder_and_a_single_library(venv, tmp_path):
    venv.package("good").extension()
    module = break_package(venv.package("app"), tmp_path)
    folder = shutil.copytree(venv.site, tmp_path / "packages")
    assert alarms(libaudit.scan(folder)) == ["error load-missing-library"]
    assert alarms(libaudit.scan(folder / "app" / module.name)) == ["error load-missing-library"]
    assert alarms(libaudit.scan(folder / "good" / module.name)) == []


@pytest.mark.parametrize(
    ("name", "said"),
    [("absent", "does not exist"), ("empty", "looked for pyvenv.cfg"), ("notes.md", "neither a Python")],
)
def test_what_is_no_environment_is_exit_2(tmp_path, name, said):
    (tmp_path / "empty").mkdir()
    (tmp_path / "notes.md").write_text("hello")
    done = libaudit_command("scan", tmp_path / name)
    assert (done.returncode, done.stdout, said in done.stderr) == (2, "", True)


@pytest.mark.parametrize(("folder", "is_named"), [("site-packages", False), ("checkout", True)])
def test_a_pth_path_that_is_gone_is_named_unless_it_is_a_spare_site(venv, tmp_path, folder, is_named):
    (venv.site / "more.pth").write_text(f"{tmp_path / 'gone' / folder}\n")
    assert any("more.pth" in limit for limit in venv.scan().limits) == is_named


@pytest.mark.parametrize("sees_base", [False, True])
def test_a_venv_on_condas_python_has_its_packages_only_if_it_sees_them(venv, tmp_path, sees_base):
    base, site = tmp_path / "conda", f"lib/{venv.site.parent.name}/site-packages"
    for folder in ("bin", "conda-meta", f"{site}/pip-25.0.dist-info"):
        (base / folder).mkdir(parents=True)
    (base / site).with_name("os.py").touch()
    shutil.copy(os.path.realpath(venv.python), base / "bin/python")
    record = {"name": "pip", "version": "25.0", "files": [f"{site}/pip-25.0.dist-info/METADATA"]}
    (base / "conda-meta/pip-25.0-0.json").write_text(json.dumps(record))
    for link in venv.python.parent.glob("python*"):
        link.unlink()
        link.symlink_to(base / "bin/python")
    (venv.path / "pyvenv.cfg").write_text(f"home = {base}/bin\ninclude-system-site-packages = {sees_base}\n")
    venv.package("app").extension().unlink()

    command = only(venv.scan(), "install-broken").remedies[0].command

    assert (" -m pip " in command) == sees_base
