"""A load that the loader refuses, with the facts that every rule about it needs."""

import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

from libaudit.binaries.records import Binary
from libaudit.claims import Refused
from libaudit.loader.process import closure
from libaudit.loader.records import Fault, LoadedObject, Problem, Route
from libaudit.memo import remembered
from libaudit.packages.distributions import Distribution
from libaudit.packages.overwrites import is_as_installed, overwrites
from libaudit.process.run import START_UP, Attempt, Certainty, Request, Run
from libaudit.results import Evidence, Severity
from libaudit.rules import remedies
from libaudit.rules.drafts import (
    Draft,
    Proposal,
    describe_imports,
    evidence_for,
    request_name,
    severity_of,
    unused_copy,
)
from libaudit.runtimes import cxx
from libaudit.wording import listed

_NUMBER = re.compile(r"\d+(?:[._]\d+)+")


@dataclass(frozen=True)
class Failure:
    run: Run
    attempt: Attempt
    problem: Problem

    @property
    def victim(self) -> Distribution:
        """The package whose load fails."""
        if root := self.attempt.outcome.root:
            return self.run.package_of(root)
        importers = self.attempt.importers
        return self.run.environment.owner(importers[-1].path if importers else self.problem.name)

    @property
    def file(self) -> str:
        """The file that Python opened."""
        root = self.attempt.outcome.root
        return self.run.environment.short_name(root.opened_as if root else self.problem.name)

    @property
    def needer(self) -> str:
        requester = self.problem.requester
        return self.run.environment.short_name(requester.binary.path) if requester else self.victim.name

    @cached_property
    def is_as_built(self) -> bool:
        """The file and the library that falls short are of one package, and as it installed them."""
        provider, requester = self.provider, self.problem.requester
        if not provider or self.run.owner(provider) is not self.victim:
            return False
        return all(is_as_installed(self.run.environment, o.binary.path) for o in (provider, requester) if o)

    @cached_property
    def culprit(self) -> Attempt | None:
        """An earlier load that brought the library which falls short."""
        earlier = self.run.added_by(self.provider) if self.provider else None
        return None if earlier is self.attempt else earlier

    @property
    def provider(self) -> LoadedObject | None:
        """The library that falls short: the one whose other copy has it, or else the one that is named."""
        return self._better_copy[0] if self._better_copy else self.problem.provider or self._home

    @cached_property
    def _home(self) -> LoadedObject | None:
        """For a C++ symbol that nothing installed defines: the other package's library with its namespace."""
        run, problem, requester = self.run, self.problem, self.problem.requester
        if problem.fault is not Fault.MISSING_SYMBOL or requester is None:
            return None
        namespace = cxx.namespace_of(problem.lacking[0])
        if namespace is None:
            return None
        others = (
            e.target for e in requester.edges if e.target and run.owner(e.target) is not run.owner(requester)
        )
        counts = {other: cxx.count_in_namespace(other.binary, namespace) for other in others}
        home = max(counts, key=counts.__getitem__, default=None)
        return home if home and counts[home] and not self.definer else None

    @property
    def is_for_another_release(self) -> bool:
        """No host could supply the symbol, and no library that it needs is absent."""
        absent = any(problem.fault is Fault.MISSING_LIBRARY for problem in self.attempt.outcome.problems)
        return not absent and self._home is not None

    @cached_property
    def definer(self) -> Binary | None:
        """Any file, loaded or not, that has the first of the missing symbols."""
        environment = self.run.environment
        loaded = (loaded.binary for loaded in self.run.objects)
        installed = (environment.store.examine(file.path) for file in environment.native_files)
        binaries = (
            b
            for group in (loaded, installed)
            for b in group
            if isinstance(b, Binary) and environment.suits(b)
        )
        return next((binary for binary in binaries if binary.defines(self.problem.lacking[0])), None)

    @property
    def better(self) -> Binary | None:
        """A copy that lost, and has all that is lacking."""
        return self._better_copy[1] if self._better_copy else None

    @cached_property
    def _better_copy(self) -> tuple[LoadedObject, Binary, Evidence] | None:
        requester = self.problem.requester
        if requester is None or self.problem.fault not in (Fault.MISSING_VERSION, Fault.MISSING_SYMBOL):
            return None
        named = self.problem.provider
        needs = [(requester, edge) for edge in requester.edges if named in (None, edge.target)]
        if self.problem.fault is Fault.MISSING_SYMBOL:
            # Sibling libraries share their version names, so the one that is named may not be the one.
            # And a library may count on what its fellows in the load need.
            scope = closure([requester, *filter(None, [self.attempt.outcome.root])])
            needs += [(user, edge) for user in scope for edge in user.edges]
        for user, edge in dict.fromkeys(needs):
            for copy, via in self._copies(edge.name, user):
                if edge.target and copy is not edge.target.binary and self._suffices(copy):
                    return (
                        edge.target,
                        copy,
                        unused_copy(self.run, copy, user, edge.name if via else None, via),
                    )
        return None

    def _copies(self, name: str, requester: LoadedObject) -> Iterator[tuple[Binary, Route | None]]:
        yield from self.run.process.findable(name, requester)
        yield from ((copy, None) for copy in self.run.environment.copies_of(name))

    def _suffices(self, copy: Binary) -> bool:
        lacking = self.problem.lacking
        return (
            copy.versions.issuperset(lacking)
            if self.problem.fault is Fault.MISSING_VERSION
            else copy.defines(lacking[0])
        )

    @property
    def breaks_import(self) -> bool:
        return self.attempt.fatal and self.attempt.certainty >= Certainty.REQUIRED

    @property
    def may_be_supplied(self) -> list[str]:
        """The requirements that the audit goes without, one of which may bring what is lacking."""
        if self.problem.fault not in (Fault.MISSING_LIBRARY, Fault.MISSING_SYMBOL, Fault.MISSING_VERSION):
            return []
        owners = (self.run.owner(loaded).name for loaded in (self.problem.requester, self.provider) if loaded)
        return [name for owner in owners for name in self.run.environment.absent_requirements.get(owner, ())]

    def severity(self, when_optional: Severity = Severity.WARNING, doubtful: bool = False) -> Severity:
        if not self.breaks_import:
            if self.attempt.fatal and self.attempt.request.origin:
                return Severity.WARNING  # the application may come to make this import
            return Severity.WARNING if self.attempt.needed_for and self.problem.certain else when_optional
        if doubtful or not self.problem.certain:
            return Severity.WARNING
        winner = self.provider if self.culprit and self.better else None
        return severity_of(self.run.certainty_of_adding(winner) if winner else self.attempt.certainty)

    @property
    def imports(self) -> tuple[Request, ...]:
        return self.run.imports_of([self.attempt, *([self.culprit] if self.culprit and self.better else [])])

    @property
    def _own_module(self) -> list[str]:
        """The failing module, if it is public and at the top level, since people import those too."""
        names = [module.name for module in self.attempt.importers[-1:]] if self.attempt.fatal else []
        return [name for name in names if name.isidentifier() and not name.startswith("_")]

    def outcome(self, imports: Sequence[Request] | None = None) -> str:
        """The first half of a headline."""
        imports = self.imports if imports is None else imports
        request = self.attempt.request
        if self.attempt.is_call:
            verb = "fails" if self.breaks_import else "can fail"
            return f"{describe_imports(self.run, imports)} works, and a later call {verb}"
        if purpose := self.attempt.needed_for:
            user = request_name(self.run, request)
            if request.certainty < Certainty.NAMED and not request.is_library:
                user = user.partition(".")[0]  # any module of a suite may be the first to bring the toolkit
            return f"{user} cannot load {self.file.rpartition('/')[2]} for {purpose}"
        if request.certainty is Certainty.PLUGIN or self.attempt.deferred:
            return f"{self.victim.name} cannot load {self.file.rpartition('/')[2]}"
        if not self.attempt.fatal or not self.attempt.is_decided:
            return f"{describe_imports(self.run, imports)} leaves {self.file.rpartition('/')[2]} unloaded"
        return f"{describe_imports(self.run, imports)} {'fails' if self.problem.certain else 'may fail'}"

    def evidence(self, loaded_remark: str = "", unused_remark: str = "") -> list[Evidence]:
        found = []
        if self.problem.requester:
            found.append(evidence_for(self.run, "needs it", self.problem.requester))
        if provider := self.provider:
            found.append(evidence_for(self.run, "loaded", provider, loaded_remark))
        if self._better_copy:
            unused = self._better_copy[2]
            found.append(Evidence(unused.label, unused.library, unused_remark, unused.chain, unused.via))
        return found

    def loader_remedies(self) -> list[Proposal]:
        """Those that change which copy wins."""
        edges = self.problem.requester.edges if self.problem.requester else []
        suspects = [self.provider] if self.provider else [edge.target for edge in edges if edge.target]
        restore = remedies.undo_overwrite(self.run, {suspect.binary.path for suspect in suspects})
        if self.better is None:
            return [*restore, *remedies.unset_loader_variables(self.run)]
        return [
            *restore,
            *remedies.reorder(self.run, self.imports),
            *remedies.unset_loader_variables(self.run),
            *remedies.preload(self.run, self.better, "preload the copy that has it"),
        ]

    def draft(
        self,
        rule: str,
        reason: str,
        cause: tuple[str, ...],
        *,
        details: Sequence[str] = (),
        evidence: Sequence[Evidence] | None = None,
        proposals: Sequence[Proposal] = (),
        when_optional: Severity = Severity.WARNING,
        imports: tuple[Request, ...] | None = None,
    ) -> Draft:
        request, problem = self.attempt.request, self.problem
        absent = (
            self.may_be_supplied if rule.startswith("load-") and self.severity() is Severity.ERROR else []
        )
        if absent:
            doubt = f"it may come with {listed(absent)}, which an installer would add; give those wheels too"
            details = [*details, doubt]
        symptom = self.attempt.complaint if self.attempt.is_search else problem.message
        unloaded = [problem.requester.binary.path if problem.requester else None, problem.path]
        return Draft(
            rule,
            self.severity(when_optional, doubtful=bool(absent)),
            f"{self.outcome(imports)}: {reason}",
            cause,
            details=details,
            symptom=symptom,
            evidence=self.evidence() if evidence is None else evidence,
            imports=self.imports if imports is None else imports,
            modules=[]
            if request is START_UP and self.run.host.name == "Python"
            else [request_name(self.run, request), *self._own_module],
            proposals=proposals,
            breadth=len(self.attempt.outcome.added),
            terms=[
                os.path.basename(problem.name),
                self.file.rpartition("/")[2].partition(".")[0],
                *problem.lacking,
            ],
            claim=Refused(symptom, frozenset(filter(None, unloaded))) if symptom else None,
        )


