"""Whatever index uv can reach, we can. Each test locks a release, which takes our client and uv."""

import gzip
import io
import os
import select
import socket
import socketserver
import ssl
import sys
import threading
import time
from contextlib import contextmanager

import pytest
import trustme

import registry
from registry.packages import http, uv
from registry.packages.network import configured_network
from tests.helpers.index import serving

MAINTENANCE = 200, {"Content-Type": "text/html"}, b'<h1>Back soon</h1><a href="/status">Status</a>'
LOGIN = "me", "hunter2"


@pytest.fixture(autouse=True)
def bare_machine(toy, tmp_path, monkeypatch):
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("UV_CREDENTIALS_DIR", str(tmp_path / "credentials"))
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
    toy.release("1.0")
    toy.manifest()


def locks(toy, **options):
    registry.resolve(toy.folder, **options)
    return 'version = "1.0"' in toy.lock.read_text()


def test_the_keyring_gives_the_password_for_a_user_in_the_address(toy, tmp_path, monkeypatch):
    toy.index.credentials = LOGIN
    monkeypatch.setenv("UV_DEFAULT_INDEX", toy.index.url.replace("//", "//me@"))
    host = toy.index.url.split("/")[2]
    script = f"import sys\nsys.argv[2].endswith({host!r}) or sys.exit(1)\nprint('hunter2')"
    (tmp_path / "keyring").write_text(f"#!{sys.executable}\n{script}\n")
    (tmp_path / "keyring").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    with pytest.raises(registry.UnavailableError, match="401"):
        locks(toy)
    monkeypatch.setenv("UV_KEYRING_PROVIDER", "subprocess")
    assert locks(toy)
    monkeypatch.delenv("UV_KEYRING_PROVIDER")
    (toy.folder / "uv.toml").write_text('keyring-provider = "subprocess"')
    assert locks(toy, upgrade=True)


def test_what_uv_auth_login_saved_is_used(toy):
    toy.index.credentials = LOGIN
    uv.as_configured("auth", "login", toy.index.url, "--username=me", "--password=hunter2")
    assert locks(toy)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
def test_netrc_is_read_as_it_was_saved(toy, tmp_path, encoding):
    toy.index.credentials = LOGIN
    (tmp_path / "netrc").write_text("machine 127.0.0.1 login me password hunter2\r\n", encoding)
    assert locks(toy)


def test_a_redirects_target_gets_its_own_credentials(toy, tmp_path, monkeypatch):
    toy.index.credentials = LOGIN
    (tmp_path / "netrc").write_text("machine localhost login me password hunter2\n")
    target = toy.index.url.removesuffix("/simple").replace("127.0.0.1", "localhost")
    with serving() as front:
        front.answer = lambda path, headers: (302, {"Location": target + path}, b"")
        monkeypatch.setenv("UV_DEFAULT_INDEX", front.url)
        assert locks(toy)


@contextmanager
def over_tls(toy, tmp_path, monkeypatch, *, wants_client=False):
    authority, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    authority.issue_cert("me").private_key_and_cert_chain_pem.write_to_path(tmp_path / "me.pem")
    if wants_client:
        authority.configure_trust(context)
        context.verify_mode = ssl.CERT_REQUIRED
    monkeypatch.setattr(http, "_FIRST_WAIT", 0)
    with serving(context, files=toy.index.files) as index:
        monkeypatch.setenv("UV_DEFAULT_INDEX", index.url)
        yield index


@pytest.mark.parametrize("setting", ["UV_INSECURE_HOST", "PIP_TRUSTED_HOST", "uv.toml"])
def test_only_a_host_that_is_named_goes_unverified(toy, tmp_path, monkeypatch, setting):
    def trust(host):
        if setting == "uv.toml":
            (toy.folder / setting).write_text(f'allow-insecure-host = ["{host}"]')
        else:
            monkeypatch.setenv(setting, host)

    with over_tls(toy, tmp_path, monkeypatch) as index:
        trust("127.0.0.1:1")
        with pytest.raises(registry.UnavailableError, match="CERTIFICATE_VERIFY_FAILED"):
            locks(toy)
        trust(index.url.split("/")[2])
        assert locks(toy)


@pytest.mark.parametrize("variable", ["SSL_CLIENT_CERT", "PIP_CLIENT_CERT"])
def test_a_client_certificate_is_shown(toy, tmp_path, monkeypatch, variable):
    with over_tls(toy, tmp_path, monkeypatch, wants_client=True):
        monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.pem"))
        with pytest.raises(registry.UnavailableError):
            locks(toy)
        monkeypatch.setenv(variable, str(tmp_path / "me.pem"))
        assert locks(toy)


@pytest.mark.parametrize("setting", ["PIP_PROXY", "uv.toml"])
def test_a_proxy_in_an_installers_settings_is_used(toy, monkeypatch, setting):
    with serving() as proxy, serving() as unused:
        origin = unused.url.removesuffix("/simple")
        proxy.answer = lambda path, headers: toy.index.answer(path.removeprefix(origin), headers)
        monkeypatch.setenv("UV_DEFAULT_INDEX", unused.url)
        if setting == "uv.toml":
            (toy.folder / setting).write_text(f'http-proxy = "{proxy.url.removesuffix("/simple")}"')
        else:
            monkeypatch.setenv(setting, proxy.url.removesuffix("/simple"))
        assert (locks(toy), unused.requests) == (True, [])


