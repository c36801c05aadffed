"""A Simple API index on loopback, and small wheels to put on it."""

import base64
import hashlib
import html
import io
import json
import os
import threading
import zipfile
from contextlib import contextmanager
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import quote, unquote

from packaging.utils import canonicalize_name, parse_wheel_filename

JSON = "application/vnd.pypi.simple.v1+json"


def wheel(name, version, files=None, requires=(), tag="py3-none-any"):
    """The file name and bytes of a wheel. The same arguments give the same bytes."""
    stem = f"{name.replace('-', '_')}-{version}"
    metadata = [f"Name: {name}", f"Version: {version}", *(f"Requires-Dist: {x}" for x in requires)]
    members = {
        **(files or {f"{name.replace('-', '_')}.py": f"VERSION = {version!r}\n"}),
        f"{stem}.dist-info/METADATA": "\n".join(["Metadata-Version: 2.1", *metadata, ""]),
        f"{stem}.dist-info/WHEEL": f"Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: {tag}\n",
    }
    record = f"{stem}.dist-info/RECORD"
    members[record] = "".join(_record_line(*member) for member in members.items()) + f"{record},,\n"
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        for path, text in members.items():
            archive.writestr(zipfile.ZipInfo(path), text)
    return f"{stem}-{tag}.whl", content.getvalue()


def _record_line(path, content):
    data = content.encode() if isinstance(content, str) else content
    digest = base64.urlsafe_b64encode(hashlib.sha256(data).digest()).decode().rstrip("=")
    return f"{path},sha256={digest},{len(data)}\n"


@dataclass
class Upload:
    content: bytes
    sha256: str
    uploaded: str
    yanked: str | None
    size: int


@dataclass
class Index:
    url: str = ""
    html_only: bool = False
    """Like a plain mirror: no JSON, so no upload times or sizes."""
    hashes: bool = True
    credentials: tuple[str, str] | None = None
    files: dict[str, Upload] = field(default_factory=dict)
    requests: list[tuple[str, dict]] = field(default_factory=list)
    """The path and headers of each."""
    interruptions: list[tuple[int, dict, bytes]] = field(default_factory=list)
    """The status, headers and body to give the next requests, one each."""
    absent: int = 404
    """The status for what it does not have."""

    def add(self, name, version, *, uploaded="2020-01-01", yanked=None, size=None, **options):
        filename, content = wheel(name, version, **options)
        digest = hashlib.sha256(content).hexdigest()
        time = f"{uploaded}T12:00:00Z"
        self.files[filename] = Upload(content, digest, time, yanked, size or len(content))
        return filename

    def paths(self):
        return [path for path, _ in self.requests]

    def answer(self, path, headers):
        self.requests.append((path, dict(headers)))
        if self.interruptions:
            return self.interruptions.pop(0)
        if self.credentials:
            token = base64.b64encode(":".join(self.credentials).encode()).decode()
            if headers.get("Authorization") != f"Basic {token}":
                return 401, {"WWW-Authenticate": 'Basic realm="index"'}, b""
        folder, _, name = unquote(path).strip("/").partition("/")
        if folder == "files" and name in self.files:
            return 200, {"Content-Type": "application/octet-stream"}, self.files[name].content
        project = canonicalize_name(name)
        listed = {k: x for k, x in self.files.items() if parse_wheel_filename(k)[0] == project}
        if folder != "simple" or not listed:
            return self.absent, {}, b""
        if self.html_only or JSON not in headers.get("Accept", ""):
            return 200, {"Content-Type": "text/html"}, self._html(listed).encode()
        return 200, {"Content-Type": JSON}, self._json(project, listed).encode()

    def _html(self, listed):
        links = []
        for name, each in listed.items():
            fragment = f"#sha256={each.sha256}" if self.hashes else ""
            yanked = "" if each.yanked is None else f' data-yanked="{html.escape(each.yanked)}"'
            links.append(f'<a href="../../files/{quote(name)}{fragment}"{yanked}>{name}</a>')
        return f"<!DOCTYPE html><html><body>{'<br>'.join(links)}</body></html>"

    def _json(self, project, listed):
        files = [
            {
                "filename": name,
                "url": f"/files/{quote(name)}",
                "hashes": {"sha256": each.sha256} if self.hashes else {},
                "upload-time": each.uploaded,
                "size": each.size,
                "yanked": False if each.yanked is None else each.yanked or True,
            }
            for name, each in listed.items()
        ]
        return json.dumps({"meta": {"api-version": "1.1"}, "name": project, "files": files})


@contextmanager
def serving(tls=None, **options):
    """Yields an ``Index`` whose ``url`` ends in /simple."""
    index = Index(**options)

    class Handler(BaseHTTPRequestHandler):
        def do_HEAD(self):
            status, headers, body = index.answer(self.path, self.headers)
            self.send_response(status)
            for name, value in {"Content-Length": len(body), **headers}.items():
                self.send_header(name, str(value))
            self.end_headers()
            return body

        def do_GET(self):
            self.wfile.write(self.do_HEAD())

        def log_message(self, *_):
            pass

    class Server(ThreadingHTTPServer):
        request_queue_size = 128

        def handle_error(self, *_):
            """Clients under test hang up, on purpose."""

    with Server(("127.0.0.1", 0), Handler) as server:
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        index.url = f"{'https' if tls else 'http'}://127.0.0.1:{server.server_port}/simple"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield index
        finally:
            server.shutdown()


def forget_installer_settings(monkeypatch):
    for name in [x for x in os.environ if x.startswith(("UV_", "PIP_"))]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("UV_NO_SYSTEM_CONFIG", "1")
    monkeypatch.setenv("XDG_CONFIG_HOME", os.devnull)


def forget_extra_indexes(monkeypatch, folder):
    """Keep the machine's default index, and have its other places outranked by an empty folder."""
    for name in ("UV_INDEX", "UV_EXTRA_INDEX_URL", "UV_FIND_LINKS"):
        monkeypatch.delenv(name, raising=False)
    for name in ("PIP_EXTRA_INDEX_URL", "PIP_FIND_LINKS"):
        monkeypatch.setenv(name, (folder / "no-wheels").as_uri())
