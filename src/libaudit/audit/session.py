"""One audit, from the target to the report."""

import gc
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import cache
from typing import TYPE_CHECKING

from libaudit.audit.findings import finding_of
from libaudit.audit.merge import Case, causes_in
from libaudit.audit.options import Options
from libaudit.audit.platforms import of_one_platform
from libaudit.audit.report import Audit, build_report
from libaudit.audit.verify import Verifier, severities_in
from libaudit.errors import TargetError, UsageError
from libaudit.hosts.choice import host_for
from libaudit.packages.environment import Environment
from libaudit.process.contenders import Survey
from libaudit.process.entry import Entry
from libaudit.process.host import Host
from libaudit.process.run import Request, Run
from libaudit.results import Finding, Gap, Report
from libaudit.rules.engine import scenarios
from libaudit.targets.base import Subject, Wanted, left_out, not_audited
from libaudit.targets.opening import open_target
from libaudit.wording import listed

if TYPE_CHECKING:
    from libaudit.files.archives.scratch import Scratch


@contextmanager
def open_session(targets: Sequence[str], options: Options, one_process: bool = False) -> Iterator["Session"]:
    """The target stays open for as long as the block lasts."""
    with ExitStack() as stack:

        @cache
        def scratch() -> "Scratch":
            from libaudit.files.archives.scratch import scratch_space

            return stack.enter_context(scratch_space())

        # An audit builds a great many sets that all stay alive, and collecting would only walk them again.
        if gc.isenabled():
            gc.disable()
            stack.callback(gc.enable)
        wanted = Wanted(
            targets,
            options.root,
            options.overrides,
            options.progress,
            scratch,
            options.selection,
            options.assumptions,
            options.activates_conda,
        )
        yield Session(open_target(wanted), options, one_process or bool(options.imports))


