from html.parser import HTMLParser
from xml.etree import ElementTree

from markdown_it import MarkdownIt

from registry import Finding, Report
from registry.checks.answers import Answer
from registry.checks.report import Matrix
from registry.reports.grid import Row, lanes_of
from registry.reports.html import html_report
from registry.reports.junit import junit_report
from registry.reports.markdown import markdown_report
from registry.reports.matrix_text import matrix_text
from registry.reports.plots import BOTTOM, EXACT, NO_VALUE, TOP, error_plots
from registry.reports.text import one_line
from registry.results.merging import as_stale
from tests.helpers.results import HOSTILE, hostile_results, large_matrix, result

MODEL = Row("model", "m.onnx")
MIXED = Report(
    [
        result("1.10"),
        result("1.9", verdict="mismatch"),
        result("1.9", "s/a"),
        result("1.10", "s/a", "crash", expected=True, reason="a known defect"),
        as_stale(result("1.10", platform="win32-amd64")),
        result("2.0", backend="sentis", platform="", static=True),
    ],
    {"toy": "toy-runtime>=1,<=2"},
)
ROUGH = Report(hostile_results(), {HOSTILE: HOSTILE}, [Finding("r", "error", HOSTILE, 1, HOSTILE)])


class Page(HTMLParser):
    def __init__(self, source):
        super().__init__()
        self.tags, self.attributes, self.text = [], set(), ""
        self.feed(source)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.attributes.update(name for name, _ in attributes)

    def handle_data(self, data):
        self.text += data


def test_text_keeps_platforms_apart_and_ends_with_the_range():
    lines = [" ".join(line.split()) for line in matrix_text(MIXED).splitlines()]
    wanted = [
        "== toy (linux-x86_64)",
        "1.9 1.10",
        "m.onnx MISMATCH pass",
        "s pass 1 known",
        "== toy (win32-amd64)",
        "m.onnx stale",
        "== sentis",
        "m.onnx pass (static)",
    ]
    assert [line for line in lines if line in wanted] == wanted
    assert lines[-1] == "Safe: toy-runtime>=1,<=2"


def test_markdown_has_the_range_the_table_and_the_command():
    text = markdown_report(MIXED)
    assert "`toy-runtime>=1,<=2`" in text
    assert "| m.onnx | **mismatch** | pass |" in text
    assert "| **Passed everything** | no | yes |" in text
    assert "`registry check-model m.onnx --backend toy==1.9 --fresh`" in text


def test_junit_has_a_suite_for_each_release_on_each_platform():
    suites = ElementTree.fromstring(junit_report(MIXED.results, MIXED.findings))
    assert {x.get("name"): (x.get("failures"), x.get("errors")) for x in suites} == {
        "toy 1.9 (linux-x86_64)": ("1", "0"),
        "toy 1.10 (linux-x86_64)": ("0", "0"),
        "toy 1.10 (win32-amd64)": ("0", "1"),
        "sentis 2.0": ("0", "0"),
    }


def test_text_stays_text_at_a_terminal():
    text = matrix_text(ROUGH)
    assert "\x1b" not in text
    assert not [line for line in text.splitlines() if line.lstrip().startswith("::")]


def test_text_stays_text_in_markdown():
    page = Page(MarkdownIt().enable("table").render(markdown_report(ROUGH)))
    assert not {"img", "script", "a", "em", "code"} & set(page.tags)
    assert page.tags.count("td") == 2 * 4
    assert f"{one_line(HOSTILE)}.onnx" in page.text


def test_text_stays_text_in_junit():
    failure = ElementTree.fromstring(junit_report(ROUGH.results, ROUGH.findings)).find(".//failure")
    assert failure.get("message") == HOSTILE.replace("\x1b", "\ufffd")


def test_text_stays_text_in_html_and_nothing_is_fetched():
    answer = Answer(HOSTILE, "safe", HOSTILE, [HOSTILE], [HOSTILE], [HOSTILE])
    source = html_report(Matrix(ROUGH.results, [answer], ROUGH.findings, [HOSTILE], HOSTILE))
    assert "pip install" not in source
    page = Page(source)
    assert source.isascii()
    assert page.tags.count("script") == 2
    assert not {"src", "onerror"} & page.attributes
    assert HOSTILE.replace("\x1b", "\\x1b") in page.text


def test_a_boundary_looks_past_releases_that_were_not_checked():
    verdicts = ["pass", "unavailable", "pass", "crash", "crash", "unavailable", "pass"]
    (lane,) = lanes_of([result(f"1.{n}", verdict=x) for n, x in enumerate(verdicts)])
    assert lane.boundaries(MODEL) == {"1.3": "1.2", "1.6": "1.4"}


def test_lanes_are_named_by_the_options_that_differ():
    results = [result(options={"device": x, "threads": 1}, platform="") for x in ("CPU", "GPU")]
    assert [lane.title for lane in lanes_of(results)] == ["toy (device=CPU)", "toy (device=GPU)"]


def test_the_plot_places_each_kind_of_error():
    errors = [("pass", 0.0), ("pass", 1e-8), ("mismatch", 1.0), ("mismatch", 0.0), ("crash", None)]
    results = [result(f"1.{n}", verdict=x, detail={"error": y}) for n, (x, y) in enumerate(errors)]
    (plot,) = error_plots(MODEL, lanes_of(results))
    marks = [column.mark for column in plot.columns]
    assert [mark.y for mark in marks] == [EXACT, BOTTOM, TOP, NO_VALUE, NO_VALUE]
    assert [mark.failed for mark in marks] == [False, False, True, True, True]


def test_a_platform_that_ran_some_rows_has_not_passed_everything():
    results = [result(), result(subject="other.onnx"), result(platform="win32-amd64")]
    assert [lane.safe for lane in lanes_of(results)] == [["1.0"], []]


def test_experiments_come_apart_in_text_and_markdown():
    trial = result(options={"mode": "fancy"}, detail={"experiment": True})
    own = [result(version, options={"mode": "plain"}) for version in ("1.0", "1.1")]
    report = Report([*own, trial], {"toy": "toy-runtime>=1.0,<=1.1"})
    heading = "Experiment, outside the manifest: toy (linux-x86_64, mode=fancy)"
    assert f"== {heading}" in matrix_text(report)
    assert "Passed everything: toy 1.0, 1.1" in matrix_text(report)
    above, below = markdown_report(report).split(f"## {heading}")
    assert ("Passed everything" in above, "Passed everything" in below) == (True, False)


def test_a_large_matrix_fits_in_a_job_summary():
    assert len(markdown_report(Report(large_matrix()))) < 2**20
