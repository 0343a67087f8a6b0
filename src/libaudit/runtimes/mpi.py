"""MPI libraries and launchers."""

import os
import re
from dataclasses import dataclass, replace
from typing import Literal

from libaudit.binaries.contents import find_text, texts_present
from libaudit.binaries.records import Binary
from libaudit.memo import remembered
from libaudit.packages.distributions import Distribution
from libaudit.packages.environment import Environment
from libaudit.wording import numbers_in

Implementation = Literal["Open MPI", "MPICH", "Intel MPI", "MVAPICH", "Cray MPICH", "Microsoft MPI", "MPI"]

# As of December 2026: the oldest release line of each that has had a release in recent years.
_OLDEST_SUPPORTED = {"Open MPI": (4, 0), "MPICH": (3, 3), "Intel MPI": (2019,)}
_CALL = re.compile(
    r"\.MPI_(?!Get_(library_)?version|Abi_)[A-Z][a-z]"
)  # asking for the release starts nothing
_TESTS = re.compile(r"(^|/)(tests?|examples?)/")
_OPEN_MPI_RELEASES = {
    "libopen-pal": {"4": "1.6", "6": "1.8", "13": "1.10", "20": "2", "40": "3 or 4", "80": "5"},
    "libopen-rte": {"4": "1.6", "7": "1.8", "12": "1.10", "20": "2", "40": "3 or 4"},
    "libmpi": {"0": "1.4", "1": "1.6 or 1.8", "12": "1.10", "20": "2"},
}
"""By the number in each soname."""
FILE_NAMES = {
    r"libopen-(?:pal|rte)|libmpi(?:-\w{8})?\.(?:so\.)?(?:1|20|40)\b|lib\w+_openmpi": "Open MPI",
    r"libmpich|lib\w+_mpich": "MPICH",
    r"libmpi(?:-\w{8})?\.": "MPI",
    r"msmpi\.": "Microsoft MPI",
    r"impi\.": "Intel MPI",
}
_FOLDERS = {
    "open-?mpi": "Open MPI",
    "mvapich": "MVAPICH",
    "mpich": "MPICH",
    "(?:intel|oneapi).*/i?mpi|/impi": "Intel MPI",
}


@dataclass(frozen=True)
class Mpi:
    implementation: Implementation
    version: str | None = None
    standard_abi: bool = False

    @property
    def abi(self) -> str:
        """Libraries with the same value take each other's handles."""
        if self.standard_abi:
            return "standard"
        return (
            "MPICH" if self.implementation in ("Intel MPI", "MVAPICH", "Cray MPICH") else self.implementation
        )

    @property
    def launch_family(self) -> str:
        return Mpi(self.implementation).abi

    @property
    def is_outdated(self) -> bool:
        oldest = _OLDEST_SUPPORTED.get(self.implementation)
        return bool(oldest and self.version and numbers_in(self.version) < oldest)

    def __str__(self) -> str:
        name = f"{self.implementation} {self.version}" if self.version else self.implementation
        return name + (" (standard ABI)" if self.standard_abi else "")


@remembered
def identify(binary: Binary) -> Mpi | None:
    """I1, I2. The soname is no guide: libmpi.so.12 is both MPICH and Open MPI 1.10."""
    if not binary.defines("MPI_Init", "PMPI_Init"):
        return None
    standard = binary.defines("MPI_Abi_get_version") and "mpi_abi" in (binary.soname or "")
    if binary.defines("ompi_mpi_comm_world"):
        stated = binary.text_at("ompi_version_string") or find_text(
            binary, rb"Open MPI v(\d+\.\d+(?:\.\d+)?)"
        )
        by_soname = _OPEN_MPI_RELEASES["libmpi"].get((binary.soname or "").rpartition(".so.")[2])
        return Mpi("Open MPI", stated or (by_soname and by_soname.rpartition(" or ")[2]), standard)
    if binary.defines("MSMPI_Get_version"):
        return Mpi("Microsoft MPI")
    if binary.defines("I_MPI_Check_image_status"):
        # Some releases put the number into the sentence only as they print it.
        stated = find_text(binary, rb"MPI Library,? (?:Version )?(20\d\d(?:\.\d+)?)")
        return Mpi("Intel MPI", stated or find_text(binary, rb"\0(20[12]\d\.\d\d?)(?:\.\d+)?\0"), standard)
    texts = texts_present(binary, "MVAPICH", "CRAY MPICH", "MPICH")
    if "MPICH" not in texts and "MVAPICH" not in texts:
        return Mpi("MPI", None, standard)
    if texts != {"MPICH"}:
        return Mpi("MVAPICH" if "MVAPICH" in texts else "Cray MPICH", None, standard)
    return Mpi(
        "MPICH", binary.text_at("MPII_Version_string") or binary.text_at("MPIR_Version_string"), standard
    )


