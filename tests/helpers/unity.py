"""Unity projects, tarballs, git repositories and a registry, all made for the test."""

import io
import json
import os
import subprocess
import tarfile
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from registry.packages.resolving import resolve
from registry.support.observer import Observer

ML_AGENTS = "com.unity.ml-agents"
# What each version of ML-Agents asks for, and an Editor that it runs in.
_RELEASES = {
    "1.0.8": ("com.unity.barracuda", "1.0.4", "2020.3.30f1"),
    "2.0.1": ("com.unity.barracuda", "2.0.0", "2021.3.16f1"),
    "3.0.0-exp.1": ("com.unity.sentis", "1.2.0-exp.2", "2022.3.10f1"),
    "3.0.0": ("com.unity.sentis", "2.1.0", "6000.0.23f1"),
    "4.0.0": ("com.unity.ai.inference", "2.2.1", "6000.0.57f1"),
    "4.0.3": ("com.unity.ai.inference", "2.6.1", "6000.3.1f1"),
    "4.1.0": ("com.unity.ai.inference", "2.6.1", "6000.3.1f1"),
}


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    text = content if isinstance(content, str) else json.dumps(content, indent=2) + "\n"
    path.write_bytes(text.encode())
    return path


def package_json(name, version="1.0.0", needs=None, **fields):
    return {"name": name, "version": version, "dependencies": needs or {}, **fields}


def entry(version, depth=0, source="registry", needs=None, **fields):
    """One entry of a lock."""
    url = {"url": "https://packages.unity.com"} if source == "registry" else {}
    head = {"version": version, "depth": depth, "source": source, "dependencies": needs or {}}
    return head | url | fields


def tarball(path, members):
    """``members`` maps a name to JSON, bytes or a TarInfo that has no content."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with tarfile.open(path, "w:gz") as archive:
        for name, content in members.items():
            if isinstance(content, tarfile.TarInfo):
                content.name = name
                archive.addfile(content)
                continue
            data = content if isinstance(content, bytes) else json.dumps(content).encode()
            info = tarfile.TarInfo(name)
            info.size = len(data)
            archive.addfile(info, io.BytesIO(data))
    return path


class Project(Observer):
    def __init__(self, root, mirror=None):
        self.root, self.mirror = root, mirror
        self.packages = root / "Packages"
        self.manifest = self.packages / "manifest.json"
        self.lock = self.packages / "packages-lock.json"
        self.warnings = []
        self.editor("2022.3.10f1")

    def warn(self, message):
        self.warnings.append(message)

    def editor(self, version):
        write(self.root / "ProjectSettings/ProjectVersion.txt", f"m_EditorVersion: {version}\n")

    def ask(self, dependencies, **fields):
        write(self.manifest, {"dependencies": dependencies, **fields})
        return self

    def locked(self, entries):
        write(self.lock, {"dependencies": entries})
        return self

    def with_agents(self, version):
        """Ask for that ML-Agents, and lock it with its inference package."""
        engine, asked, editor = _RELEASES[version]
        self.editor(editor)
        agents = entry(version, needs={engine: asked})
        return self.ask({ML_AGENTS: version}).locked({ML_AGENTS: agents, engine: entry(asked, 1)})

    def embed(self, name, needs=None, folder=None, **fields):
        path = self.packages / (folder or name) / "package.json"
        return write(path, package_json(name, needs=needs, **fields))

    def resolve(self, **options):
        self.warnings.clear()
        options.setdefault("mirrors", {"*": self.mirror})
        (resolution,) = resolve(self.root, observer=self, **options)
        return resolution.changes

    @property
    def entries(self):
        return json.loads(self.lock.read_bytes())["dependencies"]

    def summary(self, **options):
        """Resolve, see that the result passes a check, and give each version and depth."""
        self.resolve(**options)
        warnings = list(self.warnings)
        assert self.resolve(check=True, offline=True) == ()
        self.warnings = warnings
        return {name: (each["version"], each["depth"]) for name, each in self.entries.items()}


class Registry(ThreadingHTTPServer):
    """Serves packuments at any path. ``answer`` may return (status, type, body) in their place."""

    request_queue_size = 64

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.packages, self.requests = {}, []
        self.closing = threading.Event()
        self.answer = lambda name: None

    def publish(self, packages):
        """``packages`` maps "name version" to its dependencies."""
        for key, needs in packages.items():
            name, version = key.split()
            self.packages.setdefault(name, {})[version] = package_json(name, version, needs)

    def handle_error(self, request, client_address):
        """A client that gave up has closed its socket."""


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        name = self.path.rpartition("/")[2]
        self.server.requests.append((self.path, self.headers.get("Authorization")))
        versions = self.server.packages.get(name)
        usual = 200 if versions else 404, "application/json", json.dumps({"versions": versions})
        status, kind, body = self.server.answer(name) or usual
        self.send_response(status)
        self.send_header("Content-Type", kind)
        self.end_headers()
        self.wfile.write(body.encode())

    def log_message(self, *_):
        pass


@contextmanager
def serving(tls=None):
    with Registry() as server:
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
            server.url = server.url.replace("http:", "https:")
        threading.Thread(target=server.serve_forever, args=(0.005,), daemon=True).start()
        try:
            yield server
        finally:
            server.closing.set()
            server.shutdown()


class Repository:
    def __init__(self, path):
        self.path, self.url = path, path.as_uri()
        path.mkdir()
        self.git("init", "--initial-branch=main")

    def git(self, *arguments):
        identity = ["-c", "user.name=Test", "-c", "user.email=test@example.com"]
        env = {**os.environ, "GIT_CONFIG_GLOBAL": os.devnull}
        command = ["git", "-C", self.path, *identity, *arguments]
        done = subprocess.run(command, env=env, check=True, capture_output=True, text=True)
        return done.stdout.strip()

    def commit(self, files):
        for name, content in files.items():
            write(self.path / name, content)
        self.git("add", ".")
        self.git("commit", "--allow-empty", "-m", "Change")
        return self.git("rev-parse", "HEAD")
