"""The libraries of the CUDA toolkit, the toolkit that each belongs to, and the drivers that they need."""

import re
from typing import NamedTuple

from libaudit.binaries.contents import find_text
from libaudit.binaries.records import Binary
from libaudit.memo import remembered
from libaudit.wording import numbers_in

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
    "cudnnGetVersion": "cudnn",
    "ncclGetVersion": "nccl",
}
_NAME = re.compile(
    r"(?:lib)?(cudart|cublasLt|cublas|cusparse|cusolver|cufftw?|curand|nvJitLink|nvrtc|cupti|cudnn|nccl)"
    r"(_[a-z_]+?)?(?:-[0-9a-f]{8})?(?:\.so\.(\d+)[\d.]*|(?:64)?_(\d+)(?:_\d)?\.dll)",
    re.IGNORECASE,
)
_SPELLINGS = {component.lower(): component for component in _BY_SYMBOL.values()}
_NUMBERED_AS_TOOLKIT = ("cudart", "cublas", "cublasLt", "nvJitLink", "nvrtc")  # C1

# C9: the oldest Linux driver that runs each major, and the branch that came with each minor.
_OLDEST_DRIVER = {9: (384, 81), 10: (410, 48), 11: (450, 80, 2), 12: (525, 60, 13), 13: (580,)}
_OLDEST_WINDOWS_DRIVER = {11: (452, 39), 12: (527, 41), 13: (580,)}
_DRIVER_BRANCH = {
    (10, 0): 410, (10, 1): 418, (10, 2): 440, (11, 0): 450, (11, 1): 455, (11, 2): 460, (11, 3): 465,
    (11, 4): 470, (11, 5): 495, (11, 6): 510, (11, 7): 515, (11, 8): 520, (12, 0): 525, (12, 1): 530,
    (12, 2): 535, (12, 3): 545, (12, 4): 550, (12, 5): 555, (12, 6): 560, (12, 8): 570, (12, 9): 575,
    (13, 0): 580,
}  # fmt: skip


class CudaLibrary(NamedTuple):
    component: str
    major: int | None
    """The component's own, which is often not the toolkit's."""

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


@remembered
def identify(binary: Binary) -> CudaLibrary | None:
    """By its exports, with the major from its version node, which survives renaming (C2)."""
    names = [*sorted(binary.versions), binary.soname or "", binary.name]
    by_name = next(filter(None, map(named, names)), None)
    component = next((name for symbol, name in _BY_SYMBOL.items() if binary.defines(symbol)), None)
    if by_name and (component or by_name.component == "cudnn"):
        return by_name
    return None


def toolkit_of(binary: Binary) -> int | None:
    """The CUDA major that it is part of, or was built for (C1)."""
    libraries = [identify(binary), *(named(need.name) for need in binary.needs)]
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
    return binary.soname == "libcuda.so.1" and binary.defines("cuInit")


def is_driver_stub(binary: Binary) -> bool:
    """C11: the real driver needs libc and much else; the stub imports nothing of note."""
    return is_driver(binary) and binary.symbols.undefined.isdisjoint({"ioctl", "dlopen", "open", "open64"})


def driver_version(binary: Binary) -> tuple[int, ...] | None:
    """C10: from the real file's name."""
    match = re.fullmatch(r"libcuda\.so\.(\d{3}\.[\d.]+)", binary.name)
    return numbers_in(match[1]) if match else None


def oldest_driver(toolkit: int, on_windows: bool) -> tuple[int, ...] | None:
    return (_OLDEST_WINDOWS_DRIVER if on_windows else _OLDEST_DRIVER).get(toolkit)


def driver_branch(release: tuple[int, ...]) -> int | None:
    return _DRIVER_BRANCH.get((release[0], release[1])) if len(release) > 1 else None
