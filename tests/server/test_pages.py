"""The pages themselves, and who may read them."""

import base64
import json
import threading
from html.parser import HTMLParser

import pytest
from hypothesis import given
from hypothesis import strategies as st
from packaging.version import Version

from registry.errors import InputError, UnavailableError
from registry.packages.http import Page
from registry.packages.python.pages import File, parse_page
from registry.server.running import open_server
from registry.server.simple import HTML, JSON, Listing, negotiate
from registry.server.upstream import version_of
from tests.helpers.cli import registry
from tests.helpers.unity import package_json, tarball

HOSTILE = "<x-evil a='1'>\"&amp;\r\nX-Evil: 1\x1b[2J</script></pre>\ud800\u00e9"


class Tags(HTMLParser):
    def __init__(self, page):
        super().__init__()
        self.names, self.text = set(), ""
        self.feed(page)

    def handle_starttag(self, tag, attrs):
        self.names |= {tag, *(name for name, _ in attrs)}

    def handle_data(self, data):
        self.text += data


@given(st.none() | st.text(), st.none() | st.text(min_size=1), st.sampled_from([JSON, HTML]))
def test_a_page_reads_back_as_it_was_written(yanked, requires_python, media_type):
    name = "a-1!2.0+cpu-py3-none-any.whl"
    file = File(name, "http://index.invalid/x", "0" * 64, requires_python, yanked)
    body = Listing("a", {file: Version("1!2.0+cpu")}).page(media_type).content
    (read,) = parse_page(Page("http://here.invalid/verified/simple/a/", media_type, body))
    assert read.url == "http://here.invalid/verified/files/a/a-1%212.0%2Bcpu-py3-none-any.whl"
    assert vars(read) == vars(file) | {"url": read.url, "has_metadata": True}


@pytest.mark.parametrize(("size", "version"), [(1, "1.1"), (None, "1.0")])
def test_both_forms_claim_the_api_version_that_they_can_keep(size, version):
    listing = Listing("a", {File("a-1.tar.gz", "", size=size): Version("1")})
    assert json.loads(listing.page(JSON).content)["meta"] == {"api-version": version}
    assert f'repository-version" content="{version}"' in listing.page(HTML).content.decode()


@pytest.mark.parametrize(
    ("accept", "chosen"),
    [
        ("", "text/html"),
        ("*/*", "text/html"),
        (f"{JSON}, {HTML};q=0.1, text/html;q=0.01", JSON),
        (f"{JSON};q=0.1, {HTML}", HTML),
        (f"text/html, {HTML}, {JSON}", JSON),
        (f"{JSON.upper()}, */*", JSON),
        ("application/vnd.pypi.simple.latest+json", JSON),
        ("text/html;q=0, */*;q=oops", HTML),
        ("application/vnd.pypi.simple.v2+json", None),
    ],
)
def test_content_negotiation(accept, chosen):
    assert negotiate(accept) == chosen


@pytest.mark.parametrize(
    ("filename", "version"),
    [
        ("Python_Dateutil-2.9.0.post0.tar.gz", "2.9.0.post0"),
        ("python-dateutil-1.0-1.tar.bz2", "1.0.post1"),
        ("python.dateutil-1.0-py3-none-any.whl", "1.0"),
        ("python-dateutil-extra-1.0.zip", None),
        ("python-dateutil.1.0.zip", None),
        ("python_dateutil-1.0-py2.7.egg", None),
        ("python_dateutil-1.0-py3-none-any.whl\n", None),
    ],
)
def test_a_file_belongs_to_the_project_that_it_names(filename, version):
    assert version_of(filename, "python-dateutil") == (version and Version(version))


