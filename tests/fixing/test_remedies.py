"""Printed remedies, run as they are printed."""

import json
import shlex
import shutil
import subprocess

import pytest

import libaudit
from libaudit.audit.commands import command_for, obstacle_to
from libaudit.audit.options import Options
from libaudit.audit.session import open_session
from libaudit.changes import Install, Rebuild, Reinstall, Remove, Replace, Upgrade
from libaudit.packages.demands import can_all_hold
from tests.fixing.shelf import installed
from tests.support.building import Venv, compile_library, only
from tests.support.tools import tool


def printed(target, make):
    """The command for the changes that `make` builds from the installed packages."""
    with open_session([str(target)], Options()) as session:
        environment = session.host.environment
        changes = make(environment.distribution)
        return command_for(changes, session.host.start()) or obstacle_to(changes, environment)


@pytest.mark.parametrize("installer", ["uv", "pip"])
def test_a_reinstall_keeps_the_release(tmp_path, shelf, sh, installer):
    venv = Venv(tmp_path / "env")  # pip needs the whole standard library
    for version in ("1.0", "2.0"):
        shelf.add("app", version, needs="old", ships="old")
    shelf.install(venv, "app==1.0")
    (venv.site / "app-1.0.dist-info/INSTALLER").write_text(installer)
    (venv.site / "app/_core.abi3.so").unlink()
    command = only(venv.scan(), "install-broken").remedies[0].command
    assert command.startswith(installer) and sh(command).returncode == 0
    assert installed(venv.site) == ["app==1.0"] and venv.run("import app").returncode == 0


def test_an_upgrade_moves_nothing_else_and_stays_within_requirements(venv, shelf, sh):
    for version in ("1.0", "2.0"):
        shelf.add("base", version)
    for version, requires in (("1.0", "base"), ("2.0", "base"), ("3.0", "base>=2"), ("4.0", "base")):
        shelf.add("app", version, requires=[requires])
    shelf.add("user", "1.0", requires=["app<4"])
    shelf.install(venv, "base==1.0 app==1.0 user")
    assert sh(printed(venv.path, lambda find: [Upgrade(find("app"))])).returncode == 0
    assert installed(venv.site) == ["app==2.0", "base==1.0", "user==1.0"]


def test_a_command_has_only_the_bounds_that_bind(venv):
    venv.package("base", "", "2.0")
    for name, bounds in (("one", ">=1.9,<3"), ("two", ">=1.10,!=1.11"), ("three", ">=1.2")):
        venv.package(name, "", requires=[f"base{bounds}"])
    wanted = shlex.split(printed(venv.path, lambda find: [Install("base<2")]))[-1]
    assert sorted(wanted.removeprefix("base").split(",")) == ["!=1.11", "<2", ">=1.10"]


def test_no_command_is_printed_that_breaks_a_requirement(venv):
    venv.package("base", "", "2.0")
    venv.package("user", "", requires=["base>=2"])
    for make in (
        lambda find: [Install("base<2")],
        lambda find: [Remove(find("base"))],
        lambda find: [Replace(find("base"), "base-headless")],
    ):
        assert printed(venv.path, make) == "user requires base>=2"


@pytest.mark.parametrize(
    ("specifiers", "holds"),
    [("<2,>=2", False), ("<2,>1.9", True), ("==1.*,!=1.0", True), (">1,==1.0", False), ("<1", True)],
)
def test_contradictions_between_specifiers(specifiers, holds):
    assert can_all_hold(specifiers) is holds


def test_a_folder_of_packages_is_what_its_commands_change(venv, shelf, sh, tmp_path):
    shelf.add("app", "1.0", needs="old", ships="old")
    shelf.add("other", "1.0")
    shelf.install(venv, "app other")
    folder = shutil.copytree(venv.site, tmp_path / "packages")
    (folder / "app/_core.abi3.so").unlink()
    command = printed(folder, lambda find: [Remove(find("other")), Reinstall(find("app"))])
    assert sh(f"export VIRTUAL_ENV={venv.path}; {command}").returncode == 0
    assert installed(folder) == ["app==1.0"] and (folder / "app/_core.abi3.so").exists()
    assert installed(venv.site) == ["app==1.0", "other==1.0"]


def test_a_package_from_a_file_is_not_fetched_by_its_name(venv, shelf):
    wheel = shelf.add("app", "1.0")
    shelf.install(venv, str(wheel))
    assert printed(venv.path, lambda find: [Reinstall(find("app"))]).endswith(f"'app @ {wheel.as_uri()}'")
    assert printed(venv.path, lambda find: [Upgrade(find("app"))]) is None


