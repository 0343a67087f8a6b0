"""Compiled modules import others, mostly with no source to say so. Those of Cython are really its work."""

import importlib.util
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

from libaudit.hosts.python import native_imports
from libaudit.hosts.python.evaluator import toplevel
from tests.fixing.shelf import SlimVenv, copy_python
from tests.support.building import FIXTURES, alarms, compile_library
from tests.support.mutating import outcomes
from tests.support.tools import missing, system_file, tool

MODULES = ("functions", "kinds", "front")


def cythonize(tmp_path_factory, modules, flags):
    if importlib.util.find_spec("Cython") is None:
        missing("Cython")
    headers = Path(system_file(f"{sysconfig.get_path('include')}/Python.h", "Python's headers")).parent
    folder = shutil.copytree(FIXTURES / "cython", tmp_path_factory.mktemp("cython") / "app")
    (folder / "__init__.py").touch()
    sources = [f"app/{name}.pyx" for name in modules]
    subprocess.run([sys.executable, "-m", "cython", "-3", *sources], cwd=folder.parent, check=True)
    flags = [*flags.split(), f"-I{headers}"]
    return [compile_library(folder / f"{n}.so", folder / f"{n}.c", soname=None, flags=flags) for n in modules]


@pytest.fixture(scope="session", params=["-O0", "-O2 -fno-plt"])
def compiled(request, tmp_path_factory):
    return cythonize(tmp_path_factory, MODULES, request.param)


@pytest.fixture
def install(venv, compiled):
    def install(broken=None, source="from .front import call\n"):
        package = venv.package("app", source)
        package.extension(name="spare")
        for file in compiled:
            package.file(file.name, file.read_bytes())
        for file in package.folder.glob(f"{broken}.*"):
            subprocess.run([tool("patchelf"), "--add-needed", "libgone.so", file], check=True)
            package.own(file)
        return package

    return install


def test_predicts_what_they_map(venv, install):
    own = str(install().folder)
    real = venv.run("import app; print(open('/proc/self/maps').read())").stdout.split()
    predicted = {path for path in venv.scan("app").loaded if path.startswith(own)}
    # `spare` is named, so it is guessed at.
    assert predicted - {f"{own}/spare.abi3.so"} == {path for path in real if path.startswith(own)}
    assert len(predicted) >= len(MODULES)


def test_constants_may_share_a_later_segment_with_code(venv, tmp_path_factory):
    flags = "-Wl,-z,noseparate-code,--section-start=.text=0x800000"
    package = venv.package("app", "from .front import call\n")
    for file in cythonize(tmp_path_factory, MODULES, flags):
        package.file(file.name, file.read_bytes())
    assert venv.run("import app").returncode == 0
    (package.folder / "functions.so").write_bytes(b"no library")
    assert "functions.so" in venv.run("import app").stderr
    assert venv.scan("app").fails()


@pytest.mark.parametrize("imports", [(), ("app",)])
@pytest.mark.parametrize(("broken", "fails"), [("kinds", True), ("functions", True), ("spare", False)])
def test_a_broken_module_fails_those_that_cimport_it(venv, install, broken, fails, imports):
    install(broken)
    assert ("libgone.so" in venv.run("import app").stderr) == fails

    report = venv.scan(*imports)

    assert [finding.imports for finding in report.findings if finding.severity == "error"] == [
        ("app",)
    ] * fails


def test_a_handler_catches_it(venv, install):
    install("functions", "try:\n    from .front import call\nexcept ImportError:\n    call = None\n")
    assert venv.run("import app").returncode == 0
    report = venv.scan("app")
    assert not report.fails()
    assert not report.gaps


def test_in_a_package_that_is_only_a_shell(venv, install):
    package = install("functions", "")
    package.file("helper.py", "try:\n    from . import functions, kinds\nexcept ImportError:\n    pass\n")
    assert "libgone.so" in venv.run("import app.front").stderr
    assert [f.imports for f in venv.scan().findings if f.severity == "error"] == [("app.front",)]


def test_from_another_distribution(venv, install):
    package = install("functions", "")
    user = venv.package("user", "from .front import call\n")
    user.file("front.so", (package.folder / "front.so").read_bytes())
    assert "libgone.so" in venv.run("import user").stderr
    assert alarms(venv.scan("user")) == ["error load-missing-library"]


@pytest.mark.parametrize("imports", [(), ("app",)])
def test_where_the_code_cannot_be_read_it_is_a_gap(venv, install, imports, monkeypatch):
    monkeypatch.setattr(native_imports, "has_readable_code", lambda binary: False)
    install("kinds")
    report = venv.scan(*imports)
    assert not report.fails()
    assert {gap.reason for gap in report.gaps} == {"its compiled code may import app.kinds, which fails"}


