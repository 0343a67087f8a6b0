"""An index of every library in a set of runs, from which one library's explanation is read."""

import os
from collections import defaultdict
from collections.abc import Iterator, Sequence

from libaudit.binaries.elf.binary import ElfBinary
from libaudit.binaries.records import Binary
from libaudit.loader.records import Fault, LoadedObject, Via
from libaudit.packages.environment import Environment
from libaudit.process.run import Certainty, Run
from libaudit.results import Dependency, Match
from libaudit.runtimes.describe import runtime_name

DEEPEST = 40
FAILED = frozenset(fault.value for fault in Fault)
"""The `via` of a need that was not found. A delay load, for one, has not been sought yet."""


class Libraries:
    def __init__(self, environment: Environment, runs: Sequence[Run]) -> None:
        self._environment = environment
        self.loads: dict[Binary, list[tuple[Run, LoadedObject]]] = defaultdict(list)
        self.missing: dict[str, list[Binary]] = defaultdict(list)
        self._needed_by: dict[Binary, dict[Binary, str]] = defaultdict(dict)
        for run in runs:
            for loaded in (loaded for attempt in run.attempts for loaded in attempt.outcome.added):
                self.loads[loaded.binary].append((run, loaded))
                for edge in loaded.edges:
                    if edge.target:
                        self._needed_by[edge.target.binary][loaded.binary] = edge.name
                    elif edge.via != Via.ASSUMED:
                        self.missing[edge.name].append(loaded.binary)

    def __iter__(self) -> Iterator[Binary]:
        return iter(self.loads)

    def __contains__(self, binary: Binary) -> bool:
        return binary in self.loads

    def names_of(self, binary: Binary) -> set[str]:
        return {binary.name, binary.soname or binary.name, *self._needed_by.get(binary, {}).values()}

    def typical_load(self, binary: Binary) -> tuple[Run, LoadedObject] | None:
        """As the most direct import loads it."""

        def directness(load: tuple[Run, LoadedObject]) -> tuple[int, int]:
            attempt = load[0].added_by(load[1])
            return -attempt.request.certainty, len(attempt.importers)

        return min(self.loads.get(binary, ()), key=directness, default=None)

    def match(self, binary: Binary, in_detail: bool) -> Match:
        """Finding the public import behind each chain takes simulations, which a long list can spare."""
        environment, load = self._environment, self.typical_load(binary)
        imported = [
            (run, o)
            for run, o in self.loads.get(binary, ())
            if run.added_by(o).request.certainty > Certainty.PLUGIN
        ]
        chains = dict.fromkeys(usual_chain(run, o) if in_detail else run.chain(o) for run, o in imported)
        copies = [copy for name in sorted(self.names_of(binary)) for copy in environment.copies_of(name)]
        if load and binary.soname:
            copies += (copy for copy, _ in load[0].process.findable(binary.soname, load[1].parent))
        return Match(
            library=environment.library(binary.path),
            facts=tuple(_facts(binary)),
            needs=_needs(*load, {load[1]}, 0)
            if load
            else tuple(Dependency(n.name, None, "not searched") for n in binary.needs),
            needed_by=tuple(environment.library(user.path) for user in self._needed_by.get(binary, ())),
            chains=tuple(sorted(chains, key=lambda chain: (len(chain), chain))),
            other_copies=tuple(
                environment.library(copy.path) for copy in dict.fromkeys(copies) if copy is not binary
            ),
        )


def usual_chain(run: Run, loaded: LoadedObject) -> tuple[str, ...]:
    """From the module that a person would import."""
    chain, request = run.chain(loaded), run.added_by(loaded.ancestry[0]).request
    return (run.host.usual_request(request).name, *chain[1:]) if chain[0] == request.name else chain


def _facts(binary: Binary) -> Iterator[str]:
    yield f"{binary.format} for {binary.platform}"
    if runtime := runtime_name(binary):
        yield runtime
    if binary.soname and binary.soname != binary.name:
        yield f"soname {binary.soname}"
    if isinstance(binary, ElfBinary):
        if binary.rpath or binary.runpath:
            yield f"RPATH {binary.rpath}" if binary.rpath else f"RUNPATH {binary.runpath}"
        if binary.packed:
            yield "packed with UPX"
        if binary.executable_stack:
            yield "asks for an executable stack"


def is_cut(needs: Sequence[Dependency], depth: int = 0) -> bool:
    """Whether the tree goes on below the depth that is shown."""
    return any(is_cut(need.needs, depth + 1) if depth < DEEPEST else need.repeated for need in needs)


def _needs(run: Run, loaded: LoadedObject, shown: set[LoadedObject], depth: int) -> tuple[Dependency, ...]:
    """A library is expanded once, under the object that first loaded it where that is in the tree."""
    expanded = [e.target for e in loaded.edges if e.target and e.target not in shown and depth < DEEPEST]
    shown.update(expanded)
    needs = []
    for edge in loaded.edges:
        if edge.target is None:
            places = run.process.candidates(edge.name, loaded) if isinstance(edge.via, Fault) else ()
            tried = tuple(f"{os.path.dirname(place.path)} [{place.via}]" for place in places)
            needs.append(Dependency(edge.name, None, str(edge.via), tried=tried))
        else:
            is_first = edge.target in expanded
            inner = _needs(run, edge.target, shown, depth + 1) if is_first else ()
            library = run.environment.library(edge.target.binary.path)
            repeated, runtime = not is_first and bool(edge.target.edges), runtime_name(edge.target.binary)
            needs.append(
                Dependency(edge.name, library, str(edge.via), inner, repeated, runtime=runtime or "")
            )
    return tuple(needs)
