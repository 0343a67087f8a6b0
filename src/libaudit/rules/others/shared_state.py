"""Two copies of a C++ library that share one registry.

GCC makes the static variable of an inline function a unique symbol, and glibc gives the whole process the
first of that name, even across local scopes (G39). Each copy then fills one table as if it were alone.
"""

import re
from collections import defaultdict
from collections.abc import Iterator
from itertools import permutations
from typing import NamedTuple

from libaudit.binaries.elf.binary import ElfBinary
from libaudit.binaries.records import Binary
from libaudit.loader.process import closure
from libaudit.loader.records import LoadedObject
from libaudit.memo import remembered
from libaudit.packages.demands import with_requirements
from libaudit.process.contenders import Group, Survey, every_pair
from libaudit.process.run import Run
from libaudit.results import Severity
from libaudit.rules.drafts import (
    Draft,
    Proposal,
    describe_imports,
    evidence_for,
    name_of,
    owner_name,
    some_symbols,
    stem_of,
)
from libaudit.rules.others.captures import captured
from libaudit.runtimes import cxx

_GUARD = "_ZGV"
# Most such variables are constants or caches, which copies can share. Only a name tells the others.
_STATE = re.compile("registry|singleton|instance|factor(y|ies)", re.IGNORECASE)
_REGISTRY = re.compile("registry", re.IGNORECASE)


class Merged(NamedTuple):
    first: LoadedObject
    second: LoadedObject
    names: list[str]


@remembered
def _state_of(binary: Binary) -> frozenset[str]:
    """The unique variables that a constructor sets up at run time, and that are named as shared state."""
    unique = binary.symbols.unique if isinstance(binary, ElfBinary) else frozenset()
    guarded = (f"_Z{name.removeprefix(_GUARD)}" for name in unique if name.startswith(_GUARD))
    return frozenset(name for name in guarded if _STATE.search(name) and not cxx.is_standard(name))


def _harmful(names: frozenset[str], one: Binary, other: Binary) -> list[str]:
    """Unrelated libraries share the singletons of the headers that they include, and are meant to."""
    are_copies = stem_of(one) == stem_of(other) and one.soname is not None
    return sorted(name for name in names if are_copies or _REGISTRY.search(name))


@remembered
def merged_registries(run: Run) -> list[Merged]:
    found = []
    holders = {loaded.binary: loaded for loaded in run.objects if _state_of(loaded.binary)}
    for binary, second in holders.items():
        for provider in dict.fromkeys(b.provider for b in second.bindings if b.provider in holders):
            first = holders[provider]
            if run.owner(first) is run.owner(second) or _are_built_together(run, first, second):
                continue
            if names := _harmful(second.bound_to(provider) & _state_of(binary), binary, provider):
                found.append(Merged(first, second, names))
    return found


def _are_built_together(run: Run, one: LoadedObject, other: LoadedObject) -> bool:
    """A library and its users are meant to share its registry, which is what unique symbols are for."""
    pairs = permutations((run.owner(one), run.owner(other)))
    if any(needed in with_requirements(run.environment, user) for needed, user in pairs):
        # Users of its headers share only weak symbols with it, and a second copy has its functions too.
        common = one.binary.symbols.defined & other.binary.symbols.defined
        if not captured(one.binary, common, other.binary):
            return True
    below = [{loaded.binary for loaded in closure([side])} for side in (one, other)]
    return run.added_by(one) is run.added_by(other) or any(
        _state_of(common) & _state_of(one.binary) & _state_of(other.binary) for common in below[0] & below[1]
    )


def check(run: Run) -> Iterator[Draft]:
    for first, second, names in merged_registries(run):
        imports = run.imports_of(map(run.reached_by, (first, second)))
        owners = sorted({run.owner(first).key, run.owner(second).key})
        yield Draft(
            "symbol-interposed",
            Severity.WARNING,
            f"{describe_imports(run, imports)} makes {owner_name(run, first)} {name_of(first)} and "
            f"{owner_name(run, second)} {name_of(second)} share one registry",
            ("shared state", *owners),
            common_cause=("shared state", cxx.namespace_of(names[0].replace("_ZZ", "_Z", 1)) or names[0]),
            details=[
                f"the loader merges unique symbols, even between local scopes: {some_symbols(names)}",
                "each copy registers its own entries there, which can fail as duplicates, in either order",
            ],
            evidence=[evidence_for(run, "holds it", first), evidence_for(run, "shares it", second)],
            imports=imports,
            terms=names,
            modules=[run.reached_by(loaded).request.name for loaded in (first, second)],
            proposals=[
                Proposal(
                    f"take {run.package_of(first).name} and {run.package_of(second).name} from one channel, "
                    "so that they share one copy of the library"
                )
            ],
        )


def scenarios(survey: Survey) -> Iterator[Group]:
    holders = defaultdict(list)
    for contender in survey.contenders:
        binary = contender.loaded.binary
        for name in sorted(_state_of(binary)):
            is_registry = _REGISTRY.search(name)
            holders[name, None if is_registry else stem_of(binary)].append(contender)
    for found in dict.fromkeys(map(tuple, holders.values())):
        by_owner = {c.profile.run.owner(c.loaded): c for c in reversed(found)}
        yield from every_pair((contender.loaded.binary, contender) for contender in by_owner.values())
