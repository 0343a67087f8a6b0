"""What Python says of its machine and its installation, and the process's variables and flags."""

import os
import re

from libaudit.hosts.python.evaluator.models import windows
from libaudit.hosts.python.evaluator.models.constants import on_windows, pointer_size, unseen_prefix
from libaudit.hosts.python.evaluator.models.registry import models
from libaudit.hosts.python.evaluator.state import Evaluator
from libaudit.hosts.python.evaluator.steps import GetState, GetVariable, OpenUnknown, PutVariable, SetState
from libaudit.hosts.python.evaluator.values import MORE, UNKNOWN, UNSET, Ref, Value, path_text, record
from libaudit.hosts.python.modules import finder_of
from libaudit.loader.system import glibc_release
from libaudit.wording import dotted

models("platform.system")(lambda ev: ev.environment.platform.platform_system)
models("platform.python_implementation")(lambda ev: "CPython")
models("platform.architecture")(lambda ev, *_: (f"{8 * pointer_size(ev)}bit", UNKNOWN))
models("platform.platform")(
    lambda ev, *_, **__: f"{ev.environment.platform.platform_system}-0-{_machine(ev)}"
)
models("platform.python_version")(
    lambda ev: f"{dotted(v)}.99" if (v := ev.environment.interpreter.version) else UNKNOWN
)
models("platform.python_version_tuple")(
    lambda ev: (*map(str, v), "99") if (v := ev.environment.interpreter.version) else UNKNOWN
)
models("platform.mac_ver")(
    lambda ev: UNKNOWN if ev.environment.platform.system == "macos" else ("", ("",) * 3, "")
)
models("sys.getfilesystemencoding", "sys.getdefaultencoding")(lambda ev: "utf-8")
models("site.getsitepackages")(lambda ev: list(ev.environment.import_path.sites))
models("site.getusersitepackages")(lambda ev: os.path.join(unseen_prefix(ev), "user"))
models("ctypes.sizeof")(lambda ev, kind: pointer_size(ev) if kind in _POINTERS else UNKNOWN)
models("sys.getdlopenflags")(lambda ev: ev.ask(GetState("mode")))
_POINTERS: list[Value] = [
    Ref(f"ctypes.c_{name}") for name in ("void_p", "voidp", "size_t", "char_p", "ssize_t")
]


@models("platform.machine")
def _machine(ev: Evaluator) -> Value:
    platform = ev.environment.platform
    if platform.system == "windows" and platform.machine == "i686":
        return UNKNOWN  # it names the machine's processor, not Python's
    return platform.platform_machine


@models("platform.uname", "os.uname")
def _uname(ev: Evaluator) -> Value:
    system = ev.environment.platform.platform_system
    return record(
        system=system, node=UNKNOWN, release=UNKNOWN, version=UNKNOWN, machine=_machine(ev), sysname=system
    )


@models("platform.libc_ver")
def _libc(ev: Evaluator) -> Value:
    release = glibc_release(ev.environment.store, ev.environment.platform)
    return ("glibc", dotted(release)) if release else UNKNOWN


@models("sysconfig.get_config_var", "distutils.sysconfig.get_config_var")
def _configuration(ev: Evaluator, name: Value) -> Value:
    interpreter = ev.environment.interpreter
    known = {
        "userbase": unseen_prefix(ev),
        "EXT_SUFFIX": finder_of(ev.environment).suffixes[0],
        "SHLIB_SUFFIX": None if on_windows(ev) else ".so",
        "Py_GIL_DISABLED": int(interpreter.free_threaded),
        "prefix": interpreter.base_prefix or unseen_prefix(ev),
        "LIBDIR": os.path.join(interpreter.base_prefix or unseen_prefix(ev), "lib"),
    }
    platform = ev.environment.platform
    if platform.libc == "glibc" and platform.machine in ("x86_64", "aarch64"):
        known["MULTIARCH"] = f"{platform.machine}-linux-gnu"
    return known.get(name, UNKNOWN) if isinstance(name, str) else UNKNOWN


@models("sysconfig.get_paths")
def _installation_paths(ev: Evaluator) -> dict[Value, Value]:
    sites, prefix = ev.environment.import_path.sites, ev.environment.interpreter.prefix or unseen_prefix(ev)
    return {
        **dict.fromkeys(("purelib", "platlib"), sites[0] if sites else UNKNOWN),
        "data": prefix,
        MORE: UNKNOWN,
    }


