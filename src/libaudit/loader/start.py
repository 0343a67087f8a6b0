"""Chooses the loader for a platform."""

from libaudit.errors import TargetError
from libaudit.loader.glibc import GlibcProcess
from libaudit.loader.process import Process
from libaudit.loader.records import Machine


def start_process(machine: Machine) -> Process:
    if machine.platform.libc == "glibc":
        return GlibcProcess(machine)
    raise TargetError(f"{machine.platform} environments cannot be audited")
