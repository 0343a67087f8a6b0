"""Which BLAS, OpenMP or MPI each package's calls really go to."""

import re
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from libaudit.binaries.records import Binary
from libaudit.loader.process import closure
from libaudit.loader.records import LoadedObject
from libaudit.process.run import Run
from libaudit.queries.libraries import usual_chain
from libaudit.results import RuntimeUse
from libaudit.rules.mpi import usage as mpi_usage
from libaudit.rules.openmp import usage as openmp_usage
from libaudit.runtimes import blas

_PART_OF_BLAS = re.compile(r"lib.*(blas|lapack|mkl|blis)|mkl_|.*blas\.dll", re.IGNORECASE)


class _Use(NamedTuple):
    user: LoadedObject
    runtime: str
    library: Binary | None
    """None for one that cannot be seen, or that the user takes from another package."""
    package: str | None = None
    """Where that is not the one that loaded the user."""


def _blas(run: Run) -> Iterator[_Use]:
    for user in run.objects:
        providers = dict.fromkeys(b.provider for b in user.bindings if blas.calls_among(b.symbols))
        own = blas.identify(user.binary)
        if _PART_OF_BLAS.match(user.binary.name) and (own or blas.calls_among(user.binary.symbols.defined)):
            continue
        for provider in providers:
            if provider is not user.binary or own:
                name = _blas_behind(run, provider)
                yield _Use(user, f"{name}, linked statically" if provider is user.binary else name, provider)
        if own and not providers:
            yield _Use(user, f"{own}, linked statically", user.binary)
        elif not providers and any("Accelerate.framework" in need.name for need in user.binary.needs):
            yield _Use(user, "Apple's Accelerate", None)
        elif (
            not providers
            and "scipy" in run.owner(user).required_names()
            and blas.uses_scipy_tables(user.binary)
        ):
            yield _Use(user, "SciPy's BLAS, through scipy.linalg.cython_blas", None)


def _blas_behind(run: Run, provider: Binary) -> str:
    """A distribution's libblas.so.3 may only pass its calls on."""
    below = closure(loaded for loaded in run.objects if loaded.binary is provider)
    return next(filter(None, (blas.identify(loaded.binary) for loaded in below)), "a plain BLAS or LAPACK")


def _openmp(run: Run) -> Iterator[_Use]:
    for runtime in openmp_usage.runtimes_in(run):
        yield from (_Use(user, str(runtime.kind), runtime.loaded.binary) for user in runtime.users)


def _mpi(run: Run) -> Iterator[_Use]:
    for library in mpi_usage.libraries_in(run):
        kind, binary = str(library.kind), library.loaded.binary
        yield from (_Use(user, kind, binary) for user in library.users)
        for attempt in library.by_hand:
            yield _Use(library.loaded, kind, binary, run.environment.owner(attempt.importers[-1].path).name)


FAMILIES: dict[str, tuple[str, Callable[[Run], Iterator[_Use]]]] = {
    "blas": ("BLAS", _blas),
    "lapack": ("BLAS", _blas),
    "openmp": ("OpenMP", _openmp),
    "mpi": ("MPI", _mpi),
}
"""By the word that a user gives."""


def uses_of(word: str, runs: Sequence[Run]) -> tuple[RuntimeUse, ...]:
    """One for each package and library, with the chain that most surely leads to a caller."""
    found = [(run, use) for run in runs for use in FAMILIES[word][1](run)]
    found.sort(key=lambda pair: -pair[0].reached_by(pair[1].user).certainty)
    uses: dict[object, RuntimeUse] = {}
    for run, (user, runtime, binary, caller) in found:
        package, library = (
            caller or run.package_of(user).name,
            run.environment.library(binary.path) if binary else None,
        )
        if (package, runtime, library) not in uses:
            uses[package, runtime, library] = RuntimeUse(package, runtime, library, usual_chain(run, user))
    return tuple(sorted(uses.values(), key=lambda use: (use.package.lower(), use.runtime)))
