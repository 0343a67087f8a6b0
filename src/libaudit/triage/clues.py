"""What a log gives for one rule, and the finding that is made of it."""

from collections.abc import Sequence
from dataclasses import dataclass

from libaudit.results import Evidence, Finding, Remedy, Severity, fingerprint
from libaudit.rules.registry import catalogue
from libaudit.runtimes.by_name import runtime_at
from libaudit.triage.libraries import file_name, library_at
from libaudit.triage.reading import Quote
from libaudit.wording import library_stem


@dataclass(frozen=True)
class Clue:
    rule: str
    proven: bool
    message: str
    quotes: Sequence[Quote]
    paths: Sequence[str] = ()
    details: Sequence[str] = ()
    terms: Sequence[str] = ()
    """Symbols and versions by which a scan's finding of the same fault can be known."""
    advice: str = ""
    is_specific: bool = False
    """A scan's finding is the same fault only if it has the log's words; sharing a rule is not enough."""
    package: str = ""
    """Any load that is refused for this package would explain it."""

    def finding(self) -> Finding:
        stems = sorted({library_stem(file_name(path)) for path in self.paths})
        libraries = {path: library_at(path) for path in self.paths}
        owners = (library.distribution for library in libraries.values())
        return Finding(
            rule=self.rule,
            severity=Severity.ERROR if self.proven else Severity.WARNING,
            message=self.message,
            fingerprint=fingerprint("log", self.rule, *stems),
            details=tuple(self.details),
            evidence=tuple(
                Evidence("file", library, str(runtime_at(path) or "")) for path, library in libraries.items()
            ),
            terms=(*self.terms, *map(file_name, self.paths)),
            remedies=(Remedy(self.advice or catalogue()[self.rule].advice),),
            packages=tuple(dict.fromkeys(owner for owner in owners if owner not in ("system", "unknown"))),
        )
