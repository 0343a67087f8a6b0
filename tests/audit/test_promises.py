"""What every scan promises, whatever it finds."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import libaudit
from tests.support.command import libaudit_command

WATCHED_SCAN = """
import os, sys
import libaudit

def watch(event, arguments):
    writes = event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR | os.O_CREAT)
    starts = event.startswith(("subprocess.", "os.exec", "os.fork", "os.posix_spawn", "os.system"))
    if writes or starts:
        print(event, arguments[0])

sys.addaudithook(watch)
assert libaudit.scan(sys.argv[1]).fails()
assert libaudit.explain("old", sys.argv[1]).matches
print(*(name for name in ("lief", "old", "new") if name in sys.modules), end="")
"""


def snapshot(folder):
    return {
        path: (status.st_mtime_ns, status.st_size)
        for path in Path(folder).rglob("*")
        if (status := path.lstat())
    }


def test_a_scan_starts_no_process_and_changes_nothing(contended):
    before = snapshot(contended.path)
    done = subprocess.run(
        [sys.executable, "-B", "-c", WATCHED_SCAN, contended.path], capture_output=True, text=True
    )
    assert (done.returncode, done.stdout, done.stderr) == (0, "", "")
    assert snapshot(contended.path) == before


def test_the_output_is_the_same_from_run_to_run_and_equals_the_apis(contended):
    runs = [
        libaudit_command("scan", contended.path, "--format", "json", env={"PYTHONHASHSEED": seed})
        for seed in (1, 2)
    ]
    assert runs[0].stdout == runs[1].stdout
    findings = json.loads(runs[0].stdout)["findings"]
    assert [(f["message"], f["fingerprint"]) for f in findings] == [
        (f.message, f.fingerprint) for f in contended.scan().findings
    ]


def test_fingerprints_survive_a_move(contended, tmp_path):
    moved = shutil.copytree(contended.path, tmp_path / "elsewhere", symlinks=True)
    assert [f.fingerprint for f in libaudit.scan(moved).findings] == [
        f.fingerprint for f in contended.scan().findings
    ]


@pytest.mark.parametrize(
    ("arguments", "status"),
    [
        ([], 1),
        (["--fail-on", "never"], 0),
        (["--import", "new,old"], 0),
        (["--import", "odl"], 2),
        (["--env", "X"], 2),
    ],
)
def test_exit_status(contended, arguments, status):
    assert libaudit_command("scan", contended.path, *arguments).returncode == status


def test_the_reproducer_reproduces(contended):
    (finding,) = [finding for finding in contended.scan().findings if finding.severity == "error"]
    assert (
        finding.symptom
        in subprocess.run(finding.reproducer, shell=True, capture_output=True, text=True).stderr
    )
