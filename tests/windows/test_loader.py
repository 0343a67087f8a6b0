"""Which DLL a name means, and when its absence is certain."""

import pytest

from tests.support.building import alarms, only
from tests.windows.building import dll, put

NEEDS = {"Shared.dll": ["answer"]}
ADD = "os.add_dll_directory(os.path.join(HERE, 'bin'))"
MISSING = ["warning load-missing-library"]
RENAMED = "shared-0123456789abcdef0123456789abcdef.dll"
DELVEWHEEL = """
def _delvewheel_patch_1_10_0():
    import os
    if os.path.isdir(libs_dir := os.path.abspath(os.path.join(HERE, os.pardir, 'a.libs'))):
        os.add_dll_directory(libs_dir)

_delvewheel_patch_1_10_0()
del _delvewheel_patch_1_10_0
"""
LOAD_ORDER = """
folder = os.path.join(HERE, os.pardir, 'a.libs')
with open(os.path.join(folder, '.load-order-a-1.0')) as file:
    names = file.read().split()
for name in names:
    if not ctypes.windll.kernel32.LoadLibraryExW(ctypes.c_wchar_p(os.path.join(folder, name)), None, 8):
        raise OSError(name)
"""


def test_search_order_is_own_then_application_then_added(python):
    package = python.package("a", NEEDS, ADD)
    copies = [
        package.file("SHARED.DLL", dll()),
        put(python.path / "shared.dll", dll()),
        package.file("bin/shared.dll", dll()),
    ]
    for copy, expected in zip(copies, ["a/SHARED.DLL", "shared.dll", "a/bin/shared.dll"], strict=True):
        assert python.loaded("a") == [expected]
        copy.unlink()
    assert alarms(python.scan("a")) == MISSING


def test_an_import_ignores_path_but_the_plain_search_reads_it(python):
    on_path = "os.environ['Path'] += ';' + HERE + '\\\\BIN'\n"
    python.package("a", NEEDS, on_path).file("bin/shared.dll", dll())
    python.package("b", NEEDS, on_path + "ctypes.CDLL('shared', winmode=0)").file("bin/shared.dll", dll())
    assert alarms(python.scan("a")) == MISSING
    assert python.loaded("b") == ["b/bin/shared.dll"]


def test_a_folder_serves_every_package_until_it_is_closed(python):
    python.package("opens", source=ADD).file("bin/shared.dll", dll())
    python.package("closes", source=ADD + ".close()").file("bin/shared.dll", dll())
    python.package("user", NEEDS)
    assert python.loaded("opens", "user") == ["opens/bin/shared.dll"]
    assert alarms(python.scan("closes", "user")) == MISSING


def test_the_first_dll_of_a_name_serves_everyone(wheels):
    wheels.package("old", NEEDS).file("shared.dll", dll())
    wheels.package("new", {"SHARED.DLL": ["newer"]}).file("Shared.dll", dll(["answer", "newer"]))
    finding = only(wheels.scan(), "load-missing-symbol")
    assert (finding.severity, finding.imports) == ("error", ("old", "new"))
    assert "127" in finding.symptom
    assert any(r.checked and r.summary == "import new before old" for r in finding.remedies)
    assert alarms(wheels.scan("new", "old")) == []


def test_two_added_folders_leave_the_winner_open(python):
    python.package("good", source=ADD).file("bin/shared.dll", dll())
    python.package("a", NEEDS, ADD).file("bin/shared.dll", dll(["other"]))
    assert alarms(python.scan("a")) == ["error load-missing-symbol"]
    assert alarms(python.scan("good", "a")) == ["warning load-missing-symbol"]


@pytest.mark.parametrize("ordinal, expected", [(7, []), (8, ["error load-missing-symbol"])])
def test_ordinals(wheels, ordinal, expected):
    wheels.package("a", {"shared.dll": [f"f@{ordinal}"]}).file(
        "shared.dll", dll(["f=fixture_main,@7,NONAME"])
    )
    assert alarms(wheels.scan("a")) == expected


