"""Chooses the loader for a platform. Each is imported only when it is needed."""

from libaudit.loader.process import Process
from libaudit.loader.records import Machine


def start_process(machine: Machine) -> Process:
    if machine.platform.system == "windows":
        from libaudit.loader.windows import WindowsProcess

        return WindowsProcess(machine)
    if machine.platform.system == "macos":
        from libaudit.loader.dyld import DyldProcess

        return DyldProcess(machine)
    if machine.platform.libc == "musl":
        from libaudit.loader.musl import MuslProcess

        return MuslProcess(machine)
    from libaudit.loader.glibc import GlibcProcess

    return GlibcProcess(machine)
