"""The values of the standard library's names on the target."""

import builtins
import ctypes
import os
import re
import sys
from collections.abc import Callable
from functools import lru_cache

from libaudit.hosts.python.evaluator.models.registry import MEMBERS, MODELS
from libaudit.hosts.python.evaluator.state import Evaluator
from libaudit.hosts.python.evaluator.steps import GetState, SetState
from libaudit.hosts.python.evaluator.values import MORE, UNKNOWN, UNSET, Maybe, Ref, Value, path_text, record
from libaudit.hosts.python.modules import finder_of
from libaudit.loader.records import Mode
from libaudit.loader.system import host_platform

_MODES = {f"RTLD_{mode.name}": int(mode) for mode in Mode if mode is not Mode.PLAIN_SEARCH}
_MODES |= {"RTLD_LOCAL": 0, "RTLD_NODELETE": 0}
_FIXED: dict[str, Value] = {
    "typing.TYPE_CHECKING": False,
    "sys.implementation.name": "cpython",
    "sys.argv": ("program",),
    "sys.byteorder": "little",
    "ctypes.DEFAULT_MODE": 0,
    "ctypes.RTLD_GLOBAL": _MODES["RTLD_GLOBAL"],
    "ctypes.RTLD_LOCAL": 0,
    "importlib.machinery.SOURCE_SUFFIXES": (".py",),
    **{f"re.{flag}": int(getattr(re, flag)) for flag in ("I", "IGNORECASE", "M", "MULTILINE", "S", "DOTALL")},
    **{f"os.{name}": getattr(os, name) for name in ("F_OK", "R_OK", "X_OK")},
    **{
        f"os{part}.{name}": getattr(os, name)
        for part in ("", ".path")
        for name in ("sep", "pardir", "curdir", "extsep")
    },
}
_ALIASES = {
    "posixpath": "os.path",
    "ntpath": "os.path",
    "os.sys": "sys",
    "os.path.os": "os",
    "_ctypes": "ctypes",
}
_NEVER = re.compile(
    r"sys\.(frozen|pypy_\w+|gettotalrefcount|real_prefix|getandroidapilevel|importers|ps1|_home|_?[A-Z]\w*"
    r"|_called_from_\w+|_is_sphinx\w*)|builtins\.(_*[A-Z][A-Z\d]*_[A-Z\d_]*|__\w+_setup__)"
    r"|builtins\.(get_ipython|unicode|long)"
)
_ONLY_ON_WINDOWS = re.compile(
    r"ctypes\.(windll|oledll|WinDLL|OleDLL|WINFUNCTYPE|WinError|HRESULT|GetLastError|get_last_error)"
    r"|os\.(add_dll_directory|startfile)|sys\.(getwindowsversion|winver|dllhandle)"
)
_NOT_ON_WINDOWS = re.compile(r"sys\.[gs]etdlopenflags|os\.(RTLD_\w+|uname|fork|geteuid|getuid|confstr)")
MEMBERS.setdefault("ctypes", set()).update(["windll"], (name for name in vars(ctypes) if name[0] != "_"))


class ImportPathList(list[Value]):
    """`sys.path` as it was when it was read. A change to it is a change to the process."""

    def write_back(self, ev: Evaluator) -> None:
        set_attribute(ev, Ref("sys"), "path", self)


def on_windows(ev: Evaluator) -> bool:
    return ev.environment.platform.system == "windows"


def unseen_prefix(ev: Evaluator) -> str:
    """Stands for an installation that cannot be seen, so that code which looks there first moves on."""
    return os.path.join(ev.environment.path, "<python>")


def pointer_size(ev: Evaluator) -> int:
    return 4 if ev.environment.platform.machine in ("i686", "armv7l") else 8


def _version(ev: Evaluator) -> Value:
    major, minor = ev.environment.interpreter.version or (3, UNKNOWN)
    return record(major=major, minor=minor, micro=99, releaselevel="final", serial=0)


def _executable(ev: Evaluator) -> Value:
    name = "python.exe" if on_windows(ev) else "bin/python"
    return ev.environment.interpreter.command or os.path.join(unseen_prefix(ev), name)