def test_the_front_page_and_the_api_follow_the_results(team):
    server = team.serve()
    assert "There are no results yet" in server.get("/").text
    names = {version: team.publish(version) for version in ("1.0", "1.1", "1.2", "2.0", "3.0")}
    team.record(names["1.0"], verdicts={"signs/abs": "unsupported"}, today={"bounds": ["numpy<99"]})
    team.record(names["1.1"], verdicts={"model.onnx": "mismatch"})
    team.record(names["2.0"], today={"shared": ["numpy<99"]})

    safe = "toy-runtime>=1.0,<=2.0,!=1.1.*,!=1.2.*"
    constraints = "toy-runtime==2.0  # pinned by registry: toy\n"
    assert server.get("/constraints.txt").text == constraints
    text = Tags(server.get("/").text).text
    assert constraints in text
    assert f"global.index-url {server.url}/verified/simple/" in text
    document = server.get("/api/releases").json()
    assert (document["schema"], document["safe"]) == (1, {"toy": safe})
    statuses = [release["status"] for release in document["releases"]]
    assert statuses == ["verified", "failed", "unchecked", "verified", "unchecked"]
    assert len(server.get("/api/results").json()["results"]) == 12
    assert server.get("/verified/simple/", headers={"Accept": JSON}).json()["projects"] == [
        {"name": "toy-runtime"}
    ]

    team.record(names["3.0"], verdicts={"model.onnx": None})
    results = server.get("/api/results").json()["results"]
    lacking = [(x["version"], x["subject"]) for x in results if x["verdict"] == "unavailable"]
    assert lacking == [("3.0", "model.onnx")]

    team.toy.model(operators=["Abs"])
    assert server.get("/constraints.txt").text == ""
    assert server.get("/").text.count('aria-label="stale"') == 3


def test_the_page_is_no_kinder_than_the_index(team):
    first, rebuilt = team.publish("1.0"), team.publish("1.0", "1-py3-none-any")
    team.record(first, verdicts={"model.onnx": "crash"}, message=f"in {team.folder / 'model.onnx'}")
    team.record(rebuilt, checked="2025-02-01T00:00:00Z")
    team.record(team.publish("2.0"), wheels=("sha256:" + "0" * 64,))
    server = team.serve()
    page = server.get("/").text
    assert ("pip install &#34;" in page, 'aria-label="crash"' in page) == (False, True)
    assert 'aria-label="stale"' in page
    assert server.yanked()[first].endswith("crash: in model.onnx")
    assert team.folder.parent.name not in page + server.get("/api/results").text


def test_new_results_do_not_have_the_models_read_again(team, monkeypatch):
    monkeypatch.setattr("registry.server.watching._COARSEST_CLOCK", -60)
    team.record(team.publish("1.0"))
    server = team.serve()
    assert "toy-runtime 1.0" in server.get("/").text
    monkeypatch.setattr("registry.server.contents.content_of", None)
    team.record(team.publish("1.1"))
    assert "toy-runtime 1.1" in server.get("/").text


def test_an_index_that_hangs_does_not_hold_up_the_page(team, monkeypatch):
    monkeypatch.setattr("registry.server.front_page._PATIENCE_SECONDS", 0.01)
    team.record(team.publish("1.0"))
    released, answer = threading.Event(), team.index.answer
    team.index.answer = lambda *request: released.wait() and answer(*request)
    server = team.serve()
    try:
        page = server.get("/").text
    finally:
        released.set()
    assert ("The index gave no answer" in page, "toy-runtime 1.0" in page) == (True, True)
    assert server.versions() == ["1.0"]


