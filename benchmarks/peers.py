"""The tools that libaudit is compared with, and how many real cases each judges rightly."""

import importlib.util
import os
import re
import shutil
import subprocess
import sys
import tempfile
import tomllib
from pathlib import Path

from benchmarks.fixes.environments import Environment
from benchmarks.timing import LIBAUDIT

AUDITWHEEL = """
import sys
from pathlib import Path
from auditwheel.lddtree import ldd
for path in sys.argv[1:]:
    for name, library in ldd(Path(path)).libraries.items():
        if library.realpath is None:
            print(name, "not found")
"""
# Python's own symbols are left out, since every extension leaves them to the interpreter.
TROUBLE = re.compile(r"not found|(?<!interpreter )=> None|undefined symbol: (?!_?Py)")


def elf_files(folder):
    named = (path for path in Path(folder).rglob("*.so*") if path.is_file() and not path.is_symlink())
    return sorted(
        path
        for path in named
        if re.search(r"\.so(\.\d.*)?$", path.name) and path.open("rb").read(4) == b"\x7fELF"
    )


def peer_commands():
    """Each takes files as its last arguments."""
    commands = {"`ldd -r`": ["ldd", "-r"], "libtree": ["libtree", "-vv"], "lddtree": ["lddtree"]}
    if shutil.which("lddtree") and os.path.exists("/usr/bin/python3"):  # Debian's needs Debian's pyelftools
        commands["lddtree"] = ["/usr/bin/python3", shutil.which("lddtree")]
    found = {name: command for name, command in commands.items() if shutil.which(command[0])}
    if importlib.util.find_spec("auditwheel"):
        found["auditwheel's resolver"] = [sys.executable, "-c", AUDITWHEEL]
    return found


def print_verdicts(case_files):
    """A tool is right when it reports trouble for a case that really fails, and none for one that works."""
    tables = [tomllib.loads(Path(file).read_text()) for file in case_files]
    recipes = {name: recipe for table in tables for name, recipe in table.get("environment", {}).items()}
    cases = [
        case for table in tables for case in table["case"].values() if "python" in case or "shell" in case
    ]
    right = {name: {True: 0, False: 0} for name in ["libaudit", *peer_commands()]}
    judged = {True: 0, False: 0}
    for name in dict.fromkeys(case["environment"] for case in cases):
        with tempfile.TemporaryDirectory() as folder:
            Environment(root := Path(folder, name)).build(recipes[name])
            for case in (case for case in cases if case["environment"] == name):
                environment, fails = Environment(root, case.get("variables")), "sign" in case
                if environment.works(case) == fails:
                    print(f"{name}: left out, since its program {'works' if fails else 'fails'} here")
                    continue
                verdicts = _verdicts(case, environment)
                wrong = [tool for tool, trouble in verdicts.items() if trouble != fails]
                print(f"{name}: {'fails' if fails else 'works'}; wrong: {', '.join(wrong) or 'none'}")
                judged[fails] += 1
                for tool in verdicts.keys() - wrong:
                    right[tool][fails] += 1
    print(f"\n| Tool | Of {judged[True]} that fail | Of {judged[False]} that work |\n| --- | --: | --: |")
    for name, counts in right.items():
        print(f"| {name} | {counts[True]} | {counts[False]} |")


def _verdicts(case, environment):
    root, site, variables = environment.path, environment.site.resolve(), environment.variables
    imports = case["import"].split(",") if "import" in case else []
    places = (
        [place for name in imports for place in site.glob(f"{Path(name).name.partition('.')[0]}*")]
        if imports
        else [site]
    )
    files = [
        file
        for place in places
        for file in (elf_files(place) if place.is_dir() else [place])
        if ".so" in file.name
    ]
    files += [name for name in imports if name.startswith("/")]

    def run(command):
        return subprocess.run(
            list(map(str, command)), env=variables, capture_output=True, text=True, errors="replace"
        )

    order = ["--import", case["import"]] if imports else []
    verdicts = {"libaudit": run([*LIBAUDIT, "scan", root, *order, "--fail-on", "warning"]).returncode == 1}
    for name, command in peer_commands().items():
        done = run([*command, *files])
        verdicts[name] = bool(TROUBLE.search(done.stdout + done.stderr))
    return verdicts
