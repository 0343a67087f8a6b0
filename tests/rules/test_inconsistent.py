"""install-inconsistent, and install-overwritten for conda's links."""

import hashlib
import json
import os
import shutil

import pytest

from libaudit.packages.conda_specs import allows
from tests.support.building import alarms, compile_library


@pytest.mark.parametrize(
    ("requirement", "linked", "warns"),
    [
        ("base>=2", True, True),
        ("base==1.0", True, False),
        ("base>=2", False, False),
        ("base>=2; extra == 'fast'", True, False),
        ("base>=2; sys_platform == 'win32'", True, False),
    ],
)
def test_a_wheel_is_linked_to_a_release_that_it_excludes(venv, requirement, linked, warns):
    base = venv.package("base", version="1.0+cpu")
    library = base.library("libbase.so", defines=["VALUE=1"])
    base.extension("caller.c", links=[library])
    app = venv.package("app", "import base\nfrom ._core import call\n", requires=[requirement])
    app.extension(*["caller.c"] * linked, links=[library] * linked)
    assert venv.run("import app; print(app.call())").stdout == f"{int(linked)}\n"
    assert alarms(venv.scan("app")) == alarms(venv.scan()) == ["warning install-inconsistent"] * warns
    assert alarms(venv.scan("base")) == []


@pytest.mark.parametrize(("requirement", "warns"), [("base>=2", True), ("base", False)])
def test_a_swallowed_load_wants_the_library_of_the_required_release(venv, tmp_path, requirement, warns):
    base = venv.package("base", version="1.0")
    base.extension(links=[base.library("libbase.so.1")])
    source = "import base\ntry:\n    from . import _core\nexcept ImportError:\n    print('lost')\n"
    newer = compile_library(tmp_path / "libbase.so.2", "provider.c")
    venv.package("app", source, requires=[requirement]).extension(
        "caller.c", links=[newer], runpath="$ORIGIN"
    )
    assert venv.run("import app").stdout == "lost\n"
    assert alarms(venv.scan()) == ["warning install-inconsistent"] * warns


CHECKS = {
    "attribute": "import base\nif base.__version__ < '2':\n    raise RuntimeError('too old')\n",
    "alias": "import base as b\nif b.__version__ < '2':\n    raise RuntimeError('too old')\n",
    "imported": "from base import __version__ as have\nif have < '2':\n    raise SystemError('too old')\n",
    "table": "def check_versions(names):\n"
    "    assert all(__import__(name).__version__ >= '2' for name in names), 'too old'\n"
    "check_versions(['base'])\n",
}

CHECKS["shift-jis"] = f"# coding: shift_jis\n# 、確認\n{CHECKS['attribute']}".encode("shift_jis")
CHECKS["windows"] = CHECKS["attribute"].replace("\n", "\r\n").encode("utf-8-sig")


def front_end(venv, source, release):
    venv.package("base", f"from . import _core\n__version__ = '{release}'\n", version=release).extension()
    app = venv.package("app", "from . import backend\n", requires=["base>=2"])
    app.file("backend.py", source)
    return app


@pytest.mark.parametrize("source", CHECKS.values(), ids=CHECKS)
@pytest.mark.parametrize("release", ["1.0", "2.0"])
def test_plain_python_checks_a_native_release_that_it_excludes(venv, source, release):
    front_end(venv, source, release)
    is_refused = "too old" in venv.run("import app").stderr
    assert is_refused == (release == "1.0")
    assert alarms(venv.scan("app")) == alarms(venv.scan()) == ["warning install-inconsistent"] * is_refused
    assert alarms(venv.scan("base")) == []


@pytest.mark.parametrize(
    "source",
    [
        "import base\nIS_NEW = base.__version__ >= '2'\n",
        "import base\n__version__ = '1'\n# base.__version__ is free\ndef stop():\n    raise ValueError\n",
    ],
)
def test_an_excluded_release_that_no_import_checks_is_quiet(venv, source):
    front_end(venv, source, "1.0").file("unused.py", CHECKS["attribute"])
    assert venv.run("import app").returncode == 0
    assert alarms(venv.scan("app")) == alarms(venv.scan()) == []


