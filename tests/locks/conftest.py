import os
import shutil
import subprocess
from pathlib import Path

import pytest
from uv import find_uv_bin

import libaudit
from tests.support.building import compile_library
from tests.support.indexes import (
    SUBDIR,
    pack_conda,
    pack_sdist,
    project_that_tells,
    serving,
    sha256,
    write_index,
)
from tests.support.packing import pack_wheel


@pytest.fixture(scope="session")
def index(tmp_path_factory):
    """`import old, new` fails with old 1.0, whose libshared.so.1 lacks a symbol, and works with old 2.0."""
    top, built = tmp_path_factory.mktemp("index"), tmp_path_factory.mktemp("built")
    files = top / "files"
    files.mkdir()

    def native(name, version, defines, calls):
        folder = built / f"{name}-{version}"
        library = compile_library(folder / "libshared.so.1", "provider.c", defines=defines)
        sources, defines = ("extension.c", "caller.c"), ["MODULE=_core", f"CALLS={calls}"]
        compile_library(
            folder / "_core.abi3.so", *sources, links=[library], runpath="$ORIGIN", defines=defines
        )
        members = {f"{name}/{path.name}": path for path in folder.iterdir()}
        pack_wheel(files, name, members | {f"{name}/__init__.py": "from ._core import call\n"}, version)

    def pure(name, version="1.0", requires=(), tag="py3-none-any", text=""):
        pack_wheel(files, name, {f"{name}.py": text}, version, tag, requires)

    native("old", "1.0", [], "answer")
    native("old", "2.0", ["NEWER"], "answer")
    native("new", "1.0", ["NEWER"], "newer_answer")
    for name in ("plain", "extra", "tool", "docs"):
        pure(name)
    pure("plain", "1.1")
    pure("winonly", tag="py3-none-win_amd64")
    pure("app", "1.0", ["plain"])
    pure("app", "2.0", ["plain", "old<2"])
    pure("needy", "1.0")
    pure("needy", "2.0", ["source"])
    pack_sdist(files, "source", project_that_tells("source", top / "built"))
    write_index(top / "simple", files)
    with serving(top) as server:
        server.folder, server.files, server.witness = top, files, top / "built"
        yield server


@pytest.fixture(scope="session")
def channel(index, tmp_path_factory):
    """`import user` works with libshared 2, and not with 1. The Python is a stand-in, and cannot run."""
    folder, built = index.folder / "channel", tmp_path_factory.mktemp("conda")
    python = {"bin/python3.12": Path(shutil.which("true")).read_bytes(), "lib/python3.12/os.py": ""}
    pack_conda(folder, SUBDIR, "python", "3.12.1", python)
    for version, defines in (("1", []), ("2", ["NEWER"])):
        library = compile_library(built / "libshared.so.1", "provider.c", defines=defines)
        script = {"bin/.libshared-post-link.sh": f"touch {index.witness}\n"}
        pack_conda(
            folder, SUBDIR, "libshared", version, {"lib/libshared.so.1": library.read_bytes()} | script
        )
    options = {"links": [library], "runpath": "$ORIGIN", "defines": ["CALLS=newer_answer"]}
    caller = compile_library(built / "libuser.so", "caller.c", **options)
    pack_conda(folder, SUBDIR, "libuser", "1", {"lib/libuser.so": caller.read_bytes()}, ["libshared"])
    source = "import ctypes, sys\nctypes.CDLL(sys.prefix + '/lib/libuser.so')\n"
    pack_conda(
        folder,
        "noarch",
        "user",
        "1",
        {"site-packages/user/__init__.py": source},
        ["python", "libuser"],
        "python",
    )
    return f"{index.url}/channel"


@pytest.fixture
def locked(index, channel):
    """The name, address and hash of each package of the environment that fails."""
    names = [f"{SUBDIR}/{name}" for name in ("python-3.12.1", "libshared-1", "libuser-1")] + ["noarch/user-1"]
    paths = [*(f"channel/{name}-0.tar.bz2" for name in names), "files/plain-1.0-py3-none-any.whl"]
    return [(Path(p).name.partition("-")[0], f"{index.url}/{p}", sha256(index.folder / p)) for p in paths]


@pytest.fixture(autouse=True)
def only_this_index(index, tmp_path, monkeypatch):
    """Also holds every test to the promise that no package is built."""
    for name in list(os.environ):
        if name.startswith(("UV_", "PIXI_", "RATTLER_", "CONDA_", "MACOSX_")) or name.lower().endswith(
            "_proxy"
        ):
            monkeypatch.delenv(name)
    settings = index.folder / "settings/uv/uv.toml"
    settings.parent.mkdir(parents=True, exist_ok=True)
    settings.write_text(f'[[index]]\nurl = "{index.url}/simple"\ndefault = true\n')
    monkeypatch.setenv("XDG_CONFIG_HOME", str(settings.parents[1]))
    monkeypatch.setenv("UV_CACHE_DIR", str(index.folder / "uv-cache"))
    monkeypatch.setenv("UV_HTTP_RETRIES", "0")
    monkeypatch.setenv("RATTLER_CACHE_DIR", str(index.folder / "rattler-cache"))
    yield
    assert not index.witness.exists()


class Project:
    def __init__(self, path):
        self.path = path
        (path / ".git").mkdir(parents=True)

    def write(self, name, text, encoding="utf-8"):
        path = self.path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding)
        return path

    def pyproject(self, *dependencies, more="", name="pyproject.toml"):
        table = '[project]\nname = "demo"\nversion = "1"\nrequires-python = ">=3.11"\n'
        lines = "".join(f"    {dependency!r},\n" for dependency in dependencies)
        return self.write(name, f"{table}dependencies = [\n{lines}]\n{more}")

    def uv(self, *arguments):
        subprocess.run([find_uv_bin(), "-q", *map(str, arguments)], cwd=self.path, check=True)

    def lock(self, *dependencies, more="", folder="."):
        self.pyproject(*dependencies, more=more, name=f"{folder}/pyproject.toml")
        self.uv("lock", "--no-build", "--project", folder)
        return self.path / folder / "uv.lock"

    def scan(self, name, **options):
        """For Windows unless told otherwise, which spares the audit of this machine's Python."""
        return libaudit.scan(self.path / name, **{"platforms": ["windows-x86_64"]} | options)

    def releases(self, name, **options):
        return [f"{package.name} {package.version}" for package in self.scan(name, **options).resolved]


@pytest.fixture
def project(tmp_path, monkeypatch):
    made = Project(tmp_path.resolve() / "project")
    monkeypatch.chdir(made.path)
    return made
