"""What an audit returns: plain frozen records that reports render and programs read."""

import hashlib
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Literal

from libaudit.claims import Claim


class Severity(StrEnum):
    NOTE = "note"
    WARNING = "warning"
    ERROR = "error"

    @property
    def rank(self) -> int:
        return ("note", "warning", "error").index(self.value)

    def at_most(self, ceiling: "Severity") -> "Severity":
        return self if self.rank <= ceiling.rank else ceiling


@dataclass(frozen=True)
class Library:
    """A binary and its owner. `distribution` is "system" for a file that no package owns."""

    path: str
    distribution: str
    version: str | None


@dataclass(frozen=True)
class Evidence:
    """One library's part in a finding."""

    label: str
    library: Library
    remark: str = ""
    chain: tuple[str, ...] = ()
    """From the import to the library."""
    via: str = ""
    """How the last link of the chain was found."""


@dataclass(frozen=True)
class Place:
    """A line of an application's own source."""

    path: str
    line: int
    cell: int | None = None
    """In a notebook, counted from 1. `line` is that of its file."""


@dataclass(frozen=True)
class Experiment:
    """A process to start: what the simulator tried, in a form that can be run for real."""

    imports: tuple[str, ...]
    """Module names and library paths, in order."""
    variables: tuple[tuple[str, str | None], ...] = ()
    """Changes to the audited process's variables. None unsets one."""
    then_run: str = ""
    """Python statements that bring the failure on, where the imports alone do not."""


@dataclass(frozen=True)
class Remedy:
    summary: str
    command: str | None = None
    checked: bool = False
    """Simulating it removed the finding and added no other."""
    experiment: Experiment | None = None
    confirmed: bool | None = None
    """Whether it worked in a real run; None when it was not tried."""


def fingerprint(*keys: str) -> str:
    return hashlib.sha256("\0".join(keys).encode("utf-8", "backslashreplace")).hexdigest()[:16]


@dataclass(frozen=True)
class SystemInstall:
    """What the audited system's package manager has to install."""

    manager: str
    """Its program: apt-get, dnf, yum, zypper, apk or brew."""
    packages: tuple[str, ...]
    unmet: tuple[str, ...] = ()
    """The missing libraries that none of its packages is known to hold."""
    for_gaps: tuple[str, ...] = ()
    """Those of `packages` that only a gap may need."""


@dataclass(frozen=True)
class Finding:
    rule: str
    severity: Severity
    message: str
    fingerprint: str
    details: tuple[str, ...] = ()
    symptom: str | None = None
    """The error text that the user will meet."""
    evidence: tuple[Evidence, ...] = ()
    imports: tuple[str, ...] = ()
    """The imports that produce it, in order."""
    modules: tuple[str, ...] = ()
    """Every module or library that it affects."""
    reproducer: str | None = None
    remedies: tuple[Remedy, ...] = ()
    experiment: Experiment | None = None
    confirmed: bool | None = None
    """Whether a real run showed it; None when it was not tried."""
    packages: tuple[str, ...] = ()
    """The distributions that it involves: the last to be imported first, the libraries' owners last."""
    affected_packages: tuple[str, ...] = ()
    """The owners of `modules`."""
    from_wheels: bool | None = None
    """With an environment and wheels: whether installing them brings this finding."""
    terms: tuple[str, ...] = field(default=(), repr=False)
    """The names of the libraries, symbols and versions that it is about, for whatever has to match it."""
    claim: Claim | None = field(default=None, repr=False)
    places: tuple[Place, ...] = ()
    """Where the audited application makes `imports`, the last import first."""
    system_install: SystemInstall | None = None
    """For missing libraries: all that its imports lack, with what only shows once the first is there."""
    platforms: tuple[str, ...] = ()
    """For a lock or requirements file: those on which it occurs."""
    may_be_fixed: bool = field(default=False, repr=False)
    """A change of packages, or a lasting preload, may remove it."""

    @property
    def libraries(self) -> tuple[Library, ...]:
        return tuple(dict.fromkeys(item.library for item in self.evidence))

    @property
    def chains(self) -> tuple[tuple[str, ...], ...]:
        return tuple(dict.fromkeys(item.chain for item in self.evidence if item.chain))


