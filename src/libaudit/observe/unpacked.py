"""PyInstaller's one-file form unpacks itself into a folder that is gone by the time of the audit."""

import re

from libaudit.observe.records import Trace

_FOLDER = re.compile(r"^/.*?/_MEI\w+(?=/)")


def point_into_bundle(trace: Trace, top: str) -> None:
    """Rewrites the trace's paths, so that they name the bundle's members."""

    def moved(text: str) -> str:
        return _FOLDER.sub(lambda _: top, text)

    for load in (trace.start, *trace.loads):
        load.name, load.caller = moved(load.name), moved(load.caller)
        load.mapped = {moved(name): moved(path) for name, path in load.mapped.items()}
        load.unmapped = set(map(moved, load.unmapped))
        load.unmet = load.unmet and (load.unmet[0], moved(load.unmet[1]))
        load.error = load.error and moved(load.error)
