"""Each way onto the import path is audited or is a gap. The real interpreter says which ways work."""

import shutil

import pytest

from libaudit.files.system import FileSystem
from libaudit.hosts.python.environment.import_path import import_path_of
from libaudit.packages.layout import Interpreter
from tests.support.building import alarms, compile_library
from tests.support.mutating import garbled, outcomes

BESIDE = """\
import sys
from pathlib import Path

FOLDER = "/".join(["extra", "python" + ".".join(sys.version.split(".")[:2])])
def install():
    for path in sys.path.copy():
        place = Path(path) / FOLDER
        if place.exists() and str(place) not in sys.path:
            sys.path.append(str(place))
def unused():
    sys.path.append(input())
"""
FOLLOWED = [
    "import site; site.addsitedir('{extra}')",
    "import sys; sys.path.insert(0, '{extra}')",
    "import sys; sys.path += ['{extra}']",
    "import sys; '{extra}' in sys.path or sys.path.append('{extra}')",
    "import os; __import__('sys').path.append(os.path.join(sitedir, 'extra', '{python}'))",
    "import sys; sys.path.append(os.path.join(sys._getframe(1).f_locals['sitedir'], *('extra', '{python}')))",
    "import sys; sys.path.append(f'{{sys.prefix}}/lib/{python}/site-packages/extra/{python}')",
    'import os; exec(\'if not os.getenv("UNSET"):\\n from site import addsitedir as add\\n add("{extra}")\')',
    "import os, sys; os.environ.get('UNSET') and sys.path.append('{extra}')",
    "import os, sys, extra; sys.path.insert(0, os.path.join(extra.__path__[0], '{python}'))",
    "import os, sys, whole; sys.path.append(os.path.dirname(whole.__path__[0]) + '/extra/{python}')",
    "import beside; beside.install()",
    "import beside",
    # The everyday ones.
    "import os; on = os.environ.get('UNSET', 'local') == 'local'; on and __import__('finder').add_shim();",
    "import finder",
    "import sys, types, os; p = os.path.join(sys._getframe(1).f_locals['sitedir'], *('ns',)); "
    "m = sys.modules.setdefault('ns', types.ModuleType('ns')); mp = m.__dict__.setdefault('__path__', []); "
    "(p not in mp) and mp.append(p)",
]
NOT_FOLLOWED = [
    "import sys; sys.path.append(open('/etc/place').read())",
    "import sys; sys.path.append('relative')",
    "import sys, random; random.random() > 0.5 and sys.path.append('/somewhere')",
    "import sys; sys.path[:0] = ['/somewhere']",
    "import os; exec(open('/etc/activate_this.py').read())",
    "import beside; beside.unused()",
    "import beside, time; time.time() and beside.install()",
    "import os; exec('def f(): f()\\nf()')",
]


@pytest.fixture
def extra(venv):
    (venv.site / "beside.py").write_text(BESIDE)
    venv.package("whole", "")
    (venv.site / "finder.py").write_text("import sys\ndef add_shim():\n    sys.meta_path.extend([])\n")
    folder = venv.site / "extra" / venv.site.parent.name
    folder.mkdir(parents=True)
    return folder


def path_of(venv):
    version = tuple(map(int, venv.site.parent.name.removeprefix("python").rstrip("t").split(".")))
    threads = venv.site.parent.name.endswith("t")
    interpreter = Interpreter(version=version, free_threaded=threads, prefix=str(venv.path))
    return import_path_of(FileSystem(), interpreter, False, {})


def test_code_that_extends_the_path_is_followed_as_python_runs_it(venv, extra):
    for line in FOLLOWED:
        (venv.site / "a.pth").write_text(line.format(extra=extra, python=extra.name))
        real = venv.run("import sys; print(*sys.path, sep='\\n')")

        path = path_of(venv)

        own = [folder for folder in real.stdout.splitlines() if folder.startswith(str(venv.path))]
        assert (real.stderr, path.folders, path.gaps) == ("", list(dict.fromkeys(own)), []), line


def test_code_that_cannot_be_worked_out_is_a_gap(venv, extra):
    for line in NOT_FOLLOWED:
        (venv.site / "a.pth").write_text(line)

        assert [gap.path for gap in path_of(venv).gaps] == [str(venv.site / "a.pth")], line


