"""Each source is imported for real, and libaudit has to predict the same libraries."""

import textwrap

import pytest

from libaudit.hosts.python.evaluator import toplevel
from tests.support.building import Venv, alarms, compile_library
from tests.support.elf_writer import SharedObject

PRELUDE = "import ctypes, glob, os, sys\nfrom pathlib import Path\nHERE = os.path.dirname(__file__)\n"
ONLY_IF_ABSENT = """
try:
    import app.{}
except ImportError as error:
    if "No module named" not in str(error):
        raise
"""
DISPATCHED = """
import functools
@functools.singledispatch
def describe(value):
    from . import broken
describe.register(int, str)
describe(1)
"""
SOURCES = {
    "plain": "from . import one",
    "absolute": "import app.one as first, app.sub.inner",
    "star": "from .sub import *",
    "setting in builtins": """
        import builtins
        if hasattr(builtins, "Z3_LIB_DIRS"):
            from . import one
        builtins.Z3_LIB_DIRS = []
        if hasattr(builtins, "Z3_LIB_DIRS"):
            from . import two""",
    "table with a default": """
        import collections
        ENDS = collections.defaultdict(lambda: ".so", other=".dll")
        ctypes.CDLL(f"{HERE}/lib/libplain{ENDS[sys.platform]}")
        if ENDS["other"] != ".dll":
            from . import one""",
    "after a comment with a comma": "def later():\n    pass\n# first this,\nfrom . import one",
    "after a tuple": "FIRST = 1,\nFAST = False\nif FAST:\n    from . import one",
    "arguments at the margin": "N = dict(\nfast=1,  # (\nslow=0,\n)\nif N['slow']:\n    from . import one",
    "long annotation": "FAST: list[\n    int\n] = []\nif FAST:\n    from . import one",
    "in a function": "def later():\n    from . import one",
    "called function": "def now():\n    from . import one\nnow()",
    "constant default": """
        def now(
            wanted: bool = True,  # why:
            name="unused",
        ):
            if wanted:
                from . import one
            else:
                from . import two
        now()""",
    "default of the time": """
        FAST = True
        def now(wanted=FAST, name="unused"):
            if wanted:
                from . import one
            else:
                from . import two
        import os; FAST = False
        now()""",
    "setter": """
        class Settings:
            @property
            def engine(self):
                from . import two
            @engine.setter
            def engine(self, name):
                from . import one
            def __call__(self): self.engine = "fast"
        Settings()()""",
    "renamed method": """
        class Loader:
            def load(self, *, fast=True):
                if fast:
                    from . import one
            start = load
            def load(self):
                from . import two
        Loader().start()""",
    "class in a block": """
        if sys.platform == "win32":
            def start():
                from . import two
        else:
            class Base:
                @classmethod
                def start(cls) -> list[
                    int
                ]:
                    cls().load()
            class Loader(Base):
                def load(self):
                    from . import one
            start = Loader.start
        start()""",
    "method's decorator beside a library": """
        def at_once(method):
            ctypes.CDLL(HERE + "/lib/libplain.so")
            return method
        class Binding:
            handle = str(0)
            @at_once
            def never_called_by_anyone(self, first_argument, second_argument):
                return first_argument + second_argument""",
    "attribute of a base that is often made": """
        class Base:
            def __init__(self, name):
                self.name = name
        class Moved(Base):
            def __init__(self, name):
                super().__init__(name)
            def __getattr__(self, name):
                from . import two
        for moved in [Moved(str(number)) for number in range(40)]:
            sys.modules["app.moved" + moved.name] = sys
        from . import one""",
    "comment after a decorator": "@staticmethod  # first,\ndef now():\n    from . import one\nnow()",
    "docstring": "\"\"\"\nfrom . import one\n\"\"\"\ntext = '''\nimport app.two\n'''",
    "quotes in a comment": '# """\nfrom . import one\n# """',
    "brackets at the margin": "from . import (\none,\ntwo,\n)",
    "semicolon": "x = 1; from . import one",
    "platform": "if sys.platform == 'win32':\n    from . import one\nelse:\n    from . import two",
    "version": "if sys.version_info[:2] < (3, 5):\n    from . import one",
    "release": """
        from packaging.version import Version
        import packaging
        if Version(packaging.__version__) >= Version("9.10"):
            from . import one
        else:
            from . import two""",
    "type checking": "from typing import TYPE_CHECKING\nif TYPE_CHECKING:\n    from . import one",
    "main": "if __name__ == '__main__':\n    from . import one",
    "variable": "if os.environ.get('NO_SUCH_VARIABLE'):\n    from . import one",
    "constant": "FAST = False\nif FAST:\n    from . import one",
    "constant of another module": "from .settings import FAST\nif FAST:\n    from . import one",
    "name test": """
        try:
            SETUP
        except NameError:
            SETUP = False
        if not SETUP:
            from . import one""",
    "fallback": "try:\n    from . import broken\nexcept ImportError:\n    from . import two",
    "unused fallback": "try:\n    from . import one\nexcept ImportError:\n    from . import two",
    "absent package": "try:\n    import absent\n    from . import one\nexcept ImportError:\n    pass",
    "flag": "try:\n    from . import broken\n    OK = True\nexcept ImportError:\n    OK = False\nif OK:\n    "
    "from . import one",
    "the program": "try:\n    import __main__\n    from . import one\nexcept ImportError:\n    pass",
    "absent under an unread manager": """
        import contextlib, pickle
        try:
            with pickle.loads(pickle.dumps(contextlib.nullcontext))():
                import absent
            from . import one
        except ImportError:
            from . import two""",
    "absent marker": "try:\n    from . import _gpu\n    from . import one\nexcept ImportError:\n    pass",
    "suppress": "from contextlib import suppress\nwith suppress(ImportError):\n    from . import broken, one",
    "import_module": """
        import importlib
        for name in ('one', 'two'):
            importlib.import_module('.' + name, __name__)""",
    "find_spec": """
        import importlib.util
        if importlib.util.find_spec('absent') is not None:
            from . import one""",
    "joined path": "lib = ctypes.CDLL(os.path.join(HERE, 'lib', 'libplain.so'))",
    "pathlib": "ctypes.cdll.LoadLibrary(str(Path(__file__).resolve().parent / 'lib' / f'lib{\"plain\"}.so'))",
    "glob": "for path in sorted(glob.glob(HERE + '/lib/libp*.so')):\n    ctypes.CDLL(path)",
    "first that exists": """
        def find():
            places = [os.path.join(HERE, folder, 'libplain.so') for folder in ('build', 'lib')]
            return [place for place in places if os.path.exists(place)]
        LIB = ctypes.CDLL(find()[0])""",
    "first that loads": """
        for name in ('libabsent.so.9', HERE + '/lib/libplain.so'):
            try:
                ctypes.CDLL(name)
                break
            except OSError:
                continue""",
    "loader in another module": "from .loading import start\nstart()",
    "global then user": """
        ctypes.CDLL(HERE + '/lib/libplain.so', mode=ctypes.RTLD_GLOBAL)
        from . import needy""",
    "dlopen flags": """
        old = sys.getdlopenflags()
        sys.setdlopenflags(old | os.RTLD_GLOBAL)
        from . import giver
        sys.setdlopenflags(old)
        from . import needy""",
    "flags restored": """
        from contextlib import contextmanager
        @contextmanager
        def shared():
            old = sys.getdlopenflags()
            sys.setdlopenflags(old | os.RTLD_GLOBAL)
            yield
            sys.setdlopenflags(old)
        with shared():
            from . import one
        from . import giver
        try:
            from . import needy
        except ImportError:
            pass""",
}

