import html
import json
import re
import subprocess
from dataclasses import replace

import pytest
from markdown_it import MarkdownIt

from libaudit.cli.gate import Gate
from libaudit.cli.options import Format
from libaudit.queries.graph import shared_runtimes
from libaudit.queries.locations import Locations
from libaudit.reports import sarif
from libaudit.reports.github import render_annotations
from libaudit.reports.graphs import render_dot, render_mermaid
from libaudit.reports.terminal import Screen
from libaudit.reports.text_report import render_report
from libaudit.results import Accepted, Evidence, Gap, GapKind, Library, Remedy, Unreadable
from tests.support.reports import (
    a_finding,
    a_report,
    check_sarif_schema,
    place_of,
    sarif_results,
    valid_report,
)
from tests.support.tools import tool

ODD = 'a<b>&amp;"q" *s* _u_ [l](x) `c` \\N 5% {0}'
ODD_REPORT = a_report(a_finding(ODD, f"{ODD}\n::error::\x1b[2J\udcff.so"))


@pytest.fixture(autouse=True)
def in_a_project(tmp_path, monkeypatch):
    (tmp_path / "requirements,dev.txt").write_text("beta\nalpha\n")
    monkeypatch.chdir(tmp_path)


def render(name, report):
    return Gate(Format(name)).render(report)


@pytest.mark.parametrize("name", Format)
def test_every_format_tells_what_was_left_out(name):
    report = a_report(
        unreadable=(Unreadable("/env/libcut.so", "file too short"),),
        gaps=(Gap(GapKind.FILE, None, "/env/libcut.so", "file too short"),),
        assumed=("one order only",),
        unused_ignores=("package gone",),
    )

    text = render(name, report)

    assert all(part in text for part in ("libcut.so", "one order only", "package gone"))


@pytest.mark.parametrize("name", [name for name in Format if name != "json"])
def test_every_format_tells_what_a_real_run_showed(name):
    confirmed = a_finding(confirmed=True, remedies=(Remedy("swap them", checked=True, confirmed=False),))

    text = render(name, a_report(confirmed, a_finding("beta", confirmed=False), confirm_tried=True))

    assert "confirmed by a real run" in text and "so it does not count" in text
    assert "did not work in a real run" in text and "swap them (simulated)" not in text


@pytest.mark.parametrize("name", Format)
def test_no_control_character_of_a_name_gets_through(name):
    text = render(name, ODD_REPORT)

    assert text.replace("\n", "").isprintable()
    assert "\n::error::" not in text


def test_json_keeps_names_exactly():
    assert (
        valid_report(render("json", ODD_REPORT))["findings"][0]["message"] == ODD_REPORT.findings[0].message
    )


def test_names_stay_text_in_markdown():
    page = MarkdownIt("commonmark").enable(["table", "strikethrough"]).render(render("markdown", ODD_REPORT))

    assert set(re.findall(r"<(\w+)", page)) == {"h2", "h3", "p", "strong", "code", "ul", "li"}
    assert f"importing {ODD} aborts" in html.unescape(page)
    assert f"<code>pip uninstall {ODD}</code>" in html.unescape(page)


def test_markdown_fits_a_job_summary():
    text = render("markdown", a_report(*(a_finding(f"package{n}") for n in range(6000))))

    assert len(text.encode()) < 2**20
    assert text.startswith("## libaudit: 6,000 errors") and "The rest does not fit" in text


def test_names_stay_text_in_dot_and_mermaid():
    graph = shared_runtimes(ODD_REPORT)

    drawn = subprocess.run([tool("dot"), "-Tsvg"], input=render_dot(graph), capture_output=True, text=True)
    assert ODD in map(html.unescape, re.findall(r"<text[^>]*>([^<]*)<", drawn.stdout))
    label = re.search(r'n0\("([^"<>`*\[\]&]*)"\):::error', render_mermaid(graph))[1]
    assert re.sub(r"#(\d+);", lambda code: chr(int(code[1])), label) == ODD


def test_an_annotation_is_one_encoded_line():
    report = a_report(a_finding(details=("100% sure",)), a_finding("beta", severity="note"))

    annotation, counts = render("github", report).splitlines()

    assert annotation.startswith(
        "::error file=requirements%2Cdev.txt,line=2,title=openmp-duplicate::importing"
    )
    assert "%0A100%25 sure%0A" in annotation
    assert counts.startswith("1 error, 0 warnings, 1 note")


def test_sarif_leaves_accepted_findings_out_and_places_all_the_rest(tmp_path):
    report = a_report(
        a_finding(packages=("alpha", "beta")),
        a_finding("beta", confirmed=False),
        *ODD_REPORT.findings,
        accepted=(Accepted(a_finding("gamma"), "baseline", "known"),),
    )

    text = render("sarif", report)

    results = sarif_results(text)
    assert [(r["level"], place_of(r)[1]) for r in results] == [("error", 2), ("note", 1), ("error", 1)]
    assert results[0]["relatedLocations"][0]["physicalLocation"]["region"]["startLine"] == 1
    assert "gamma" not in text and "[l](x)" not in results[2]["message"]["text"]
    (tmp_path / "requirements,dev.txt").rename(tmp_path / "Dockerfile")
    assert place_of(sarif_results(render("sarif", report))[0]) == ("Dockerfile", 1)
    assert json.loads(render("sarif", a_report()))["runs"][0]["results"] == []
    check_sarif_schema(text)


@pytest.mark.parametrize("unicode", [True, False])
def test_the_text_report_fits_80_columns(unicode):
    path = "/env/lib/python3.11/site-packages/scikit_learn.libs/libgomp-e985bcbb.so.1.0.0"
    chain = (
        "sklearn",
        "sklearn/utils/_openmp_helpers.cpython-311-x86_64-linux-gnu.so",
        "libblas.so.3",
        "libgomp.so",
    )
    evidence = Evidence("runtime", Library(path, "scikit-learn", "1.9"), "GNU OpenMP", chain, "RPATH")
    finding = replace(a_finding(), evidence=(evidence,), symptom="a very long complaint " * 6)
    report = a_report(finding, accepted=(Accepted(finding, "ignore", ""), Accepted(finding, "baseline", "")))

    text = render_report(report, Screen(80, unicode=unicode, fitted=True))

    assert max(map(len, text.splitlines())) <= 80
    assert ")\n$SITE = $ENV/lib/python3.11/site-packages\n\n" in text
    assert "$SITE/scikit_learn.libs/libgomp-e985bcbb.so.1.0.0" in text
    assert "1 ignored; 1 in the baseline" in " ".join(text.split())
    assert text.isascii() is not unicode


def test_what_github_has_no_room_for_is_counted(tmp_path, monkeypatch):
    monkeypatch.setattr(sarif, "_MOST_RESULTS", 1)
    report = a_report(a_finding(), a_finding("beta"), assumed=tuple(map(str, range(35))))
    places = Locations(str(tmp_path), ())

    assert "and 5 more" in render_annotations(report, places, notes=False)
    assert "only the worst 1 of 2 findings" in sarif.render_sarif(report, places)