models("sysconfig.get_path")(
    lambda ev, name: _installation_paths(ev).get(name, UNKNOWN) if isinstance(name, str) else UNKNOWN
)


models("distutils.sysconfig.get_python_lib")(lambda ev, *_, **__: _installation_paths(ev)["purelib"])


models("platform.win32_ver")(lambda ev: UNKNOWN if ev.environment.platform.system == "windows" else ("",) * 4)


@models("sysconfig.get_platform")
def _platform(ev: Evaluator) -> Value:
    platform = ev.environment.platform
    if platform.system == "windows":
        return {"x86_64": "win-amd64", "aarch64": "win-arm64", "i686": "win32"}.get(platform.machine, UNKNOWN)
    return f"linux-{_machine(ev)}" if platform.system == "linux" else UNKNOWN


@models("sys.setdlopenflags", acts=True)
def _set_mode(ev: Evaluator, mode: Value) -> None:
    ev.ask(SetState("mode", mode) if isinstance(mode, int) else OpenUnknown())


@models("os.getenv", "os.environ.get")
def _variable(ev: Evaluator, key: Value, default: Value = None) -> Value:
    if not isinstance(key, str):
        return UNKNOWN
    if on_windows(ev):
        key = key.upper()
        default = "" if key == "PATH" else default  # every Windows machine has one
    value = ev.ask(GetVariable(key))
    return default if value is UNSET else value


@models("os.environ.__getitem__")
def _required_variable(ev: Evaluator, key: Value) -> Value:
    value = _variable(ev, key, UNSET)
    if value is UNSET and ev.handler_of((raised := ev.error("KeyError", key)).error):
        raise raised
    return UNKNOWN if value is UNSET else value


@models("os.environ.__contains__")
def _is_set(ev: Evaluator, key: Value) -> Value:
    value = _variable(ev, key, UNSET)
    return UNKNOWN if value is UNKNOWN else value is not UNSET


@models("os.environ.__setitem__", "os.putenv", acts=True)
def _set_variable(ev: Evaluator, key: Value, value: Value, only_if_unset: bool = False) -> None:
    if isinstance(key, str):
        key = key.upper() if on_windows(ev) else key
        if key == "PATH" and on_windows(ev) and not only_if_unset:
            windows.change_path(ev, _variable(ev, key), value)
        ev.ask(
            PutVariable(
                key,
                value
                if value is UNSET
                else path_text(value) or ""
                if path_text(value) is not None
                else UNKNOWN,
                only_if_unset,
            )
        )


@models("os.environ.setdefault", acts=True)
def _set_default(ev: Evaluator, key: Value, value: Value) -> Value:
    _set_variable(ev, key, value, only_if_unset=True)
    return _variable(ev, key)


@models("os.environ.pop", "os.environ.__delitem__", "os.unsetenv", acts=True)
def _unset(ev: Evaluator, key: Value, default: Value = None) -> Value:
    value = _variable(ev, key, default)
    _set_variable(ev, key, UNSET)
    return value


@models("os.environ.update", acts=True)
def _update(ev: Evaluator, /, *other: Value, **keywords: Value) -> None:
    table = ev.call(Ref("builtins.dict"), other, dict(keywords))
    if isinstance(table, dict):
        for key, value in table.items():
            _set_variable(ev, key, value)


@models("os.environ.copy")
def _all_variables(ev: Evaluator) -> dict[str, Value]:
    """Only those whose first word the module has, as `NUMBA`, get a value. Others would defeat the cache."""
    source = ev.frame.namespace.source
    text = source.text if source else ""
    return {
        name: ev.ask(GetVariable(name)) if _has_first_word(text, name) else UNKNOWN
        for name in ev.ask(GetState("variables"))
    }


def _has_first_word(text: str, name: str) -> bool:
    word = name.strip("_").partition("_")[0]
    return bool(word and word in text and re.search(rf"(?<![^\W_]){re.escape(word)}(?![^\W_])", text))


models("os.environ.items")(lambda ev: list(_all_variables(ev).items()))
models("os.environ.keys")(lambda ev: list(ev.ask(GetState("variables"))))
