"""A fix of a conda prefix. Its Python is a copy of the running one."""

import json
import platform
import shutil
import subprocess
import sys

import pytest

from libaudit.fixing.places import undo
from tests.fixing.shelf import CORE, applied, apply, copy_python, moves, tree
from tests.support.building import compile_library
from tests.support.indexes import SUBDIR, pack_conda

pytest.importorskip("rattler", reason="needs py-rattler")
SITE = "lib/python{}.{}/site-packages".format(*sys.version_info)
METADATA = b"Metadata-Version: 2.1\nName: base\nVersion: 1.0\n"


class Prefix:
    def __init__(self, folder):
        self.path, self.channel = folder / "project/env", folder / "channel"
        self.python = copy_python(self.path)
        (self.path / "conda-meta").mkdir()
        self.install("python", platform.python_version(), {})
        pack_conda(self.channel, "noarch", "part", "1", {"share/part": ""}, noarch="generic")

    def install(self, name, version, files, depends=()):
        for member, data in files.items():
            (self.path / member).parent.mkdir(parents=True, exist_ok=True)
            (self.path / member).write_bytes(data)
        stem = f"{name}-{version}-0"
        record = {"name": name, "version": version, "build": "0", "files": list(files), "depends": depends}
        record |= {"url": f"{self.channel.as_uri()}/{SUBDIR}/{stem}.tar.bz2", "subdir": SUBDIR}
        (self.path / f"conda-meta/{stem}.json").write_text(json.dumps(record))

    def offer(self, name, version, files=(), depends=()):
        pack_conda(self.channel, SUBDIR, name, version, dict(files) or {f"share/{name}": ""}, depends)

    def works(self):
        return subprocess.run([self.python, "-Bc", "import app"], capture_output=True).returncode == 0


@pytest.fixture
def empty(tmp_path, monkeypatch):
    monkeypatch.setenv("RATTLER_CACHE_DIR", str(tmp_path / "cache"))
    return Prefix(tmp_path.resolve())


def app(module):
    return {f"{SITE}/app/__init__.py": CORE.encode(), f"{SITE}/app/_core.abi3.so": module.read_bytes()}


def base(library):
    return {f"{SITE}/base/libshared.so.1": library.read_bytes()}


@pytest.fixture
def prefix(empty, builds):
    """`import app` fails with libshared 1."""
    empty.install("app", "1", app(builds.module["new"]), ["libshared", "python"])
    empty.install("libshared", "1", base(builds.library["old"]) | {"share/old/notes": b""})
    return empty


def test_a_conda_package_is_changed_recorded_and_restored(prefix, builds):
    new, project, history = (
        base(builds.library["new"]),
        prefix.path.parent,
        prefix.path / "conda-meta/history",
    )
    history.write_text('# cmd: mamba create\n# update specs: ["app", "libshared=1"]\n')
    prefix.offer("libshared", "2", new, ["python <3"])
    prefix.offer("libshared", "3", new | {"share/new/notes": ""}, ["part"])
    prefix.offer("libshared", "4", new)
    (project / "environment.yml").write_text("dependencies:\n  - app  # ours\n")
    before = tree(project)
    assert not prefix.works()
    plan = applied(prefix.path)
    assert moves(plan) == [("libshared", "1", "3"), ("part", None, "1")] and prefix.works()
    (step,) = plan.steps
    assert step.summary == "change conda's libshared from 1 to 3 and add part 1"
    assert step.command.startswith("mamba install") and step.command.endswith(" libshared=3=0 part=1=0")
    assert "has to move" in step.details[0]
    assert sorted(path.name for path in (prefix.path / "share").iterdir()) == ["new", "part"]
    assert history.read_text().endswith('# update specs: ["libshared=3"]\n')
    assert (project / "environment.yml").read_text() == "dependencies:\n  - app  # ours\n  - libshared=3\n"
    undo(str(prefix.path), {})
    assert tree(project) == before


def test_the_solver_goes_back_on_a_choice_that_leads_nowhere(prefix, builds):
    prefix.offer("libshared", "2", base(builds.library["new"]), ["kit"])
    prefix.offer("kit", "1", depends=["part"])
    prefix.offer("kit", "2", depends=["withdrawn"])
    assert sorted(moves(applied(prefix.path)), key=str) == [
        ("kit", None, "1"),
        ("libshared", "1", "2"),
        ("part", None, "1"),
    ]
    assert prefix.works()


