"""The harnesses pass on their seeds, and what fuzzing found stays fixed."""

import importlib
import json
from pathlib import Path

import pytest

from registry.errors import InputError, UnavailableError
from registry.packages.http import Page
from registry.packages.python import pages
from registry.packages.unity.jsonfile import Document
from registry.project.targets import parse_target

URL = "http://127.0.0.1/simple/a/"
WHEEL = "a-1-py3-none-any.whl"
FOUND = {
    "json_positions": [b'{"a":' + b"[" * 64 + b"]" * 64 + b"}", b'/**/{"a": "\\ud800",}'],
    "targets": [b"onnx==1,==2||>0"],
}


@pytest.mark.parametrize("name", ["demos", "json_positions", "pages", "prefabs", "targets"])
def test_a_harness_passes_on_its_seeds_and_findings(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    harness = importlib.import_module(f"tests.fuzz.{name}")
    refused = 0
    for data in (inputs := [*harness.seeds(), *FOUND.get(name, ())]):
        try:
            harness.check(data)
        except InputError:
            refused += 1
    assert refused < len(inputs) / 2


def html(text):
    return pages.parse_page(Page(URL, "text/html", text.encode()))


@pytest.mark.parametrize(
    "link",
    [
        f"{WHEEL}#sha256=../../etc",
        f"file:///{WHEEL}",
        f"http://[/{WHEEL}",
        f"http://host:port/{WHEEL}",
        "a-1-py3-*one-any.whl",
        "a-1-py3-abi+3-any.whl",
        "a-1-py3-none-any%2F..%2Fb.whl",
    ],
    ids=lambda link: link[:30],
)
def test_a_malformed_link_is_passed_over_and_the_page_is_read(link):
    files = html(f"<a href='{link}'><a href='{WHEEL}'>")
    assert [wheel.file.url for wheel in pages.wheels_in(files, "a")] == [URL + WHEEL]


@pytest.mark.parametrize("size", [True, -1, 2**63, "7"])
def test_a_size_that_is_none_is_left_out(size):
    body = json.dumps({"files": [{"filename": WHEEL, "url": WHEEL, "size": size}]}).encode()
    assert pages.parse_page(Page(URL, "application/json", body)) == [pages.File(WHEEL, URL + WHEEL)]


def test_an_html_page_of_a_newer_api_is_refused():
    with pytest.raises(UnavailableError, match=r"API version 2\.0"):
        html('<meta name="pypi:repository-version" content="2.0">')


@pytest.mark.parametrize("text", ["onnx===\udc9e", "onnx===\x1b[2J", "onnx===a/b"])
def test_arbitrary_equality_takes_only_what_a_version_could_hold(text):
    with pytest.raises(InputError, match="not a version specifier"):
        parse_target(text)


def test_valid_json_that_is_too_deep_is_refused_at_its_line():
    (finding,) = Document(Path("a.json"), b'{\n"a":' + b"[" * 100 + b"]" * 100 + b"}").findings
    assert (finding.line, finding.message) == (2, "it is nested past the limit of 64 levels")
