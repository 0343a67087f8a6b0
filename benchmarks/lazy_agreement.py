"""Takes names from an environment's lazy packages, and compares what that really loads with the scan.

    python -m benchmarks.lazy_agreement ENV

This imports the environment's packages for real.
"""

import argparse
import json
import subprocess
import tempfile
from collections import Counter
from pathlib import Path

import libaudit

# Prints up to five names that the package makes on demand, each with the native files that it adds.
PROBE = """
import importlib, json, os, random, sys
out = os.dup(1)
os.dup2(2, 1)
def mapped():
    return {line.split(None, 5)[5].strip() for line in open("/proc/self/maps") if "site-packages" in line}
package = importlib.import_module(sys.argv[1])
offered = {*dir(package), *vars(package).get("__all__", ())} - {*vars(package), *dir(type(package))}
names = sorted(name for name in offered if name.isidentifier() and not name.startswith("_"))
before, found = mapped(), 0
for name in random.Random(0).sample(names, min(len(names), 15)):
    if found < 5 and not os.fork():
        try:
            getattr(package, name)
            if added := sorted(path for path in mapped() - before if ".so" in path):
                os.write(out, json.dumps([name, added]).encode() + b"\\n")
                os._exit(0)
        finally:
            os._exit(1)
    found += found < 5 and os.wait()[1] == 0
os._exit(0)
"""


def real_cases(environment):
    for init in sorted(environment.glob("lib/python3*/site-packages/[!_]*/__init__.py")):
        if any(word in init.read_bytes().lower() for word in (b"__getattr__", b"lazy", b"sys.modules")):
            command = [environment / "bin/python", "-c", PROBE, init.parent.name]
            done = subprocess.run(command, capture_output=True, text=True, cwd="/", stdin=subprocess.DEVNULL)
            yield from ((init.parent.name, *json.loads(line)) for line in done.stdout.splitlines())


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("environment", type=Path)
    environment = parser.parse_args().environment.resolve()
    totals, packages = Counter(), set()
    with tempfile.TemporaryDirectory() as folder:
        script = Path(folder, "main.py")
        for package, name, real in real_cases(environment):
            script.write_text(f"from {package} import {name}\n")
            report = libaudit.scan([environment, script])
            found = len(set(real) & set(report.loaded))
            verdict = "followed" if 2 * found >= len(real) else "gap" if report.gaps else "missed"
            errors = sum(finding.severity == "error" for finding in report.findings)
            print(f"{package + '.' + name:60} {found:4} of {len(real):4}  {verdict}", "ERROR" * bool(errors))
            totals.update({"names": 1, verdict: 1, "real files": len(real), "predicted": found})
            totals["false errors"] += errors
            packages.add(package)
    print(f"{len(packages)} packages:", ", ".join(f"{count} {what}" for what, count in totals.items()))


if __name__ == "__main__":
    main()