@pytest.fixture(scope="session", params=[0, 1, 90], ids=["plain", "zlib", "lzss"])
def packed(request, tmp_path_factory):
    (file,) = cythonize(tmp_path_factory, ["packed"], f"-O1 -DCYTHON_COMPRESS_STRINGS={request.param}")
    assert (b"app.parts" in file.read_bytes()) == (request.param == 0)
    return file.read_bytes(), request.param == 1


def install_packed(venv, packed, broken=None, gone=None):
    package = venv.package("app", "from . import packed\n")
    package.file("packed.so", packed[0])
    package.file("parts/__init__.py", "from . import _inner\n")
    for name in ("_sibling", "parts/_inner", "_unused"):
        defines = [f"MODULE={name.rpartition('/')[2]}"]
        links = [gone] * (name == broken)
        package.library(f"{name}.abi3.so", "extension.c", soname=None, defines=defines, links=links)
    return package


@pytest.mark.parametrize("imports", [(), ("app",)])
@pytest.mark.parametrize(
    ("broken", "fails"), [("_sibling", True), ("parts/_inner", True), ("_unused", False)]
)
def test_a_broken_module_that_cythons_strings_name_is_a_gap(venv, packed, gone, broken, fails, imports):
    install_packed(venv, packed, broken, gone)
    assert ("libgone.so" in venv.run("import app").stderr) == fails
    reason = f"its compiled code may import app.{broken.replace('/', '.')}, which fails"
    assert [gap.reason for gap in venv.scan(*imports).gaps] == [reason] * fails


@pytest.mark.parametrize("imports", [(), ("app",)])
def test_a_word_in_its_strings_names_no_module_of_another_distribution(venv, packed, gone, imports):
    install_packed(venv, packed)
    other = venv.package("other", "")
    other.extension(name="../app/line/_inner", links=[gone])
    assert venv.run("import app").returncode == 0
    assert not venv.scan(*imports).gaps


def test_unpacking_its_strings_may_import_zlib(venv, packed):
    install_packed(venv, packed)
    real = venv.run("import sys, app; print('zlib' in sys.modules, open('/proc/self/maps').read())").stdout
    assert real.startswith(str(packed[1]))
    assert any("/libz.so" in path for path in venv.scan("app").loaded) == ("/libz.so" in real)


def test_damage_to_its_strings_ends_in_a_report(venv, packed, gone):
    file = install_packed(venv, packed, "_unused", gone).folder / "packed.so"
    near = packed[0].index(b"cython_runtime")

    def attempt(random):
        data = bytearray(packed[0])
        for _ in range(40):
            data[near + random.randrange(-1000, 3000)] = random.randrange(256)
        file.write_bytes(data)
        assert not venv.scan("app").fails()

    assert set(outcomes(attempt, 10)) == {"read"}


@pytest.mark.parametrize(("condition", "is_gap"), [("HAS_AVX2", True), ("TYPE_CHECKING", False)])
def test_an_import_under_a_condition_in_its_source_is_a_guess(venv, gone, condition, is_gap):
    package = venv.package("app")
    package.extension()
    package.library("_avx2.abi3.so", "extension.c", soname=None, defines=["MODULE=_avx2"], links=[gone])
    package.file("_core.pyx", f"if {condition}:\n    from ._avx2 import score\n")
    report = venv.scan("app")
    assert not report.fails()
    assert [gap.reason for gap in report.gaps] == [
        "its compiled code may import app._avx2, which fails"
    ] * is_gap


@pytest.fixture
def gone(tmp_path):
    return compile_library(tmp_path / "libgone.so", "provider.c")


@pytest.mark.parametrize("imports", [(), ("app",)])
@pytest.mark.parametrize("broken", ["_tables", "_spare"])
def test_a_broken_module_that_c_code_names_is_a_gap(venv, gone, broken, imports):
    package = venv.package("app", "from . import _core\n")
    package.library("_core.abi3.so", "capsule_user.c", soname=None)
    for name in ("_tables", "_spare"):
        package.extension(name=name, links=[gone] * (name == broken))
    is_named = broken == "_tables"

    reasons = [gap.reason for gap in venv.scan(*imports).gaps]

    assert reasons == ["its compiled code may import app._tables, which fails"] * is_named


