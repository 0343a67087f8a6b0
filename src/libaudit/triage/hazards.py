"""Known hazards that a crash's frames, maps and settings show. None of them proves a conflict."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from libaudit.runtimes.by_name import Runtime
from libaudit.runtimes.mpi import Implementation, Mpi
from libaudit.triage.clues import Clue
from libaudit.triage.facts import Facts
from libaudit.triage.libraries import Sighting, copies
from libaudit.triage.signs import signs
from libaudit.wording import listed

TROUBLE = ("heap-abort", "bad-cast", "foreign-block", "crash", "hang")
_DATED: tuple[Implementation, ...] = ("Open MPI", "MPICH", "Intel MPI")


def is_explained(facts: Facts) -> bool:
    return any(signs()[name].explains for name in facts.hits)


def hazard_clues(facts: Facts) -> Iterator[Clue]:
    yield from _fork(facts)
    yield from _lone_ranks(facts)
    if facts.of(*TROUBLE):
        for find in (_openmp, _mpi, _cxx, _visual_cxx, _allocator, _twice):
            yield from find(facts)


def weak_clues(facts: Facts) -> Iterator[Clue]:
    """Consequences of many faults, worth a word only when the log shows nothing better."""
    if facts.of("qt-plugin") and not facts.of("no-display"):
        message = "Qt found its platform plug-in but could not load it, usually for want of a system library"
        details = ["QT_DEBUG_PLUGINS=1 makes Qt name the library"]
        yield Clue("load-missing-library", False, message, facts.quotes("qt-plugin"), details=details)
    for hit in facts.of("wrapper-gave-up")[:1]:
        message = f"a package says that it cannot find its native library, {hit.groups['name']}"
        details = ["a library that is there but cannot load is often reported in the same words"]
        yield Clue("load-missing-library", False, message, [hit.quote], details=details, is_specific=True)
    if facts.of("numpy-import"):
        message = "an extension module could not use NumPy, usually because it was built for another release"
        yield Clue("numpy-abi", False, message, facts.quotes("numpy-import"))
    absent = facts.of("unresolved-in-ldd")
    if facts.of("gpu-given-up"):
        absent += facts.of("optional-probe")
    if absent and not is_explained(facts) and not facts.of("python-exception"):
        paths = [hit.groups["file"] for hit in absent]
        message = f"{listed(paths)} could not be found, which matters only if the program needs it"
        yield Clue("load-missing-library", False, message, [hit.quote for hit in absent], paths)


def _clue(facts: Facts, rule: str, message: str, files: Sequence[Sighting], *more: str) -> Clue:
    quotes = [*facts.quotes(*TROUBLE)[:1], *facts.quotes(*more), *(file.quote for file in files)]
    return Clue(rule, False, message, quotes, [file.path for file in files])


def _frames(seen: Sequence[Sighting]) -> list[Sighting]:
    return [sighting for sighting in seen if sighting.role == "frame"]


def _fork(facts: Facts) -> Iterator[Clue]:
    """libgomp's threads do not survive a fork (O12)."""
    gnu = [sighting for sighting in _frames(facts.family("OpenMP")) if sighting.runtime.name == "GNU OpenMP"]
    waits = facts.of("in-gomp-wait") or (gnu and facts.of("hang"))
    if waits and facts.of("forked") and (facts.of("hang") or not facts.of("crash", "heap-abort")):
        message = "a forked child waits in libgomp for threads that only its parent has"
        yield _clue(facts, "openmp-fork", message, gnu[:1], "in-gomp-wait", "forked")


def _openmp(facts: Facts) -> Iterator[Clue]:
    seen = facts.family("OpenMP")
    inside = bool(_frames(seen) or facts.of("in-kmp"))
    if (is_explained(facts) and not inside) or facts.of("openmp-twice"):
        return
    loaded = [copy for copy in copies(seen) if copy.runtime.name != "Microsoft OpenMP"]
    # O3: in conda, three names in one folder are links to one file, which only a map would show.
    are_links = len({copy.folder for copy in loaded}) == 1 and all(
        copy.role == "frame" and copy.folder.endswith("/lib") and "-packages" not in copy.folder
        for copy in loaded
    )
    aborting = [copy for copy in loaded if copy.runtime.name != "GNU OpenMP"]
    # Wheels bring several libgomp as a matter of course, so GNU's counts only when the crash is in OpenMP.
    if not are_links and (len(aborting) > 1 or (len(loaded) > 1 and aborting and inside)):
        names = ", ".join(copy.name for copy in loaded)
        message = f"{len(loaded)} OpenMP runtimes were loaded in the process that failed: {names}"
        yield _clue(facts, "openmp-duplicate", message, loaded, "in-kmp", "silencer")
    elif facts.of("silencer"):
        message = "the program failed with the check for a second OpenMP runtime switched off"
        clue = _clue(facts, "openmp-duplicate", message, loaded, "silencer")
        yield replace(clue, details=["the log does not show two runtimes, so this may be an ordinary bug"])
    if facts.of("silencer"):
        message = "KMP_DUPLICATE_LIB_OK is set, which hides the message that would name two runtimes"
        yield Clue("openmp-settings", False, message, facts.quotes("silencer"))


