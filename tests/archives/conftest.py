import tempfile

import pytest

from tests.support.building import compile_library
from tests.support.packing import RootVenv, assemble_root


@pytest.fixture(autouse=True)
def temporary_folder(tmp_path, monkeypatch):
    """Every test also shows that the scratch folder is gone afterwards."""
    folder = tmp_path / "temporary"
    folder.mkdir()
    monkeypatch.setenv("TMPDIR", str(folder))
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    yield folder
    assert list(folder.iterdir()) == []


@pytest.fixture
def root(tmp_path):
    return assemble_root(tmp_path / "root")


@pytest.fixture
def library(tmp_path):
    return compile_library(tmp_path / "host/libneeded.so.1", "provider.c")


@pytest.fixture
def app(root, library):
    """/opt/venv in the root, with a package that needs libneeded.so.1, which the root does not have."""
    venv = RootVenv(root, "/opt/venv")
    venv.package("app").extension("caller.c", links=[library])
    return venv
