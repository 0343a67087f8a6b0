"""--apply and --undo."""

import errno
import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

import pytest

import libaudit
from libaudit.fixing import journal
from libaudit.fixing.lock import locked
from libaudit.fixing.places import undo
from tests.fixing.shelf import applied, apply, installed, tree
from tests.support.command import libaudit_command
from tests.support.mutating import outcomes, with_odd_value
from tests.support.reports import CHECKOUT


@pytest.fixture
def fixable(outdated, shelf):
    shelf.add(
        "base", "1.1", ships="new", files={"base/added/module.py": "", "base-1.1.data/scripts/tool": ""}
    )
    return outdated


def test_a_fix_works_and_is_undone_exactly_without_the_index(fixable, shelf, tmp_path):
    before = tree(fixable.path)
    done = libaudit_command("fix", fixable.path, "--apply")
    assert done.returncode == 0 and "checked by a scan and 2 real imports" in done.stdout
    assert subprocess.run([fixable.python, "-c", "import app, base.added.module"]).returncode == 0
    shelf.folder.rename(tmp_path / "gone")
    (tmp_path / "cache").rename(tmp_path / "cleaned")
    done = libaudit_command("fix", fixable.python, "--undo")
    assert (done.returncode, done.stdout) == (0, "undone: change base from 1.0 to 1.1\n")
    assert tree(fixable.path) == before
    with pytest.raises(libaudit.TargetError, match="no fix to undo"):
        undo(str(fixable.path), {})


def test_a_kill_at_any_write_leaves_what_undo_restores(fixable, tmp_path):
    project, images = fixable.path.parent, tmp_path / "images"
    (project / "requirements.txt").write_text("app\nbase==1.0\n")
    before = tree(project)
    images.mkdir()
    subprocess.run([sys.executable, "-m", "tests.fixing.crashing", project, images], cwd=CHECKOUT, check=True)
    changed = 0
    for image in images.iterdir():
        changed += installed(image / fixable.site.relative_to(project)) != installed(fixable.site)
        with suppress(libaudit.TargetError):  # there may be nothing to undo
            undo(str(image), {})
        assert tree(image) == before, image
    assert changed > 10 and tree(project) == before


def test_a_real_kill_releases_the_lock_and_is_told_of(fixable):
    before = tree(fixable.path)
    program = (
        "import os, sys; from tests.fixing.shelf import apply\n"
        "apply(sys.argv[1], lambda step: step.startswith('installing') and os.kill(os.getpid(), 9))"
    )
    scratch = os.environ | {"TMPDIR": str(fixable.path.parents[1])}
    killed = subprocess.run([sys.executable, "-c", program, fixable.path], cwd=CHECKOUT, env=scratch)
    assert killed.returncode == -signal.SIGKILL and installed(fixable.site) == ["app==1.0"]
    with pytest.raises(libaudit.TargetError, match="was cut off"):
        libaudit.plan(fixable.path)
    assert undo(str(fixable.path), {}) == ["change base from 1.0 to 1.1"] and tree(fixable.path) == before


@pytest.mark.parametrize(
    ("step", "trouble"),
    [("installing", "index"), ("installing", "interrupt"), ("closing", "disk"), ("saving", "disk")],
)
def test_trouble_on_the_way_leaves_the_old_state(fixable, shelf, tmp_path, monkeypatch, step, trouble):
    def full(descriptor):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    def progress(text):
        if text.startswith(step) and trouble == "interrupt":
            raise KeyboardInterrupt
        if text.startswith(step) and trouble == "index":
            shelf.folder.rename(tmp_path / "gone")
        if text.startswith(step) and trouble == "disk":
            monkeypatch.setattr(os, "fsync", full)

    before = tree(fixable.path)
    with pytest.raises(KeyboardInterrupt if trouble == "interrupt" else libaudit.TargetError) as caught:
        apply(fixable.path, progress)
    assert tree(fixable.path) == before and (trouble != "disk" or "no space left" in str(caught.value))


def test_a_fix_that_breaks_a_dependant_for_real_is_rolled_back(fixable, shelf):
    shelf.add(
        "user",
        "1.0",
        requires=["base"],
        source="import base, os\nassert 'added' not in os.listdir(*base.__path__)",
    )
    shelf.install(fixable, "user")
    before = tree(fixable.path)
    _, outcome = apply(fixable.path)
    assert outcome.rolled_back.startswith("`import user` worked, and failed afterwards: AssertionError")
    assert tree(fixable.path) == before


