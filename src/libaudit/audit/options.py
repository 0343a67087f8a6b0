"""What the user can say about an audit, checked once."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from libaudit.errors import UsageError
from libaudit.files.variables import own_variables
from libaudit.platforms import Assumptions
from libaudit.process.entry import Entry
from libaudit.systems import named
from libaudit.targets.selection import Selection
from libaudit.wording import numbers_in

if TYPE_CHECKING:
    from libaudit.process.host import Progress


@dataclass(frozen=True)
class Options:
    imports: Sequence[str] = ()
    entries: Sequence[Entry] = ()
    """Applications, beside those that the targets name."""
    overrides: Mapping[str, str | None] = field(default_factory=dict)
    """Variables that differ from libaudit's own. None unsets one."""
    root: str | None = None
    assumptions: Assumptions = field(default_factory=Assumptions)
    progress: "Progress" = lambda step: None
    selection: Selection = field(default_factory=Selection)
    may_recall: bool = False
    """Whether a result may come from the cache, and go into it."""
    with_inventory: bool = True
    """Listing every library costs a read of each, which an output that shows no list can spare."""
    activates_conda: bool = True
    """False for a real run, which had only the variables that it was given."""

    def variables(self) -> Mapping[str, str]:
        """For a target on this host. A root or an image inherits none of them."""
        return own_variables(self.overrides)


def parse_assumptions(
    glibc: str | None, cuda_driver: str | None, cuda_arch: str | None, system: str | None = None
) -> Assumptions:
    def checked(text: str | None, pattern: str, what: str, example: str) -> tuple[int, ...] | None:
        if text is not None and not re.fullmatch(pattern, text.strip(), re.IGNORECASE):
            raise UsageError(f"{text!r} is no {what}; write it like {example}")
        return None if text is None else numbers_in(text)

    if system is not None and glibc is not None:
        raise UsageError("a named system has its own glibc; give the system or the glibc, not both")
    system = None if system is None else named.canonical(system)
    gpu = checked(cuda_arch, r"(sm_?|compute_)?\d{2,3}[af]?|\d{1,2}\.\d", "GPU architecture", "sm_86")
    return Assumptions(
        glibc=named.glibc_of(system) if system else checked(glibc, r"2\.\d{1,2}", "glibc release", "2.28"),
        cuda_driver=checked(cuda_driver, r"\d{3}(\.\d+){0,2}", "NVIDIA driver version", "535.104.05"),
        cuda_arch=int("".join(map(str, gpu))) if gpu else None,
        system=system,
    )
