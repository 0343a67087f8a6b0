"""Garbled locks end in a report or a LibauditError. They are read offline, so no garbled address is used."""

import pytest
import yaml

import libaudit
from tests.support.indexes import SUBDIR, sha256
from tests.support.mutating import garbled, outcomes

CHOICES = """
[project.optional-dependencies]
more = ["extra; python_version > '3'"]
[dependency-groups]
dev = ["tool", {include-group = "site"}]
site = ["docs"]
[tool.uv]
default-groups = ["dev"]
constraint-dependencies = ["plain<2"]
sources.docs = {path = "../docs-1.0-py3-none-any.whl"}
"""
POETRY = """\
[tool.poetry]
extras.more = ["extra"]
group.dev = {optional = false, dependencies.tool = "~1.0"}
[tool.poetry.dependencies]
python = "^3.10"
app = [{version = "^1.0", python = ">=3.8", extras = []}]
extra = {version = "*", optional = true, markers = "os_name == 'nt'"}
"""
REQUIREMENTS = """\
# compiled with Python 3.12
--index-url {url}/simple
--only-binary :all:
-c limits.txt
-r limits.txt
app[none]==1.0 ; python_version >= "3.8"  # why
tool @ {url}/files/tool-1.0-py3-none-any.whl
-e ./folder
"""


def survives(path, scan):
    text = path.read_text()
    assert scan(offline=False).resolved

    def attempt(random):
        path.write_text(garbled(random, text))
        scan(offline=True)

    assert outcomes(attempt, 12)["refused"]


def poetry_lock(index):
    text = '[extras]\nmore = ["extra"]\n[metadata]\nlock-version = "2.0"\npython-versions = "^3.10"\n'
    for name, more in (("app", 'dependencies.plain = ">=1"'), ("plain", 'groups = ["main"]'), ("tool", "")):
        (path,) = index.files.glob(f"{name}-1.0*")
        file = f'{{file = "{path.name}", hash = "sha256:{sha256(path)}"}}'
        text += f'[[package]]\nname = "{name}"\nversion = "1.0"\nfiles = [{file}]\n{more}\n'
    return text


@pytest.mark.parametrize("name", ["uv.lock", "pylock.toml", "pyproject.toml"])
def test_uvs_files(project, index, name):
    wheel = "docs-1.0-py3-none-any.whl"
    (project.path.parent / wheel).write_bytes((index.files / wheel).read_bytes())
    project.lock("app<2", "winonly; sys_platform == 'win32'", more=CHOICES)
    project.uv("export", "--frozen", "-o", "pylock.toml")
    survives(project.path / name, lambda offline: project.scan(name, offline=offline))


@pytest.mark.parametrize("name", ["poetry.lock", "pyproject.toml"])
def test_poetrys_files(project, index, name):
    project.write("pyproject.toml", POETRY)
    project.write("poetry.lock", poetry_lock(index))
    survives(project.path / name, lambda offline: project.scan(name, offline=offline))


def test_requirements(project, index):
    project.write("limits.txt", "plain<1.1\n")
    project.pyproject("extra", name="folder/pyproject.toml")
    path = project.write("requirements.txt", REQUIREMENTS.format(url=index.url))
    survives(path, lambda offline: project.scan(path.name, offline=offline))


@pytest.mark.parametrize("name", ["environment.yml", "pixi.lock", "conda-lock.yml", "explicit.txt"])
def test_condas_files(project, channel, locked, name):
    pytest.importorskip("rattler", reason="needs py-rattler")
    conda = [(package, url, digest) for package, url, digest in locked if not url.endswith(".whl")]
    pixi = {"channels": [{"url": channel}], "packages": {SUBDIR: [{"conda": url} for _, url, _ in conda]}}
    documents = {
        "environment.yml": {
            "channels": [channel],
            "dependencies": ["user", "libshared=1", {"pip": ["tool"]}],
        },
        "pixi.lock": {
            "version": 6,
            "environments": {"default": pixi},
            "packages": [{"conda": url, "sha256": digest} for _, url, digest in conda],
        },
        "conda-lock.yml": {
            "version": 1,
            "metadata": {"platforms": [SUBDIR]},
            "package": [
                {
                    "name": package,
                    "manager": "conda",
                    "platform": SUBDIR,
                    "url": url,
                    "hash": {"sha256": digest},
                }
                for package, url, digest in conda
            ],
        },
    }
    explicit = "@EXPLICIT\n" + "".join(f"{url}#{digest}\n" for _, url, digest in conda) + "# pip tool==1.0\n"
    path = project.write(name, yaml.dump(documents[name], sort_keys=False) if name in documents else explicit)
    survives(path, lambda offline: libaudit.scan(path, offline=offline))
