"""The libraries that a log names, and the runtimes and versions that their paths reveal."""

import posixpath
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Literal

from libaudit.results import Library
from libaudit.runtimes import cuda, cxx
from libaudit.triage.reading import Block, Quote

Role = Literal["mapped", "frame", "named"]
"""In a list of what one process has loaded, in a backtrace, or merely mentioned."""

STEMS = (
    "libomp", "libiomp", "libgomp", "vcomp", "libstdc", "libc++", "msvcp", "libmpi", "libopen", "_openmpi",
    "_mpich", "mpi.dll", "malloc.", "tcmalloc", "core.", "qtcore", "core-", "libcu", "libnv", "libnccl",
    "64_", "nvcuda", "mkl", "openblas", "libllvm", "libc-",
)  # fmt: skip
"""A text without any of these names no runtime's file."""
_PATH = re.compile(
    r"""(?<![^\s'"`(\[<=,;|:])(?:[A-Za-z]:)?[^\s'"`()\[\]<>=,;|:]{1,500}?"""
    r"(?:\.(?:so(?:\.\d+)*|dll|dylib|pyd)|\.framework/Versions/\w+/Qt\w+)(?![\w/-])",
    re.IGNORECASE,
)
_MAPPED_AFTER = re.compile(
    r"(?:[r-][w-][x-][ps] +\w+ +\w+:\w+ +\d+|<(?P<uuid>[\w-]{32,36})>|=>|filepath['\"]?:|calling init:"
    r"|0x[0-9a-f]+ +(?:- +0x[0-9a-f]+|Yes(?: \(\*\))?|[r-][w-][x-]p)|ModLoad: \S+ \S+)"
    r"""[\s'"]+(?:(?:/|[A-Z]:\\)[^\n.]{0,80} )?$""",
    re.IGNORECASE,
)
_FRAME_AFTER = re.compile(r"(?:\)(?: const)?\s+(?:from|at|in)|^\s+from|\w at|module (?:name|path):) $", re.I)
_FRAME_BEFORE = re.compile(
    r" ?\([\w.@]*\+ ?0?x?[0-9a-f]+\)|\(\) ?\[0x|\[0x|\+0x|!|\s+(?:0x)?[0-9a-f]{9,16}\s"
)
_KINDS = (
    (r"libiomp5", "OpenMP", "Intel OpenMP"),
    (r"libomp(?:140)?\b", "OpenMP", "LLVM OpenMP"),
    (r"libgomp\b", "OpenMP", "GNU OpenMP"),
    (r"vcomp\d+", "OpenMP", "Microsoft OpenMP"),
    (r"libstdc\+\+", "C++", "libstdc++"),
    (r"libc\+\+\.", "C++", "libc++"),
    (r"msvcp140[.-]", "C++", "Visual C++ runtime"),
    (r"libopen-(?:pal|rte)|libmpi(?:-\w{8})?\.(?:so\.)?(?:1|20|40)\b|lib\w+_openmpi", "MPI", "Open MPI"),
    (r"libmpich|lib\w+_mpich", "MPI", "MPICH"),
    (r"libmpi(?:-\w{8})?\.", "MPI", "MPI"),
    (r"msmpi\.", "MPI", "Microsoft MPI"),
    (r"impi\.", "MPI", "Intel MPI"),
    (r"libtcmalloc", "allocator", "tcmalloc"),
    (r"libjemalloc", "allocator", "jemalloc"),
    (r"libmimalloc", "allocator", "mimalloc"),
    (r"(?:lib)?qt\d?core", "Qt", "Qt"),
    (r"libcuda\.so|nvcuda\.dll", "CUDA", "NVIDIA driver"),
    (r"(?:lib)?mkl_(?:rt|core)|libmklml", "BLAS", "MKL"),
    (r"lib(?:scipy_)?openblas", "BLAS", "OpenBLAS"),
    (r"libllvm", "LLVM", "LLVM"),
    (r"libc-2\.\d+\.so", "C", "glibc"),
)
_MPI_FOLDERS = (
    (r"open-?mpi", "Open MPI"),
    (r"mvapich", "MVAPICH"),
    (r"mpich", "MPICH"),
    (r"(?:intel|oneapi).*/i?mpi|/impi", "Intel MPI"),
)
_OPEN_MPI_RELEASES = {
    "libopen-pal": {4: "1.6", 6: "1.8", 13: "1.10", 20: "2", 40: "3 or 4", 80: "5"},
    "libopen-rte": {4: "1.6", 7: "1.8", 12: "1.10", 20: "2", 40: "3 or 4"},
    "libmpi": {1: "1.6 or 1.8", 20: "2"},
}
_VERSION_IN_PATH = {
    "LLVM OpenMP": r"(?:llvm|libomp)[-/](\d+[\d.]*)/",
    "glibc": r"libc-(2\.\d+)",
    "Qt": r"core[\w-]*\.(?:so\.)?(\d+(?:\.\d+)*)|qt(\d)core",
    "NVIDIA driver": r"\.so\.(\d{3}[\d.]*)",
    "OpenBLAS": r"[-.]r?(0\.\d+\.\d+)",
    "LLVM": r"llvm(?:-|\.so\.)(\d+)",
}


