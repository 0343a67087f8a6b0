"""A shared library whose calls to itself land in a copy that the package which loads it exports.

The library is bound once, in the scope of that first load. Whoever uses it later enters the library, and
carries on in the other copy, with the structures of the first.
"""

from collections.abc import Iterator
from typing import NamedTuple

from libaudit.binaries.records import Binary
from libaudit.loader.records import LoadedObject
from libaudit.memo import remembered
from libaudit.process.contenders import Group, Survey
from libaudit.process.run import Run
from libaudit.results import Severity
from libaudit.rules import remedies
from libaudit.rules.drafts import (
    Draft,
    Proposal,
    describe_imports,
    evidence_for,
    evidence_through,
    name_of,
    owner_name,
    some_symbols,
    stem_of,
)
from libaudit.rules.others.captures import captured, is_twin
from libaudit.runtimes import blas, zlib
from libaudit.wording import counted

_MOST_HOOKS = 2
"""A library may leave a few functions for its users to replace, as BLAS does with `xerbla_`."""
_LEAST_SHARE = 0.01
"""Of the smaller one's exports. Less is a few borrowed routines, as ScaLAPACK has of LAPACK's."""


class Captured(NamedTuple):
    library: LoadedObject
    captor: LoadedObject
    names: list[str]


@remembered
def captured_libraries(run: Run) -> list[Captured]:
    found = []
    is_global = set(run.process.global_scope)  # a global copy takes the users' own calls too
    for attempt in run.attempts[1:]:
        if attempt.outcome.problems or len(attempt.outcome.added) < 2:
            continue
        local = {
            o.binary: o for o in attempt.outcome.added if o not in is_global and o.binary.format == "ELF"
        }
        for library in local.values():
            for provider in dict.fromkeys(b.provider for b in library.bindings if b.provider in local):
                if run.owner(provider) is not run.owner(library):
                    own = library.binary.symbols.defined
                    names = captured(library.binary, library.bound_to(provider) & own, provider)
                    is_copy = names and _holds_a_copy(provider, library.binary, len(names))
                    if is_copy and not _are_one_release(library.binary, provider):
                        found.append(Captured(library, local[provider], sorted(names)))
    return found


def _holds_a_copy(captor: Binary, library: Binary, taken: int) -> bool:
    its, own = captor.symbols.defined, library.symbols.defined
    return own <= its or (taken > _MOST_HOOKS and len(its & own) >= _LEAST_SHARE * min(len(its), len(own)))


def _are_one_release(one: Binary, other: Binary) -> bool:
    return is_twin(one, other) or (zlib.release(one) is not None and zlib.release(one) == zlib.release(other))


def check(run: Run) -> Iterator[Draft]:
    for library, captor, names in captured_libraries(run):
        loading = run.package_of(library)
        for user in run.objects:
            if user is not library and run.package_of(user) is not loading and user.bound_to(library.binary):
                yield _draft(run, Captured(library, captor, names), user)


def _draft(run: Run, capture: Captured, user: LoadedObject) -> Draft:
    library, captor, names = capture
    imports = run.imports_of([run.added_by(library), run.reached_by(user)])
    is_harmless = zlib.are_its_names(names) and zlib.share_layout(library.binary, captor.binary)
    return Draft(
        "symbol-interposed",
        Severity.NOTE if is_harmless else Severity.WARNING,
        f"{describe_imports(run, imports)} gives {run.package_of(user).name} a {name_of(library)} "
        f"whose own calls go to the copy in {owner_name(run, captor)} {name_of(captor)}",
        ("own calls", stem_of(library.binary), run.owner(captor).key),
        details=[
            f"{name_of(library)} was first loaded with {name_of(captor)}, "
            f"and took {counted(len(names), 'symbol')} of its own from there: {some_symbols(names)}",
            *(
                ["these releases of zlib lay out their streams alike, so the mixture works"]
                if is_harmless
                else []
            ),
        ],
        evidence=[
            evidence_for(run, "exports a copy", captor),
            evidence_for(run, "captured", library),
            evidence_through(run, "user", user, user),
        ],
        imports=imports,
        terms=names,
        modules=[run.reached_by(user).request.name],
        proposals=[*remedies.reorder(run, imports), _remedy(library, captor)],
    )


def _remedy(library: LoadedObject, captor: LoadedObject) -> Proposal:
    if blas.is_whole(library.binary) and blas.is_whole(captor.binary):
        return Proposal(f"install builds that use only one of {name_of(captor)} and {name_of(library)}")
    its, own = captor.binary.symbols.defined, library.binary.symbols.defined
    is_the_original = captor.binary.soname is not None and len(its) < len(own)
    if is_the_original or stem_of(library.binary) == stem_of(captor.binary):
        return Proposal(f"link {name_of(library)} with -Bsymbolic-functions, which keeps its calls within it")
    return Proposal(f"link {name_of(captor)} with -Wl,--exclude-libs,ALL, which hides its static copy")


def scenarios(survey: Survey) -> Iterator[Group]:
    for profile in survey.profiles:
        for library in dict.fromkeys(capture.library for capture in captured_libraries(profile.run)):
            if first := survey.by_object.get(library):
                users = {
                    user.profile: user
                    for user in reversed(survey.contenders)
                    if any(binding.provider.soname == name_of(library) for binding in user.loaded.bindings)
                    and user.loaded.binary.soname != name_of(library)
                }
                yield from ((first, user) for user in reversed(users.values()))
