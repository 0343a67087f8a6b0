"""Builds real venvs of small packages from the sources in fixtures/."""

import base64
import hashlib
import os
import subprocess
import sys
from pathlib import Path

import libaudit
from tests.support.tools import tool

FIXTURES = Path(__file__).parents[2] / "fixtures"


def compile_library(
    output, *sources, soname="", links=(), rpath=None, runpath=None, defines=(), flags=(), compiler=None
):
    """`soname` defaults to the file's name; None leaves it out."""
    output = Path(output)
    output.parent.mkdir(parents=True, exist_ok=True)
    is_cxx = any(str(source).endswith(".cpp") for source in sources)
    command = [tool(compiler or "gcc"), "-shared", "-fPIC", "-w", "-o", output, "-Wl,--no-as-needed"]
    command += [FIXTURES / source for source in sources]
    command += [f"-D{define}" for define in defines]
    if soname is not None:
        command.append(f"-Wl,-soname,{soname or output.name}")
    if rpath or runpath:
        command += [
            f"-Wl,--{'dis' if rpath else 'en'}able-new-dtags",
            "-Xlinker",
            f"-rpath={rpath or runpath}",
        ]
    libstdcxx = (
        ["-lstdc++"]
        if is_cxx and compiler is None and not any("stdc++" in str(x) for x in [*links, *flags])
        else []
    )
    subprocess.run([*map(str, [*command, *links, *flags]), *libstdcxx], check=True)
    return output


class Package:
    """An installed wheel, whose RECORD is kept true as files are added."""

    def __init__(self, site, name, version, requires, module):
        self.folder = site / module
        self._site = site
        self._info = site / f"{name.replace('-', '_')}-{version}.dist-info"
        self._info.mkdir()
        requirements = "".join(f"Requires-Dist: {requirement}\n" for requirement in requires)
        (self._info / "METADATA").write_text(
            f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n{requirements}"
        )
        (self._info / "INSTALLER").write_text("pip\n")

    def own(self, path):
        digest = base64.urlsafe_b64encode(hashlib.sha256(path.read_bytes()).digest()).decode().rstrip("=")
        with (self._info / "RECORD").open("a") as record:
            record.write(f"{os.path.relpath(path, self._site)},sha256={digest},{path.stat().st_size}\n")
        return path

    def file(self, name, content):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return self.own(path)

    def library(self, name, *sources, **options):
        return self.own(compile_library(self.folder / name, *sources or ["provider.c"], **options))

    def extension(self, *sources, name="_core", defines=(), **options):
        """A module whose call() returns the sources' fixture_main(). It finds libraries beside it."""
        if "rpath" not in options:
            options.setdefault("runpath", "$ORIGIN")
        defines = [f"MODULE={name.rpartition('/')[2]}", *defines]
        return self.library(
            f"{name}.abi3.so", "extension.c", *sources, soname=None, defines=defines, **options
        )

    def copy(self, source, name, soname=None):
        """A private copy of a library, renamed as wheel repair would."""
        path = self.file(name, Path(source).read_bytes())
        subprocess.run([tool("patchelf"), "--set-soname", soname or path.name, path], check=True)
        return self.own(path)


class Venv:
    def __init__(self, path, python=sys.executable):
        subprocess.run([python, "-m", "venv", "--without-pip", path], check=True)
        self.path = Path(os.path.realpath(path))
        self.python = self.path / "bin/python"
        self.site = next(self.path.glob("lib/python3*/site-packages"))

    def package(self, name, source="from ._core import call\n", version="1.0", requires=(), module=None):
        package = Package(self.site, name, version, requires, module or name)
        package.file("__init__.py", source)
        return package

    def run(self, program, timeout=60, wrap=lambda *command: command, **variables):
        """The real thing, against which a verdict is checked."""
        command = wrap(self.python, "-B", "-c", program)
        return subprocess.run(
            command, env=os.environ | variables, capture_output=True, text=True, timeout=timeout
        )

    def scan(self, *imports, **options):
        return libaudit.scan(self.path, imports=[str(name) for name in imports], **options)


def alarms(report):
    """`severity rule` for each finding above a note."""
    return [f"{finding.severity} {finding.rule}" for finding in report.findings if finding.severity != "note"]


def only(report, rule):
    (finding,) = [finding for finding in report.findings if finding.rule == rule]
    return finding


def compile_program(output, source="program.c", links=(), runpath=None, defines=(), flags=()):
    output = Path(output)
    output.parent.mkdir(parents=True, exist_ok=True)
    command = [
        tool("gcc"),
        "-w",
        "-o",
        output,
        FIXTURES / source,
        "-Wl,--no-as-needed,-z,lazy",
        *links,
        *flags,
    ]
    command += [f"-D{define}" for define in defines]
    command += ["-Xlinker", f"-rpath={runpath}"] if runpath else []
    subprocess.run(list(map(str, command)), check=True)
    return output