def test_only_the_forwarders_in_use_load_their_dlls(wheels):
    package = wheels.package("a", NEEDS)
    package.file("shared.dll", dll(["answer=real.target", "unused=absent.f"]))
    assert alarms(wheels.scan("a")) == MISSING
    package.file("real.dll", dll(["renamed"]))
    assert alarms(wheels.scan("a")) == ["error load-missing-symbol"]
    package.file("real.dll", dll(["target"]))
    assert wheels.loaded("a") == ["a/shared.dll", "a/real.dll"]


def test_forwarders_in_a_circle_end(wheels):
    wheels.package("a", NEEDS).file("shared.dll", dll(["answer=shared.answer"]))
    assert alarms(wheels.scan("a")) == ["error load-missing-symbol"]


@pytest.mark.parametrize(
    "name", ["KERNEL32.dll", "api-ms-win-crt-heap-l1-1-0.dll", "ucrtbase.dll", "version.dll"]
)
def test_windows_own_dlls_beat_a_shipped_copy(python, name):
    python.package("a", {name: ["f"]}).file(name, dll(["other"]))
    assert python.loaded("a") == [] and python.scan("a").findings == ()


def test_a_name_that_only_starts_like_an_api_set(python):  # W8
    package = python.package("a", {"api-client.dll": ["answer"]})
    assert alarms(python.scan("a")) == ["warning load-missing-library"]
    package.file("api-client.dll", dll())
    assert python.loaded("a") == ["a/api-client.dll"]


def test_other_system_dlls_are_assumed_but_can_be_replaced(python):
    package = python.package("a", {"dbghelp.dll": ["answer"]})
    assert python.scan("a").findings == ()
    package.file("dbghelp.dll", dll())
    assert python.loaded("a") == ["a/dbghelp.dll"]


def test_dependent_load_flags_narrow_the_search(python):
    python.package("narrow", NEEDS, load_flags=0x800).file("shared.dll", dll())
    python.package("usual", NEEDS, load_flags=0x2000).file("shared.dll", dll())
    assert (alarms(python.scan("narrow")), alarms(python.scan("usual"))) == (MISSING, [])


def test_delvewheel_patch(wheels):
    library = wheels.package("a", {RENAMED: ["answer"]}, DELVEWHEEL).file(f"../a.libs/{RENAMED}", dll())
    assert wheels.loaded("a") == [f"a.libs/{RENAMED}"] and wheels.scan().findings == ()
    library.unlink()
    assert alarms(wheels.scan()) == ["error load-missing-library"]


def test_load_order_file(wheels):
    package = wheels.package("a", NEEDS, LOAD_ORDER)
    package.file("../a.libs/shared.dll", dll(["answer"], {"inner.dll": ["answer"]}))
    package.file("../a.libs/inner.dll", dll())
    package.file("../a.libs/.load-order-a-1.0", "\ufeffShared.dll\r\n")
    assert wheels.loaded("a") == ["a.libs/shared.dll", "a.libs/inner.dll"]
    assert not any("could not be followed" in limit for limit in wheels.scan("a").limits)


def test_a_null_from_load_library_is_followed(wheels):
    source = """
kernel32 = ctypes.WinDLL('kernel32.dll', use_last_error=True)
for folder in filter(os.path.exists, [os.path.join(sys.exec_prefix, 'Library'), HERE]):
    if kernel32.LoadLibraryExW(os.path.join(folder, 'first.dll'), None, 0x1100) is None:
        {}
"""
    for name, reaction in (("strict", "raise OSError(ctypes.get_last_error())"), ("lenient", "pass")):
        wheels.package(name, source=source.format(reaction)).file("first.dll", dll(["f"], NEEDS))
    assert (alarms(wheels.scan("strict")), alarms(wheels.scan("lenient"))) == (MISSING, [])


