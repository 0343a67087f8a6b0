"""Turns a rule's proposals into remedies. One is checked only if it cures every case of its cause."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from libaudit.audit.commands import command_for, obstacle_to
from libaudit.audit.merge import Case
from libaudit.audit.verify import Scenario, Verifier, scenario_after
from libaudit.changes import Install, PackageChange, Preload, Reorder
from libaudit.packages.demands import demands_of
from libaudit.packages.distributions import SYSTEM
from libaudit.process.run import Request
from libaudit.results import Experiment, Remedy, Severity
from libaudit.rules.drafts import Draft, Proposal, describe_imports, request_name
from libaudit.wording import canonical_name, listed

_MOST_NAMES = 8
_MOST_SCENARIOS = 50


def remedies_for(case: Case, further: Sequence[Case], verifier: Verifier) -> Iterator[Remedy]:
    draft, run = case
    offered = set()
    for proposal in draft.proposals:
        if proposal.summary in offered:
            continue
        scenario = scenario_after(proposal.changes, run, draft.imports)
        if obstacle := obstacle_to(proposal.changes, run.environment):
            yield Remedy(f"{proposal.summary} (but {obstacle})")
        elif scenario is None:
            yield Remedy(proposal.summary, command_for(proposal.changes, run))
        elif draft.severity is Severity.NOTE or not verifier.cures(draft, scenario):
            continue
        elif further and _moved_first(proposal):
            yield _order_for_all(proposal, [case, *further], verifier)
        else:
            yield _change_for_all(proposal, scenario, [case, *further], verifier)
        offered.add(proposal.summary)


def may_be_fixed(case: Case) -> bool:
    """A guess, which costs no download, at whether `fix` has something to try."""
    draft, run = case
    environment = run.environment
    is_sealed = environment.files.root or environment.bundle or environment.kind not in ("venv", "conda")
    if draft.severity is Severity.NOTE or is_sealed:
        return False
    changes = (change for proposal in draft.proposals for change in proposal.changes)
    if any(isinstance(change, Install | PackageChange | Preload) for change in changes):
        return True
    owners = {item.library.distribution for item in draft.evidence} - {SYSTEM.name}
    lacks_requirement = any(
        environment.distribution(demand.key) is None
        for owner in filter(None, map(environment.distribution, map(canonical_name, owners)))
        for demand in demands_of(environment, owner)
    )
    return len(owners) > 1 or lacks_requirement


def experiment_for(draft: Draft, scenario: Scenario) -> Experiment:
    return Experiment(tuple(request.name for request in scenario.imports), scenario.variables, draft.then_run)


def _change_for_all(
    proposal: Proposal, scenario: Scenario, cases: Sequence[Case], verifier: Verifier
) -> Remedy:
    (draft, run), *further = sample = _sample_of(cases)
    for other in further:
        if not verifier.also_cures(other, replace(scenario, imports=other.draft.imports)):
            return _in_part(proposal, cases[0], other.draft.imports)
    experiment = None if scenario.removed else experiment_for(draft, scenario)
    summary, command = proposal.summary + _how_far(sample, cases), command_for(proposal.changes, run)
    return Remedy(summary, command, len(sample) == len(cases), experiment)


def _order_for_all(proposal: Proposal, cases: Sequence[Case], verifier: Verifier) -> Remedy:
    """One order for all cases: whatever has to come first in any of them, and then the rest."""
    (draft, run), sample = cases[0], _sample_of(cases)
    tried = {case.run for case in sample}
    early: dict[Request, None] = {}
    late: dict[Request, None] = {}
    for case in cases:
        first = next(filter(None, map(_moved_first, [*case.draft.proposals, proposal])))
        rest = dict.fromkeys(request for request in case.draft.imports if request != first)
        contradicts = first in late or not early.keys().isdisjoint(rest)
        if contradicts or (case.run in tried and not verifier.also_cures(case, Scenario((first, *rest)))):
            return _in_part(proposal, cases[0], case.draft.imports)
        early[first] = None
        late |= rest
    scenario = Scenario((*early, *late))
    before, after = (listed((request_name(run, r) for r in part), _MOST_NAMES) for part in (early, late))
    fingerprints = (case.draft.fingerprint for case in cases)
    is_checked = len(sample) == len(cases) and verifier.is_free_of(fingerprints, scenario)
    return Remedy(
        f"{run.host.verb} {before} before {after}{_how_far(sample, cases)}",
        None,
        is_checked,
        experiment_for(draft, scenario),
    )


def _sample_of(cases: Sequence[Case]) -> Sequence[Case]:
    """Each costs a simulation for each remedy, and hundreds of packages may share one cause."""
    count = min(len(cases), _MOST_SCENARIOS)
    return [cases[number * len(cases) // count] for number in range(count)]


def _how_far(sample: Sequence[Case], cases: Sequence[Case]) -> str:
    return "" if len(sample) == len(cases) else f" (tried on {len(sample)} of {len(cases):,} sets of imports)"


def _moved_first(proposal: Proposal) -> Request | None:
    return next((change.imports[0] for change in proposal.changes if isinstance(change, Reorder)), None)


def _in_part(proposal: Proposal, case: Case, uncured: Sequence[Request]) -> Remedy:
    left = describe_imports(case.run, uncured).removesuffix(",")
    return Remedy(f"{proposal.summary} (not enough for {left})", command_for(proposal.changes, case.run))
