"""What the verified index installs must run, so it offers only packages that have been tried."""

import json
import zipfile
from io import BytesIO

import httpx
import pytest

import registry
from registry.server.simple import JSON
from tests.helpers.results import save
from tests.helpers.server import install, server_thread

LINUX = "manylinux_2_28_x86_64"
BOUNDED = {"bounds": ["helper<2"], "newest": {"helper": "3.0"}, "pythons": ">=3.10,<3.13"}
FREE = {"newest": {"helper": "3.0"}}


def wheel_for(minor):
    return f"cp3{minor}-cp3{minor}-{LINUX}"


def test_from_a_real_check_to_real_installers(toy, tmp_path):
    toy.helper("1.0", uploaded="2019-01-01")
    toy.helper("1.5", "2.0")
    toy.release_that_needs("1.1", "VERSION < '2'")
    toy.manifest(f'[backends.toy]\n[[models]]\npath = "{toy.model()}"')
    registry.resolve()
    assert registry.check().exit_code == 0
    with server_thread(toy.folder) as server:
        for tool in ("pip", "uv"):
            names, _ = install(tool, f"{server.url}/verified/simple/", tmp_path, "toy-runtime")
            assert names == ["helper-1.5", "toy_runtime-1.1"]
        assert server.versions("helper", "") == ["1.0", "1.5", "2.0"]
        assert server.get("/verified/files/helper/helper-2.0-py3-none-any.whl").status_code == 404
        assert "helper&lt;2" in server.get("/").text


def test_a_bound_holds_only_under_the_pythons_that_need_it(team):
    for minor in (11, 13):
        team.toy.helper("1.0", "2.0", tag=wheel_for(minor))
    team.record(team.publish("1.1", wheel_for(11)), today=BOUNDED)
    server = team.serve()
    assert server.versions("helper") == ["1.0"]

    team.record(team.publish("2.0", wheel_for(13)), python="3.13.0", today=FREE)
    newer = {name: file for name, file in server.files("helper").items() if "2.0" in name}
    assert list(newer) == [f"helper-2.0-{wheel_for(13)}.whl"]
    assert [file["requires-python"] for file in newer.values()] == [">=3.12"]


def test_a_release_that_has_not_passed_within_anothers_bound_does_not_share_the_index(team):
    team.toy.helper("1.0", "2.0")
    team.record(team.publish("1.1"), today=BOUNDED)
    team.record(newer := team.publish("2.0"), today=FREE)
    server = team.serve()
    assert (server.versions(), server.versions("helper")) == (["2.0"], ["1.0", "2.0"])
    team.record(newer, today=FREE | {"shared": ["helper<2"]})
    assert (server.versions(), server.versions("helper")) == (["1.1", "2.0"], ["1.0"])


def test_a_package_that_came_out_after_the_check_waits_for_the_next(team):
    team.toy.helper("3.0", "4.0")
    old, new = team.publish("1.1"), team.publish("2.0")
    team.toy.manifest('backends.toy.versions = ">=2"\nmodels = [{ path = "model.onnx" }]')
    registry.resolve()
    for name in (old, new):
        team.record(name, today=FREE)
    server = team.serve()
    assert (server.versions(), server.versions("helper")) == (["1.1", "2.0"], ["3.0"])
    assert any("helper is kept to 3.0" in note for note in team.notes)
    team.record(new, today={"newest": {"helper": "4.0"}})
    assert (server.versions(), server.versions("helper")) == (["2.0"], ["3.0", "4.0"])


def test_a_package_that_came_out_since_the_last_solution_is_tried_before_it_is_offered(toy):
    toy.helper("1.0", uploaded="2019-01-01")
    toy.release_that_needs("1.1", "VERSION < '2'")
    toy.manifest(f'[backends.toy]\n[[models]]\npath = "{toy.model()}"')
    registry.resolve()
    (toy.folder / "r.txt").write_text("toy-runtime==1.1")
    registry.check_model(settings=registry.Settings(constraints=["r.txt"]))
    toy.helper("2.0")
    assert registry.check().exit_code == 0
    with server_thread(toy.folder) as server:
        assert (server.versions(), server.versions("helper")) == (["1.1"], ["1.0"])


def test_a_newer_trial_of_a_stored_result_can_be_imported(team):
    team.toy.helper("3.0", "4.0")
    team.record(team.publish("1.1"), today=FREE)
    server = team.serve()
    results = server.get("/api/results").json()["results"]
    for result in results:
        result["detail"]["today"]["newest"]["helper"] = "4.0"
    registry.report([save(team.folder / "ci.json", results)], store=True)
    assert server.versions("helper") == ["3.0", "4.0"]


def test_metadata_is_served_beside_each_wheel(team):
    team.record(name := team.publish("1.1", requires=["numpy"]))
    server = team.serve()
    inside = zipfile.ZipFile(BytesIO(team.index.files[name].content))
    assert server.files()[name]["core-metadata"] is True
    assert 'data-core-metadata="true"' in server.get("/verified/simple/toy-runtime/").text
    served = server.get(f"/verified/files/toy-runtime/{name}.metadata").content
    assert served == inside.read("toy_runtime-1.1.dist-info/METADATA")


@pytest.mark.parametrize("upstream", [b"Name: data\nVersion: 1.0\n", b"<h1>Back soon</h1>"])
def test_the_indexs_own_metadata_spares_fetching_the_wheel(team, upstream):
    name = team.index.add("data", "1.0")
    hashes = {"sha256": team.index.files[name].sha256}
    entry = {"filename": name, "url": f"/files/{name}", "core-metadata": True, "hashes": hashes}
    page = 200, {"Content-Type": JSON}, json.dumps({"files": [entry]}).encode()
    server = team.serve()
    team.index.interruptions += [page, (200, {}, upstream)]
    assert b"Name: data" in server.get(f"/verified/files/data/{name}.metadata").content
    assert (f"/files/{name}" in team.index.paths()) == (b"Name" not in upstream)


def test_a_maintenance_page_leaves_the_last_good_one_in_place(team, monkeypatch):
    monkeypatch.setattr("registry.server.upstream.FRESH_SECONDS", 0)
    team.record(team.publish("1.1"))
    server = team.serve()
    assert (server.versions(), server.versions("numpy")) == (["1.1"], ["2.0"])
    team.index.answer = lambda *_: (200, {"Content-Type": "text/html"}, b"<h1>Back soon</h1>")
    for visitor in (server, team.serve(), team.serve(offline=True)):
        assert (visitor.versions(), visitor.versions("numpy")) == (["1.1"], ["2.0"])


@pytest.mark.skipif("sys.platform != 'linux'", reason="it needs a second loopback address")
@pytest.mark.parametrize(("trusted", "scheme"), [([], "http"), (["127.0.0.2/31"], "https")])
def test_a_proxy_elsewhere_is_believed_once_it_is_named(team, trusted, scheme):
    url = team.serve(trust_proxy=trusted).url
    transport = httpx.HTTPTransport(local_address="127.0.0.2")
    with httpx.Client(transport=transport, trust_env=False) as proxy:
        page = proxy.get(url, headers={"X-Forwarded-Proto": "https"}).text
    assert f"global.index-url {scheme}://127.0.0.1" in page
