"""A throw-away view of a root, in which a library can be removed and a package imported."""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

INSIDE = "LIBAUDIT_KNOCKOUTS_ISOLATED"
BYTECODE = "/knockouts-bytecode"
# It loads nothing itself before the imports, and leaves at once, since a crash at exit is no failed import.
PROBE = """
import os, sys
def mapped():
    return {line.split(None, 5)[5].strip() for line in open("/proc/self/maps") if " /" in line}
before = mapped()
try:
    for name in sys.argv.pop().split():
        __import__("ctypes").CDLL(name) if "/" in name else __import__(name)
except BaseException:
    __import__("traceback").print_exc()
    sys.stderr.flush()
    os._exit(1)
os.write(2, ("\\n@@mapped\\n" + "\\n".join(sorted(mapped() - before)) + "\\n@@end").encode())
os._exit(0)
"""


@dataclass(frozen=True)
class Outcome:
    works: bool
    status: int | None = 0
    """None after the time limit, and negative for a signal."""
    text: str = ""
    mapped: Sequence[str] = ()
    """The libraries that the imports added to the process."""


def isolate() -> None:
    """Starts this program again with no network and with mounts of its own, which end when it does."""
    if INSIDE not in os.environ:
        as_root = ["--map-root-user"] if os.getuid() else []
        command = ["unshare", *as_root, "--mount", "--net", sys.executable, *sys.orig_argv[1:]]
        os.execvpe("unshare", command, os.environ | {INSIDE: "1"})


@dataclass(frozen=True)
class View:
    root: Path
    environment: Path
    """Its path inside the root."""

    def outside(self, path: Path | str) -> Path:
        return self.root / Path(path).relative_to("/")

    @property
    def variables(self) -> dict[str, str]:
        return {
            "PATH": f"{self.environment}/bin:/usr/sbin:/usr/bin:/sbin:/bin",
            "HOME": "/root",
            "LANG": "C.UTF-8",
        }

    def remove(self, library: str) -> None:
        """As if it had never been installed: a record that listed the file would give the answer away."""
        file = self.outside(library)
        file.unlink()
        if not Path(library).is_relative_to(self.environment):
            subprocess.run(["chroot", self.root, "/sbin/ldconfig"], check=True)
            return
        prefix = self.outside(self.environment)
        for record in prefix.glob("lib/python*/site-packages/*.dist-info/RECORD"):
            row = os.path.relpath(file, record.parent.parent) + ","
            lines = record.read_text().splitlines(keepends=True)
            record.write_text("".join(line for line in lines if not line.startswith(row)))
        name = str(file.relative_to(prefix))
        for record in prefix.glob("conda-meta/*.json"):
            package = json.loads(record.read_text())
            if name in package["files"]:
                package["files"].remove(name)
                package.pop("paths_data", None)
                record.write_text(json.dumps(package))

    def really_import(self, imports: Sequence[str], seconds: float) -> Outcome:
        contained = ["unshare", "--pid", "--kill-child", "--mount-proc", f"--root={self.root}", "--wd=/tmp"]
        python = [self.environment / "bin/python", "-X", f"pycache_prefix={BYTECODE}"]
        # A namespace's first process ignores signals, so a shell takes that place.
        command = [*contained, "sh", "-c", '"$@"; exit', "sh", *python, "-c", PROBE, " ".join(imports)]
        return outcome_of(command, self.variables, seconds)


def outcome_of(
    command: Sequence[str | Path], variables: dict[str, str], seconds: float, folder: str | None = None
) -> Outcome:
    """Of a command that runs `PROBE`."""
    try:
        done = subprocess.run(
            command, env=variables, cwd=folder, input=b"", capture_output=True, timeout=seconds
        )
    except subprocess.TimeoutExpired:
        return Outcome(False, None, f"no end after {seconds:g} seconds")
    text, works, mapped = (done.stdout + done.stderr).decode(errors="replace").partition("\n@@mapped\n")
    if works:
        return Outcome(True, mapped=[p for p in mapped.partition("\n@@end")[0].split("\n") if ".so" in p])
    status = 128 - done.returncode if done.returncode > 128 else done.returncode
    return Outcome(False, status, text.strip()[-6000:])


@contextmanager
def view_of(root: Path, environment: Path, bytecode: Path) -> Iterator[View]:
    """All that is written goes to memory, so neither a knock-out nor an import can change the original."""
    with tempfile.TemporaryDirectory(prefix="knockout-") as scratch:
        _mount("-t", "tmpfs", "tmpfs", scratch)
        try:
            upper, work, merged = (Path(scratch, name) for name in ("upper", "work", "root"))
            for folder in (upper, work, merged, upper / BYTECODE.lstrip("/")):
                folder.mkdir()
            _mount("-t", "overlay", "-o", f"lowerdir={root},upperdir={upper},workdir={work}", "view", merged)
            view = View(merged, environment)
            _mount("--bind", bytecode, view.outside(BYTECODE))
            for device in ("/dev/null", "/dev/zero", "/dev/random", "/dev/urandom"):
                if not view.outside(device).is_char_device():
                    view.outside(device).touch()
                    _mount("--bind", device, view.outside(device))
            yield view
        finally:
            subprocess.run(["umount", "--lazy", scratch], check=True)


def _mount(*arguments: str | Path) -> None:
    subprocess.run(["mount", *arguments], check=True)
