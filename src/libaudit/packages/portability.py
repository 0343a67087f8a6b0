"""What a Linux wheel's files need beyond what its platform tag promises."""

import os
import re
from typing import NamedTuple

from libaudit.binaries.elf.binary import ElfBinary
from libaudit.binaries.records import Link
from libaudit.memo import remembered
from libaudit.packages.distributions import Distribution
from libaudit.packages.environment import Environment
from libaudit.systems.named import NamedSystem, promised_by
from libaudit.wording import numbers_in

_PLATFORM_TAG = re.compile(r"(?im)^tag\s*:\s*\S+-(\S+)\s*$")


class Excess(NamedTuple):
    """One file's."""

    binary: ElfBinary
    versions: tuple[str, ...]
    libraries: tuple[str, ...]


@remembered
def platform_tags(environment: Environment, wheel: Distribution) -> tuple[str, ...]:
    if wheel.key in environment.given_wheels:
        return environment.given_wheels[wheel.key]
    record = next(
        (name for name in wheel.files if name.endswith(".dist-info/WHEEL") and name.count("/") == 1), None
    )
    text = record and environment.files.read_text(os.path.join(wheel.base, record))
    return tuple(tag.lower() for tags in _PLATFORM_TAG.findall(text or "") for tag in tags.split("."))


@remembered
def promise_of(environment: Environment, wheel: Distribution) -> NamedSystem | None:
    """The oldest system that its tags let it be installed on. None for a plain `linux` tag."""
    machine, libc = environment.platform.machine, environment.platform.libc
    tags = (tag.removesuffix(f"_{machine}") for tag in platform_tags(environment, wheel))
    systems = (system for tag in tags if (system := promised_by(tag, machine)) and system.libc == libc)
    return min(systems, key=lambda system: numbers_in(system.name), default=None)


def excess_of(environment: Environment, binary: ElfBinary, promise: NamedSystem) -> Excess | None:
    """A library that some wheel in the environment ships is no need of the system."""

    def is_shipped(name: str) -> bool:
        return any(environment.owner(copy.path).kind == "wheel" for copy in environment.copies_of(name))

    outside = [
        need.name
        for need in binary.needs
        if need.link is not Link.AUXILIARY  # the loader does without it
        and not is_shipped(need.name.removeprefix("$ORIGIN/").rpartition("/")[2])
    ]
    versions = tuple(
        need.version
        for need in binary.version_needs
        if need.library in outside and not need.weak and promise.lacks_version(need.version)
    )
    libraries = tuple(name for name in outside if not promise.has_library(name))
    return Excess(binary, versions, libraries) if versions or libraries else None


@remembered
def binaries_of(environment: Environment, wheel: Distribution) -> list[ElfBinary]:
    """Its programs too, whatever their names."""
    store = environment.store
    paths = (os.path.normpath(os.path.join(wheel.base, name)) for name in wheel.files)
    found = (store.examine(path) for path in paths if store.system_of(path) == "linux")
    return [binary for binary in found if isinstance(binary, ElfBinary) and environment.suits(binary)]
