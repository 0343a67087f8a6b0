"""Locks of wheels, which are audited exactly as locked."""

import platform
import re
import shutil
from pathlib import Path

import pytest

import libaudit
from libaudit.audit.options import Options
from libaudit.audit.session import open_session
from tests.support.building import alarms
from tests.support.command import libaudit_command
from tests.support.indexes import sha256
from tests.support.packing import pack_wheel

CHOICES = """
    [project.optional-dependencies]
    more = ["extra"]
    [dependency-groups]
    dev = ["tool"]
    site = ["docs"]
"""


def test_a_uv_lock_is_audited_as_locked(project):
    project.lock("old<2", "new")
    project.pyproject("old", "new")

    report = project.scan("uv.lock", platforms=[], imports=["old", "new"])

    assert (report.target.kind, alarms(report)) == ("lock", ["error load-missing-symbol"])
    commands = [remedy.command for remedy in report.findings[0].remedies]
    assert f"uv remove --project {project.path} --no-sync old" in commands


@pytest.mark.parametrize("revision", [r"\g<0>", ""])
def test_a_uv_lock_chooses_by_extras_groups_and_markers(project, revision):
    project.lock(
        "plain<1.1; python_version < '3.13'", "plain>1; python_version >= '3.13'", "new", more=CHOICES
    )
    project.write("elsewhere/main.lock", re.sub(r"revision = \d+", revision, Path("uv.lock").read_text()))

    assert project.releases("uv.lock", python="3.12") == ["plain 1.0", "tool 1.0"]
    chosen = {"python": "3.13", "extras": ["more"], "groups": ["site"], "default_groups": False}
    report = project.scan("elsewhere/main.lock", **chosen)
    assert [f"{p.name} {p.version}" for p in report.resolved] == ["docs 1.0", "extra 1.0", "plain 1.1"]
    assert [(gap.kind, gap.distribution) for gap in report.gaps] == [("package", "new")]
    with pytest.raises(libaudit.UsageError, match=r"is for Python >=3\.11, not 3\.9"):
        project.scan("uv.lock", python="3.9")


def test_extras_that_exclude_each_other_take_a_release_from_their_own_index(project, index):
    (project.path / "own").mkdir()
    pack_wheel(project.path / "own", "plain", {"plain.py": ""}, "1.1", "py3-none-any", ["tool"])
    more = """
        optional-dependencies = {usual = ["plain"], own = ["plain"]}
        [tool.uv]
        conflicts = [[{extra = "usual"}, {extra = "own"}]]
        index = [{name = "own", url = "own", format = "flat", explicit = true}]
        sources.plain = [{index = "own", extra = "own"}]
    """
    lock = project.lock(more=more)
    lock.write_text(re.sub(r"revision = \d+", "revision = 1", lock.read_text()))

    usual, own = (project.scan("uv.lock", extras=[extra]).resolved for extra in ("usual", "own"))

    assert [(p.name, p.requires) for p in usual] == [("plain", ())]
    assert [(p.name, p.requires) for p in own] == [("plain", ("tool",)), ("tool", ())]
    with pytest.raises(libaudit.TargetError, match="incompatible with the declared conflicts"):
        project.scan("uv.lock", extras=["usual", "own"])


def test_a_workspace_with_local_wheels(project, index):
    (project.path / "wheels").mkdir()
    shutil.copy(index.files / "plain-1.0-py3-none-any.whl", "wheels")
    shutil.copy(index.files / "tool-1.0-py3-none-any.whl", ".")
    member = '[project]\nname = "a"\nversion = "1"\ndependencies = ["plain", "tool"]\n'
    project.write(
        "a/pyproject.toml", member + '[tool.uv.sources]\ntool.path = "../tool-1.0-py3-none-any.whl"\n'
    )
    project.write(
        "pyproject.toml", '[tool.uv]\nno-index = true\nfind-links = ["wheels"]\nworkspace.members = ["a"]\n'
    )
    project.uv("lock")
    project.write("uv.lock", re.sub(r"revision = \d+", "revision = 1", Path("uv.lock").read_text()))

    assert project.releases("uv.lock") == project.releases("a/pyproject.toml") == ["plain 1.0", "tool 1.0"]


