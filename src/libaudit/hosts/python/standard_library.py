"""The standard modules that no file shows."""

import re
import sys

from libaudit.hosts.python.evaluator.models.registry import MEMBERS
from libaudit.hosts.python.modules import Module, is_standard, source_text
from libaudit.memo import remembered
from libaudit.packages.environment import Environment

STANDARD_MODULES = sys.stdlib_module_names
_REGISTRATION = re.compile(r"""sys\.modules\[["']([\w.]+)["']\] *=[^=]""")
_BUILT_IN = frozenset(
    {"sys", "builtins", "marshal", "time", "itertools", "errno", "atexit", "faulthandler", "gc", "zipimport"}
    | {"array", "binascii", "cmath", "math", "pyexpat", "select", "unicodedata", "zlib", "mmap", "readline"}
)
_POSIX_ONLY = frozenset(["posix", "pwd", "grp", "fcntl", "termios", "resource", "syslog", "_posixsubprocess"])
_WINDOWS_ONLY = frozenset(["nt", "winreg", "msvcrt", "winsound", "_winapi", "_overlapped", "_wmi"])


def has_no_file(environment: Environment, name: str, package: Module | None) -> bool:
    """Built in, or put into `sys.modules` by its package, as `collections.abc` is from Python 3.13."""
    if package is None:
        return "." not in name and is_built_in(environment, name)
    return is_standard(environment, package) and name in _registered_by(environment, package)


@remembered
def _registered_by(environment: Environment, package: Module) -> list[str]:
    return _REGISTRATION.findall(source_text(environment, package.path)) if package.kind == "source" else []


def is_built_in(environment: Environment, name: str) -> bool:
    """Made by the interpreter, or part of a standard library that cannot be seen."""
    if name == "__main__":
        return True
    if name in _WINDOWS_ONLY or name in _POSIX_ONLY:
        return (environment.platform.system == "windows") == (name in _WINDOWS_ONLY)
    if not environment.interpreter.standard_library:
        return name in STANDARD_MODULES
    is_modelled = name in MEMBERS and name not in ("imp", "distutils")  # these two have left
    return name in _BUILT_IN or ((is_modelled or name.startswith("_")) and name in STANDARD_MODULES)
