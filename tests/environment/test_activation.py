"""The variables that conda sets from data as it activates a prefix."""

import json

import pytest

import libaudit
from tests.support.building import alarms, compile_library, compile_program
from tests.support.command import libaudit_command


@pytest.fixture
def prefix(tmp_path):
    """bin/tool starts only with `extra` on the search path, which a package's variables put there."""
    top = tmp_path / "conda"
    library = compile_library(top / "extra/libshared.so.1", "provider.c")
    compile_program(top / "bin/tool", links=[library], defines=["CALLS=answer"])
    for folder in ("conda-meta", "etc/conda/env_vars.d"):
        (top / folder).mkdir(parents=True)
    for name, value in (("a.json", "/nowhere"), ("b.json", str(top / "extra"))):
        (top / "etc/conda/env_vars.d" / name).write_text(
            json.dumps({"LD_LIBRARY_PATH": value, "TOKEN": "secret"})
        )
    return top


def test_the_last_packages_variables_apply_and_are_said(prefix):
    report = libaudit.scan(prefix)
    assert (alarms(report), report.limits) == (
        [],
        ("audited as after conda activate, which sets LD_LIBRARY_PATH",),
    )


@pytest.mark.parametrize("value", ["/nowhere", "***unset***"])
def test_the_environments_own_win_over_the_packages(prefix, value):
    (prefix / "conda-meta/state").write_text(json.dumps({"env_vars": {"LD_LIBRARY_PATH": value}}))
    (finding,) = libaudit.scan(prefix / "bin/tool").findings
    assert ("/nowhere" in finding.reproducer, "secret" in finding.reproducer) == (value == "/nowhere", False)


def test_what_the_user_has_or_gives_wins(prefix):
    for variables in ({"LD_LIBRARY_PATH": None}, {"CONDA_PREFIX": str(prefix)}):
        assert alarms(libaudit.scan(prefix, env=variables)) == ["error load-missing-library"]
    assert "libshared.so.1 is not found" in libaudit_command("run", "--", prefix / "bin/tool").stdout


def test_a_damaged_table_is_a_gap(prefix):
    (prefix / "conda-meta/state").write_text("[1")
    assert [gap.path for gap in libaudit.scan(prefix).gaps] == [str(prefix / "conda-meta/state")]
