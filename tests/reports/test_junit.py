from xml.etree import ElementTree

from hypothesis import given
from hypothesis import strategies as st

from registry.reports.junit import junit_report
from registry.results.report import Report
from registry.results.result import VERDICTS
from registry.support.findings import Finding
from tests.helpers.results import result

TEXT = st.text(st.characters(codec=None) | st.sampled_from('\0\x1b\r\ud800\uffff<&"]>'), max_size=6)
RESULTS = st.builds(
    result,
    st.sampled_from(["1.0", "2.0"]),
    st.sampled_from(["m.onnx", "suite/case"]),
    st.sampled_from(VERDICTS),
    message=TEXT,
    reason=st.none() | TEXT,
    platform=st.sampled_from(["linux-x86_64", "win32-amd64"]),
)
FINDINGS = st.builds(
    Finding, st.just("rule"), st.sampled_from(["error", "note"]), st.just("a"), st.none(), TEXT
)


@given(st.lists(RESULTS, max_size=5), st.lists(FINDINGS, max_size=3))
def test_it_is_well_formed_and_green_only_when_the_command_is(results, findings):
    root = ElementTree.fromstring(junit_report(results, findings))
    assert set(root.attrib) == {"name", "tests", "failures", "errors"}
    for element in (root, *root):
        for count, tag in (("tests", "testcase"), ("failures", "failure"), ("errors", "error")):
            assert int(element.get(count)) == len(list(element.iter(tag)))
    names = {(case.get("classname"), case.get("name")) for case in root.iter("testcase")}
    assert len(names) == int(root.get("tests"))
    is_green = root.get("failures") == root.get("errors") == "0"
    assert is_green == (Report(results, findings=findings).exit_code == 0)


def test_a_failure_says_why_in_its_text():
    finding = Finding("a-rule", "error", "a.prefab", 7, "It is wrong.", "Mend it.")
    root = ElementTree.fromstring(junit_report([result(reason="a known defect")], [finding]))
    assert {case.get("name"): case[0].text for case in root.iter("testcase")} == {
        "m.onnx": "unexpected pass: a known defect\nsaid so",
        "a.prefab:7 [a-rule]": "It is wrong.\nMend it.",
    }
