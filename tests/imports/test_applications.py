"""Scripts, notebooks, modules and console scripts. Running each for real says whether an error is due."""

import json
import subprocess
import textwrap
from pathlib import Path

import pytest

import libaudit
from tests.support.building import Venv, alarms, compile_library, only
from tests.support.command import libaudit_command
from tests.support.mutating import garbled, outcomes, with_odd_value

ERROR, WARNING = ["error load-missing-library"], ["warning load-missing-library"]
MAIN = "\nif __name__ == '__main__':\n    main()"
SCRIPTS = {
    "top level": ("import broken", ERROR),
    "healthy": ("import sound, json\nsound.call()", []),
    "main block": ("def main():\n    start()\ndef start():\n    import broken" + MAIN, ERROR),
    "own module": ("import helpers.eager", ERROR),
    "own function": ("from helpers import lazy\nlazy.load()", ERROR),
    "coroutine": (
        "import asyncio\nasync def load():\n    import broken\nasync def main():\n    await load()\n"
        "asyncio.run(main())",
        ERROR,
    ),
    "after a long loop": ("n = 0\nfor step in range(10**5):\n    n += step\nimport broken", ERROR),
    "a package's function": ("import sound\nsound.later()", ERROR),
    "a library by hand": ("import ctypes\ndef main():\n    ctypes.CDLL('libgone.so')" + MAIN, ERROR),
    "handler that exits": (
        "import sys\ntry:\n    import broken\nexcept ImportError:\n    sys.exit(1)",
        ERROR,
    ),
    "handler that goes on": ("try:\n    import broken\nexcept ImportError:\n    broken = None", []),
    "never called": ("def handler(request):\n    import broken", WARNING),
    "method never called": ("class View:\n    def get(self):\n        import broken", WARNING),
    "own module, never called": ("def handler():\n    import helpers.eager", WARNING),
    "guarded, never called": (
        "def f():\n    try:\n        import broken\n    except ImportError:\n        pass",
        [],
    ),
    "an argument decides": ("import sys\nif len(sys.argv) > 1:\n    import broken", WARNING),
    "a far catch-all": (
        "def main():\n    import broken\ntry:\n    main()\nexcept Exception:\n    pass",
        WARNING,
    ),
    "another system": (
        "import sys\ndef f():\n    if sys.platform == 'win32':\n        import winreg, broken",
        [],
    ),
    "type checking": ("from typing import TYPE_CHECKING\nif TYPE_CHECKING:\n    import broken, absent", []),
    "not installed": ("import absent.part", ["error import-missing"]),
    "not installed, later": ("def f():\n    import absent", ["warning import-missing"]),
    "not installed, expected": ("try:\n    import absent\nexcept ImportError:\n    pass", []),
    "bad order": ("import old\ndef main():\n    import new" + MAIN, ["error load-missing-symbol"]),
    "good order": ("def main():\n    import old\nimport new" + MAIN, []),
    "variable": ("import os\nos.environ['ENGINE'] = 'native'\nimport picky", ERROR),
    "no variable": ("import picky", []),
    "own path": (
        "import pathlib, sys\nsys.path.append(str(pathlib.Path(__file__).parent / 'helpers'))\nimport lazy",
        WARNING,
    ),
}


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    folder = tmp_path_factory.mktemp("project")
    venv = Venv(folder / ".venv")
    for name, lost in (("broken", "libgone.so"), ("lame", "liblost.so")):
        venv.package(name).extension(links=[compile_library(folder / "built" / lost, "provider.c")])
    venv.package("sound", "from ._core import call\ndef later():\n    import broken\n").extension()
    venv.package("picky", "import os\nif os.environ.get('ENGINE') == 'native':\n    import broken\n")
    old, new = venv.package("old"), venv.package("new")
    old.extension("caller.c", links=[old.library("libshared.so.1")])
    library = new.library("libshared.so.1", defines=["NEWER", "VALUE=2"])
    new.extension("caller.c", links=[library], defines=["CALLS=newer_answer"])
    tool = venv.package("tool", "")
    tool.file("cli.py", "def fail():\n    import broken\ndef work():\n    import sound\n")
    (folder / "helpers").mkdir()
    (folder / "helpers/__init__.py").touch()
    (folder / "helpers/eager.py").write_text("import os\nimport broken\n")
    (folder / "helpers/lazy.py").write_text("def load():\n    import broken\n")
    return venv


@pytest.fixture
def here(project, monkeypatch):
    monkeypatch.chdir(project.path.parent)
    return project.path.parent


def fails(project, *arguments):
    return subprocess.run([project.python, "-B", *arguments], capture_output=True).returncode != 0


