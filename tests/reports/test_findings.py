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


def test_sarif_describes_its_rules_and_quotes_its_paths():
    (run,) = sarif([AWKWARD], {"a-rule": "What it finds", "unused": ""})["runs"]
    assert run["tool"]["driver"]["rules"] == [
        {"id": "a-rule", "shortDescription": {"text": "What it finds"}}
    ]
    assert run["results"][0]["locations"][0]["physicalLocation"] == {
        "artifactLocation": {"uri": "my%20dir/a%2Cb%3Ac.json"},
        "region": {"startLine": 1},
    }
