"""Packages for another processor, built with clang and lld."""

import pytest

import libaudit
from libaudit.loader.records import Fault
from tests.support.building import Package, alarms
from tests.support.elf_roots import AARCH64, Root, ld_cache
from tests.support.elf_writer import SharedObject
from tests.support.tools import tool


@pytest.fixture
def package(tmp_path):
    (tmp_path / "site").mkdir()
    package = Package(tmp_path / "site", "arm", "1.0", (), "arm")
    package.file("__init__.py", "from ._core import call\n")
    return package


@pytest.fixture
def cross():
    tool("ld.lld")
    return {"compiler": "clang", "flags": ["--target=aarch64-linux-gnu", "-fuse-ld=lld", "-nostdlib"]}


def test_a_consistent_set_is_healthy_and_a_library_of_this_machine_spoils_it(package, cross):
    library = package.library("liba.so.1", **cross)
    package.extension("caller.c", links=[library], **cross)
    package.extension("caller.c", name="_more", links=[library], **cross)
    report = libaudit.scan(package.folder.parent)
    assert (report.target.platform, alarms(report)) == ("linux-aarch64", [])
    package.library("liba.so.1", flags=["-nostdlib"])
    assert alarms(libaudit.scan(package.folder.parent)) == ["error load-wrong-platform"]


def test_symbols_are_checked_against_a_root_of_that_machine(package, cross, tmp_path):
    root = Root(tmp_path / "root", "aarch64").with_glibc()
    library = package.library("liba.so.1", **cross)
    package.extension("caller.c", links=[library], defines=["CALLS=newer_answer"], **cross)
    assert alarms(libaudit.scan(package.folder.parent, root=root.path)) == ["error load-missing-symbol"]
    package.library("liba.so.1", defines=["NEWER"], **cross)
    assert alarms(libaudit.scan(package.folder.parent, root=root.path)) == []


def test_the_cache_gives_the_entry_of_that_machine(tmp_path):
    root = Root(tmp_path, "aarch64").with_glibc()
    SharedObject().write(root.at("/x86/liba.so"))
    root.library("/arm/liba.so")
    entries = ("liba.so", "/x86/liba.so"), ("liba.so", "/arm/liba.so", AARCH64)
    root.at("/etc/ld.so.cache").write_bytes(ld_cache(*entries))
    assert root.finds("liba.so") == ("/arm/liba.so", "ld.so.cache")


@pytest.mark.parametrize(("release", "faults"), [("2.31", [Fault.STATIC_TLS]), ("2.32", [])])
def test_descriptors_could_starve_a_later_block_before_2_32(tmp_path, release, faults):  # G55
    root = Root(tmp_path, "aarch64").with_glibc(release)
    greedy = root.library("/app/greedy.so", tls=(1600, 8), own_tls="descriptor")
    gomp = root.library("/app/gomp.so", tls=(200, 8), own_tls="initial-exec")
    process = root.start()
    assert not process.open(str(greedy)).problems
    assert [problem.fault for problem in process.open(str(gomp)).problems] == faults
