"""Source that reaches, guards or avoids a failing load. The real import says whether an error is due."""

import textwrap

import pytest

from libaudit.binaries.store import BinaryStore
from libaudit.files.system import FileSystem
from libaudit.hosts.python.environment.opening import open_path
from libaudit.hosts.python.modules import ModuleFinder
from libaudit.packages.layout import Interpreter
from tests.support.building import Venv, alarms, compile_library

PRELUDE = "import contextlib, ctypes, ctypes.util, functools, os, sys\nHERE = os.path.dirname(__file__)\n"
FAILING = {
    "method": """
        class Loader:
            def __init__(self):
                self.load()
            def load(self):
                from . import _broken
        Loader()""",
    "alias": "def load():\n    from . import _broken\nstart = functools.partial(load)\nstart()",
    "plain alias": "def load():\n    from . import _broken\nstart = load\nstart()",
    "table of functions": "def load():\n    from . import _broken\nWAYS = {'a': load}\nWAYS['a']()",
    "generator": """
        def names():
            yield "libabsent.so.1"
            yield "libabsent.so.2"
        for name in names():
            with contextlib.suppress(OSError):
                lib = ctypes.CDLL(name)
                break
        else:
            raise ImportError("no library")""",
    "saved error": """
        try:
            from . import _broken
            saved = None
        except ImportError as error:
            saved = error
        if saved:
            raise saved""",
    "search in a fallback": """
        try:
            from ._unbuilt import lib
        except ModuleNotFoundError:
            lib = None
            with contextlib.suppress(OSError):
                lib = ctypes.CDLL("libabsent.so.1")
            if lib is None:
                raise RuntimeError("no library")""",
    "path of a class of its own": """
        class Place:
            def __init__(self, text):
                self.text = text
            def __truediv__(self, name):
                return Place(f"{self.text}/{name}")
            def __add__(self, other):
                return Place(self.text + other.text)
        ctypes.CDLL((Place(HERE) / "libabsent" + Place(".so.1")).text)""",
    "absent program": """
        import subprocess
        try:
            name = subprocess.check_output(["absent-config", "--library"], text=True)
        except FileNotFoundError:
            name = "libabsent.so.1"
        ctypes.CDLL(name)""",
    "second of a listing": """
        import pathlib
        files = pathlib.Path(HERE).glob("_broken.*")
        first = next(files)
        ctypes.CDLL(str(next(files, first)))""",
    "table of libraries": """
        libraries = {"stub": None}
        try:
            libraries["libabsent.so"] = ctypes.CDLL("libabsent.so")
        except OSError as error:
            print(error)
        start = libraries["libabsent.so"].start""",
    "folder of the architecture": """
        import sysconfig
        ctypes.CDLL(f"/lib/{sysconfig.get_config_var('MULTIARCH')}/libabsent.so.1")""",
    "first bytes of a file": """
        with open(HERE + "/_broken.abi3.so", "rb") as file:
            if file.read(4) == b"\\x7fELF":
                from . import _broken""",
    "wrong handler": "try:\n    ctypes.CDLL('libabsent.so.1')\nexcept ImportError:\n    pass",
    "match": "match sys.platform:\n    case 'linux':\n        from . import _broken",
    "either way": "ctypes.CDLL('libabsent.so.1' if os.getpid() % 2 else 'libabsent.so.2')",
    "star of ctypes": "from ctypes import *\nif sizeof(c_void_p) > 2:\n    CDLL('libabsent.so.1')",
    "method of a long class": "class Big:\n"
    + "".join(
        f"    def m{n}(\n        self,\n    ):\n        '''a\nb'''\n        return {n}\n" for n in range(30)
    )
    + "    def load(self):\n        if self.m7() == 7:\n            from . import _broken\nBig().load()",
    "the caller's folder": """
        import inspect
        def folder():
            return os.path.dirname(inspect.getfile(sys._getframe(1)))
        ctypes.CDLL(folder() + "/libabsent.so")""",
    "one of two modules' names": """
        if os.getpid() % 2:
            from .one import DLL
        else:
            from .other import DLL
        DLL("libabsent.so.1")""",
    "folder by the loader": """
        folders = getattr(__loader__, "paths", None) or [os.path.dirname(__loader__.path)]
        ctypes.CDLL(folders[0] + "/libabsent.so")""",
    "name by the record": """
        import importlib.metadata
        found = importlib.metadata.distribution("app")
        for line in (found.read_text("ABSENT") or found.read_text("RECORD")).splitlines():
            if line.startswith("app/_broken"):
                ctypes.CDLL(found._path.parent / line.split(",")[0])""",
    "start of either table": """
        import importlib
        NAMES = ("._core", "._broken")
        if os.getpid() % 2:
            NAMES += (".one",)
        MODULES = tuple(importlib.import_module(name, __name__) for name in NAMES)""",
    "module getattr": "from .lazy import engine",
    "lazy name in a type": "import typing\nfrom . import lazy\nEngine = typing.Optional[lazy.engine]",
    "function from a star": """
        try:
            from .starred import load
        except ImportError:
            load = int
        load()""",
    "end of a recursion": """
        def down(left=0):
            if left:
                return down(left=left - 1)
            from . import _broken
        down(left=8)""",
    "function given to a quiet one": "def call(action):\n    return action()\n"
    + "x = call(int); import os\n" * 20
    + "def load():\n    from . import _broken\nstart = functools.partial(call, load)\nx = start()",
    "import after its mere word": 'if sys:  # import\n    x = "import"\n    from . import _broken',
    "absent function": "ctypes.CDLL(HERE + '/libplain.so').no_such_function.restype = None",
    "nothing found": "ctypes.CDLL(ctypes.util.find_library('absent')).absent_start()",
    "checked search": "if not ctypes.util.find_library('absent'):\n    raise RuntimeError('install absent')",
    "variable of another module": """
        from . import setter
        if os.environ.get("APP_ENGINE") == "native":
            from . import _broken""",
}
WORKING = {
    "end of one table": """
        import importlib
        NAMES = ("._core",)
        if os.getpid() < 0:
            NAMES += ("._broken",)
        MODULES = tuple(importlib.import_module(name, __name__) for name in NAMES)""",
    "present program": """
        import subprocess
        try:
            name = subprocess.check_output(["printf", "libm.so.6"], text=True)
        except FileNotFoundError:
            name = "libabsent.so.1"
        ctypes.CDLL(name)""",
    "linker script passed over": """
        for name in ("__init__.py", "libplain.so"):
            with open(f"{HERE}/{name}", "rb") as file:
                if file.read(4) != b"\\x7fELF":
                    continue
                file.seek(1)
                assert file.read(3) == b"ELF"
            ctypes.CDLL(f"{HERE}/{name}")""",
    "search below a pattern": """
        import glob
        found = glob.glob(os.path.dirname(HERE) + "/[Aa]p*/**/*plain*", recursive=True)
        ctypes.CDLL(found[0] if found else "libabsent.so.1")""",
    "method never called": "class Loader:\n    def load(self):\n        from . import _broken\nLoader()",
    "second name loads": """
        for name in ("libabsent.so.1", HERE + "/libplain.so"):
            with contextlib.suppress(OSError):
                lib = ctypes.CDLL(name)
                break
        else:
            raise ImportError("no library")""",
    "saved for later": """
        try:
            from . import _broken
        except ImportError as error:
            saved = error
        def use():
            raise saved""",
    "module of an object with a hook": """
        class Proxy:
            def __getattr__(self, name):
                from . import _broken
        NAMES = Proxy().__module__, Proxy().__doc__, Proxy().__repr__""",
    "class in a type": """
        import typing
        class Loader:
            def __init__(self):
                from . import _broken
        Maybe = typing.Optional[Loader]""",
    "name that a star lacks": """
        try:
            from .starred import newer
        except ImportError:
            pass
        else:
            from . import _broken""",
    "right handler": "try:\n    ctypes.CDLL('libabsent.so.1')\nexcept EnvironmentError:\n    pass",
    "function that is asked after": "NEW = hasattr(ctypes.CDLL(HERE + '/libplain.so'), 'no_such_function')",
    "variable of another module": """
        from . import setter
        if "APP_ENGINE" not in os.environ:
            from . import _broken""",
    "variable set and unset": "os.environ['OMP_X'] = '1'\ndel os.environ['OMP_X']",
    "leaves sys.modules and comes again": """
        if not hasattr(os, "seen"):
            os.seen = True
            del sys.modules["app"]
            import app""",
    "stand-in in sys.modules": "sys.modules['app._broken'] = os\nimport app._broken",
}


