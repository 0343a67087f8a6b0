"""Spells what an application has changed in its process, so that a reproducer can do the same."""

from collections.abc import Iterator

from libaudit.hosts.python.evaluator import steps
from libaudit.packages.environment import Environment
from libaudit.process.run import Request

_NATIVE = ("OMP_", "KMP_", "GOMP_", "MKL_", "MPI4PY_", "QT_", "CUDA_", "NUMBA_", "PROJ_", "GDAL_", "HDF5_")


def statements_before(request: Request, environment: Environment) -> Iterator[str]:
    for step in request.origin.settings if request.origin else ():
        match step:
            # Other variables may hold the application's secrets.
            case steps.PutVariable(name, str(value)) if name.startswith(_NATIVE):
                yield f"import os; os.environ[{name!r}] = {value!r}"
            case steps.SetState("mode", int(mode)):
                yield f"import sys; sys.setdlopenflags({mode})"
            case steps.SetState("path", folders):
                usual = environment.import_path.folders
                added = [environment.on_target(f) for f in folders if isinstance(f, str) and f not in usual]
                yield f"import sys; sys.path[:0] = {added!r}"
            case steps.AddSearchFolder(folder):
                yield f"import os; os.add_dll_directory({environment.on_target(folder)!r})"
