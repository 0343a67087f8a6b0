"""Which image an import binds to."""

import pytest

from libaudit.binaries.macho.symbols import LC_DYLD_CHAINED_FIXUPS, LC_DYLD_EXPORTS_TRIE
from libaudit.loader.records import Fault, Mode
from tests.macos.building import PARTS, caller, chained_imports, link, process, replace_tables, trie_of

GLOBAL = Mode.NOW | Mode.GLOBAL
BESIDE = {"rpaths": ["@loader_path"]}


def provider(loader, path, symbol="answer", mode=Mode.NOW):
    outcome = loader.open(str(path), mode)
    assert not outcome.problems
    return next((b.provider.name for b in outcome.root.bindings if symbol in b.symbols), None)


@pytest.mark.parametrize(("flags", "winner"), [([], "own"), (["-flat_namespace"], "first")])
def test_two_level_imports_ignore_other_images(tmp_path, flags, winner):  # D14, D15
    loader = process()
    loader.open(str(link(tmp_path / "first")), GLOBAL)
    assert (
        provider(loader, caller(tmp_path / "user", link(tmp_path / "own", bare=True), flags=flags, **BESIDE))
        == winner
    )


def test_a_symbol_must_be_in_the_library_that_is_named(tmp_path):  # D14, D19
    library = link(tmp_path / "libx", defines=["NEWER"])
    user = caller(tmp_path / "user", library, calls="newer_answer", **BESIDE)
    careful = link(tmp_path / "careful", PARTS, defines=["MAY_CALL=newer_answer"], links=[library], **BESIDE)
    link(library)
    loader = process()
    loader.open(str(link(tmp_path / "other", defines=["NEWER"])), GLOBAL)
    (problem,) = loader.open(str(user)).problems
    assert (problem.fault, problem.name, problem.lacking) == (
        Fault.MISSING_SYMBOL,
        "@rpath/libx",
        ("newer_answer",),
    )
    assert provider(loader, careful, "newer_answer") is None
    assert provider(loader, user, "newer_answer", Mode.LAZY) is None


@pytest.mark.parametrize(("name", "winner"), [("@rpath/inner", "inner"), ("/usr/lib/libinner.dylib", None)])
def test_a_whole_library_is_reexported(tmp_path, name, winner):  # D20
    user = caller(tmp_path / "user", link(tmp_path / "outer"), **BESIDE)
    inner = link(tmp_path / "inner", name=name)
    link(tmp_path / "outer", PARTS, links=[inner])
    assert process().open(str(user)).problems
    link(tmp_path / "outer", PARTS, links=["-reexport_library", inner])
    assert provider(process(), user) == winner


@pytest.mark.parametrize(("source", "works"), [(b"_newer_answer", True), (b"_gone", False)])
def test_one_symbol_is_reexported_under_another_name(tmp_path, source, works):  # D20
    outer = link(tmp_path / "outer", links=[link(tmp_path / "inner", defines=["NEWER"])])
    user = caller(tmp_path / "user", outer, **BESIDE)
    replace_tables(outer, {LC_DYLD_EXPORTS_TRIE: trie_of({b"_answer": b"\x08\x01" + source + b"\0"})})
    outcome = process().open(str(user))
    assert [b.provider.name for b in outcome.root.bindings] == ["inner"] * works
    assert bool(outcome.problems) is not works


def test_reexports_in_a_circle_end(tmp_path):
    one = link(tmp_path / "one")
    user = caller(tmp_path / "user", one, **BESIDE)
    two = link(tmp_path / "two", PARTS, links=["-reexport_library", link(one, PARTS)])
    link(one, PARTS, links=["-reexport_library", link(tmp_path / "stub", PARTS, name=f"@rpath/{two.name}")])
    assert process().open(str(user)).problems[0].lacking == ("answer",)


def test_ctypes_hides_only_the_library_that_it_opens(tmp_path):  # D16
    library, user = link(tmp_path / "libx"), caller(tmp_path / "user")
    loader = process()
    loader.open(str(library))
    assert [problem.certain for problem in loader.open(str(user)).problems] == [False]
    loader.open(str(library), GLOBAL)
    assert provider(loader, user) == "libx"
    loader = process()
    loader.open(str(link(tmp_path / "outer", PARTS, links=[library], **BESIDE)))
    assert provider(loader, user) == "libx"


