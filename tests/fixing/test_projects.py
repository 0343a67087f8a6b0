"""A fix in a project's files, and in a lock alone."""

import platform
import subprocess
import tomllib

import pytest

import libaudit
from libaudit.fixing.places import undo
from libaudit.fixing.projects.conda_lists import EnvironmentFile, PinnedFile
from libaudit.fixing.projects.documents import Wish
from libaudit.fixing.projects.manifests import Manifest
from libaudit.fixing.projects.requirements import RequirementsFile
from tests.fixing.shelf import applied, installed, moves, tree
from tests.support.tools import tool

HEAD = '[project]\nname = "p"\nversion = "1"\nrequires-python = ">=3.11"\n'


def uv(project, *arguments):
    subprocess.run([tool("uv"), "-q", *map(str, arguments)], cwd=project, check=True)


def test_the_next_sync_of_a_uv_project_keeps_the_fix(outdated, shelf):
    project = outdated.path.parent
    (project / "pyproject.toml").write_text(f'{HEAD}dependencies = [\n  "app",  # ours\n]\n')
    uv(project, "sync")
    for version in ("1.1", "1.2"):
        shelf.add("base", version, ships="new")
    before = tree(project)
    applied(outdated.path)
    assert (project / "pyproject.toml").read_text() == (
        f'{HEAD}dependencies = [\n  "app",  # ours\n]\n\n[tool.uv]\nconstraint-dependencies = ["base>=1.1"]\n'
    )
    uv(project, "sync", "--locked")
    assert installed(outdated.site) == ["app==1.0", "base==1.1"]
    undo(str(project), {})
    assert tree(project) == before


@pytest.mark.parametrize(
    ("name", "library", "supplier", "requires"),
    [
        ("pysdl2", "libSDL2-9.so", "pysdl2-dll", []),
        ("psycopg", "libpq.so.77", "psycopg-binary", ["psycopg-binary==1.0; extra == 'binary'"]),
        (
            "engine",
            "libengine.so",
            "engine-cpu",
            [f"engine-{x}==1.0; extra == '{x}'" for x in ("gpu", "cpu")],
        ),
    ],
)
def test_a_wheel_that_brings_the_library_becomes_a_dependency(venv, shelf, name, library, supplier, requires):
    source = f"import ctypes\ntry:\n    import bundle\nexcept ImportError:\n    ctypes.CDLL({library!r})\n"
    shelf.add(name, "1.0", source=source, requires=requires)
    for version in ("1.0", "2.0"):
        shelf.add(supplier.replace("-", "_"), version, module="bundle")
    project, version = venv.path.parent, "1.0" if requires else "2.0"
    (project / "pyproject.toml").write_text(f'{HEAD}dependencies = ["{name}"]\n')
    uv(project, "sync")
    assert venv.run(f"import {name}").returncode != 0
    assert moves(applied(venv.path)) == [(supplier, None, version)]
    assert f'dependencies = ["{name}", "{supplier}=={version}"]' in (project / "pyproject.toml").read_text()
    uv(project, "sync", "--locked")
    assert venv.run(f"import {name}").returncode == 0


def test_a_pin_is_kept_where_another_fix_exists_and_otherwise_named(outdated, shelf):
    requirements = outdated.path.parent / "requirements.txt"
    requirements.write_text("app\nbase==1.0  # careful\n")
    shelf.add("base", "1.1", ships="new")
    plan = libaudit.plan(outdated.path)
    assert plan.steps[0].details[0].startswith("your pin base==1.0 in requirements.txt has to move")
    assert "+base==1.1  # careful" in plan.files[0].diff
    shelf.add("app", "0.5", needs="old", requires=["base"])
    assert moves(libaudit.plan(outdated.path)) == [("app", "1.0", "0.5")]


@pytest.mark.parametrize("name", ["uv.lock", "pylock.toml", "requirements.txt"])
def test_a_lock_alone_is_fixed(outdated, shelf, tmp_path, name):
    project = tmp_path / "alone"
    project.mkdir()
    (project / "pyproject.toml").write_text(f'{HEAD}dependencies = ["app"]\n')
    uv(project, "lock") if name == "uv.lock" else uv(project, "export", "--no-emit-project", "-o", name)
    shelf.add("base", "1.1", ships="new")
    before = tree(project)
    assert moves(applied(project / name)) == [("base", "1.0", "1.1")]
    if name == "uv.lock":
        uv(project, "lock", "--check")
    else:
        uv(project, "pip", "sync", "--require-hashes", "--python", outdated.python, name)
        assert outdated.run("import app").returncode == 0
    undo(str(project / name), {})
    assert tree(project) == before


def test_a_release_has_to_exist_for_every_platform_of_a_lock(outdated, shelf, tmp_path):
    (tmp_path / "requirements.txt").write_text("app; sys_platform == 'linux'\nbase==1.0\n")
    for version in ("1.1", "1.2"):
        shelf.add("base", version, ships="new")
    for version in ("1.0", "1.2"):
        shelf.add("base", version, tag="py3-none-win_amd64")
    here = f"linux-{platform.machine()}"
    plan = libaudit.plan(tmp_path / "requirements.txt", platforms=[here, "windows-x86_64"])
    assert moves(plan) == [("base", "1.0", "1.2")]