def test_text_stays_text(team):
    model = team.toy.model("<x-evil>\"'.onnx", ["Abs"])
    team.manifest(f"[[models]]\npath = {json.dumps(model)}\n")
    name = team.publish("1.0")
    team.record(name, verdicts={model: "run-error"}, message=HOSTILE)
    team.record(team.publish("2.0", yanked=HOSTILE), platform=HOSTILE)
    package = package_json("com.acme.kit", description=HOSTILE, displayName=HOSTILE)
    tarball(team.packages / "kit.tgz", {"package/package.json": package})
    tarball(team.packages / "<x-evil>\n.tgz", {"package/package.json": package_json("<x-evil>")})
    server = team.serve()

    reason = server.yanked()[name]
    assert reason.startswith(f"{model} fails on linux-x86_64, Python 3.11.7; run-error: <x-evil a=")
    assert "X-Evil: 1\\x1b[2J" in reason
    assert "\n" not in reason
    for path in ("/", "/simple/toy-runtime/", "/verified/simple/toy-runtime/"):
        assert "x-evil" not in Tags(server.get(path).text).names
    assert "<x-evil>\n.tgz" in Tags(server.get("/").text).text
    assert server.get("/upm/com.acme.kit").json()["description"] == HOSTILE
    assert server.get("/api/results").json()["results"][0]["message"] == HOSTILE
    word = "x%0D%0AX-Evil:%201%3Cx-evil%3E"
    for path in (f"/simple/{word}", f"/simple/{word}/", f"/upm/{word}/", f"/upm?{word}", "/"):
        response = server.get(path)
        assert "x-evil" not in response.headers
        assert response.headers["x-content-type-options"] == "nosniff"
    (team.folder / model).unlink()
    assert "x-evil" not in Tags(server.get("/").text).names
    response = server.get("/api/results")
    assert response.headers["content-type"] == "text/plain; charset=utf-8"
    assert response.text.startswith(f"The project cannot be read: {model}")


def test_without_a_token_only_loopback_names_are_answered(team):
    server = team.serve()
    expected = {
        **dict.fromkeys(["localhost:1", "LOCALHOST.", "127.0.0.1", "[::1]:80"], 200),
        **dict.fromkeys(["rebound.example", "127.0.0.1.example", "localhost.example"], 403),
        **dict.fromkeys(["", "localhost/<b>", "x@localhost", 'localhost:1"'], 400),
    }
    assert {x: server.get("/", headers={"Host": x}).status_code for x in expected} == expected
    assert server.put("/simple/numpy/").status_code == 405


def test_a_token_guards_everything_but_the_health_check(team):
    server = team.serve(token="s3cret")

    def status(header, path="/simple/numpy/"):
        return server.get(
            path, headers={"Authorization": header, "Host": "team.example"}
        ).status_code

    def basic(text):
        return f"Basic {base64.b64encode(text.encode()).decode()}"

    for header in ("Bearer s3cret", "bearer s3cret", basic("any:s3cret"), basic("s3cret:")):
        assert status(header) == 200
    for header in (
        "",
        "Bearer",
        "Bearer s3cre",
        "s3cret",
        "Basic a",
        basic("s3cret:x"),
        basic(":"),
    ):
        assert status(header) == 401
    paths = ["/", "/upm/x", "/api/results", "/constraints.txt", "/files/a/b", "/health/", "/x"]
    assert {status("", path) for path in paths} == {401}
    assert status("", "/health") == 200
    page = server.get("/", auth=("x", "s3cret")).text
    assert ("token:TOKEN@" in page, "s3cret" in page) == (True, False)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"host": "0.0.0.0"}, "needs a token"),
        ({"host": "::"}, "needs a token"),
        ({"token": ""}, "one word"),
        ({"token": "two words"}, "one word"),
        ({"packages": "missing"}, "missing: no such folder"),
        ({"directory": "missing"}, "missing: no such folder"),
        ({"directory": "../borrowed"}, "nothing to serve"),
        ({"pass_through": ["nope"]}, "no backend called"),
    ],
)
def test_it_refuses_to_start(team, options, message):
    with pytest.raises(InputError, match=message):
        open_server(port=0, **options)


def test_it_says_what_is_missing_or_taken(team, monkeypatch):
    with pytest.raises(UnavailableError, match="cannot listen"):
        open_server(port=team.serve().base_url.port)
    refused = registry("serve", "--token-file", "absent")
    assert (refused.returncode, "absent: cannot be read" in refused.stderr) == (2, True)
    monkeypatch.setattr("registry.server.running.find_spec", lambda name: None)
    with pytest.raises(UnavailableError, match="needs starlette and uvicorn"):
        open_server()