def test_undo_refuses_to_destroy_later_changes(fixable, shelf):
    before = tree(fixable.path)
    applied(fixable.path)
    (fixable.site / "notes.txt").touch()

    def refusal():
        state = tree(fixable.path)
        with pytest.raises(libaudit.TargetError, match="changed after it") as caught:
            undo(str(fixable.path), {})
        assert tree(fixable.path) == state
        return str(caught.value)

    (fixable.site / "later-1.0.dist-info").mkdir()
    assert "later-1.0.dist-info" in refusal()
    (fixable.site / "later-1.0.dist-info").rmdir()
    source = fixable.site / "base/added/module.py"
    status = source.stat()
    source.write_text("mine = 1\n")
    assert "added/module.py" in refusal()
    source.write_text("")
    os.utime(source, ns=(status.st_atime_ns, status.st_mtime_ns))
    undo(str(fixable.path), {})
    (fixable.site / "notes.txt").unlink()
    assert tree(fixable.path) == before


def test_two_runs_do_not_interleave(fixable):
    with locked(str(fixable.path)):
        for run in (apply, lambda path: undo(str(path), {})):
            with pytest.raises(libaudit.TargetError, match="another libaudit fix is changing"):
                run(fixable.path)


def test_a_systems_own_python_is_refused(python):
    with pytest.raises(libaudit.TargetError, match="a system's own Python"):
        apply(python)


def test_fixes_are_undone_last_first(tmp_path):
    file = tmp_path / "file"
    for text in ("one", "two"):
        record = journal.begin(str(tmp_path), journal.Footprint(documents={str(file)}), [text])
        file.write_text(text)
        record.finish()
    assert undo(str(tmp_path), {}) == ["two"] and file.read_text() == "one"
    assert undo(str(tmp_path), {}) == ["one"] and not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("change", "complaint"),
    [
        (lambda document: json.dumps(document | {"version": 2}), "has format 2"),
        (lambda document: json.dumps(document)[:40], "cannot be read"),
        (lambda document: json.dumps(document | {"entries": {"../precious": None}}), "is not in"),
    ],
)
def test_a_journal_that_cannot_be_trusted_changes_nothing(tmp_path, change, complaint):
    base = tmp_path / "env"
    base.mkdir()
    (tmp_path / "precious").touch()
    journal.begin(str(base), journal.Footprint(), ["step"])
    path = base / ".libaudit/fix-1/journal.json"
    path.write_text(change(json.loads(path.read_text())))
    with pytest.raises(libaudit.TargetError, match=complaint):
        undo(str(base), {})
    assert (tmp_path / "precious").exists()


def test_the_first_format_of_the_journal_is_still_read(tmp_path):
    saved = tmp_path / ".libaudit/fix-1/saved"
    saved.mkdir(parents=True)
    (saved / "1").write_text("old")
    (tmp_path / "added").touch()
    (saved.parent / "journal.json").write_text(
        '{"version": 1, "steps": ["step"], "entries": {"added": null, "file": ["file", 420, "3 bytes at 0"]},'
        ' "trees": [], "documents": [], "shelves": [], "other_records": []}'
    )
    assert undo(str(tmp_path), {}) == ["step"]
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"file": "old"}


def test_a_mutated_journal_is_undone_or_refused(tmp_path):
    def attempt(random):
        base = Path(tempfile.mkdtemp(dir=tmp_path), "project/env")
        (base / "tree/folder").mkdir(parents=True)
        (base / "tree/file").write_text("old")
        (base / "tree/link").symlink_to("file")
        record = journal.begin(str(base), journal.Footprint(trees={str(base / "tree")}), ["step"])
        shutil.rmtree(base / "tree")
        record.finish()
        path = Path(record.folder, random.choice(["journal.json", "after.json"]))
        document = json.loads(path.read_text())
        with_odd_value(random, random.choice([document, document["entries"]]))
        path.write_text(json.dumps(document))
        try:
            undo(str(base), {})
        except libaudit.LibauditError:
            assert not (base / "tree").exists()
            raise

    assert set(outcomes(attempt, 60)) == {"read", "refused"}


def test_a_file_that_is_back_as_it_was_does_not_stop_an_undo(tmp_path):
    history = tmp_path / "history"
    history.write_text("old")
    record = journal.begin(str(tmp_path), journal.Footprint(overwritten={str(history)}), ["step"])
    history.write_text("old and new")
    record.finish()
    history.write_text("odd")
    with pytest.raises(libaudit.TargetError, match="history changed after it"):
        undo(str(tmp_path), {})
    history.write_text("old")
    assert undo(str(tmp_path), {}) == ["step"] and history.read_text() == "old"


def test_a_release_that_lies_over_another_stays_and_the_rest_goes(venv, shelf, tmp_path):
    shelf.add("base", "1.0", ships="old", files={"base.libs/dropped.py": ""})
    shelf.add("base", "2.0", ships="new")
    shelf.install(venv, "base==1.0", f"base==2.0 --target {tmp_path / 'over'}")
    shutil.copytree(tmp_path / "over", venv.site, dirs_exist_ok=True)
    before = tree(venv.path)
    applied(venv.path)
    assert installed(venv.site) == ["base==2.0"] and not (venv.site / "base.libs").exists()
    undo(str(venv.path), {})
    assert tree(venv.path) == before
