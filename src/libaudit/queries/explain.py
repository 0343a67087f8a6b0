"""Works out what a name refers to, and gathers all that the audit knows of it."""

import os
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

from libaudit.audit.session import Session
from libaudit.binaries.records import BadBinary, Binary
from libaudit.errors import UsageError
from libaudit.hosts.python.requests import file_named
from libaudit.process.run import START_UP, Certainty, Request, Run
from libaudit.queries.glossary import definition_of, glossary
from libaudit.queries.libraries import DEEPEST, Libraries, is_cut
from libaudit.queries.runtime_uses import FAMILIES, uses_of
from libaudit.queries.symbols import symbol_matches
from libaudit.results import Explanation, Finding, Report
from libaudit.rules.engine import run_rules
from libaudit.rules.registry import catalogue
from libaudit.runtimes import blas
from libaudit.wording import canonical_name, did_you_mean, library_stem

_FEW_MATCHES = 5


class Explainer:
    def __init__(self, what: str, session: Session) -> None:
        self._what = what
        self._session = session
        self._environment = session.host.environment
        self._audits = [session.asked_for()]
        self._libraries = Libraries(self._environment, self._audits[0].runs)

    def explain(self) -> Explanation:
        """The first reading of the name that matches anything wins."""
        readings = (
            self._rule,
            self._runtime,
            self._path,
            self._file_name,
            self._module,
            self._distribution,
            self._stem,
            self._symbol,
            self._absent,
            self._word,
        )
        explanation = next(filter(None, (reading() for reading in readings)), None)
        if explanation is None:
            known = [*catalogue(), *FAMILIES, *glossary(), *(d.name for d in self._environment.distributions)]
            known += (name for binary in self._libraries for name in (binary.name, binary.soname) if name)
            hint = did_you_mean(self._what, known)
            raise UsageError(
                "no library, module, distribution, "
                f"symbol, rule or word is called {self._what!r} in {self._environment.name}{hint}"
            )
        return explanation

    def _rule(self) -> Explanation | None:
        rule = catalogue().get(self._what)
        if rule is None:
            return None
        return Explanation(self._what, "rule", self._only(lambda f: f.rule == rule.id), rule_text=rule.text)

    def _runtime(self) -> Explanation | None:
        word = self._what.lower()
        if word not in FAMILIES:
            return None
        uses = uses_of(word, self._audits[0].runs)
        libraries = {use.library for use in uses}

        def concerns(finding: Finding) -> bool:
            takes_blas = FAMILIES[word][0] == "BLAS" and blas.calls_among(finding.terms)
            return finding.rule.startswith(word) or takes_blas or not libraries.isdisjoint(finding.libraries)

        return Explanation(FAMILIES[word][0], "runtime", self._only(concerns), uses=uses)

    def _word(self) -> Explanation | None:
        definition = definition_of(self._what)
        return (
            Explanation(self._what, "word", self._only(lambda f: False), definition=definition)
            if definition
            else None
        )

    def _path(self) -> Explanation | None:
        if "/" not in self._what and os.sep not in self._what:
            return None
        return self._about_files(filter(None, [file_named(self._environment, self._what)]))

    def _file_name(self) -> Explanation | None:
        loaded = (binary.path for binary in self._libraries if self._what in self._libraries.names_of(binary))
        return self._about_files([*self._environment.paths_named(self._what), *loaded])

    def _stem(self) -> Explanation | None:
        """`libgomp` for every copy, however renamed; or a system library that nothing loads."""
        stems = {library_stem(self._what), f"lib{self._what}"}
        paths = [
            binary.path for binary in self._libraries if library_stem(binary.soname or binary.name) in stems
        ]
        on_system = self._session.host.start().process.findable(self._what, None)
        is_wanted = self._what in self._libraries.missing
        return None if is_wanted else self._about_files([binary.path for binary, _ in on_system][:1] or paths)

    def _module(self) -> Explanation | None:
        path = self._session.host.path_of(self._what)
        # A namespace package is only a folder, and says less than a distribution of its name.
        if path is None or (
            self._environment.files.is_folder(path)
            and self._environment.distribution(canonical_name(self._what))
        ):
            return None
        run, owner = self._include([Request(self._what)]), self._environment.owner(path)
        roots = [a.outcome.root for a in run.attempts if a.outcome.root and a.request is not START_UP]
        own = [root.binary for root in roots if root.binary.path == self._environment.files.real(path)]
        binaries = own or [root.binary for root in roots if run.package_of(root) is owner]
        if not binaries and (whole := self._distribution()):
            return whole
        return self._about("module", binaries, {draft.fingerprint for draft in run_rules(run)})

    def _distribution(self) -> Explanation | None:
        distribution = self._environment.distribution(canonical_name(self._what))
        if distribution is None:
            return None
        return self._about(
            "distribution", [b for b in self._libraries if self._environment.owner(b.path) is distribution]
        )

    def _symbol(self) -> Explanation | None:
        symbols = symbol_matches(self._what, self._environment, self._libraries)
        if not symbols:
            return None
        names = {symbol.name for symbol in symbols}
        return Explanation(
            self._what, "symbol", self._only(lambda f: not names.isdisjoint(f.terms)), symbols=symbols
        )

    def _absent(self) -> Explanation | None:
        """A library that is needed and not there is explained through those that need it."""
        return (
            self._about("library", self._libraries.missing[self._what])
            if self._what in self._libraries.missing
            else None
        )

    def _about_files(self, paths: Iterable[str]) -> Explanation | None:
        found = {path: self._environment.store.examine(path) for path in paths}
        binaries = list(dict.fromkeys(binary for binary in found.values() if isinstance(binary, Binary)))
        if damaged := [
            f"{path} cannot be read: {why}"
            for path, why in found.items()
            if isinstance(why, BadBinary) and not binaries
        ]:
            raise UsageError(damaged[0])
        if unseen := [binary for binary in binaries if binary not in self._libraries]:
            requests = [Request(binary.path, Certainty.PLUGIN, is_library=True) for binary in unseen]
            self._include(requests)
        return self._about("library", binaries) if binaries else None

    def _about(self, kind: str, binaries: Sequence[Binary], fingerprints: Iterable[str] = ()) -> Explanation:
        paths = {binary.path for binary in binaries}
        names = {self._environment.short_name(path) for path in paths}
        paths = set(map(self._environment.reported, paths))
        chosen = set(fingerprints)

        def concerns(finding: Finding) -> bool:
            in_chains = any(link in names for chain in finding.chains for link in chain)
            in_libraries = any(library.path in paths for library in finding.libraries)
            return (
                finding.fingerprint in chosen
                or in_chains
                or in_libraries
                or not names.isdisjoint(finding.modules)
            )

        report, distinct = self._only(concerns), dict.fromkeys(binaries)
        matches = tuple(self._libraries.match(binary, len(distinct) <= _FEW_MATCHES) for binary in distinct)
        if any(is_cut(match.needs) for match in matches):
            limit = f"the tree of needs is shown {DEEPEST} deep; explain its last library for the rest"
            report = replace(report, assumed=(*report.assumed, limit))
        return Explanation(self._what, kind, report, matches)

    def _include(self, requests: Sequence[Request]) -> Run:
        self._audits.append(self._session.process(requests))
        self._libraries = Libraries(
            self._environment, [run for audit in self._audits[::-1] for run in audit.runs]
        )
        return self._audits[-1].runs[0]

    def _only(self, keep: Callable[[Finding], bool]) -> Report:
        report = self._session.report(self._audits)
        first = self._audits[0]
        loaded = tuple(map(self._environment.reported, first.runs[0].mapped_at_import()))
        findings = tuple(filter(keep, report.findings))
        return replace(report, findings=findings, loaded=loaded if first.is_one_process else None)