def test_a_lock_for_some_platforms_refuses_the_others(project):
    project.lock("plain", more="[tool.uv]\nenvironments = [\"sys_platform == 'linux'\"]\n")

    with pytest.raises(libaudit.TargetError, match=r"not locked for Python 3\.\d+ on windows-x86_64"):
        project.scan("uv.lock")


def test_a_pylock(project):
    project.lock("app<2", "winonly; sys_platform == 'win32'", more=CHOICES)
    project.uv("export", "--frozen", "--all-extras", "-o", "pylock.toml")
    text = (project.path / "pylock.toml").read_text()
    text = text.replace('name = "extra"\n', 'name = "extra"\nmarker = "\'more\' in extras"\n')
    project.write("pylock.toml", 'extras = ["more"]\n' + text, "utf-8-sig")

    assert project.releases("pylock.toml") == ["app 1.0", "plain 1.1", "tool 1.0", "winonly 1.0"]
    on_mac = project.releases("pylock.toml", platforms=["macos-x86_64"], extras=["more"])
    assert on_mac == ["app 1.0", "extra 1.0", "plain 1.1", "tool 1.0"]


@pytest.mark.parametrize("version", ["2.1", "2.0"])
def test_a_poetry_lock(project, index, version):
    def package(name, group="main", marker="", more=""):
        (path,) = index.files.glob(f"{name}-1.0*")
        files = f'files = [{{file = "{path.name}", hash = "sha256:{sha256(path)}"}}]\n'
        choice = f'groups = ["{group}"]\nmarkers = "{marker}"\n' * (version == "2.1")
        return f'[[package]]\nname = "{name}"\nversion = "1.0"\n{choice}{files}{more}\n'

    packages = [
        package("app", more='dependencies.plain = "*"'),
        package("plain", more=f'source = {{type = "legacy", url = "{index.url}/simple", reference = "own"}}'),
        package("source"),
        package("extra", marker="extra == 'more'"),
        package("winonly", marker="sys_platform == 'win32'"),
        package("tool", "dev"),
        package("docs", "docs"),
    ]
    metadata = f'[metadata]\nlock-version = "{version}"\npython-versions = "^3.10"\ncontent-hash = "0"\n'
    project.write("poetry.lock", "".join(packages) + '[extras]\nmore = ["extra"]\n' + metadata)
    tables = """
        [tool.poetry]
        extras.more = ["extra"]
        group.dev.dependencies.tool = "*"
        group.docs = {optional = true, dependencies.docs = "*"}
        [tool.poetry.dependencies]
        app = "*"
        source = "*"
        extra = {version = "*", optional = true}
        winonly = {version = "*", markers = "sys_platform == 'win32'"}
    """
    project.write("pyproject.toml", tables)

    assert project.releases("poetry.lock") == ["app 1.0", "plain 1.0", "tool 1.0", "winonly 1.0"]
    report = project.scan("poetry.lock", platforms=["macos-aarch64"], extras=["more"], groups=["docs"])
    assert [package.name for package in report.resolved] == ["app", "docs", "extra", "plain", "tool"]
    assert [gap.distribution for gap in report.gaps] == ["source"]


def test_a_wrong_hash_is_refused_even_when_the_wheel_is_cached(project):
    lock = project.lock("plain")
    assert project.releases("uv.lock") == ["plain 1.1"]
    lock.write_text(re.sub(r"sha256:\w{4}", "sha256:0000", lock.read_text()))

    with pytest.raises(libaudit.TargetError, match=r"(?i)hash mismatch for `plain==1\.1`"):
        project.scan("uv.lock")


def test_of_a_file_in_two_wheels_the_same_one_always_wins(project):
    for name in ("first", "second"):
        pack_wheel(project.path, name, {"shared.py": name}, tag="py3-none-any")
    path = project.write("requirements.txt", "--no-index\n-f .\nsecond\nfirst\n")

    with open_session([str(path)], Options()) as session:
        environment = session.subject.environment
        assert environment.files.read_text(f"{environment.import_path.sites[0]}/shared.py") == "second"


def test_the_pointer_to_fix_keeps_the_platforms(project):
    lock = project.lock("old<2", "new")
    here = f"--platform=linux-{platform.machine()}"

    done = libaudit_command("scan", lock, here, "--platform=windows-x86_64")

    assert f"libaudit fix {lock} {here} --platform=windows-x86_64\n" in done.stdout
