import re

import pytest

from tests.support.command import libaudit_command


@pytest.mark.parametrize("option", ["--version", "--help"])
def test_help_imports_nothing_of_the_audit(option):
    result = libaudit_command(option, env={"PYTHONPROFILEIMPORTTIME": 1})

    imported = set(re.findall(r"\| +(libaudit\.\w+|lief|elftools|packaging)\b", result.stderr))
    assert result.returncode == 0
    assert imported <= {f"libaudit.{name}" for name in ("cli", "errors", "version", "wording", "filesystem")}


@pytest.mark.parametrize(
    ("typed", "offered"),
    [("sc", "scan"), ("scan --write-b", "--write-baseline"), ("scan --ignore openmp-f", "openmp-fork")],
)
def test_the_shell_completes_commands_options_and_rules(typed, offered):
    words = {"COMP_WORDS": f"libaudit {typed}", "COMP_CWORD": len(typed.split())}

    result = libaudit_command(env={"_LIBAUDIT_COMPLETE": "complete_bash", **words})

    assert result.stdout.split() == [offered]
