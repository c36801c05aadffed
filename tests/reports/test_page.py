"""The HTML matrix in headless Chromium."""

import shutil

import pytest

from registry.reports.html import html_report
from tests.helpers.results import HOSTILE, hostile_results, large_matrix, result

pytestmark = pytest.mark.servers
FLAGS = [
    *("--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"),
    *("--disable-background-networking", "--disable-component-update"),
]
# The least contrast, as WCAG defines it, between any visible text and what lies behind it.
CONTRAST = """() => {
  const numbers = (colour) => colour.match(/[\\d.]+/g).map(Number);
  const light = (colour) => [.2126, .7152, .0722].reduce((sum, weight, place) => {
    const x = numbers(colour)[place] / 255;
    return sum + weight * (x <= .04045 ? x / 12.92 : ((x + .055) / 1.055) ** 2.4);
  }, .05);
  const behind = (element) => {
    const colour = getComputedStyle(element).backgroundColor;
    return numbers(colour)[3] === 0 ? behind(element.parentElement) : colour;
  };
  return Math.min(...[...document.querySelectorAll("h1, h2, p, th, i, li, dt, dd")].map((each) => {
    const ratio = light(getComputedStyle(each).color) / light(behind(each));
    return Math.max(ratio, 1 / ratio);
  }));
}"""


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    program = shutil.which("chromium") or shutil.which("google-chrome")
    assert program, "these tests need chromium on PATH"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=FLAGS)


@pytest.fixture
def show(browser, tmp_path):
    pages, surprises = [], []

    def show(results, **options):
        (path := tmp_path / "report.html").write_text(html_report(results, safe={"toy": "toy==1"}))
        page = browser.new_page(**{"viewport": {"width": 1440, "height": 900}} | options)
        for event in ("console", "pageerror", "dialog"):
            page.on(event, lambda event: surprises.append(event))
        page.on("request", lambda x: x.url == path.as_uri() or surprises.append(x))
        page.goto(path.as_uri())
        pages.append(page)
        return page

    yield show
    for page in pages:
        page.close()
    assert surprises == []


def names(page):
    return page.locator("tr[data-row]:visible th").all_inner_texts()


def test_fifty_models_by_seventy_releases_fit_a_laptop_and_keep_their_headers(show):
    page = show(large_matrix())
    assert page.locator("td[data-cell]").count() == 3500
    assert page.locator("figure").count() == 50
    assert page.evaluate("(x = document.querySelector('.scroller')).scrollWidth <= x.clientWidth")
    page.set_viewport_size({"width": 400, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
    page.eval_on_selector(".scroller", "x => { x.scrollIntoView(); x.scrollTo(1e4, 1e4) }")
    for header in (".versions th", "tr[data-row] th"):
        box = page.locator(header).last.bounding_box()
        assert 0 <= box["x"] < 400
        assert 0 <= box["y"] < 700


def test_the_keyboard_reaches_any_cell_and_its_evidence(show):
    page = show(large_matrix(20, 30))
    page.focus("#show")
    for key in ["Tab", "PageDown", *["ArrowRight"] * 10, "Enter"]:
        page.keyboard.press(key)
    assert page.inner_text("#evidence h2") == "models/policy-10.onnx on toy 1.10.0: mismatch"
    evidence = page.inner_text("#evidence dl")
    assert "model 10 on release 10" in evidence
    assert "On 1.9.0, the release before: pass" in evidence
    assert "registry check-model models/policy-10.onnx --backend toy==1.10.0 --fresh" in evidence
    assert page.locator("#evidence .cross").count() == 3
    for key in ("End", "PageDown"):
        page.keyboard.press(key)
    assert page.inner_text("#evidence h2") == "models/policy-19.onnx on toy 1.29.0: pass"
    cell, panel = (page.locator(x).bounding_box() for x in ("td:focus", "#evidence"))
    assert cell["y"] + cell["height"] <= panel["y"]
    page.keyboard.press("Escape")
    assert page.is_hidden("#evidence")
    assert page.locator("td:focus").count() == 1


def test_filters(show):
    page = show([*large_matrix(12, 2), result(subject="suite/a", verdict="crash", backend="b")])
    page.fill("#search", "POLICY 1")
    assert names(page) == ["policy-01.onnx", "policy-10.onnx", "policy-11.onnx"]
    assert page.locator("figure:visible").count() == 3
    page.fill("#search", "")
    page.select_option("#show", label="Rows with failures")
    assert names(page) == ["policy-00.onnx", "policy-01.onnx", "suite"]
    page.select_option("#lane", label="b (linux-x86_64)")
    assert names(page) == ["suite"]
    assert page.locator(".versions th:visible").all_inner_texts() == ["1.0"]


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_every_state_has_its_own_mark_and_enough_contrast(show, scheme):
    verdicts = ["pass", "mismatch", "load-error", "run-error", "crash", "timeout", "unsupported"]
    results = [result(f"1.{n}", verdict=x) for n, x in enumerate([*verdicts, "unavailable"])]
    results += [result("1.0", "s/a", "unsupported"), result("1.1", "s/a", "crash", expected=True)]
    page = show(results, color_scheme=scheme)
    page.click("td.failed")
    assert len(set(page.locator("td[data-cell]").all_inner_texts())) == len(results)
    assert page.evaluate(CONTRAST) >= 4.5
    is_white = page.evaluate("getComputedStyle(document.body).backgroundColor").count("255") == 3
    assert is_white == (scheme == "light")


def test_text_stays_text_in_the_evidence(show):
    page = show(hostile_results())
    page.click("td.failed")
    assert page.text_content("#evidence dd:last-child") == HOSTILE.replace("\x1b", "\\x1b")
    assert page.locator("img").count() == 0


def test_the_matrix_and_plots_need_no_script(show):
    page = show(large_matrix(2, 4), java_script_enabled=False)
    assert page.locator("td.failed:visible").count() == 6
    assert page.locator("figure:visible").count() == 2
