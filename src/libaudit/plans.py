"""What `fix` returns: plain frozen records, like those of `results`."""

from dataclasses import dataclass

from libaudit.results import Finding, Severity, Target


@dataclass(frozen=True)
class PackageChange:
    name: str
    kind: str
    """wheel or conda."""
    before: str | None
    """None for a package that is added."""
    after: str | None
    """None for one that is removed."""


@dataclass(frozen=True)
class Step:
    summary: str
    command: str | None
    """What does the same by hand. None where only `--apply` makes the change."""
    resolves: tuple[str, ...]
    """Fingerprints."""
    details: tuple[str, ...] = ()
    packages: tuple[PackageChange, ...] = ()


@dataclass(frozen=True)
class FileChange:
    path: str
    diff: str
    """Unified. Empty for a lock file that its own tool writes again."""


@dataclass(frozen=True)
class Unfixed:
    """A finding that the plan leaves. Its own remedies are what the user can still do."""

    finding: Finding
    tried: tuple[str, ...]


@dataclass(frozen=True)
class Plan:
    target: Target
    findings: tuple[Finding, ...]
    """The errors and warnings as they stand."""
    steps: tuple[Step, ...]
    unfixed: tuple[Unfixed, ...]
    files: tuple[FileChange, ...] = ()
    limits: tuple[str, ...] = ()
    simulations: int = 0
    budget: int = 0
    uncovered: tuple[Finding, ...] = ()
    """Warnings that a failed import hides, and that a scan shows once the plan is applied."""

    @property
    def leaves_errors(self) -> bool:
        return any(item.finding.severity is Severity.ERROR for item in self.unfixed)


@dataclass(frozen=True)
class Applied:
    """What came of `--apply`."""

    imports: int = 0
    """How many processes really made imports afterwards."""
    still_failing: tuple[str, ...] = ()
    """The imports behind an error that fail as yet, each with its message."""
    rolled_back: str | None = None
    """Why the changes were taken back."""
