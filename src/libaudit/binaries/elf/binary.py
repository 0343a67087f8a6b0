"""The record of an ELF file."""

import io
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

from libaudit.binaries.elf import versions as elf_versions
from libaudit.binaries.elf.image import (
    ET_DYN,
    ET_EXEC,
    PF_W,
    PF_X,
    PT_GNU_STACK,
    PT_INTERP,
    PT_LOAD,
    PT_TLS,
    ElfImage,
    Segment,
)
from libaudit.binaries.elf.sections import read_sections
from libaudit.binaries.elf.symbols import ElfSymbols, shared
from libaudit.binaries.elf.tables import DT_VERSYM, SymbolTable
from libaudit.binaries.elf.versions import VersionNeed
from libaudit.binaries.records import BadBinary, Binary, Link, Need
from libaudit.binaries.view import FileView, viewing
from libaudit.files.contents import Contents
from libaudit.platforms import Platform

DT_SONAME, DT_RPATH, DT_SYMBOLIC, DT_BIND_NOW, DT_RUNPATH, DT_FLAGS = 14, 15, 16, 24, 29, 30
DT_FLAGS_1 = 0x6FFFFFFB
DF_SYMBOLIC, DF_BIND_NOW = 0x2, 0x8
DF_1_NOW, DF_1_NOOPEN, DF_1_NODEFLIB, DF_1_PIE = 0x1, 0x40, 0x800, 0x8000000
_LARGE_SEGMENT = 2**24
_TABLES = (".dynsym", ".rela.dyn", ".text", ".eh_frame", ".eh_frame_hdr", ".gcc_except_table")
"""Large sections that hold no text."""
_LINKS = {1: Link.NORMAL, 0x7FFFFFFD: Link.AUXILIARY, 0x7FFFFFFF: Link.FILTER}


@dataclass(frozen=True, eq=False, kw_only=True)
class ElfBinary(Binary):
    format = "ELF"

    headers: ElfImage = field(repr=False)
    """Over no bytes."""
    wide: bool
    rpath: str | None
    runpath: str | None
    program_loader: str | None
    segments: tuple[Segment, ...]
    tls: Segment | None
    version_needs: tuple[VersionNeed, ...]
    version_names: Mapping[int, str]
    has_symbol_versions: bool
    has_version_definitions: bool
    symbolic: bool
    binds_now: bool
    skips_default_folders: bool
    executable_stack: bool
    refusal: str | None
    """Why `dlopen` turns this file down, in glibc's words (G25)."""

    @cached_property
    def symbols(self) -> ElfSymbols:
        table = None
        try:
            with viewing(self.contents) as view:
                table = SymbolTable(self.headers.over(view))
        except BadBinary as damage:
            self.damage.append(str(damage))
        return shared(ElfSymbols(table, self.version_names, self.platform.machine))

    @cached_property
    def sections(self) -> Mapping[str, tuple[int, int]]:
        try:
            with viewing(self.contents) as view:
                return read_sections(self.headers.over(view))
        except BadBinary:
            return {}

    @cached_property
    def packed(self) -> bool:
        """Compressed by UPX, so that its strings and data say nothing (G60)."""
        try:
            with viewing(self.contents) as view:
                ends = view.read_some(0, 4096) + view.read_some(max(0, view.size - 4096), 4096)
        except BadBinary:
            return False
        return b"UPX!" in ends

    def literal_ranges(self) -> Iterable[tuple[int, int]]:
        return [self.sections[".rodata"]] if ".rodata" in self.sections else self.text_ranges()

    def gpu_code_ranges(self) -> Iterable[tuple[int, int]]:
        if not self.sections:
            return self.text_ranges()
        return [self.sections[".nv_fatbin"]] if ".nv_fatbin" in self.sections else []

    def text_at(self, symbol: str) -> str | None:
        if self.packed or not self.defines(symbol):
            return None
        try:
            with viewing(self.contents) as view:
                data = view.read_some(self.headers.offset_of(self.symbols.address_of(symbol), symbol), 256)
        except BadBinary:
            return None
        text = data.partition(b"\0")[0].decode("latin-1")
        return text if text and text.isprintable() else None

    def is_only_code(self, segment: Segment) -> bool:
        """Code that starts with the file's header mostly shares its segment with the constants."""
        if not (segment.flags & PF_X and segment.offset):
            return False
        constants, _ = self.sections.get(".rodata", (0, 0))
        return not 0 <= constants - segment.offset < segment.file_size

    def text_ranges(self) -> Iterable[tuple[int, int]]:
        if self.packed:
            return []
        loads = [segment for segment in self.segments if segment.kind == PT_LOAD]
        constants = [load for load in loads if not load.flags & PF_W and not self.is_only_code(load)]
        if not any(load.offset == 0 for load in constants):
            constants = [load for load in loads if not load.flags & PF_W]
        if sum(load.file_size for load in constants) > _LARGE_SEGMENT and ".rodata" in self.sections:
            return [self.sections[name] for name in (".rodata", ".data") if name in self.sections]
        writable = [load for load in loads if load.flags & PF_W]
        tables = sorted(self.sections[name] for name in _TABLES if name in self.sections)
        return [part for load in (*constants[::-1], *writable) for part in _parts_of(load, tables)]


