import json
import os
import subprocess

import httpx
import pytest

from tests.helpers.cli import registry
from tests.helpers.server import server_thread
from tests.helpers.unity import Project, entry, package_json, tarball, write

TOKEN = "s3cret"


def pack(folder, name, version, needs=None, file=None, **fields):
    members = {"package/package.json": package_json(name, version, needs, **fields)}
    return tarball(folder / (file or f"{name}-{version}.tgz"), members)


@pytest.fixture
def folder(tmp_path):
    folder = tmp_path / "packages"
    for version in ("1.0.0", "1.10.0", "1.2.0", "2.0.0-exp.1+b"):
        pack(folder, "com.acme.core", version, description="The heart of it")
    needs = {"com.acme.core": "1.2.0"}
    pack(folder / "nested", "com.acme.kit", "2.0.0", needs, "any name.tgz", keywords=["Robots"])
    return folder


@pytest.fixture
def server(folder):
    with server_thread(folder, packages=folder, token=TOKEN) as server:
        server.headers["Authorization"] = f"Bearer {TOKEN}"
        yield server


def test_packuments_tarballs_and_search(server, folder):
    core = server.get("/upm/com.acme.core").json()
    assert list(core["versions"]) == ["1.0.0", "1.2.0", "1.10.0", "2.0.0-exp.1+b"]
    assert core["dist-tags"] == {"latest": "1.10.0"}
    for version, release in core["versions"].items():
        packed = (folder / f"com.acme.core-{version}.tgz").read_bytes()
        assert server.get(release["dist"]["tarball"]).content == packed

    def found(**query):
        document = server.get("/upm/-/v1/search", params=query).json()
        return document["total"], [each["package"]["name"] for each in document["objects"]]

    assert found(text="com.acme", size=250) == (2, ["com.acme.core", "com.acme.kit"])
    assert found(**{"from": 1, "size": 1}) == (2, ["com.acme.kit"])
    assert found(text="acme ROBOTS") == (1, ["com.acme.kit"])
    assert found(text="nothing") == found(text="keywords:robots+cars") == (0, [])
    assert found(text="keywords:cars,robots") == (1, ["com.acme.kit"])
    assert found(text="keywords:-robots") == (1, ["com.acme.core"])
    assert server.get("/upm/-/v1/search?size=-1").status_code == 400
    assert server.get("/upm/-/all").json()["com.acme.kit"]["dist-tags"] == {"latest": "2.0.0"}


def test_one_version_can_be_asked_for_and_the_latest_describes_the_package(server):
    versions = server.get("/upm/com.acme.core").json()["versions"]
    assert server.get("/upm/com.acme.core/1.2.0").json() == versions["1.2.0"]
    assert server.get("/upm/com.acme.core/latest").json() == versions["1.10.0"]
    assert server.get("/upm/com.acme.core/9.0.0").status_code == 404
    assert server.get("/upm/com.acme.kit").json()["keywords"] == ["Robots"]


@pytest.mark.skipif("sys.platform != 'linux'", reason="it needs a second loopback address")
@pytest.mark.parametrize(("trusted", "scheme"), [([], "http"), (["127.0.0.2"], "https")])
def test_tarball_links_follow_a_trusted_proxys_scheme(folder, trusted, scheme):
    transport = httpx.HTTPTransport(local_address="127.0.0.2")
    with (
        server_thread(folder, packages=folder, trust_proxy=trusted) as server,
        httpx.Client(transport=transport, trust_env=False) as proxy,
    ):
        page = proxy.get(f"{server.url}/upm/com.acme.kit", headers={"X-Forwarded-Proto": "https"})
    assert page.json()["versions"]["2.0.0"]["dist"]["tarball"].startswith(f"{scheme}://")


def test_an_unchanged_page_is_not_sent_again(server):
    tag = server.get("/upm/com.acme.core").headers["ETag"]
    for known, status in ((tag, 304), (f'"other", W/{tag}', 304), ('"other"', 200)):
        response = server.get("/upm/com.acme.core", headers={"If-None-Match": known})
        assert response.status_code == status


def test_what_fails_the_audit_is_withdrawn_and_explained(server, folder):
    assert server.get("/upm/com.acme.kit").status_code == 200
    pack(folder / "nested", "com.acme.kit", "2.0.0", {"com.acme.core": "^1.0.0"}, "any name.tgz")
    assert server.get("/upm/com.acme.kit/-/com.acme.kit-2.0.0.tgz").status_code == 404

    pack(folder, "com.acme.core", "1.0.0", file="twin.tgz")
    tarball(folder / "out.tgz", {"package/package.json": package_json("com.acme.out"), "../x": b""})
    (folder / "half-1.0-py3-none-any.whl").write_bytes(b"PK")
    (folder / "nameless.whl").write_bytes(b"")
    document = server.get("/api/releases").json()
    assert document["unity"] == {"com.acme.core": ["1.2.0", "1.10.0", "2.0.0-exp.1+b"]}
    causes = {
        "com.acme.core-1.0.0.tgz": "files that differ",
        "twin.tgz": "files that differ",
        "half-1.0-py3-none-any.whl": "truncated",
        "nameless.whl": "its name",
        "out.tgz": "leads outside",
        "nested/any name.tgz": "^1.0.0",
    }
    assert {k: x for k, x in causes.items() if x in document["refused"].pop(k)} == causes
    assert document["refused"] == {}

    pack(folder / "nested", "com.acme.kit", "2.0.1", file="any name.tgz")
    assert list(server.get("/upm/com.acme.kit").json()["versions"]) == ["2.0.1"]


def test_resolve_reads_it_with_the_token(server, tmp_path):
    url = f"{server.url}/upm"
    scoped = [{"name": "Acme", "url": url, "scopes": ["com.acme"]}]
    project = Project(tmp_path / "game").ask({"com.acme.kit": "2.0.0"}, scopedRegistries=scoped)
    config = write(tmp_path / "upmconfig.toml", f'[npmAuth."{url}"]\ntoken = "{TOKEN}"\n')

    done = registry("resolve", project.root, env={"UPM_USER_CONFIG_FILE": str(config)})

    assert done.returncode == 0, done.stderr
    assert project.entries == {
        "com.acme.core": entry("1.2.0", 1, url=url),
        "com.acme.kit": entry("2.0.0", needs={"com.acme.core": "1.2.0"}, url=url),
    }


@pytest.mark.servers
def test_npm_installs_and_searches_with_the_token(server, tmp_path):
    url = f"{server.url}/upm/"
    npmrc = write(tmp_path / "npmrc", "")
    env = {key: value for key, value in os.environ.items() if not key.lower().startswith("npm_")}
    work = write(tmp_path / "work/package.json", {}).parent

    def npm(*arguments):
        options = ["--registry", url, "--userconfig", npmrc, "--cache", tmp_path / "cache"]
        command = ["npm", *arguments, *options, "--no-update-notifier", "--no-audit"]
        return subprocess.run(command, env=env, cwd=work, capture_output=True, text=True)

    assert "E401" in npm("view", "com.acme.kit").stderr
    write(npmrc, f"{url.removeprefix('http:')}:_authToken={TOKEN}\n")
    done = npm("install", "com.acme.kit")
    assert done.returncode == 0, done.stderr
    core = json.loads((work / "node_modules/com.acme.core/package.json").read_text())
    assert core["version"] == "1.2.0"
    assert npm("view", "com.acme.core", "version").stdout == "1.10.0\n"
    assert "com.acme.core" in npm("search", "heart").stdout
