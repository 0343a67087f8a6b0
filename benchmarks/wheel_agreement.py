"""Compares wheel-not-portable with `auditwheel show`, on the wheels of wheels.txt. See docs/systems.md."""

import argparse
import json
import shutil
import subprocess
import sys
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from packaging.utils import parse_wheel_filename

import libaudit
from libaudit.results import fingerprint
from libaudit.wording import numbers_in

RULE = "wheel-not-portable"
LEGACY = {"manylinux1": (2, 5), "manylinux2010": (2, 12), "manylinux2014": (2, 17)}


def wheels(folder: Path, python: str) -> Iterator[tuple[str, Path]]:
    """Each with its kind. A wheel that was built here comes again under a tag that it has not earned."""
    for line in Path(__file__).with_name("wheels.txt").read_text().splitlines():
        if not line or line.startswith("#"):
            continue
        requirement, how = line.split()
        place = folder / f"{requirement}-{how}"
        source = ["wheel", "--no-binary", requirement.partition("=")[0], "--wheel-dir", place]
        index = ["download", "--only-binary", ":all:", "--dest", place]
        index += [] if how == "index" else ["--platform", how]
        if not any(place.glob("*.whl")):
            pip = [python, "-m", "pip", "--quiet", *(source if how == "source" else index)]
            subprocess.run([*pip, "--no-deps", requirement], check=True)
        (wheel,) = place.glob("*.whl")
        yield "unrepaired" if how == "source" else "published", wheel
        if how == "source":
            (place / "renamed").mkdir(exist_ok=True)
            name = wheel.name.replace("-linux_", "-manylinux_2_17_")
            yield "renamed", Path(shutil.copy(wheel, place / "renamed" / name))


def release_of(tag: str) -> tuple[int, ...]:
    """Of the C library. A plain `linux` tag promises nothing, and so comes after all."""
    return (99,) if tag.startswith("linux") else LEGACY.get(tag.partition("_")[0]) or numbers_in(tag)[:2]


def by_auditwheel(python: str, wheel: Path) -> tuple[bool, set[str]] | None:
    """Whether its versions exceed its tag, and what it takes from the system. None if auditwheel crashes."""
    record = wheel.with_suffix(".json")
    if not record.exists():
        show = subprocess.run([python, "-m", "auditwheel", "show", "--json", wheel], stdout=subprocess.PIPE)
        record.write_bytes(show.stdout)
    if not record.read_text():
        return None
    shown = json.loads(record.read_text())
    tags = [tag.platform for tag in parse_wheel_filename(wheel.name)[3]]
    claimed = min(map(release_of, [tag for tag in tags if tag.startswith("many")] or tags))
    # It lists the libraries beyond the oldest policy, which count only if no policy has them all.
    is_unbundled = shown["overall_tag"].startswith("linux")
    reasons = {*shown["external_libs"], *["instruction set"] * shown["unsupported_isa"]} or {"another reason"}
    return release_of(shown["sym_tag"]) > claimed, reasons if is_unbundled else set()


def by_libaudit(wheel: Path) -> tuple[bool, set[str]]:
    key = parse_wheel_filename(wheel.name)[0]
    found = {finding.fingerprint: finding.terms for finding in libaudit.scan(wheel).findings}
    versions, libraries, paths = (
        found.get(fingerprint(RULE, k, key)) for k in ("versions", "libraries", "path")
    )
    return versions is not None, {*(libraries or ()), *(paths or ())}


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.wheel_agreement", description=__doc__)
    parser.add_argument("python", help="a CPython 3.11 with pip and auditwheel")
    parser.add_argument("folder", type=Path, help="where the wheels and auditwheel's answers are kept")
    given = parser.parse_args()
    counts = Counter[tuple[str, str]]()
    for kind, wheel in wheels(given.folder, given.python):
        shown, (our_versions, ours) = by_auditwheel(given.python, wheel), by_libaudit(wheel)
        if shown is None:
            counts[kind, "no answer"] += 1
            continue
        their_versions, theirs = shown
        # auditwheel adds the libraries and the versions that this machine's copies need in turn.
        agree = bool(theirs) == bool(ours) and (theirs or their_versions == our_versions)
        counts[kind, "differ" if not agree else "both object" if ours or our_versions else "both pass"] += 1
        if not agree:
            print(f"{wheel.name}\n  auditwheel: versions {their_versions}, {sorted(theirs)}")
            print(f"  libaudit:   versions {our_versions}, {sorted(ours)}", flush=True)
    for (kind, outcome), count in sorted(counts.items()):
        print(f"{kind:12}{outcome:12}{count:4}")
    return 0


if __name__ == "__main__":
    sys.exit(main())
