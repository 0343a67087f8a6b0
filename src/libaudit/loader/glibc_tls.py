"""glibc's reserve of static thread-local storage (G50 to G56)."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Self

from libaudit.binaries.elf import ElfBinary
from libaudit.binaries.elf_image import Segment

_START_ALIGNMENT = 64


@dataclass(frozen=True)
class StaticTls:
    """Offsets count from the thread pointer, as in glibc."""

    start: int
    used: int
    limit: int
    alignment: int
    optional_left: int
    grows_down: bool
    holders: tuple[ElfBinary, ...] = ()
    """The objects loaded after start-up that took a block."""

    @classmethod
    def after_start(
        cls, binaries: Iterable[ElfBinary], machine: str, release: tuple[int, ...], tunables: str
    ) -> Self:
        settings = dict(re.findall(r"glibc\.rtld\.(\w+)=(0x[0-9a-fA-F]{1,8}|[1-9]\d{0,8}|0)\b", tunables))
        tunable = release >= (2, 32)
        optional = int(settings.get("optional_static_tls", "512"), 0) if tunable else 512
        namespaces = min(max(int(settings.get("nns", "4"), 0), 1), 16) if tunable else 4
        surplus = 288 * namespaces + optional  # G52
        blocks = [binary.tls for binary in binaries if binary.tls]
        alignment = max([_START_ALIGNMENT, *(block.alignment for block in blocks)])
        grows_down = machine in ("x86_64", "i686", "s390x")
        used = _start_up_size(blocks) if grows_down else 0
        # Elsewhere the start-up rounding is not modelled, so all of it is counted as free (G53).
        limit = _round_up(used + surplus, alignment) if grows_down else surplus + alignment - 1
        return cls(used, used, limit, alignment, optional if tunable else limit, grows_down)

    def taking(self, binary: ElfBinary, optional: bool = False) -> Self | None:
        """The reserve after this object's block, or None when the block does not fit."""
        block = binary.tls
        if block is None or binary in self.holders:
            return self
        alignment = max(block.alignment, 1)
        first_byte = block.address % alignment
        if self.grows_down:
            used = _round_up(self.used + block.memory_size + first_byte, alignment) - first_byte
        else:
            used = _round_up(self.used - first_byte, alignment) + first_byte + block.memory_size
        left = self.optional_left - (used - self.used if optional else 0)  # G55
        if alignment > self.alignment or used > self.limit or left < 0:  # G54
            return None
        return replace(self, used=used, optional_left=left, holders=(*self.holders, binary))


def _start_up_size(blocks: Iterable[Segment]) -> int:
    """Start-up blocks may also fill the one largest gap that alignment has left."""
    offset = gap_top = gap_bottom = 0
    for block in blocks:
        size, alignment = block.memory_size, max(block.alignment, 1)
        first_byte = -block.address % alignment
        in_gap = _round_up(gap_top + size - first_byte, alignment) + first_byte
        if gap_bottom - gap_top >= size and in_gap <= gap_bottom:
            gap_top = in_gap
            continue
        end = _round_up(offset + size - first_byte, alignment) + first_byte
        if end > offset + size + gap_bottom - gap_top:
            gap_top, gap_bottom = offset, end - size
        offset = end
    return offset


def _round_up(number: int, step: int) -> int:
    return -(-number // step) * step
