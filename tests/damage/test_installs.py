"""Damaged metadata, half-removed packages, bad source and venvs that have lost their place."""

import re
import shutil

import pytest

import libaudit
from tests.damage.expecting import BROKEN, errors

JUNK = [None, b"", bytes(range(256)) * 4, b'"unclosed,\n,,,\n../../..,x\n/,x\n', b"x" * 200_000 + b",y"]


@pytest.mark.parametrize("name", ["RECORD", "METADATA"])
@pytest.mark.parametrize("content", JUNK, ids=["missing", "empty", "binary", "odd rows", "long field"])
def test_bad_metadata_keeps_the_finding_and_its_owner(env, name, content):
    expected = env.scan("broken").findings[0]
    path = env.site / "broken-1.0.dist-info" / name
    path.unlink() if content is None else path.write_bytes(content)

    report = env.scan()

    assert errors(report) == [BROKEN]
    assert report.findings[0].fingerprint == expected.fingerprint
    assert (report.findings[0].libraries[0].distribution, report.findings[0].libraries[0].version) == (
        "broken",
        "1.0",
    )


def test_files_without_their_dist_info_are_still_audited(env):
    shutil.rmtree(env.site / "broken-1.0.dist-info")

    assert errors(env.scan()) == [BROKEN]


def test_a_whole_install_names_nothing(env):
    report = env.scan()

    assert (errors(report), report.limits, report.unreadable) == ([BROKEN], (), ())


def test_what_an_interrupted_pip_leaves_is_no_error(env):
    for folder, stash in [
        (env.sound.folder, "~ound"),
        (env.site / "sound-1.0.dist-info", "~ound-1.0.dist-info"),
    ]:
        shutil.copytree(folder, env.site / stash)
    (env.site / "~ound/libneeded.so.1").unlink()

    report = env.scan()

    assert env.run("import sound").returncode == 0
    assert errors(report) == [BROKEN]


def test_the_dist_info_of_an_earlier_release_is_no_rival(env):
    stale = shutil.copytree(env.site / "sound-1.0.dist-info", env.site / "sound-0.9.dist-info")
    (stale / "METADATA").write_text("Name: sound\nVersion: 0.9\n")
    (stale / "RECORD").write_text(re.sub("sha256=", "sha256=A", (stale / "RECORD").read_text()))

    report = env.scan()

    assert errors(report) == [BROKEN]
    commands = [remedy.command or "" for finding in report.findings for remedy in finding.remedies]
    assert not any(command.rstrip().endswith("uninstall sound") for command in commands)


SOURCES = [
    "print 'two'\n",
    "x = '\0'\n",
    b"\xff\xfe\xfd = 1\n",
    "x = " + "(" * 5000,
    "x = " + "-" * 100_000 + "1",
]


@pytest.mark.parametrize("source", SOURCES, ids=["python 2", "null", "not text", "deep", "long"])
def test_source_that_does_not_parse_hides_no_finding(env, source):
    env.broken.file(
        "__init__.py",
        b"from ._core import call\n" + (source if isinstance(source, bytes) else source.encode()),
    )

    report = env.scan()

    assert "load-missing-library" in [finding.rule for finding in report.findings]


def test_an_import_that_does_not_parse_is_named(env):
    env.broken.file("__init__.py", "if this is no Python:\n    from ._core import call\n")

    report = env.scan()

    assert "load-missing-library" in [finding.rule for finding in report.findings]
    assert [(gap.kind, gap.path.endswith("broken/__init__.py")) for gap in report.gaps] == [("source", True)]


def test_a_moved_venv_gives_the_same_findings(env, tmp_path):
    before = env.scan()

    after = libaudit.scan(env.path.rename(tmp_path / "moved"))

    assert [f.fingerprint for f in after.findings] == [f.fingerprint for f in before.findings]
    assert after.limits == ()


@pytest.mark.parametrize("target", ["", "bin/python"])
def test_a_venv_whose_interpreter_is_gone_says_so(env, tmp_path, target):
    for program in env.path.glob("bin/python*"):
        program.unlink()
        program.symlink_to(tmp_path / "gone/bin/python")
    (env.path / "pyvenv.cfg").write_text(f"home = {tmp_path}/gone/bin\n")

    report = libaudit.scan(env.path / target)

    assert [finding.rule for finding in report.findings] == ["install-broken", "load-missing-library"]
    assert any("is gone" in limit for limit in report.limits)


@pytest.mark.parametrize("content", [b"", bytes(range(256)), b"home =\nversion = x\n"])
def test_a_damaged_pyvenv_cfg_changes_nothing(env, content):
    (env.path / "pyvenv.cfg").write_bytes(content)

    # A whole scan would now take in all of the base interpreter's packages.
    assert BROKEN in errors(env.scan(env.broken.folder.name))


def test_source_in_a_legacy_encoding_is_followed(env):
    source = "# coding: latin-1\nif True:  # café\n    from . import _core\n"
    env.broken.file("__init__.py", source.encode("latin-1"))

    report = env.scan()

    assert (errors(report), report.limits) == ([BROKEN], ())


@pytest.mark.parametrize(
    "line", ["/moved/project", "import __editable___project_finder; __editable___project_finder.install()"]
)
def test_an_editable_install_whose_source_is_gone_is_named(env, line):
    (env.site / "__editable___project_finder.py").write_text("MAPPING = {'a': '/moved/project/a'}\n")
    (env.site / "project.pth").write_text(f"optional-folder\n{env.site}\n{line}\n")

    (gap,) = env.scan().gaps

    assert (gap.kind, gap.path) == ("path", str(env.site / "project.pth"))
    assert gap.reason.startswith("it points to /moved/project")
