"""Packages that import a name's module when it is first used. Running the script says whether it fails."""

import subprocess
import textwrap

import pytest

import libaudit
from libaudit.hosts.python.evaluator import toplevel
from libaudit.hosts.python.text import declarations
from tests.support.building import Venv, alarms, compile_library
from tests.support.mutating import garbled, outcomes

ERROR, WARNING = ["error load-missing-library"], ["warning load-missing-library"]
HOMES = {"call": ".sound", "crash": ".broken"}
HIDDEN_HOMES = f"pickle.loads(pickle.dumps({HOMES}))"
PRELUDE = "import importlib, pickle, sys, types\nfrom typing import TYPE_CHECKING\n"
DECLARED = "from .sound import call\nfrom .broken import (  # needs (a library)\n    crash as crash,\n)\n"
FOR_CHECKERS = "if TYPE_CHECKING:\n" + textwrap.indent(DECLARED, "    ")
HOOK = """
def __getattr__(name):
    if name not in HOMES:
        raise AttributeError(name)
    try:
        return getattr(importlib.import_module(HOMES[name], __name__), name)
    except ImportError as error:
        raise RuntimeError(name) from error
"""
STAND_IN = """
class Lazy(types.ModuleType):
    def __getattr__(self, name):
        if name not in HOMES:
            raise AttributeError(name)
        return getattr(importlib.import_module(HOMES[name], self.__name__), name)
made = {maker}(__name__)
made.__path__, made.__spec__ = __path__, __spec__
sys.modules[__name__] = made
"""
UNREAD_STAND_IN = f"HOMES = {HOMES}" + STAND_IN.format(maker="[Lazy][pickle.loads(pickle.dumps(0))]")
BY_STUB = "import lazy_loader\n__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)\n"
# It has the contract of the real one, which reads the stub with `ast` too.
LAZY_LOADER = """
import ast, importlib
def attach_stub(package, filename):
    with open(filename + "i") as stub:
        homes = {a.name: n.module for n in ast.parse(stub.read()).body for a in n.names}
    def hook(name):
        if name not in homes:
            raise AttributeError(name)
        module = importlib.import_module(f"{package}.{homes[name] or name}")
        return getattr(module, name) if homes[name] else module
    return hook, lambda: list(homes), list(homes)
"""
LONG_TABLE = {f"name{number}": (".sound", ("a", "b", "c")) for number in range(1500)}
FILLING = f"""
def table():
    homes = {{}}
    def add(name, home):
        homes[name] = home
    for number in range(20):
        add(f"name{{number}}", ".sound")
    for name, home in {HOMES}.items():
        add(name, home)
    return homes
HOMES = table()
"""
PACKAGES = {
    "stubbed": (BY_STUB, ERROR),
    "proxied": (f"HOMES = types.MappingProxyType({HOMES})" + HOOK, ERROR),
    "helped": (
        f"HOMES = {HOMES}\ndef home(name):\n    return HOMES[name]"
        + HOOK.replace("HOMES[name]", "home(name)"),
        ERROR,
    ),
    "filled_by_a_helper": (FILLING + HOOK, ERROR),
    "long_table": (f"HOMES = {LONG_TABLE | HOMES}" + HOOK, ERROR),
    "stand_in": (f"HOMES = {HOMES}" + STAND_IN.format(maker="Lazy"), ERROR),
    "made_by_type": (f"HOMES = {HOMES}" + STAND_IN.format(maker="type('Made', (Lazy,), {})"), ERROR),
    "declared": (f"{FOR_CHECKERS}HOMES = {HIDDEN_HOMES}" + HOOK, WARNING),
    "declared_in_a_stub": (f"HOMES = {HIDDEN_HOMES}" + HOOK, WARNING),
    "misread": (
        f"{FOR_CHECKERS}HOMES = {{}}\npickle.loads(pickle.dumps(dict.update))(HOMES, {HOMES})" + HOOK,
        WARNING,
    ),
    "unread_stand_in": (FOR_CHECKERS + UNREAD_STAND_IN, WARNING),
    "starred": ("if TYPE_CHECKING:\n    from .group import *\n" + UNREAD_STAND_IN, WARNING),
}
UNDECLARED = {"unknown_table": f"HOMES = {HIDDEN_HOMES}" + HOOK, "unknown_stand_in": UNREAD_STAND_IN}


