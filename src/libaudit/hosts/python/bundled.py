"""What a bundle does when it is started."""

import os

from libaudit.hosts.python.modules import extension_at
from libaudit.packages.environment import Environment
from libaudit.process.run import Certainty, Request


def requests_of_bundle(environment: Environment) -> list[Request] | None:
    """None for one that names no entry point, and so stands for all its packages."""
    bundle = environment.bundle
    assert bundle
    if bundle.entry_point:
        return [Request(bundle.entry_point.partition(":")[0])]
    if not bundle.script or os.path.basename(bundle.script) != "__main__.py":
        return None
    requests = [Request("__main__"), *(Request(name, Certainty.OPTIONAL) for name in bundle.later_imports)]
    if environment.interpreter.frozen_library:
        # It holds only what something in it may import.
        modules = filter(None, (extension_at(environment, file) for file in environment.native_files))
        requests += (Request(module.name, Certainty.PRIVATE) for module in modules)
    return requests
