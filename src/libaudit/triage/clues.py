"""What a log gives for one rule, and the finding that is made of it."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass

from libaudit.results import Evidence, Finding, Remedy, Severity
from libaudit.triage.libraries import file_name, library_at, runtime_at
from libaudit.triage.reading import Quote
from libaudit.wording import library_stem

_ADVICE = {
    "load-missing-library": "install what provides the library, or a build that does not need it",
    "load-missing-version": "use a newer copy of the library, or a build made for this system",
    "load-missing-symbol": "install releases of the two packages that were built for each other",
    "load-wrong-platform": "reinstall the package with this interpreter, on this machine",
    "load-static-tls": "import that package first, or name the library in LD_PRELOAD",
    "load-exec-stack": "upgrade the package, or clear the flag with patchelf --clear-execstack",
    "load-shadowed": "take the packages that share this library from one channel",
    "openmp-duplicate": "take the packages from one channel, so that they share one OpenMP runtime",
    "openmp-fork": 'start workers with multiprocessing.get_context("spawn") or "forkserver"',
    "openmp-settings": "run again without that setting; for MKL, set MKL_THREADING_LAYER=GNU",
    "cxx-runtime-too-old": "update the C++ runtime, or import first the package that brings the newer one",
    "cxx-runtime-duplicate": "use builds that share one libstdc++",
    "cxx-abi-mismatch": "use a build made for the installed library's release and _GLIBCXX_USE_CXX11_ABI",
    "mpi-mixed": "build every package that uses MPI with the same mpicc",
    "mpi-launcher": "start the program with the mpiexec of the MPI that it loads",
    "mpi-outdated": "upgrade MPI, and rebuild what uses it",
    "cuda-mismatch": "install CUDA libraries of the package's own release, and check the library search path",
    "cuda-driver": "update the driver and reboot, or use builds for an older CUDA; keep stubs off the path",
    "cuda-arch": "install a build that was compiled for this GPU",
    "allocator-late": "name the allocator in LD_PRELOAD, so that it serves everything",
    "symbol-interposed": "try the other import order, or builds that share one copy",
    "qt-duplicate": "keep one Qt in the process; beside PyQt or PySide, use opencv-python-headless",
    "numpy-abi": "upgrade the package that fails, or install the NumPy that it was built for",
}


@dataclass(frozen=True)
class Clue:
    rule: str
    proven: bool
    message: str
    quotes: Sequence[Quote]
    paths: Sequence[str] = ()
    details: Sequence[str] = ()
    terms: Sequence[str] = ()
    """Symbols and versions by which a scan's finding of the same fault can be known."""
    advice: str = ""
    is_specific: bool = False
    """A scan's finding is the same fault only if it has the log's words; sharing a rule is not enough."""

    def finding(self) -> Finding:
        stems = sorted({library_stem(file_name(path)) for path in self.paths})
        cause = "\0".join(["log", self.rule, *stems]).encode("utf-8", "backslashreplace")
        libraries = {path: library_at(path) for path in self.paths}
        owners = (library.distribution for library in libraries.values())
        return Finding(
            rule=self.rule,
            severity=Severity.ERROR if self.proven else Severity.WARNING,
            message=self.message,
            fingerprint=hashlib.sha256(cause).hexdigest()[:16],
            details=tuple(self.details),
            evidence=tuple(
                Evidence("file", library, str(runtime_at(path) or "")) for path, library in libraries.items()
            ),
            remedies=(Remedy(self.advice or _ADVICE[self.rule]),),
            packages=tuple(dict.fromkeys(owner for owner in owners if owner not in ("system", "unknown"))),
        )
