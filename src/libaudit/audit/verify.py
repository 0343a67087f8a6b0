"""Simulates a remedy's changes, to see whether they remove a finding and bring no other."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from libaudit.audit.merge import Case, causes_in
from libaudit.changes import Change, Remove, Reorder, VariableChange, settings_of
from libaudit.memo import remembered
from libaudit.packages.distributions import Distribution
from libaudit.packages.environment import Environment
from libaudit.process.host import Host
from libaudit.process.run import Request, Run
from libaudit.results import Severity
from libaudit.rules.drafts import Draft


@dataclass(frozen=True)
class Scenario:
    imports: tuple[Request, ...]
    variables: tuple[tuple[str, str | None], ...] = ()
    removed: tuple[Distribution, ...] = ()


def scenario_after(changes: Sequence[Change], run: Run, imports: tuple[Request, ...]) -> Scenario | None:
    """None where a change needs files that are not here, so that it cannot be simulated."""
    scenario = Scenario(imports)
    for change in changes:
        if isinstance(change, Reorder):
            scenario = replace(scenario, imports=change.imports)
        elif isinstance(change, Remove):
            scenario = replace(scenario, removed=(*scenario.removed, change.package))
        elif isinstance(change, VariableChange):
            settings = ((s.name, s.value) for s in settings_of(change, run.process.machine.variables))
            scenario = replace(scenario, variables=(*scenario.variables, *settings))
        else:
            return None
    return scenario if changes else None


class Verifier:
    def __init__(self, host: Host) -> None:
        self._host = host
        self._runs: dict[Scenario, Run] = {}

    def shows(self, draft: Draft) -> bool:
        """Whether its own imports are enough to bring it on."""
        return draft.fingerprint in self._severities(Scenario(draft.imports))

    def cures(self, draft: Draft, scenario: Scenario) -> bool:
        """The finding is gone, and nothing above a note has taken its place."""
        before = self._severities(Scenario(draft.imports))
        has_imports = bool(self._kept(scenario).imports) or not scenario.removed
        return draft.fingerprint in before and has_imports and self._improves(draft, scenario, before)

    def also_cures(self, case: Case, scenario: Scenario) -> bool:
        """Like `cures`, for a further case, whose own process shows how things stood."""
        return self._improves(case.draft, scenario, _severities_of(case.run))

    def is_free_of(self, fingerprints: Iterable[str], scenario: Scenario) -> bool:
        return self._severities(scenario).keys().isdisjoint(fingerprints)

    def _improves(self, draft: Draft, scenario: Scenario, before: dict[str, Severity]) -> bool:
        changed = self._kept(scenario)
        if scenario.removed and self._run(changed).concerns(*scenario.removed):
            return False
        after = self._severities(changed)
        is_worse = any(severity.rank > before.get(key, Severity.NOTE).rank for key, severity in after.items())
        return draft.fingerprint not in after and not is_worse

    def _kept(self, scenario: Scenario) -> Scenario:
        kept = tuple(request for request in scenario.imports if self._owner(request) not in scenario.removed)
        return Scenario(kept, scenario.variables)

    def _run(self, scenario: Scenario) -> Run:
        if scenario not in self._runs:
            self._runs[scenario] = self._host.run(scenario.imports, dict(scenario.variables))
        return self._runs[scenario]

    def _severities(self, scenario: Scenario) -> dict[str, Severity]:
        return _severities_of(self._run(scenario))

    def _owner(self, request: Request) -> Distribution:
        path = None if request.is_library else self._host.path_of(request.name)
        return self._host.environment.owner(path or request.name)


@remembered
def _severities_of(run: Run) -> dict[str, Severity]:
    return severities_in([run], run.environment)


def severities_in(runs: Iterable[Run], environment: Environment) -> dict[str, Severity]:
    """By fingerprint."""
    worst_last = (case.draft for cause in causes_in(runs, environment) for case in reversed(cause))
    return {draft.fingerprint: draft.severity for draft in worst_last}
