"""Makes a finding of the cases of one cause."""

import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from libaudit.audit.merge import Case
from libaudit.audit.remedies import experiment_for, may_be_fixed, remedies_for
from libaudit.audit.verify import Scenario, Verifier
from libaudit.binaries.records import Binary
from libaudit.files.system import is_within
from libaudit.platforms import Variables
from libaudit.process.host import Host
from libaudit.process.run import Certainty, Request
from libaudit.results import Finding, Severity
from libaudit.rules.drafts import Draft, request_name
from libaudit.rules.engine import run_rules
from libaudit.wording import canonical_name, listed

_MOST_NAMES = 12
_FEW_IMPORTS = 3


def finding_of(cases: Sequence[Case], verifier: Verifier, overrides: Variables) -> Finding:
    cases = [_with_usual_imports(cases[0]), *cases[1:]]
    draft, run = cases[0]
    environment = run.environment
    requests = (request for case in cases for request in reversed(case.draft.imports))
    places = tuple(dict.fromkeys(r.origin.place for r in requests if r.origin and r.origin.place))
    is_made = all(request in run.requests for request in draft.imports)
    if draft.severity is not Severity.NOTE and draft.imports and is_made and not verifier.shows(draft):
        # The imports that the evidence points at are not enough, so name all that came before.
        earlier = run.requests[: max(map(run.requests.index, draft.imports)) + 1]
        wanted = (
            r for r in earlier if r in draft.imports or not r.is_library or r.certainty is Certainty.NAMED
        )
        draft = replace(draft, imports=tuple(dict.fromkeys(wanted)))
    modules = sorted({name for c in cases if c.run.environment is environment for name in c.draft.modules})
    files = (environment.store.examine(item.library.path) for item in draft.evidence)
    further = _further_cases(cases)
    bringers = _other_bringers(draft, further)
    return Finding(
        rule=draft.rule,
        severity=draft.severity,
        message=draft.message,
        fingerprint=draft.fingerprint,
        details=(*draft.details, *_where(draft), *_beyond_the_headline(cases, bringers)),
        symptom=draft.symptom,
        evidence=tuple(draft.evidence),
        imports=tuple(environment.reported(request.name) for request in draft.imports),
        modules=tuple(modules),
        reproducer=run.host.reproducer(draft.imports, draft.then_run, overrides),
        remedies=tuple(remedies_for(Case(draft, run), further, verifier)),
        experiment=experiment_for(draft, Scenario(draft.imports)) if _stand_alone(draft.imports) else None,
        packages=_packages(run.host, draft, bringers),
        affected_packages=_affected(run.host, modules),
        terms=(*draft.terms, *(file.soname for file in files if isinstance(file, Binary) and file.soname)),
        claim=draft.claim,
        places=places,
        may_be_fixed=may_be_fixed(Case(draft, run)),
    )


def _stand_alone(imports: Sequence[Request]) -> bool:
    return bool(imports) and not any(request.origin and request.origin.settings for request in imports)


def _where(draft: Draft) -> Iterator[str]:
    for request in draft.imports:
        if request.origin and (place := request.origin.place):
            path = os.path.relpath(place.path) if is_within(place.path, os.getcwd()) else place.path
            where = f"{path}, cell {place.cell}," if place.cell else f"{path}:{place.line}"
            verb = "opens" if request.is_library else "imports"
            doubt = "" if request.certainty is Certainty.NAMED else ", in code that may never run"
            yield f"{where} {verb} {request.name}{doubt}"


def _with_usual_imports(case: Case) -> Case:
    """The same finding, as the modules that a person would import bring it on."""
    draft, run = case
    usual = tuple(dict.fromkeys(map(run.host.usual_request, draft.imports)))
    if usual == draft.imports:
        return case
    again = run.host.run(usual)
    for other in run_rules(again):
        is_same = (other.fingerprint, other.severity) == (draft.fingerprint, draft.severity)
        if is_same and len(other.evidence) >= len(draft.evidence):
            return Case(replace(other, modules=[*draft.modules]), again)
    return case


def _further_cases(cases: Sequence[Case]) -> list[Case]:
    """The other sets of imports that bring it on."""
    first, *rest = cases
    by_imports: dict[object, Case] = {first.draft.imports: first}
    for case in rest:
        if case.run.host is first.run.host and case.draft.severity is not Severity.NOTE:
            # Where it takes a crowd, all that follow in that process fail for the same crowd.
            takes_crowd = len(case.draft.imports) > _FEW_IMPORTS
            by_imports.setdefault(case.run if takes_crowd else case.draft.imports, case)
    return list(by_imports.values())[1:]


def _other_bringers(draft: Draft, further: Sequence[Case]) -> list[Request]:
    """The earlier imports that set the scene for it, beside those that the headline names."""
    leading = (request for case in further for request in case.draft.imports[:-1])
    return [request for request in dict.fromkeys(leading) if request not in draft.imports]


def _beyond_the_headline(cases: Sequence[Case], bringers: Sequence[Request]) -> Iterator[str]:
    draft, run = cases[0]
    if bringers:
        names = (request_name(run, request) for request in bringers)
        yield f"also brought on by importing any of these first: {listed(names, _MOST_NAMES)}"
    if draft.common_cause:
        paths = {item.library.path for case in cases for item in case.draft.evidence[:1]}
        if others := sorted(map(os.path.basename, paths - {item.library.path for item in draft.evidence})):
            yield f"the same goes for {listed(others, _MOST_NAMES)}"


def _packages(host: Host, draft: Draft, bringers: Sequence[Request]) -> tuple[str, ...]:
    requests = (*reversed(draft.imports), *bringers)
    imported = (r.name if r.is_library else host.path_of(r.name) for r in requests)
    paths = [*filter(None, imported), *(item.library.path for item in draft.evidence)]
    # Nobody asked for the standard library, so it comes last.
    owners = sorted(map(host.environment.owner, paths), key=lambda owner: owner.kind == "stdlib")
    return tuple(dict.fromkeys(owner.name for owner in owners if owner.kind != "system"))


def _affected(host: Host, modules: Iterable[str]) -> tuple[str, ...]:
    """`modules` may name modules, files on the import path or distributions."""
    environment, owners = host.environment, set()
    for name in modules:
        path = None if name.startswith("/") else host.path_of(name.partition("/")[0])
        owners.add(environment.owner(path) if path else environment.distribution(canonical_name(name)))
    return tuple(sorted(owner.name for owner in owners if owner and owner.is_installed))
