"""The libraries of the CUDA toolkit, the toolkit that each belongs to, and the drivers that they need."""

import re
from typing import NamedTuple

from libaudit.binaries.contents import find_text, texts_present
from libaudit.binaries.elf.binary import ElfBinary
from libaudit.binaries.records import Binary
from libaudit.memo import remembered
from libaudit.wording import numbers_in

FILE_NAMES = {r"libcuda\.so|nvcuda\.dll": "NVIDIA driver"}
_BY_SYMBOL = {
    "cudaRuntimeGetVersion": "cudart",
    "cublasLtGetVersion": "cublasLt",
    "cublasGetVersion_v2": "cublas",
    "cusparseGetVersion": "cusparse",
    "cusolverGetVersion": "cusolver",
    "cufftGetVersion": "cufft",
    "curandGetVersion": "curand",
    "nvJitLinkVersion": "nvJitLink",
    "__nvJitLinkCreate_12_0": "nvJitLink",
    "nvrtcVersion": "nvrtc",
    "cuptiGetVersion": "cupti",
    "cudnnGetVersion": "cudnn",
    "ncclGetVersion": "nccl",
}
_NAME = re.compile(
    r"(?:lib)?(cudart|cublasLt|cublas|cusparse|cusolver|cufftw?|curand|nvJitLink|nvrtc|cupti|cudnn|nccl)"
    r"(_[a-z_]+?)?(?:[-.][0-9a-f]{8})*(?:\.so\.(\d+)[\d.]*|(?:64)?_(\d+)(?:_\d)?(?:-[0-9a-f]{32})?\.dll)",
    re.IGNORECASE,
)
_SPELLINGS = {component.lower(): component for component in _BY_SYMBOL.values()}
_NUMBERED_AS_TOOLKIT = ("cudart", "cublas", "cublasLt", "nvJitLink", "nvrtc")  # C1
_LINKER_NAMES = frozenset({"_init", "_fini", "_edata", "_end", "__bss_start"})

# C8: what every cudart imports and says, and a message that each major's first release added.
_RUNTIME_IMPORTS = ("dlopen", "dlvsym", "mkfifo", "shm_open")
_RUNTIME_MARKS = ("CUDA driver version is insufficient for CUDA runtime version", "cuGetProcAddress")
_RUNTIME_TEXTS = {
    "different versions of CUDA Dynamic Parallelism": 12,
    "The Runtime will use the one that was registered first": 13,
}

# C9: the oldest Linux driver that runs each major, and the branch that came with each minor.
_OLDEST_DRIVER = {9: (384, 81), 10: (410, 48), 11: (450, 80, 2), 12: (525, 60, 13), 13: (580,)}
_OLDEST_WINDOWS_DRIVER = {11: (452, 39), 12: (527, 41), 13: (580,)}
_DRIVER_BRANCH = {
    (10, 0): 410, (10, 1): 418, (10, 2): 440, (11, 0): 450, (11, 1): 455, (11, 2): 460, (11, 3): 465,
    (11, 4): 470, (11, 5): 495, (11, 6): 510, (11, 7): 515, (11, 8): 520, (12, 0): 525, (12, 1): 530,
    (12, 2): 535, (12, 3): 545, (12, 4): 550, (12, 5): 555, (12, 6): 560, (12, 8): 570, (12, 9): 575,
    (13, 0): 580, (13, 1): 590, (13, 2): 595, (13, 3): 610, (13, 4): 615, (13, 5): 620,
}  # fmt: skip


class CudaLibrary(NamedTuple):
    component: str
    major: int | None
    """The component's own, which is often not the toolkit's. None where the file does not say."""

    def __str__(self) -> str:
        return f"{self.component} {self.major}" if self.major else self.component

    @property
    def toolkit(self) -> int | None:
        return self.major if self.component in _NUMBERED_AS_TOOLKIT else None


