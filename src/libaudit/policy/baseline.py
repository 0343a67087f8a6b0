"""The committed file of findings that a team has accepted for now."""

import json
import os
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass

from libaudit.errors import UsageError
from libaudit.policy.documents import parse_versioned, read_named
from libaudit.results import Finding, Severity
from libaudit.wording import canonical_name, listed

FORMAT_VERSION = 1


@dataclass(frozen=True, order=True)
class Entry:
    """Accepts the finding with this fingerprint, up to this severity and for these packages."""

    rule: str
    packages: tuple[str, ...]
    fingerprint: str
    severity: Severity

    def __str__(self) -> str:
        return f"{self.rule} in {listed(self.packages)}" if self.packages else self.rule


@dataclass(frozen=True)
class Baseline:
    path: str
    entries: Mapping[str, Entry]
    """By fingerprint."""

    @classmethod
    def of(cls, path: str, findings: Iterable[Finding]) -> "Baseline":
        def entry(finding: Finding) -> Entry:
            packages = set(map(canonical_name, (*finding.packages, *finding.affected_packages)))
            return Entry(finding.rule, tuple(sorted(packages)), finding.fingerprint, finding.severity)

        return cls(path, {finding.fingerprint: entry(finding) for finding in findings})

    def text(self) -> str:
        findings = [asdict(entry) for entry in sorted(self.entries.values())]
        return json.dumps({"baseline": FORMAT_VERSION, "findings": findings}, indent=2) + "\n"


def read_baseline(path: str) -> Baseline:
    if not os.path.exists(path):
        raise UsageError(f"there is no baseline {path}; `libaudit scan --write-baseline` makes one")
    document = parse_versioned(read_named(path, "baseline"), path, "baseline", "baseline", FORMAT_VERSION)
    try:
        entries = [
            Entry(
                row["rule"].strip(),
                tuple(canonical_name(name.strip()) for name in row["packages"]),
                row["fingerprint"].strip().lower(),
                Severity(row["severity"].strip().lower()),
            )
            for row in document["findings"]
        ]
    except (KeyError, TypeError, ValueError, AttributeError) as error:
        raise UsageError(
            f"the baseline {path} is damaged: it must list findings, each with a rule, packages, "
            "a fingerprint and a severity of error, warning or note"
        ) from error
    return Baseline(path, {entry.fingerprint: entry for entry in entries})
