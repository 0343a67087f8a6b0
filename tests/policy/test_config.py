import pytest

from libaudit import UsageError
from libaudit.policy.config import Config, load_config
from libaudit.policy.ignores import Ignore

SETTINGS = """\
fail-on = "warning"
glibc = 2.30
cuda-driver = "535.104"
cuda-arch = 86
imports = [["a", "b"], ["c"]]
baseline = "ci/baseline.json"
severity = { openmp-fork = "error" }
ignore = [{ rule = "qt-duplicate", package = "viewer", reason = "headless" }]
"""
EXPECTED = Config(
    "libaudit.toml",
    "warning",
    (("a", "b"), ("c",)),
    "2.30",
    "535.104",
    "86",
    "ci/baseline.json",
    {"openmp-fork": "error"},
    (Ignore("headless", "qt-duplicate", "viewer"),),
)


@pytest.fixture(autouse=True)
def in_a_project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(
    "saved",
    [
        SETTINGS.encode(),
        SETTINGS.replace("\n", "\r\n").encode("utf-8-sig"),
        SETTINGS.encode("utf-16"),
        SETTINGS.replace("fail-on", "Fail_On").replace("warning", "WARNING").replace("qt-", "QT_").encode(),
        f"[tool.libaudit]\n{SETTINGS}".encode(),
    ],
)
def test_settings_are_read_however_they_were_saved(tmp_path, saved):
    (tmp_path / "libaudit.toml").write_bytes(saved)

    assert load_config(None) == EXPECTED


def test_the_nearest_file_with_settings_wins_and_paths_start_at_it(tmp_path, monkeypatch):
    (tmp_path / "pyproject.toml").write_text(f"[tool.libaudit]\n{SETTINGS}")
    (tmp_path / "a/b").mkdir(parents=True)
    (tmp_path / "a/pyproject.toml").write_text('[project]\ndependencies = ["libaudit"]\n')
    (tmp_path / "a/b/pyproject.toml").write_text("another tool's [broken file")
    monkeypatch.chdir(tmp_path / "a/b")

    assert load_config(None).baseline == "../../ci/baseline.json"
    with pytest.raises(UsageError, match=r"has no \[tool.libaudit\]"):
        load_config("../pyproject.toml")
    with pytest.raises(UsageError, match=r"absent\.toml: no such file"):
        load_config("absent.toml")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('failon = "note"', "unknown key 'failon'.*did you mean fail-on"),
        ('fail-on = "fatal"', "one of error, warning, note, never"),
        ('fail-on = "note"\nfail_on = "error"', "given twice"),
        ('severity = { openmp-dupicate = "note" }', "did you mean openmp-duplicate"),
        ('severity = { openmp-fork = "off" }', "one of error, warning, note"),
        ('severity = "note"', "must be a table"),
        ('ignore = ["openmp-fork"]', "must be a table"),
        ('[[ignore]]\nrule = "openmp-fork"', "needs a reason"),
        ('[[ignore]]\nreason = "all of it"', "needs a rule, a package or a library"),
        ('[[ignore]]\npackage = ""\nreason = "x"', "not empty"),
        ('[[ignore]]\npackge = "a"\nreason = "x"', "did you mean package"),
        ('[[ignore]]\npackage = "a"\nreason = "x"\nglibc = "2.28"', "move it above"),
        ("imports = [[]]", "list of orders"),
        ("imports = [1]", "list of orders"),
        ("glibc = ", "not valid TOML"),
        ('baseline = "ci\\base.json"', "backslash as an escape"),
        ('fail-on = "note"\n[tool.libaudit]\nglibc = "2.28"', "fail-on lies outside"),
    ],
)
def test_a_mistake_is_named_with_its_file(tmp_path, text, cause):
    (tmp_path / "libaudit.toml").write_text(text)

    with pytest.raises(UsageError, match=rf"^libaudit\.toml.*{cause}"):
        load_config(None)


@pytest.mark.parametrize("table", ["libaudit", "tools.libaudit"])
def test_settings_in_a_misnamed_table_are_not_passed_over(tmp_path, table):
    (tmp_path / "pyproject.toml").write_text(f"[{table}]\n{SETTINGS}")

    with pytest.raises(UsageError, match=rf"one \[tool.libaudit\] table, not in \[{table}\]"):
        load_config(None)
