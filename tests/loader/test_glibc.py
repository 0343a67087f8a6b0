"""What the differential test cannot reach: other systems, other releases and great sizes."""

import cProfile
import pstats
import re
import subprocess
import sys

import pytest

from libaudit.loader.glibc.binding import relocation_order
from libaudit.loader.records import Fault, Mode
from tests.support import elf_writer as elf
from tests.support.elf_roots import Root, ld_cache
from tests.support.elf_writer import Symbol, reference


@pytest.fixture
def root(tmp_path):
    return Root(tmp_path).with_glibc()


def test_default_folders_and_lib_are_those_compiled_into_the_loader(tmp_path):  # G14, G16
    root = Root(tmp_path)
    for folder in ("/usr/lib64", "/usr/lib/triplet", "/usr/local/lib", "/app/lib64", "/app/lib/triplet"):
        root.library(f"{folder}/liba.so")
    assert root.with_glibc().finds("liba.so") == ("/usr/lib64/liba.so", "default folder")
    assert root.finds("liba.so", {"rpath": "$ORIGIN/$LIB"}) == ("/app/lib64/liba.so", "RPATH")
    root.with_glibc(folders=["/lib/triplet", "/usr/lib/triplet", "/lib", "/usr/lib"])
    assert root.finds("liba.so") == ("/usr/lib/triplet/liba.so", "default folder")
    assert root.finds("liba.so", {"rpath": "$ORIGIN/${LIB}"}) == ("/app/lib/triplet/liba.so", "RPATH")
    assert root.with_glibc(folders=["/lib", "/usr/lib"]).finds("liba.so") is None


def test_nodeflib_keeps_only_cache_entries_outside_the_default_folders(root):  # G17
    root.library("/lib64/liba.so")
    root.library("/opt/libb.so")
    root.at("/etc/ld.so.cache").write_bytes(
        ld_cache(("liba.so", "/lib64/liba.so"), ("libb.so", "/opt/libb.so"))
    )
    assert root.finds("liba.so") == ("/lib64/liba.so", "ld.so.cache")
    assert root.finds("liba.so", {"flags_1": elf.NODEFLIB}) is None
    assert root.finds("libb.so", {"flags_1": elf.NODEFLIB}) == ("/opt/libb.so", "ld.so.cache")


@pytest.mark.parametrize("target", ["/opt/real/liba.so.1.0", "../../../../../../../opt/real/liba.so.1.0"])
def test_links_resolve_inside_the_root(root, target):
    root.library("/opt/real/liba.so.1.0")
    root.at("/usr/lib64/liba.so.1").symlink_to(target)
    assert root.finds("liba.so.1") == ("/opt/real/liba.so.1.0", "default folder")


def test_nothing_of_the_host_is_found_in_a_root(root):
    host = "/usr/lib/x86_64-linux-gnu"
    root.at("/lib64/libm.so.6").symlink_to(f"{host}/libm.so.6")
    assert root.finds("libm.so.6", {"rpath": host}, LD_LIBRARY_PATH=host) is None
    assert root.finds(f"{host}/libm.so.6") is None
    root.library(f"{host}/libm.so.6")
    assert root.finds("libm.so.6") == (f"{host}/libm.so.6", "default folder")


def test_the_preload_file_comes_after_the_variable(root):  # G42
    for name in "abc":
        root.library(f"/opt/lib{name}.so")
    root.at("/etc/ld.so.preload").write_text("# /opt/libc.so\n/opt/absent.so:/opt/liba.so\n")
    process = root.start(LD_PRELOAD="/opt/libb.so")
    assert [loaded.binary.name for loaded in process.global_scope] == ["python3", "libb.so", "liba.so"]
    assert not process.started.problems


@pytest.mark.parametrize(("release", "folder"), [("2.31", "tls/"), ("2.36", "glibc-hwcaps/x86-64-v2/")])
def test_processor_folders_follow_the_release(root, release, folder):  # G13
    for variant in ("", "tls/", "glibc-hwcaps/x86-64-v2/"):
        root.library(f"/lib64/{variant}liba.so")
    root.library("/lib64/tls/libb.so")
    assert root.with_glibc(release).finds("liba.so")[0] == f"/lib64/{folder}liba.so"
    assert root.with_glibc("2.37").finds("libb.so") is None