_COMPUTED: dict[str, Callable[[Evaluator], Value]] = {
    "os.pathsep": lambda ev: ";" if on_windows(ev) else ":",
    "os.name": lambda ev: ev.environment.platform.os_name,
    "sys.platform": lambda ev: ev.environment.platform.sys_platform,
    "sys.maxsize": lambda ev: 2 ** (8 * pointer_size(ev) - 1) - 1,
    "sys.version_info": _version,
    "sys.hexversion": lambda ev: (
        UNKNOWN if (v := _version(ev))[1] is UNKNOWN else 3 << 24 | v[1] << 16 | 0x63F0
    ),
    "sys.version": lambda ev: UNKNOWN if (v := _version(ev))[1] is UNKNOWN else f"3.{v[1]}.99 (main)",
    "sys.executable": _executable,
    "sys.prefix": lambda ev: ev.environment.interpreter.prefix or unseen_prefix(ev),
    "sys.base_prefix": lambda ev: ev.environment.interpreter.base_prefix or unseen_prefix(ev),
    "sys.path": lambda ev: ImportPathList(ev.ask(GetState("path"))),
    "importlib.machinery.EXTENSION_SUFFIXES": lambda ev: list(finder_of(ev.environment).suffixes),
}
_COMPUTED |= {"os.path.pathsep": _COMPUTED["os.pathsep"], "sys.exec_prefix": _COMPUTED["sys.prefix"]}
_COMPUTED["sys.base_exec_prefix"] = _COMPUTED["sys.base_prefix"]


def attribute(ev: Evaluator, holder: Ref, member: str) -> Value:
    """The value behind a dotted name, or else a reference to it."""
    name = f"{_ALIASES.get(holder.name, holder.name)}.{member}"
    name = _ALIASES.get(name, name)
    if not holder.is_standard:
        return (
            _MODES[member]
            if member in _MODES
            else Ref(name, is_standard=False)
            if len(name) < 200
            else UNKNOWN
        )
    if name in ev.added_names:
        return ev.added_names[name]
    if _is_absent(name, on_windows(ev)):
        return UNSET
    if name == "os.add_dll_directory" and (ev.environment.interpreter.version or (3, 8)) < (3, 8):
        return UNSET
    if name == "sys.argv" and ev.place_in_application:
        return [UNKNOWN, MORE]
    if name in _FIXED or (member in _MODES and holder.name in ("os", "DLFCN", "cffi.FFI")):
        return _FIXED[name] if name in _FIXED else _MODES[member]
    if name in _COMPUTED:
        return _COMPUTED[name](ev)
    if name == "sys.meta_path":
        ev.memory.hooked.add(ev.frame.namespace.module.lineage[0].name)
    if member == "in_dll":
        return Ref("ctypes.in_dll")
    if (
        holder.name in ("ctypes.cdll", "ctypes.pydll", "ctypes.windll")
        and name not in MODELS
        and member[0] != "_"
    ):
        return ev.call(Ref("ctypes.CDLL"), [member])
    return (
        holder.name.rpartition(".")[2] if member == "__name__" else Ref(name) if len(name) < 200 else UNKNOWN
    )


@lru_cache(maxsize=2**12)
def _is_absent(name: str, is_windows: bool) -> bool:
    return bool(
        _NEVER.fullmatch(name) or (_NOT_ON_WINDOWS if is_windows else _ONLY_ON_WINDOWS).fullmatch(name)
    )


def is_known_to_exist(ev: Evaluator, holder: Ref, member: str) -> bool:
    name = f"{holder.name}.{member}"
    if name in MODELS or _ONLY_ON_WINDOWS.fullmatch(name) or _NOT_ON_WINDOWS.fullmatch(name):
        return True
    is_alike = ev.environment.platform.system == host_platform().system
    is_no_older = (ev.environment.interpreter.version or (3, 0)) >= sys.version_info[:2]
    return is_alike and is_no_older and hasattr({"os": os, "sys": sys}.get(holder.name, UNSET), member)


def set_attribute(ev: Evaluator, holder: Ref, member: str, value: Value) -> None:
    name = f"{holder.name}.{member}"
    if name == "sys.path" and isinstance(value, list):
        texts = (path_text(item.item if isinstance(item, Maybe) else item) for item in value)
        ev.ask(SetState("path", tuple(UNKNOWN if text is None else text for text in texts)))
    elif _NEVER.fullmatch(name) or (holder.name == "builtins" and not hasattr(builtins, member)):
        ev.store(ev.added_names, name, value)
