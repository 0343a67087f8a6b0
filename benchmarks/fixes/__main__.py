"""python -m benchmarks.fixes [CASE...]: one line for each failing case, then the totals.

Needs Linux, uv, micromamba, unshare and ip. The cases are written as in benchmarks/reports.toml.
"""

import argparse
import json
import re
import resource
import statistics
import tempfile
import tomllib
from collections import Counter, defaultdict
from pathlib import Path

from benchmarks.fixes.environments import OFFLINE, STANDARD_MODULES, Environment, run
from benchmarks.timing import LIBAUDIT

SETS_VARIABLES = re.compile(r"(export|unset) ")


class Trial:
    """The cases that share an environment and its variables."""

    def __init__(self, original, copy, cases, counts):
        self.original, self.cases, self.counts = original, cases, counts
        self.first = next(iter(cases.values()))
        self.copy = Environment(copy, self.first.get("variables"))
        self.copy.reset_to(original)
        self.working = self.copy.importable({*self.copy.modules(), *STANDARD_MODULES})
        self.unmet = self.copy.unmet()
        self.scan_seconds, self.report = self.libaudit("scan", "--no-cache")

    def libaudit(self, command, *options, wrap=()):
        """Its CPU seconds, children included, and its JSON."""
        output = self.copy.path.with_name("output.json")
        output.unlink(missing_ok=True)
        # A library that only the program opens is no part of the environment.
        asked = [f"--import={self.first['import']}"] if "/" in self.first.get("import", "") else []
        asked += ["--execute"] if command == "fix" and self.first.get("execute") else []
        words = [*wrap, *LIBAUDIT, command, self.copy.path, *asked, *options, "--format=json", "-o", output]
        started = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
        said, _ = run(words, self.copy.variables, 3600)
        seconds = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - started
        return seconds, json.loads(output.read_text()) if output.exists() else {
            "plan": [],
            "failure": said[-400:],
        }

    def harm(self, before=":", removes=False):
        """A module that was removed on purpose is not broken."""
        expected = self.working & {*self.copy.modules(), *STANDARD_MODULES} if removes else self.working
        broken = expected - self.copy.importable(expected, before)
        return [*sorted(broken), *(f"{a} requires {b}" for a, b in sorted(self.copy.unmet() - self.unmet))]

    def try_fix(self):
        if "mpi" in json.dumps(self.cases):
            self.libaudit("fix")  # fills the caches, so that the real imports can do without a network
            result = self.libaudit("fix", "--apply", "--offline", wrap=OFFLINE)[1]
        else:
            result = self.libaudit("fix", "--apply")[1]
        steps = "; ".join(step["summary"] for step in result["plan"])
        removes = any(package["after"] is None for step in result["plan"] for package in step["packages"])
        harm = self.harm(removes=removes) if steps else []
        remark = result.get("failure") or result.get("applied", {}).get("rolled_back") or ""
        for name, case in self.cases.items():
            outcome = "no plan" if not steps else "cured" if self.copy.works(case) else "not cured"
            self.say("made worse" if harm else outcome, name, steps, remark, *harm)
        if steps and self.libaudit("fix", "--undo")[1].get("failure") and not remark:
            self.say("not undone", name)

    def try_remedies(self):
        findings = (f for f in self.report.get("findings", ()) if f["severity"] != "note")
        for command in dict.fromkeys(filter(None, (r["command"] for f in findings for r in f["remedies"]))):
            if SETS_VARIABLES.match(command):
                harm = self.harm(before=command)
                self.say("remedy harms" if harm else "remedy ran", command, *harm)
            elif str(self.copy.path) in command:  # and not those that would change this machine
                said, status = run(
                    ["bash", "-c", command], self.copy.variables, 1800, self.copy.path.parent, "y\n" * 9
                )
                harm = self.harm(removes=" uninstall " in command or " remove " in command)
                outcome = "remedy harms" if harm else "remedy refused" if status else "remedy ran"
                self.say(outcome, command, *harm, " ".join(said.split())[-200:] if status else "")
                self.copy.reset_to(self.original)

    def say(self, outcome, *words):
        self.counts[outcome] += 1
        print(
            f"{outcome:15}", " | ".join(filter(None, words)).replace(str(self.copy.path), "$ENV"), flush=True
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="CASE", help="only those that begin so")
    parser.add_argument("--cases", type=Path, action="append", help="default: benchmarks/reports.toml")
    parser.add_argument("--built", type=Path, help="a folder of their environments, which are only copied")
    parser.add_argument("--only", choices=["fix", "remedies"])
    parser.add_argument("--time", action="store_true", help="also time a plan with warm caches")
    options = parser.parse_args()
    tables = [
        tomllib.loads(p.read_text()) for p in options.cases or [Path(__file__).parents[1] / "reports.toml"]
    ]
    recipes = {name: recipe for table in tables for name, recipe in table.get("environment", {}).items()}
    groups = defaultdict(dict)
    for name, case in (item for table in tables for item in table.get("case", {}).items()):
        runs_here = "platform" not in recipes[case["environment"]]
        if "sign" in case and runs_here and name.startswith(tuple(options.names) or ""):
            library = case["import"] if "/" in case.get("import", "") else None
            groups[case["environment"], json.dumps(case.get("variables")), library][name] = case
    counts, ratios = Counter(), []
    for (name, *_), cases in groups.items():
        with tempfile.TemporaryDirectory() as folder:
            original, copy = Path(folder, "original"), Path(folder, "env")
            if options.built:
                original = options.built / name
            else:  # where it will run, since conda writes the prefix into files
                Environment(copy).build(recipes[name])
                copy.rename(original)
            trial = Trial(original, copy, cases, counts)
            if options.only != "remedies":
                trial.try_fix()
            if options.time:
                ratios.append(trial.libaudit("fix")[0] / trial.scan_seconds)
                print(f"{'':15} a plan takes {ratios[-1]:.1f} times {trial.scan_seconds:.1f} CPU seconds")
            if options.only != "fix":
                trial.try_remedies()
    print("\n" + ", ".join(f"{count} {outcome}" for outcome, count in sorted(counts.items())))
    if ratios:
        print(f"a plan takes {statistics.median(ratios):.1f} scans at the median, {max(ratios):.1f} at most")


if __name__ == "__main__":
    main()