EVEN_WHEN_SKIMMED = {
    "package that stands in for itself": "from .replaced import inner",
    "hook that a class decorates": "from .hooked import inner",
    "lazy submodule": "from . import lazy\nKIND = lazy.inner.__name__",
    "lazy base": "from . import lazy\nclass Kind(\n    lazy.inner.__class__,\n):\n    pass",
    "lazy name in a decorator": """
        from . import lazy
        def marked(names):
            return lambda function: function
        @marked({lazy.inner.call})
        def helper():
            pass""",
    "lazy table": "from .tabled import call",
    "set by globals()": "ON = True\nglobals()['no'[::-1].upper()] = False\nif ON:\n    from . import two",
    "name that leads back to itself": "from . import circle",
}
SUBPACKAGES = {
    "replaced": """
        import sys, types
        class StandIn(types.ModuleType):
            def __init__(self, module):
                super().__init__(module.__name__)
                self.module = module
            def __getattr__(self, name):
                return self.module.__getattribute__(name)
        sys.modules[__name__] = StandIn(sys.modules[__name__])""",
    "hooked": """
        import pickle
        def refusing(kind):
            def hook(name):
                raise AttributeError(name)
            return hook
        @pickle.loads(pickle.dumps(refusing))
        class __getattr__:
            pass""",
    "lazy": """
        import importlib
        def __getattr__(name):
            return importlib.import_module("." + name, __name__)""",
    "tabled": """
        import importlib
        HOMES = {"call": ".inner"}
        def __getattr__(name):
            if name not in HOMES:
                raise AttributeError(name)
            return importlib.import_module(HOMES[name], __name__)""",
    "circle": "from .choice import *\nkept = [fast]\nfrom . import inner",
}
CHOICE = "import time\nfast = None\nif time.time() < 5:\n    from app.circle import fast\n"


