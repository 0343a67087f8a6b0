"""How a scan grows with ten times the packages, the search folders, or the functions of a binding."""

import json
import subprocess
import tempfile
from collections import Counter
from pathlib import Path

from benchmarks.timing import LIBAUDIT, measure
from tests.support.building import Venv, compile_library
from tests.support.runtimes import libgomp

RUNTIME = "libgomp-00000000.so.1"


def packages(folder, count):
    """Each has its own libgomp. One in ten ships an old libshared, which lacks what the others call."""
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
    return [venv.path]


def search_folders(folder, count):
    """As Spack and Nix install: each package's library has a prefix of its own on LD_LIBRARY_PATH."""
    venv, name = Venv(folder / f"spack{count}"), "lib00000.so.1"
    library = compile_library(folder / "prefixes" / name, "provider.c")
    module = Venv(folder / f"pattern{count}").package("pattern").extension("caller.c", links=[library])
    prefixes = [folder / f"opt{count}/p{number}/lib" for number in range(count)]
    for number, prefix in enumerate(prefixes):
        own_name = f"lib{number:05}.so.1"
        prefix.mkdir(parents=True)
        (prefix / own_name).write_bytes(library.read_bytes().replace(name.encode(), own_name.encode()))
        venv.package(f"p{number}").file(
            module.name, module.read_bytes().replace(name.encode(), own_name.encode())
        )
    return [venv.path, "--env", "LD_LIBRARY_PATH=" + ":".join(map(str, prefixes))]


def bindings(folder, count):
    """A generated ctypes module."""
    venv = Venv(folder / f"bindings{count}")
    functions = "".join(f"def f{n}(x):\n    return _library().f{n}(x)\n" for n in range(count))
    venv.package("bound", f"import ctypes\ndef _library():\n    return ctypes.CDLL('libm.so.6')\n{functions}")
    return [venv.path]


def rules_in(command):
    report = json.loads(subprocess.run([*command, "--format", "json"], capture_output=True).stdout)
    counts = Counter(f"{finding['severity']} {finding['rule']}" for finding in report["findings"])
    return ", ".join(f"{count} {rule}" for rule, count in counts.items()) or "none"


def file_calls(command, log):
    options = ["-f", "-c", "--seccomp-bpf", "-e", "trace=%file,getdents64", "-o", log]
    subprocess.run(["strace", *options, *command], stdout=subprocess.DEVNULL)
    return int(log.read_text().splitlines()[-1].split()[3])


def print_scale(rounds):
    """Needs strace."""
    print("\n| Generated | Seconds | Times | File-system calls | Times | Peak MB | Findings |")
    print("| --- |" + " --: |" * 5 + " --- |")
    for build, few in ((packages, 150), (search_folders, 50), (bindings, 1000)):
        with tempfile.TemporaryDirectory() as folder:
            scans = {n: [*LIBAUDIT, "scan", *build(Path(folder), n)] for n in (few, 10 * few)}
            calls = {n: file_calls(command, Path(folder, "calls")) for n, command in scans.items()}
            findings = {n: rules_in(command) for n, command in scans.items()}
            costs = measure(scans, rounds)
        for n, cost in costs.items():
            print(
                f"| {n:,} {build.__name__.replace('_', ' ')} | {cost.seconds:.2f} | "
                f"{cost.seconds / costs[few].seconds:.1f} | {calls[n]:,} | {calls[n] / calls[few]:.1f} | "
                f"{cost.megabytes:.0f} | {findings[n]} |"
            )
