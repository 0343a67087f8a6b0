"""Reports made by hand, and the checks that every real one must pass."""

import json
from importlib import resources
from pathlib import Path

import jsonschema
import pytest

from libaudit.results import Evidence, Finding, InventoryEntry, Library, Remedy, Report, Severity, Target

CHECKOUT = Path(__file__).parents[2]


def a_finding(package="alpha", file="libomp-1a2b3c4d.so.5", severity="error", **changes):
    library = Library(f"/env/site/{package}/{file}", package, "1.0")
    fields = {
        "rule": "openmp-duplicate",
        "severity": Severity(severity),
        "message": f"importing {package} aborts in {file}",
        "fingerprint": f"{package}-{file}",
        "evidence": (Evidence("runtime", library, chain=(package, file), via="RPATH"),),
        "remedies": (Remedy(f"remove {package}", f"pip uninstall {package}", checked=True),),
        "packages": (package,),
    }
    return Finding(**fields | changes)


def a_report(*findings, **changes):
    inventory = tuple(
        InventoryEntry(library, library.path, 1000, "0", "LLVM OpenMP", "OpenMP", finding.packages, ())
        for finding in findings
        for library in finding.libraries
    )
    target = Target("/env", "linux-x86_64", "3.11", "venv")
    fields = {"unreadable": (), "library_count": len(inventory), "package_count": 1, "inventory": inventory}
    return Report(target, findings, **fields | changes)


def valid_report(text):
    schema = json.loads(resources.files("libaudit").joinpath("report.schema.json").read_text())
    document = json.loads(text)
    jsonschema.validate(document, schema)
    return document


def sarif_results(text):
    """The results, once the file has all that GitHub demands."""
    document = json.loads(text)
    (run,) = document["runs"]
    rules = {rule["id"]: rule for rule in run["tool"]["driver"]["rules"]}
    assert document["$schema"] and document["version"] == "2.1.0" and rules
    for rule in rules.values():
        assert rule["help"]["text"]
        assert all(0 < len(rule[key]["text"]) <= 1024 for key in ("shortDescription", "fullDescription"))
    for result in run["results"]:
        assert result["ruleId"] in rules and result["message"]["text"]
        assert result["partialFingerprints"]["primaryLocationLineHash"]
        assert not place_of(result)[0].startswith(("/", "..", "file:"))
    return run["results"]


def place_of(result):
    physical = result["locations"][0]["physicalLocation"]
    return physical["artifactLocation"]["uri"], physical["region"]["startLine"]


def check_sarif_schema(text):
    """Call it last: it skips where OASIS's schema does not lie beside the checkout."""
    path = CHECKOUT.parent / "shared/sarif-schema-2.1.0.json"
    if not path.exists():
        pytest.skip("needs ../shared/sarif-schema-2.1.0.json")
    jsonschema.Draft4Validator(json.loads(path.read_text())).validate(json.loads(text))
