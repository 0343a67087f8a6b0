"""Checks a log's clues against an environment, whose files name the package at fault."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property

from libaudit.audit.opening import presented
from libaudit.audit.options import Options
from libaudit.audit.pipeline import audit, audit_process
from libaudit.audit.simulator import Simulator
from libaudit.results import Finding, Library, Report, Severity
from libaudit.simulation.run import Request
from libaudit.triage.clues import Clue
from libaudit.triage.facts import Facts
from libaudit.triage.hazards import TROUBLE, is_explained
from libaudit.triage.libraries import file_name
from libaudit.wording import library_stem

_CRASHING = (
    "openmp-duplicate", "mpi-mixed", "cxx-runtime-duplicate", "allocator-late", "symbol-interposed",
    "load-shadowed",
)  # fmt: skip


class Suspect:
    """The environment that the log is said to come from."""

    def __init__(self, simulator: Simulator, options: Options, facts: Facts) -> None:
        self._simulator = simulator
        self._options = options
        self._facts = facts
        names = (name.strip() for hit in facts.of("package") for name in hit.groups["name"].split(","))
        self._modules = [module for name in dict.fromkeys(names) if (module := simulator.planner.find(name))]

    @cached_property
    def report(self) -> Report:
        """Of the imports that were given, or else of those that the log shows."""
        if self._options.imports:
            return presented(self._simulator, audit(self._simulator, self._options).report)
        requests = [Request(module.name) for module in self._modules]
        return presented(self._simulator, audit_process(self._simulator, self._options, requests).report)

    @cached_property
    def _whole(self) -> Report:
        return presented(self._simulator, audit(self._simulator, self._options).report)

    def _findings(self) -> Iterator[Finding]:
        yield from self.report.findings
        if not self._options.imports:
            yield from self._whole.findings

    def cause_of(self, clue: Clue) -> Finding | None:
        return next((finding for finding in self._findings() if _is_same_fault(clue, finding)), None)

    def hazard(self) -> Finding | None:
        """For a crash that shows nothing by itself: a finding about a package that the log names."""
        if not self._facts.of(*TROUBLE) or is_explained(self._facts):
            return None
        owners = {self._simulator.environment.owner(module.path).name for module in self._modules}
        said = " ".join(quote.text for quote in self._facts.quotes(*TROUBLE))
        for finding in self._findings():
            is_hazard = finding.rule in _CRASHING and finding.severity is not Severity.NOTE
            if is_hazard and (owners & set(finding.packages) or (finding.symptom or "\0") in said):
                return finding
        return None

    def with_owners(self, finding: Finding) -> Finding:
        evidence = tuple(replace(item, library=self._library(item.library)) for item in finding.evidence)
        owners = (
            e.library.distribution for e in evidence if e.library.distribution not in ("system", "unknown")
        )
        return replace(finding, evidence=evidence, packages=tuple(dict.fromkeys(owners)))

    def _library(self, logged: Library) -> Library:
        """The log may come from another machine, where the environment lay in another folder."""
        environment = self._simulator.environment
        _, *inside = re.split(r"(?:site|dist)-packages/", logged.path.replace("\\", "/"))
        places = [f"{site}/{inside[-1]}" for site in environment.import_path.sites] if inside else []
        if logged.distribution == "unknown":
            places += environment.paths_named(file_name(logged.path))[:1]
        return next(
            (environment.library(place) for place in places if environment.files.is_file(place)), logged
        )


def _is_same_fault(clue: Clue, finding: Finding) -> bool:
    told = " ".join([finding.message, finding.symptom or "", *finding.details])
    is_loaders = bool(clue.terms) or clue.rule.startswith("load-")
    if finding.symptom and any(
        re.search(rf"(?<!\w){re.escape(term)}(?![\w.]*\w)", told) for term in clue.terms
    ):
        return True
    if finding.rule != clue.rule or (finding.severity is Severity.NOTE and clue.rule != "openmp-fork"):
        return False
    ours, theirs = _stems(clue.paths), _stems([library.path for library in finding.libraries])
    return not is_loaders or not ours or bool(ours & theirs)


def _stems(paths: Sequence[str]) -> set[str]:
    return {library_stem(file_name(path)).lower() for path in paths}
