"""A throw-away copy of a bare root with a service in it, as a Dockerfile would build it."""

import json
import subprocess
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from benchmarks.knockouts.sandbox import BYTECODE, View, view_of

ENVIRONMENT, SERVICE = Path("/srv/venv"), Path("/srv/serve.py")
# Each import in a child of its own, so that one failure or crash hides no other.
EACH_IMPORT = """
import json, os, sys, traceback
errors = {}
for name in sys.argv[1:]:
    read, write = os.pipe()
    if os.fork() == 0:
        try:
            __import__(name)
        except BaseException:
            os.write(write, traceback.format_exc()[-1500:].encode())
        os._exit(0)
    os.close(write)
    text, status = os.read(read, 4096).decode(), os.wait()[1]
    if text or status:
        errors[name] = text or f"ended with status {status}"
print("\\n" + json.dumps(errors))
"""


class Image:
    def __init__(self, view: View) -> None:
        self.view = view

    def add_service(self, requirements: Sequence[str], constraints: Path, modules: Sequence[str]) -> None:
        prefix = self.view.outside(ENVIRONMENT)
        venv = ["/usr/bin/python3", "-m", "venv", "--without-pip", ENVIRONMENT]
        subprocess.run(["chroot", self.view.root, *venv], check=True)
        version = next(prefix.glob("lib/python3.*")).name.removeprefix("python")
        install = [sys.executable, "-m", "uv", "pip", "install", "--quiet", "--link-mode", "copy"]
        options = ["--prefix", prefix, "--python", version, "--constraint", constraints]
        subprocess.run([*install, *options, *requirements], check=True)
        imports = "".join(f"import {module}\n" for module in modules)
        self.view.outside(SERVICE).write_text(f"{imports}\nprint('serving', flush=True)\n")

    def run_line(self, line: str) -> subprocess.CompletedProcess[str]:
        """With the network, for apt."""
        variables = self.view.variables | {"DEBIAN_FRONTEND": "noninteractive"}
        command = ["unshare", "--pid", "--kill-child", "--mount-proc", f"--root={self.view.root}"]
        return subprocess.run(
            [*command, "sh", "-c", line], env=variables, input="", capture_output=True, text=True
        )

    def failing_imports(self, modules: Sequence[str]) -> dict[str, str]:
        return json.loads(self._python("-c", EACH_IMPORT, *modules).stdout.splitlines()[-1])

    def why_it_does_not_start(self) -> str | None:
        done = self._python(str(SERVICE))
        return None if "serving" in done.stdout.splitlines() else done.stderr[-1500:] or "no output"

    def _python(self, *arguments: str) -> subprocess.CompletedProcess[str]:
        """With only loopback, which MPI needs."""
        offline = ["unshare", "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]
        contained = ["unshare", "--pid", "--kill-child", "--mount-proc", f"--root={self.view.root}"]
        # A namespace's first process ignores signals, so a shell takes that place.
        python = ["sh", "-c", '"$@"; exit', "sh", ENVIRONMENT / "bin/python", f"-Xpycache_prefix={BYTECODE}"]
        command = [*offline, *contained, *python, *arguments]
        return subprocess.run(
            command, env=self.view.variables, input="", capture_output=True, errors="replace", timeout=600
        )


@contextmanager
def image_of(root: Path, cache: Path) -> Iterator[Image]:
    """`cache` keeps downloaded packages and bytecode from one image to the next."""
    archives, bytecode = cache / "archives", cache / "bytecode"
    for folder in (archives / "partial", bytecode):
        folder.mkdir(parents=True, exist_ok=True)
    with view_of(root, ENVIRONMENT, bytecode) as view:
        subprocess.run(["mount", "--bind", archives, view.outside("/var/cache/apt/archives")], check=True)
        # As in Debian's container images, no daemon starts.
        policy = view.outside("/usr/sbin/policy-rc.d")
        policy.write_text("#!/bin/sh\nexit 101\n")
        policy.chmod(0o755)
        yield Image(view)