class Session:
    def __init__(self, subject: Subject, options: Options, one_process: bool) -> None:
        if (name := options.assumptions.system) and subject.environment.files.root:
            subject.environment.limits.append(f"it has a system of its own, so {name} was not assumed")
            options = replace(options, assumptions=replace(options.assumptions, system=None, glibc=None))
        self.subject = subject
        self.options = replace(options, overrides={**subject.activated, **options.overrides})
        self.entries = (*subject.entries, *options.entries)
        if self.entries and options.imports:
            raise UsageError("--import and an application each say what the process does; give one")
        self._one_process = one_process or bool(self.entries) or subject.environment.kind == "library"
        self.host = self._host_for(subject.environment)
        self._verifiers: dict[Host, Verifier] = {}

    def of(self, environment: Environment) -> "Session":
        """The same audit, of the target as some changes would leave it."""
        return Session(replace(self.subject, environment=environment), self.options, self._one_process)

    def scan(self) -> Report:
        """All that the options ask for."""
        audits, limits, gaps = [self.asked_for()], [], []
        if not self._one_process:
            for other in self.subject.others:
                try:
                    audits.append(replace(self._as_it_runs(self._host_for(other.open())), label=other.name))
                except TargetError as error:
                    gaps.append(not_audited(f"not audited: {error}"))
        if names := [audit.label for audit in audits[1:]]:
            example = next(other.target for other in self.subject.others if other.name == names[0])
            limits.append(
                f"also audited: {listed(names, 20)}; to audit one alone, give a target such as {example}"
            )
        return self.report(audits, limits, gaps)

    def asked_for(self) -> Audit:
        if self.entries:
            return self.applications(self.entries)
        if not self.options.imports:
            return self._as_it_runs(self.host)
        own = self.host.own_requests()
        return self.process([*map(self.host.request_named, self.options.imports), *(own or ())])

    def _as_it_runs(self, host: Host) -> Audit:
        if entry := host.own_entry():
            return Audit([host.launch(entry)], is_one_process=True)
        own = host.own_requests()
        return self.whole(host) if own is None else Audit([host.run(own)], is_one_process=True)

    def applications(self, entries: Sequence[Entry]) -> Audit:
        self.options.progress("following the application")
        return Audit([self.host.launch(entry) for entry in entries], is_one_process=True)

    def process(self, requests: Sequence[Request]) -> Audit:
        self.options.progress("simulating the imports")
        self.host.expect(requests)
        return Audit([self.host.run(requests)], is_one_process=True)

    def whole(self, host: Host) -> Audit:
        """Each distribution alone, then the combinations that contend for something."""
        bare = host.start()
        bare.stands_for_all = True
        profiles = host.survey(self.options.progress)
        self.options.progress("trying import orders")
        together = list(host.bring_together(scenarios(Survey(profiles))))
        return Audit([bare, *(profile.run for profile in profiles)], together)

    def report(self, audits: Sequence[Audit], limits: Sequence[str] = (), gaps: Sequence[Gap] = ()) -> Report:
        """One report of any audits, with one finding for each cause."""
        self.options.progress("checking remedies")
        subject, labels = self.subject, {audit.host: audit.label for audit in audits}
        runs = [run for audit in audits for run in (*audit.runs, *audit.scenarios)]
        causes = causes_in(runs, subject.environment)
        findings = [self._finding(cases, labels) for cases in causes]
        for_gaps = None
        if any(cases[0].draft.absence for cases in causes):
            from libaudit.audit.system_packages import with_system_packages

            findings, for_gaps = with_system_packages(
                findings, causes, runs, lambda h, names: self._host_for(h.environment, names)
            )
        if subject.before:
            findings = self._compared_with(subject.before, audits, findings)
        findings.sort(key=lambda f: (-f.severity.rank, not f.from_wheels, f.rule, f.message, f.fingerprint))
        if subject.others and len(labels) == 1 and not gaps:
            gaps = [not_audited(left_out("other environments", subject.others))]
        report = build_report(audits, findings, self.options.with_inventory)
        if subject.environment.locked_by:
            report = of_one_platform(report, subject.environment)
        path, kind = subject.reported_as or (report.target.path, report.target.kind)
        return replace(
            report,
            target=replace(report.target, path=path, kind=kind),
            assumed=(*report.assumed, *limits),
            gaps=(*report.gaps, *gaps),
            gap_install=for_gaps,
        )

    def _host_for(self, environment: Environment, supplied: frozenset[str] = frozenset()) -> Host:
        assumptions = replace(self.options.assumptions, supplied=supplied)
        return host_for(environment, self.subject.variables, assumptions, self._one_process)

    def _finding(self, cases: Sequence[Case], labels: Mapping[Host, str]) -> Finding:
        hosts = list(dict.fromkeys(case.run.host for case in cases))
        verifier = self._verifiers.setdefault(hosts[0], Verifier(hosts[0]))
        finding = finding_of(cases, verifier, self.options.overrides)
        where = (
            f"{'also ' if n else ''}in the environment {labels[h]}"
            for n, h in enumerate(hosts)
            if labels.get(h)
        )
        return replace(finding, details=(*finding.details, *where))

    def _compared_with(
        self, before: Environment, audits: Sequence[Audit], findings: list[Finding]
    ) -> list[Finding]:
        """Says of each finding whether the same audits show it without the additions."""
        host, runs = self._host_for(before), list[Run]()
        for audit in (audit for audit in audits if audit.host is self.host):
            if audit.is_one_process:
                for requests in (run.requests for run in audit.runs):
                    runs.append(
                        host.run(r for r in requests if not r.is_library or before.files.real(r.name))
                    )
            else:
                whole = self.whole(host)
                runs += [*whole.runs, *whole.scenarios]
        earlier, names = severities_in(runs, before), self.subject.additions

        def compared(finding: Finding) -> Finding:
            was = earlier.get(finding.fingerprint)
            is_new = was is None or was.rank < finding.severity.rank
            remark = f"new: installing {names} brings this" if is_new else f"already there without {names}"
            return replace(finding, details=(remark, *finding.details), from_wheels=is_new)

        return list(map(compared, findings))
