import ssl

import pytest
import trustme

from registry.errors import UnavailableError
from registry.packages import http
from tests.helpers.index import serving


def fetch(url, **options):
    with http.Client() as client:
        return client.get(url, accept="text/html", **options)


@pytest.fixture
def index():
    with serving() as running:
        running.add("a", "1.0")
        yield running


@pytest.fixture
def waits(monkeypatch):
    monkeypatch.setattr(http.time, "sleep", (slept := []).append)
    return slept


def test_retries_wait_as_told(index, waits):
    index.interruptions += [(429, {"Retry-After": "7"}, b""), (503, {}, b"")]
    assert b"a-1.0" in fetch(f"{index.url}/a/").body
    assert waits == [7, 0.6]


@pytest.mark.parametrize(("headers", "attempts"), [({}, 5), ({"Retry-After": "3600"}, 1)])
def test_retries_are_bounded_in_number_and_in_time(index, waits, headers, attempts):
    index.interruptions += [(503, headers, b"")] * 9
    with pytest.raises(UnavailableError, match="503 Service Unavailable"):
        fetch(f"{index.url}/a/")
    assert len(index.requests) == attempts


def test_credentials_do_not_follow_a_redirect_to_another_server(index):
    with serving() as first:
        first.interruptions.append((302, {"Location": f"{index.url}/a/"}, b""))
        page = fetch(first.url.replace("//", "//me:secret@"))
    assert page.url == f"{index.url}/a/"
    assert "Authorization" in first.requests[0][1]
    assert "Authorization" not in index.requests[0][1]


def test_a_refusal_does_not_echo_the_secret(index):
    index.credentials = ("me", "right")
    with pytest.raises(UnavailableError, match="401") as caught:
        fetch(index.url.replace("//", "//me:wr@ng@") + "/a/?token=hidden")
    assert not {"ng", "hidden"} & set(str(caught.value).replace("@", " ").replace("=", " ").split())
    assert caught.value.hint == "The credentials were refused."


def test_the_users_proxy_is_used(index, monkeypatch):
    with serving() as proxy:
        proxy.interruptions.append((200, {}, b"from the proxy"))
        monkeypatch.setenv("http_proxy", proxy.url.removesuffix("/simple"))
        monkeypatch.setenv("no_proxy", "")
        assert fetch(f"{index.url}/a/").body == b"from the proxy"
    assert (proxy.paths(), index.paths()) == ([f"{index.url}/a/"], [])


@pytest.mark.parametrize("variable", ["SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "PIP_CERT"])
def test_the_users_certificate_authority_is_trusted(tmp_path, monkeypatch, waits, variable):
    for name in ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"):
        monkeypatch.delenv(name, raising=False)
    authority, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    with serving(context) as index:
        index.add("a", "1.0")
        with pytest.raises(UnavailableError, match="CERTIFICATE_VERIFY_FAILED"):
            fetch(f"{index.url}/a/")
        monkeypatch.setenv(variable, str(tmp_path / "ca.pem"))
        assert b"a-1.0" in fetch(f"{index.url}/a/").body


def test_an_endless_page_is_cut_off(index, monkeypatch):
    monkeypatch.setattr(http, "PAGE_LIMIT", 10)
    with pytest.raises(UnavailableError, match="larger than the limit"):
        fetch(f"{index.url}/a/")
