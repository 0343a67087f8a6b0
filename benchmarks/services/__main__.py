"""Scans each service once, runs the report's last line, and starts the service. See docs/systems.md."""

import argparse
import json
import os
import subprocess
import sys
from pathlib import Path

from benchmarks.services.image import ENVIRONMENT, SERVICE, Image, image_of

HERE = Path(__file__).parent
INSIDE = "LIBAUDIT_SERVICES_ISOLATED"


def rows_of(name: str) -> list[list[str]]:
    lines = (HERE / name).read_text().splitlines()
    return [line.split() for line in lines if line and not line.startswith("#")]


def printed_line(image: Image) -> str | None:
    scan = [sys.executable, "-m", "libaudit", "scan", "--root", image.view.root, ENVIRONMENT, SERVICE]
    done = subprocess.run(scan, capture_output=True, text=True)
    if done.returncode == 2:
        sys.exit(done.stderr)
    last = done.stdout.splitlines()[-1]
    return last if last.startswith("apt-get") else None


def trial(image: Image, packages: list[str]) -> dict[str, object]:
    module_of = dict(rows_of("modules.txt"))
    modules = [module_of[package] for package in packages]
    image.add_service(packages, HERE / "constraints.txt", modules)
    line = printed_line(image)
    installed = image.run_line(line or "true")
    error = installed.stderr if installed.returncode else image.why_it_does_not_start()
    return {
        "packages": len(packages),
        "line": line,
        "error": error,
        "failing": image.failing_imports(modules) if error else {},
    }


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.services", description=__doc__)
    parser.add_argument("--root", type=Path, required=True, help="a bare Debian root with python3")
    parser.add_argument("--cache", type=Path, default=Path.home() / ".cache/libaudit-services")
    parser.add_argument("--only", nargs="+", metavar="SET", help="the names of the sets to try")
    parser.add_argument("--json", type=Path, help="write each line and each error here")
    given = parser.parse_args()
    if INSIDE not in os.environ:  # so that its mounts end when it does
        os.execvpe("unshare", ["unshare", "--mount", *sys.orig_argv], os.environ | {INSIDE: "1"})
    results = {}
    for name, *packages in rows_of("sets.txt"):
        if not given.only or name in given.only:
            with image_of(given.root.resolve(), given.cache) as image:
                results[name] = result = trial(image, packages)
            outcome = f"still fails: {' '.join(result['failing'])}" if result["error"] else "starts"
            print(f"set {name}, of {len(packages)} packages: {outcome}", flush=True)
            if given.json:
                given.json.write_text(json.dumps(results, indent=2))
    started = sum(not result["error"] for result in results.values())
    print(f"{started} of {len(results)} services start")
    return started < len(results)


if __name__ == "__main__":
    sys.exit(main())
