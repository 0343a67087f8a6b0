"""The package works outside the checkout, from a wheel and from a git URL."""

import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

from tests.support.building import Venv
from tests.support.tools import tool

ROOT = Path(__file__).parents[1]


@pytest.mark.parametrize("origin", ["wheel", "git"])
def test_an_installed_copy_scans(contended, tmp_path, origin):
    project = tmp_path / "project"
    shutil.copytree(ROOT / "src", project / "src", ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, project)
    home = Venv(tmp_path / "tool")
    # The dependencies, the build backend among them, come from this interpreter: tests need no network.
    (home.site / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
    if origin == "wheel":
        subprocess.run([sys.executable, "-m", "hatchling", "build", "-t", "wheel"], cwd=project, check=True)
        requirement = next(project.glob("dist/*.whl"))
    else:
        identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
        for arguments in (["init", "-q"], ["add", "."], [*identity, "commit", "-qm", "All"]):
            subprocess.run([tool("git"), *arguments], cwd=project, check=True)
        requirement = f"git+file://{project}"
    install = [
        tool("uv"),
        "pip",
        "install",
        "-q",
        "--no-deps",
        "--no-build-isolation",
        "--no-index",
        "--no-cache",
    ]
    subprocess.run([*install, "--python", home.python, requirement], check=True)
    shutil.rmtree(project)

    assert home.run("import libaudit; print(libaudit.__file__)").stdout.startswith(str(home.site))
    for command in ([home.path / "bin/libaudit"], [home.python, "-m", "libaudit"]):
        done = subprocess.run([*command, "scan", contended.path], cwd="/", capture_output=True, text=True)
        assert (done.returncode, "error[load-missing-symbol]" in done.stdout) == (1, True)
        assert "mpi-mixed" in subprocess.check_output([*command, "rules"], text=True)