@pytest.mark.parametrize("imports", [(), ("app",)])
@pytest.mark.parametrize(("broken", "fails"), [("_spare", True), ("_other", False)])
def test_a_broken_standard_module_that_c_code_names_is_a_gap(tmp_path, gone, broken, fails, imports):
    venv = SlimVenv(tmp_path / "venv", copy_python(tmp_path / "base"))
    (folder,) = tmp_path.glob("base/lib/python3*/lib-dynload")
    (folder.parent / "spare.py").write_text("import _spare\n")
    for name in ("_spare", "_other"):
        options = {"soname": None, "defines": [f"MODULE={name}"], "links": [gone] * (name == broken)}
        compile_library(folder / f"{name}.abi3.so", "extension.c", **options)
    options = {"soname": None, "defines": ["MODULE=_made"]}
    venv.package("app").library("_core.abi3.so", "imports_by_name.c", "extension.c", **options)
    real = venv.run("import app")
    assert "libgone.so" in real.stderr if fails else real.returncode == 0

    reasons = [gap.reason for gap in venv.scan(*imports).gaps]

    assert reasons == ["its compiled code may import _spare, which fails"] * fails


@pytest.mark.parametrize("fails", [True, False])
def test_a_cffi_module_needs_a_backend_that_loads(venv, gone, fails):
    options = {"soname": None, "defines": ["MODULE=_cffi_backend"], "links": [gone] * fails}
    venv.package("cffi", "").library("../_cffi_backend.abi3.so", "extension.c", **options)
    venv.package("app", "from . import _core\n").library("_core.abi3.so", "cffi_module.c", soname=None)
    assert ("libgone.so" in venv.run("import app").stderr) == fails
    assert venv.scan("app").fails() == fails


@pytest.mark.parametrize(
    ("fails", "requirement", "expected"),
    [
        (True, "base", ["error load-missing-library"]),
        (False, "base", []),
        (False, "base>=2", ["warning install-inconsistent"]),
    ],
)
def test_a_sip_module_takes_its_table_from_another(venv, gone, fails, requirement, expected):
    venv.package("base", "").extension(name="sip", links=[gone] * fails)
    app = venv.package("app", "from . import _core\n", requires=[requirement])
    app.library("_core.abi3.so", "sip_module.c", soname=None)
    assert ("libgone.so" in venv.run("import app").stderr) == fails
    assert alarms(venv.scan("app")) == expected


@pytest.mark.parametrize(
    ("source", "fails"),
    [("import {}", True), ("try:\n    import {}\nexcept ImportError:\n    pass", False)],
)
@pytest.mark.parametrize("other", ["other", "cython"])
def test_the_source_beside_it_may_import_another_package(venv, gone, other, source, fails):
    venv.package(other).extension(links=[gone])
    package = venv.package("app")
    package.extension()
    package.file("_core.pyx", source.format(other) + "\n")
    assert venv.scan("app").fails() == (fails and other != "cython")


@pytest.mark.parametrize(
    ("requires", "is_broken", "is_gap"),
    [("other", True, True), ("other", False, False), ("other; extra == 'more'", True, False)],
)
@pytest.mark.parametrize("is_compiled", [True, False])
def test_code_that_is_not_followed_may_import_a_requirement(
    venv, gone, monkeypatch, is_compiled, requires, is_broken, is_gap
):
    venv.package("other").extension(links=[gone] * is_broken)
    if is_compiled:
        venv.package("app", requires=[requires]).extension()
    else:
        venv.package("app", "VALUE = 1\n", requires=[requires])
        assert not venv.scan("app").gaps
        monkeypatch.setattr(toplevel, "_STEPS_IN_FULL", -1)

    report = venv.scan("app")

    assert not alarms(report)
    assert ["its requirement other, which fails" in gap.reason for gap in report.gaps] == [True] * is_gap


@pytest.mark.parametrize("imports", [(), ("app",)])
@pytest.mark.parametrize("uses_it", [True, False])
def test_a_requirement_may_fail_through_one_of_its_own(venv, gone, uses_it, imports):
    venv.package("base").extension(links=[gone])
    venv.package("middle", "import base\n" * uses_it + "VALUE = 1\n", requires=["base", "app"])
    venv.package("app", requires=["middle"]).extension()
    assert bool(venv.run("import middle").returncode) == uses_it

    gaps = venv.scan(*imports).gaps

    assert [(gap.distribution, "middle, which fails" in gap.reason) for gap in gaps] == [
        ("app", True)
    ] * uses_it


def test_damage_to_a_cython_module_ends_in_a_report(venv, install):
    front = install().folder / "front.so"
    whole = front.read_bytes()

    def attempt(random):
        data = bytearray(whole)
        for _ in range(20):
            data[random.randrange(64, 2**13)] = random.randrange(256)  # its headers and tables
        front.write_bytes(data)
        venv.scan("app")

    assert set(outcomes(attempt, 25)) == {"read"}
