"""Makes one report of those of a lock's platforms."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import replace
from typing import TypeVar

from libaudit.audit.merge import merge
from libaudit.packages.environment import Environment
from libaudit.results import Finding, Package, PlatformAudit, Report
from libaudit.wording import listed

Item = TypeVar("Item", bound=Hashable)


def of_one_platform(report: Report, environment: Environment) -> Report:
    """With what only the report of a lock or requirements file has."""
    name = report.target.platform
    packages = (
        Package(d.name, d.version or "", (name,), tuple(d.required_names(extras=False)), d.build)
        for d in sorted(environment.distributions, key=lambda distribution: distribution.key)
        if d.is_installed and d.base.startswith(environment.path)
    )
    return replace(
        report,
        findings=tuple(replace(finding, platforms=(name,)) for finding in report.findings),
        platforms=(PlatformAudit(name, report.target.python, report.library_count, report.package_count),),
        resolved=tuple(packages),
    )


def of_all_platforms(reports: Sequence[Report]) -> Report:
    """The first stands for the target."""
    everything = (finding for report in reports for finding in report.findings)
    alike = merge(everything, lambda finding: finding.fingerprint, lambda finding: finding.severity.rank)
    order = [report.target.platform for report in reports]
    findings = sorted((_merged(group, order) for group in alike), key=lambda finding: -finding.severity.rank)
    worst = {finding.fingerprint: finding.severity for finding in findings}

    def summary(report: Report) -> PlatformAudit:
        milder = ((f.fingerprint, f.severity) for f in report.findings if f.severity != worst[f.fingerprint])
        return replace(report.platforms[0], milder=tuple(milder))

    def where(names: Sequence[str]) -> str:
        return "" if len(names) == len(reports) else f"on {listed(names, len(names))}: "

    limits = _by_platform(reports, lambda report: report.assumed)
    gaps = _by_platform(reports, lambda report: report.gaps)
    packages = _by_platform(reports, lambda report: (replace(p, platforms=()) for p in report.resolved))
    entries = {entry.library.path: entry for report in reports for entry in report.inventory}
    return replace(
        reports[0],
        findings=tuple(findings),
        unreadable=tuple(_by_platform(reports, lambda report: report.unreadable)),
        library_count=sum(report.library_count for report in reports),
        package_count=max(report.package_count for report in reports),
        assumed=tuple(("" if names[0] in limit else where(names)) + limit for limit, names in limits.items()),
        loaded=None,
        inventory=tuple(entries.values()),
        requirements=tuple(_by_platform(reports, lambda report: report.requirements)),
        gaps=tuple(
            gap if names[0] in gap.reason else replace(gap, reason=where(names) + gap.reason)
            for gap, names in gaps.items()
        ),
        platforms=tuple(map(summary, reports)),
        resolved=tuple(
            replace(package, platforms=tuple(names))
            for package, names in sorted(packages.items(), key=lambda pair: pair[0].name.lower())
        ),
    )


def _merged(group: Sequence[Finding], order: Sequence[str]) -> Finding:
    """The worst comes first, and tells the story."""
    first = group[0]
    milder = (f"on {f.platforms[0]} it is only a {f.severity}" for f in group if f.severity != first.severity)
    counting = [finding for finding in group if finding.severity == first.severity]
    return replace(
        first,
        platforms=tuple(sorted({finding.platforms[0] for finding in group}, key=order.index)),
        system_install=next(filter(None, (finding.system_install for finding in group)), None),
        details=(*first.details, *milder),
        packages=tuple(dict.fromkeys(name for finding in counting for name in finding.packages)),
        affected_packages=tuple(sorted({name for finding in group for name in finding.affected_packages})),
    )


def _by_platform(
    reports: Sequence[Report], items: Callable[[Report], Iterable[Item]]
) -> dict[Item, list[str]]:
    found = defaultdict(list)
    for report in reports:
        for item in dict.fromkeys(items(report)):
            found[item].append(report.target.platform)
    return found
