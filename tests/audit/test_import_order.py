from tests.support.building import alarms, only


def test_a_scan_names_the_order_that_fails_and_the_one_that_works(contended):
    assert "undefined symbol: newer_answer" in contended.run("import old, new").stderr
    assert contended.run("import new, old").returncode == 0

    report = contended.scan()

    assert alarms(report) == ["error load-missing-symbol"]
    finding = only(report, "load-missing-symbol")
    assert finding.imports == ("old", "new")
    assert (finding.remedies[0].summary, finding.remedies[0].checked) == ("import new before old", True)
    assert [item.library.distribution for item in finding.evidence if item.label == "unused"] == ["new"]


def test_named_imports_are_judged_in_their_order(contended):
    assert alarms(contended.scan("old", "new")) == ["error load-missing-symbol"]
    assert alarms(contended.scan("new", "old")) == []