@pytest.fixture(scope="module")
def venv(tmp_path_factory):
    folder = tmp_path_factory.mktemp("lazy")
    venv = Venv(folder / "env")
    venv.package("native").extension(links=[compile_library(folder / "libgone.so.1", "provider.c")])
    venv.package("lazy_loader", LAZY_LOADER)
    sources = {name: source for name, (source, _) in PACKAGES.items()} | UNDECLARED
    for name, source in sources.items():
        package = venv.package(name, PRELUDE + source)
        package.file("sound.py", "def call():\n    pass\n")
        package.file("broken.py", "import native\n__all__ = ['crash']\ncrash = int\n")
        package.file(
            "group.py", f"{PRELUDE}if TYPE_CHECKING:\n    from .sound import *\n    from .broken import *\n"
        )
        if "stub" in name:
            package.file("__init__.pyi", DECLARED)
    nested = venv.package("nested", BY_STUB)
    nested.file("__init__.pyi", "from . import inner\n")
    nested.file("inner/__init__.py", BY_STUB)
    nested.file("inner/__init__.pyi", "from .broken import crash\n")
    nested.file("inner/broken.py", "import native\n")
    copying = STAND_IN.format(maker="Lazy") + "made.__dict__.update(globals())\n"
    venv.package("copying", f"{PRELUDE}HOMES = {{}}\ndef own():\n    pass{copying}")
    filled = "globals().update(pickle.loads(pickle.dumps({'made': 1})))\nHOMES = {}"
    venv.package("filled", PRELUDE + filled + HOOK)
    venv.package("asking", "import filled\nif not hasattr(filled, 'made'):\n    import native\n")
    misread = venv.package("misreading", f"{PRELUDE}HOMES = {HOMES}{HOOK}")
    hidden = "class Box:\n    pass\npickle.loads(pickle.dumps(setattr))(Box, 'size', 1)\n"
    check = "if not hasattr(Box, 'size'):\n    import json\n    raise AttributeError('size')\n"
    misread.file("broken.py", f"import pickle\n{hidden}{check}import native\n")
    venv.package("user", "from declared import crash\n")
    careful = "try:\n    import native\nexcept ImportError:\n    pass\nfrom .inner import call\n"
    careful = venv.package("careful", careful)
    unseen = f"HOMES = {{}}\npickle.loads(pickle.dumps(dict.update))(HOMES, {HOMES})"
    careful.file("inner/__init__.py", PRELUDE + FOR_CHECKERS + unseen + STAND_IN.format(maker="Lazy"))
    careful.file("inner/sound.py", "def call():\n    pass\n")
    return venv


@pytest.fixture
def outcome(venv, tmp_path):
    def of(source):
        (script := tmp_path / "serve.py").write_text(source + "\n")
        real = subprocess.run([venv.python, "-B", script], capture_output=True, text=True)
        assert real.returncode == 0 or "libgone.so.1" in real.stderr, real.stderr
        report = libaudit.scan([venv.path, script])
        return real.returncode != 0, alarms(report), [gap.kind for gap in report.gaps]

    return of


@pytest.mark.parametrize("use", ["from {0} import {1}", "import {0}\n{0}.{1}()"])
@pytest.mark.parametrize("name", PACKAGES)
def test_only_the_name_that_is_used_is_imported(outcome, name, use):
    assert outcome(use.format(name, "crash")) == (True, PACKAGES[name][1], [])
    assert outcome(use.format(name, "call")) == (False, [], [])


@pytest.mark.parametrize("name", PACKAGES)
def test_a_skimmed_package_never_passes_in_silence(outcome, name, monkeypatch):
    monkeypatch.setattr(toplevel, "_STEPS_IN_FULL", -1)
    _, found, gaps = outcome(f"from {name} import crash")
    assert found or gaps
    assert outcome(f"from {name} import call")[:2] == (False, [])


@pytest.mark.parametrize("name", UNDECLARED)
def test_a_name_with_no_known_home_is_a_gap(outcome, name):
    assert outcome(f"from {name} import crash") == (True, [], ["name"])
    assert outcome(f"import {name}") == (False, [], [])


def test_a_submodule_needs_no_declaration(outcome):
    assert outcome("from unknown_table import broken") == (True, ERROR, [])
    assert outcome("from unknown_table import sound") == (False, [], [])


def test_a_stub_leads_to_a_package_with_a_stub(outcome):
    assert outcome("import nested\nnested.inner.crash()") == (True, ERROR, [])
    assert outcome("import nested\nnested.inner") == (False, [], [])


def test_a_stand_in_has_the_globals_that_it_copied(outcome):
    source = "try:\n    from copying import own\nexcept ImportError:\n    import native"
    assert outcome(source) == (False, [], [])


def test_a_hook_does_not_refuse_a_name_that_its_module_may_have_made(outcome):
    failed, found, _ = outcome("import asking")
    assert (failed, found) == (False, [])


def test_a_misreading_does_not_end_the_module_that_a_hook_imports(outcome):
    assert outcome("from misreading import crash") == (True, ERROR, [])


def test_a_declared_import_that_would_fail_a_package_is_a_gap(venv):
    assert venv.run("import user").returncode != 0
    report = venv.scan("user")
    assert "condition" in [gap.kind for gap in report.gaps]
    assert not any(finding.severity == "error" for finding in report.findings)


def test_imports_that_really_run_are_no_declarations():
    source = (
        "if not TYPE_CHECKING:\n    import a\nif t.TYPE_CHECKING or X:\n\n    import b\nelse:\n    import c\n"
    )
    assert declarations.imports_for_checkers(source) == [(None, 0, (("b", None),))]


def test_garbled_declarations_are_followed_or_passed_over(tmp_path):
    venv = Venv(tmp_path / "env")
    venv.package("lazy_loader", LAZY_LOADER)
    venv.package("user", "from app import crash, call, group")
    package = venv.package("app", "")
    sources = [source for name, (source, _) in PACKAGES.items() if name != "long_table"]

    def attempt(random):
        package.file("__init__.py", PRELUDE + garbled(random, random.choice(sources)))
        package.file("__init__.pyi", garbled(random, DECLARED))
        package.file("group.py", garbled(random, f"{FOR_CHECKERS}    from . import *\n__all__ = ['call']\n"))
        assert alarms(venv.scan("user")) == []

    assert outcomes(attempt, 15)["read"]


def test_a_misread_refusal_is_not_put_down_to_a_load_that_failed_nearby(outcome):
    assert outcome("import careful") == (False, [], [])