def add_broken(package, folder, name):
    package.extension(name=name, links=[compile_library(folder / "libgone.so", "provider.c")])


def has_error(report):
    return any(finding.severity == "error" for finding in report.findings)


@pytest.fixture(scope="module")
def app(tmp_path_factory):
    folder = tmp_path_factory.mktemp("following")
    venv = Venv(folder / "env")
    package = venv.package("app", "")
    package.extension()
    add_broken(package, folder, "_broken")
    package.library("libplain.so")
    package.file("lazy.py", "def __getattr__(name):\n    if name == 'engine':\n        import app._broken\n")
    for name in ("one.py", "other.py"):
        package.file(name, "from ctypes import CDLL as DLL\n")
    package.file("starred.py", "from .loading import *\n")
    package.file("loading.py", "def load():\n    from . import _broken\n")
    package.file("setter.py", "import os\nos.environ['APP_ENGINE'] = 'native'\n")

    def with_source(source):
        package.file("__init__.py", f"{PRELUDE}from . import _core\n{textwrap.dedent(source)}\n")
        return venv

    return with_source


@pytest.mark.parametrize("source", FAILING.values(), ids=FAILING)
def test_an_import_that_fails_is_an_error(app, source):
    venv = app(source)
    assert venv.run("import app").returncode != 0
    assert has_error(venv.scan())


