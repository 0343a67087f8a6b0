"""`--with`, `diff` of locks, and reports of several platforms."""

import json
import os
import platform
import re
import subprocess
import sys
import zipfile
from dataclasses import replace

import yaml

import libaudit
from libaudit.audit.platforms import of_all_platforms
from libaudit.reports.terminal import Screen
from libaudit.reports.text_report import render_report
from libaudit.results import Gap, GapKind, PlatformAudit
from tests.support.building import alarms
from tests.support.command import libaudit_command
from tests.support.packing import pack_wheel
from tests.support.reports import CHECKOUT, a_finding, a_report, place_of, sarif_results, valid_report


def test_with_audits_as_if_installed_and_changes_nothing(project, venv):
    project.uv("pip", "install", "--python", venv.python, "old", "new", "plain<1.1")

    report = venv.scan("old", "new", with_packages=["app==2.0"])

    assert (alarms(report), report.findings[0].from_wheels) == (["error load-missing-symbol"], True)
    assert "audited as if installed: app 2.0 and old 1.0, in place of old 2.0" in report.assumed
    assert venv.run("import old, new").returncode == 0
    project.uv("pip", "install", "--python", venv.python, "app==2.0")
    assert venv.run("import old, new").returncode == 1
    assert venv.scan("old", "new").findings[0].fingerprint == report.findings[0].fingerprint


def test_diff_names_the_change_that_brings_a_finding(project):
    project.lock("old==2.0", "new", "plain==1.0", folder="main")
    project.lock("old==1.0", "new", "plain==1.1")

    done = libaudit_command("diff", "main/uv.lock", "uv.lock", "--import", "old,new")

    assert done.returncode == 1
    assert "gained    error[load-missing-symbol]" in done.stdout and "by old 2.0 → 1.0\n" in done.stdout


def test_diff_tries_each_of_several_candidates(project, index):
    renumbered = project.path / "wheels"
    renumbered.mkdir()
    with zipfile.ZipFile(next(index.files.glob("new-*"))) as wheel:
        pack_wheel(renumbered, "new", {n: wheel.read(n) for n in wheel.namelist() if n[3] == "/"}, "1.1")
    project.write("before.txt", "old==1.0\nnew==1.0\n")
    project.write("after.txt", "-f wheels\nold==2.0\nnew==1.1\n")

    done = libaudit_command("diff", "before.txt", "after.txt", "--import", "old,new", "--format", "json")

    (lost,) = [
        finding for finding in json.loads(done.stdout)["groups"][1]["lost"] if finding["severity"] == "error"
    ]
    assert lost["causes"] == [{"name": "old", "before": "1.0", "after": "2.0", "required_by": []}]
    assert lost["are_certain"]


def test_one_scan_writes_every_output_and_points_at_the_line(project):
    project.write("requirements.txt", "new\nold\n")
    project.lock("plain", "app==2.0", "new")
    platforms = [
        "--platform",
        libaudit.scan("uv.lock", imports=["plain"]).target.platform,
        "--platform",
        "osx-arm64",
    ]

    done = libaudit_command("scan", "uv.lock", *platforms, "--also", "sarif=a.sarif", "--also", "json=a.json")

    report = valid_report((project.path / "a.json").read_text())
    (error,) = [finding for finding in report["findings"] if finding["severity"] == "error"]
    assert (done.returncode, error["platforms"]) == (1, platforms[1:2])
    assert [row["platform"] for row in report["platforms"]] == [platforms[1], "macos-aarch64"]
    assert [gap["reason"].startswith("on macos-aarch64: no wheel") for gap in report["gaps"]] == [True, True]
    assert place_of(sarif_results((project.path / "a.sarif").read_text())[0]) == ("pyproject.toml", 8)
    assert "libaudit-" not in json.dumps(report).replace(str(project.path), "").replace("libaudit-tests", "")


def test_a_finding_on_several_platforms_is_one():
    def on(name, *findings):
        report = a_report(*(replace(finding, platforms=(name,)) for finding in findings))
        return replace(
            report,
            target=replace(report.target, platform=name, kind="lock"),
            platforms=(PlatformAudit(name, "3.12", 7, 2),),
            gaps=(Gap(GapKind.PACKAGE, "source", None, "no wheel"),),
        )

    report = of_all_platforms(
        [
            on("linux", a_finding(severity="note")),
            on("macos", a_finding()),
            on("windows", a_finding(), a_finding("b")),
        ]
    )

    assert [(f.severity, f.platforms) for f in report.findings] == [
        ("error", ("linux", "macos", "windows")),
        ("error", ("windows",)),
    ]
    assert [str(gap) for gap in report.gaps] == ["source: no wheel"]
    assert [line.split() for line in render_report(report, Screen()).splitlines()[2:6]] == [
        ["platform", "Python", "errors", "warnings", "notes", "libraries"],
        ["linux", "3.12", "0", "0", "1", "7"],
        ["macos", "3.12", "1", "0", "0", "7"],
        ["windows", "3.12", "2", "0", "0", "7"],
    ]


def test_the_action_takes_a_lock_and_keeps_the_downloads(project, tmp_path):
    project.lock("old<2", "new")
    steps = {
        step["id"]: step for step in yaml.safe_load((CHECKOUT / "action.yml").read_text())["runs"]["steps"]
    }
    # Stands in for the venv and for pip.
    script = f"#!/bin/sh\nmkdir -p {tmp_path}/libaudit/bin\ncp -n $0 {tmp_path}/libaudit/bin\necho $*\n"
    python = project.write("tools/bin/python", script)
    python.chmod(0o755)

    def step(name, **given):
        job = {"RUNNER_TEMP": str(tmp_path), "GITHUB_OUTPUT": str(tmp_path / "outputs")}
        variables = os.environ | job | dict.fromkeys(steps[name]["env"], "") | given
        command = ["bash", "-eo", "pipefail", "-c", steps[name]["run"]]
        return subprocess.run(command, env=variables, capture_output=True, text=True)

    project.write("conda/pixi.lock", "version: 6\n")
    extras = [
        "[conda]" in step("install", PYTHON=str(python), INPUT_TARGET=t).stdout
        for t in ("uv.lock", "conda", "tools")
    ]
    keys = re.findall("key=(.*)", (tmp_path / "outputs").read_text())
    platforms = f"linux-{platform.machine()}\nwindows-x86_64\n"
    given = {"INPUT_PLATFORMS": platforms, "INPUT_ARGS": "--glibc 2.39", "DOWNLOADS": str(tmp_path / "kept")}
    done = step("audit", PYTHON=sys.executable, INPUT_TARGET="uv.lock", **given)

    assert (extras, len(set(keys)), keys[2]) == ([False, True, False], 3, "")
    assert done.returncode == 1 and "::error file=pyproject.toml,line=7," in done.stdout
    assert "on windows-x86_64: no wheel" in done.stdout and list(
        (tmp_path / "kept/uv").rglob("libshared.so.1")
    )
