"""Runs commands in turn, so that a drift in the machine's speed touches all of them alike."""

import os
import statistics
import subprocess
import sys
import time
from dataclasses import dataclass

LIBAUDIT = [sys.executable, "-m", "libaudit"]
os.environ["LIBAUDIT_NO_CACHE"] = "1"
REPEATING = ["env", "-u", "LIBAUDIT_NO_CACHE", *LIBAUDIT]
"""With the cache, which the first round of `measure` fills."""


@dataclass(frozen=True)
class Cost:
    seconds: float
    megabytes: float


def run_once(command):
    started = time.perf_counter()
    child = subprocess.Popen(list(map(str, command)), stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, child.returncode, usage = os.wait4(child.pid, 0)
    return Cost(time.perf_counter() - started, usage.ru_maxrss / 1024)


def measure(commands, rounds):
    """The median time and the peak memory of each, after one round that warms the page cache."""
    costs = [{name: run_once(command) for name, command in commands.items()} for _ in range(rounds + 1)][1:]
    return {
        name: Cost(statistics.median(c[name].seconds for c in costs), max(c[name].megabytes for c in costs))
        for name in commands
    }


def print_table(costs, reference):
    print(f"\n| Command | Seconds | Against {reference} | Peak MB |\n| --- | --: | --: | --: |")
    for name, cost in costs.items():
        print(
            f"| {name} | {cost.seconds:.2f} | {cost.seconds / costs[reference].seconds:.2f} | "
            f"{cost.megabytes:.0f} |"
        )
