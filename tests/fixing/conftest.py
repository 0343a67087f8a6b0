import subprocess
import sys
from pathlib import Path

import pytest

from tests.fixing.shelf import Builds, Shelf, SlimVenv, copy_python


@pytest.fixture(scope="session")
def builds(tmp_path_factory):
    return Builds(tmp_path_factory.mktemp("builds"))


@pytest.fixture(scope="session")
def python(tmp_path_factory):
    return copy_python(tmp_path_factory.mktemp("python").resolve())


@pytest.fixture
def shelf(tmp_path, monkeypatch, builds):
    """The only index that uv and pip can see."""
    shelf = Shelf(tmp_path / "index", builds)
    for name in ("UV_DEFAULT_INDEX", "PIP_INDEX_URL"):
        monkeypatch.setenv(name, shelf.folder.as_uri())
    for name in ("UV_INDEX", "UV_INDEX_URL", "UV_EXTRA_INDEX_URL", "UV_FIND_LINKS", "PIP_FIND_LINKS"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("UV_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setenv("PIP_CONFIG_FILE", "/dev/null")
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=":")
    monkeypatch.chdir(tmp_path)
    return shelf


@pytest.fixture
def venv(tmp_path, python):
    """It lies in a project's folder."""
    return SlimVenv(tmp_path / "project/.venv", python)


@pytest.fixture
def outdated(shelf, venv):
    """`import app` fails, since the library in base 1.0 lacks a function."""
    shelf.add("app", "1.0", needs="new", requires=["base"])
    shelf.add("base", "1.0", ships="old")
    shelf.install(venv, "app base")
    return venv


@pytest.fixture
def sh():
    return lambda command: subprocess.run(command, shell=True, capture_output=True, text=True, input="y\n")
