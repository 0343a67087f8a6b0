"""Breaks one extension at a time, and compares the real imports of the packages that use it with the scan.

This runs the packages' code, with no network. It needs patchelf. A broken copy is mounted over the extension
where only this program sees it, so the environment never changes.
"""

import argparse
import ctypes
import gc
import json
import os
import random
import shutil
import subprocess
import sys
import tempfile
from collections import Counter, defaultdict
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from functools import cache, partial
from itertools import chain, islice, zip_longest
from pathlib import Path

import libaudit
from benchmarks.knockouts.sandbox import PROBE, isolate, outcome_of
from benchmarks.knockouts.subjects import GLIBC, MODULE_FILE, NOT_FOR_USERS
from benchmarks.knockouts.verdicts import WRONG, Verdict, errors_in

ABSENT = "libknocked-out.so.1"
SECONDS = 120
CLONE_NEWNS = 0x20000


def modules_in(environment):
    """Each top-level package, and one of its subpackages."""
    for init in sorted(environment.glob("lib/python3*/site-packages/*/__init__.py")):
        name = init.parent.name
        if name.isidentifier() and not NOT_FOR_USERS.fullmatch(name):
            inner = sorted(path.parent.name for path in init.parent.glob("*/__init__.py"))
            inner = [f"{name}.{n}" for n in inner if n.isidentifier() and not NOT_FOR_USERS.fullmatch(n)]
            yield from (name, *random.Random(name).sample(inner, min(len(inner), 1)))


def really_import(environment, module):
    with tempfile.TemporaryDirectory() as home:
        variables = {"PATH": f"{environment}/bin:/usr/bin:/bin", "HOME": home, "LANG": "C.UTF-8"}
        return outcome_of([environment / "bin/python", "-B", "-c", PROBE, module], variables, SECONDS, home)


def extensions_of(environment, module):
    return [
        path for path in really_import(environment, module).mapped if MODULE_FILE.fullmatch(Path(path).name)
    ]


def mispredicted(environment, module, mapped):
    """The extensions that the import maps but the scan does not predict, and the reverse."""
    gc.collect()
    predicted = map(os.path.realpath, libaudit.scan(environment, imports=[module]).loaded)
    return sorted({path for path in predicted if MODULE_FILE.fullmatch(Path(path).name)} ^ set(mapped))


@cache
def needs_a_library(path):
    needs = subprocess.run(["patchelf", "--print-needed", path], capture_output=True, text=True, check=True)
    return not all(map(GLIBC.fullmatch, needs.stdout.split()))


def draw(mapped, count, seed):
    """Extensions, each with a module that maps it. All pairs of packages take turns."""
    by_pair = defaultdict(list)
    for module, paths in sorted(mapped.items()):
        for path in paths:
            _, is_installed, inner = path.partition("site-packages/")
            if is_installed or needs_a_library(path):
                by_pair[module.partition(".")[0], inner.partition("/")[0]].append((path, module))
    chance = random.Random(seed)
    for trials in by_pair.values():
        chance.shuffle(trials)
    rounds = zip_longest(*chance.sample(list(by_pair.values()), len(by_pair)))
    return list(islice(filter(None, chain.from_iterable(rounds)), count))


@contextmanager
def broken(path):
    with tempfile.TemporaryDirectory() as folder:
        copy = shutil.copy(path, folder)
        subprocess.run(["patchelf", "--add-needed", ABSENT, copy], check=True)
        subprocess.run(["mount", "--bind", copy, path], check=True)
        try:
            yield
        finally:
            subprocess.run(["umount", "--lazy", path], check=True)


def judge(environment, is_whole, trial):
    path, module = trial
    gc.collect()
    with broken(path):
        report = libaudit.scan(environment, imports=[] if is_whole else [module])
        errors = errors_in(report)
        if any(really_import(environment, " ".join(e.imports)).works for e in errors if e.imports):
            return Verdict.FALSE_ERROR
        if any(ABSENT in error.message for error in errors):
            return Verdict.FOUND
        if really_import(environment, module).works:
            return Verdict.WORKS
    return Verdict.GAP if report.gaps else Verdict.MISSED


def own_mounts():
    """So that one worker's broken file is not another's. `os.unshare` needs Python 3.12."""
    if ctypes.CDLL(None, use_errno=True).unshare(CLONE_NEWNS):
        raise OSError(ctypes.get_errno(), "no mounts of its own")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("environment", type=Path)
    parser.add_argument("--trials", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--whole", action="store_true", help="scan the whole environment each time")
    parser.add_argument("--aimed", action="store_true", help="break only what a scan mispredicts")
    parser.add_argument("--mapped", type=Path, help="keeps what the intact imports map, for a second run")
    options = parser.parse_args()
    isolate()
    environment, totals = options.environment.resolve(), Counter()
    with ProcessPoolExecutor(initializer=own_mounts) as pool:
        if options.mapped and options.mapped.exists():
            mapped = json.loads(options.mapped.read_text())
        else:
            modules = list(modules_in(environment))
            mapped = dict(zip(modules, pool.map(partial(extensions_of, environment), modules), strict=True))
        if options.mapped:
            options.mapped.write_text(json.dumps(mapped))
        if options.whole:  # it promises no more than the top-level modules
            mapped = {module: paths for module, paths in mapped.items() if "." not in module}
        if options.aimed:
            mapped = {module: paths for module, paths in mapped.items() if paths}
            differences = pool.map(partial(mispredicted, environment), mapped, mapped.values())
            mapped = dict(zip(mapped, differences, strict=True))
        trials = draw(mapped, options.trials, options.seed)
        for (path, module), verdict in zip(
            trials, pool.map(partial(judge, environment, options.whole), trials), strict=True
        ):
            totals[verdict] += 1
            if verdict in WRONG:
                print(f"{verdict}: import {module} with a broken {path}", flush=True)
    print(", ".join(f"{count} {verdict}" for verdict, count in totals.most_common()))
    return int(bool(totals[Verdict.MISSED] or totals[Verdict.FALSE_ERROR]))


if __name__ == "__main__":
    sys.exit(main())