def named(name: str) -> CudaLibrary | None:
    """What a need for this name asks for."""
    match = _NAME.fullmatch(name)
    if match is None:
        return None
    major = int((match[3] or match[4])[:4])
    return CudaLibrary(_SPELLINGS.get(match[1].lower(), match[1]), major // 10 if major >= 90 else major)


def component_for(symbol: str) -> str | None:
    """The component whose functions are named like this one."""
    bare = symbol.lstrip("_")
    return next((name for name in _BY_SYMBOL.values() if bare.startswith(_prefix(name))), None)


def _prefix(component: str) -> str:
    return "cuda" if component == "cudart" else component


def _is_mostly(binary: Binary, prefix: str) -> bool:
    """Unlike a larger library that has it linked in, and exports it beside its own functions."""
    exports = binary.symbols.defined - binary.symbols.vague - _LINKER_NAMES
    return 2 * sum(prefix in name for name in exports) > len(exports)


@remembered
def identify(binary: Binary) -> CudaLibrary | None:
    """By its exports. The major is in its version node, which survives renaming, or else in a name (C2)."""
    names = [*sorted(binary.versions), binary.soname or "", binary.name]
    stated = next(filter(None, map(named, names)), None)
    components = [name for symbol, name in _BY_SYMBOL.items() if binary.defines(symbol)]
    if stated and (stated.component in components or stated.component == "cudnn"):
        return stated  # some parts of cuDNN export nothing to know them by
    component = next((name for name in components if _is_mostly(binary, _prefix(name))), None)
    if component is None:
        return None
    if component == "cudart":
        return CudaLibrary(component, _runtime_major(binary))
    return CudaLibrary(component, 2 if component == "nccl" else None)


def _runtime_major(binary: Binary) -> int | None:
    present = texts_present(binary, *_RUNTIME_TEXTS)
    return max((_RUNTIME_TEXTS[text] for text in present), default=None)


def may_hold_runtime(binary: Binary) -> bool:
    """A test of the symbols alone, which spares most files the search of `static_runtime`."""
    return binary.format == "PE" or binary.symbols.undefined.issuperset(_RUNTIME_IMPORTS)


@remembered
def static_runtime(binary: Binary) -> int | None:
    """C8: the major of a cudart that is linked into the file, from CUDA 12 on."""
    if not may_hold_runtime(binary) or identify(binary):
        return None
    return _runtime_major(binary) if len(texts_present(binary, *_RUNTIME_MARKS)) > 1 else None


def toolkit_of(binary: Binary) -> int | None:
    """The CUDA major that it is part of, or was built for (C1). A renamed need keeps its version node."""
    nodes = (need.version for need in binary.version_needs) if isinstance(binary, ElfBinary) else ()
    libraries = [identify(binary), *map(named, nodes), *(named(need.name) for need in binary.needs)]
    return next((library.toolkit for library in libraries if library and library.toolkit), None)


@remembered
def stated_toolkit(binary: Binary) -> int | None:
    """NCCL has one soname for every major, but says which it was built for (C3)."""
    library = identify(binary)
    text = (
        find_text(binary, rb"NCCL version [\d.]+\+cuda(\d+)")
        if library and library.component == "nccl"
        else None
    )
    return int(text) if text else toolkit_of(binary)


def is_driver(binary: Binary) -> bool:
    """Under another soname only the stub, which the repair of a wheel can bundle by mistake."""
    if not binary.defines("cuInit") or binary.format != "ELF":
        return False
    return binary.soname == "libcuda.so.1" or (not binary.needs and _is_mostly(binary, "cu"))


def is_driver_stub(binary: Binary) -> bool:
    """C11: the real driver needs libc and much else; the stub imports nothing of note."""
    return is_driver(binary) and binary.symbols.undefined.isdisjoint({"ioctl", "dlopen", "open", "open64"})


def driver_version(binary: Binary) -> tuple[int, ...] | None:
    """C10: from the real file's name."""
    match = re.fullmatch(r"libcuda\.so\.(\d{3}\.[\d.]+)", binary.name)
    return numbers_in(match[1]) if match else None


def oldest_driver(toolkit: int, on_windows: bool) -> tuple[int, ...] | None:
    return (_OLDEST_WINDOWS_DRIVER if on_windows else _OLDEST_DRIVER).get(toolkit)


def newest_toolkit(driver: tuple[int, ...]) -> tuple[int, ...] | None:
    return max((release for release, branch in _DRIVER_BRANCH.items() if branch <= driver[0]), default=None)


def driver_branch(release: tuple[int, ...]) -> int | None:
    """The branch that came with a minor release. One that is not listed needs at least the one before."""
    earlier = (
        branch for known, branch in _DRIVER_BRANCH.items() if known[0] == release[0] and known <= release
    )
    return max(earlier, default=None)
