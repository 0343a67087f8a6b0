"""The long run: python -m tests.differential glibc --count 2000"""

import argparse
import shutil
import sys
import tempfile
from collections import Counter

from tests.differential.comparison import Disagreement
from tests.differential.in_host import Aarch64Oracle, MuslOracle
from tests.differential.in_python import PythonOracle

ORACLES = {"glibc": PythonOracle, "musl": MuslOracle, "aarch64": Aarch64Oracle}


def main():
    parser = argparse.ArgumentParser(
        description="Compares libaudit with a real loader on random environments."
    )
    parser.add_argument("loader", choices=ORACLES)
    parser.add_argument("--count", type=int, default=2000)
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    arguments = parser.parse_args()
    scratch = tempfile.mkdtemp(prefix="differential-")
    oracle, counts, failed = ORACLES[arguments.loader](scratch), Counter(), 0
    for seed in range(arguments.first, arguments.first + arguments.count):
        try:
            counts += oracle.check(seed)
        except Disagreement as disagreement:
            failed += 1
            print(f"seed {seed}: {disagreement}".replace(f"{scratch}/{seed}/", ""), flush=True)
    for name, count in sorted(counts.items()):
        print(f"{count:8,}  {name}")
    print(f"{arguments.count - failed:,} of {arguments.count:,} environments agree")
    if failed:
        sys.exit(f"the others are in {scratch}")
    shutil.rmtree(scratch)


main()
