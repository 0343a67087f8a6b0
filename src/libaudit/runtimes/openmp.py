"""OpenMP runtimes and their callers."""

from typing import Literal, NamedTuple

from libaudit.binaries.contents import find_text, texts_present
from libaudit.binaries.records import Binary
from libaudit.memo import remembered

FILE_NAMES = {
    "libiomp5": "Intel OpenMP",
    r"libomp(?:140)?\b": "LLVM OpenMP",
    r"libgomp\b": "GNU OpenMP",
    r"vcomp\d+": "Microsoft OpenMP",
}
_CALL_PREFIXES = ("GOMP_", "omp_", "__kmpc_", "_vcomp_")
_OPENS_REGION = ("GOMP_parallel", "GOMP_teams", "__kmpc_fork_", "_vcomp_fork")
_SHARES_WORK = ("GOMP_barrier", "GOMP_loop_", "GOMP_sections_", "GOMP_single_", "__kmpc_for_static_init",
                "__kmpc_dispatch_", "__kmpc_barrier", "__kmpc_single")  # fmt: skip
_REGISTRATION = "__KMP_REGISTERED_LIB_"
# Few files but a static LLVM or Intel runtime import all of these, which spares searching the rest.
_STATIC_COPY_IMPORTS = (
    "pthread_setcancelstate",
    "pthread_setcanceltype",
    "pthread_key_create",
    "sched_yield",
)


class OpenMp(NamedTuple):
    vendor: Literal["GNU", "LLVM", "Intel", "Microsoft"]
    embedded: bool = False
    """Linked statically into a library that also uses it."""
    registration: Literal["variable", "shared memory"] | None = None
    """Where it records itself. Copies that use different places miss each other (O5)."""

    @property
    def aborts_on_twin(self) -> bool:
        return self.vendor in ("LLVM", "Intel")

    def __str__(self) -> str:
        return f"{self.vendor} OpenMP" + (", linked statically" if self.embedded else "")


@remembered
def identify(binary: Binary) -> OpenMp | None:
    symbols = binary.symbols
    exported = binary.defines("__kmpc_fork_call")  # O1: first, since these define GOMP_* too
    if exported or (
        symbols.undefined.issuperset(_STATIC_COPY_IMPORTS) and find_text(binary, _REGISTRATION.encode())
    ):
        intel, static = "@(#) Intel(R) OMP ", "link type: static"
        llvm_date, new_record = "OMP version: 5.0.20140926", _REGISTRATION + "%d_%d"
        texts = texts_present(binary, intel, llvm_date, static, _REGISTRATION, new_record)
        # On macOS the record has one name wherever it is kept.
        is_shared = new_record in texts or (
            binary.platform.system == "macos" and "shm_open" in symbols.undefined
        )
        return OpenMp(
            "Intel" if intel in texts and llvm_date not in texts else "LLVM",
            embedded=static in texts or not exported,
            registration="shared memory" if is_shared else "variable" if _REGISTRATION in texts else None,
        )
    if binary.defines("GOMP_parallel") or binary.defines("GOMP_parallel_start"):
        own_exports = any(
            not name.startswith((*_CALL_PREFIXES, "GOACC_", "acc_", "_")) for name in symbols.defined
        )
        return OpenMp("GNU", embedded=own_exports and not any(v.startswith("GOMP_") for v in binary.versions))
    return OpenMp("Microsoft") if binary.defines("_vcomp_fork") else None


@remembered
def calls(binary: Binary) -> frozenset[str]:
    """The OpenMP functions that it imports."""
    return frozenset(name for name in binary.symbols.undefined if name.startswith(_CALL_PREFIXES))


def opens_regions(names: frozenset[str]) -> bool:
    return any(name.startswith(_OPENS_REGION) for name in names)


def shares_work(names: frozenset[str]) -> bool:
    return any(name.startswith(_SHARES_WORK) for name in names)


def is_true(setting: str | None) -> bool:
    """As the LLVM and Intel runtimes read a switch."""
    return (setting or "").strip().lower() in ("1", "true", "t", "on", "yes", "y", ".true.", ".t.", "enabled")
