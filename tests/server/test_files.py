"""The way from the index to the client: hashes, ranges, outages and credentials."""

import gzip
import hashlib
import json
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import httpx
import pytest
from hypothesis import given
from hypothesis import strategies as st

from registry.packages import http
from registry.server.simple import JSON
from tests.helpers.index import serving

BIG = {"data.txt": "0123456789" * 200_000}


@pytest.fixture(autouse=True)
def no_retries(monkeypatch):
    monkeypatch.setattr(http, "ATTEMPTS", 1)


def cached(home):
    return sorted(path.name for path in home.glob("cache/files/*"))


def test_one_download_serves_every_request_and_range(team, home):
    name = team.index.add("data", "1.0", files=BIG)
    server, file, address = team.serve(), team.index.files[name], f"/files/data/{name}"

    with ThreadPoolExecutor(12) as pool:
        bodies = set(pool.map(lambda _: server.get(address).content, range(12)))
    assert bodies == {file.content}

    @given(st.integers(0, len(file.content) - 1), st.integers(0, 2**20))
    def any_range(start, more):
        response = server.get(address, headers={"Range": f"bytes={start}-{start + more}"})
        assert (response.status_code, response.content) == (206, file.content[start:][: more + 1])

    any_range()
    assert server.get(address, headers={"Range": "bytes=-5"}).content == file.content[-5:]
    assert server.get(address, headers={"Range": "bytes=99999999-"}).status_code == 416
    head = server.head(address).headers
    assert (head["content-length"], head["accept-ranges"]) == (str(len(file.content)), "bytes")
    assert server.get(address, headers={"If-None-Match": head["etag"]}).status_code == 304
    assert team.index.paths() == ["/simple/data/", f"/files/{name}"]
    assert cached(home) == [file.sha256]


def test_a_wrong_hash_is_neither_served_nor_kept(team, home):
    name = team.index.add("data", "1.0")
    server, file, address = team.serve(), team.index.files[name], f"/files/data/{name}"
    team.index.files[name] = replace(file, content=b"swapped")

    for headers in ({}, {"Range": "bytes=0-3"}):
        response = server.get(address, headers=headers)
        assert (response.status_code, b"swap" in response.content) == (502, False)
    assert cached(home) == []
    assert "does not have the listed SHA-256 hash" in team.warnings[-1]

    team.index.files[name] = file
    assert server.get(address).content == file.content
    kept = home / "cache/files" / file.sha256
    for damage in (lambda: kept.write_bytes(b"rotten"), kept.unlink):
        damage()
        assert server.get(address).content == file.content


@pytest.mark.parametrize("is_intact", [True, False])
def test_a_slow_download_is_passed_on_but_never_finished_wrong(team, home, monkeypatch, is_intact):
    name = team.index.add("data", "1.0", files=BIG)
    content, go_on, chunks = team.index.files[name].content, threading.Event(), http._limited
    server = team.serve()
    server.files("data")

    def stalling(*arguments):
        yield from chunks(*arguments)
        assert go_on.wait(30)
        yield b"" if is_intact else b"tail"

    monkeypatch.setattr(http, "_limited", stalling)
    monkeypatch.setattr("registry.server.files.PATIENCE_SECONDS", 0)
    received = bytearray()

    def read():
        with server.stream("GET", f"/files/data/{name}") as response:
            for chunk in response.iter_bytes():
                received.extend(chunk)
                go_on.set()

    if is_intact:
        read()
        assert received == content
    else:
        with pytest.raises(httpx.RemoteProtocolError):
            read()
        assert 0 < len(received) < len(content + b"tail")
        assert cached(home) == []


def test_what_is_cached_outlives_the_index_and_a_restart(team, monkeypatch):
    monkeypatch.setattr("registry.server.upstream.FRESH_SECONDS", 0)
    team.record(name := team.publish("1.0"))
    team.record(unfetched := team.publish("1.1"))
    address, first = f"/verified/files/toy-runtime/{name}", team.serve()
    assert first.get(address).status_code == 200
    team.index.interruptions += [(503, {}, b"")] * 100

    for server in (first, team.serve(), team.serve(offline=True)):
        assert server.versions() == ["1.0", "1.1"]
        assert server.get(address).content == team.index.files[name].content
        assert server.get(address.replace(name, unfetched)).status_code == 502
        assert server.get("/verified/simple/numpy/").status_code == 502


