"""Packages of the environment's own installers that do away with a missing library."""

import os
import re
from typing import NamedTuple

from libaudit.changes import Install, Replace
from libaudit.packages.demands import optional_parts
from libaudit.rules.drafts import Proposal
from libaudit.rules.failures import Failure
from libaudit.systems.managers import conda_package
from libaudit.wording import library_stem

_MOST_PARTS = 3
_DESKTOP = r"lib(GL|g(lib|thread)-2\.0|xcb|X11|Xext|SM|ICE)\."
_CUDA = r"lib(cu(da|blas|dnn|fft|rand|solver|sparse|pti|file)|nccl|nv)|cu(dart|blas|dnn)\w*\.dll"


class _Other(NamedTuple):
    distribution: str
    library: str
    package: str
    merit: str
    replaces: bool = False
    """It holds the same modules, under the same version numbers."""


_OTHERS = (
    _Other("opencv-python", _DESKTOP, "opencv-python-headless", "opens no windows", True),
    _Other("opencv-contrib-python", _DESKTOP, "opencv-contrib-python-headless", "opens no windows", True),
    _Other("psycopg2", r"libpq\b", "psycopg2-binary", "bundles it", True),
    _Other("psycopg", r"(lib)?pq\b", "psycopg[binary]", "bundles it"),
    _Other("psycopg-c", r"libpq\b", "psycopg-binary", "bundles it", True),
    _Other("pyvips", r"(lib)?(vips|gobject|glib)", "pyvips-binary", "bundles it"),
    _Other("openslide-python", r"libopenslide", "openslide-bin", "bundles it"),
    _Other("pysdl2", r"libSDL2", "pysdl2-dll", "bundles it"),
    _Other("mpi4py", r"libmpi\.", "mpich", "is an MPI in a wheel"),
    _Other("onnxruntime-gpu", _CUDA, "onnxruntime", "uses no GPU", True),
    _Other("paddlepaddle-gpu", _CUDA, "paddlepaddle", "uses no GPU", True),
    _Other(r"mxnet-cu\d+", _CUDA, "mxnet", "uses no GPU", True),
    _Other("tensorflow", _CUDA, "tensorflow-cpu", "uses no GPU", True),
    _Other("xgboost", _CUDA, "xgboost-cpu", "uses no GPU", True),
)


def other_wheels(failure: Failure, name: str) -> list[Proposal]:
    victim, file = failure.victim, os.path.basename(name)
    for other in _OTHERS if victim.kind == "wheel" else ():
        if re.fullmatch(other.distribution, victim.key) and re.match(other.library, file):
            if not other.replaces:
                return [Proposal(f"install {other.package}, which {other.merit}", [Install(other.package)])]
            summary = f"replace {victim.name} with {other.package}, which {other.merit}"
            return [Proposal(summary, [Replace(victim, other.package)])]
    if re.match(_CUDA, file) and victim.is_installed:
        return [Proposal(f"install a CPU build of {victim.name}, if it has one and needs no GPU here")]
    return _own_parts(failure) if failure.breaks_import else []


def _own_parts(failure: Failure) -> list[Proposal]:
    environment, victim = failure.run.environment, failure.victim
    parts = optional_parts(environment, victim)
    if any(environment.distribution(part.key) for part in parts):
        return []
    # `fix` takes the first that works, and a GPU's is large and needs a driver.
    ordered = sorted(parts, key=lambda part: "cpu" not in part.key)[:_MOST_PARTS]
    return [
        Proposal(
            f"install {part.key}, which may have it: {victim.name}'s extra {parts[part]} adds it",
            [Install(str(part))],
        )
        for part in ordered
    ]


def from_conda(failure: Failure, name: str) -> list[Proposal]:
    environment = failure.run.environment
    package = conda_package(name) if environment.kind == "conda" else None
    present = (d.name for d in environment.distributions if d.kind == "conda")
    if package is None or package in present or not _searches_the_prefix(failure):
        return []
    return [Proposal(f"install conda-forge's {package}", [Install(package, from_conda=True)])]


def conda_guesses(failure: Failure, name: str) -> list[Install]:
    """What channels tend to call a library's package. They are for `fix` to try, and no advice."""
    file = os.path.basename(name)
    # CUDA's packages are huge, and their newest is seldom the one that is wanted.
    if conda_package(name) or re.match(_CUDA, file) or not _searches_the_prefix(failure):
        return []
    whole = library_stem(file).lower().removeprefix("lib")
    stems = [whole, re.sub(r"[-_][\d.]+$", "", whole), re.split(r"[-_]", whole)[0]]
    names = (f"{prefix}{stem}" for stem in stems for prefix in ("lib", "", "xorg-lib"))
    return [
        Install(name, from_conda=True) for name in dict.fromkeys(names) if re.fullmatch(r"\w[\w.-]*", name)
    ]


def _searches_the_prefix(failure: Failure) -> bool:
    environment, problem = failure.run.environment, failure.problem
    if environment.kind != "conda" or not environment.interpreter.prefix:
        return False
    lib = os.path.join(environment.interpreter.prefix, "lib")
    candidates = failure.run.process.candidates(problem.name, problem.requester)
    return any(os.path.normpath(os.path.dirname(candidate.path)) == lib for candidate in candidates)
