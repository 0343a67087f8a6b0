"""Removes one library at a time, really imports each package, and compares that with a whole scan.

This runs the packages' code, with no network and in a throw-away view of the root. That keeps the original
intact, but it is no defence against a hostile package.
"""

import argparse
import json
import sys
import tempfile
from collections import Counter, defaultdict
from concurrent.futures import ProcessPoolExecutor
from dataclasses import asdict
from pathlib import Path

from packaging.utils import canonicalize_name

from benchmarks.knockouts.prepare import prepare
from benchmarks.knockouts.sandbox import isolate
from benchmarks.knockouts.subjects import subjects_in
from benchmarks.knockouts.trials import Settings, Trials
from benchmarks.knockouts.verdicts import WRONG, Row, Verdict


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.knockouts", description=__doc__)
    add = parser.add_argument
    add("environment", type=Path, help="an environment, or a folder that --prepare filled; inside --root")
    add("--root", type=Path, default=Path("/"), help="the system to import and scan in")
    add("--prepare", type=Path, metavar="LIST", help="only install this list, into one venv for each line")
    add("--record", action="store_true", help="only record the real outcomes, and scan nothing")
    add("--only", nargs="+", default=[], metavar="PACKAGE", help="try only these")
    add("--misses", type=Path, metavar="JSON", help="try only what this earlier result got wrong")
    add("--knockouts", type=int, default=3, metavar="N", help="at most so many for each package (default 3)")
    add("--cache", type=Path, default=Path.home() / ".cache/libaudit-knockouts", help="for real outcomes")
    add("--timeout", type=float, default=60, metavar="SECONDS", help="for each import (default 60)")
    add("--jobs", type=int, default=1)
    add("--json", type=Path, help="write every row here, with the real error text")
    options = parser.parse_args()
    options.root, options.environment = options.root.resolve(), options.environment.absolute()
    return options


def wrong_trials(result: Path) -> dict[str, set[str | None]]:
    knockouts = defaultdict(set)
    for row in json.loads(result.read_text())["rows"]:
        if row["verdict"] in WRONG:
            knockouts[row["package"]].add(row["knockout"])
    return knockouts


def print_row(row: Row) -> None:
    without = f" without {Path(row.knockout).name}" if row.knockout else ""
    text = row.real if row.verdict is Verdict.MISSED else row.said
    last = text.strip().rpartition("\n")[2]
    print(f"{row.verdict}: {row.package}: import {', '.join(row.imports)}{without}: {last[:160]}", flush=True)


def print_table(rows: list[Row]) -> None:
    counts = Counter((row.verdict, row.knockout is not None) for row in rows)
    print("\n| Verdict | Intact | Knocked out | All |\n| --- | --: | --: | --: |")
    for verdict in Verdict:
        intact, knocked_out = counts[verdict, False], counts[verdict, True]
        print(f"| {verdict} | {intact} | {knocked_out} | {intact + knocked_out} |")
    totals = Counter(row.verdict for row in rows)
    failures = totals[Verdict.FOUND] + totals[Verdict.GAP] + totals[Verdict.MISSED]
    share = f" ({totals[Verdict.FOUND] / failures:.1%})" if failures else ""
    print(f"\n{totals[Verdict.FOUND]} of {failures} failing imports found{share}", end="")
    print(f" in {len({row.package for row in rows})} packages")
    working = [row for row in rows if row.verdict is Verdict.WORKS and row.knockout is None]
    with_gap = {row.package for row in working if row.said}
    print(f"{len(with_gap)} of {len({row.package for row in working})} working environments have a gap")


def main() -> int:
    options = parse_arguments()
    if options.prepare:
        return int(not prepare(options.prepare, options.environment, options.root))
    isolate()
    subjects = list(subjects_in(options.environment, options.root))
    chosen = set(map(canonicalize_name, options.only))
    absent = chosen - {subject.name for subject in subjects}
    if not subjects or absent:
        sys.exit(f"{options.environment} in {options.root} lacks {' or '.join(sorted(absent)) or 'packages'}")
    misses = wrong_trials(options.misses) if options.misses else {}
    subjects = [
        s for s in subjects if s.name in (chosen or [s.name]) and (s.name in misses or not options.misses)
    ]
    options.cache.mkdir(parents=True, exist_ok=True)
    rows: list[Row] = []
    with tempfile.TemporaryDirectory() as bytecode, ProcessPoolExecutor(options.jobs) as pool:
        settings = Settings(
            options.root,
            options.cache,
            Path(bytecode),
            options.knockouts,
            options.timeout,
            not options.record,
        )
        trials = [Trials(subject, settings) for subject in subjects]
        for found in pool.map(Trials.rows, trials, [misses.get(subject.name) for subject in subjects]):
            rows += found
            for row in found:
                if row.verdict in WRONG:
                    print_row(row)
    if options.json:
        totals = Counter(row.verdict for row in rows)
        options.json.write_text(json.dumps({"totals": totals, "rows": list(map(asdict, rows))}, indent=1))
    if not options.record:
        print_table(rows)
    return int(any(row.verdict in WRONG and row.verdict is not Verdict.GAP for row in rows))


if __name__ == "__main__":
    sys.exit(main())