UP, DOWN = Wish("pandas", "wheel", "2.0.3", "2.2.2"), Wish("numpy", "wheel", "2.2.6", "1.26.4")
SWAP = [Wish("cv", "wheel", "4.1", None), Wish("cv-headless", "wheel", None, "4.1", instead_of="cv")]


def edited(tmp_path, kind, name, data, wishes, *more):
    (tmp_path / name).write_bytes(data if isinstance(data, bytes) else data.encode())
    document = kind(str(tmp_path / name), lambda text: "win32" not in text, *more)
    text = document.edited(wishes, adds=True)
    return document.encoded(text) if isinstance(data, bytes) else text


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("Pandas[excel] >= 2.0  # why\n", "Pandas[excel]==2.2.2  # why\n"),
        ("pandas<2.1 ; os_name == 'posix'", "pandas==2.2.2 ; os_name == 'posix'"),
        (
            "pandas==1; sys_platform == 'win32'\npandas\n",
            "pandas==1; sys_platform == 'win32'\npandas==2.2.2\n",
        ),
        ("# pandas\n-e .\n\nsix", "# pandas\n-e .\n\nsix\npandas==2.2.2\n"),
        (
            "pandas==2.0.3 \\\n    --hash=sha256:a \\\n    --hash=sha256:b\n    # via app\n",
            "pandas==2.2.2 \\\n    --hash=sha256:new\n    # via app\n",
        ),
    ],
)
def test_requirements_files(tmp_path, before, after):
    assert edited(tmp_path, RequirementsFile, "r.txt", before, [UP], lambda pin: ["sha256:new"]) == after


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_a_file_keeps_its_encoding_and_line_endings(tmp_path, encoding):
    data = "pandas==2.0.3\r\n# café au lait\r\ncv\r\n".encode(encoding)
    expected = "pandas==2.2.2\r\n# café au lait\r\ncv-headless==4.1\r\n".encode(encoding)
    assert edited(tmp_path, RequirementsFile, "r.txt", data, [UP, *SWAP], None) == expected


def test_a_uv_project_gets_bounds(tmp_path):
    text = f'{HEAD}dependencies = ["pandas>=1.5,<2.1", "numpy>=1.20", "cv"]  # kept\n'
    assert edited(tmp_path, Manifest, "pyproject.toml", text, [UP, DOWN, *SWAP], "uv") == (
        f'{HEAD}dependencies = ["pandas>=2.2.2", "numpy>=1.20,<=1.26.4", "cv-headless==4.1"]  # kept\n'
    )


def test_poetrys_and_pixis_tables(tmp_path):
    text = '[tool.poetry.dependencies]\npandas = {version = "~2.0", extras = ["x"]}  # kept\nsix = "^1.4"\n'
    result = edited(tmp_path, Manifest, "pyproject.toml", text, [UP, DOWN], "poetry")
    assert "# kept" in result and tomllib.loads(result)["tool"]["poetry"]["dependencies"] == {
        "pandas": {"version": "==2.2.2", "extras": ["x"]},
        "six": "^1.4",
        "numpy": "==1.26.4",
    }
    pins = Manifest(str(tmp_path / "pyproject.toml"), bool, "poetry").pins()
    assert list(map(str, pins)) == ["pandas>=2.0,<2.1", "six>=1.4,<2"]
    wishes = [Wish("hdf5", "conda", "1.14", "1.14", "mpi_1"), UP]
    result = edited(tmp_path, Manifest, "pixi.toml", '[dependencies]\nhdf5 = "1.*"\n', wishes, "pixi")
    assert tomllib.loads(result) == {
        "dependencies": {"hdf5": {"version": "==1.14", "build": "mpi_1"}},
        "pypi-dependencies": {"pandas": "==2.2.2"},
    }


def test_condas_lists(tmp_path):
    text = (
        "channels:\n  - hdf5\ndependencies:\n  - conda-forge::hdf5 >=1.10  # kept\n  - pip:\n"
        '    - "pandas<2.1"\n  - zlib\nvariables:\n  A: b\n'
    )
    wishes = [Wish("hdf5", "conda", "1.10.6", "1.10.5"), Wish("icu", "conda", "75", "73"), UP, DOWN]
    assert edited(tmp_path, EnvironmentFile, "environment.yml", text, wishes) == (
        "channels:\n  - hdf5\ndependencies:\n  - conda-forge::hdf5=1.10.5  # kept\n  - pip:\n"
        '    - "pandas==2.2.2"\n    - numpy==1.26.4\n  - zlib\n  - icu=73\nvariables:\n  A: b\n'
    )
    pinned = "hdf5 1.10.*\nicu >=74  # kept\n"
    assert edited(tmp_path, PinnedFile, "pinned", pinned, wishes) == "hdf5 1.10.*\nicu=73  # kept\n"
