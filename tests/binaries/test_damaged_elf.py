"""Mutated ELF files and fat binaries. FUZZ_ROUNDS=100000 makes it a long run."""

import os
import random

from libaudit.binaries.elf.reach import reaches_text
from libaudit.binaries.fatbin import gpu_code
from libaudit.binaries.records import Binary
from libaudit.binaries.store import BinaryStore
from libaudit.files.system import FileSystem
from libaudit.runtimes import numpy_abi
from libaudit.runtimes.describe import runtime_name
from tests.support.building import alarms, compile_library

ROUNDS = int(os.environ.get("FUZZ_ROUNDS", "600"))
SMALL = ["-Wl,-z,noseparate-code,-z,norelro", "-s"]


def mutated(data, chance):
    changed = bytearray(data[: chance.randrange(len(data))] if chance.random() < 0.05 else data)
    for _ in range(chance.choice([1, 1, 2, 4, 16])):
        place = chance.randrange(len(data)) & ~chance.choice([0, 3, 7])
        patch = chance.choice(
            [b"\0" * 8, b"\xff" * 8, b"\xff\xff\xff\x7f", chance.randbytes(1), chance.randbytes(2)]
        )
        changed[place : place + len(patch)] = patch
    return bytes(changed)


def test_no_mutation_escapes_as_an_exception(tmp_path):
    recipes = [
        (["cxx_growing.cpp"], []),
        (["mpi_stand_in.c", "thread_local.c"], ['RELEASE="4.1"', "SIZE=8", 'MODEL="initial-exec"']),
        (["cuda_fatbin.c", "caller.c"], ["KIND=2", "ARCHITECTURE=80"]),
    ]
    seeds = [
        compile_library(tmp_path / "seed.so", *s, defines=d, flags=SMALL).read_bytes() for s, d in recipes
    ]
    chance, path = random.Random(1), tmp_path / "libdamaged.so"
    outcomes = set()
    for _ in range(ROUNDS):
        path.write_bytes(mutated(chance.choice(seeds), chance))
        store = BinaryStore(FileSystem())
        binary = store.examine(str(path))
        outcomes.add(isinstance(binary, Binary))
        if isinstance(binary, Binary):
            runtime_name(binary), numpy_abi.build_of(binary), gpu_code(binary, 86)
            assert binary.symbols.complete or binary.path in store.unreadable()
    assert outcomes == {True, False}


def test_nor_from_following_the_calls_of_its_code(tmp_path):
    defines = ["MODULE=app", 'CORE="numpy.core"', "STARTS_WITH=insist"]
    path = compile_library(tmp_path / "app.so", "extension.c", "numpy_user.c", defines=defines, flags=SMALL)
    seed, chance, answers = path.read_bytes(), random.Random(3), set()
    for _ in range(ROUNDS):
        path.write_bytes(mutated(seed, chance))
        if isinstance(binary := BinaryStore(FileSystem()).examine(str(path)), Binary):
            answers.add(reaches_text(binary, "PyInit_app", "_ARRAY_API"))
    assert answers == {True, False, None}


def test_damaged_files_never_hide_a_finding_elsewhere(contended):
    package = contended.package("damaged", "")
    seed = package.extension("cxx_growing.cpp", flags=SMALL).read_bytes()
    chance = random.Random(2)
    for number in range(ROUNDS // 10):
        package.file(f"libdamaged{number}.so", mutated(seed, chance))
    package.file("libcut.so", seed[:1000])
    report = contended.scan()
    assert "error load-missing-symbol" in alarms(report)
    assert any(item.path.endswith("libcut.so") and "cut short" in item.reason for item in report.unreadable)
