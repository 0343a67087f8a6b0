"""Makes the table of the symbol versions that each named system has.

python scripts/system_table.py SITE/auditwheel/policy pep600_compliance/cache

The first folder is in any installed auditwheel. The second is in a clone of mayeut/pep600_compliance,
which reads these versions from each distribution's container image.
"""

import argparse
import json
import re
from collections.abc import Iterator
from pathlib import Path

from libaudit.systems.named import series_of
from libaudit.wording import numbers_in

TABLE = Path(__file__).parents[1] / "src/libaudit/systems/data/systems.tsv"
DISTRIBUTIONS = re.compile(
    r"(debian|ubuntu|almalinux|rockylinux|oraclelinux|rhubi|amazonlinux|fedora|opensuse)-([\d.]+)"
)
HEADER = """\
# Made by scripts/system_table.py from auditwheel's policies and the measurements of pep600_compliance.
# system, processor, the newest symbol version of each series, and the libraries that a policy promises
"""


def newest_of_each_series(versions: dict[str, list[str]]) -> str:
    names = sorted((f"{family}_{name}" for family in versions for name in versions[family]), key=numbers_in)
    return " ".join(sorted({series_of(name): name for name in names}.values()))


def policies(folder: Path) -> Iterator[tuple[str, ...]]:
    for kind in ("manylinux", "musllinux"):
        for policy in json.loads((folder / f"{kind}-policy.json").read_text()):
            glibc = ".".join(policy["name"].split("_")[1:])
            for machine, versions in policy["symbol_versions"].items():
                # Not every release of glibc adds a symbol version.
                versions = versions | {"GLIBC": [*versions["GLIBC"], glibc]} if kind == "manylinux" else {}
                libraries = " ".join(sorted(policy["lib_whitelist"]))
                yield policy["name"], machine, newest_of_each_series(versions), libraries


def distributions(folder: Path) -> Iterator[tuple[str, ...]]:
    for machine in ("x86_64", "aarch64"):
        for path in (folder / machine).glob("*.json"):
            if name := DISTRIBUTIONS.fullmatch(path.stem):
                facts = json.loads(path.read_text())
                versions = facts["symbols"] | {"GLIBC": [*facts["symbols"]["GLIBC"], facts["glibc_version"]]}
                yield (
                    f"{name[1].replace('rhubi', 'rhel')}:{name[2]}",
                    machine,
                    newest_of_each_series(versions),
                )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("policies", type=Path)
    parser.add_argument("measurements", type=Path)
    given = parser.parse_args()
    rows = [*policies(given.policies), *distributions(given.measurements)]
    rows.sort(key=lambda row: (re.sub(r"[\d._]", "", row[0]), numbers_in(row[0]), row[1]))
    TABLE.write_text(HEADER + "".join("\t".join(row) + "\n" for row in rows))


if __name__ == "__main__":
    main()
