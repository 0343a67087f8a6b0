import json
import shlex
import shutil
import socket
import subprocess
import sys

from tests.support.building import compile_library
from tests.support.command import libaudit_command
from tests.support.tools import offline, tool


def test_each_rank_writes_a_report_and_diff_finds_the_odd_one(venv, tmp_path):
    usual = compile_library(tmp_path / "node/libsite.so.1", "provider.c")
    venv.package("solver").extension("caller.c", links=[usual])
    (tmp_path / "bare").mkdir()
    scan = [sys.executable, "-m", "libaudit", "scan", str(venv.path), "--format=json", "--fail-on=never"]
    scan += ["--output", "reports/{host}-{rank}.json"]
    node = f'[ "$OMPI_COMM_WORLD_RANK" = 1 ] && at=bare || at=node; exec {shlex.join(scan)}'
    node += ' --env "LD_LIBRARY_PATH=$PWD/$at"'
    mpirun = [shutil.which("mpirun.openmpi") or tool("mpirun"), "--allow-run-as-root", "--oversubscribe"]

    subprocess.run(offline(*mpirun, "-n", 3, "sh", "-c", node), cwd=tmp_path, check=True, timeout=120)

    names = [f"{socket.gethostname()}-{rank}.json" for rank in range(3)]
    result = libaudit_command("diff", "--format=json", *names, cwd=tmp_path / "reports")
    most, odd = json.loads(result.stdout)["groups"]
    assert result.returncode == 1
    assert (most["members"], odd["members"]) == (names[::2], [names[1]])
    assert [finding["rule"] for finding in odd["gained"]] == ["load-missing-library"]
    assert [build["name"] for build in odd["removed"]] == [str(usual)]
