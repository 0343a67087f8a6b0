"""Environments of many packages, each with its own libgomp and its own copy of one contended soname."""

import tempfile
from collections import Counter
from pathlib import Path

import libaudit
from benchmarks.timing import LIBAUDIT, measure, print_table
from tests.support.building import Venv, compile_library
from tests.support.runtimes import libgomp

RUNTIME = "libgomp-00000000.so.1"


def build(folder, count):
    """One package in ten ships the old libshared, which lacks a function that the others call."""
    venv = Venv(folder / f"env{count}")
    template = Venv(folder / f"template{count}").package("template")
    runtime = template.copy(libgomp(), RUNTIME)
    builds = []
    for defines, calls in (([], "answer"), (["NEWER"], "newer_answer")):
        shared = compile_library(folder / calls / "libshared.so.1", "provider.c", defines=defines)
        options = {"links": [runtime, shared], "flags": ["-fopenmp", "-Wl,--as-needed"]}
        module = template.extension(
            "openmp_sum.c", "caller.c", defines=["DEFINES=ask", f"CALLS={calls}"], **options
        )
        builds.append({path.name: path.read_bytes() for path in (module, shared, runtime)})
    for number in range(count):
        package, own_name = venv.package(f"p{number}"), f"libgomp-{number:08x}.so.1"
        for name, data in builds[number % 10 != 0].items():
            package.file(name.replace(RUNTIME, own_name), data.replace(RUNTIME.encode(), own_name.encode()))
    return venv.path


def print_scale(rounds):
    with tempfile.TemporaryDirectory() as folder:
        environments = {f"{count:,} packages": build(Path(folder), count) for count in (150, 1500)}
        print_table(
            measure({n: [*LIBAUDIT, "scan", path] for n, path in environments.items()}, rounds),
            "150 packages",
        )
        for name, path in environments.items():
            counts = Counter(f"{f.severity} {f.rule}" for f in libaudit.scan(path).findings)
            print(f"{name}:", ", ".join(f"{count} {kind}" for kind, count in counts.items()))
