"""The cache saves the work, and never changes a byte of the output."""

import os
import shutil
import zlib
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest

from libaudit import api, scanning
from libaudit.cache import folder, recall
from libaudit.policy.policy import load_policy
from tests.support.building import alarms
from tests.support.command import libaudit_command


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.delenv("LIBAUDIT_NO_CACHE")
    monkeypatch.setenv("LIBAUDIT_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setattr(recall, "SETTLING_NS", 0)
    return tmp_path / "cache"


@pytest.fixture
def scan(cache, contended, monkeypatch):
    """Gives the report, and whether it had to be worked out."""
    worked = []
    real = scanning.scan_paths
    monkeypatch.setattr(scanning, "scan_paths", lambda *given: worked.append(1) or real(*given))

    def scan(**more):
        policy, before = load_policy(None), len(worked)
        options = replace(api.options_for(policy, **more), may_recall=True)
        return api.scan_with(contended.path, options, policy), len(worked) > before

    return scan


def test_a_repeated_scan_is_recalled_whole(scan, contended):
    first, worked = scan()
    assert worked
    assert alarms(first) == ["error load-missing-symbol"]
    assert scan() == (first, False)
    assert scan(imports=["new"])[1]
    assert scan(env={"LD_LIBRARY_PATH": str(contended.site / "new")})[1]


def test_an_explanation_is_recalled_whole(cache, contended):
    policy = load_policy(None)
    options = replace(api.options_for(policy), may_recall=True)
    first, second = (api.explain_with("libshared.so.1", contended.path, options, policy) for _ in range(2))
    assert first == second
    assert len(list(cache.iterdir())) == 1


def edit_in_place(site):
    path = site / "old/__init__.py"
    status = path.stat()
    path.write_text("#".ljust(status.st_size))
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))


def relink(site):
    (site / "old/libshared.so.1").unlink()
    (site / "old/libshared.so.1").symlink_to("../new/libshared.so.1")


CHANGES = {
    "an edit that keeps size and time": edit_in_place,
    "a library that becomes a link": relink,
    "a lost library": lambda site: (site / "new/libshared.so.1").unlink(),
    "a new file": lambda site: shutil.copy(site / "new/_core.abi3.so", site / "_core.abi3.so"),
    "a removed package": lambda site: [shutil.rmtree(path) for path in list(site.glob("old*"))],
}


@pytest.mark.parametrize("change", CHANGES.values(), ids=CHANGES)
def test_a_change_is_seen(scan, contended, change):
    scan()
    change(contended.site)
    assert scan() == (contended.scan(), True)


def test_a_library_that_appears_where_none_was_is_seen(scan, contended, tmp_path):
    variables = {"LD_LIBRARY_PATH": str(tmp_path / "later/lib")}
    assert alarms(scan(env=variables)[0])
    (tmp_path / "later/lib").mkdir(parents=True)
    shutil.copy(contended.site / "new/libshared.so.1", tmp_path / "later/lib")
    assert scan(env=variables) == (contended.scan(env=variables), True)


READERS = {
    "by name": "wanted = os.environ.get('DEMO_BROKEN') == '1'",
    "from a copy": "wanted = os.environ.copy().get('DEMO_BROKEN') == '1'",
    "by its prefix": "wanted = '1' in [v for k, v in os.environ.items() if k.startswith('DEMO_')]",
    "among the names": "wanted = [k for k in os.environ.keys() if k.endswith('_BROKEN')]",
}


@pytest.mark.parametrize("reader", READERS.values(), ids=READERS)
def test_only_the_variables_that_are_read_count(scan, contended, cache, monkeypatch, reader):
    source = f"import ctypes, os\n{reader}\nif wanted:\n    ctypes.CDLL('libabsent.so.9')\n"
    contended.package("demo", source)
    (contended.site / "demo.pth").write_text("import os; os.environ.get('DEMO_PATH')\n")
    monkeypatch.setenv("SLURM_PROCID", "0")
    first, _ = scan(imports=["demo"])
    assert alarms(first) == []

    monkeypatch.setenv("SLURM_PROCID", "17")
    assert scan(imports=["demo"]) == (first, False)

    monkeypatch.setenv("DEMO_BROKEN", "1")
    assert alarms(scan(imports=["demo"])[0]) == ["error load-missing-library"]


def test_the_value_of_a_variable_is_not_stored(scan, contended, cache, monkeypatch):
    contended.package("demo", "import os\nif not os.environ['DEMO_TOKEN']:\n    import json\n")
    monkeypatch.setenv("DEMO_TOKEN", "hunter2")
    scan(imports=["demo"])
    (entry,) = (zlib.decompress(path.read_bytes()) for path in cache.iterdir())
    assert b"DEMO_TOKEN" in entry
    assert b"hunter2" not in entry


def test_an_upgrade_of_libaudit_is_seen(scan, tmp_path, monkeypatch):
    (code := tmp_path / "code").mkdir()
    monkeypatch.setattr(recall, "_OWN_CODE", str(code))
    scan()
    (code / "rule.py").touch()
    assert scan()[1]


def test_files_that_have_only_just_changed_are_not_relied_on(scan, cache, monkeypatch):
    monkeypatch.setattr(recall, "SETTLING_NS", 3600 * 10**9)
    scan()
    assert not cache.exists()


@pytest.mark.parametrize(
    "text", [None, b"", b"null", b'{"result": ["eval", "1"]}', b'{"result": ["Report"]}']
)
def test_a_damaged_entry_costs_only_time(scan, cache, text):
    first, _ = scan()
    (entry,) = cache.iterdir()
    entry.write_bytes(entry.read_bytes()[:-9] if text is None else zlib.compress(text))
    assert scan() == (first, True)


def test_a_cache_that_cannot_be_written_costs_only_time(scan, cache):
    cache.touch()
    assert scan() == scan()


def test_writers_at_once_keep_within_the_bound(cache, monkeypatch):
    monkeypatch.setattr(folder, "MOST_ENTRIES", 5)
    keys = [f"{number % 9:064x}" for number in range(60)]
    with ThreadPoolExecutor(8) as pool:
        found = list(pool.map(lambda key: folder.write(key, [key]) or folder.read(key), keys))
    assert all(value in (None, [key]) for key, value in zip(keys, found, strict=True))
    assert 0 < len(list(cache.iterdir())) <= 5


def test_the_commands(cache, venv):
    folder.write("0" * 64, [])
    (cache / "mine.txt").touch()
    assert libaudit_command("scan", venv.path, "--no-cache").returncode == 0
    assert "removed 1 result" in libaudit_command("clear-cache").stderr
    assert [path.name for path in cache.iterdir()] == ["mine.txt"]