@pytest.fixture
def broken(venv, tmp_path):
    """A package outside the environment, whose import fails."""
    package = venv.package("app")
    package.extension(links=[compile_library(tmp_path / "libgone.so", "provider.c")])
    shutil.rmtree(venv.site / "app-1.0.dist-info")
    (tmp_path / "outside").mkdir()
    return package.folder.rename(tmp_path / "outside/app")


@pytest.mark.parametrize(
    ("place", "is_audited"), [("ns/a/b", True), ("build/lib", False), ("lib-1/a", False)]
)
def test_namespace_packages_of_any_depth_are_audited(venv, broken, place, is_audited):
    shutil.move(broken, broken.parent / place / "app")

    report = venv.scan(env={"PYTHONPATH": str(broken.parent)})

    assert alarms(report) == ["error load-missing-library"] * is_audited


def test_an_installed_folder_counts_whole_wherever_it_is_on_the_path(venv, tmp_path):
    library = compile_library(tmp_path / "target/vendor/cu13/lib/libgpu.so.13", "provider.c")
    (tmp_path / "target/vendor-1.dist-info").mkdir()

    report = venv.scan(env={"PYTHONPATH": str(tmp_path / "target")})

    assert str(library) in [entry.library.path for entry in report.inventory]


@pytest.mark.parametrize("line", ["./app.egg", "app.egg/inner"])
def test_a_zip_archive_on_the_path_is_a_gap(venv, broken, line):
    archive = shutil.move(shutil.make_archive(broken, "zip", broken.parent, "app"), venv.site / "app.egg")
    assert [gap.path for gap in venv.scan("sys", env={"PYTHONPATH": str(archive)}).gaps] == [str(archive)]
    (venv.site / "easy-install.pth").write_text(line)
    assert [gap.path for gap in venv.scan("sys").gaps] == [str(archive)]


@pytest.mark.parametrize(
    ("hook", "source"),
    [
        ("_editable_skbc_app", "install({{'app': '{}/__init__.py'}}, {{}})"),
        ("_editable_impl_app", "F.map_module('app', '{}/__init__.py')"),
    ],
)
def test_editable_hooks_are_read(venv, broken, hook, source):
    package = venv.package("app")
    package.file(f"../{hook}.py", source.format(broken))
    package.file(f"../{hook}.pth", f"import {hook}\n")
    shutil.rmtree(package.folder)

    report = venv.scan()

    assert (alarms(report), report.gaps) == (["error load-missing-library"], ())


@pytest.mark.parametrize("minor", [14, 15])
def test_a_start_file_counts_from_python_3_15(tmp_path, minor):
    site = tmp_path / f"lib/python3.{minor}/site-packages"
    site.mkdir(parents=True)
    (site / "_editable_skbc_app.py").write_text("def entrypoint():\n    install({'app': '/src/app.py'}, {})")
    (site / "_editable_skbc_app.start").write_text("_editable_skbc_app:entrypoint", encoding="utf-8-sig")

    path = import_path_of(FileSystem(), Interpreter(version=(3, minor), prefix=str(tmp_path)), False, {})

    assert path.mapped == ({"app": "/src/app.py"} if minor == 15 else {})


@pytest.mark.parametrize(("lib", "counts"), [("lib64", True), ("lib", False)])
def test_pure_packages_under_usr_local_count_on_fedora_alone(tmp_path, lib, counts):
    usr = tmp_path / "usr"
    local = usr / "local/lib/python3.13/site-packages"
    local.mkdir(parents=True)
    library = (str(usr / lib / "python3.13"),)
    interpreter = Interpreter(
        version=(3, 13), prefix=str(usr), base_prefix=str(usr), standard_library=library
    )

    assert import_path_of(FileSystem(), interpreter, True, {}).sites == [str(local)] * counts


def test_garbled_start_up_code_stops_nothing(venv, extra):
    def attempt(random):
        line = random.choice(FOLLOWED + NOT_FOLLOWED).format(extra=extra, python=extra.name)
        (venv.site / "a.pth").write_text(garbled(random, line))
        (venv.site / "beside.py").write_text(garbled(random, BESIDE))
        path_of(venv)

    assert set(outcomes(attempt, 200)) == {"read"}
