"""The module that a person would import, for a private one that only the survey names."""

import itertools
import os
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

from libaudit.hosts.python.known import find_module
from libaudit.memo import remembered
from libaudit.packages.environment import Environment
from libaudit.process.host import Host
from libaudit.process.run import Certainty, Request

_MOST_TRIED = 3


def public_request(host: Host, request: Request) -> Request:
    """The first of the likely ones whose import is seen to reach it, or else the request itself."""
    is_private = not request.is_library and request.certainty < Certainty.NAMED and "._" in request.name
    module = find_module(host.environment, request.name) if is_private else None
    if module is None:
        return request
    names = itertools.chain([public_part(request.name)], _mentioning(host.environment, request.name))
    for name in itertools.islice(filter(None, names), 1 + _MOST_TRIED):
        run = host.run([Request(name)])
        if any(a.is_decided and a.importers[-1:] == (module,) for a in run.attempts):
            return replace(request, name=name)
    return request


def public_part(name: str) -> str:
    return ".".join(itertools.takewhile(lambda part: not part.startswith("_"), name.split(".")))


def _mentioning(environment: Environment, name: str) -> Iterator[str]:
    """The public modules in which imports name its first private part most often."""
    package = public_part(name)
    private = name[len(package) :].strip(".").partition(".")[0]
    mention = re.compile(rf"\b{re.escape(private)}\b")
    top = find_module(environment, name.partition(".")[0])
    lines = _import_lines(environment, top.folders[0], top.name) if top and top.folders else []
    counts = Counter(module for module, line in lines if module != package and mention.search(line))
    yield from (module for module, _ in counts.most_common())


@remembered
def _import_lines(environment: Environment, top: str, package: str) -> list[tuple[str, str]]:
    """Each with the public module that it belongs to."""
    files, pending = environment.files, [(top, package)]
    found: list[tuple[str, str]] = []
    for folder, name in pending:
        for entry, is_folder in files.entries(folder).items():
            path, stem = os.path.join(folder, entry), entry.removesuffix(".py")
            if not stem.isidentifier() or stem.startswith(("test", "conftest", "__pycache__")):
                continue
            if is_folder and not files.is_link(path):
                pending.append((path, f"{name}.{stem}"))
            elif entry.endswith(".py"):
                lines = re.findall(rb"(?m)^(?:from|import) .*", files.read_bytes(path) or b"")
                found += ((public_part(f"{name}.{stem}"), line.decode("latin-1")) for line in lines)
    return found
