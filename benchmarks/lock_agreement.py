"""Audits environments installed and from their requirements, and compares the errors and warnings.

Each `[environment.NAME]` of the TOML files is a recipe: `python`, `conda` specs, `conda-platform`, uv's
`platform`, and in `pip` one string of arguments for each install. Those with a `then` script are skipped.
"""

import argparse
import json
import os
import re
import subprocess
import tomllib
from pathlib import Path

from uv import find_uv_bin

from benchmarks.timing import LIBAUDIT

# It only removes the noarch packages that micromamba puts in Linux's folders of a Windows prefix.
TIDYING = "cd $ENV; rm -r lib bin "


def is_plain_install(recipe):
    steps = " ".join(recipe.get("pip", ()))
    is_untouched = recipe.get("then", TIDYING).startswith(TIDYING)
    return is_untouched and not re.search("--no-binary|--python-platform", steps)


def platform_of(recipe):
    words = recipe.get("platform", "")
    if "conda-platform" in recipe or not words:
        return recipe.get("conda-platform")
    system = "windows" if "windows" in words else "macos" if "darwin" in words else "linux"
    return f"{system}-{words.partition('-')[0]}" + "-musl" * ("musl" in words)


def write_file(recipe, environment, folder):
    """What was asked for, where one resolution gives it. Otherwise a lock, as only that can say --no-deps."""
    steps = [[word for word in step.split() if word != "--no-cache"] for step in recipe.get("pip", ())]
    is_resolved = len(steps) <= 1 and not any("--no-deps" in step for step in steps)
    links = [f"--find-links {place}" for place in os.environ.get("PIP_FIND_LINKS", "").split()]
    asked = [*links, *steps[0]] if steps else []
    sites = [environment, *environment.glob("[Ll]ib/**/site-packages")]
    wheels = [
        "==".join(info.stem.rsplit("-", 1))
        for site in sites
        for info in site.glob("*.dist-info")
        if (info / "INSTALLER").exists() and (info / "INSTALLER").read_text().strip() == "uv"
    ]
    if is_resolved and "conda" in recipe:
        table = {"channels": ["conda-forge"], "dependencies": [*recipe["conda"], {"pip": asked}]}
        name, text = "environment.yml", json.dumps(table)
    elif is_resolved:
        name, text = "requirements.txt", "\n".join(asked)
    elif "conda" in recipe:
        records = (json.loads(path.read_text()) for path in environment.glob("conda-meta/*.json"))
        lines = [
            *(f"{r['url']}#{r['sha256']}" for r in records),
            *(f"# pip {w}" for w in dict.fromkeys(wheels)),
        ]
        name, text = "explicit.txt", "\n".join(["@EXPLICIT", *lines])
    else:
        options = ["--no-deps", "--no-build", "--python-version", recipe.get("python", "3.11")]
        options += ["--python-platform", recipe["platform"]] if "platform" in recipe else []
        command = [find_uv_bin(), "pip", "compile", "-q", "-", "--format", "pylock.toml", *options]
        lines = "\n".join([*links, *wheels])
        name, text = "pylock.toml", subprocess.check_output(command, input=lines, text=True, cwd=folder)
    (folder / name).write_text(text)
    return folder / name


def alarms(saved, *arguments):
    """A report that is already saved is not made again."""
    if not saved.exists():
        command = [*LIBAUDIT, "scan", *map(str, arguments), "--format", "json", "--output", saved]
        done = subprocess.run(command, capture_output=True, text=True)
        if done.returncode > 1:
            return {("refused", done.stderr.strip()[:300], "")}
    findings = json.loads(saved.read_text())["findings"]
    return {(f["severity"], f["rule"], f["fingerprint"]) for f in findings if f["severity"] != "note"}


def compare(name, recipe, environment, folder):
    folder.mkdir(parents=True, exist_ok=True)
    path = write_file(recipe, environment, folder)
    options = [] if "conda" in recipe else ["--python", recipe.get("python", "3.11")]
    options += ["--platform", platform] if (platform := platform_of(recipe)) else []
    options += ["--no-cache"] * any("--no-cache" in step for step in recipe.get("pip", ()))
    installed, staged = (
        alarms(folder / "installed.json", environment),
        alarms(folder / "staged.json", path, *options),
    )
    print(
        f"{'same' if installed == staged else 'DIFFERS':8}{name}: {path.name}, {len(installed)} findings",
        flush=True,
    )
    for side, own in (("installed", installed - staged), (path.name, staged - installed)):
        for finding in sorted(own):
            print(f"        only {side}: {' '.join(finding)}", flush=True)
    return installed == staged


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.lock_agreement", description=__doc__)
    parser.add_argument("--recipes", nargs="+", type=Path, required=True, metavar="TOML")
    parser.add_argument(
        "--environments", type=Path, required=True, metavar="DIR", help="where they are built"
    )
    parser.add_argument("--reports", type=Path, required=True, metavar="DIR", help="where to keep each scan")
    parser.add_argument("--only", nargs="+", metavar="NAME")
    options = parser.parse_args()
    tables = (tomllib.loads(path.read_text()).get("environment", {}) for path in options.recipes)
    recipes = {name: recipe for table in tables for name, recipe in table.items() if is_plain_install(recipe)}
    agreed = [
        compare(name, recipe, options.environments / name, options.reports.absolute() / name)
        for name, recipe in recipes.items()
        if name in (options.only or recipes) and (options.environments / name).exists()
    ]
    print(f"{sum(agreed)} of {len(agreed)} agree")


if __name__ == "__main__":
    main()
