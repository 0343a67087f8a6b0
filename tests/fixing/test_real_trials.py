"""`fix --execute`, for faults that no file shows."""

import json

import pytest

from tests.fixing.shelf import installed, tree
from tests.support.building import alarms
from tests.support.command import libaudit_command

CRASHES = "from ._core import call\nimport base, os\nif call() != base.EXPECTS:\n    os.abort()\n"


@pytest.fixture
def crashing(venv, shelf):
    """app aborts on a value that only its machine code holds."""
    shelf.add("app", "1.0", needs="new", ships="new", requires=["base"], source=CRASHES)
    shelf.add("base", "1.0", ships="new", source="EXPECTS = 0\n")
    shelf.install(venv, "app base")
    assert venv.run("import app").returncode < 0 and alarms(venv.scan()) == []
    return venv


def fix(venv, *options):
    done = libaudit_command("fix", venv.path, "--format=json", *options)
    return done.returncode, json.loads(done.stdout)


def test_the_nearest_release_that_really_imports_is_chosen(crashing, shelf):
    for minor in range(1, 5):
        shelf.add("base", f"1.{minor}", ships="new", source=f"EXPECTS = {2 if minor >= 3 else 0}\n")
    before = tree(crashing.path)
    assert fix(crashing)[1]["plan"] == []
    status, document = fix(crashing, "--execute")
    (step,), (finding,) = document["plan"], document["findings"]
    assert (status, step["summary"]) == (1, "change base from 1.0 to 1.3")
    assert step["resolves"] == [finding["fingerprint"]] and tree(crashing.path) == before
    assert fix(crashing, "--execute", "--apply")[0] == 0
    assert crashing.run("import app").returncode == 0 and "base==1.3" in installed(crashing.site)


def test_an_error_that_no_release_cures_is_left_and_counts(crashing, shelf):
    shelf.add("base", "1.1", ships="new", source="EXPECTS = 0\n")
    status, document = fix(crashing, "--execute")
    assert (status, document["plan"]) == (1, [])
    assert document["unfixed"][0]["tried"] == ["base 1.1: the import still fails"]


def test_a_lock_cannot_be_executed(shelf, tmp_path):
    shelf.add("app", "1.0", needs="new", ships="new")
    (tmp_path / "requirements.txt").write_text("app\n")
    done = libaudit_command("fix", tmp_path / "requirements.txt", "--execute")
    assert done.returncode == 2 and "--execute cannot run" in done.stderr


@pytest.mark.parametrize("moved", ["app", "base"])
def test_a_cure_that_only_uncovers_a_plain_error_is_carried_further(venv, shelf, moved):
    source = "from ._core import call\nimport base\nbase.helper\n"
    shelf.add("app", "1.0", needs="new", requires=["base"], source=source)
    shelf.add("base", "1.0", ships="old", source="")
    shelf.add("base", "1.1", ships="new", source="")
    if moved == "base":
        shelf.add("base", "1.2", ships="new", source="helper = 1\n")
    else:
        shelf.add("app", "1.1", needs="new", requires=["base"])
    shelf.install(venv, "app==1.0 base==1.0")
    assert [step["summary"] for step in fix(venv)[1]["plan"]] == ["change base from 1.0 to 1.1"]
    assert "--execute" in libaudit_command("fix", venv.path, "--apply").stdout
    assert venv.run("import app").returncode and libaudit_command("fix", venv.path, "--undo").returncode == 0

    status, document = fix(venv, "--execute", "--apply")

    expected = {"app": ["app==1.1", "base==1.1"], "base": ["app==1.0", "base==1.2"]}
    assert (status, installed(venv.site), venv.run("import app").returncode) == (0, expected[moved], 0)
    assert len(document["plan"]) == (2 if moved == "app" else 1)


def test_a_plan_says_that_an_import_will_still_fail(venv, shelf):
    shelf.add("app", "1.0", needs="new", requires=["base"], source="from ._core import call\n1 / 0\n")
    for version, age in (("1.0", "old"), ("1.1", "new")):
        shelf.add("base", version, ships=age)
    shelf.install(venv, "app base==1.0")
    (limit,) = fix(venv, "--execute")[1]["limits"]
    assert limit.startswith("`import app` will still fail: ZeroDivisionError")
