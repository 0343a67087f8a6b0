"""Loads that succeed, but with another copy of a library, or of a function, than was meant."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from libaudit.binaries.demangle import demangle
from libaudit.binaries.records import Binary
from libaudit.loader.process import closure
from libaudit.loader.records import ALREADY_LOADED, Edge, LoadedObject
from libaudit.results import Evidence, Severity
from libaudit.rules import remedies
from libaudit.rules.drafts import Draft, Proposal, doing, name_of, owner_name, shown, shown_for, stem_of
from libaudit.runtimes import allocators, cuda, cxx, mpi, openmp
from libaudit.runtimes.copies import are_alike, swapped_dependencies
from libaudit.simulation.run import START_UP, Run
from libaudit.wording import counted, listed

_LINKER_NAMES = frozenset({"_init", "_fini", "_edata", "_end", "__bss_start", "main"})
_C_LIBRARY = ("libc.so.6", "libm.so.6")
_FAMILIES = {
    "HDF5": r"H5[A-Z]",
    "protobuf": r"_ZNK?6google8protobuf",
    "OpenSSL": r"(SSL|EVP|OPENSSL|X509)_",
    "BLAS": r"cblas_|LAPACKE?_|[sdcz](gemm|axpy|getrf)_",
    "LLVM": r"_ZNK?4llvm|LLVM[A-Z]",
}


@dataclass(frozen=True)
class Swap:
    """A need that is met by another file than the one its package ships or would find."""

    user: LoadedObject
    edge: Edge
    got: LoadedObject
    meant: Binary
    via: str


def swaps(run: Run) -> Iterator[Swap]:
    for user in run.objects:
        for edge in user.edges:
            got = edge.target
            if got and got.via != "preload" and (meant := _meant(run, user, edge, got)):
                yield Swap(user, edge, got, *meant)


def _meant(run: Run, user: LoadedObject, edge: Edge, got: LoadedObject) -> tuple[Binary, str] | None:
    """Only a copy inside the environment counts as meant: the system's is merely a default."""
    if edge.via not in (ALREADY_LOADED, "LD_LIBRARY_PATH") and run.owner(got) is run.owner(user):
        return None
    copies = [copy for copy in run.environment.copies_of(edge.name) if copy is not got.binary]
    if not copies:
        return None
    own_search = ((c, via) for c, via in run.process.findable(edge.name, user) if via != "LD_LIBRARY_PATH")
    first = next(own_search, None)
    if first and first[0] in copies:
        found: tuple[Binary, str] | None = first
    else:
        shipped = [
            c for c in copies if run.owner(c) is run.owner(user) and run.owner(got) is not run.owner(user)
        ]
        found = (shipped[0], "") if shipped else None
    return found if found and not are_alike(found[0], got.binary) else None


def check(run: Run) -> Iterator[Draft]:
    seen = set()
    for swap in swaps(run):
        if cuda.identify(swap.got.binary) is None and (swap.got, swap.meant) not in seen:
            seen.add((swap.got, swap.meant))
            yield _shadowed(run, swap)
    yield from _interposed(run)


def swap_evidence(run: Run, swap: Swap) -> list[Evidence]:
    chain = (*run.chain(swap.user), swap.edge.name)
    return [
        shown(run, "loaded", swap.got),
        Evidence("unused", run.environment.library(swap.meant.path), "", chain, swap.via),
    ]


def _shadowed(run: Run, swap: Swap) -> Draft:
    package, name = run.package_of(swap.user), swap.edge.name
    imports = run.imports_of([run.added_by(swap.got), run.reached_by(swap.user)])
    root = swap.user.ancestry[0]
    # Only a dependency that both the package and this copy really call can pass handles between them.
    used = {name for loaded in closure([root]) if loaded is not swap.got for name in _called(loaded)}
    pairs = swapped_dependencies(swap.meant, swap.got.binary)
    crossed = [(own, other) for own, other in pairs if own in used and other in _called(swap.got)]
    # A newer libstdc++ or libgomp under the same name is how these are meant to be used.
    compatible = swap.meant.versions and swap.got.binary.versions >= swap.meant.versions
    by_variable = swap.got.via == "LD_LIBRARY_PATH" and not compatible
    if crossed:
        details = [
            f"{package.name} uses {own} itself, but this copy calls {other}: handles pass between the two"
            for own, other in crossed
        ]
    else:
        details = ["every symbol resolves, but the package was tested with its own copy"]
    owners = [run.owner(swap.got), package]
    meant = "its own" if run.owner(swap.meant) is package else owner_name(run, swap.meant)
    return Draft(
        "load-shadowed",
        Severity.WARNING if crossed or by_variable else Severity.NOTE,
        f"{doing(run, imports)} gives {package.name} {owner_name(run, swap.got)} {name} in place of {meant}",
        (stem_of(swap.got.binary),),
        details=details,
        evidence=swap_evidence(run, swap),
        imports=imports,
        modules=[run.reached_by(swap.user).request.name],
        proposals=[
            *remedies.unset_loader_variables(run),
            *remedies.reorder(run, imports),
            *(
                []
                if by_variable or not crossed
                else [
                    Proposal(
                        f"take {listed(o.name for o in owners)} from one channel, "
                        "or change the release of either, so that the copies agree"
                    )
                ]
            ),
        ],
    )


