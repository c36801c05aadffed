"""What the Simple API, pylock and uv promise, tried with the real uv on loopback."""

import json
import ssl
import tomllib

import pytest
import trustme
from packaging.pylock import Pylock

import registry
from registry.packages import uv
from registry.packages.python.indexes import Index, run_uv
from registry.packages.python.simple import authorization
from registry.project.lock import read_lock
from tests.helpers.index import serving


class Warned(registry.Observer):
    def __init__(self):
        self.messages = []

    def warn(self, message):
        self.messages.append(message)


def test_pylock_records_the_index_and_not_its_mirror(toy):
    toy.release("1.0", tag="py3-none-win_amd64")
    filename = toy.release("1.0")
    toy.manifest('[indexes]\ndefault = "http://me:hunter2@127.0.0.1:9/simple/"\n[backends.toy]\n')
    how = {"mirrors": {"*": toy.index.url}, "observer": (heard := Warned())}
    registry.resolve(**how)
    text = registry.export("toy==1.0", "pylock", **how)

    numpy, own = Pylock.from_dict(tomllib.loads(text)).packages
    assert {numpy.index, own.index} == {"http://127.0.0.1:9/simple"}
    first, _ = own.wheels
    assert (first.name, first.size) == (filename, toy.index.files[filename].size)
    assert first.upload_time.isoformat() == "2020-01-01T12:00:00+00:00"
    (warning,) = heard.messages
    assert "addresses are the mirror's" in warning


def test_a_release_that_needs_a_patch_of_python_is_solved(toy, monkeypatch):
    toy.release("1.0", requires=["numpy\nRequires-Python: >=3.10.2"])
    plain = toy.index._json

    def page(project, listed):
        document = json.loads(plain(project, listed))
        for file in document["files"] if project == "toy-runtime" else ():
            file["requires-python"] = ">=3.10.2"
        return json.dumps(document)

    monkeypatch.setattr(toy.index, "_json", page)
    toy.manifest()
    registry.resolve()
    (release,) = read_lock(toy.lock).releases
    assert release.requires_python == ">=3.10"
    assert [package.marker for package in release.packages] == ["", ""]


@pytest.mark.parametrize(
    ("url", "is_own"),
    [
        ("https://index.test:443/files/a.whl", True),
        ("https://INDEX.test/files/a.whl", True),
        ("https://index.test:8443/files/a.whl", False),
        ("http://index.test:443/files/a.whl", False),
        ("https://index.test@other.test/files/a.whl", False),
        ("https://index.test:none/files/a.whl", False),
    ],
)
def test_credentials_go_to_the_origin_however_it_is_spelled(url, is_own):
    index = Index("own", "https://index.test/simple", ("me", "hunter2"))
    assert bool(authorization(index, url)) == is_own


def compiled(index):
    return run_uv([index], *uv.COMPILE, "--no-cache", stdin="a", offline=False)


@pytest.mark.parametrize("credentials", [("me", "p@ss: %41"), ("token", ""), ("", "token")])
def test_uv_sends_the_credentials_that_we_do(credentials):
    with serving(credentials=credentials) as index:
        index.add("a", "1.0")
        assert "a==1.0" in compiled(Index("own", index.url, credentials))


def test_uv_trusts_the_authorities_that_we_do(tmp_path, monkeypatch):
    for name in ("SSL_CERT_FILE", "SSL_CERT_DIR", "CURL_CA_BUNDLE", "UV_SYSTEM_CERTS"):
        monkeypatch.delenv(name, raising=False)
    system, users = trustme.CA(), trustme.CA()
    (tmp_path / "system").mkdir()
    system.cert_pem.write_to_path(tmp_path / "system" / "0123abcd.0")
    users.cert_pem.write_to_path(tmp_path / "own.pem")
    paths = ssl.get_default_verify_paths()._replace(capath=str(tmp_path / "system"))
    monkeypatch.setattr(ssl, "get_default_verify_paths", lambda: paths)
    monkeypatch.setenv("UV_HTTP_RETRIES", "0")

    def solve(authority):
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        authority.issue_cert("127.0.0.1").configure_cert(context)
        with serving(context) as index:
            index.add("a", "1.0")
            return compiled(Index("own", index.url))

    monkeypatch.setenv("REQUESTS_CA_BUNDLE", str(tmp_path / "own.pem"))
    assert "a==1.0" in solve(users)
    assert "a==1.0" in solve(system)
    with pytest.raises(uv.UvError, match="certificate"):
        solve(trustme.CA())
