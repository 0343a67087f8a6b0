"""Turns contending contenders into the imports that a user would write, and simulates them."""

import gc
import itertools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from libaudit.binaries.records import Binary
from libaudit.process.contenders import Contender
from libaudit.process.run import Certainty, Request, Run

if TYPE_CHECKING:
    from libaudit.hosts.python.host import PythonHost


class Scenarios:
    def __init__(self, host: "PythonHost") -> None:
        self._host = host
        self._reach: dict[Request, set[Binary]] = {}

    def play(self, groups: Iterable[Sequence[Contender]]) -> Iterator[Run]:
        played = set()
        for group in groups:
            requests = tuple(dict.fromkeys(map(self._request_for, group)))
            if requests not in played:
                played.add(requests)
                run = self._host.run(requests)
                run.host_state = None  # it imports no more, and after a failure it has modules of its own
                gc.collect(0)
                yield run

    def _request_for(self, contender: Contender) -> Request:
        """The outermost import that is found to load the contender's file."""
        request, distribution = contender.request, contender.profile.distribution
        if distribution.kind == "stdlib":
            wishes = [replace(request, name=request.name.lstrip("_"))]
        else:
            public = itertools.takewhile(lambda part: not part.startswith("_"), request.name.split("."))
            wishes = [
                replace(request, name=".".join(public), certainty=max(request.certainty, Certainty.OPTIONAL))
            ]
        root = contender.loaded.ancestry[0].binary
        return next(
            (w for w in wishes if w.name and w.name != request.name and root in self._reached(w)), request
        )

    def _reached(self, request: Request) -> set[Binary]:
        if request not in self._reach:
            run = self._host.run([request])
            self._reach[request] = {
                loaded.binary for loaded in run.objects if run.reached_by(loaded).is_decided
            }
        return self._reach[request]