@dataclass(frozen=True)
class Unreadable:
    path: str
    reason: str


class GapKind(StrEnum):
    """The values are keys in JSON reports."""

    SOURCE = "source"
    """Python code that was not followed."""
    NAME = "name"
    """A library or module whose name could not be computed."""
    CONDITION = "condition"
    """A load that would fail, under a condition that could not be decided."""
    PATH = "path"
    """A place on the import path that was not audited."""
    FILE = "file"
    """A file that could not be read."""
    SEARCH = "search"
    """A search that was cut short."""
    RECORD = "record"
    """The record of a real run, lost or cut short."""
    PACKAGE = "package"
    """A package that could not be fetched without building it, or what an import needs and lacks."""


@dataclass(frozen=True)
class Gap:
    """A place where a load may happen and the audit could not tell which."""

    kind: GapKind
    distribution: str | None
    path: str | None
    reason: str
    module: str | None = None
    """The import that meets it, where there is one. Really importing that closes the gap."""

    def __str__(self) -> str:
        return ": ".join(filter(None, [self.path or self.distribution, self.reason]))


@dataclass(frozen=True)
class PythonError:
    """A real import that failed for a reason that is not native."""

    imports: tuple[str, ...]
    error: str


@dataclass(frozen=True)
class Execution:
    """What `--execute` did."""

    processes: int
    python_errors: tuple[PythonError, ...]


@dataclass(frozen=True)
class Target:
    path: str
    platform: str
    python: str | None
    kind: str
    """Such as venv, conda, interpreter, folder, library, wheel or program."""


@dataclass(frozen=True)
class Resolution:
    """How one need of a library was met. `path` is None when it is missing or only assumed."""

    name: str
    path: str | None
    via: str


@dataclass(frozen=True)
class InventoryEntry:
    """A library that the audit loaded."""

    library: Library
    name: str
    """The path from `$SITE`, `$ENV` or the root, which is the same wherever the environment lies."""
    size: int
    digest: str
    runtime: str | None
    family: str | None
    """What the runtime is one of, such as OpenMP."""
    used_by: tuple[str, ...]
    """The packages whose imports reach it."""
    needs: tuple[Resolution, ...]


@dataclass(frozen=True)
class Requirement:
    """One installed distribution asks for another. Names are canonical."""

    of: str
    name: str
    is_extra: bool


@dataclass(frozen=True)
class Package:
    """One release that a lock or requirements file installs."""

    name: str
    version: str
    platforms: tuple[str, ...]
    requires: tuple[str, ...] = field(default=(), compare=False)
    """Canonical names."""
    build: str | None = None
    """conda's build string."""


@dataclass(frozen=True)
class PlatformAudit:
    """One of the platforms that a lock or requirements file was audited for."""

    name: str
    python: str | None
    library_count: int
    package_count: int
    milder: tuple[tuple[str, Severity], ...] = field(default=(), repr=False)
    """By fingerprint, the findings that are worse on another platform."""


@dataclass(frozen=True)
class Accepted:
    """A finding that does not count."""

    finding: Finding
    by: Literal["ignore", "baseline"]
    reason: str