@pytest.mark.parametrize("source", WORKING.values(), ids=WORKING)
def test_an_import_that_works_is_none(app, source):
    venv = app(source)
    assert venv.run("import app").returncode == 0
    assert not has_error(venv.scan())


def test_an_exception_of_another_cause_is_not_put_down_to_a_load(app):
    venv = app("with contextlib.suppress(OSError):\n    ctypes.CDLL('libabsent.so.1')\nraise KeyError(7)")
    assert "KeyError: 7" in venv.run("import app").stderr
    assert not has_error(venv.scan())


@pytest.mark.parametrize("last", ["raise RuntimeError(7)", "raise", "import absent"])
def test_nor_is_one_that_ends_the_handler_of_a_plain_error(app, last):
    tries = "with contextlib.suppress(OSError):\n        ctypes.CDLL('libabsent.so.1')"
    venv = app(f"try:\n    import absent\nexcept ImportError:\n    {tries}\n    {last}")
    assert venv.run("import app").returncode == 1
    assert not has_error(venv.scan())


def test_a_choice_among_the_files_that_are_there_is_no_gap(app):
    source = """
        import glob
        found = []
        for folder in (HERE, "/run/current-system/sw/lib"):
            for path in glob.iglob(folder + "/libplain.*"):
                if os.getpid():
                    found.append((os.getpid(), path))
        if found:
            ctypes.CDLL(sorted(found)[-1][1])"""
    report = app(source).scan("app")
    assert not report.gaps and any(path.endswith("libplain.so") for path in report.loaded)


def test_names_that_are_made_later_leave_an_earlier_test_decided(app):
    source = "try:\n    NEW\nexcept NameError:\n    NEW = False\nif not NEW:\n    from . import _broken\n"
    assert has_error(app(source + "globals().update(late=1)").scan())


def test_a_failed_assertion_of_another_cause_is_not_put_down_to_a_load(app):
    venv = app("with contextlib.suppress(OSError):\n    ctypes.CDLL('libabsent.so.1')\nassert 1 == 2")
    assert "AssertionError" in venv.run("import app").stderr
    assert not has_error(venv.scan())


def test_a_recursion_over_unknown_values_is_no_gap(app):
    source = """
        def visit(node):
            import os
            for child in node.children:
                visit(child)
                visit(child.other)
        if os.getpid() < 0:
            import os
            visit(ctypes.CDLL)"""
    report = app(source).scan()
    assert (report.gaps, has_error(report)) == ((), False)


def test_a_name_that_cannot_be_computed_is_a_gap(app):
    report = app("import pickle\nctypes.CDLL(pickle.loads(pickle.dumps('libm.so.6')))").scan()
    assert [(gap.kind, gap.distribution) for gap in report.gaps] == [("name", "app")]
    assert not has_error(report)


@pytest.mark.parametrize(("part", "fails"), [("absent", True), ("plain", False)])
def test_a_search_by_hand_that_gives_up_is_a_gap(app, part, fails):
    venv = app(f"""
        def find():
            for name in os.listdir(HERE):
                if {part!r} in name:
                    return ctypes.CDLL(os.path.join(HERE, name))
            raise RuntimeError("no library")
        find()""")
    assert bool(venv.run("import app").returncode) == fails
    assert [gap.kind for gap in venv.scan("app").gaps] == ["source"] * fails


def test_an_opener_that_cannot_be_followed_is_a_gap(app):
    report = app("import pickle\nDLL = pickle.loads(pickle.dumps(ctypes.CDLL))\nDLL('libm.so.6')").scan()
    assert [gap.kind for gap in report.gaps] == ["name"]