@dataclass(frozen=True)
class Runtime:
    family: str
    name: str
    version: str | None

    def __str__(self) -> str:
        return f"{self.name} {self.version}" if self.version else self.name


@dataclass(frozen=True)
class Sighting:
    path: str
    role: Role
    runtime: Runtime
    quote: Quote
    uuid: str = ""
    """macOS hides folders in its reports, so that two copies can have one path."""

    @property
    def name(self) -> str:
        return file_name(self.path)

    @property
    def folder(self) -> str:
        folder = posixpath.dirname(posixpath.normpath(re.sub(r"\\+", "/", self.path)))
        return re.sub(r"^/usr(?=/lib)", "", folder).lower()


def file_name(path: str) -> str:
    return re.split(r"[/\\]", path)[-1]


def library_at(path: str) -> Library:
    """With the owner that the path suggests."""
    plain = posixpath.normpath(re.sub(r"\\+", "/", path))
    if package := re.search(r"(?:site|dist)-packages/(\w+)", plain):
        return Library(path, package[1], None)
    is_system = re.match(r"/(usr/)?lib(64)?/|/System/|\w:/Windows/", plain, re.IGNORECASE)
    return Library(path, "system" if is_system else "unknown", None)


def sightings(block: Block, known: set[object]) -> Iterator[Sighting]:
    """Those that are not yet in `known`, to which they are added."""
    for match in _PATH.finditer(block.text):
        path, before = match[0], block.text[max(0, match.start() - 160) : match.start()].rpartition("\n")[2]
        runtime = runtime_at(path)
        if runtime is None:
            continue
        mapped = _MAPPED_AFTER.search(before)
        in_frame = _FRAME_AFTER.search(before) or _FRAME_BEFORE.match(block.text, match.end())
        role: Role = "mapped" if mapped else "frame" if in_frame else "named"
        uuid = (mapped and mapped["uuid"]) or ""
        if (path, role, uuid) not in known:
            known.add((path, role, uuid))
            yield Sighting(path, role, runtime, block.quote(*match.span()), uuid)


def runtime_at(path: str) -> Runtime | None:
    name, lowered = file_name(path).lower(), path.lower().replace("\\", "/")
    if library := cuda.named(name):
        release = re.search(r"cuda[-/]v?(\d+\.\d+)", lowered)
        toolkit = f" (CUDA {release[1]})" if release else ""
        return Runtime("CUDA", library.component, f"{library.major}{toolkit}")
    family, kind = next((row[1:] for row in _KINDS if re.match(row[0], name)), (None, ""))
    if family is None:
        return None
    if family == "MPI":
        return _mpi(kind, name, lowered)
    if kind == "libstdc++" and (minor := re.search(r"\.so\.6\.0\.(\d+)", name)):
        gcc = cxx.gcc_release(f"GLIBCXX_3.4.{minor[1]}")
        return Runtime(family, kind, f"6.0.{minor[1]}" + (f" (GCC {gcc})" if gcc else ""))
    version = re.search(_VERSION_IN_PATH[kind], lowered) if kind in _VERSION_IN_PATH else None
    return Runtime(family, kind, version[version.lastindex or 0] if version else None)


def _mpi(kind: str, name: str, path: str) -> Runtime:
    """libmpi.so.12 stays plain MPI unless its folder tells: it is both MPICH and Open MPI 1.10."""
    if kind == "MPI":
        kind = next((known for pattern, known in _MPI_FOLDERS if re.search(pattern, path)), kind)
    stated = re.search(r"(?:open-?mpi|mpich|mvapich2?|/i?mpi)[-/_]v?(\d+\.\d+(?:\.\d+)?)", path)
    soname = re.match(r"([a-z-]+?)(?:-\w{8})?\.(?:so\.)?(\d+)", name)
    by_soname = soname and _OPEN_MPI_RELEASES.get(soname[1], {}).get(int(soname[2]))
    return Runtime("MPI", kind, stated[1] if stated else by_soname)


def copies(seen: Iterable[Sighting]) -> list[Sighting]:
    """The different files that one process had loaded. A backtrace may name a link to what a map names."""
    loaded = [sighting for sighting in seen if sighting.role != "named"]
    mapped = {sighting.runtime.name for sighting in loaded if sighting.role == "mapped"}
    found: dict[object, Sighting] = {}
    for sighting in sorted(loaded, key=lambda sighting: (sighting.role != "mapped", not sighting.folder)):
        kind = sighting.runtime.name
        stem = sighting.name.lower().partition(".")[0]
        is_known = any(other.name.lower().partition(".")[0] == stem for other in found.values())
        if (sighting.role == "frame" and kind in mapped) or (not sighting.folder and is_known):
            continue
        found.setdefault((sighting.folder, stem, sighting.uuid), sighting)
    return list(found.values())