def test_extension_modules_are_global(tmp_path):  # D16
    module = link(tmp_path / "m.abi3.so", "extension.c", "provider.c", kind="bundle", defines=["MODULE=m"])
    loader = process()
    loader.open(str(module))
    assert provider(loader, caller(tmp_path / "user")) == "m.abi3.so"


@pytest.mark.parametrize(
    ("earlier", "mode", "winner"),
    [([1, 1], GLOBAL, "lib0"), ([1, 2], GLOBAL, "lib1"), ([1, 2], Mode.NOW, "user")],
)
def test_weak_definitions_are_coalesced(tmp_path, earlier, mode, winner):  # D17
    loader = process()
    for number, strength in enumerate(earlier):
        loader.open(str(link(tmp_path / f"lib{number}", PARTS, defines=[f"SHARED={strength}"])), mode)
    assert provider(loader, link(tmp_path / "user", PARTS, defines=["SHARED=1"]), "shared") == winner


@pytest.mark.parametrize(
    ("symbol", "certain"),
    [("_ZN3c105ErrorC2Ev", [True]), ("__kmpc_barrier", [True]), ("CFRelease", [False]),
     ("_ZNSt3__15mutex4lockEv", []), ("PyNew_Function", [])],
)  # fmt: skip
def test_a_flat_import_that_nothing_visible_defines(tmp_path, symbol, certain):  # D13, D19
    problems = process().open(str(caller(tmp_path / "user", calls=symbol))).problems
    assert [problem.certain for problem in problems] == certain


def test_a_system_framework_may_bring_any_c_symbol(tmp_path):
    stub = link(tmp_path / "stub", name="/System/Library/Frameworks/Cocoa.framework/Cocoa")
    assert provider(process(), caller(tmp_path / "user", stub, calls="CFRelease"), "CFRelease") is None


def test_a_file_that_was_linked_without_the_c_library_takes_it_from_the_process(tmp_path):
    assert not process().open(str(caller(tmp_path / "user", calls="getpid", bare=True))).problems


def test_special_ordinals_of_chained_fixups(tmp_path):  # D15, D22
    python = link(tmp_path / "python", PARTS, kind="execute", defines=["PYTHON", "PROGRAM"])
    imports = [(-1, b"_Py_Initialize", 0), (0, b"_own", 0), (-3, b"__Znwm", 0)]
    tables = {
        LC_DYLD_CHAINED_FIXUPS: chained_imports(imports),
        LC_DYLD_EXPORTS_TRIE: trie_of({b"_own": b"\0\1"}),
    }
    user = replace_tables(link(tmp_path / "user"), tables)
    assert [provider(process(python), user, name) for name in ("Py_Initialize", "own")] == ["python", "user"]


def test_a_damaged_provider_is_unreadable_and_blames_nobody(tmp_path):
    library = link(tmp_path / "libx")
    user = caller(tmp_path / "user", library, **BESIDE)
    replace_tables(library, {LC_DYLD_EXPORTS_TRIE: b"\xff" * 32})
    loader = process()
    assert provider(loader, user) is None
    assert list(loader.machine.store.unreadable()) == [str(library)]


def test_a_load_that_may_work_on_the_mac_may_supply_a_later_one(tmp_path):
    python = link(tmp_path / "python", PARTS, kind="execute", defines=["PYTHON", "PROGRAM"])
    brewed = link(tmp_path / "stub", name="/opt/homebrew/lib/libx.dylib")
    first = link(tmp_path / "first", PARTS, defines=["OPENMP"], links=[brewed])
    users = [caller(tmp_path / f"user{n}", *[first][:n], calls="__kmpc_fork_call") for n in (0, 1)]
    loader = process(python)
    assert [loader.open(str(user)).problems[0].certain for user in users] == [True, True]
    loader.open(str(first), GLOBAL)
    assert [loader.open(str(user)).problems[0].certain for user in users] == [False, False]
