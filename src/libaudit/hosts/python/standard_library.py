"""The standard modules that no file shows."""

import re
import sys

from libaudit.hosts.python.evaluator.models.registry import MEMBERS
from libaudit.hosts.python.modules import Module, is_standard
from libaudit.memo import remembered
from libaudit.packages.environment import Environment

_ADDED_IN = {
    9: "graphlib zoneinfo _zoneinfo",
    11: "tomllib _tokenize _typing",
    12: "_pydatetime _pylong _sha2 _wmi",
    13: "_android_support _apple_support _colorize _interpchannels _interpqueues _interpreters _ios_support "
    "_opcode_metadata _pyrepl _suggestions _sysconfig",
    14: "annotationlib compression _ast_unparse _hmac _py_warnings _remote_debugging _types _zstd",
    15: "profiling _math_integer",
}
_REMOVED_IN = {
    12: "asynchat asyncore distutils imp smtpd _bootsubprocess _sha256 _sha512",
    13: "aifc audioop cgi cgitb chunk crypt imghdr lib2to3 mailcap msilib nis nntplib ossaudiodev pipes "
    "sndhdr spwd sunau telnetlib uu xdrlib _crypt _msi",
    14: "_compression",
    15: "sre_compile sre_constants sre_parse",
}
_FIRST = {name: (3, minor) for minor, names in _ADDED_IN.items() for name in names.split()}
_GONE = {name: (3, minor) for minor, names in _REMOVED_IN.items() for name in names.split()}
STANDARD_MODULES = sys.stdlib_module_names.union(_FIRST, _GONE)
"""Of any release, so that it does not matter which one runs libaudit."""
_REGISTRATION = re.compile(r"""sys\.modules\[["']([\w.]+)["']\] *=[^=]""")
_BUILT_IN = frozenset(
    {"sys", "builtins", "marshal", "time", "itertools", "errno", "atexit", "faulthandler", "gc", "zipimport"}
    | {"array", "binascii", "cmath", "math", "pyexpat", "select", "unicodedata", "zlib", "mmap", "readline"}
)
_POSIX_ONLY = frozenset(["posix", "pwd", "grp", "fcntl", "termios", "resource", "syslog", "_posixsubprocess"])
_WINDOWS_ONLY = frozenset(["nt", "winreg", "msvcrt", "winsound", "_winapi", "_overlapped", "_wmi"])


def is_registered(environment: Environment, name: str, package: Module) -> bool:
    """Put into `sys.modules` by its package, as `collections.abc` is from Python 3.13."""
    return is_standard(environment, package) and name in _registered_by(environment, package)


@remembered
def _registered_by(environment: Environment, package: Module) -> list[str]:
    return (
        _REGISTRATION.findall(environment.files.read_source(package.path)) if package.kind == "source" else []
    )


def is_built_in(environment: Environment, name: str) -> bool:
    """Made by the interpreter, or part of a standard library that cannot be seen."""
    if name == "__main__":
        return True
    if name in _WINDOWS_ONLY or name in _POSIX_ONLY:
        return (environment.platform.system == "windows") == (name in _WINDOWS_ONLY)
    if not is_standard_name(name, environment.interpreter.version):
        return False
    is_unseen = not environment.interpreter.standard_library
    return is_unseen or name in _BUILT_IN or name in MEMBERS or name.startswith("_")


def is_standard_name(name: str, version: tuple[int, int] | None) -> bool:
    version = version or sys.version_info[:2]
    return name in STANDARD_MODULES and _FIRST.get(name, (0, 0)) <= version < _GONE.get(name, (4, 0))
