"""A program that embeds Python: the Python's environment, with that program in the interpreter's place."""

import os
import re
from collections.abc import Iterator, Mapping
from dataclasses import replace

from libaudit.binaries.records import Binary
from libaudit.binaries.store import BinaryStore
from libaudit.errors import TargetError
from libaudit.hosts.python.environment.assembly import with_interpreter
from libaudit.hosts.python.environment.interpreter import interpreter_of_library
from libaudit.packages.distributions import Distribution
from libaudit.packages.environment import Environment
from libaudit.packages.layout import Version
from libaudit.wording import dotted

_LIBRARY = re.compile(r"(?:lib)?python(3)\.?(\d+)")


def is_python_core(binary: Binary) -> bool:
    return binary.defines("Py_Initialize") or binary.defines("Py_InitializeFromConfig")


def version_of(core: Binary) -> Version | None:
    """Not of a Python that is linked into the program."""
    named = _LIBRARY.match(core.soname or "")
    return (int(named[1]), int(named[2])) if named else None


def open_embedded(
    store: BinaryStore, program: Binary, core: Binary, variables: Mapping[str, str]
) -> Environment | None:
    """With the packages that the program gets by default. None where no standard library is found."""
    for prefix in _prefixes(store, program, core, variables):
        if interpreter := interpreter_of_library(store.files, prefix, version_of(core), program.path):
            place = prefix if store.files.entries(prefix).get("conda-meta") else program.path
            return embedded_in(with_interpreter(store, place, interpreter, None, variables), program, core)
    return None


def _prefixes(
    store: BinaryStore, program: Binary, core: Binary, variables: Mapping[str, str]
) -> Iterator[str]:
    if home := variables.get("PYTHONHOME"):
        yield store.files.locate(home.partition(":")[0])
        return
    for binary in (core, program):
        above = os.path.dirname(os.path.dirname(binary.path))
        yield from (above, os.path.dirname(above))


def embedded_in(environment: Environment, program: Binary, core: Binary) -> Environment:
    ours, theirs = version_of(core), environment.interpreter.version
    if ours and theirs and ours != theirs:
        raise TargetError(
            f"{program.path} embeds Python {dotted(ours)}, but {environment.name} is for {dotted(theirs)}"
        )
    distributions = list(environment.distributions)
    if not environment.owner(program.path).is_installed:
        folder, name = os.path.split(program.path)
        distributions.append(Distribution(name, None, "unowned", base=folder, files={name: ""}))
    interpreter = replace(environment.interpreter, executable=program.path, is_embedded=True)
    return replace(environment, interpreter=interpreter, distributions=distributions)