def resolved_mpi(facts: Facts) -> list[Sighting]:
    """libmpi.so.12 is MPICH's, unless the rest of the log is Open MPI 1.10's."""
    seen = facts.family("MPI")
    releases = {sighting.runtime.version for sighting in seen if sighting.runtime.name == "Open MPI"}
    is_open_mpi = any(release and release.startswith("1.10") for release in releases) or (
        not releases and facts.of("open-mpi-report") and not facts.of("mpich-inside")
    )
    twelve = Runtime("MPI", "Open MPI", "1.10") if is_open_mpi else Runtime("MPI", "MPICH", None)
    return [replace(s, runtime=twelve) if s.runtime.name == "MPI" and ".12" in s.name else s for s in seen]


def _mpi(facts: Facts) -> Iterator[Clue]:
    """Two MPIs in the process (I4), or one that is out of support (I9)."""
    loaded = [s for s in resolved_mpi(facts) if s.role != "named" and s.runtime.name != "MPI"]
    if is_explained(facts) and not _frames(loaded):
        return
    families = {s.runtime.name == "Open MPI": s for s in reversed(loaded)}
    cores = copies(s for s in loaded if s.name.startswith(("libmpi.", "libmpich.", "libmpi-")))
    if len(families) > 1 or len(cores) > 1:
        pair = list(families.values()) if len(families) > 1 else cores
        names = " and ".join(f"{s.runtime} ({s.name})" for s in pair)
        yield _clue(facts, "mpi-mixed", f"the process that failed holds code for two MPIs: {names}", pair)
        return
    old = [s for s in loaded if _is_outdated(s.runtime)]
    if old and (_frames(loaded) or facts.of("open-mpi-report")):
        message = f"the program failed in {old[0].runtime}, a release line that is long out of support"
        clue = _clue(facts, "mpi-outdated", message, old[:3])
        shares_name = old[0].runtime.name == "Open MPI" and any(".so.12" in s.name for s in loaded)
        if shares_name:
            clue = replace(clue, details=["this libmpi.so.12 is Open MPI's own, not MPICH's"])
        yield clue


def _is_outdated(runtime: Runtime) -> bool:
    release = (runtime.version or "").rpartition(" or ")[2]
    padded = f"{release}.0" if release else None
    return any(Mpi(name, padded).is_outdated for name in _DATED if name == runtime.name)


def _lone_ranks(facts: Facts) -> Iterator[Clue]:
    """Under another MPI's launcher each process is alone in its world (I5)."""
    if facts.repeats["lone-rank"] > 1 and (facts.of("launched") or not facts.of("python-exception")):
        message = "several processes each call themselves rank 0 of 1, as under another MPI's launcher"
        yield Clue("mpi-launcher", False, message, facts.quotes("launched", "lone-rank"))


def _cxx(facts: Facts) -> Iterator[Clue]:
    """Two copies of libstdc++ share their facet ids (X5, X6)."""
    loaded = copies(s for s in facts.family("C++") if s.runtime.name == "libstdc++")
    if is_explained(facts):
        return
    if len(loaded) > 1:
        message = f"{len(loaded)} copies of libstdc++ were loaded in the process that failed"
        yield _clue(facts, "cxx-runtime-duplicate", message, loaded, "in-locale")
    elif facts.of("in-locale"):
        message = "the failure is in libstdc++'s shared state, which is where a second, static copy strikes"
        yield _clue(facts, "cxx-runtime-duplicate", message, loaded, "in-locale")


def _visual_cxx(facts: Facts) -> Iterator[Clue]:
    """An old msvcp140.dll faults on a newer build's mutex (X9)."""
    frames = [s for s in _frames(facts.family("C++")) if s.runtime.name == "Visual C++ runtime"]
    if facts.of("crash") and (facts.of("in-mutex-lock") or (frames and not is_explained(facts))):
        message = "the crash is inside msvcp140.dll, as when a newer build gets an older copy of it"
        yield _clue(facts, "cxx-runtime-too-old", message, frames[:1], "in-mutex-lock")


def _allocator(facts: Facts) -> Iterator[Clue]:
    """An allocator that was not preloaded serves only some of the process (A2, A3)."""
    preloads = " ".join(hit.groups["value"] for hit in facts.of("preload"))
    late = [s for s in copies(facts.family("allocator")) if s.runtime.name not in preloads]
    if late and facts.of("heap-abort", "foreign-block"):
        message = f"a block went to the wrong allocator, with {late[0].runtime} loaded beside the C library's"
        yield _clue(facts, "allocator-late", message, late)


def _twice(facts: Facts) -> Iterator[Clue]:
    for family, rule in (("Qt", "qt-duplicate"), ("LLVM", "symbol-interposed")):
        loaded = copies(facts.family(family))
        if len(loaded) > 1 and not is_explained(facts) and (family == "Qt" or _frames(facts.family(family))):
            yield _clue(
                facts, rule, f"{len(loaded)} copies of {family} were in the process that failed", loaded
            )
