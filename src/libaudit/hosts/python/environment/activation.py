"""The variables that `conda activate` sets from data. Its shell scripts are not followed."""

import json
import os
import re
from collections.abc import Mapping

from libaudit.files.system import FileSystem

_UNSET = "***unset***"
# The rest are no concern of an audit's, and may be secrets that no report should show.
_RELEVANT = re.compile(
    r"(LD|DYLD|KMP|OMP|GOMP|MKL|I_MPI|MPI4PY|MSMPI|QT|GDAL|PROJ|LIBGL|MESA|__EGL|__GLX)_|PYTHON|GLIBC_TUNABLES$"
    r"|(CUDA_|TF_PLUGGABLE_DEVICE_LIBRARY_)?PATH$|CUDA_HOME$"
)


def activation_of(files: FileSystem, prefix: str, variables: Mapping[str, str]) -> dict[str, str]:
    """Those of packages, and over them those of `conda env config vars`. Nothing if it is active."""
    active = variables.get("CONDA_PREFIX")
    if active and files.real(files.locate(active)) == files.real(prefix):
        return {}
    folder = os.path.join(prefix, "etc", "conda", "env_vars.d")
    settings: dict[str, object] = {}
    for name in files.entries(folder):
        settings |= _table_in(files, os.path.join(folder, name), None)
    settings |= _table_in(files, os.path.join(prefix, "conda-meta", "state"), "env_vars")
    return {
        name.upper(): str(value)
        for name, value in settings.items()
        if value != _UNSET and _RELEVANT.match(name.upper())
    }


def _table_in(files: FileSystem, path: str, key: str | None) -> dict[str, object]:
    text = files.read_text(path)
    try:
        table = json.loads(text or "{}")
        return {**(table.get(key, {}) if key else table)}
    except (ValueError, TypeError, AttributeError, RecursionError) as error:
        files.unreadable[path] = f"not conda's table of variables ({error})"
        return {}
