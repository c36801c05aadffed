"""The registry on loopback, in a thread or as the real command, and the installers that use it."""

import os
import subprocess
import sys
import threading
from contextlib import contextmanager

import httpx
from uv import find_uv_bin

from registry.server.running import open_server
from registry.server.simple import JSON


class Visitor(httpx.Client):
    def __init__(self, url):
        super().__init__(base_url=url, trust_env=False, verify=False, timeout=60)
        self.url = url

    def files(self, name="toy-runtime", index="/verified"):
        """A page's entries, by file name."""
        response = self.get(f"{index}/simple/{name}/", headers={"Accept": JSON})
        assert response.status_code == 200, response.text
        return {file["filename"]: file for file in response.json()["files"]}

    def versions(self, name="toy-runtime", index="/verified"):
        return sorted({filename.split("-")[1] for filename in self.files(name, index)})

    def yanked(self, name="toy-runtime"):
        return {k: x["yanked"] for k, x in self.files(name, "").items() if x["yanked"]}


@contextmanager
def server_thread(directory, **options):
    server = open_server(directory, **{"port": 0, **options})
    thread = threading.Thread(target=server.run)
    thread.start()
    try:
        with Visitor(server.url) as visitor:
            yield visitor
    finally:
        server.stop()
        thread.join()


@contextmanager
def server_process(*arguments, env=None):
    command = [sys.executable, "-m", "registry", "serve", "--port", "0", *map(str, arguments)]
    variables = {**os.environ, **(env or {})}
    with subprocess.Popen(command, env=variables, stdout=subprocess.PIPE, text=True) as process:
        try:
            with Visitor(process.stdout.readline().split()[-1].rstrip("/")) as visitor:
                visitor.pid = process.pid
                yield visitor
        finally:
            process.terminate()
    assert process.returncode == 0


def install(tool, index, folder, *requirements):
    """Real pip or uv, with no index but that one. Returns what it installed, and what it said."""
    env = {k: x for k, x in os.environ.items() if not k.startswith(("PIP_", "UV_"))}
    env |= {"PIP_CONFIG_FILE": os.devnull, "UV_PYTHON_DOWNLOADS": "never"}
    command = {
        "pip": [
            sys.executable,
            "-m",
            "pip",
            "install",
            "--disable-pip-version-check",
            "--no-input",
        ],
        "uv": [find_uv_bin(), "pip", "install", "--no-config", "--python", sys.executable],
    }[tool]
    target = folder / f"{tool}-{os.urandom(4).hex()}"
    options = ["--index-url", index, "--target", target, "--cache-dir", folder / f"{tool}-cache"]
    options += ["--no-compile"] if tool == "pip" else []
    done = subprocess.run(
        [*command, *options, *requirements], env=env, capture_output=True, text=True, timeout=120
    )
    names = sorted(path.stem for path in target.glob("*.dist-info"))
    assert bool(names) == (done.returncode == 0), done.stderr
    return names, done.stdout + done.stderr
