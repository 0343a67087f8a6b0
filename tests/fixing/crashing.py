"""Applies a fix and undoes it, and copies the project before each write: what a kill there would leave."""

import itertools
import os
import subprocess
import sys

from libaudit.fixing.places import undo
from tests.fixing.shelf import applied

WRITES = ("os.link", "os.rename", "os.remove", "os.rmdir", "os.mkdir", "os.symlink", "os.chmod")


def main(project, images):
    numbers, is_copying = itertools.count(), False

    def copy(event, arguments):
        nonlocal is_copying
        opens = event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR)
        writes = (opens or event in WRITES) and str(arguments[0]).startswith(project)
        runs = event == "subprocess.Popen" and os.path.exists(f"{project}/.venv/.libaudit")
        if (writes or runs) and not is_copying:
            is_copying = True
            subprocess.run(["cp", "-a", project, f"{images}/{next(numbers)}"], check=True)
            is_copying = False

    sys.addaudithook(copy)
    applied(f"{project}/.venv")
    undo(f"{project}/.venv", {})


if __name__ == "__main__":
    main(*sys.argv[1:])