def test_an_upgrade_in_a_uv_project_outlasts_the_next_sync(venv, shelf, sh):
    project = venv.path.parent
    shelf.add("base", "1.0")
    shelf.add("app", "1.0", requires=["base"])
    (project / "pyproject.toml").write_text('[project]\nname = "p"\nversion = "1"\ndependencies = ["app"]\n')
    sync = [tool("uv"), "sync", "-q", "--project", project]
    subprocess.run(sync, check=True)
    shelf.add("base", "2.0")
    shelf.add("app", "2.0", requires=["base"])
    assert sh(printed(venv.path, lambda find: [Upgrade(find("app"))])).returncode == 0
    subprocess.run(sync, check=True)
    assert installed(venv.site) == ["app==2.0", "base==1.0"]


@pytest.mark.parametrize(
    ("made_by", "expected"),
    [("/opt/miniforge/bin/conda", "conda"), ("micromamba", "micromamba"), ("/my conda/bin/mamba", "mamba")],
)
def test_conda_commands_name_the_tool_the_channel_and_the_build(venv, made_by, expected):
    meta = venv.path.parent / "base/conda-meta"
    meta.mkdir(parents=True)
    (meta / "history").write_text(f"==> today <==\n# cmd: {made_by} create -p /mamba x\n")
    url = "https://me:secret@conda.anaconda.org/t/token/conda-forge/linux-64/zlib-1.3-h1_0.conda"
    record = {"name": "zlib", "version": "1.3", "build": "h1_0", "url": url}
    (meta / "zlib-1.3-h1_0.json").write_text(json.dumps(record))
    (meta.parent / "bin").mkdir()
    shutil.copy(venv.python, meta.parent / "bin/python")
    (meta.parent / "lib" / venv.site.parent.name / "site-packages").mkdir(parents=True)
    (meta.parent / "lib" / venv.site.parent.name / "os.py").touch()
    assert printed(meta.parent, lambda find: [Reinstall(find("zlib")), Remove(find("zlib"))]) == (
        f"{expected} install -p {meta.parent} -c conda-forge --force-reinstall --no-deps zlib=1.3=h1_0"
        f" && {expected} remove -p {meta.parent} --force zlib"
    )
    for name, freezes in (("zlib", expected == "conda"), ("absent", True)):
        command = printed(meta.parent, lambda _, name=name: [Install(f"{name}>1.3", from_conda=True)])
        assert ("--freeze-installed" in command) == freezes


def test_a_rebuild_for_an_mpi_takes_its_compiler(venv, tmp_path):
    venv.package("app", "")
    mpi = tmp_path / "mpi"

    def rebuild(find):
        return [Rebuild(find("app"), with_mpi=str(mpi / "lib/libmpi.so.12"))]

    assert printed(venv.path, rebuild) is None
    (mpi / "bin").mkdir(parents=True)
    (mpi / "bin/mpicc").touch()
    command = printed(venv.path, rebuild)
    assert command.startswith(f"MPICC={mpi}/bin/mpicc ") and command.endswith("--no-binary=app app==1.0")
    (mpi / "conda-meta").mkdir()
    assert " MPICH_CC=cc OMPI_CC=cc " in printed(venv.path, rebuild)
    (mpi / "bin/x86_64-conda-linux-gnu-cc").touch()
    assert printed(venv.path, rebuild) == command


def test_the_module_that_brings_the_wrong_library_is_named(venv, tmp_path):
    app = venv.package("app")
    library = app.library("libshared.so.1", defines=["NEWER"])
    other = compile_library(tmp_path / "opt/other/2.0/lib/libother.so.1", "provider.c")
    app.extension("caller.c", links=[library, other], defines=["CALLS=newer_answer"])
    stale = compile_library(tmp_path / "opt/Shared/1.0-GCC/lib/libshared.so.1", "provider.c")
    variables = {
        "LD_LIBRARY_PATH": f"{stale.parent}:{other.parent}",
        "LOADEDMODULES": "other/2.0:shared/1.0-GCC",
    }
    assert venv.run("import app", **variables).returncode == 1
    assert venv.run("import app", LD_LIBRARY_PATH=str(other.parent)).returncode == 0
    remedies = only(libaudit.scan(venv.path, env=variables), "load-missing-symbol").remedies
    assert (remedies[0].command, remedies[0].checked) == ("module unload shared/1.0-GCC", True)
    assert not any("other/2.0" in remedy.summary for remedy in remedies)


def test_a_remedy_that_is_tried_on_a_sample_is_not_marked(contended, builds, monkeypatch):
    for name in ("second", "third"):
        package = contended.package(name)
        package.file("libshared.so.1", builds.library["new"].read_bytes())
        package.file("_core.abi3.so", builds.module["new"].read_bytes())
    assert all(remedy.checked for remedy in only(contended.scan(), "load-missing-symbol").remedies[:2])
    monkeypatch.setattr("libaudit.audit.remedies._MOST_SCENARIOS", 2)
    for remedy in only(contended.scan(no_cache=True), "load-missing-symbol").remedies[:2]:
        assert remedy.summary.endswith("(tried on 2 of 3 sets of imports)") and not remedy.checked