def large_package(venv, rounds, action):
    """It has used up its steps by the time that it acts, through a chain of calls."""
    work = "def work():\n    import os\n    return [n for n in range(500)]\n"
    busy = "".join(f"{work}work()\n" for _ in range(rounds))
    package = venv.package("app", "from . import _core, busy, last\nlast.first()\n")
    package.extension()
    package.file("busy.py", busy)
    package.file(
        "last.py", "from . import acting\ndef first():\n    second()\ndef second():\n    acting.act()\n"
    )
    package.file("acting.py", f"import ctypes\ndef act():\n    {action}\n")
    return package


@pytest.mark.parametrize(("name", "fails"), [("libabsent.so.1", True), ("libm.so.6", False)])
def test_a_skimmed_package_is_named_and_followed_to_its_libraries(venv, name, fails):
    large_package(venv, 8, f"ctypes.CDLL({name!r})")
    report = venv.scan()
    assert (venv.run("import app").returncode != 0, has_error(report)) == (fails, fails)
    assert any(limit.endswith("import or load: app") for limit in report.limits)


@pytest.mark.parametrize(("name", "fails"), [("libabsent.so.1", True), ("libm.so.6", False)])
def test_and_so_it_is_through_a_class(venv, name, fails):
    package = large_package(venv, 8, f"ctypes.CDLL({name!r})")
    methods = "".join(f"    def other_{n}(self):\n        return {n}\n" for n in range(20))
    session = (
        f"class Session:\n{methods}    def __enter__(self):\n        act()\n    def __exit__(*_): pass\n"
    )
    package.file(
        "last.py", f"from .acting import act\n{session}def first():\n    with Session():\n        pass\n"
    )
    assert (venv.run("import app").returncode != 0, has_error(venv.scan())) == (fails, fails)


@pytest.mark.parametrize(("rounds", "verdict"), [(20, (True, False)), (400, (False, True))])
def test_and_through_a_long_search_or_else_is_a_gap(venv, rounds, verdict):
    search = f"[m for n in range({rounds}) for m in range(400)] and ctypes.CDLL('libabsent.so.1')"
    large_package(venv, 8, search)
    report = venv.scan("app")
    assert "libabsent.so.1" in venv.run("import app").stderr
    assert (has_error(report), bool(report.gaps)) == verdict


def test_and_through_the_tables_of_a_class_of_libraries(venv):
    package = large_package(venv, 8, "Library('absent')")
    library = (
        "class Library(ctypes.CDLL):\n    def __init__(self, name):\n        super().__init__(NAMES[name])\n"
    )
    package.file("names.py", "NAMES = {'absent': 'libabsent.so.1'}\nOTHER = 1\n")
    package.file(
        "acting.py", f"import ctypes\nfrom .names import NAMES\n{library}act = lambda: Library('absent')\n"
    )
    package.file("last.py", "from .acting import Library\ndef first():\n    Library('absent')\n")
    assert "libabsent.so.1" in venv.run("import app").stderr and has_error(venv.scan())


@pytest.mark.parametrize("rounds", [8, 200])
def test_a_large_package_with_a_broken_extension_is_followed_or_is_a_gap(venv, tmp_path, rounds):
    add_broken(large_package(venv, rounds, "from . import _broken"), tmp_path, "_broken")
    report = venv.scan()
    assert venv.run("import app").returncode != 0
    assert (has_error(report), [gap.kind for gap in report.gaps]) == (
        (True, []) if rounds == 8 else (False, ["source"])
    )


def test_compiled_code_whose_requirement_is_broken_is_a_gap(venv, tmp_path):
    add_broken(venv.package("base"), tmp_path, "_core")
    venv.package("user", requires=["base"]).extension()
    venv.package("stranger").extension()
    assert [(gap.kind, gap.distribution) for gap in venv.scan().gaps] == [("condition", "user")]


def test_the_modules_of_a_namespace_package_are_its_top_level(venv):
    package = venv.package("wrapper", "")
    package.file("gpu.py", "import ctypes\nctypes.CDLL('libabsent.so.1')\n")
    (package.folder / "__init__.py").unlink()
    assert venv.run("import wrapper.gpu").returncode != 0
    assert [finding.imports for finding in venv.scan().findings if finding.severity == "error"] == [
        ("wrapper.gpu",)
    ]


def test_an_extension_beside_its_package_is_named_too(venv, tmp_path):
    add_broken(venv.package("app", "import app_native\n"), tmp_path, "../app_native")
    assert [f.modules for f in venv.scan().findings if f.severity == "error"] == [("app", "app_native")]


def test_a_module_without_source_is_a_gap(venv):
    package = venv.package("app", "from . import _core, hidden\n")
    package.extension()
    source = package.file("hidden.py", "import os\n")
    venv.run(f"import py_compile; py_compile.compile({str(source)!r}, {str(source) + 'c'!r})")
    source.unlink()
    assert venv.run("import app").returncode == 0
    assert [gap.kind for gap in venv.scan().gaps] == ["source"]