def _parts_of(segment: Segment, holes: Iterable[tuple[int, int]]) -> Iterator[tuple[int, int]]:
    start, end = segment.offset, segment.offset + segment.file_size
    for offset, size in (*holes, (end, 0)):
        if start <= offset <= offset + size <= end:
            yield start, offset - start
            start = offset + size


def read_elf(path: str, contents: Contents, view: FileView) -> ElfBinary:
    image = ElfImage(view)
    tags = image.tags
    flags, flags_1 = tags.get(DT_FLAGS, 0), tags.get(DT_FLAGS_1, 0)

    def text(tag: int) -> str | None:
        return image.string(tags[tag]) if tag in tags else None

    needs = tuple(Need(image.string(value), _LINKS[tag]) for tag, value in image.entries if tag in _LINKS)
    definitions, version_needs = elf_versions.read_definitions(image), elf_versions.read_needs(image)
    loader, stack, tls = _program_loader(image), image.segment(PT_GNU_STACK), image.segment(PT_TLS)
    return ElfBinary(
        path=path,
        contents=contents,
        identity=contents.identity(),
        size=view.size,
        platform=Platform("linux", image.machine, _libc(loader, needs, version_needs)),
        soname=text(DT_SONAME),
        needs=needs,
        versions=frozenset(definitions.values()),
        headers=image.over(FileView(io.BytesIO())),
        wide=image.wide,
        rpath=None if DT_RUNPATH in tags else text(DT_RPATH),  # G8
        runpath=text(DT_RUNPATH),
        program_loader=loader,
        segments=tuple(image.segments),
        tls=tls if tls and tls.memory_size else None,
        version_needs=version_needs,
        version_names=definitions | {need.entry: need.version for need in version_needs},
        has_symbol_versions=DT_VERSYM in tags,
        has_version_definitions=elf_versions.DT_VERDEF in tags,
        symbolic=DT_SYMBOLIC in tags or bool(flags & DF_SYMBOLIC),
        binds_now=DT_BIND_NOW in tags or bool(flags & DF_BIND_NOW or flags_1 & DF_1_NOW),
        skips_default_folders=bool(flags_1 & DF_1_NODEFLIB),
        executable_stack=bool(stack.flags & PF_X) if stack else image.machine in ("x86_64", "i686"),  # G27
        refusal=_refusal(image, flags_1),
    )


def _program_loader(image: ElfImage) -> str | None:
    segment = image.segment(PT_INTERP)
    if segment is None:
        return None
    data = image.view.read_some(segment.offset, min(segment.file_size, 4096))
    return data.partition(b"\0")[0].decode("utf-8", "surrogateescape")


def _libc(
    loader: str | None, needs: Iterable[Need], version_needs: Iterable[VersionNeed]
) -> Literal["glibc", "musl"] | None:
    names = [need.name for need in needs]
    if "libc.so.6" in names or any(need.version.startswith("GLIBC_") for need in version_needs):
        return "glibc"
    if "ld-musl" in (loader or "") or any(
        name.startswith("libc.musl") or name == "libc.so" for name in names
    ):
        return "musl"
    return None


def _refusal(image: ElfImage, flags_1: int) -> str | None:
    if image.os_abi not in (0, 3, *[64] * (image.machine == "armv7l")):  # G23
        return "ELF file OS ABI invalid"
    if image.kind not in (ET_EXEC, ET_DYN):
        return "only ET_DYN and ET_EXEC can be loaded"
    if image.kind != ET_DYN:
        return "cannot dynamically load executable"
    if not image.entries:
        return "object file has no dynamic section"
    if flags_1 & DF_1_PIE:
        return "cannot dynamically load position-independent executable"
    if flags_1 & DF_1_NOOPEN:
        return "shared object cannot be dlopen()ed"
    return None
