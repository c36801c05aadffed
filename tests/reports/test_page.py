"""The HTML matrix in headless Chromium."""

import pytest

from tests.helpers.browser import labels, row_names, texts
from tests.helpers.results import HOSTILE, hostile_results, large_matrix, page_of, result

pytestmark = pytest.mark.servers
LONG = "services/search/exports/2026-11/sentence-transformer-multilingual/encoder_{}.onnx"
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
  const elements = document.querySelectorAll("h1, b, span, p, th, small, i, li, dt, dd");
  return Math.min(...[...elements].map((each) => {
    const ratio = light(getComputedStyle(each).color) / light(behind(each));
    return Math.max(ratio, 1 / ratio);
  }));
}"""


@pytest.fixture
def show(tabs):
    return lambda results, **options: tabs.save_and_visit(page_of(results), **options)


def measured(slowdown):
    ratio = {"value": slowdown, "low": slowdown - 0.05, "high": slowdown + 0.05}
    same = {"value": 1.0, "low": 1.0, "high": 1.0}
    return {
        "baseline": "toy 1.0.0",
        "machine": "a",
        "times": {"one thread": {"ratio": ratio}},
        "memory": same,
        "limits": {"slowdown": 1.25, "memory": 1.4},
    }


def twins():
    """Two models whose long paths differ only at the end. One fails on late releases."""
    results = [result("1.0.0", "other.onnx")]
    for release in range(20):
        version, fails = f"1.{release}.0", release in (16, 17)
        detail = {"error": 0.3 if fails else 1e-7, "limit": 1e-5}
        verdict = "mismatch" if fails else "pass"
        results.append(result(version, LONG.format("int8"), verdict, detail=detail))
        detail = {"error": 1e-7, "limit": 1e-5, "cost": measured(2 if release == 19 else 1)}
        verdict = "slower" if release == 19 else "pass"
        results.append(result(version, LONG.format("fp32"), verdict, detail=detail))
    return results


def test_fifty_models_by_seventy_releases_fit_a_laptop_and_keep_their_headers(show):
    page = show(large_matrix())
    assert page.locator("td[data-cell]").count() == 3500
    assert page.locator("figure").count() == 50
    figure = page.locator("figure").nth(31)
    assert {"1.31.0", "1.69.0"} <= set(figure.locator("g text:not(.crowded)").all_text_contents())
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
    page.keyboard.press("Tab")
    assert page.inner_text(":focus") == "Copy command"
    page.keyboard.press("Escape")
    assert page.is_hidden("#evidence")
    assert page.locator("td:focus").count() == 1


def test_filters(show):
    page = show([*large_matrix(12, 2), result(subject="suite/a", verdict="crash", backend="b")])
    page.fill("#search", "POLICY 1")
    assert row_names(page) == ["policy-01.onnx", "policy-10.onnx", "policy-11.onnx"]
    assert page.locator("figure:visible").count() == 3
    page.fill("#search", "no such thing")
    assert (page.inner_text("#count"), page.is_hidden("#plots")) == ("Nothing matches", True)
    page.click("#clear")
    page.select_option("#show", label="Rows with failures")
    assert row_names(page) == ["policy-00.onnx", "policy-01.onnx", "suite"]
    page.select_option("#lane", label="b (linux-x86_64)")
    assert row_names(page) == ["suite"]
    assert texts(page, ".versions th:visible") == ["1.0"]
    assert page.locator("figure:visible").count() == 0


def test_a_search_for_a_release_narrows_the_columns_and_the_plots(show):
    page = show(large_matrix(22, 40))
    page.fill("#search", "1.2")
    assert texts(page, ".versions th:visible") == ["1.2.0"]
    page.fill("#search", "1.20 1.33")
    assert texts(page, ".versions th:visible") == ["1.20.0", "1.33.0"]
    page.select_option("#show", "failures")
    assert row_names(page) == ["policy-18.onnx", "policy-19.onnx", "policy-20.onnx"]
    assert labels(page, "tr[data-row]:visible td:visible") == ["mismatch", "pass"] * 3
    assert page.locator("figure:visible").count() == 3
    figure = page.locator("figure:visible").first
    figure.scroll_into_view_if_needed()
    assert figure.locator("g text:visible").all_text_contents() == ["1.20.0", "1.33.0"]
    assert figure.locator("g:not([hidden]) .cross").count() == 1


def test_filters_and_the_selected_cell_outlast_a_reload_a_link_and_back(show, tabs):
    def seen(page):
        return page.input_value("#search"), row_names(page), page.inner_text("#evidence h2")

    page = show(large_matrix(12, 4))
    page.fill("#search", "policy-0 1.3")
    page.select_option("#show", "failures")
    page.click("td.failed:visible")
    expected = (
        "policy-0 1.3",
        ["policy-01.onnx", "policy-02.onnx", "policy-03.onnx"],
        "models/policy-01.onnx on toy 1.3.0: mismatch",
    )
    assert seen(page) == expected
    assert seen(tabs.visit(page.url)) == expected
    page.reload()
    assert seen(page) == expected
    page.goto("about:blank")
    page.go_back()
    assert seen(page) == expected
    page.goto(page.url.partition("#")[0] + "#lane=gone&show=__proto__&table=x&row=%22%5D")
    page.wait_for_selector("#evidence", state="hidden")
    assert len(row_names(page)) == 12


def test_plots_have_whole_names_a_limit_and_labels_where_a_failure_starts_and_ends(show):
    page = show(twins())
    captions = page.locator("figcaption b").all_text_contents()
    fp32, int8 = LONG.format("fp32"), LONG.format("int8")
    assert captions == [fp32, int8, f"Time: {fp32}", f"Memory: {fp32}"]
    for figure in page.locator("figure").all():
        figure.scroll_into_view_if_needed()
        assert figure.locator("figcaption").evaluate("box => box.scrollWidth <= box.clientWidth")
        assert figure.locator("g text:visible").count() == 20
        limit = figure.locator(".limit").evaluate("line => line.getBBox().y")
        for mark in figure.locator(".dot, .cross").all()[-5:]:
            is_above = mark.evaluate("mark => mark.getBBox().y") < limit
            assert is_above == (mark.get_attribute("class") == "cross")
    page.click("td[aria-label=slower]")
    assert page.inner_text("#evidence .plot").startswith("Time across releases")


@pytest.mark.parametrize("width", [390, 320])
def test_a_phone_shows_the_failures_whole_names_and_the_evidence(show, width):
    page = show(twins(), width=width, height=640)
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    assert row_names(page) == ["other.onnx", LONG.format("fp32"), LONG.format("int8")]
    assert page.is_visible("text=Scroll sideways")
    assert texts(page, ".failures") == ["fails on 1.19.0", "fails on 1.16.0 to 1.17.0"]
    for header in page.locator("tr[data-row] th").all():
        assert header.evaluate("box => box.scrollWidth <= box.clientWidth")
        assert header.bounding_box()["width"] < width * 0.55

    page.click("tr[data-row*=int8] th")
    assert page.inner_text("#evidence h2").endswith("int8.onnx on toy 1.16.0: mismatch")
    cell, panel = (page.locator(name).bounding_box() for name in ("td:focus", "#evidence"))
    assert width * 0.45 < cell["x"] < width - cell["width"]
    assert 0 <= cell["y"] <= panel["y"] - cell["height"]
    assert page.locator("#evidence dd").first.bounding_box()["width"] > width - 40
    assert page.locator("#evidence .body").bounding_box()["height"] > 150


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