@pytest.mark.parametrize(
    ("versions", "allowed", "refused"),
    [
        (">=1.10.5,<1.10.6.0a0", "1.10.5 1.10.5.1", "1.10.6 1.10.4 1.10.5rc1 1.9"),
        ("1.2.*", "1.2 1.2.11", "1.20 1.3"),
        ("1.1.1*", "1.1.1w", "1.1.10"),
        ("3.9.0", "3.9 3.9.0", "3.9.1"),
        (">=1.1.1k,<1.1.2a", "1.1.1w 1.1.1", "1.1.1a 1.1.2"),
        (">=9e,<10a|8.*", "9f 8.1", "9d 10"),
        (">=1!164,!=1!165", "1!164.3", "20220101 1!165"),
        ("~=2.3", "2.9", "2.2 3.0"),
        (">1.0dev1,<1.0.post1", "1.0a1 1.0", "1.0dev0 1.0.post2"),
    ],
)
def test_condas_order_of_versions(versions, allowed, refused):
    everything = f"{allowed} {refused}".split()
    assert [v for v in everything if allows(f"x {versions}", v, "0")] == allowed.split()


def test_condas_builds_and_what_cannot_be_read():
    assert allows("hdf5 * mpi_mpich_*", "1", "mpi_mpich_h1") and not allows("hdf5 * mpi_*", "1", "nompi_h1")
    assert all(allows(spec, "1", "0") for spec in ("x", "x[version='2']", "x (2|3)", "x ^2$", "x ,|"))


class Prefix:
    """A conda environment around a copy of this interpreter."""

    def __init__(self, venv):
        self.venv, self.path = venv, venv.path
        program = os.path.realpath(venv.python)
        shutil.rmtree(self.path / "bin")
        (self.path / "pyvenv.cfg").unlink()
        for folder in ("bin", "conda-meta"):
            (self.path / folder).mkdir()
        shutil.copy(program, venv.python)
        (venv.site.parent / "os.py").touch()

    def record(self, name, version, *files, depends=()):
        rows = [
            {
                "_path": os.path.relpath(file, self.path),
                "path_type": "softlink" if file.is_symlink() else "hardlink",
                "sha256_in_prefix": hashlib.sha256(file.read_bytes()).hexdigest(),
            }
            for file in files
        ]
        record = {"name": name, "version": version, "build": "0", "depends": depends}
        record |= {"files": [row["_path"] for row in rows], "paths_data": {"paths": rows}}
        (self.path / f"conda-meta/{name}-{version}-0.json").write_text(json.dumps(record))

    def module(self, name, **options):
        defines = [f"MODULE={name}"]
        return compile_library(self.venv.site / f"{name}.abi3.so", "extension.c", defines=defines, **options)


@pytest.fixture
def conda(venv):
    return Prefix(venv)


@pytest.mark.parametrize(
    ("history", "warns"),
    [
        ("==> 1 <==\n+c::app-1.0-0\n==> 2 <==\n+c::base-2.1-0\n", True),
        ("==> 1 <==\n# cmd: conda create --no-deps app base\n+c::app-1.0-0\n+c::base-2.1-0\n", True),
        ("==> 1 <==\r\n+c::app-1.0-0\r\n+c::base-2.1-0\r\n", False),
    ],
)
def test_a_conda_package_beyond_its_bound(conda, history, warns):
    library = compile_library(conda.path / "lib/libbase.so.1", "provider.c")
    conda.record("base", "2.1", library)
    module = conda.module("app", links=[library], rpath=library.parent)
    conda.record("app", "1.0", module, depends=["base >=2.0,<2.1.0a0"])
    (conda.path / "conda-meta/history").write_text(history)
    assert alarms(conda.venv.scan("app")) == ["warning install-inconsistent"] * warns


@pytest.mark.parametrize(("version", "warns"), [("2.0", True), ("1.0", False)])
def test_pip_replaces_a_conda_package_that_another_was_built_for(conda, version, warns):
    site = conda.venv.site
    first = conda.venv.package("base")
    conda.record("py-base", "1.0", first.extension(), *(site / "base-1.0.dist-info").iterdir())
    conda.record("app", "1.0", conda.module("app"), depends=["py-base"])
    shutil.rmtree(site / "base-1.0.dist-info")
    conda.venv.package("base", version=version).extension()
    assert alarms(conda.venv.scan("base")) == ["warning install-inconsistent"] * warns


@pytest.mark.parametrize(("requirement", "warns"), [("base==0.9", True), ("base==1.0", False)])
def test_a_wheel_requires_what_conda_names_otherwise_and_splits(conda, requirement, warns):
    library = compile_library(conda.path / "lib/libbase.so.1", "provider.c")
    conda.record("libbase", "1.0", library)
    conda.record("base", "12", compile_library(conda.path / "lib/libnamesake.so.1", "provider.c"))
    base = conda.venv.package("base")
    files = [base.extension(links=[library], rpath=library.parent), base.folder / "__init__.py"]
    record = conda.venv.site / "base-1.0.dist-info"
    (record / "INSTALLER").write_text("conda")
    conda.record("py-base", "1.0", *files, *record.iterdir(), depends=["libbase 1.0"])
    app = conda.venv.package("app", "import base\nfrom . import _core\n", requires=[requirement])
    app.extension("caller.c", links=[library])
    messages = [finding.message for finding in conda.venv.scan("app").findings]
    assert messages == ["app 1.0 requires base==0.9, but py-base 1.0 is installed"] * warns