def errors(report):
    return [finding for finding in report.findings if finding.severity == "error"]


@pytest.mark.parametrize(("source", "expected"), SCRIPTS.values(), ids=SCRIPTS)
def test_a_script_gets_an_error_exactly_when_it_fails(project, here, source, expected):
    (here / "serve.py").write_text(source + "\n")
    report = libaudit.scan("serve.py")
    assert (alarms(report), report.gaps) == (expected, ())
    assert fails(project, "serve.py") == bool(errors(report))


def test_one_scan_lists_every_failure_with_its_line(project, here):
    source = "import broken\nimport absent\ndef main():\n    import broken\n    import lame\nmain()\n"
    (here / "serve.py").write_text(source)
    found = {f.imports[-1]: f.places[0].line for f in errors(libaudit.scan([project.path, "serve.py"]))}
    assert found == {"broken": 1, "absent": 2, "lame": 5}


def test_annotations_point_at_the_import(project, here):
    (here / "serve.py").write_text("import helpers.eager\n")

    def run(kind):
        return libaudit_command("scan", "serve.py", "--format", kind).stdout

    assert "::error file=helpers/eager.py,line=2," in run("github")
    place = json.loads(run("sarif"))["runs"][0]["results"][0]["locations"][0]["physicalLocation"]
    assert (place["artifactLocation"]["uri"], place["region"]["startLine"]) == ("helpers/eager.py", 2)
    assert "helpers/eager.py:2 imports broken" in run("text")


def test_the_reproducer_repeats_what_the_script_has_set_but_no_secret(project, here):
    preload = f"ctypes.CDLL('{project.site}/old/libshared.so.1', ctypes.RTLD_GLOBAL)"
    (here / "serve.py").write_text(
        f"import ctypes, os\nos.environ['TOKEN'] = 'hunter2'\n{preload}\nimport new"
    )
    (finding,) = errors(libaudit.scan("serve.py"))
    assert "hunter2" not in finding.reproducer
    assert (
        "newer_answer"
        in subprocess.run(finding.reproducer, shell=True, capture_output=True, text=True).stderr
    )


@pytest.mark.parametrize("imported", ["broken", "sound"])
def test_a_module_runs_as_main_in_its_package(project, here, imported):
    (here / "helpers/__main__.py").write_text("from . import server\nserver.main()\n")
    (here / "helpers/server.py").write_text(f"def main():\n    import {imported}{MAIN}\n")
    for name in ("helpers", "helpers.server"):
        assert (
            bool(errors(libaudit.scan(module=name))) == fails(project, "-m", name) == (imported == "broken")
        )


@pytest.mark.parametrize("function", ["fail", "work"])
def test_a_console_script_is_followed_into_its_package(project, here, function):
    script = project.path / "bin/tool"
    script.write_text(
        f"#!{project.python}\nimport sys\nfrom tool.cli import {function}\nsys.exit({function}())\n"
    )
    reports = [
        libaudit.scan(script),
        libaudit.scan([project.path, "tool"]),
        libaudit.scan(module=f"tool.cli:{function}"),
    ]
    assert {bool(errors(report)) for report in reports} == {fails(project, script)} == {function == "fail"}


def write_notebook(path, *cells):
    listed = [{"cell_type": "markdown", "source": ["import lame"]}]
    listed += [{"cell_type": "code", "source": textwrap.dedent(cell).splitlines(True)} for cell in cells]
    path.write_text(json.dumps({"cells": listed, "metadata": {}, "nbformat": 4}, indent=1))


KERNEL = """
import IPython, json
shell = IPython.InteractiveShell.instance()
for cell in json.load(open("train.ipynb"))["cells"][1:]:
    shell.run_cell("".join(cell["source"]))
"""
MAGICS = """\
    %load_ext autoreload
    files = !ls
    for name in range(2):
        !echo {name} \\
          more
    text = '''
    %not a magic
    '''
    rest = (7
        % 2)
    json?"""


@pytest.mark.parametrize("engine", ["native", "plain"])
def test_a_notebook_runs_as_ipython_runs_it(project, here, engine):
    shell = pytest.importorskip("IPython.core.interactiveshell", reason="needs IPython")
    path = here / "train.ipynb"
    write_notebook(
        path, MAGICS, "%%bash\n# import lame", f"%env ENGINE={engine}", "%%time\nimport os\nimport picky"
    )
    tools = str(Path(shell.__file__).parents[2])
    real = project.run(f"import sys; sys.path.append({tools!r})\n{KERNEL}", IPYTHONDIR=str(here / "ipython"))
    assert "SyntaxError" not in real.stdout
    report = libaudit.scan(path)
    assert ("libgone.so" in real.stdout + real.stderr) == bool(errors(report)) == (engine == "native")
    for finding in errors(report):
        (place,) = finding.places
        assert (place.cell, path.read_text().split("\n")[place.line - 1].strip()) == (5, '"import picky"')