@pytest.mark.parametrize(
    ("options", "refused"),
    [
        ({}, False),
        ({"glibc": (2, 40)}, False),
        ({"glibc": (2, 41)}, True),
        ({"glibc": (2, 41), "LD_PRELOAD": "/app/early.so"}, False),
        ({"glibc": (2, 42), "GLIBC_TUNABLES": "glibc.malloc.check=1:glibc.rtld.execstack=2"}, False),
        ({"glibc": (2, 42), "GLIBC_TUNABLES": "glibc.rtld.execstack=1"}, True),
    ],
)
def test_an_executable_stack_is_refused_from_2_41(root, options, refused):  # G27, G28
    root.library("/app/early.so", executable_stack=True)
    root.library("/app/stack.so", executable_stack=True)
    root.library("/app/plain.so")
    assert root.faults("/app/stack.so", **options) == [Fault.EXECUTABLE_STACK] * refused
    assert root.faults("/app/plain.so", **options) == []


@pytest.mark.parametrize("updated", [False, True])
def test_only_an_updated_2_41_can_be_told_to_grant_it(root, updated):  # G28
    root.library("/app/stack.so", executable_stack=True)
    root.with_glibc("2.41", texts=["cannot enable executable stack as tunable requires"] * updated)
    faults = root.faults("/app/stack.so", GLIBC_TUNABLES="glibc.rtld.execstack=2")
    assert faults == ([] if updated else [Fault.EXECUTABLE_STACK])


def test_the_release_is_read_from_the_loader(root):
    root.library("/app/stack.so", executable_stack=True)
    assert root.with_glibc("2.41").faults("/app/stack.so") == [Fault.EXECUTABLE_STACK]


@pytest.mark.parametrize(
    ("version", "glibc", "refused"),
    [
        ("GLIBC_2.34", None, False),
        ("GLIBC_2.34", (2, 28), True),
        ("GLIBC_2.34", (2, 34), False),
        ("GLIBC_2.38", None, True),
        ("GLIBC_2.38", (2, 39), False),
        ("GLIBC_2.3.4", (2, 17), False),
    ],
)
def test_an_assumed_release_decides_on_glibc_versions(root, version, glibc, refused):
    root.library("/lib64/libc.so.6", versions=["GLIBC_2.34"], symbols=[Symbol("f", version="GLIBC_2.34")])
    root.library(
        "/app/a.so", needs=["libc.so.6"], symbols=[reference("f", version=version, library="libc.so.6")]
    )
    assert root.faults("/app/a.so", glibc=glibc) == [Fault.MISSING_VERSION] * refused


def test_a_provider_without_versions_is_fatal_only_before_2_41(root):  # G48
    root.library("/lib64/liba.so", symbols=[Symbol("f")])
    root.library("/app/a.so", needs=["liba.so"], symbols=[reference("f", version="A_1", library="liba.so")])
    assert root.faults("/app/a.so") == [Fault.MISSING_VERSION]
    assert root.faults("/app/a.so", glibc=(2, 41)) == []


@pytest.mark.parametrize(
    ("release", "tunables", "surplus"),
    [
        ("2.36", "", 1664),
        ("2.36", "glibc.rtld.optional_static_tls=4096", 5248),
        ("2.36", "glibc.rtld.optional_static_tls=0x1000:glibc.rtld.nns=2", 4672),
        ("2.36", "glibc.rtld.optional_static_tls=010000", 5248),
        ("2.36", "glibc.rtld.optional_static_tls=0:glibc.rtld.optional_static_tls=4096", 5248),
        ("2.36", "glibc.rtld.nns=99", 1664),
        ("2.36", "my.glibc.rtld.nns=8", 1664),
        ("2.36", "glibc.rtld.nns:=:" + "9" * 5000, 1664),
        ("2.31", "glibc.rtld.optional_static_tls=4096", 1664),
    ],
)
def test_tunables_set_the_reserve_of_static_tls(root, release, tunables, surplus):  # G52
    root.with_glibc(release)
    root.library("/app/fits.so", tls=(surplus, 1), own_tls="initial-exec")
    root.library("/app/large.so", tls=(surplus + 1, 1), own_tls="initial-exec")
    assert root.faults("/app/fits.so", GLIBC_TUNABLES=tunables) == []
    assert root.faults("/app/large.so", GLIBC_TUNABLES=tunables) == [Fault.STATIC_TLS]