@dataclass(frozen=True)
class Report:
    target: Target
    findings: tuple[Finding, ...]
    """Worst first, without the accepted ones."""
    unreadable: tuple[Unreadable, ...]
    library_count: int
    package_count: int
    assumed: tuple[str, ...] = ()
    """What this audit takes for granted, and how far it was asked to go."""
    loaded: tuple[str, ...] | None = None
    """Every file mapped, in load order, when one process was audited."""
    inventory: tuple[InventoryEntry, ...] = field(default=(), repr=False)
    requirements: tuple[Requirement, ...] = field(default=(), repr=False)
    accepted: tuple[Accepted, ...] = ()
    unused_ignores: tuple[str, ...] = ()
    unused_baseline: tuple[str, ...] = ()
    """The baseline's entries that no finding matches any more."""
    fail_on: Severity | None = Severity.ERROR
    """None when nothing fails the audit."""
    confirm_tried: bool = False
    gaps: tuple[Gap, ...] = ()
    """Among them is each of `unreadable` that is not known to be lost or empty."""
    strict: bool = False
    """A gap fails the audit."""
    execution: Execution | None = None
    gap_install: SystemInstall | None = None
    """For libraries that a package looks for in vain, where a gap hides whether it can do without."""
    platforms: tuple[PlatformAudit, ...] = ()
    resolved: tuple[Package, ...] = ()
    """These two are empty unless the target is a lock or requirements file."""

    @property
    def limits(self) -> tuple[str, ...]:
        """All that this audit had to assume or leave out, apart from `unreadable`, as sentences."""
        listed = {item.path for item in self.unreadable}
        return (*self.assumed, *(str(gap) for gap in self.gaps if gap.path not in listed))

    @property
    def system_installs(self) -> tuple[SystemInstall, ...]:
        """For the errors and warnings that count, one for each package manager that can help."""
        counting = (f for f in self.findings if f.severity is not Severity.NOTE and f.confirmed is not False)
        installs = [finding.system_install for finding in counting if finding.system_install]
        merged = []
        for manager in sorted({install.manager for install in installs if install.packages}):
            own = [install for install in installs if install.manager == manager]
            needed = {name for install in own for name in install.packages}
            unmet = {name for install in own for name in install.unmet}
            gaps = self.gap_install
            doubtful = {*gaps.packages} - needed if gaps and gaps.manager == manager else set()
            parts = (tuple(sorted(part)) for part in (needed | doubtful, unmet, doubtful))
            merged.append(SystemInstall(manager, *parts))
        return tuple(merged)

    @property
    def system_packages(self) -> tuple[str, ...]:
        return tuple(name for install in self.system_installs for name in install.packages)

    def fails(self, threshold: Severity | None = None) -> bool:
        """By default as `fail_on` says. A finding that a real run has refuted does not count."""
        threshold = threshold or self.fail_on
        if threshold is None:
            return False
        counting = (f for f in self.findings if f.severity.rank >= threshold.rank)
        return (self.strict and bool(self.gaps)) or any(f.confirmed is not False for f in counting)


@dataclass(frozen=True)
class Dependency:
    """One need of a library, and what met it."""

    name: str
    library: Library | None
    via: str
    needs: tuple["Dependency", ...] = ()
    repeated: bool = False
    """Its needs are shown at another place in the tree."""
    tried: tuple[str, ...] = ()
    """For a missing library, the places that were searched."""
    runtime: str = ""
    """Which runtime it is, if any."""


@dataclass(frozen=True)
class Match:
    """A library that an explanation is about."""

    library: Library
    facts: tuple[str, ...]
    needs: tuple[Dependency, ...]
    needed_by: tuple[Library, ...]
    chains: tuple[tuple[str, ...], ...]
    """How imports come to load it."""
    other_copies: tuple[Library, ...]


@dataclass(frozen=True)
class SymbolUse:
    user: Library
    provider: Library | None
    """None when nothing in its scope defines the symbol."""


@dataclass(frozen=True)
class SymbolMatch:
    name: str
    demangled: str
    defined_by: tuple[Library, ...]
    wanted_by: tuple[SymbolUse, ...]


@dataclass(frozen=True)
class RuntimeUse:
    """The BLAS, OpenMP or MPI that a package's calls go to."""

    package: str
    runtime: str
    library: Library | None
    """None for one that cannot be seen, or that it takes from another package."""
    chain: tuple[str, ...]
    """From an import to a file that calls it."""


@dataclass(frozen=True)
class Explanation:
    what: str
    kind: str
    """library, module, distribution, symbol, rule, runtime or word."""
    report: Report
    """With only the findings that concern it."""
    matches: tuple[Match, ...] = ()
    symbols: tuple[SymbolMatch, ...] = ()
    rule_text: str | None = None
    uses: tuple[RuntimeUse, ...] = ()
    definition: str | None = None
    """Of a word, in Markdown."""
