"""Runs an engine in a process of its own, which ends with the audit however that ends."""

import os
import subprocess
import sys
import sysconfig
import tempfile
from collections.abc import Mapping, Sequence

from libaudit.fetching.base import Fetcher, FetchError
from libaudit.files.system import reason_of

DOWNLOADING = "Downloading "


def run_engine(
    command: Sequence[str], variables: Mapping[str, str], fetcher: Fetcher
) -> subprocess.CompletedProcess[str]:
    said = []
    try:
        with (
            tempfile.TemporaryFile(dir=fetcher.scratch.folder) as output,
            subprocess.Popen(
                command,
                env=_with_own_libraries(variables),
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=subprocess.PIPE,
                encoding="utf-8",
                errors="replace",
            ) as child,
        ):
            try:
                for line in child.stderr or ():
                    if line.startswith(DOWNLOADING):
                        fetcher.progress(f"downloading {line.removeprefix(DOWNLOADING).strip()}")
                    else:
                        said.append(line)
                status = child.wait()
            except BaseException:
                child.kill()  # it would go on writing into the scratch folder
                child.wait()
                raise
            output.seek(0)
            return subprocess.CompletedProcess(
                command, status, output.read().decode("utf-8", "replace"), "".join(said)
            )
    except OSError as error:
        raise FetchError(f"cannot run {command[0]}: {reason_of(error)}") from error


def _with_own_libraries(variables: Mapping[str, str]) -> dict[str, str]:
    """Both engines start this interpreter again. A moved one finds its libpython only when told where."""
    if sys.platform != "linux" or not sysconfig.get_config_var("Py_ENABLE_SHARED"):
        return dict(variables)
    folders = [variables.get("LD_LIBRARY_PATH"), os.path.join(sys.base_prefix, "lib")]
    return {**variables, "LD_LIBRARY_PATH": os.pathsep.join(filter(None, folders))}
