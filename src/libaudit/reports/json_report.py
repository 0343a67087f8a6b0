"""The JSON report. Keys are only ever added; docs/json.md describes them."""

import json
from dataclasses import asdict
from typing import Any

from libaudit.reports.phrases import system_commands
from libaudit.results import Dependency, Explanation, Finding, InventoryEntry, Match, Report

SCHEMA_VERSION = 1
Document = dict[str, Any]


def dumps(document: object) -> str:
    return json.dumps(document, indent=2) + "\n"


def report_document(report: Report) -> Document:
    document = _findings_document(report)
    return document | {"inventory": [inventory_document(entry) for entry in report.inventory]}


def _findings_document(report: Report) -> Document:
    document = {
        "schema": SCHEMA_VERSION,
        "target": asdict(report.target),
        "summary": {"libraries": report.library_count, "packages": report.package_count},
        "findings": [finding_document(finding, report.confirm_tried) for finding in report.findings],
        "accepted": [
            {"by": item.by, "reason": item.reason, "finding": finding_document(item.finding)}
            for item in report.accepted
        ],
        "unused_ignores": report.unused_ignores,
        "unused_baseline": report.unused_baseline,
        "unreadable": [asdict(item) for item in report.unreadable],
        "limits": report.limits,
        "gaps": [asdict(gap) for gap in report.gaps],
        "system_packages": report.system_packages,
        "system_commands": [command for _, command in system_commands(report)],
    }
    if report.platforms:
        document["platforms"] = [
            {
                "platform": p.name,
                "python": p.python,
                "libraries": p.library_count,
                "packages": p.package_count,
            }
            for p in report.platforms
        ]
        document["resolved"] = [asdict(package) for package in report.resolved]
    if report.execution:
        document["executed"] = asdict(report.execution)
    return document if report.loaded is None else document | {"process": {"loaded": report.loaded}}


def inventory_document(entry: InventoryEntry) -> Document:
    return vars(entry.library) | {
        "name": entry.name,
        "size": entry.size,
        "digest": entry.digest,
        "runtime": entry.runtime,
        "used_by": entry.used_by,
        "needs": [vars(need) for need in entry.needs],
    }


def finding_document(finding: Finding, confirm_tried: bool = False) -> Document:
    def outcome(confirmed: bool | None) -> Document:
        return {"confirmed": confirmed} if confirm_tried else {}

    return {
        "rule": finding.rule,
        "severity": finding.severity.value,
        "message": finding.message,
        "fingerprint": finding.fingerprint,
        "details": finding.details,
        "symptom": finding.symptom,
        "libraries": [asdict(library) for library in finding.libraries],
        "packages": finding.packages,
        "imports": finding.imports,
        "modules": finding.modules,
        "chains": finding.chains,
        "evidence": [asdict(item) for item in finding.evidence],
        "reproducer": finding.reproducer,
        "remedies": [
            {"summary": r.summary, "command": r.command, "checked": r.checked} | outcome(r.confirmed)
            for r in finding.remedies
        ],
        **({"places": [asdict(place) for place in finding.places]} if finding.places else {}),
        **({} if finding.from_wheels is None else {"from_wheels": finding.from_wheels}),
        **({"platforms": finding.platforms} if finding.platforms else {}),
    } | outcome(finding.confirmed)


def explanation_document(explanation: Explanation) -> Document:
    return _findings_document(explanation.report) | {
        "query": {"what": explanation.what, "kind": explanation.kind},
        "matches": [_match(match) for match in explanation.matches],
        "symbols": [asdict(symbol) for symbol in explanation.symbols],
        "rule_text": explanation.rule_text,
        "uses": [asdict(use) for use in explanation.uses],
        "definition": explanation.definition,
    }


def _match(match: Match) -> Document:
    return asdict(match.library) | {
        "facts": match.facts,
        "needs": [_need(need) for need in match.needs],
        "needed_by": [library.path for library in match.needed_by],
        "chains": match.chains,
        "other_copies": [asdict(library) for library in match.other_copies],
    }


def _need(need: Dependency) -> Document:
    return {
        "name": need.name,
        "path": need.library and need.library.path,
        "via": need.via,
        "distribution": need.library and need.library.distribution,
        "needs": [_need(inner) for inner in need.needs],
        "repeated": need.repeated,
        "tried": need.tried,
    }
