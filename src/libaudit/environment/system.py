"""Whether the machine's own libraries are the ones that an environment will meet."""

import os
import platform as host
import sys

from libaudit.binaries.records import Binary
from libaudit.binaries.store import BinaryStore
from libaudit.platforms import Platform

_MACHINE_ALIASES = {"amd64": "x86_64", "arm64": "aarch64"}


def host_platform() -> Platform:
    machine = host.machine().lower()
    machine = _MACHINE_ALIASES.get(machine, machine)
    if sys.platform == "win32":
        return Platform("windows", machine)
    if sys.platform == "darwin":
        return Platform("macos", machine)
    return Platform("linux", machine, "glibc")


def system_loader(store: BinaryStore, platform: Platform) -> str | None:
    """The path of the system's own `ld.so` for this platform, if it has one."""
    prefixes = ("ld-musl-",) if platform.libc == "musl" else ("ld-linux", "ld64.so", "ld.so.1")
    for folder in map(store.files.locate, ("/lib64", "/lib")):
        for name in store.files.entries(folder):
            binary = store.examine(os.path.join(folder, name)) if name.startswith(prefixes) else None
            if isinstance(binary, Binary) and binary.platform.machine == platform.machine:
                return os.path.join(folder, name)
    return None


def has_system_for(store: BinaryStore, platform: Platform) -> bool:
    return platform.system == "linux" and system_loader(store, platform) is not None