def test_a_wrapper_with_no_native_file_is_followed(venv):
    venv.package("wrapper", "from .binding import lib\n").file(
        "binding.py", "import ctypes\nlib = ctypes.CDLL('libabsent.so.1')\n"
    )
    assert venv.run("import wrapper").returncode != 0
    assert alarms(venv.scan()) == ["error load-missing-library"]


@pytest.mark.parametrize(("top", "is_required"), [("", True), ("from . import _core\n", False)])
def test_a_public_extension_is_required_where_its_package_is_only_a_shell(venv, tmp_path, top, is_required):
    package = venv.package("app", top)
    package.extension()
    add_broken(package, tmp_path, "tree")
    assert venv.run("import app.tree").returncode != 0
    assert has_error(venv.scan()) is is_required


@pytest.mark.parametrize(("rest", "is_required"), [(1, True), (200, False)])
def test_failing_modules_are_required_where_they_are_most_of_the_package(venv, tmp_path, rest, is_required):
    package = venv.package("app", "")
    add_broken(package, tmp_path, "_engine")
    package.file("image.py", "from . import _engine\n" + "size = 1\n" * 20)
    package.file("colours.py", "red = 1\n" * rest)
    assert venv.run("import app.image").returncode != 0
    assert has_error(venv.scan()) is is_required


def test_an_extension_in_a_folder_of_spare_copies_is_no_error(venv, tmp_path):
    package = venv.package("app")
    package.extension()
    add_broken(package, tmp_path, "../spares/codec")
    assert venv.run("import app").returncode == 0
    assert not has_error(venv.scan())


@pytest.mark.parametrize(("name", "contends"), [("binascii", False), ("codec", True)])
def test_spare_copies_of_standard_modules_come_before_no_import(venv, tmp_path, name, contends):
    stock = venv.package("packager")
    stock.extension()
    old = stock.library("../spares/libshared.so.1", "provider.c")
    stock.extension("caller.c", name=f"../spares/{name}", links=[old], runpath="$ORIGIN")
    user = venv.package("user")
    new = user.library("libshared.so.1", "provider.c", defines=["NEWER"])
    user.extension("caller.c", defines=["answer=newer_answer"], links=[new], runpath="$ORIGIN")
    assert venv.run("import packager, user").returncode == 0
    assert venv.run(f"import spares.{name}, user").returncode == 1
    assert any(finding.severity == "warning" for finding in venv.scan().findings) == contends


@pytest.mark.parametrize("is_module", [True, False])
def test_a_library_with_another_pythons_tag_is_no_module(venv, is_module):
    package = venv.package("app", "")
    source = "extension.c" if is_module else "provider.c"
    package.library("_ops.cpython-38-x86_64-linux-gnu.so", source, defines=["MODULE=_ops"], soname=None)
    assert [finding.rule for finding in venv.scan().findings] == ["load-wrong-platform"] * is_module


def with_version(venv, minor):
    """Its files, as another Python would see them."""
    files = FileSystem()
    interpreter = Interpreter(version=(3, minor), extension_suffix=f".cpython-3{minor}-x86_64-linux-gnu.so")
    found = open_path(BinaryStore(files), str(venv.path), {})
    return ModuleFinder(files, found.import_path, interpreter, found.platform)


@pytest.mark.parametrize("suffix", ["abi3-x86_64-linux-gnu", "abi3t-x86_64-linux-gnu", "abi3t"])
def test_the_stable_suffixes_of_python_3_15(venv, suffix):
    path = venv.package("app", "").file(f"_core.{suffix}.so", b"")
    assert with_version(venv, 15).find("app._core").path == str(path)
    assert with_version(venv, 14).find("app._core") is None


@pytest.mark.parametrize("owner", ["app", "helper"])
def test_a_check_in_another_package_is_not_put_down_to_a_swallowed_failure(venv, owner):
    helper = venv.package("helper", "")
    app = venv.package(
        "app",
        "import ctypes, random\n"
        "try:\n    ctypes.CDLL('libnowhere.so.7')\nexcept OSError:\n    pass\n"
        f"from {owner}.checks import check\n"
        "check(random.random())\n",
    )
    (app if owner == "app" else helper).file(
        "checks.py", "def check(value):\n    import os\n    if value > 2:\n        raise ValueError\n"
    )
    assert venv.run("import app").returncode == 0
    assert [gap.kind for gap in venv.scan("app").gaps] == ["condition"] * (owner == "app")
