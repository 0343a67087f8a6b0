"""An environment, a folder of packages or a library on this machine."""

import os

from libaudit.files.system import FileSystem
from libaudit.files.variables import own_variables
from libaudit.targets.base import Subject, Wanted
from libaudit.targets.naming import default_target
from libaudit.targets.places import open_place


def accepts(wanted: Wanted) -> bool:
    return True


def open_target(wanted: Wanted) -> Subject:
    variables = own_variables(wanted.overrides)
    path = os.path.abspath(wanted.path or default_target(variables))
    wanted.progress("reading the environment")
    return open_place(FileSystem(), path, variables, wanted)
