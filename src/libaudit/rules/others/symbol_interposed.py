"""A package's calls that land in another package's copy of a library (A4, A5)."""

import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Literal

from libaudit.binaries.elf.binary import ElfBinary
from libaudit.loader.process import closure
from libaudit.loader.records import LoadedObject, Via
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
    severity_of,
    some_symbols,
    stem_of,
)
from libaudit.rules.others import own_calls, shared_state
from libaudit.rules.others.captures import captured, contending_for_symbols, is_twin, registers_llvm_twice
from libaudit.rules.rule import Rule
from libaudit.runtimes import blas, zlib
from libaudit.wording import counted

_C_LIBRARY = ("libc.so.6", "libm.so.6")
_KNOWN_TO_BREAK = 10**6
_FAMILIES = {
    "HDF5": r"H5[A-Z]",
    "protobuf": r"_ZNK?6google8protobuf",
    "OpenSSL": r"(SSL|EVP|OPENSSL|X509)_",
    "BLAS": r"cblas_|LAPACKE?_|[sdcz](gemm|axpy|getrf)_",
    "LLVM": r"_ZNK?4llvm|LLVM[A-Z]",
}


@remembered
def _captures(run: Run) -> list[tuple[LoadedObject, LoadedObject, list[str]]]:
    """Each user, with the provider that captures some of its calls, and those."""
    found = []
    outsiders = {
        loaded.binary: loaded
        for loaded in run.process.global_scope
        if loaded.ancestry[0].via is not Via.PRELOAD and loaded.binary.soname not in _C_LIBRARY
    }
    for user in run.objects:
        for provider in dict.fromkeys(b.provider for b in user.bindings if b.provider in outsiders):
            is_own = run.owner(provider) in (run.owner(user), run.package_of(user))
            if is_own or run.is_from_the_start(user):
                continue
            own = [loaded.binary for loaded in closure([user])]
            if provider in own or any(is_twin(b, provider) or blas.dispatches_to(b, provider) for b in own):
                continue
            bound = user.bound_to(provider)
            # The interpreter holds copies of libc's variables, such as stdout, by design.
            others = (binary for binary in own if binary.soname not in _C_LIBRARY)
            meant = frozenset[str]().union(*(bound & binary.symbols.defined for binary in others))
            names = captured(user.binary, meant, provider)
            if names and not _are_common_blocks(names, user, outsiders[provider]):
                found.append((user, outsiders[provider], sorted(names)))
    return found


def _are_common_blocks(names: frozenset[str], library: LoadedObject, provider: LoadedObject) -> bool:
    """Each user of a Fortran library defines its COMMON blocks too, and all must come to share one."""
    is_data = isinstance(library.binary, ElfBinary) and names <= library.binary.symbols.variables
    return is_data and library in closure([provider])


def _zlib_outcome(
    user: LoadedObject, provider: LoadedObject, names: list[str]
) -> Literal["works", "may break", "breaks"] | None:
    """zlib's interface never changes, so only a stream that passes between unlike releases does harm."""
    if not zlib.are_its_names(names) or zlib.release(provider.binary) is None:
        return None
    others = (b.provider for b in user.bindings if zlib.work_on_streams(b.symbols))
    if all(zlib.share_layout(other, provider.binary) for other in others if zlib.release(other)):
        return "works"
    # A copy's calls to itself count only if someone enters it by a function that the other lacks.
    return "may break" if zlib.release(user.binary) else "breaks"


def _read(run: Run) -> None:
    for user, provider, names in _captures(run):
        _zlib_outcome(user, provider, names)
    own_calls.captured_libraries(run)
    shared_state.merged_registries(run)


def _check(run: Run) -> Iterator[Draft]:
    captures = _captures(run)
    crashing = {
        (run.package_of(user), run.package_of(provider))
        for user, provider, names in captures
        if registers_llvm_twice(user.binary, names, provider.binary)
    }
    for user, provider, names in captures:
        draft = _interposition(run, user, provider, names)
        if (run.package_of(user), run.package_of(provider)) in crashing:
            draft = replace(draft, common_cause=("crash", run.package_of(provider).key))
        yield draft
    yield from own_calls.check(run)
    yield from shared_state.check(run)


def _scenarios(survey: Survey) -> Iterator[Group]:
    yield from contending_for_symbols(survey)
    yield from own_calls.scenarios(survey)
    yield from shared_state.scenarios(survey)


def _interposition(run: Run, user: LoadedObject, provider: LoadedObject, names: list[str]) -> Draft:
    package, source = run.package_of(user), run.added_by(provider)
    imports = run.imports_of([source, run.reached_by(user)])
    family = next(
        (name for name, pattern in _FAMILIES.items() if any(re.match(pattern, n) for n in names)), None
    )
    # The interpreter's zlib and expat capture static copies in many wheels, which are tested that way.
    at_start = run.is_from_the_start(provider)
    what = f"{family} calls" if family else "calls"
    severity = Severity.NOTE if at_start and not family else Severity.WARNING
    details = [f"{counted(len(names), 'symbol')} found in the global scope first: {some_symbols(names)}"]
    mixture = None if at_start else _zlib_outcome(user, provider, names)
    if mixture == "works":
        severity = Severity.NOTE
        details.append("no stream passes between releases of zlib that lay it out differently, so it works")
    elif mixture == "breaks":
        details.append(
            f"zlib {zlib.release(provider.binary)} lacks other functions that {name_of(user)} calls, "
            "so those get its streams in a layout that they reject"
        )
    is_fatal = registers_llvm_twice(user.binary, names, provider.binary)
    if is_fatal:
        severity = severity_of(run.certainty_of_adding(provider), run.reached_by(user).certainty)
        details.append(
            "as it loads, the second LLVM registers its options with the first, which crashes or aborts"
        )
    return Draft(
        "symbol-interposed",
        severity,
        f"{describe_imports(run, imports)} {'crashes: it ' if is_fatal else ''}"
        f"sends {package.name}'s {what} to {owner_name(run, provider)} "
        f"{name_of(provider)} in place of its own copy",
        (stem_of(provider.binary), run.owner(provider).key, "" if at_start else package.key),
        # The cause is the one package that makes its libraries global, however many they are and suffer.
        common_cause=() if at_start else ("global", run.package_of(provider).key),
        gravity=0 if at_start else len(names) + (_KNOWN_TO_BREAK if family or mixture == "breaks" else 0),
        details=details,
        evidence=[evidence_for(run, "global", provider), evidence_through(run, "captured", user, user)],
        imports=imports,
        terms=names,
        modules=[run.reached_by(user).request.name],
        proposals=[
            *remedies.reorder(run, imports),
            Proposal(
                f"link {name_of(user)} with -Bsymbolic or hidden visibility, "
                f"or keep {name_of(provider)} out of the global scope"
            ),
        ],
    )


RULE = Rule(
    "symbol-interposed",
    reads=_read,
    check=_check,
    scenarios=_scenarios,
    advice="try the other import order, or builds that share one copy",
)
