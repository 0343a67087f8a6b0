"""Whether the machine's own libraries are the ones that an environment will meet."""

import os
import re
import sys
from dataclasses import replace

from libaudit.binaries.contents import find_text
from libaudit.binaries.elf.binary import ElfBinary
from libaudit.binaries.records import Binary
from libaudit.binaries.store import BinaryStore
from libaudit.loader.records import Machine
from libaudit.platforms import Platform
from libaudit.wording import numbers_in

_SYSTEM_FOLDER = re.compile(r"(/usr)?/lib(64|/\w+-linux-\w+)?")
_MACHINE_ALIASES = {"amd64": "x86_64", "arm64": "aarch64", "x86": "i686"}


def host_platform() -> Platform:
    machine = _host_machine().lower()
    machine = _MACHINE_ALIASES.get(machine, machine)
    if sys.platform == "win32":
        return Platform("windows", machine)
    if sys.platform == "darwin":
        return Platform("macos", machine)
    return Platform("linux", machine, "glibc")


def _host_machine() -> str:
    if sys.platform == "win32":  # platform.machine() asks WMI, whose call ends the process under wine
        return os.environ.get("PROCESSOR_ARCHITEW6432") or os.environ.get("PROCESSOR_ARCHITECTURE", "amd64")
    return os.uname().machine


def system_file_name(request: str, machine: Machine) -> str:
    """The bare name of a path in a folder where packages put libraries. Any other request stays as it is."""
    folder, name = os.path.split(request.removeprefix(machine.store.files.root))
    return name if _SYSTEM_FOLDER.fullmatch(folder) else request


def system_loader(store: BinaryStore, platform: Platform) -> str | None:
    """The path of the system's own `ld.so` for this platform, if it has one."""
    prefixes = ("ld-musl-",) if platform.libc == "musl" else ("ld-linux", "ld64.so", "ld.so.1")
    for folder in map(store.files.locate, ("/lib64", "/lib")):
        for name in store.files.entries(folder):
            binary = store.examine(os.path.join(folder, name)) if name.startswith(prefixes) else None
            if isinstance(binary, Binary) and binary.platform.machine == platform.machine:
                return os.path.join(folder, name)
    return None


def has_system_for(store: BinaryStore, platform: Platform, runs_here: bool = False) -> bool:
    """`runs_here`: the environment has an interpreter, so it is meant for the loader that is here.

    Packages alone are not meant for a second loader, such as musl-tools or multiarch installs.
    """
    if platform.system == "macos":
        return store.files.is_file(store.files.locate("/usr/lib/dyld"))
    if platform.system != "linux" or system_loader(store, platform) is None:
        return False
    return runs_here or _is_native(store, platform)


def _is_native(store: BinaryStore, platform: Platform) -> bool:
    for path in ("/bin/sh", "/usr/bin/env"):
        program = store.examine(store.files.locate(path))
        if isinstance(program, ElfBinary) and program.platform.libc:
            return program.platform == platform
    # An image may have no shell. musl is often a guest on glibc, and hardly ever the other way round.
    return platform.libc != "musl" or system_loader(store, replace(platform, libc="glibc")) is None


def release_of(ld_so: Binary) -> tuple[int, ...] | None:
    """glibc's. Before 2.33 ld.so holds no version text, but its real name does."""
    named = re.fullmatch(r"ld-(\d+\.\d+)\.so", ld_so.name)
    text = find_text(ld_so, rb"release version (\d+\.\d+)") or (named and named[1])
    return numbers_in(text) if text else None


def glibc_release(store: BinaryStore, platform: Platform) -> tuple[int, ...] | None:
    path = system_loader(store, platform) if platform.libc == "glibc" else None
    ld_so = store.examine(path) if path else None
    return release_of(ld_so) if isinstance(ld_so, Binary) else None
