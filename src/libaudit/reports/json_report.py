"""The JSON report. Keys are only ever added; docs/json.md describes them."""

import json
from dataclasses import asdict
from typing import Any

from libaudit.results import Dependency, Explanation, Finding, Match, Report

SCHEMA_VERSION = 1
Document = dict[str, Any]


def dumps(document: object) -> str:
    return json.dumps(document, indent=2) + "\n"


def report_document(report: Report) -> Document:
    document = {
        "schema": SCHEMA_VERSION,
        "target": asdict(report.target),
        "summary": {"libraries": report.library_count, "packages": report.package_count},
        "findings": [finding_document(finding) for finding in report.findings],
        "unreadable": [asdict(item) for item in report.unreadable],
        "limits": report.limits,
    }
    return document if report.loaded is None else document | {"process": {"loaded": report.loaded}}


def finding_document(finding: Finding) -> Document:
    return {
        "rule": finding.rule,
        "severity": finding.severity.value,
        "message": finding.message,
        "fingerprint": finding.fingerprint,
        "details": finding.details,
        "symptom": finding.symptom,
        "libraries": [asdict(library) for library in finding.libraries],
        "imports": finding.imports,
        "modules": finding.modules,
        "chains": finding.chains,
        "evidence": [asdict(item) for item in finding.evidence],
        "reproducer": finding.reproducer,
        "remedies": [asdict(remedy) for remedy in finding.remedies],
    }


def explanation_document(explanation: Explanation) -> Document:
    return report_document(explanation.report) | {
        "query": {"what": explanation.what, "kind": explanation.kind},
        "matches": [_match(match) for match in explanation.matches],
        "symbols": [asdict(symbol) for symbol in explanation.symbols],
        "rule_text": explanation.rule_text,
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
