"""Packages that pick a library, and the names of its functions, by a condition that no file decides."""

import pytest

from tests.support.building import alarms

# As pycryptodome does, by the processor.
PICKS = """
import ctypes, os, random

def pick():
    if random.random() < 2:
        file, name = "libhere.so", {name!r}
    else:
        file, name = {other!r}, {other_name!r}
    try:
        library = ctypes.CDLL(os.path.join(os.path.dirname(__file__), file))
    except OSError:
        return None
    return getattr(library, name)

function = pick()
"""


def verdict(venv, name, other, other_name="other_answer"):
    venv.package("app", PICKS.format(name=name, other=other, other_name=other_name)).library("libhere.so")
    report = venv.scan("app")
    return venv.run("import app").returncode, alarms(report), {gap.kind for gap in report.gaps}


@pytest.mark.parametrize("is_shipped", [True, False])
def test_a_library_is_not_asked_for_the_names_of_another(venv, is_shipped):
    other = venv.package("other", "").library("libother.so", defines=["answer=other_answer"])
    assert verdict(venv, "answer", str(other) if is_shipped else "libother.so") == (0, [], set())


def test_a_library_with_none_of_the_names_fails(venv):
    assert verdict(venv, "newer_answer", "libother.so") == (1, ["error load-missing-symbol"], set())


def test_a_library_that_is_surely_opened_is_asked_for_each_name(venv):
    assert verdict(venv, "newer_answer", "libhere.so", "answer") == (1, [], {"condition"})
