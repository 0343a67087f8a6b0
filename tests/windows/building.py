"""Builds real DLLs with clang and lld, and Windows environments around them."""

import functools
import struct
import subprocess
import tempfile
from pathlib import Path

import libaudit
from tests.support.building import FIXTURES, Package
from tests.support.tools import tool

_SCRATCH = tempfile.TemporaryDirectory(prefix="libaudit-dlls-")
_TRIPLES = {"x64": "x86_64", "arm64": "aarch64", "x86": "i686"}


def _made_by(program, *arguments, output):
    path = Path(tempfile.mkdtemp(dir=_SCRATCH.name)) / output
    words = [str(word).replace("$OUT", str(path)) for word in arguments]
    subprocess.run([tool(program), *words], check=True)
    return path


def _text_file(text):
    with tempfile.NamedTemporaryFile("w", dir=_SCRATCH.name, delete=False) as file:
        file.write(text)
    return file.name


@functools.cache
def _object(source, machine, *defines):
    target, flags = f"--target={_TRIPLES[machine]}-pc-windows-msvc", [f"-D{define}" for define in defines]
    return _made_by("clang", target, "-w", "-c", *flags, FIXTURES / source, "-o", "$OUT", output="code.obj")


@functools.cache
def _import_library(name, machine, *symbols):
    """`f@7` imports by ordinal."""
    lines = [symbol.replace("@", " @") + " NONAME" * ("@" in symbol) for symbol in symbols]
    definition = _text_file("\n".join([f'LIBRARY "{name}"', "EXPORTS", *lines]))
    return _made_by("lld-link", f"/def:{definition}", f"/machine:{machine}", "/out:$OUT", output="import.lib")


@functools.cache
def _definition(*exports):
    lines = (name.replace(",", " ") if "=" in name else f"{name}=fixture_main" for name in exports)
    return _text_file("\n".join(["EXPORTS", *lines]))


@functools.cache
def _version_resource(version):
    script = _text_file(f"1 VERSIONINFO FILEVERSION {','.join(map(str, version))}\nBEGIN\nEND\n")
    return _made_by("llvm-rc", "/no-preprocess", "/FO", "$OUT", "--", script, output="version.res")


@functools.cache
def _linked(*arguments):
    fixed = ("/dll", "/noentry", "/nodefaultlib", "/threads:1", "/timestamp:0", "/out:$OUT")
    return _made_by("lld-link", *fixed, *arguments, output="a.dll").read_bytes()


def dll(
    exports=("answer",), imports=None, *, value=1, calls=None, delayed=(), module=None, machine="x64",
    toolset=None, version=None, load_flags=None,
):  # fmt: skip
    """The bytes of a DLL, or with `module` of an extension whose call() returns what `calls` does.

    An export is a name, a forwarder (`f=other.g`) or has an ordinal (`f=fixture_main,@7,NONAME`).
    """
    imports = dict(imports or {})
    defines = ["DEFINES=fixture_main", f"VALUE={value}"]
    defines += [f"CALLS={calls}"] * bool(calls) + [f"LOAD_FLAGS={load_flags}"] * bool(load_flags)
    arguments = [_object("windows_dll.c", machine, *defines), f"/machine:{machine}"]
    if module:
        imports["python3.dll"] = ["PyModule_Create2", "PyLong_FromLong"]
        arguments.append(_object("extension.c", machine, f"MODULE={module}"))
        exports = [f"PyInit_{module}=PyInit_{module}"]
    arguments.append(f"/def:{_definition(*exports)}")
    for name, symbols in imports.items():
        arguments.append(_import_library(name, machine, *symbols))
        arguments += [f"/include:__imp_{'_' * (machine == 'x86')}{s.partition('@')[0]}" for s in symbols]
    arguments += [f"/delayload:{name}" for name in delayed]
    arguments += [_version_resource(version)] if version else []
    data = bytearray(_linked(*arguments))
    if toolset:
        struct.pack_into("BB", data, struct.unpack_from("<I", data, 0x3C)[0] + 26, *toolset)
    return bytes(data)


def extension(imports=None, **options):
    return dll(imports=imports, module="_core", **options)


def put(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


class Folder:
    """A folder of Windows wheels, without an interpreter."""

    def __init__(self, path):
        self.path = self.site = path
        path.mkdir(parents=True, exist_ok=True)

    def package(self, name, needs=None, source="", **options):
        """A package that runs `source`, then imports an extension with these needs."""
        package = Package(self.site, name, "1.0", (), name)
        prelude = "import ctypes, os, sys\nHERE = os.path.dirname(__file__)\n"
        package.file("__init__.py", f"{prelude}{source}\nfrom . import _core\n")
        package.file("_core.cp312-win_amd64.pyd", extension(needs, **options))
        return package

    def scan(self, *imports, **options):
        return libaudit.scan(self.path, imports=imports, **options)

    def loaded(self, *imports, **options):
        """The packages' and the prefix's DLLs in that process, without Python's own."""
        paths = (Path(path) for path in self.scan(*imports, **options).loaded)
        return [
            path.relative_to(self.site if path.is_relative_to(self.site) else self.path).as_posix()
            for path in paths
            if path.suffix.lower() == ".dll" and not path.name.startswith("python3")
        ]


class Installation(Folder):
    """Laid out as CPython 3.12 is on Windows. Its python.exe is a stand-in, and cannot run."""

    def __init__(self, path, conda=False):
        super().__init__(path / "Lib/site-packages")
        self.path = path
        api = ["PyModule_Create2", "PyLong_FromLong", "Py_Main"]
        put(path / "python.exe", dll([], {"python312.dll": ["Py_Main"]}))
        put(path / "python312.dll", dll(api, {"KERNEL32.dll": ["Sleep"], "VERSION.dll": ["VerQueryValueW"]}))
        put(path / "python3.dll", dll([f"{name}=python312.{name}" for name in api]))
        put(path / "Lib/os.py", "")
        if conda:
            put(path / "conda-meta/python-3.12.0-0.json", '{"name": "python", "version": "3.12.0"}')
