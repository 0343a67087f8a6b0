"""Runs commands in turn, so that a drift in the machine's speed touches all of them alike."""

import os
import re
import select
import shlex
import statistics
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

LIBAUDIT = [sys.executable, "-m", "libaudit"]
os.environ["LIBAUDIT_NO_CACHE"] = "1"
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # a real import is timed with its bytecode cached
REPEATING = ["env", "-u", "LIBAUDIT_NO_CACHE", *LIBAUDIT]
"""With the cache, which the first round of `measure` fills."""


@dataclass(frozen=True)
class Cost:
    seconds: float
    megabytes: float


def run_once(command):
    """Its memory is the sum of the peaks of the processes that live at one time."""
    started, peak = time.perf_counter(), 0
    child = subprocess.Popen(list(map(str, command)), stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    ending = os.pidfd_open(child.pid)
    while not select.select([ending], [], [], 0.05)[0]:
        peak = max(peak, _kilobytes_under(child.pid))
    _, status, usage = os.wait4(child.pid, 0)
    os.close(ending)
    child.returncode = os.waitstatus_to_exitcode(status)
    # One that gives up would look quick. Status 1 is for findings, and the peers have their own.
    if "libaudit" in command and child.returncode not in (0, 1):
        sys.exit(f"{shlex.join(map(str, command[:9]))} ended with status {child.returncode}")
    return Cost(time.perf_counter() - started, max(peak, usage.ru_maxrss) / 1024)


def _kilobytes_under(pid):
    try:
        peak = re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())
        children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
    except OSError:
        return 0
    return int(peak[1] if peak else 0) + sum(map(_kilobytes_under, children))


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