@pytest.mark.parametrize("leaves_an_extension", [True, False])
def test_conda_lays_its_package_over_a_wheel(conda, leaves_an_extension):
    wheel = conda.venv.package("base", "old = True\n")
    wheel.extension(name="_gone" if leaves_an_extension else "_core")
    own = conda.venv.package("base", "new = True\n", version="2.0")
    record = conda.venv.site / "base-2.0.dist-info"
    files = [own.extension(defines=["NEWER"]), own.folder / "__init__.py"]
    (record / "INSTALLER").write_text("conda")
    (record / "RECORD").unlink()
    conda.record("base", "2.0", *files, *record.iterdir())
    report = conda.venv.scan("base")
    assert alarms(report) == ["warning install-inconsistent"] * leaves_an_extension
    for finding in report.findings:
        assert finding.message.startswith("conda has laid base 2.0 over the wheel of base 1.0")
        assert finding.remedies[0].summary == "go back to conda's base"


@pytest.mark.parametrize(
    ("user", "successor", "fails"), [("app", None, True), ("meta", None, False), ("app", "base-simd", False)]
)
def test_pip_removes_a_conda_package_that_another_requires(conda, user, successor, fails):
    def from_conda(name, source, depends=()):
        package = conda.venv.package(name, source)
        record = conda.venv.site / f"{name}-1.0.dist-info"
        (record / "INSTALLER").write_text("conda")
        files = [package.extension(), package.folder / "__init__.py", *record.iterdir()]
        conda.record(name, "1.0", *files, depends=depends)
        return package.folder, record

    for folder in from_conda("base", ""):
        shutil.rmtree(folder)
    if user == "app":
        from_conda("app", "import base\n", ["base"])
    else:
        conda.record("meta", "1.0", depends=["base"])
    if successor:
        conda.venv.package(successor, "", module="base")
    assert alarms(conda.venv.scan()) == ["error install-broken"] * fails


def replace_condas_base(conda, version):
    site, first = conda.venv.site, conda.venv.package("base")
    conda.record("base", "2.0", first.extension(), *(site / "base-1.0.dist-info").iterdir())
    for folder in ("base", "base-1.0.dist-info"):
        shutil.rmtree(site / folder)
    return conda.venv.package("base", f"__version__ = '{version}'\n", version=version)


@pytest.mark.parametrize("depends", [["base"], []])
def test_a_wheel_of_plain_python_replaces_a_native_conda_package(conda, depends):
    replace_condas_base(conda, "0.5")
    app = conda.venv.site / "app.py"
    app.write_text("import base, _app\n")
    conda.record("app", "1.0", app, conda.module("_app"), depends=depends)
    expected = ["warning install-inconsistent"] * bool(depends)
    assert alarms(conda.venv.scan("app")) == alarms(conda.venv.scan()) == expected


def test_a_release_that_pip_brought_and_conda_excludes_is_taken_back(conda):
    replace_condas_base(conda, "0.5").extension()
    app = conda.venv.site / "app.py"
    app.write_text(CHECKS["attribute"])
    conda.record("app", "1.0", app, depends=["base >=2"])
    (finding,) = (f for f in conda.venv.scan("app").findings if f.severity == "warning")
    assert [item.library.distribution for item in finding.evidence] == ["app", "base"]
    assert finding.remedies[0].summary == "go back to conda's base"


@pytest.mark.parametrize(
    ("link", "major", "last", "expected"),
    [("libx.so.0", 0, "old", ["warning"]), ("libx.so.0", 0, "new", ["note"]), ("libx.so", 1, "old", [])],
)
def test_two_conda_packages_own_one_link(conda, link, major, last, expected):
    path = conda.path / "lib" / link
    builds = {"new": ("libx.so.0", ["NEWER"]), "old": (f"libx.so.{major}", [])}
    for name in sorted(builds, key=last.__eq__):
        soname, defines = builds[name]
        file = conda.path / f"lib/{soname}.{len(defines)}"
        compile_library(file, "provider.c", soname=soname, defines=defines)
        path.unlink(missing_ok=True)
        path.symlink_to(file.name)
        conda.record(name, "1.0", file, path)
    conda.module("app")
    findings = conda.venv.scan().findings
    assert [finding.severity for finding in findings] == expected
    assert all(f.message.startswith(f"{last} 1.0 has overwritten libx.so.0") for f in findings)