def test_a_silent_index_is_not_waited_for_if_there_is_a_copy(team, monkeypatch):
    monkeypatch.setattr("registry.server.upstream.FRESH_SECONDS", 0)
    server, awake, answer = team.serve(), threading.Event(), team.index.answer
    assert server.versions("numpy") == ["2.0"]
    monkeypatch.setattr("registry.server.upstream.PATIENCE_SECONDS", 0)
    monkeypatch.setattr(team.index, "answer", lambda *x: awake.wait(30) and answer(*x))
    team.index.add("numpy", "2.1")

    assert server.versions("numpy") == ["2.0"]
    monkeypatch.setattr("registry.server.upstream.PATIENCE_SECONDS", 30)
    awake.set()
    assert server.versions("numpy") == ["2.0", "2.1"]


def test_the_indexs_credentials_stay_between_it_and_the_server(team):
    with serving(credentials=("team", "s3cret")) as private:
        name = private.add("toy-runtime", "1.0")
        address = private.url.replace("://", "://team:s3cret@")
        text = f'[indexes]\nown = "{address}"\n[backends.toy]\nindex = "own"\n'
        team.toy.manifest(text)
        server = team.serve(token="client")
        server.auth = ("x", "client")
        paths = ["/simple/toy-runtime/", f"/files/toy-runtime/{name}", "/", "/api/releases"]
        responses = [server.get(path) for path in (*paths, "/simple/numpy/")]
        team.toy.manifest(text.replace("s3cret", "s3cret2"))
        responses.append(server.get(f"/files/toy-runtime/{private.add('toy-runtime', '2.0')}"))
        team.toy.manifest(text.replace("http:", "ftp:"))
        responses.append(server.get("/"))

    assert [response.status_code for response in responses] == [200] * 5 + [404, 503]
    told = [f"{response.headers.raw} {response.content}" for response in responses]
    assert [text for text in (*told, *team.warnings) if "s3cret" in text] == []
    assert [text for text in told[:-1] if private.url.split("/")[2] in text] == []
    assert [x for _, x in team.index.requests if "Authorization" in x] == []


def test_neither_a_client_nor_a_page_chooses_what_is_read(team, tmp_path):
    secret = tmp_path / "secret-1.0.tar.gz"
    secret.write_text("private")
    sha256 = hashlib.sha256(b"private").hexdigest()
    files = [
        {"filename": secret.name, "url": secret.as_uri(), "hashes": {"sha256": sha256}},
        {"filename": "secret-2.0.tar.gz", "url": "/files/x", "hashes": {"sha256": str(secret)}},
    ]
    team.index.interruptions.append(
        (200, {"Content-Type": JSON}, json.dumps({"files": files}).encode())
    )
    server = team.serve()
    assert server.get("/simple/secret/").status_code == 404

    with serving() as decoy:
        for target in (decoy.url, str(secret), secret.as_uri(), f"../../{secret.name}", "..", "\0"):
            word = "".join(f"%{byte:02X}" for byte in target.encode())
            for path in ("simple/{}/", "files/secret/{}", "files/{}/x", "upm/{}", "upm/x/-/{}"):
                assert server.get("/" + path.format(word)).status_code == 404
        assert server.get("/simple/numpy/", headers={"Host": decoy.url.split("/")[2]}).is_success
        assert decoy.requests == []
    assert team.index.paths() == ["/simple/secret/", "/simple/numpy/"]


def test_a_server_that_is_its_own_only_index_says_so(team, monkeypatch):
    server = team.serve()
    monkeypatch.setenv("UV_DEFAULT_INDEX", f"{server.url}/verified/simple")
    assert server.get("/simple/numpy/").status_code == 502
    assert "every configured index is this server itself" in team.warnings[-1]


def test_an_archive_that_is_labelled_as_encoded_is_served_as_it_was_sent(team):
    archive = gzip.compress(b"a tar file")
    link = f"/files/data-1.0.tar.gz#sha256={hashlib.sha256(archive).hexdigest()}"
    page = f'<a href="{link}">data-1.0.tar.gz</a>'.encode()
    server = team.serve()
    team.index.interruptions += [
        (200, {"Content-Type": "text/html"}, page),
        (200, {"Content-Encoding": "gzip"}, archive),
    ]
    assert server.get("/verified/files/data/data-1.0.tar.gz").content == archive
