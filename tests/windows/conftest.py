import pytest

from tests.windows.building import Folder, Installation


@pytest.fixture
def python(tmp_path):
    return Installation(tmp_path.resolve() / "Python312")


@pytest.fixture
def conda(tmp_path):
    return Installation(tmp_path.resolve() / "conda", conda=True)


@pytest.fixture
def wheels(tmp_path):
    return Folder(tmp_path.resolve() / "wheels")