@pytest.fixture(scope="module")
def app(tmp_path_factory):
    folder = tmp_path_factory.mktemp("imports")
    venv = Venv(folder / "env")
    package = venv.package("app", "")
    for name in ("one", "two", "sub/inner"):
        package.extension(name=name)
    package.extension(name="broken", links=[compile_library(folder / "libgone.so", "provider.c")])
    package.extension("caller.c", name="needy")
    package.extension("provider.c", name="giver")
    package.library("lib/libplain.so")
    package.file("sub/__init__.py", "from . import inner\n")
    for name, source in SUBPACKAGES.items():
        package.file(f"{name}/__init__.py", textwrap.dedent(source) + "\n")
        package.extension(name=f"{name}/inner")
    package.file("circle/choice.py", CHOICE)
    package.file("settings.py", "import os\nFAST = os.name == 'posix'\n")
    package.file("loading.py", PRELUDE + "def start():\n    return ctypes.CDLL(HERE + '/lib/libplain.so')\n")
    stand_in = venv.package("packaging", "__version__ = '10.1'\n", version="10.1")
    stand_in.file("version.py", "def Version(text):\n    return eval(text.replace('.', ','))\n")
    return venv, package


@pytest.mark.parametrize("name", SOURCES | EVEN_WHEN_SKIMMED)
def test_predicts_what_an_import_maps(app, name):
    compare_with_the_real_import(app, (SOURCES | EVEN_WHEN_SKIMMED)[name])


@pytest.mark.parametrize("source", EVEN_WHEN_SKIMMED.values(), ids=EVEN_WHEN_SKIMMED)
def test_predicts_what_a_skimmed_import_maps(app, source, monkeypatch):
    monkeypatch.setattr(toplevel, "_STEPS_IN_FULL", -1)
    monkeypatch.setattr(toplevel, "_STEPS_AT_STAKE", -1)
    compare_with_the_real_import(app, source)


def compare_with_the_real_import(app, source):
    venv, package = app
    package.file("__init__.py", PRELUDE + textwrap.dedent(source) + "\n")
    real = venv.run("import app; print(open('/proc/self/maps').read())")
    assert real.returncode == 0, real.stderr

    report = venv.scan("app")

    own = str(package.folder)
    assert {p for p in report.loaded if p.startswith(own)} == {
        p for p in real.stdout.split() if p.startswith(own)
    }
    assert not [gap for gap in report.gaps if "steps" in gap.reason]
    assert not report.fails()


@pytest.mark.parametrize(
    ("source", "fails"),
    [
        (
            "try:\n    from . import broken\nexcept ImportError as error:\n    raise RuntimeError('no') "
            "from error",
            True,
        ),
        ("try:\n    from . import broken\nexcept ValueError:\n    pass", True),
        (ONLY_IF_ABSENT.format("broken"), True),
        (ONLY_IF_ABSENT.format("absent"), False),
        ("try:\n    from . import broken\nfinally:\n    x = 1", True),
        ("try:\n    from . import broken\nexcept Exception:\n    broken = None", False),
        ("if len(sys.argv) > 5:\n    from . import broken", False),
        ("ctypes.CDLL('libabsent.so.9')", True),
        (DISPATCHED, False),
    ],
)
def test_an_error_only_when_the_failure_leaves_the_import(app, source, fails):
    venv, package = app
    package.file("__init__.py", PRELUDE + source + "\n")
    assert (venv.run("import app").returncode != 0) == fails
    assert venv.scan("app").fails() == fails