def test_a_folder_added_from_a_pth_file(python):
    package = python.package("a", NEEDS)
    package.file("bin/shared.dll", dll())
    package.file(
        "../boot.py", "import os\nos.add_dll_directory(os.path.join(os.path.dirname(__file__), 'a', 'bin'))"
    )
    assert alarms(python.scan("a")) == MISSING
    package.file("../a.pth", "import boot\r\n")
    assert python.loaded("a") == ["a/bin/shared.dll"]


def test_conda_adds_its_folders(python, conda):
    for prefix in (python, conda):
        prefix.package("a", NEEDS)
        put(prefix.path / "library/BIN/shared.dll", dll())
    assert conda.loaded("a") == ["library/BIN/shared.dll"]
    assert alarms(python.scan("a")) == MISSING


def test_a_missing_dll_is_an_error_only_when_system32_is_seen(python, tmp_path):
    python.package("a", NEEDS)
    put(tmp_path / "WINDOWS/system32/kernel32.dll", dll())
    assert alarms(python.scan("a")) == MISSING
    assert alarms(python.scan("a", root=tmp_path)) == ["error load-missing-library"]
    put(tmp_path / "WINDOWS/system32/shared.dll", dll())
    assert alarms(python.scan("a", root=tmp_path)) == []


def test_another_machines_dll_is_passed_over(python):
    package = python.package("a", NEEDS, ADD)
    package.file("shared.dll", dll(machine="x86"))
    assert alarms(python.scan("a")) == ["warning load-wrong-platform"]
    package.file("bin/shared.dll", dll())
    assert python.loaded("a") == ["a/bin/shared.dll"]


def test_a_file_that_is_no_dll_stops_the_search(python):
    package = python.package("a", NEEDS, ADD)
    package.file("shared.dll", "some text")
    package.file("bin/shared.dll", dll())
    assert alarms(python.scan("a")) == ["error load-missing-library"]


def test_an_extension_for_another_python(python):
    python.package("ours", {"python312.dll": ["Py_Main"]})
    python.package("theirs", {"python311.dll": ["Py_Main"]})
    finding = only(python.scan(), "load-wrong-platform")
    assert (finding.severity, finding.imports) == ("error", ("theirs",))
    assert "WinError 126" in finding.symptom
    put(python.path / "python311.dll", dll(["Py_Main"]))
    assert "Module use of python311.dll" in only(python.scan("theirs"), "load-wrong-platform").symptom


def test_set_dll_directory_holds_one_folder_until_it_is_cleared(python):
    setting = "ctypes.windll.kernel32.SetDllDirectoryW({})\n"
    first = setting.format("os.path.join(HERE, 'bin')")
    for name, source in (("kept", first), ("cleared", first + setting.format(None))):
        python.package(name, NEEDS, source).file("bin/shared.dll", dll())
    assert python.loaded("kept") == ["kept/bin/shared.dll"]
    assert alarms(python.scan("cleared")) == MISSING


@pytest.mark.parametrize(
    ("flags", "folder"),
    [(0x100, "a/own/"), (0x200, ""), (0x400, "a/bin/"), (0x800, None), (0x1000, ""), (0x500, "a/own/")],
)
def test_each_search_flag_adds_only_its_own_folder(python, flags, folder):
    package = python.package("a", source=f"{ADD}\nctypes.CDLL(HERE + '/own/user.dll', winmode={flags})")
    package.file("own/user.dll", dll(["use"], NEEDS))
    for copy in ("own/shared.dll", "bin/shared.dll"):
        package.file(copy, dll())
    put(python.path / "shared.dll", dll())
    if folder is None:
        assert alarms(python.scan("a")) == MISSING
    else:
        assert python.loaded("a") == ["a/own/user.dll", f"{folder}shared.dll"]


@pytest.mark.parametrize(("flags", "expected"), [(0x400, []), (0x800, MISSING)])
def test_the_default_flags_serve_a_load_without_any(python, flags, expected):
    source = (
        f"{ADD}\nctypes.windll.kernel32.SetDefaultDllDirectories({flags})\nctypes.CDLL('shared', winmode=0)"
    )
    python.package("a", source=source).file("bin/shared.dll", dll())
    assert alarms(python.scan("a")) == expected