def at_path(kind: str, path: str) -> tuple[str, str | None]:
    """What a path tells of a kind from FILE_NAMES. libmpi.so.12 alone is both MPICH and Open MPI 1.10."""
    if kind == "MPI":
        kind = next((known for pattern, known in _FOLDERS.items() if re.search(pattern, path)), kind)
    stated = re.search(r"(?:open-?mpi|mpich|mvapich2?|/i?mpi)[-/_]v?(\d+\.\d+(?:\.\d+)?)", path)
    soname = re.match(r"([a-z-]+?)(?:-\w{8})?\.(?:so\.)?(\d+)", path.rpartition("/")[2])
    by_soname = (
        _OPEN_MPI_RELEASES.get(soname[1], {}).get(soname[2]) if soname and kind == "Open MPI" else None
    )
    return kind, stated[1] if stated else by_soname


def with_release(kind: Mpi | None, owner: Distribution) -> Mpi | None:
    """I2: a file that states no release has that of its package, if the package is the MPI itself."""
    is_its_package = owner.key in ("mpich", "openmpi", "impi-rt", "mvapich", "mvapich2")
    return replace(kind, version=owner.version) if kind and not kind.version and is_its_package else kind


def built_for_open_mpi(binary: Binary) -> bool:
    """I3: Open MPI's handles are addresses of its own symbols; MPICH's are plain numbers."""
    return any(name.startswith("ompi_") for name in binary.symbols.undefined)


@remembered
def calls(binary: Binary) -> frozenset[str]:
    return frozenset(name for name in binary.symbols.undefined if name.startswith(("MPI_", "PMPI_")))


@remembered
def launcher_on_path(environment: Environment, search_path: str) -> tuple[str, Mpi] | None:
    """The first `mpiexec` or `mpirun` on PATH, if it can be told whose it is (I6)."""
    files = environment.files
    folders = [files.locate(folder) for folder in search_path.split(os.pathsep) if folder]
    places = (os.path.join(folder, name) for name in ("mpiexec", "mpirun") for folder in folders)
    path = next(filter(files.is_file, places), None)
    if path is None:
        return None
    program = environment.store.examine(path)
    marks = ("HYDRA_BSTRAP_", "I_MPI_ROOT", "HYDRA build details:", "prterun", "OPAL_PREFIX", "orterun")
    if isinstance(program, Binary):
        texts = texts_present(program, *marks)
        texts |= {"orterun" for need in program.needs if need.name.startswith("libopen-rte")}
    else:
        script = files.read_text(path) or ""
        texts = {mark for mark in marks if mark in script}
    if texts & {"HYDRA_BSTRAP_", "I_MPI_ROOT"}:
        return path, Mpi("Intel MPI")
    if "HYDRA build details:" in texts:
        return path, Mpi("MPICH")
    if not texts:
        return None
    stated = with_release(Mpi("Open MPI"), environment.owner(path))
    # The wheel's mpiexec only starts another program, which lies beside it.
    beside = files.entries(os.path.dirname(files.real(path) or path))
    is_five = "prterun" in texts or ("orterun" not in texts and "prterun" in beside)
    return path, stated if stated and stated.version else Mpi("Open MPI", "5" if is_five else None)


@remembered
def is_called_by_name(environment: Environment, opener: str) -> bool:
    """Whether this module's package takes MPI's functions from a library object."""
    package = environment.owner(opener)
    names = (name for name in package.files if name.endswith(".py") and not _TESTS.search(name))
    paths = [opener, *(os.path.join(package.base, name) for name in names)]
    sources = (environment.files.read_text(path) or "" for path in paths if path.endswith(".py"))
    return any(map(_CALL.search, sources))
