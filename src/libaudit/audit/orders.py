"""Audits the import orders that an application declares, one process for each."""

from collections.abc import Sequence
from dataclasses import replace

from libaudit.audit.options import Options
from libaudit.audit.pipeline import audit
from libaudit.audit.report import build_report
from libaudit.audit.simulator import Simulator
from libaudit.errors import UsageError
from libaudit.results import Finding, Report
from libaudit.wording import counted


def audit_orders(
    simulator: Simulator, options: Options, orders: Sequence[Sequence[str]], source: str
) -> Report:
    # Several orders share one inventory, made below from all their runs.
    for_each = replace(options, with_inventory=options.with_inventory and len(orders) == 1)
    try:
        audits = [audit(simulator, replace(for_each, imports=order)) for order in orders]
    except UsageError as error:
        raise UsageError(f"{source}: imports: {error}") from error
    report = audits[0].report
    if len(audits) > 1:
        worst: dict[str, Finding] = {}
        for finding in sorted((f for a in audits for f in a.report.findings), key=lambda f: -f.severity.rank):
            worst.setdefault(finding.fingerprint, finding)
        runs = [run for a in audits for run in a.runs]
        report = build_report(simulator, tuple(worst.values()), runs, None, options.with_inventory)
    scope = f"audited only the {counted(len(orders), 'import order')} that {source} lists"
    return replace(report, limits=(*report.limits, scope))
