"""Chooses the loader for a platform."""

import importlib

from libaudit.loader.process import Process
from libaudit.loader.records import Machine

_LOADERS = {
    "glibc": "GlibcProcess",
    "musl": "MuslProcess",
    "windows": "WindowsProcess",
    "dyld": "DyldProcess",
}


def start_process(machine: Machine) -> Process:
    name = machine.platform.libc or {"windows": "windows", "macos": "dyld"}[machine.platform.system]
    process: Process = getattr(importlib.import_module(f"libaudit.loader.{name}"), _LOADERS[name])(machine)
    return process
