"""What a rule returns, and the words that all rules share."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

from libaudit.binaries.demangle import demangle
from libaudit.binaries.records import Binary
from libaudit.changes import Change
from libaudit.claims import Claim
from libaudit.loader.records import LoadedObject, Route, Via
from libaudit.process.run import START_UP, Certainty, Request, Run
from libaudit.results import Evidence, Severity, fingerprint
from libaudit.wording import library_stem, listed

if TYPE_CHECKING:
    from libaudit.rules.failures import Failure


@dataclass(frozen=True)
class Proposal:
    """A remedy. One that can be simulated is offered only if it works there, and is then marked checked."""

    summary: str
    changes: Sequence[Change] = ()


@dataclass(frozen=True)
class Draft:
    rule: str
    severity: Severity
    message: str
    cause: tuple[str, ...]
    """Drafts with one rule and cause are one finding. No path, version or hash belongs in it."""
    details: Sequence[str] = ()
    symptom: str | None = None
    evidence: Sequence[Evidence] = ()
    imports: tuple[Request, ...] = ()
    modules: Sequence[str] = ()
    proposals: Sequence[Proposal] = ()
    then_run: str = ""
    """Python statements that bring the failure on, where the imports alone do not."""
    lists_all: bool = False
    """It lists all that it finds, as notes do, so the fullest draft is the best, not the shortest."""
    terms: Sequence[str] = ()
    """The names of libraries, symbols and versions that it is about, beside those of its evidence."""
    claim: Claim | None = None
    """What `--confirm` can test."""
    common_cause: tuple[str, ...] = ()
    """Drafts that share one are one finding, although each has a fingerprint of its own."""
    gravity: int = 0
    """Among the drafts of one finding and severity, the gravest gives the headline."""
    breadth: int = 0
    """The files of a refused load. Among drafts that are otherwise alike the least is a suite's core."""
    absence: "Failure | None" = None
    """A missing library, for which the audit adds what to install on the system."""

    @cached_property
    def fingerprint(self) -> str:
        return fingerprint(self.rule, *self.cause)


def severity_of(*certainties: Certainty, error_from: Certainty = Certainty.OPTIONAL) -> Severity:
    """For a fault that strikes when all of these loads happen."""
    return Severity.ERROR if min(certainties) >= error_from else Severity.WARNING


def stem_of(binary: Binary) -> str:
    return library_stem(binary.soname or binary.name)


def name_of(loaded: LoadedObject) -> str:
    return loaded.binary.soname or loaded.binary.name


def some_symbols(names: Sequence[str]) -> str:
    """The first few, demangled, with a count of the rest."""
    return listed([*map(demangle, names[:3]), *names[3:]], 3)


def owner_name(run: Run, of: LoadedObject | Binary) -> str:
    """For use before a noun: `the system's`, `torch's`."""
    owner = run.owner(of)
    return "the system's" if owner.kind == "system" else f"{owner.name}'s"


def evidence_for(run: Run, label: str, loaded: LoadedObject, remark: str = "") -> Evidence:
    via = str(loaded.via) if loaded.parent or loaded.via is not Via.BY_PATH else ""
    return Evidence(label, run.environment.library(loaded.binary.path), remark, run.chain(loaded), via)


def evidence_through(
    run: Run, label: str, target: LoadedObject, user: LoadedObject, remark: str = ""
) -> Evidence:
    """The library, with the chain by which one particular user comes to it."""
    if user is target:
        return evidence_for(run, label, target, remark)
    edge = next((edge for edge in user.edges if edge.target is target), None)
    chain = (*run.chain(user), edge.name if edge else name_of(target))
    via = edge.via if edge else Via.GLOBAL_SCOPE if target in run.process.global_scope else Via.ALREADY_LOADED
    return Evidence(label, run.environment.library(target.binary.path), remark, chain, str(via))


def request_name(run: Run, request: Request) -> str:
    if request is START_UP and run.host.name != "Python":
        return run.host.name
    return run.environment.short_name(request.name) if request.is_library else request.name


def describe_imports(run: Run, requests: Sequence[Request]) -> str:
    """`importing a, then b,`: the subject of a headline."""
    if not requests:
        return f"starting {run.host.name}"
    verb = "loading" if all(request.is_library for request in requests) else "importing"
    names = [request_name(run, request) for request in requests]
    return f"{verb} {names[0]}, then {names[1]}," if len(names) == 2 else f"{verb} {listed(names)}"


def packages_of(run: Run, objects: Iterable[LoadedObject]) -> list[str]:
    return list(dict.fromkeys(run.package_of(loaded).name for loaded in objects))


def unused_copy(run: Run, copy: Binary, user: LoadedObject, need: str | None, via: Route | None) -> Evidence:
    """A copy that lost, with the need that would have found it."""
    chain = (*run.chain(user), need) if need else ()
    return Evidence("unused", run.environment.library(copy.path), "", chain, str(via or ""))