def _called(loaded: LoadedObject) -> set[str]:
    providers = {binding.provider for binding in loaded.bindings}
    return {edge.name for edge in loaded.edges if edge.target and edge.target.binary in providers}


def captured(user: Binary, names: frozenset[str], provider: Binary) -> frozenset[str]:
    """A5: those of the names that no other rule covers and that are not meant to be shared."""
    covered = (
        openmp.identify,
        mpi.identify,
        allocators.identify,
        cuda.identify,
        cxx.is_libstdcxx,
        cxx.leaks_libstdcxx,
        cxx.is_libcxx,
    )
    strong = names - user.symbols.vague - provider.symbols.vague - _LINKER_NAMES
    if not strong or any(identify(provider) for identify in covered):
        return frozenset()
    return frozenset(
        name for name in strong if not name.startswith(("Py", "_Py", "__pyx_", "_Unwind_", "__cxa_"))
    )


def _interposed(run: Run) -> Iterator[Draft]:
    outsiders = {
        loaded.binary: loaded
        for loaded in run.process.global_scope
        if loaded.ancestry[0].via != "preload" and loaded.binary.soname not in _C_LIBRARY
    }
    for user in run.objects:
        for provider in dict.fromkeys(b.provider for b in user.bindings if b.provider in outsiders):
            if run.owner(provider) is run.owner(user) or run.added_by(user).request is START_UP:
                continue
            own = [loaded.binary for loaded in closure([user])]
            if provider in own or any(
                stem_of(b) == stem_of(provider) and are_alike(b, provider) for b in own
            ):
                continue
            bound = user.bound_to(provider)
            # The interpreter holds copies of libc's variables, such as stdout, by design.
            others = (binary for binary in own if binary.soname not in _C_LIBRARY)
            meant = frozenset[str]().union(*(bound & binary.symbols.defined for binary in others))
            if names := captured(user.binary, meant, provider):
                yield _interposition(run, user, outsiders[provider], sorted(names))


def _interposition(run: Run, user: LoadedObject, provider: LoadedObject, names: list[str]) -> Draft:
    package, source = run.package_of(user), run.added_by(provider)
    imports = run.imports_of([source, run.reached_by(user)])
    family = next(
        (name for name, pattern in _FAMILIES.items() if any(re.match(pattern, n) for n in names)), None
    )
    # The interpreter's zlib and expat capture static copies in many wheels, which are tested that way.
    at_start = source.request is START_UP
    what = f"{family} calls" if family else "calls"
    return Draft(
        "symbol-interposed",
        Severity.NOTE if at_start and not family else Severity.WARNING,
        f"{doing(run, imports)} sends {package.name}'s {what} to {owner_name(run, provider)} "
        f"{name_of(provider)} in place of its own copy",
        (stem_of(provider.binary), run.owner(provider).key, "" if at_start else package.key),
        details=[
            f"{counted(len(names), 'symbol')} found in the global scope first: "
            f"{listed(map(demangle, names[:8]), 3)}"
        ],
        evidence=[shown(run, "global", provider), shown_for(run, "captured", user, user)],
        imports=imports,
        modules=[run.reached_by(user).request.name],
        proposals=[
            *remedies.reorder(run, imports),
            Proposal(
                f"link {name_of(user)} with -Bsymbolic or hidden visibility, "
                f"or keep {name_of(provider)} out of the global scope"
            ),
        ],
    )
