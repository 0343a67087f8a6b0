import bz2
import gzip
import json
import lzma
from functools import partial

import pytest

from tests.support.command import libaudit_command


def triage(log, *more):
    done = libaudit_command("triage", "-", "--format", "json", *more, input=log)
    return done.returncode, json.loads(done.stdout)


def test_a_real_failure_is_a_conflict_and_the_target_names_its_cause(contended):
    log = contended.run("import old, new").stderr
    status, alone = triage(log)
    assert (status, alone["verdict"], alone["findings"][0]["rule"]) == (1, "conflict", "load-missing-symbol")
    assert alone["quotes"][0]["text"] == log.splitlines()[-1]
    _, checked = triage(log, "--target", contended.path)
    (finding,) = checked["findings"]
    assert (finding["imports"], finding["remedies"][0]["checked"]) == (["old", "new"], True)


def test_a_target_that_does_not_show_the_fault_is_not_blamed(contended):
    log = "ImportError: /elsewhere/site-packages/new/_core.abi3.so: undefined symbol: unheard_of"
    _, checked = triage(log, "--target", contended.path, "--import", "new")
    (finding,) = checked["findings"]
    assert "does not show this" in finding["details"][0]
    assert (finding["libraries"][0]["distribution"], finding["libraries"][0]["version"]) == ("new", "1.0")


def test_the_text_quotes_the_log_as_plain_text():
    done = libaudit_command("triage", "-", input="\n[bold]\x07 Illegal instruction\n")
    assert done.returncode == 0
    assert done.stdout.startswith("no-evidence: ")
    assert r"line 2: [bold]\x07 Illegal instruction" in done.stdout


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (None, "no such file"),
        (b" \n", "is empty"),
        (b"\x7fELF\2\1", "is not text"),
        *(
            (pack(b"OMP: Error #15"), "is compressed")
            for pack in (lzma.compress, bz2.compress, partial(gzip.compress, mtime=0))
        ),
    ],
)
def test_what_is_no_log_is_an_error(tmp_path, content, cause):
    if content is not None:
        (tmp_path / "log").write_bytes(content)
    done = libaudit_command("triage", tmp_path / "log")
    assert (done.returncode, cause in done.stderr) == (2, True)