@pytest.mark.parametrize("options", [{"has_system": False}, {"glibc": (2, 28)}])
def test_the_rounding_of_an_unseen_glibc_counts_as_free(root, options):  # G53
    root.library("/app/near.so", tls=(1720, 1), own_tls="initial-exec")
    root.library("/app/large.so", tls=(1728, 1), own_tls="initial-exec")
    assert root.faults("/app/near.so", **options) == []
    assert root.faults("/app/large.so", **options) == [Fault.STATIC_TLS]


def test_noload_finds_what_is_loaded_and_loads_nothing(root):
    path = str(root.library("/app/a.so"))
    process = root.start()
    assert process.open(path, Mode.NOW | Mode.NOLOAD).problems
    loaded = process.open(path).root
    assert process.open(path, Mode.NOW | Mode.NOLOAD | Mode.GLOBAL).root is loaded
    assert process.global_scope[-1] is loaded


@pytest.mark.parametrize("libc", ["glibc", "musl"])
def test_a_file_that_may_not_be_read_is_passed_over_and_else_in_doubt(tmp_path, monkeypatch, libc):
    def opened(file):  # as root, which tests may run as, no file mode would deny it
        if "secret" in file.path:
            raise PermissionError(13, "Permission denied")
        return open(file.path, "rb")

    monkeypatch.setattr("libaudit.files.contents.OnDisk.open", opened)
    root = Root(tmp_path, libc=libc).with_glibc().with_musl()
    root.library("/secret/liba.so")
    (problem,) = root.start(LD_LIBRARY_PATH="/secret").open("liba.so").problems
    assert (problem.fault, problem.certain) == (Fault.BAD_FILE, False)
    root.library("/open/liba.so")
    assert root.finds("liba.so", LD_LIBRARY_PATH="/secret:/open")[0] == "/open/liba.so"


def test_a_cycle_through_the_opened_library_is_relocated_in_the_real_order(root):  # G56
    path = root.library("/app/top.so", soname="top.so", needs=["leaf.so", "back.so"], rpath="$ORIGIN")
    root.library("/app/leaf.so")
    root.library("/app/back.so", needs=["top.so"])
    command = [sys.executable, "-c", f"import ctypes; ctypes.CDLL({str(path)!r})"]
    log = subprocess.run(
        command, env={"LD_DEBUG": "reloc"}, capture_output=True, text=True, check=True
    ).stderr
    outcome = root.start().open(str(path))
    simulated = [loaded.binary.name for loaded in relocation_order(outcome.added, outcome.root)]
    assert simulated == re.findall(r"relocation processing: .*/app/(\S+)", log)


def calls_made(action):
    """A measure of work that does not depend on the machine's speed."""
    with cProfile.Profile() as profile:
        action()
    return pstats.Stats(profile).total_calls


@pytest.mark.parametrize("libc", ["glibc", "musl"])
def test_a_deep_chain_that_closes_in_a_cycle_costs_linear_work(tmp_path, libc):
    def work(depth):
        root = Root(tmp_path / str(depth), libc=libc).with_glibc().with_musl()
        for number in range(depth):
            following = (number + 1) % depth
            # Each depth has names of its own, or the second would reuse the tables of the first.
            symbols = [Symbol(f"f{depth}_{number}"), reference(f"f{depth}_{following}")]
            rpath = None if number else "$ORIGIN"
            root.library(f"/app/{number}.so", needs=[f"{following}.so"], symbols=symbols, rpath=rpath)
        process = root.start()
        calls = calls_made(lambda: process.open(str(root.at("/app/0.so"))))
        last = process.objects[-1]
        assert len(last.ancestry) == depth
        assert [binding.provider.name for binding in last.bindings] == ["0.so"]
        return calls

    assert work(2000) < 4.4 * work(500)


@pytest.mark.parametrize("libc", ["glibc", "musl"])
def test_many_loads_in_one_process_cost_linear_work(tmp_path, libc):
    def work(count):
        root = Root(tmp_path / str(count), libc=libc).with_glibc().with_musl()
        root.library("/app/libcommon.so", symbols=[Symbol("f")])
        wanted = [[reference("absent" if number % 2 else "f")] for number in range(count)]
        paths = [
            root.library(f"/app/{number}.so", needs=["libcommon.so"], rpath="$ORIGIN", symbols=symbols)
            for number, symbols in enumerate(wanted)
        ]
        process = root.start()
        calls = calls_made(lambda: [process.open(str(path)) for path in paths])
        assert len(process.objects) == 3 + count // 2
        return calls

    assert work(1500) < 5.5 * work(300)