def test_a_preload_that_cannot_be_followed_is_no_error_and_is_said(venv):
    hidden_path = "os.path.dirname(__file__) + codecs.decode('/yvo/yvoarrq.fb', 'rot13')"
    package = venv.package(
        "app", f"import codecs, ctypes, os\nctypes.CDLL({hidden_path})\nfrom . import _core\n"
    )
    package.extension("caller.c", links=[package.library("lib/libneed.so")])
    assert venv.run("import app").returncode == 0
    report = venv.scan("app")
    assert alarms(report) == []
    assert "libneed.so" in report.limits[0]


@pytest.mark.parametrize(
    "source",
    [
        "def f():\n    import os\n    f(); f()\nf()",
        "import os\nx = 'ab'\n" + "x = x + x\n" * 60 + "if x:\n    import os",
        "import os\nif " + "(" * 150 + "1" + ")" * 150 + ":\n    import os",
        "import os\nwhile True:\n    import sys",
        "import os\nif '%999999999999d' % 1 or '{:999999999999}'.format(1):\n    import sys",
    ],
)
def test_source_that_would_never_finish_does_not_stop_the_scan(app, source):
    venv, package = app
    package.file("__init__.py", source + "\nfrom . import one\n")
    assert str(package.folder / "one.abi3.so") in venv.scan("app").loaded


def test_source_that_does_not_parse_is_reported(app):
    venv, package = app
    package.file("__init__.py", "if True\n    from . import two\nfrom . import one\n")
    report = venv.scan("app")
    assert str(package.folder / "one.abi3.so") in report.loaded
    assert "app/__init__.py" in report.limits[0]


def test_a_chain_of_two_thousand_modules(venv):
    package = venv.package("app", "from . import m0\n")
    for number in range(2000):
        (package.folder / f"m{number}.py").write_text(f"from . import m{number + 1}\n")
    module = package.extension(name="m2000")
    assert str(module) in venv.scan("app").loaded


def test_a_call_that_does_not_parse_is_reported(app):
    venv, package = app
    package.file("__init__.py", "import ctypes\nctypes.CDLL('libplain.so' 1)\n")
    assert "app/__init__.py" in venv.scan("app").limits[0]


def test_what_a_compiled_modules_source_tries_is_loaded_and_may_fail(venv, tmp_path):
    package = venv.package("app")
    package.extension()
    other = package.extension(name="other")
    package.extension(name="_broken", links=[compile_library(tmp_path / "libgone.so", "provider.c")])
    tries = (
        f"try:\n    from app import {name}\nexcept ImportError:\n    pass\n" for name in ("other", "_broken")
    )
    package.file("_core.pyx", "".join(tries))
    report = venv.scan("app")
    assert str(other) in report.loaded
    assert not report.fails()


@pytest.mark.parametrize(("mark", "is_source"), [("cython_runtime", True), ("by_hand", False)])
def test_a_py_beside_an_extension_counts_only_if_it_was_compiled(venv, mark, is_source):
    package = venv.package("app")
    package.extension("exports.c", defines=["FIRST=first", f'TEXT="{mark}"'])
    other = package.extension(name="other")
    package.file("_core.py", "from app import other\n")
    assert (str(other) in venv.scan("app").loaded) == is_source


def test_imports_in_what_a_compiled_modules_source_includes(venv):
    package = venv.package("app")
    package.extension()
    other = package.extension(name="other")
    package.file("_core.pyx", 'include "part.pxi"\n')
    package.file("part.pxi", "from app import other\n")
    assert str(other) in venv.scan("app").loaded


@pytest.mark.parametrize(("count", "expected"), [(45, []), (260, ["warning load-missing-library"])])
def test_many_preloads_that_cannot_be_followed_are_no_error(venv, count, expected):
    hidden = "pickle.loads(pickle.dumps(glob.glob(HERE + '/lib/*')))"
    source = f"{PRELUDE}import pickle\nfor path in {hidden}:\n    ctypes.CDLL(path)\n"
    package = venv.package("app", source + "from . import _core\n")
    names = [f"libpart{number}.so" for number in range(count)]
    for name in names:
        package.file(f"lib/{name}", bytes(SharedObject(name)))
    package.file("_core.abi3.so", bytes(SharedObject(None, names, module="_core")))
    assert venv.run("import app").returncode == 0
    assert alarms(venv.scan("app")) == expected


