"""Tells the loader which of this machine's files a named system would not share."""

from functools import cache

from libaudit.errors import TargetError
from libaudit.files.system import is_within
from libaudit.loader.records import OtherSystem
from libaudit.memo import remembered
from libaudit.packages.environment import Environment
from libaudit.systems.named import named_system

_SYSTEM_FOLDERS = ("/usr", "/lib", "/lib64")


@remembered
def other_system(environment: Environment, name: str | None) -> OtherSystem | None:
    """None also for an environment that is not for Linux. Raises TargetError if it cannot run there."""
    platform = environment.platform
    if name is None or platform.system != "linux":
        return None
    system = named_system(name, platform.machine)
    if system is None:
        raise TargetError(
            f"there is no data for {name} on {platform.machine}, which {environment.name} is for"
        )
    if platform.libc and system.libc != platform.libc:
        raise TargetError(f"{environment.name} is built for {platform.libc}, and {name} has {system.libc}")
    interpreter = environment.interpreter
    prefix = interpreter.prefix if environment.kind in ("venv", "conda") else None
    own = prefix and environment.files.real(prefix)

    @cache
    def is_local(path: str) -> bool:
        is_outside = environment.owner(path).kind == "system" and not (own and is_within(path, own))
        return is_outside and any(is_within(path, folder) for folder in _SYSTEM_FOLDERS)

    @cache
    def is_replaced(path: str) -> bool:
        """A conda prefix takes its Python along."""
        return is_local(path) or (environment.kind != "conda" and environment.owner(path).kind == "stdlib")

    return OtherSystem(system, is_local, is_replaced)
