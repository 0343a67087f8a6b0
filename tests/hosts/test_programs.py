"""Plain programs as targets, each held against a real start."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

import libaudit
from tests.support.building import Venv, alarms, compile_library, compile_program, only
from tests.support.command import libaudit_command
from tests.support.reports import valid_report
from tests.support.tools import system_library, tool


def start(*command, **variables):
    return subprocess.run(list(map(str, command)), env=os.environ | variables, capture_output=True, text=True)


def observe(tmp_path, *command, **variables):
    output = tmp_path / "report.json"
    done = libaudit_command("run", "--format=json", "-o", output, "--", *command, env=variables)
    findings = [f for f in valid_report(output.read_text())["findings"] if f["severity"] != "note"]
    return done.returncode, findings


@pytest.fixture
def app(tmp_path):
    """bin/tool finds its library, and bin/stray has no search path."""
    library = compile_library(tmp_path / "app/lib/libshared.so.1", "provider.c", defines=["NEWER"])
    for name, runpath in (("tool", "$ORIGIN/../lib"), ("stray", None)):
        compile_program(
            tmp_path / "app/bin" / name, links=[library], runpath=runpath, defines=["CALLS=newer_answer"]
        )
    return tmp_path / "app"


def test_a_program_that_starts_is_clean(app):
    report = libaudit.scan(app / "bin/tool")
    assert start(app / "bin/tool").returncode == 0
    assert (report.findings, report.gaps, report.target.kind) == ((), (), "program")
    assert str(app / "lib/libshared.so.1") in report.loaded


def test_a_program_that_cannot_start_gets_a_remedy_that_works(app):
    finding = only(libaudit.scan(app / "bin/stray"), "load-missing-library")
    assert (finding.severity, finding.message) == (
        "error",
        "starting stray fails: libshared.so.1 is not found",
    )
    assert finding.symptom in start("sh", "-c", finding.reproducer).stderr
    remedy = finding.remedies[0]
    assert remedy.checked and start("sh", "-c", f"{remedy.command}; {finding.reproducer}").returncode == 0


def test_a_function_that_is_missing_at_its_first_call(app, tmp_path):
    compile_library(app / "lib/libshared.so.1", "provider.c")
    finding = only(libaudit.scan(app / "bin/tool"), "load-missing-symbol")
    assert finding.severity == "warning" and finding.symptom in start(app / "bin/tool").stderr
    status, (seen,) = observe(tmp_path, app / "bin/tool")
    assert (status, seen["severity"], seen["fingerprint"]) == (127, "error", finding.fingerprint)


def test_a_program_whose_loader_is_not_there(tmp_path):
    program = compile_program(tmp_path / "tool", flags=["-Wl,--dynamic-linker=/lib/ld-absent.so.3"])
    with pytest.raises(FileNotFoundError):
        start(program)
    assert "/lib/ld-absent.so.3 is not found" in only(libaudit.scan(program), "load-missing-library").message


def test_each_program_of_a_folder_is_started(app):
    shutil.copy(app / "bin/stray", app / "bin/second")
    report = libaudit.scan(app)
    assert (alarms(report), report.target.kind) == (["error load-missing-library"], "programs")
    assert report.findings[0].modules == ("second", "stray")
    for name in ("second", "stray"):
        (app / "bin" / name).unlink()
    assert libaudit.scan(app).findings == ()


def test_programs_beside_python_modules_are_started_too(app):
    (app / "helpers").mkdir()
    (app / "helpers/__init__.py").touch()
    assert alarms(libaudit.scan(app)) == ["error load-missing-library"]


def test_a_program_that_a_script_may_launch_is_a_gap(app):
    (app / "start").write_text(f"#!/bin/sh\nLD_LIBRARY_PATH={app}/lib exec {app}/bin/stray\n")
    report = libaudit.scan(app)
    assert start("sh", app / "start").returncode == 0
    assert (alarms(report), [gap.path for gap in report.gaps]) == ([], [str(app / "bin/stray")])


def test_a_static_program_says_so(tmp_path):
    program = compile_program(tmp_path / "tool", defines=["CALLS=getpid"], flags=["-static"])
    assert "linked statically" in libaudit.scan(program).limits[0]


def test_a_damaged_program_is_no_clean_pass(app):
    program = app / "bin/tool"
    program.write_bytes(program.read_bytes()[:100])
    with pytest.raises(libaudit.LibauditError, match="tool"):
        libaudit.scan(program)
    (app / "bin/stray").unlink()
    assert [item.path for item in libaudit.scan(app).unreadable] == [str(program)]


def test_a_helper_that_a_command_does_without_is_no_error(app, tmp_path):
    assert observe(tmp_path, "sh", "-c", f"{app}/bin/stray || {app}/bin/tool") == (0, [])


@pytest.fixture
def plug_ins(tmp_path):
    """Two that ship one soname. Only `new` before `old` works."""
    found = {}
    for name, defines, calls in (("old", [], "answer"), ("new", ["NEWER"], "newer_answer")):
        library = compile_library(tmp_path / name / "libshared.so.1", "provider.c", defines=defines)
        found[name] = compile_library(
            tmp_path / name / f"{name}.so", "caller.c", links=[library], runpath="$ORIGIN",
            defines=[f"CALLS={calls}"], flags=["-Wl,-z,lazy"],
        )  # fmt: skip
    return found["old"], found["new"]


def test_libraries_that_a_program_opens_can_be_named(tmp_path, plug_ins):
    program, (old, new) = compile_program(tmp_path / "app/tool"), plug_ins
    assert [gap.kind for gap in libaudit.scan(program).gaps] == ["name"]
    assert (start(program, old, new).returncode, start(program, new, old).returncode) == (1, 0)
    assert alarms(libaudit.scan(program, imports=[str(old), str(new)])) == ["error load-missing-symbol"]
    assert alarms(libaudit.scan(program, imports=[str(new), str(old)])) == []
    with pytest.raises(libaudit.LibauditError, match="tool is no Python"):
        libaudit.scan(program, imports=["numpy"])


@pytest.mark.parametrize("defines", [[], ["LAZY"]])
def test_run_judges_a_program_and_its_remedies_work(tmp_path, plug_ins, defines):
    program, (old, new) = compile_program(tmp_path / "app/tool", defines=defines), plug_ins
    status, (finding,) = observe(tmp_path, program, old, new)
    assert status and (finding["severity"], finding["rule"]) == ("error", "load-missing-symbol")
    order, preload = (remedy for remedy in finding["remedies"] if remedy["checked"])
    assert order["summary"] == "load new.so before old.so"
    assert start("sh", "-c", f"{preload['command']}; {program} {old} {new}").returncode == 0
    assert observe(tmp_path, program, new, old) == (0, [])


def test_run_offers_nothing_that_a_wrapper_script_undoes(tmp_path, plug_ins):
    program, (old, new) = compile_program(tmp_path / "app/tool"), plug_ins
    _, (given,) = observe(tmp_path, program, new, LD_LIBRARY_PATH=old.parent)
    _, (wrapped,) = observe(tmp_path, "sh", "-c", f"LD_LIBRARY_PATH={old.parent} exec {program} {new}")
    offered = [[r["summary"] for r in finding["remedies"] if r["checked"]] for finding in (given, wrapped)]
    assert offered == [
        ["unset LD_LIBRARY_PATH", "preload the copy that has it"],
        ["preload the copy that has it"],
    ]


def test_a_program_that_embeds_python_decides_what_packages_get(tmp_path):
    python = Path(os.path.realpath(shutil.which("python3", path="/usr/bin") or tool("python3")))
    core = system_library(f"lib{python.name}.so.1.0", f"lib{python.name}")
    venv = Venv(tmp_path / "env", python)
    package = venv.package("new")
    newer = package.library("libshared.so.1", defines=["NEWER"])
    package.extension("caller.c", links=[newer], defines=["CALLS=newer_answer"])
    for defines, expected in (([], ["error load-missing-symbol"]), (["NEWER"], [])):
        library = compile_library(tmp_path / "app/libshared.so.1", "provider.c", defines=defines)
        program = compile_program(tmp_path / "app/tool", "embedder.c", [core, library], "$ORIGIN")
        assert start(program, "import new", PYTHONPATH=str(venv.site)).returncode == len(expected)
        assert alarms(libaudit.scan([venv.path, program], imports=["new"])) == expected
        report = libaudit.scan(program, imports=["new"], env={"PYTHONPATH": str(venv.site)})
        assert (alarms(report), report.target.kind, report.target.path) == (expected, "program", str(program))
    with pytest.raises(libaudit.LibauditError, match="no Python in it"):
        libaudit.scan([venv.path, compile_program(tmp_path / "plain")])