@pytest.mark.parametrize(
    ("soname", "package", "is_added"),
    [
        ("libzbar.so.77", "zbar", True),
        ("libshared-1.0.so.1", "shared", True),
        ("libshared.so.1", "unrelated", False),
        ("libmpi.so.77", "mpi", False),
    ],
)
def test_the_package_of_a_missing_library_is_added(empty, tmp_path, soname, package, is_added):
    library = compile_library(tmp_path / "build" / soname, "provider.c")
    module = compile_library(
        tmp_path / "build/_core.abi3.so",
        "extension.c",
        "caller.c",
        soname=None,
        links=[library],
        runpath="$ORIGIN/../../..",
        defines=["MODULE=_core", "CALLS=answer"],
    )
    empty.install("app", "1", app(module))
    empty.offer(package, "1", {f"lib/{soname}": library.read_bytes()}, ["part"])
    empty.offer("libshared", "1")  # a namesake that lacks the library
    wishes = empty.path.parent / "environment.yml"
    wishes.write_text("dependencies:\n  - app\n")
    assert not empty.works()
    plan, _ = apply(empty.path)
    assert moves(plan) == [(package, None, "1"), ("part", None, "1")] * is_added
    assert empty.works() == is_added
    assert wishes.read_text() == "dependencies:\n  - app\n" + f"  - {package}=1\n" * is_added


def test_a_wheel_gives_way_to_condas_nearest_release(empty, shelf, builds):
    shelf.add("app", "2.0", needs="new")
    shelf.install(empty, "app")
    empty.install("libshared", "1", base(builds.library["old"]))
    empty.offer("app", "1.9", app(builds.module["old"]))
    assert moves(applied(empty.path)) == [("app", "2.0", None), ("app", None, "1.9")] and empty.works()


@pytest.mark.parametrize(("channel", "is_public"), [("conda-forge", True), ("ours", False)])
def test_condas_package_gives_way_to_its_wheel_for_another_wheel(empty, shelf, builds, channel, is_public):
    empty.channel = empty.channel.with_name(channel)
    empty.offer("unrelated", "1")
    pack_conda(empty.channel, "noarch", "part", "1", {"share/part": ""}, noarch="generic")
    shelf.add("app", "1.0", needs="new", requires=["base"])
    shelf.add("base", "1.0", ships="new")
    shelf.install(empty, "app")
    python = {f"{SITE}/base/__init__.py": b"", f"{SITE}/base-1.0.dist-info/METADATA": METADATA}
    empty.install("base", "1.0", base(builds.library["old"]) | python)
    assert moves(apply(empty.path)[0]) == [("base", "1.0", None), ("base", None, "1.0")] * is_public
    assert empty.works() == is_public


def test_a_wheel_that_was_laid_over_condas_record_is_removed(empty, shelf, builds, tmp_path):
    record = {"METADATA": METADATA, "INSTALLER": b"conda"}
    files = base(builds.library["new"]) | {f"{SITE}/base-1.0.dist-info/{n}": record[n] for n in record}
    empty.install("app", "1", app(builds.module["new"]), ["base", "python"])
    empty.install("base", "1.0", files)
    empty.offer("base", "1.0", files)
    shelf.add("base", "0.5", ships="old")
    shelf.install(empty, f"base --target {tmp_path / 'over'}")  # as `pip install --ignore-installed` does
    shutil.copytree(tmp_path / "over", empty.path / SITE, dirs_exist_ok=True)
    before = tree(empty.path)
    assert not empty.works()
    assert moves(applied(empty.path))[0] == ("base", "0.5", None) and empty.works()
    assert [path.name for path in (empty.path / SITE).glob("base-*")] == ["base-1.0.dist-info"]
    undo(str(empty.path), {})
    assert tree(empty.path) == before


def test_a_wheel_that_was_written_through_condas_link_is_removed(empty, shelf, builds, tmp_path):
    files = base(builds.library["new"]) | {f"{SITE}/base-1.0.dist-info/METADATA": METADATA}
    files[f"{SITE}/base-1.0.dist-info/RECORD"] = b"base/libshared.so.1,,\n"
    empty.install("app", "1", app(builds.module["new"]), ["base", "python"])
    empty.install("headers", "1", {"include/base/base.h": b""})
    empty.install("base", "1.0", files)
    empty.offer("base", "1.0", files)
    (empty.path / SITE / "base/include").symlink_to(empty.path / "include/base")
    shelf.add("base", "0.5", ships="old", files={"base/include/base.h": ""})
    shelf.install(empty, f"base --target {tmp_path / 'over'}")
    shutil.copytree(tmp_path / "over", empty.path / SITE, dirs_exist_ok=True)
    before = tree(empty.path)
    assert not empty.works()
    assert moves(applied(empty.path))[0] == ("base", "0.5", None) and empty.works()
    assert (empty.path / "include/base/base.h").exists()
    undo(str(empty.path), {})
    assert tree(empty.path) == before
