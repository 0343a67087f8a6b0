"""Finds the native files that an installer recorded, and that are now gone or empty."""

import os
import re
from collections import Counter
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from libaudit.files.system import is_within
from libaudit.memo import remembered
from libaudit.packages.distributions import Distribution
from libaudit.packages.environment import Environment
from libaudit.packages.layout import library_names

# Of no bytes at all, as a wheel and as conda spell it.
_EMPTY_HASHES = (
    "sha256=47DEQpj8HBSa-_TImW-5JCeuQeRkm5NMpJWZG3hSuFU",
    "e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855",
)
_TOP_PACKAGE = re.compile(r"site-packages/\w+/__init__\.py$")
_SPARE = re.compile(r"(^|/)_?(tests?|testing|docs?|examples?|samples?|demos?|benchmarks?)/|_tests?\.")


class Loss(NamedTuple):
    owner: Distribution
    path: str
    is_empty: bool
    is_spare: bool
    """It lay among tests or examples, which people prune."""


@remembered
def losses(environment: Environment) -> Mapping[str, Loss]:
    """By path."""
    records = Counter(distribution.key for distribution in environment.distributions)
    # Of two records under one name, one has outlived its files.
    current = (d for d in environment.distributions if records[d.key] == 1)
    return {loss.path: loss for distribution in current for loss in _losses_of(environment, distribution)}


def _losses_of(environment: Environment, distribution: Distribution) -> Iterator[Loss]:
    files = environment.files
    for name in library_names(distribution.files):
        if name.startswith("../") and environment.kind == "folder":
            continue  # `pip install --target` moves these, and leaves RECORD as it was
        path = os.path.normpath(os.path.join(distribution.base, name))
        if environment.platform.system != "linux":
            path = files.in_any_case(path)
        if files.real(path):
            is_blank = not files.read_start(path, 1) and files.is_file(path) and files.read_bytes(path) == b""
            if not is_blank or distribution.files[name] in _EMPTY_HASHES:
                continue
        elif any(is_within(path, place) for place in files.unreadable):
            continue
        if _is_removed_by_pip(environment, distribution) and not _is_missed(environment, distribution):
            return
        yield Loss(distribution, path, bool(files.real(path)), bool(_SPARE.search(name)))


@remembered
def _is_removed_by_pip(environment: Environment, distribution: Distribution) -> bool:
    """pip removes a conda package's files and its Python metadata, but not conda's record."""
    names = distribution.files if distribution.kind == "conda" else ()
    metadata = [name for name in names if name.endswith((".dist-info/METADATA", "PKG-INFO", ".egg-info"))]
    return not all(environment.files.real(os.path.join(distribution.base, name)) for name in metadata)


@remembered
def _is_missed(environment: Environment, package: Distribution) -> bool:
    """Nothing has taken its place, and a Python package that is still there requires it."""
    modules = (name for name in package.files if _TOP_PACKAGE.search(name))
    others = (environment.distribution(key) for _, key, _ in package.python_records)
    if any(environment.files.real(os.path.join(package.base, name)) for name in modules) or any(
        other and other.kind == "wheel" for other in others
    ):
        return False
    users = (d for d in environment.distributions if package.key in d.required_names(extras=False))
    return any(
        user.kind == "wheel" or (user.python_records and not _is_removed_by_pip(environment, user))
        for user in users
    )


@remembered
def lost_packages(environment: Environment) -> Mapping[Distribution, str]:
    """The distributions that have lost a whole native package, each with its name."""
    found: dict[Distribution, str] = {}
    for loss in losses(environment).values():
        site = next((site for site in environment.import_path.sites if is_within(loss.path, site)), None)
        if site is None or loss.is_spare:
            continue
        name = loss.path[len(site) + 1 :].partition(os.sep)[0]
        init = os.path.relpath(os.path.join(site, name, "__init__.py"), loss.owner.base).replace(os.sep, "/")
        forms = (os.path.join(name, "__init__.py"), os.path.join(name, "__init__.pyc"), f"{name}.py")
        places = (os.path.join(folder, form) for folder in environment.import_path.folders for form in forms)
        is_elsewhere = name in environment.import_path.mapped or any(map(environment.files.real, places))
        if init in loss.owner.files and not is_elsewhere:
            found.setdefault(loss.owner, name)
    return found