@remembered
def failures_of(run: Run) -> list[Failure]:
    """With their facts read."""
    failures = list(_failures(run))
    for failure in failures:
        _ = failure.is_as_built
        if failure.provider is None and failure.problem.fault is Fault.MISSING_SYMBOL:
            _ = failure.definer
    if failures:
        overwrites(run.environment)
    return failures


def _failures(run: Run) -> Iterator[Failure]:
    for attempt in run.attempts:
        root = attempt.outcome.root
        if attempt.outcome.problems and not attempt.fatal and root and run.has_loaded(root.binary):
            continue  # packages try a library, open what it lacked, and try again
        for problem in attempt.outcome.problems:
            if not _is_expected(failure := Failure(run, attempt, problem)):
                yield failure


def _is_expected(failure: Failure) -> bool:
    attempt, problem = failure.attempt, failure.problem
    is_plugin = attempt.request.certainty is Certainty.PLUGIN
    if attempt.outcome.root is None and problem.fault is Fault.MISSING_LIBRARY:
        # Other code only looks whether a library is there.
        return not (attempt.needed_for or (attempt.fatal and attempt.is_decided))
    if attempt.outcome.root is None:
        return is_plugin  # a program, or a file for another machine, that only has a library's name
    # A plug-in takes symbols from whatever loads it, and may be loaded at start-up.
    if is_plugin and problem.fault is Fault.MISSING_SYMBOL and not problem.name:
        return not failure.is_for_another_release or _has_working_variant(failure.run, attempt.outcome.root)
    return is_plugin and problem.fault is Fault.STATIC_TLS


def _has_working_variant(run: Run, plugin: LoadedObject) -> bool:
    """Packages ship a build for each release of a framework, at paths that differ only in its number."""
    loads = (attempt.outcome for attempt in run.attempts if not attempt.outcome.problems)
    paths = (_NUMBER.sub("", loaded.binary.path) for outcome in loads for loaded in outcome.added)
    return _NUMBER.sub("", plugin.binary.path) in paths
