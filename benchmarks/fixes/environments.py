"""Builds the environment of a case, and looks at what really works in it."""

import os
import re
import shutil
import signal
import subprocess
from contextlib import suppress
from pathlib import Path

# MPI programs open sockets, so every real run has a network of its own with only loopback.
OFFLINE = ["unshare", "-rn", "sh", "-c", 'ip link set lo up && exec "$@"', "-"]
STANDARD_MODULES = ("ctypes", "sqlite3", "ssl")


def run(command, variables, seconds=300, folder=None, answers=""):
    """All that it printed, and its status."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    with subprocess.Popen(
        list(map(str, command)), env=variables, cwd=folder, errors="replace", start_new_session=True, **pipes
    ) as child:
        try:
            return child.communicate(answers, seconds)[0], child.returncode
        except subprocess.TimeoutExpired:
            with suppress(ProcessLookupError):
                os.killpg(child.pid, signal.SIGKILL)
            return "timed out", 124


class Environment:
    def __init__(self, path, settings=None):
        self.path, self.python, self._settings = path, path / "bin/python", settings or {}

    @property
    def site(self):
        return next(self.path.glob("lib/python3.*/site-packages"))

    @property
    def variables(self):
        places = {"ENV": str(self.path), "SITE": str(self.site)}
        own = {
            name: re.sub(r"\$(ENV|SITE)\b", lambda m: places[m[1]], v) for name, v in self._settings.items()
        }
        inherited = {
            k: v for k, v in os.environ.items() if not k.startswith(("LD_", "VIRTUAL_ENV", "PYTHONPATH"))
        }
        return inherited | {"PATH": f"{self.path}/bin:{os.environ['PATH']}"} | places | own

    def build(self, recipe):
        version = recipe.get("python", "3.11")
        if "conda" in recipe:
            steps = [["micromamba", "create", "-qy", "-p", self.path, "-c", "conda-forge", *recipe["conda"]]]
        else:
            known = sorted(Path.home().glob(f".pyenv/versions/{version}.*/bin/python"))
            steps = [["uv", "venv", "-q", "--python", *(known[-1:] or [version]), self.path]]
        install = ["uv", "pip", "install", "-q", "--link-mode=copy", "--python", self.python]
        install += [f"--find-links={place}" for place in os.environ.get("PIP_FIND_LINKS", "").split()]
        for step in (*steps, *([*install, *words.split()] for words in recipe.get("pip", ()))):
            subprocess.run(step, check=True)
        subprocess.run(["bash", "-ec", recipe.get("then", "")], env=self.variables, check=True)

    def reset_to(self, original):
        shutil.rmtree(self.path, ignore_errors=True)
        subprocess.run(["cp", "-a", "--reflink=auto", original, self.path], check=True)

    def works(self, case, before=":"):
        """Whether the case's program ends well, after a shell command that may set variables."""
        program = '"$ENV/bin/python" -Bc "$0"' if "python" in case else 'bash -c "$0"'
        command = [*OFFLINE, "bash", "-c", f"{before}\n{program}", case.get("python") or case["shell"]]
        said, status = run(command, self.variables, case.get("seconds", 120), self.path.parent)
        return status == 0 and not ("sign" in case and re.search(case["sign"], said))

    def modules(self):
        folders = {path.parent.name for path in self.site.glob("*/__init__.py")}
        files = {
            path.name.partition(".")[0] for pattern in ("*.py", "*.so") for path in self.site.glob(pattern)
        }
        return {name for name in folders | files if name.isidentifier() and name[0] != "_"} - {"pip", "wheel"}

    def importable(self, names, before=":"):
        """Each in a process of its own."""
        loop = (
            f'{before}\nfor m; do "$ENV/bin/python" -Bc "import $m" >/dev/null 2>&1 && echo "works $m"; done'
        )
        said, _ = run([*OFFLINE, "bash", "-c", loop, "-", *sorted(names)], self.variables, 900)
        return set(re.findall(r"(?m)^works (\w+)$", said))

    def unmet(self):
        """As uv sees them, and then conda packages that another requires and that are gone."""
        said, _ = run(["uv", "pip", "check", "--python", self.python], os.environ)
        found = set(re.findall(r"The package `(\S+)` requires `([\w.-]+)", said))
        records = {p.stem.rsplit("-", 2)[0]: p.read_text() for p in self.path.glob("conda-meta/*.json")}
        for name, text in records.items():
            depends = re.search(r'(?s)"depends": \[(.*?)\]', text)
            needed = re.findall(r'"([a-z][\w.-]*)', depends[1]) if depends else ()
            found |= {(name, other) for other in needed if other not in records}
        return found
