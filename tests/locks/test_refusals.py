"""What cannot be audited is refused with its cause, and leaves nothing behind."""

import os
import signal
import socket
import subprocess
import sys

import pytest

import libaudit
from tests.support.command import libaudit_command
from tests.support.indexes import PASSWORD


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("requirements.txt", "app==2.0\nold==2.0\n", r"No solution found.*old<2"),
        ("requirements.txt", "absent\n", r"absent was not found"),
        ("requirements.txt", f"plain==1.0 --hash=sha256:{'0' * 64}\n", r"Hash mismatch"),
        ("requirements.txt", "plain\n\nplain=1.0\n", r"requirements\.txt, line 3: .*plain=1\.0"),
        ("requirements.txt", "-r requirements.txt\n", r"line 1: the files include each other"),
        ("requirements.txt", "-r gone.txt\n", r"gone\.txt does not exist"),
        ("requirements.txt", "-c http://127.0.0.1:1/c.txt\nplain\n", r"include a copy"),
        ("requirements.txt", "--frobnicate\n", r"--frobnicate is no option"),
        ("requirements.txt", "# nothing\n", r"asks for no package"),
        ("pyproject.toml", '[project]\nname = "a"\ndynamic = ["dependencies"]\n', r"runs no build"),
        ("pyproject.toml", '[project]\nname = "a"\ndependencies = ["a b"]\n', r"pyproject\.toml is damaged"),
        ("uv.lock", "", r"is empty"),
        ("uv.lock", 'version = 2\nrequires-python = ">=3"\n', r"version 2 of its format.*reads up to 1"),
        ("uv.lock", "version = 1\n<<<<<<< HEAD\n", r"merge conflict"),
        ("uv.lock", "version = 1\n[[package]\n", r"not valid TOML"),
        ("uv.lock", 'version = 1\nrequires-python = ">=3"\npackage = 3\n', r"uv\.lock is damaged"),
        ("pylock.toml", 'lock-version = "2.0"\n', r"version 2\.0 of its format"),
        ("pylock.toml", 'lock-version = "1.0"\n', r"the key 'packages' is missing"),
        ("poetry.lock", '[metadata]\nlock-version = "3.0"\n', r"version 3\.0 of its format"),
        ("Pipfile.lock", "{}", r"pipenv requirements"),
        ("ci.yml", "on: push\n", r"none of the files that libaudit reads"),
        ("environment.yml", "dependencies:\n\t- a\n", r"line 2, is not valid YAML"),
    ],
)
def test_the_cause_is_named(project, name, text, cause):
    project.write(name, text)

    with pytest.raises(libaudit.TargetError, match=cause):
        project.scan(name)


def test_options_that_choose_need_a_file_to_choose_in(venv):
    with pytest.raises(libaudit.UsageError, match="--platform chooses within a lock"):
        venv.scan(platforms=["windows-x86_64"])
    with pytest.raises(libaudit.UsageError, match="did you mean"):
        venv.scan(platforms=["linux-x86-64"])


def test_an_unreachable_index(project, monkeypatch):
    project.write("requirements.txt", "plain\n")
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        monkeypatch.setenv(
            "UV_DEFAULT_INDEX", f"http://me:{PASSWORD}@127.0.0.1:{closed.getsockname()[1]}/?key={PASSWORD}"
        )
        done = libaudit_command("scan", "requirements.txt")

    assert (done.returncode, done.stdout) == (2, "")
    assert "refused" in done.stderr and PASSWORD not in done.stderr


def test_offline_needs_the_cache(project, monkeypatch, tmp_path):
    project.lock("plain")
    monkeypatch.setenv("UV_CACHE_DIR", str(cache := tmp_path / "cache"))

    assert project.releases("uv.lock", no_cache=True) == ["plain 1.1"] and not cache.exists()
    with pytest.raises(libaudit.TargetError, match="cache"):
        project.scan("uv.lock", offline=True)
    assert project.releases("uv.lock") == project.releases("uv.lock", offline=True)


def test_credentials_are_used_and_never_reported(project, index):
    private = index.url.replace("//", f"//me:{PASSWORD}@") + "/private"
    wheel, sdist = f"{private}/files/tool-1.0-py3-none-any.whl", f"{private}/files/source-1.0.tar.gz"
    project.write(
        "requirements.txt", f"--extra-index-url {private}/simple\nplain\n{wheel}\nsource @ {sdist}\n"
    )
    extra = f"docs @ {private}/files/docs-1.0-py3-none-any.whl"

    done = libaudit_command(
        "scan", "requirements.txt", "--platform", "win-64", "--with", extra, "--format", "json"
    )

    assert done.returncode == 0 and all(
        f'"name": "{name}"' in done.stdout for name in ("plain", "tool", "docs")
    )
    assert PASSWORD not in done.stdout + done.stderr


def test_ctrl_c_during_a_download_leaves_nothing(project, index, tmp_path):
    project.write("requirements.txt", f"{index.url}/slow/files/plain-1.0-py3-none-any.whl\n")
    (scratch := tmp_path / "scratch").mkdir()
    child = subprocess.Popen(
        [sys.executable, "-m", "libaudit", "scan", "requirements.txt"],
        env=os.environ | {"TMPDIR": str(scratch)},
        stderr=subprocess.PIPE,
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.default_int_handler),
    )
    assert index.is_stalling.wait(60) and list(scratch.iterdir())

    child.send_signal(signal.SIGINT)

    assert (child.communicate(timeout=60)[1], child.returncode, list(scratch.iterdir())) == (b"", 130, [])
    with pytest.raises(ProcessLookupError):
        os.killpg(child.pid, 0)
