"""The sentences that every format for people shares."""

from collections import Counter, defaultdict
from collections.abc import Sized

from libaudit.results import Finding, Library, Remedy, Report, Severity, Target
from libaudit.systems.managers import command
from libaudit.wording import counted, listed


def target_facts(target: Target, platforms: Sized = ()) -> str:
    if len(platforms) > 1:
        return f"{target.kind}, {len(platforms)} platforms"
    return ", ".join(
        filter(None, [target.kind, target.python and f"Python {target.python}", target.platform])
    )


def platform_rows(report: Report) -> list[tuple[str, ...]]:
    """A table with its heading, where there are several platforms."""
    rows = [("platform", "Python", "errors", "warnings", "notes", "libraries")]
    for platform in report.platforms:
        milder = dict(platform.milder)
        own = (finding for finding in report.findings if platform.name in finding.platforms)
        counts = Counter(milder.get(f.fingerprint, f.severity).at_most(f.severity) for f in own)
        errors, warnings, notes = (f"{counts[severity]:,}" for severity in reversed(Severity))
        rows.append(
            (platform.name, platform.python or "", errors, warnings, notes, f"{platform.library_count:,}")
        )
    return list(rows) if len(report.platforms) > 1 else []


def resolution(report: Report) -> list[tuple[str, str]]:
    """What a file that is no lock resolved to, after its label."""
    if report.target.kind != "requirements" or not report.resolved:
        return []
    labels = defaultdict(list)
    for package in sorted(report.resolved, key=lambda package: -len(package.platforms)):
        labels[package.platforms].append(f"{package.name} {package.version}")
    return [
        (
            "resolved" + ("" if len(names) == len(report.platforms) else f" on {listed(names, 9)}"),
            ", ".join(own),
        )
        for names, own in labels.items()
    ]


def owner(library: Library, remark: str = "") -> str:
    return ", ".join(filter(None, [" ".join(filter(None, [library.distribution, library.version])), remark]))


def found(report: Report) -> str:
    counts = Counter(finding.severity for finding in report.findings)
    return ", ".join(counted(counts[severity], severity) for severity in reversed(Severity))


def audited(report: Report) -> str:
    libraries = counted(report.library_count, "library", "libraries")
    return f"{libraries} of {counted(report.package_count, 'package')}"


def set_aside(report: Report) -> list[str]:
    """What the counts of findings do not show."""
    accepted = Counter(item.by for item in report.accepted)
    refuted = sum(finding.confirmed is False for finding in report.findings)
    parts = {
        f"{accepted['ignore']:,} ignored": accepted["ignore"],
        f"{accepted['baseline']:,} in the baseline": accepted["baseline"],
        f"{refuted:,} not seen in a real run": refuted,
        counted(len(report.gaps), "gap") + (", failing --strict" if report.strict else ""): len(report.gaps),
    }
    if execution := report.execution:
        parts[f"imported in {counted(execution.processes, 'real process', 'real processes')}"] = 1
        parts[counted(len(execution.python_errors), "Python error")] = len(execution.python_errors)
    return [text for text, count in parts.items() if count]


def summary(report: Report) -> str:
    return "; ".join([f"{found(report)} in {audited(report)}", *set_aside(report)])


def leftovers(report: Report) -> list[tuple[str, str]]:
    """Ignores and baseline entries that match nothing, each after its label."""
    rows = [("unused ignore", f"{ignore} matches no finding") for ignore in report.unused_ignores]
    if gone := report.unused_baseline:
        rows.append(("gone from the baseline", f"{listed(gone)}; --write-baseline drops what is gone"))
    return rows


def python_errors(report: Report) -> list[tuple[str, str]]:
    errors = report.execution.python_errors if report.execution else ()
    return [("python error", f"import {', '.join(item.imports)}: {item.error}") for item in errors]


def gaps(report: Report) -> list[tuple[str, str]]:
    """All that a reader must know beside the findings, each after its label."""
    limits = (("limit", limit) for limit in report.assumed)
    others = [*leftovers(report), *python_errors(report), *limits]
    return [*others, *(("gap", str(gap)) for gap in report.gaps), *resolution(report)]


def system_commands(report: Report) -> list[tuple[str, str]]:
    """Each line to paste, after the words that lead to it."""
    rows = []
    for install in report.system_installs:
        count = len(install.packages) - len(install.for_gaps)
        lead = f"to install the {counted(count, 'system package')} that it lacks"
        if install.for_gaps:
            lead += f", and {listed(install.for_gaps)}, which a gap may need"
        if install.unmet:
            lead += f" (no package is known for {listed(install.unmet, 8)})"
        rows.append((f"{lead}:", command(install.manager, install.packages, unattended=True)))
    return rows


def outcome(finding: Finding) -> str | None:
    """Of `--confirm`."""
    if finding.confirmed is None:
        return None
    return "confirmed by a real run" if finding.confirmed else "not seen in a real run, so it does not count"


def remedy(remedy: Remedy) -> str:
    if remedy.confirmed is not None:
        return f"{remedy.summary} ({'worked' if remedy.confirmed else 'did not work'} in a real run)"
    return f"{remedy.summary} (simulated)" if remedy.checked else remedy.summary


def command_of(remedy: Remedy) -> str | None:
    return remedy.command if remedy.command != remedy.summary else None


def body(finding: Finding, most_rows: int = 6) -> list[str]:
    """A finding below its headline, as plain lines."""
    lines = list(finding.details)
    for item in finding.evidence[:most_rows]:
        lines.append(f"{item.label}: {item.library.path} ({owner(item.library, item.remark)})")
        if len(item.chain) > 1:
            lines.append("  " + " -> ".join(item.chain) + (f" [{item.via}]" if item.via else ""))
    if len(finding.evidence) > most_rows:
        lines.append(f"and {len(finding.evidence) - most_rows:,} more")
    facts = {
        "on": ", ".join(finding.platforms),
        "affects": listed(finding.modules, 6) if len(finding.modules) > 1 else None,
        "says": finding.symptom,
        "see it": finding.reproducer if finding.severity is Severity.ERROR else None,
        "tried": outcome(finding),
    }
    lines += (f"{label}: {text}" for label, text in facts.items() if text)
    for position, item_remedy in enumerate(finding.remedies):
        lines.append(f"{'or' if position else 'fix'}: {remedy(item_remedy)}")
        lines += (f"  {command}" for command in [command_of(item_remedy)] if command)
    return lines