@pytest.mark.parametrize(
    "user", ["from .base import NAME", "try:\n    from . import middle\nexcept ImportError:\n    raise"]
)
def test_a_guessed_import_that_comes_too_early_does_not_fail_the_real_one(venv, user):
    package = venv.package(
        "app", "try:\n    from . import base, user, middle\nexcept ImportError:\n    pass\n"
    )
    package.extension("late_importer.c")
    package.extension(name="last")
    package.file("base.py", "from . import _core\nNAME = 1\n")
    package.file("user.py", f"{user}\n")
    package.file("middle.py", "from .base import NAME\nfrom . import last\n")
    assert "last.abi3.so" in venv.run("import app; print(open('/proc/self/maps').read())").stdout

    assert str(package.folder / "last.abi3.so") in venv.scan("app").loaded


@pytest.mark.parametrize(("name", "is_quiet"), [("cmake/x", True), ("notes.txt", True), ("libbad.so", False)])
def test_an_undecided_filter_lets_only_libraries_through(venv, name, is_quiet):
    source = """
        import zlib
        for name in os.listdir(HERE + "/lib"):
            if zlib.decompress(zlib.compress(name.encode())).endswith(b".so"):
                ctypes.CDLL(f"{HERE}/lib/{name}")
    """
    package = venv.package("app", PRELUDE + textwrap.dedent(source))
    good = package.library("lib/libplain.so")
    package.file(f"lib/{name}", "no library " * 20)
    assert (venv.run("import app").returncode == 0) == is_quiet

    report = venv.scan("app")

    assert str(good) in report.loaded
    assert (not report.gaps and not alarms(report)) == is_quiet


@pytest.mark.parametrize("is_consequence", [True, False])
def test_a_missing_name_is_put_down_to_a_failed_load_only_if_it_follows_from_it(
    venv, tmp_path, is_consequence
):
    # libaudit does not see how `made` comes about, whether or not the load fails.
    source = "try:\n    from ._core import call\nexcept ImportError:\n    pass\nfrom . import user\n"
    package = venv.package("app", source)
    package.extension(links=[compile_library(tmp_path / "libgone.so", "provider.c")])
    package.file("maker.py", "import operator\noperator.setitem((lambda: 0).__globals__, 'made', 1)\n")
    package.file("user.py", "from app import call\n" if is_consequence else "from .maker import made\n")
    assert (venv.run("import app").returncode != 0) == is_consequence
    assert venv.scan("app").fails() == venv.scan().fails() == is_consequence


def test_a_file_has_few_gaps_of_one_kind(venv):
    lines = "".join(f"import importlib; importlib.import_module(input() + '{n}')\n" for n in range(20))
    venv.package("app", lines)
    assert [gap.reason.partition(":")[0] for gap in venv.scan("app").gaps] == ["line 1", "line 2", "line 3"]


MANAGERS = f"""
import pickle, threading, warnings
LOCK = threading.Lock()
class Optional:
    NOTE = "{"Long enough to be passed over in a skimmed package. " * 10}"
    def __init__(self, swallows):
        self.swallows = swallows
    def __enter__(self):
        return self
    def __exit__(self, kind, error, trace):
        return self.swallows and isinstance(error, ImportError)
def hidden(value):
    return pickle.loads(pickle.dumps(value))
"""


@pytest.mark.parametrize("is_skimmed", [False, True])
@pytest.mark.parametrize(
    ("manager", "fails", "verdict"),
    [
        ("Optional(True)", False, "clean"),
        ("Optional(False)", True, "error"),
        ("warnings.catch_warnings()", True, "error"),
        ("LOCK", True, "error"),
        ("Optional(hidden(True))", False, "gap"),
        ("hidden(Optional(True))", False, "gap"),
    ],
)
def test_a_manager_may_make_an_import_optional(app, monkeypatch, is_skimmed, manager, fails, verdict):
    if is_skimmed:
        monkeypatch.setattr(toplevel, "_STEPS_IN_FULL", -1)
        monkeypatch.setattr(toplevel, "_STEPS_AT_STAKE", -1)
    venv, package = app
    package.file("managers.py", MANAGERS)
    source = f"from .managers import *\nwith {manager}:\n    from . import broken\n"
    package.file("__init__.py", source)
    assert (venv.run("import app").returncode != 0) == fails
    report = venv.scan("app")
    assert ("error" if report.fails() else "gap" if report.gaps else "clean") == verdict
