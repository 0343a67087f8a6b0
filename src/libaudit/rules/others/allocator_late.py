"""A replacement allocator that arrives after start-up (A2, A3)."""

from collections.abc import Iterator

from libaudit.binaries.records import Binary
from libaudit.claims import Prints
from libaudit.loader.records import LoadedObject
from libaudit.process.contenders import Group, Survey, both_ways
from libaudit.process.run import Run
from libaudit.results import Severity
from libaudit.rules import remedies
from libaudit.rules.drafts import Draft, Proposal, describe_imports, evidence_for, name_of, packages_of
from libaudit.rules.rule import Rule
from libaudit.runtimes import allocators, cxx

_CALLS = allocators.ALLOCATE | allocators.RELEASE


def _check(run: Run) -> Iterator[Draft]:
    for allocator in run.objects:
        name = allocators.identify(allocator.binary)
        if name is None or run.is_from_the_start(allocator):
            continue
        crossing = _crossing(run, allocator)
        if crossing is None:
            continue
        imports = run.imports_of(map(run.added_by, (allocator, *crossing)))
        served, unserved = crossing
        yield Draft(
            "allocator-late",
            Severity.WARNING,
            f"{describe_imports(run, imports)} can corrupt the heap: "
            f"{name} arrives after start-up and serves {name_of(served)}, but not {name_of(unserved)}",
            (name,),
            details=["a block that one of them allocates and the other frees goes to the wrong allocator"],
            symptom="free(): invalid pointer",
            claim=Prints(r"free\(\): invalid pointer", at_import=False),
            evidence=[
                evidence_for(run, name, allocator),
                evidence_for(run, "served", served),
                evidence_for(run, "not served", unserved),
            ],
            imports=imports,
            modules=packages_of(run, crossing),
            proposals=[
                *remedies.preload(run, allocator.binary, f"preload {name}, so that it serves everything"),
                Proposal(f"use a build that does not link {name}"),
            ],
        )


def _crossing(run: Run, allocator: LoadedObject) -> tuple[LoadedObject, LoadedObject] | None:
    """An object that the allocator serves and one that it does not, of which one needs the other."""
    for user in run.objects:
        for library in (edge.target for edge in user.edges if edge.target and user is not allocator):
            # libstdc++ frees its users' strings, and libc hands out blocks for them to free.
            is_cxx = cxx.is_libstdcxx(library.binary)
            if not is_cxx and library.binary.soname != "libc.so.6":
                continue
            calls = frozenset(name for name in _CALLS if name.startswith("_Z") == is_cxx)
            sides = [_served(side, calls, allocator.binary) for side in (user, library)]
            if sides == [True, False] or sides == [False, True]:
                return (user, library) if sides[0] else (library, user)
    return None


def _served(loaded: LoadedObject, calls: frozenset[str], allocator: Binary) -> bool | None:
    providers = {binding.provider for binding in loaded.bindings if binding.symbols & calls}
    return allocator in providers if providers else None


def _scenarios(survey: Survey) -> Iterator[Group]:
    """Each allocator against a user of the shared libstdc++."""
    plain = [contender for contender in survey.contenders if cxx.uses_streams(contender.loaded.binary)][:1]
    for contender in survey.contenders:
        if allocators.identify(contender.loaded.binary):
            yield from both_ways([contender, *plain])


RULE = Rule(
    "allocator-late",
    check=_check,
    scenarios=_scenarios,
    advice="name the allocator in LD_PRELOAD, so that it serves everything",
)
