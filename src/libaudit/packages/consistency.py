"""Where the installed packages contradict their own metadata."""

import os
import re
from collections.abc import Mapping

from libaudit.files.system import is_within
from libaudit.memo import remembered
from libaudit.packages import conda_specs
from libaudit.packages.distributions import PYTHON_RECORD, Distribution
from libaudit.packages.environment import Environment
from libaudit.packages.layout import is_library_name
from libaudit.packages.requirements import applicable, is_met, requirement_name
from libaudit.wording import canonical_name


@remembered
def _renamed_by_conda(environment: Environment) -> Mapping[str, Distribution]:
    """By the name that wheels ask for, such as torch, the conda package that has another."""
    return {
        key: package
        for package in environment.distributions
        if package.kind == "conda" and package.version
        for _, key, version in package.python_records
        if key != package.key and version.startswith(package.version)
    }


@remembered
def providers_for(environment: Environment, package: Distribution) -> Mapping[Distribution, str]:
    """What is installed for its requirements, each with the name that it is asked for by."""
    providers = {}
    for key in package.required_names(extras=False):
        found = environment.distribution(key)
        if package.kind == "wheel" and not (found and found.kind == "wheel" and not found.is_superseded):
            found = _renamed_by_conda(environment).get(key, found)
        if found:
            providers[found] = key
    return providers


@remembered
def unmet(environment: Environment, package: Distribution, installed: Distribution) -> str | None:
    """The package's requirement that excludes this installed release, if it has one."""
    key = providers_for(environment, package).get(installed, installed.key)
    texts = [text for text in package.requirements if canonical_name(requirement_name(text) or "") == key]
    # An interrupted upgrade leaves two records, and the files need not show which is the true one.
    namesakes = (d for d in environment.distributions if (d.kind, d.key) == (installed.kind, installed.key))
    releases = [d for d in namesakes if not d.is_superseded] if texts and not package.is_superseded else []
    if not releases:
        return None
    if package.kind == "wheel":
        wanted = applicable(texts, environment.platform, environment.interpreter.version)
        failed = (r for r in wanted if not any(is_met(r, release.version) for release in releases))
        return next((f"{requirement.name}{requirement.specifier}" for requirement in failed), None)
    for spec in texts:
        if not any(conda_specs.allows(spec, d.version, d.build) for d in releases if d.version):
            return (
                None if not installed.version or _solved_together(environment, package, installed) else spec
            )
    return None


def _solved_together(environment: Environment, one: Distribution, other: Distribution) -> bool:
    """Channels loosen bounds after a build, and an install from a lock file records the old ones."""
    history = environment.files.read_text(os.path.join(one.base, "conda-meta", "history")) or ""
    names = [f"{package.name}-{package.version}-{package.build}" for package in (one, other)]
    for step in history.split("==>"):
        added = re.findall(r"(?m)^\+(?:.*::)?(\S+)", step)
        if all(name in added for name in names) and not re.search(r"--no-deps|--force\s", step):
            return True
    return False


@remembered
def replaced_by_pip(environment: Environment) -> Mapping[Distribution, Distribution]:
    """For each wheel in the place of a native conda package, that package. Either may lie on top."""
    wheels = {d.key: d for d in environment.distributions if d.kind == "wheel" and d.installer}
    replaced = {}
    for package in environment.distributions if wheels else ():
        if package.kind != "conda" or not any(map(is_library_name, package.files)):
            continue
        for site, key, _ in package.python_records:
            wheel = wheels.get(key)
            if wheel and is_within(wheel.base, package.base) and _differs(environment, wheel, package, site):
                replaced[wheel] = package
    return replaced


def _differs(environment: Environment, wheel: Distribution, package: Distribution, site: str) -> bool:
    """Some conda packages keep the INSTALLER file of the pip that built them."""
    own = (os.path.join(package.base, path) for path in package.files if PYTHON_RECORD.match(path))
    if not any(map(environment.files.real, own)):
        return True
    added = (name for name in wheel.files if is_library_name(name) and f"{site}/{name}" not in package.files)
    return any(
        not name.startswith("..") and environment.files.is_file(f"{wheel.base}/{name}") for name in added
    )
