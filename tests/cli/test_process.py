"""How the program ends when the world around it goes wrong."""

import os
import resource
import signal
import subprocess
import sys

import pytest

from tests.support.command import libaudit_command

LIBAUDIT = [sys.executable, "-m", "libaudit"]


def run(*arguments, **streams):
    streams = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | streams
    return subprocess.run([*LIBAUDIT, *map(str, arguments)], text=True, timeout=120, **streams)


@pytest.fixture
def closed_pipe():
    reading, writing = os.pipe()
    os.close(reading)
    yield writing
    os.close(writing)


def test_a_closed_pipe_ends_quietly_with_the_audits_own_status(contended, closed_pipe):
    scan = ["scan", contended.path, "--import"]
    for arguments, status in [
        ([*scan, "old,new"], 1),
        ([*scan, "new"], 0),
        (["--help"], 0),
        (["--version"], 0),
    ]:
        result = run(*arguments, stdout=closed_pipe)

        assert (result.returncode, result.stderr) == (status, "")


def test_an_error_is_status_2_even_with_nowhere_to_say_so(closed_pipe):
    assert run("scan", "/no/such/place", stderr=closed_pipe).returncode == 2
    assert run("scan", "--no-such-option", stderr=closed_pipe).returncode == 2


@pytest.mark.parametrize("arguments", [["rules"], ["--help"], ["rules", "-o", "/dev/full"]], ids=" ".join)
def test_a_full_disk_is_status_2(arguments):
    with open("/dev/full", "w") as full:
        result = run(*arguments, stdout=full)

    assert result.returncode == 2
    assert result.stderr.endswith(": no space left on device\n") and result.stderr.count("\n") == 1


@pytest.mark.parametrize("option", ["--output", "--write-baseline"])
def test_a_failed_write_leaves_the_earlier_file_whole(contended, tmp_path, option):
    (tmp_path / "out").mkdir()
    earlier = tmp_path / "out/report"
    earlier.write_text("yesterday")

    def limit_files():
        resource.setrlimit(resource.RLIMIT_FSIZE, (50, 50))

    variables = os.environ | {"PYTHONDONTWRITEBYTECODE": "1"}
    result = run("scan", contended.path, option, earlier, preexec_fn=limit_files, env=variables)

    assert (result.returncode, result.stderr) == (2, f"libaudit: cannot write {earlier}: file too large\n")
    assert [(path.name, path.read_text()) for path in earlier.parent.iterdir()] == [("report", "yesterday")]


def test_a_rank_that_no_launcher_has_set_is_refused(venv):
    result = libaudit_command("scan", venv.path, "--output", "{rank}.json")

    assert (result.returncode, "no launcher" in result.stderr) == (2, True)


@pytest.mark.parametrize(("number", "status"), [(signal.SIGINT, 130), (signal.SIGTERM, 143)])
def test_an_interruption_ends_without_a_traceback(venv, tmp_path, number, status):
    settings = tmp_path / "settings"
    os.mkfifo(settings)
    with subprocess.Popen(
        [*LIBAUDIT, "scan", venv.path, "--config", settings],
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        with open(settings, "w"):  # returns once the scan is reading it
            process.send_signal(number)
        output, _ = process.communicate(timeout=60)

    assert (process.returncode, output.strip()) == (status, b"")


def test_an_ascii_terminal_gets_the_whole_report(contended, tmp_path):
    moved = contended.path.rename(tmp_path / "café")
    variables = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}

    result = libaudit_command("scan", moved, env=variables)

    assert (result.returncode, result.stderr, result.stdout.isascii()) == (1, "", True)
    assert "`- old -> " in result.stdout and "1 error" in result.stdout


@pytest.mark.parametrize("fault", ["KeyError('x')", "EOFError()", "RecursionError()"])
def test_an_internal_error_is_status_2_and_says_how_to_report_it(fault):
    program = (
        f"import libaudit.api, libaudit.cli\ndef fail(*arguments): raise {fault}\n"
        "libaudit.api.scan_with = fail\nlibaudit.cli.main()"
    )

    result = subprocess.run([sys.executable, "-c", program, "scan", "."], capture_output=True, text=True)

    assert (result.returncode, result.stdout) == (2, "")
    assert f"internal error: {fault}" in result.stderr and "LIBAUDIT_TRACEBACK=1" in result.stderr
    assert "Traceback" not in result.stderr


@pytest.mark.parametrize("output_format", ["text", "json"])
def test_a_broken_libstdcxx_on_the_library_path_does_not_stop_a_scan(venv, tmp_path, output_format):
    (tmp_path / "libstdc++.so.6").write_bytes(b"not a library")
    venv.package("app").extension("caller.c", defines=["CALLS=_ZN4shop4openEv"])

    result = libaudit_command("scan", venv.path, "--format", output_format, env={"LD_LIBRARY_PATH": tmp_path})

    assert (result.returncode, result.stderr) == (1, "")
    assert "_ZN4shop4openEv" in result.stdout
