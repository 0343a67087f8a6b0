"""Makes the table of which Debian package holds which library, from that release's Contents index.

debootstrap --variant=minbase bookworm ROOT
python scripts/debian_table.py ROOT

Where a mirror does not serve that index, `--like 12` makes do with the release's list of packages.
"""

import argparse
import gzip
import json
import re
import subprocess
import tempfile
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path

from libaudit.systems import debian

DATA = Path(__file__).parents[1] / "src/libaudit/systems/data"
# Only the folders that the loader searches by itself.
CONTENTS_ROW = re.compile(r"(?:usr/)?lib/(?:x86_64-linux-gnu/)?([\w.+-]+\.so(?:\.[\w.+-]+)?)\s+(\S+)")
NUMBERED_PACKAGE = re.compile(r"(lib.*?[a-z+-])(\d[\d.]*)")
APT_SETTINGS = """
Acquire::IndexTargets::deb::Contents {{
  MetaKey "$(COMPONENT)/Contents-$(NATIVE_ARCHITECTURE)"; flatMetaKey ""; KeepCompressed "true";
  ShortDescription "Contents"; Description "Contents";
}};
Acquire::Languages "none";
APT::Sandbox::User "root";
Dir::State::Lists "{folder}/lists";
Dir::State::status "/dev/null";
Dir::Cache "{folder}";
"""


class Apt:
    """The root's own apt, with lists of its own, and as if nothing were installed."""

    def __init__(self, root: Path, scratch: Path, with_contents: bool) -> None:
        self._root, self._scratch = root, scratch
        self._settings = self._inside(scratch / "apt.conf")
        (scratch / "lists/partial").mkdir(parents=True)
        (scratch / "apt.conf").write_text(APT_SETTINGS.format(folder=self._inside(scratch)))
        self._run(
            "apt-get", "update", f"-oAcquire::IndexTargets::deb::Contents::DefaultEnabled={with_contents}"
        )

    def _inside(self, path: Path) -> str:
        return f"/{path.relative_to(self._root)}"

    def _run(self, program: str, *arguments: str) -> str:
        command = ["chroot", str(self._root), program, "-c", self._settings, *arguments]
        return subprocess.run(command, check=True, stdout=subprocess.PIPE, errors="replace").stdout

    def index(self, pattern: str) -> str:
        (path,) = self._scratch.glob(f"lists/{pattern}")
        return self._run("/usr/lib/apt/apt-helper", "cat-file", self._inside(path))

    def would_install(self, *packages: str) -> set[str]:
        plan = self._run("apt-get", "install", "--simulate", "--no-install-recommends", *packages)
        return set(re.findall(r"(?m)^Inst (\S+)", plan))


def records(index: str) -> Iterator[dict[str, str]]:
    for paragraph in filter(str.strip, index.split("\n\n")):
        yield dict(re.findall(r"(?m)^([\w-]+): (.*)", paragraph))


def holders(contents: str, packages: dict[str, dict[str, str]]) -> dict[str, set[str]]:
    found = defaultdict(set)
    for row in map(CONTENTS_ROW.fullmatch, (line for line in contents.splitlines() if ".so" in line)):
        if row:
            found[row[1]].update(place.rpartition("/")[2] for place in row[2].split(","))
    # BLAS and its like are links that update-alternatives makes, and their packages say so.
    for name, record in packages.items():
        for provided in re.findall(r"\blib[\w+-]+\.so[\d.]*", record.get("Provides", "")):
            found[provided].add(name)
    return {library: names & packages.keys() for library, names in found.items() if names & packages.keys()}


def carried_over(release: int, packages: dict[str, dict[str, str]]) -> dict[str, set[str]]:
    """Debian's policy renames a package when its soname changes, and has the name hold the number."""
    successors = {name.removesuffix("t64"): name for name in packages}
    numbered = defaultdict(dict)
    for name in successors:
        if parts := NUMBERED_PACKAGE.fullmatch(name):
            numbered[parts[1]][parts[2]] = successors[name]
    found = defaultdict(set)
    for library, package in debian.table(release).packages.items():
        stem, _, number = library.partition(".so.")
        if package in successors:
            found[library].add(successors[package])
        elif parts := NUMBERED_PACKAGE.fullmatch(package):
            for later, name in numbered[parts[1]].items():
                if number in (parts[2], later):  # libavcodec59 to libavcodec61, libopenmpi3 to libopenmpi40
                    found[f"{stem}.so.{later}"].add(name)
                elif number and parts[1].endswith(f"{number}-"):  # libomp5-14 to libomp5-19
                    found[library].add(name)
    return found


def is_behind_a_link(library: str, found: dict[str, set[str]]) -> bool:
    """Nothing asks for libz.so.1.2.13 where there is a libz.so.1."""
    release = re.fullmatch(r"(.+\.so\.\d+)\.\d+\.\d[\w.]*", library)
    return bool(release and found.get(release[1]) == found[library])


def table_of(apt: Apt, like: int | None) -> dict[str, object]:
    packages = {record["Package"]: record for record in records(apt.index("*_main_binary-*_Packages*"))}
    found = carried_over(like, packages) if like else holders(apt.index("*_main_Contents-amd64*"), packages)
    users = Counter(
        choices.split()[0]
        for record in packages.values()
        for choices in filter(str.strip, record.get("Depends", "").split(","))
    )

    def preference(name: str) -> tuple[object, ...]:
        """The one that Debian's own packages ask for first, and then the smallest."""
        return name.endswith("-dev"), -users[name], int(packages[name].get("Installed-Size", 0)), name

    required = [name for name, record in packages.items() if record.get("Priority") == "required"]
    # Without usr-is-merged apt would choose usrmerge, and so all of Perl.
    base = apt.would_install(*required, "apt", "python3", *({"usr-is-merged"} & packages.keys()))
    libraries = sorted(library for library in found if not is_behind_a_link(library, found))
    return {
        "is_complete": like is None,
        "base": [library for library in libraries if found[library] & base],
        "packages": {library: min(found[library], key=preference) for library in libraries},
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("root", type=Path, help="an x86-64 Debian root, as debootstrap makes it")
    parser.add_argument("--like", type=int, help="carry over the table of this earlier release")
    given = parser.parse_args()
    root = given.root.resolve()
    release = (root / "etc/debian_version").read_text().partition(".")[0].strip()
    with tempfile.TemporaryDirectory(dir=root / "tmp") as scratch:
        table = table_of(Apt(root, Path(scratch), given.like is None), given.like)
    path = DATA / f"debian-{release}.json.gz"
    path.write_bytes(gzip.compress(json.dumps(table, indent=0).encode(), mtime=0))
    print(f"wrote {path.name}: {path.stat().st_size:,} bytes")


if __name__ == "__main__":
    main()