def test_a_notebook_that_installs_packages_may_have_them(project, here):
    write_notebook(here / "train.ipynb", "%pip install absent", "import absent\n%run helpers/eager.py")
    assert alarms(libaudit.scan("train.ipynb")) == [*ERROR, "warning import-missing"]


def test_a_project_stands_for_its_environment(project, here):
    assert libaudit.scan(".").target.path == str(project.path)


def test_the_configuration_lists_entry_points_and_variables(project, here, tmp_path):
    (tmp_path / "jobs.py").write_text("def main():\n    import lame\n")
    (tmp_path / "serve.py").write_text("import picky\n")
    config = tmp_path / "libaudit.toml"
    config.write_text('entry-points = ["serve.py", "jobs:main"]\n[env]\nENGINE = "native"\n')
    assert {f.imports[-1] for f in errors(libaudit.scan(".", config=config))} == {"picky", "lame"}
    assert only(libaudit.scan(".", config=config, env={"ENGINE": None}), "load-missing-library").imports == (
        "lame",
    )


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("bad.py", b"import os\ndef f(:\n", "does not parse: line 2"),
        ("wide.py", "import os\n".encode("utf-16"), "save it as UTF-8"),
        ("bad.ipynb", b"{", "not valid JSON"),
        ("list.ipynb", b"[]", "no list of cells"),
        ("r.ipynb", b'{"cells": [], "metadata": {"kernelspec": {"language": "R"}}}', "in R, not in Python"),
        ("type.ipynb", b'{"cells": [{"cell_type": "Code", "source": "import os"}]}', "unknown type 'Code'"),
        ("cell.ipynb", b'{"cells": [{"cell_type": "code", "source": "def"}]}', "cell 1 of .* does not parse"),
    ],
)
def test_what_cannot_be_followed_is_refused_with_the_cause(project, tmp_path, name, content, cause):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(libaudit.LibauditError, match=cause):
        libaudit.scan([project.path, tmp_path / name])


def test_what_does_not_exist_is_refused(project, here):
    for target, module, cause in [("gone.py", None, "does not exist"), (None, "gone", "no module 'gone'")]:
        with pytest.raises(libaudit.LibauditError, match=cause):
            libaudit.scan(target, module=module)


BUSY = """\
import ctypes.util, functools, glob, importlib, os, pathlib, platform, re, sys
here = pathlib.Path(__file__).resolve().parent / "lib"
names = {key: f"lib{key}.so.{n:02d}" for n, key in enumerate(sorted("a,b".split(",")), 1)}
first, *rest = [os.path.join(str(here), name)[0:99] for name in names.values() if name * 2]
os.environ.setdefault("ENGINE", "%s-%d" % (platform.machine(), 2**3 // 1))
sys.path.insert(0, os.path.dirname(first).replace("a", "b", 1))
sys.setdlopenflags(os.RTLD_NOW | 256)
class Opener(dict):
    @functools.lru_cache(1)
    def open(self, name, *more, mode=1 << 8, **options):
        for path in glob.glob("{}/*.so".format(here)) + list(range(0, 2, 1)):
            try:
                return ctypes.CDLL(ctypes.util.find_library(name) or path, mode)
            except (OSError, TypeError) as error:
                setattr(self, "why", getattr(error, "args", ()))
match re.match("(l)ib", names["a"]).group(1), sys.version_info[:2] >= (3, 8):
    case ("l", True):
        Opener(zip(rest, rest)).open("gone")
with open(__file__) as file:
    importlib.import_module(".cli", "tool").work()
__import__("picky", fromlist=["a"], level=0)
"""


@pytest.mark.parametrize("name", ["serve.py", "train.ipynb"])
def test_garbled_source_is_followed_or_refused(project, here, name):
    path = here / name

    def attempt(random):
        if name == "serve.py":
            path.write_text(garbled(random, random.choice([BUSY, BUSY, *(s for s, _ in SCRIPTS.values())])))
        else:
            cells = [MAGICS, "%env ENGINE=native\n%cd helpers\n%run eager.py", "%%time\n%pip install a"]
            write_notebook(
                path, *(garbled(random, cell) if random.random() < 0.4 else cell for cell in cells)
            )
            if random.random() < 0.5:
                path.write_text(json.dumps(with_odd_value(random, json.loads(path.read_text()))))
        libaudit.scan(name)

    assert outcomes(attempt, 15)["read"]