@pytest.mark.parametrize("entries", ["127.0.0.0/8", "fd00::/8,[::1], 127.0.0.1", "*"])
def test_no_proxy_takes_networks(toy, monkeypatch, entries):
    with serving() as proxy:
        monkeypatch.setenv("HTTP_PROXY", proxy.url.removesuffix("/simple"))
        monkeypatch.setenv("NO_PROXY", entries)
        assert (locks(toy), proxy.requests) == (True, [])


@pytest.mark.parametrize(
    ("host", "is_direct"),
    [
        ("[fd12::1]", True),
        ("[::1]:8080", True),
        ("[fe00::1]", False),
        ("a.corp.test", True),
        ("corp.test", True),
        ("notcorp.test", False),
        ("b.test:81", True),
        ("b.test", False),
    ],
)
def test_which_hosts_no_proxy_names(monkeypatch, host, is_direct):
    monkeypatch.setenv("ALL_PROXY", "proxy.test:3128")
    monkeypatch.setenv("NO_PROXY", "fd00::/8,[::1],.corp.test,b.test:81,bad:entry")
    proxy = configured_network().proxy_for(f"https://{host}/simple")
    assert proxy == (None if is_direct else "http://proxy.test:3128")


@pytest.mark.parametrize("password", ["hunter2#3", "hunter2/3"])
def test_a_malformed_proxy_address_is_not_quoted(toy, monkeypatch, password):
    monkeypatch.setenv("HTTP_PROXY", f"http://me:{password}@127.0.0.1:3128")
    with pytest.raises(registry.InputError, match="proxy") as raised:
        locks(toy)
    assert "hunter2" not in str(raised.value)


def test_a_socks_proxy_is_used(toy, monkeypatch):
    port = int(toy.index.url.split("/")[2].split(":")[1])

    class Socks(socketserver.BaseRequestHandler):
        def handle(self):
            self.request.recv(512)
            self.request.sendall(b"\5\0")
            self.request.recv(512)
            self.request.sendall(b"\5\0\0\1" + bytes(6))
            with socket.create_connection(("127.0.0.1", port)) as far:
                other = {far: self.request, self.request: far}
                while True:
                    ready = select.select(list(other), [], [])[0][0]
                    data = ready.recv(65536)
                    if not data:
                        return
                    other[ready].sendall(data)

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Socks) as proxy, serving() as unused:
        threading.Thread(target=proxy.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setenv("ALL_PROXY", f"socks5://127.0.0.1:{proxy.server_address[1]}")
        monkeypatch.setenv("UV_DEFAULT_INDEX", unused.url)
        try:
            assert (locks(toy), unused.requests) == (True, [])
        finally:
            proxy.shutdown()


@pytest.mark.parametrize("project", ["toy-runtime", "numpy"])
def test_an_outage_of_two_seconds_is_ridden_out(toy, monkeypatch, project):
    """We ask for the first project, and only uv asks for the second."""
    monkeypatch.delenv("UV_HTTP_RETRIES")
    answer, began = toy.index.answer, []

    def failing(path, headers):
        if project in path:
            began.append(time.monotonic())
        is_down = began and time.monotonic() < began[0] + 2
        return (503, {}, b"") if is_down else answer(path, headers)

    toy.index.answer = failing
    assert locks(toy)


@pytest.mark.parametrize(
    "reply", [MAINTENANCE, (200, {"Content-Type": "application/json"}, b"{}"), (404, {}, b"")]
)
def test_a_bad_reply_does_not_replace_the_good_copy(toy, reply):
    assert locks(toy)
    toy.index.interruptions.append(reply)
    with pytest.raises(registry.UnavailableError):
        locks(toy, upgrade=True)
    toy.lock.unlink()
    assert locks(toy, offline=True)


@pytest.mark.parametrize("status", [403, 400])
def test_a_bound_index_may_refuse_the_projects_that_it_lacks(toy, status):
    with serving(absent=status) as bucket:
        toy.release("1.0", index=bucket)
        toy.manifest(f'indexes.s3 = "{bucket.url}"\nbackends.toy.index = "s3"')
        if status != 403:
            with pytest.raises(registry.UnavailableError):
                locks(toy)
            table = f'[[index]]\nurl = "{bucket.url}/"\nignore-error-codes = [400]'
            (toy.folder / "uv.toml").write_text(table)
        assert locks(toy)


@pytest.mark.parametrize("variable", ["PIP_INDEX_URL", "UV_DEFAULT_INDEX"])
def test_the_default_index_may_be_a_folder(toy, tmp_path, monkeypatch, variable):
    for filename, upload in toy.index.files.items():
        folder = tmp_path / "an index" / filename.split("-")[0].replace("_", "-")
        folder.mkdir(parents=True)
        (folder / filename).write_bytes(upload.content)
        (folder / "index.html").write_text(f'<a href="{filename}">{filename}</a>')
    monkeypatch.delenv("UV_DEFAULT_INDEX")
    monkeypatch.setenv(variable, str(tmp_path / "an index"))
    assert (locks(toy), toy.index.requests) == (True, [])
    assert toy.run("check-backend", "toy", "--suite=signs").returncode == 0


def test_an_archive_that_is_labelled_as_encoded_arrives_as_it_was_sent(toy):
    archive, received = gzip.compress(b"a tar file"), io.BytesIO()
    toy.index.interruptions.append((200, {"Content-Encoding": "gzip"}, archive))
    with http.Client() as client:
        client.download(f"{toy.index.url}/a-1.tar.gz", received, limit=999)
    assert received.getvalue() == archive
