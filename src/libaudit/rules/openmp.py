"""Two OpenMP runtimes in one process, and what follows from them."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from libaudit.loader.records import LoadedObject
from libaudit.results import Evidence, Severity
from libaudit.rules import remedies
from libaudit.rules.drafts import Draft, Proposal, doing, name_of, owner_name, packages_of, shown, shown_for
from libaudit.runtimes import openmp
from libaudit.simulation.run import Attempt, Request, Run, Standing
from libaudit.wording import listed

_SILENCER = "KMP_DUPLICATE_LIB_OK"
_PINNING = ("OMP_PROC_BIND", "OMP_PLACES", "GOMP_CPU_AFFINITY")


@dataclass(frozen=True)
class Runtime:
    loaded: LoadedObject
    kind: openmp.OpenMp
    users: list[LoadedObject]
    """The objects whose calls bind to it, the most certain first. Without any it never starts (O7)."""

    def cause(self, run: Run) -> Attempt:
        return run.reached_by(self.users[0] if self.users else self.loaded)


def runtimes_in(run: Run) -> list[Runtime]:
    found = {o.binary: Runtime(o, kind, []) for o in run.objects if (kind := openmp.identify(o.binary))}
    for loaded in run.objects if found else ():
        own = found.get(loaded.binary)
        if own and own.kind.embedded and not _is_captured(loaded):
            own.users.append(loaded)
        for binding in loaded.bindings if own is None else ():
            runtime = found.get(binding.provider)
            # A DLL may be called by ordinal, which names no function.
            is_call = loaded.binary.format == "PE" or binding.symbols & openmp.calls(loaded.binary)
            if runtime and loaded not in runtime.users[-1:] and is_call:
                runtime.users.append(loaded)
    for runtime in found.values():
        runtime.users.sort(key=lambda user: not run.reached_by(user).is_certain)
    return list(found.values())


def _is_captured(loaded: LoadedObject) -> bool:
    entry_points = {"__kmpc_fork_call", "GOMP_parallel"}
    return any(b.provider is not loaded.binary and b.symbols & entry_points for b in loaded.bindings)


def check(run: Run) -> Iterator[Draft]:
    runtimes = runtimes_in(run)
    used = [runtime for runtime in runtimes if runtime.users]
    if len(runtimes) > 1:
        yield from _duplicates(run, runtimes, used)
        yield from _splits(run, used)
        yield from _pinning(run, runtimes, used)
    yield from _fork_hazard(run, used)
    yield from _mkl_service_exits(run)


def _evidence(run: Run, runtimes: Sequence[Runtime]) -> list[Evidence]:
    return [
        shown_for(
            run, "runtime", r.loaded, r.users[0], f"{r.kind}; used by {listed(packages_of(run, r.users))}"
        )
        if r.users
        else shown(run, "idle", r.loaded, f"{r.kind}; no call binds to it")
        for r in runtimes
    ]


def _imports(run: Run, runtimes: Sequence[Runtime]) -> tuple[Request, ...]:
    return run.imports_of(runtime.cause(run) for runtime in runtimes)


def _users(run: Run, runtimes: Sequence[Runtime]) -> list[str]:
    return packages_of(run, (user for runtime in runtimes for user in runtime.users))


def _are_alternatives(run: Run, pair: Sequence[Runtime]) -> bool:
    """Optional modules of one package, of which it picks one."""
    optional = all(runtime.cause(run).request.standing < Standing.REQUIRED for runtime in pair)
    return (
        optional and len({runtime.cause(run).request for runtime in pair}) > 1 and len(_users(run, pair)) == 1
    )


def _duplicates(run: Run, runtimes: list[Runtime], used: list[Runtime]) -> Iterator[Draft]:
    aborting = [runtime for runtime in used if runtime.kind.aborts_on_twin]
    gnu = [runtime for runtime in used if runtime.kind.vendor == "GNU"]
    pairs = [pair for pair in itertools.combinations(aborting[:12], 2) if not _are_alternatives(run, pair)]
    if pairs:
        yield max((_twins(run, pair, aborting) for pair in pairs), key=lambda draft: draft.severity.rank)
    if gnu and aborting and not _are_alternatives(run, (gnu[0], aborting[0])):
        pair = (gnu[0], aborting[0])
        yield Draft(
            "openmp-duplicate",
            Severity.WARNING,
            f"{doing(run, _imports(run, pair))} runs two OpenMP runtimes: "
            + " and ".join(
                f"{r.kind.vendor}'s {name_of(r.loaded)} for {listed(_users(run, [r]), 2)}" for r in pair
            ),
            ("GNU with LLVM or Intel",),
            details=[
                "nothing aborts, but each has its own threads and settings, "
                "so nested work oversubscribes the cores"
            ],
            evidence=_evidence(run, [*gnu, *aborting]),
            imports=_imports(run, pair),
            modules=_users(run, [*gnu, *aborting]),
            proposals=_one_runtime(run, pair[::-1]),
        )
    elif not pairs and not _are_alternatives(run, runtimes):
        vendors = listed(runtime.kind.vendor for runtime in runtimes)
        yield Draft(
            "openmp-duplicate",
            Severity.NOTE,
            f"{len(runtimes)} copies of OpenMP ({vendors}) are loaded side by side, "
            f"for {listed(_users(run, runtimes) or ['nothing'])}",
            ("side by side",),
            details=["these copies tolerate each other; each one in use has its own threads"],
            evidence=_evidence(run, runtimes),
            imports=_imports(run, runtimes),
            modules=_users(run, runtimes),
        )


def _twins(run: Run, pair: Sequence[Runtime], everyone: Sequence[Runtime]) -> Draft:
    """Two LLVM or Intel runtimes that are both used (O4 to O9)."""
    system = run.environment.platform.system
    first, second = pair
    places = {runtime.kind.registration for runtime in pair}
    miss_each_other = system == "linux" and places == {"variable", "shared memory"}
    silenced = openmp.is_true(run.variables.get(_SILENCER))
    setter = run.variable_setters.get(_SILENCER)
    certain = all(runtime.cause(run).is_certain for runtime in pair)
    names = " and ".join(f"{owner_name(run, r.loaded)} {name_of(r.loaded)}" for r in pair)
    rule, outcome = "openmp-duplicate", "aborts" if certain else "can abort"
    detail = "the imports may survive: the second runtime aborts at its first call, in either order"
    if miss_each_other:
        outcome, detail = (
            "runs two OpenMP runtimes",
            "they register in different ways, so neither aborts; each has its own threads",
        )
    elif silenced:
        rule = "openmp-duplicate" if setter or system == "macos" else "openmp-settings"
        outcome = f"runs two OpenMP runtimes, hidden by {_SILENCER}"
        detail = (
            f"{setter.name if setter else 'the environment'} sets {_SILENCER}, "
            "which skips the abort and cures nothing"
        )
    aborts = not miss_each_other and not silenced
    packages = [run.package_of(runtime.users[0]) for runtime in pair]
    return Draft(
        rule,
        Severity.ERROR if aborts and certain else Severity.WARNING,
        f"{doing(run, _imports(run, pair))} {outcome}: {names} are both in use",
        ("LLVM or Intel twice",),
        details=[detail],
        symptom=f"OMP: Error #15: Initializing {name_of(second.loaded)}, "
        f"but found {name_of(first.loaded)} already initialized."
        if aborts
        else None,
        evidence=_evidence(run, everyone),
        imports=_imports(run, pair),
        modules=_users(run, everyone),
        proposals=[*_one_runtime(run, pair), *remedies.remove_either(run, packages)],
        then_run="; ".join(
            [
                "import ctypes",
                *(
                    f"ctypes.CDLL({remedies.on_target(run, r.loaded.binary.path)!r}).omp_get_max_threads()"
                    for r in pair
                ),
            ]
        )
        if all(r.loaded.binary.defines("omp_get_max_threads") for r in pair)
        else "",
    )


def _one_runtime(run: Run, runtimes: Sequence[Runtime]) -> list[Proposal]:
    shared = [runtime for runtime in runtimes if not runtime.kind.embedded]
    return [
        *(
            p
            for r in shared
            for p in remedies.preload(
                run, r.loaded.binary, "preload one runtime, so that every call goes to it"
            )
        ),
        Proposal(f"take {listed(_users(run, runtimes))} from one channel, so that they share one runtime"),
    ]


def _splits(run: Run, used: list[Runtime]) -> Iterator[Draft]:
    """O10, O11."""
    serving: dict[LoadedObject, list[Runtime]] = {}
    for runtime in used:
        for user in runtime.users:
            serving.setdefault(user, []).append(runtime)
    orphans = {
        user.binary: user
        for user in serving
        if openmp.shares_work(calls := openmp.calls(user.binary)) and not openmp.opens_regions(calls)
    }
    for user, runtimes in serving.items():
        calls = openmp.calls(user.binary)
        if len(runtimes) > 1 and (openmp.opens_regions(calls) or openmp.shares_work(calls)):
            shares = [
                f"{listed(sorted(user.bound_to(r.loaded.binary) & calls), 2)} go to {name_of(r.loaded)}"
                for r in runtimes
            ]
            yield _split(
                run,
                runtimes,
                [user],
                f"the OpenMP calls of {name_of(user)} are split between two runtimes",
                "; ".join(shares),
            )
        for callee in (orphans[b.provider] for b in user.bindings if b.provider in orphans):
            if openmp.opens_regions(calls) and not any(runtime in runtimes for runtime in serving[callee]):
                yield _split(
                    run,
                    [runtimes[0], serving[callee][0]],
                    [user, callee],
                    f"{name_of(user)} opens parallel regions in one OpenMP runtime, "
                    f"and {name_of(callee)} shares out their work in another",
                    "the second sees no region, so every thread runs the whole loop",
                )


def _split(
    run: Run, runtimes: Sequence[Runtime], users: Sequence[LoadedObject], reason: str, detail: str
) -> Draft:
    imports = run.imports_of([*(run.added_by(r.loaded) for r in runtimes), *map(run.reached_by, users)])
    return Draft(
        "openmp-split",
        Severity.WARNING,
        f"{doing(run, imports)} can give wrong results: {reason}",
        tuple(sorted({run.package_of(user).key for user in users})),
        details=[detail, "there is no message: sums simply come out several times too large"],
        evidence=[
            shown_for(
                run, "runtime", r.loaded, next((u for u in users if u in r.users), r.users[0]), str(r.kind)
            )
            for r in runtimes
        ]
        + [shown(run, "split", user) for user in users],
        imports=imports,
        modules=[run.reached_by(user).request.name for user in users],
        proposals=[*remedies.reorder(run, imports), *_one_runtime(run, runtimes)],
    )


def _pinning(run: Run, runtimes: list[Runtime], used: list[Runtime]) -> Iterator[Draft]:
    """O13."""
    settings = {name: run.variables.get(name, "").strip().lower() for name in _PINNING}
    variable = next((name for name, value in settings.items() if value), None)
    first = next((runtime for runtime in runtimes if runtime.kind.vendor == "GNU"), None)
    later = [r for r in used if first and (r.kind.vendor != "GNU" or r is not first)]
    if variable and settings["OMP_PROC_BIND"] != "false" and first and later:
        pair = (first, later[0])
        yield Draft(
            "openmp-settings",
            Severity.WARNING,
            f"{variable} leaves {listed(_users(run, later))} with one core: "
            f"{name_of(first.loaded)} pins the main thread as it loads",
            ("pinning",),
            details=["a runtime that starts afterwards sees a single CPU"],
            evidence=_evidence(run, pair),
            imports=_imports(run, pair),
            modules=_users(run, later),
            proposals=[remedies.set_variable(variable, None, f"unset {variable}"), *_one_runtime(run, pair)],
        )


def _fork_hazard(run: Run, used: list[Runtime]) -> Iterator[Draft]:
    """O12."""
    gnu = [
        Runtime(runtime.loaded, runtime.kind, users)
        for runtime in used
        if runtime.kind.vendor == "GNU"
        and (
            users := [
                u
                for u in runtime.users
                if u is runtime.loaded or openmp.opens_regions(openmp.calls(u.binary))
            ]
        )
    ]
    if not gnu or run.environment.platform.system != "linux":
        return
    version = run.environment.interpreter.version
    default = "forkserver, which is safe" if version and version >= (3, 14) else "fork"
    yield Draft(
        "openmp-fork",
        Severity.NOTE,
        "a forked child hangs in libgomp if its parent has already run parallel code of "
        f"{listed(_users(run, gnu))}",
        (),
        details=[f"multiprocessing's default start method on this Python is {default}"],
        evidence=_evidence(run, gnu),
        imports=_imports(run, gnu[:1]),
        modules=_users(run, gnu),
        proposals=[Proposal('start workers with multiprocessing.get_context("spawn") or "forkserver"')],
    )


def _mkl_service_exits(run: Run) -> Iterator[Draft]:
    """O15."""
    for abort in run.aborts:
        causes = [run.added_by(abort.because_of), abort.attempt]
        imports = run.imports_of(causes)
        yield Draft(
            "openmp-settings",
            Severity.ERROR
            if all(cause.sure for cause in causes) and abort.attempt.is_certain
            else Severity.WARNING,
            f"{doing(run, imports)} exits: MKL_THREADING_LAYER=INTEL does not go with "
            f"{owner_name(run, abort.because_of)} {name_of(abort.because_of)}",
            ("MKL_THREADING_LAYER",),
            details=["mkl-service finds another OpenMP runtime in the global scope and ends the process"],
            symptom=abort.message,
            evidence=[shown(run, "global", abort.because_of)],
            imports=imports,
            modules=[abort.attempt.request.name],
            proposals=[
                remedies.set_variable("MKL_THREADING_LAYER", "GNU", "let MKL use that runtime"),
                *remedies.reorder(run, imports),
            ],
        )
