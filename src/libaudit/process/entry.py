"""How an application is started."""

from typing import NamedTuple


class Entry(NamedTuple):
    """What starts an application: a script or a notebook, or else `module` or `module:function`."""

    name: str
    is_module: bool = False
    folder: str | None = None
    """Where a module is started from, unless that is the working folder."""
