"""A repository adopts the gate, as a team would."""

import json
import shutil

import pytest

import libaudit
from tests.support.building import Venv, compile_library
from tests.support.command import libaudit_command
from tests.support.reports import check_sarif_schema, place_of, sarif_results, valid_report


@pytest.fixture
def repository(tmp_path, monkeypatch):
    folder = tmp_path / "repository"
    (folder / ".git").mkdir(parents=True)
    (folder / "requirements.txt").write_text("# the application\nold==1.0\nNew>=1\n")
    monkeypatch.chdir(folder)
    return folder


def add_broken_package(venv, name, absent="libabsent.so.1", source="from ._core import call\n"):
    library = compile_library(venv.path.parent / "elsewhere" / absent, "provider.c")
    venv.package(name, source).extension("caller.c", links=[library])


def test_a_baseline_lets_only_a_new_conflict_fail(repository, contended):
    def scan(*options):
        return libaudit_command("scan", contended.path, *options)

    assert scan().returncode == 1
    assert scan("--write-baseline", "baseline.json").returncode == 0
    (repository / "libaudit.toml").write_text('baseline = "baseline.json"\n')
    accepted = scan()
    assert (accepted.returncode, "1 in the baseline" in accepted.stdout) == (0, True)

    add_broken_package(contended, "engine")
    contended.package("toolkit", "import engine\n", requires=["engine>=1"])
    (repository / "requirements.txt").write_text("# the application\nold==1.0\nNew>=1\ntoolkit[fast]\n")
    assert "libabsent.so.1" in contended.run("import toolkit").stderr
    again = scan("--format", "sarif")

    assert again.returncode == 1
    (result,) = sarif_results(again.stdout)
    assert (result["ruleId"], place_of(result)) == ("load-missing-library", ("requirements.txt", 4))
    check_sarif_schema(again.stdout)


def test_a_baseline_survives_another_folder_and_a_rebuilt_wheel(repository, tmp_path):
    here, there = Venv(tmp_path / "here"), Venv(tmp_path / "far/there")
    add_broken_package(here, "engine", "libabsent-0123abcd.so.1.0.0")
    add_broken_package(there, "engine", "libabsent-fedc9876.so.1.2.0")

    for venv in (here, there):
        libaudit_command("scan", venv.path, "--write-baseline", f"{venv.path.name}.json")

    assert (repository / "here.json").read_text() == (repository / "there.json").read_text()
    assert libaudit.scan(there.path).fails()
    assert not libaudit.scan(there.path, baseline="here.json").fails()


def test_an_optional_module_that_becomes_required_fails_again(repository, venv):
    add_broken_package(venv, "engine", source="")
    libaudit_command("scan", venv.path, "--write-baseline", "baseline.json")
    assert [
        row["severity"] for row in json.loads((repository / "baseline.json").read_text())["findings"]
    ] == ["note"]

    (venv.site / "engine/__init__.py").write_text("from . import _core\n")

    assert libaudit.scan(venv.path, baseline="baseline.json").fails()


def test_a_new_package_that_meets_an_accepted_cause_fails_again(repository, venv):
    add_broken_package(venv, "first")
    libaudit_command("scan", venv.path, "--write-baseline", "baseline.json")
    venv.package("healthy").extension("provider.c", "caller.c")
    assert not libaudit.scan(venv.path, baseline="baseline.json").fails()

    add_broken_package(venv, "new")
    result = libaudit_command("scan", venv.path, "--baseline", "baseline.json", "--format", "github")

    assert result.returncode == 1
    assert result.stdout.startswith("::error file=requirements.txt,line=3,")
    assert "does not accept it for new" in result.stdout


def test_the_command_and_the_function_read_the_same_settings(repository, contended):
    add_broken_package(contended, "engine")
    (repository / "pyproject.toml").write_text(
        '[tool.libaudit]\nfail-on = "warning"\nseverity = { load-missing-symbol = "warning" }\n'
        'ignore = [{ library = "libabsent", reason = "in the image" }, { package = "gone", reason = "x" }]\n'
    )

    report, command = libaudit.scan(contended.path), libaudit_command("scan", contended.path, "--format=json")

    document = valid_report(command.stdout)
    assert (report.fails(), command.returncode) == (True, 1)
    assert [f["fingerprint"] for f in document["findings"]] == [f.fingerprint for f in report.findings]
    assert document["findings"][0]["severity"] == "warning"
    assert [(item["by"], item["reason"]) for item in document["accepted"]] == [("ignore", "in the image")]
    assert document["unused_ignores"] == ["package gone"]
    assert libaudit_command("scan", contended.path, "--fail-on", "error").returncode == 0
    assert libaudit_command("scan", contended.path, "--ignore", "load-missing-symbol").returncode == 0


def test_declared_import_orders_are_all_that_is_audited(repository, contended):
    def scan(orders, **options):
        (repository / "libaudit.toml").write_text(f"imports = {orders}\n")
        return libaudit.scan(contended.path, **options)

    safe = scan([["new", "old"], ["old"]])
    assert not safe.fails()
    assert "audited only the 2 import orders that libaudit.toml lists" in safe.limits
    assert scan([["new", "old"], ["old", "new"]]).fails()
    assert scan(["new", "old"], imports=["old", "new"]).fails()
    with pytest.raises(libaudit.UsageError, match=r"libaudit\.toml: imports: .*'olld'.*did you mean old"):
        scan(["olld"])


def test_the_target_machine_comes_from_the_settings_unless_given(repository, contended):
    (repository / "libaudit.toml").write_text('glibc = 2.1\nimports = ["old"]\n')
    (contended.site / "old/__init__.py").write_text("from ._core import call\nimport newest\n")
    source = repository / "random.c"
    source.write_text("#include <sys/random.h>\nint fixture_main(void) { return getrandom(0, 0, 0); }\n")
    contended.package("newest").extension(source)

    assert "load-missing-version" in [finding.rule for finding in libaudit.scan(contended.path).findings]
    assert not libaudit.scan(contended.path, glibc="2.36").fails()


def test_confirm_adds_its_verdict_only_when_asked(repository, contended):
    plain, tried = (
        valid_report(libaudit_command("scan", contended.path, "--format=json", *more).stdout)["findings"][0]
        for more in ([], ["--confirm"])
    )

    assert "confirmed" not in plain and "confirmed" not in plain["remedies"][0]
    assert (tried["confirmed"], tried["remedies"][0]["confirmed"]) == (True, True)


def test_a_copy_of_the_environment_is_no_difference(repository, contended, tmp_path):
    copy = shutil.copytree(contended.path, tmp_path / "far/copy", symlinks=True)

    result = libaudit_command("diff", contended.path, copy)

    assert (result.returncode, result.stdout) == (0, "no differences: all 2 are alike\n")
