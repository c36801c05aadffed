from registry.reports.findings import findings_summary, findings_text, github_annotations, sarif
from registry.support.findings import Finding

AWKWARD = Finding("a-rule", "note", "my dir/a,b:c.json", None, "100%\n::error::x\x1b[2J", "Fix it.")


def test_a_message_stays_on_its_line_of_text():
    assert findings_text([AWKWARD]).splitlines() == [
        "my dir/a,b:c.json: note: 100%\\n::error::x\\x1b[2J [a-rule]",
        "    Fix it.",
    ]
    assert findings_summary([AWKWARD, AWKWARD]) == "2 notes"
    assert findings_summary([]) == "No findings"


def test_a_message_cannot_start_a_workflow_command():
    assert github_annotations([AWKWARD]) == (
        "::notice file=my dir/a%2Cb%3Ac.json,title=a-rule::100%25%0A::error::x\\x1b[2J%0AFix it."
    )


def test_sarif_has_what_code_scanning_requires():
    (run,) = sarif([AWKWARD], {"a-rule": "What it finds", "0-unused": ""})["runs"]
    rules, (result,) = run["tool"]["driver"]["rules"], run["results"]
    texts = ("shortDescription", "fullDescription", "help")
    assert rules == [
        {"id": "0-unused", **{key: {"text": "0-unused"} for key in texts}},
        {"id": "a-rule", **{key: {"text": "What it finds"} for key in texts}},
    ]
    assert rules[result["ruleIndex"]]["id"] == result["ruleId"]
    assert result["locations"][0]["physicalLocation"] == {
        "artifactLocation": {"uri": "my%20dir/a%2Cb%3Ac.json"},
        "region": {"startLine": 1, "startColumn": 1, "endLine": 1},
    }


def test_a_message_makes_no_placeholder_or_link_in_sarif():
    finding = Finding("a-rule", "error", "a.json", 3, "{0} [log in](http://localhost) \udcff")
    (result,) = sarif([finding], {})["runs"][0]["results"]
    assert result["message"] == {"text": "{{0}} [log in] (http://localhost) \\udcff"}
