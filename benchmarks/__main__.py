"""Times libaudit beside its peers, on the same files in the same run, and prints Markdown tables."""

import argparse
import os
import re
import subprocess
import sys
from pathlib import Path

from benchmarks.peers import elf_files, peer_commands, print_verdicts
from benchmarks.scale import print_scale
from benchmarks.timing import LIBAUDIT, REPEATING, measure, print_table

COUNT_READS = """
import sys, libaudit
libaudit.scan(sys.argv[1])
print(open("/proc/self/io").read())
"""


def print_speed(environment, library, rounds):
    files = elf_files(environment)
    print(f"{len(files)} ELF files, {sum(file.stat().st_size for file in files) / 2**30:.1f} GiB")
    commands = {
        "first `scan`": [*LIBAUDIT, "scan", environment],
        "first `scan`, on one core": [
            "taskset",
            "-c",
            min(os.sched_getaffinity(0)),
            *LIBAUDIT,
            "scan",
            environment,
        ],
        "repeated `scan`": [*REPEATING, "scan", environment],
        f"repeated `explain {library}`": [*REPEATING, "explain", library, environment],
    }
    peers = {name: [*command, *files] for name, command in peer_commands().items()}
    print_table(measure(commands | peers, rounds), "`ldd -r`")
    # Apart, since it spoils the cache for the others.
    touching = ["sh", "-c", 'touch "$0" && exec "$@"', files[0], *REPEATING, "scan", environment]
    changed = {"`scan` after one library has changed": touching, "`ldd -r`": peers["`ldd -r`"]}
    print_table(measure(changed, rounds), "`ldd -r`")


def print_import_speed(environment, modules, rounds):
    importing = [Path(environment, "bin/python"), "-c", f"import {modules}"]
    subprocess.run(importing, check=True)
    commands = {
        "importing them": importing,
        "first `--import`": [*LIBAUDIT, "scan", environment, "--import", modules],
        "repeated `--import`": [*REPEATING, "scan", environment, "--import", modules],
    }
    print_table(measure(commands, rounds), "importing them")


def print_lock_speed(lock, environment, rounds):
    """The first round of `measure` also fills the download cache."""
    commands = {
        "`libaudit scan ENV`": [*LIBAUDIT, "scan", environment],
        "`libaudit scan LOCK`": [*LIBAUDIT, "scan", lock],
    }
    print_table(measure(commands, rounds), "`libaudit scan ENV`")


def print_start_up(rounds):
    commands = {
        "importing typer and rich": [sys.executable, "-c", "import typer, rich.console"],
        "`libaudit --version`": [*LIBAUDIT, "--version"],
        "`libaudit --help`": [*LIBAUDIT, "--help"],
    }
    print_table(measure(commands, rounds * 4), "importing typer and rich")


def print_bytes_read(environment):
    """Every byte that the process reads counts, Python's own modules included. Nothing is mapped."""
    total = sum(path.lstat().st_size for path in Path(environment).rglob("*"))
    counters = subprocess.check_output([sys.executable, "-c", COUNT_READS, environment], text=True)
    read = int(re.search(r"rchar: (\d+)", counters)[1])
    print(f"\nA scan reads {read / 2**20:.0f} MiB of {total / 2**30:.1f} GiB: {read / total:.1%}")


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument(
        "--speed", metavar="ENV", help="time scan, explain, start-up and the peers; touches one file of ENV"
    )
    parser.add_argument(
        "--lock", nargs=2, metavar=("LOCK", "ENV"), help="time a lock against its installed form"
    )
    parser.add_argument("--imports", nargs=2, metavar=("ENV", "A,B"), help="time --import against importing")
    parser.add_argument("--library", default="libtorch_cpu.so", help="what to explain")
    parser.add_argument(
        "--scale", action="store_true", help="time ten times the packages, folders and bindings"
    )
    parser.add_argument(
        "--reads", metavar="ENV", help="count the bytes that a scan of this environment reads"
    )
    parser.add_argument(
        "--cases", nargs="+", metavar="TOML", help="real cases to build, and to judge with each tool"
    )
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    if options.speed:
        print_speed(options.speed, options.library, options.rounds)
        print_start_up(options.rounds)
    if options.imports:
        print_import_speed(*options.imports, options.rounds)
    if options.lock:
        print_lock_speed(*options.lock, options.rounds)
    if options.scale:
        print_scale(options.rounds)
    if options.reads:
        print_bytes_read(options.reads)
    if options.cases:
        print_verdicts(options.cases)


main()
