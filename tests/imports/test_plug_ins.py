"""Imports that no statement spells out: entry points, and the library behind mypyc's shims."""

import pytest

from libaudit.hosts.python.evaluator import toplevel
from tests.support.building import Package, Venv, alarms, compile_library
from tests.support.mutating import garbled, outcomes

ERROR = ["error load-missing-library"]
ANNOUNCED = "[app.fast]\nGPU = native:call [cuda]\n\n# none of them native\n[app.plain]\n  cpu = json:dumps\n"
PRELUDE = "from importlib.metadata import entry_points\n"
WAYS = {
    "loop": "for entry in entry_points(group={!r}):\n    entry.load()",
    "function": "def start():\n    for entry in entry_points(group={!r}):\n        entry.load()\nstart()",
    "select": "[entry.load() for entry in entry_points().select(group={!r})]",
    "by name": "found = entry_points(group={!r})\nif 'GPU' in found.names:\n    found['GPU'].load()",
    "only if there are any": "if entry_points(group={!r}, name='GPU'):\n    import native",
}


@pytest.fixture(scope="module")
def host(tmp_path_factory):
    folder = tmp_path_factory.mktemp("plug-ins")
    venv = Venv(folder / "env")
    venv.package("native").extension(links=[compile_library(folder / "libgone.so.1", "provider.c")])
    package = venv.package("app", "")

    def with_source(source, announced=None):
        (venv.site / "native-1.0.dist-info/entry_points.txt").write_bytes(announced or ANNOUNCED.encode())
        package.file("__init__.py", f"{PRELUDE}{source}\n")
        return venv

    return with_source


def verdicts(venv):
    return venv.run("import app").returncode != 0, alarms(venv.scan("app"))


@pytest.mark.parametrize("way", WAYS.values(), ids=WAYS)
def test_a_broken_plug_in_fails_the_package_that_loads_it(host, way):
    assert verdicts(host(way.format("app.fast"))) == (True, ERROR)
    assert verdicts(host(way.format("app.plain"))) == (False, [])
    assert verdicts(host(way.format("nobody"))) == (False, [])


def test_so_it_does_in_a_skimmed_package(host, monkeypatch):
    monkeypatch.setattr(toplevel, "_STEPS_IN_FULL", -1)
    assert verdicts(host(WAYS["function"].format("app.fast"))) == (True, ERROR)


@pytest.mark.parametrize(
    "body", ["print(entry.name)", "try:\n        entry.load()\n    except Exception:\n        pass"]
)
def test_a_plug_in_that_is_only_listed_or_tried_fails_nothing(host, body):
    assert verdicts(host(f"for entry in entry_points(group='app.fast'):\n    {body}")) == (False, [])


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_entry_points_as_windows_saves_them(host, encoding):
    venv = host(WAYS["loop"].format("app.fast"), ANNOUNCED.replace("\n", "\r\n").encode(encoding))
    assert alarms(venv.scan("app")) == ERROR


def test_damaged_entry_points_are_a_gap(host):
    (gap,) = host(WAYS["loop"].format("app.fast"), b"[app.fast]\nno value\n").scan("app").gaps
    assert gap.path.endswith("entry_points.txt")
    assert "not a list of entry points" in gap.reason


def test_a_shim_fails_without_its_library(tmp_path):
    venv = Venv(tmp_path / "env")
    package = Package(venv.site, "compiled", "1.0", (), "")
    package.file("compiled/__init__.py", "from . import shim\n")
    package.library("compiled/shim.abi3.so", "mypyc_shim.c", soname=None)
    library = package.extension(name="0a1b__mypyc")
    assert venv.run("import compiled").returncode == 0
    assert alarms(venv.scan()) == []
    assert str(library) in venv.scan("compiled").loaded

    library.unlink()
    assert "0a1b__mypyc" in venv.run("import compiled").stderr
    assert alarms(venv.scan()) == alarms(venv.scan("compiled")) == ["error install-broken"]


def test_garbled_entry_points_are_followed_or_a_gap(host):
    def attempt(random):
        way = random.choice(list(WAYS.values())).format("app.fast")
        assert alarms(host(way, garbled(random, ANNOUNCED).encode()).scan("app")) in ([], ERROR)

    assert outcomes(attempt, 15)["read"]


@pytest.mark.parametrize("wanted", ["name='GPU'", "group='app.fast', module='native'"])
def test_a_choice_of_entry_points_that_is_not_followed_is_a_gap(host, wanted):
    venv = host(f"for entry in entry_points({wanted}):\n    entry.load()")
    assert venv.run("import app").returncode != 0
    assert [gap.kind for gap in venv.scan("app").gaps] == ["source"]
