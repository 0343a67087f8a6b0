"""Source is read ahead by a second process, and again once it has left memory. No result changes."""

import json
import os
import select
import signal
import subprocess
import sys

import pytest

from libaudit.binaries.store import BinaryStore
from libaudit.files.system import FileSystem
from libaudit.hosts.python.environment.opening import open_path
from libaudit.hosts.python.evaluator import source
from libaudit.hosts.python.modules import finder_of
from libaudit.hosts.python.text import read_ahead
from libaudit.hosts.python.text.channel import Channel
from libaudit.hosts.python.text.outline import outline_of
from libaudit.reports.json_report import dumps, report_document
from tests.support.building import Venv, alarms, compile_library
from tests.support.command import libaudit_command

COUNT = 300
on_two_cores = pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="needs two cores")


@pytest.fixture(scope="module")
def large(tmp_path_factory):
    """The first module's function is called after all the others have been read."""
    folder = tmp_path_factory.mktemp("large")
    venv = Venv(folder / "env")
    imports = "".join(f"from . import m{number}\n" for number in range(COUNT))
    package = venv.package("app", f"from .first import load\n{imports}load()\n")
    package.file("first.py", 'def load():\n    """Café."""\n    from . import _core\n')
    for number in range(COUNT):
        package.file(f"m{number}.py", f'"""\nimport absent\n"""\nNAME = "é{number}"\n')
    package.extension(links=[compile_library(folder / "libgone.so", "provider.c")])
    assert "libgone.so" in venv.run("import app").stderr
    return venv


@pytest.fixture
def readers(monkeypatch):
    started = []

    class Watched(subprocess.Popen):
        def __init__(self, *arguments, **options):
            super().__init__(*arguments, **options)
            started.append(self)

    monkeypatch.setattr(subprocess, "Popen", Watched)
    return started


def test_the_command_and_the_api_agree(large):
    report = large.scan("app")
    assert alarms(report) == ["error load-missing-library"]
    done = libaudit_command("scan", large.path, "--import", "app", "--format", "json", "--no-cache")
    assert json.loads(done.stdout)["findings"] == json.loads(dumps(report_document(report)))["findings"]


@on_two_cores
@pytest.mark.parametrize("is_expected", [False, True])
def test_the_reader_gives_the_outline_of_what_a_module_imports(large, monkeypatch, readers, is_expected):
    monkeypatch.setattr(read_ahead, "MODULES_BEFORE_START", 1)
    folder = large.site / "app"
    with read_ahead.reading_ahead():
        ahead = read_ahead.current.get()
        if is_expected:
            ahead.expect(large, [("app", str(folder / "__init__.py"))])
        assert ahead.take(large, "app", str(folder / "__init__.py")) is None
        assert select.select([ahead._channel.inward], [], [], 60)[0]
        outline = ahead.take(large, "app.first", str(folder / "first.py"))
    assert outline == outline_of((folder / "first.py").read_text("utf-8"))
    assert [reader.returncode for reader in readers] == [-signal.SIGKILL]


def test_messages_larger_than_a_pipe_arrive_whole_and_nobody_waits():
    inward, outward = os.pipe()
    channel, received = Channel(inward, outward), []
    sent = [b"", b"a", bytes(range(256)) * 2000, b"\0\0\0", b"z" * 70_000]
    for message in sent:
        channel.send(message)
    assert channel.unsent

    while len(received) < len(sent):
        received += channel.receive()
        channel.flush()

    assert received == sent
    assert list(channel.receive()) == []
    os.close(outward)
    with pytest.raises(EOFError):
        list(channel.receive())
    os.close(inward)


@on_two_cores
@pytest.mark.parametrize("python", ["/bin/false", "/bin/echo", "/absent"])
def test_a_reader_that_fails_costs_only_time(large, monkeypatch, readers, python):
    expected = large.scan("app")
    assert readers == []
    monkeypatch.setattr(sys, "executable", python)
    with read_ahead.reading_ahead():
        assert large.scan("app") == expected
    assert len(readers) == os.path.exists(python)


def test_source_that_changes_during_a_scan_is_unreadable(venv, monkeypatch):
    monkeypatch.setattr(source, "_TEXTS_AT_HAND", 0)
    path = venv.package("app", "NAME = 1\n").folder / "__init__.py"
    environment = open_path(BinaryStore(FileSystem()), str(venv.path), {})
    read = source.source_of(environment, finder_of(environment).find("app"))
    assert read.text == "NAME = 1\n"

    path.write_text("import something_else\n")

    assert read.text == ""
    assert environment.files.unreadable == {str(path): "it changed during the scan"}
