"""`registry serve` beside devpi and Verdaccio, under wrk, all on loopback.

    python -m benchmarks.serve [SECONDS]

Needs wrk, curl and npm, and 1 GB of disk. Each figure is the better of two rounds of SECONDS
(default 3) in which the servers take turns. Exits with 1 if a target is missed.
"""

import base64
import hashlib
import os
import random
import re
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import httpx
import platformdirs
import psutil

from registry.checks.required import required_checks
from registry.formats.onnx.building import build_model, node
from registry.packages import uv
from registry.project.project import find_project
from registry.reports.text import table
from registry.results import history
from registry.results.result import Result
from registry.results.store import Store
from registry.server.simple import JSON
from tests.helpers.index import Index, Upload, serving
from tests.helpers.server import Visitor, server_process
from tests.helpers.unity import package_json, tarball, write
from tests.packages.unity.test_verdaccio import installed_verdaccio

DEVPI = "devpi-server==6.22.0"
PLATFORMS = {"linux-x86_64": "manylinux_2_28_x86_64", "win32-amd64": "win_amd64"}
RELEASES = 20
FILE_SIZE = 5 * 10**6
GROWTH_LIMIT = 32 * 2**20
ROUNDS = 2
# devpi takes a shorter way for an installer than for a browser.
HEADERS = {"Accept": f"{JSON}, */*;q=0.1", "User-Agent": "pip/25.0"}


class Load(NamedTuple):
    rate: float
    errors: int


def wrk(url: str, seconds: int, connections: int = 16) -> Load:
    options = ["-t1", f"-c{connections}", f"-d{seconds}s", "--timeout=10s"]
    options += [f"-H{name}: {value}" for name, value in HEADERS.items()]
    said = subprocess.check_output(["wrk", *options, url], text=True)
    with Visitor(url) as visitor:
        visitor.get(url)  # What wrk left in the server's queue must not slow the next round.
    faults = " ".join(re.findall(r"(?:Socket errors|3xx responses):(.*)", said))
    rate = float(re.findall(r"Requests/sec: *(\S+)", said)[0])
    return Load(rate, sum(map(int, re.findall(r"\d+", faults))))


def make_project(folder: Path, index: Index) -> None:
    """Every release is written down as having passed, so all three servers list the same files."""
    signature = ("float32", [3])
    model = build_model([node("Neg", "x", "y")], {"x": signature}, {"y": signature})
    manifest = f'indexes.default = "{index.url}"\nbackends.onnx = {{}}\n[[models]]\npath = "m.onnx"'
    write(folder / "registry.toml", manifest)
    (folder / "m.onnx").write_bytes(model)
    asked = required_checks(find_project(folder))["onnx"]
    results, noise = [], random.Random(0).randbytes(FILE_SIZE)
    for version in (f"1.{number}.0" for number in range(RELEASES)):
        for platform, tag in PLATFORMS.items():
            tags = (f"cp3{minor}-cp3{minor}-{tag}" for minor in range(10, 15))
            first, *_ = [index.add("onnxruntime", version, tag=each) for each in tags]
            results += [
                Result(
                    backend="onnx",
                    version=version,
                    subject=subject,
                    kind="case" if "/" in subject else "model",
                    verdict="pass",
                    message="",
                    platform=platform,
                    wheels=(f"sha256:{index.files[first].sha256}",),
                    fingerprint=fingerprint,
                )
                for subject, (fingerprint,) in asked.items()
            ]
        members = {"package/package.json": package_json("com.acme.kit", version)}
        members |= {"package/noise": noise} if version == "1.0.0" else {}
        tarball(folder / "packages" / f"com.acme.kit-{version}.tgz", members)
    index.add("noise", "1.0", files={"noise": noise})
    store = Store()
    history.record(store, folder, results)


@contextmanager
def peer(command: Callable[[int], list[str | Path]], ready: str) -> Iterator[Visitor]:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(command(port), **quiet) as process:
        try:
            with Visitor(f"http://127.0.0.1:{port}") as visitor:
                for _ in range(600):
                    with suppress(httpx.TransportError):
                        visitor.get(ready)
                        break
                    time.sleep(0.1)
                yield visitor
        finally:
            process.kill()


@contextmanager
def devpi_mirror(folder: Path, index: Index) -> Iterator[Visitor]:
    environment = platformdirs.user_cache_path("backend-registry-peers") / DEVPI.replace("==", "-")
    if not (environment / "bin/devpi-server").exists():
        local = ("--no-python-downloads", "--python")
        uv.as_configured("venv", "--allow-existing", *local, sys.executable, str(environment))
        uv.as_configured("pip", "install", "--compile-bytecode", *local, str(environment), DEVPI)
    place = ("--serverdir", folder / "devpi")
    init = [environment / "bin/devpi-init", *place, "--no-root-pypi"]
    subprocess.run(init, check=True, capture_output=True)
    program = [environment / "bin/devpi-server", *place, "--host=127.0.0.1"]
    with peer(lambda port: [*program, f"--port={port}"], "/+api") as devpi:
        mirror = {"type": "mirror", "mirror_url": f"{index.url}/", "mirror_no_project_list": True}
        devpi.put("/root/mirror", json=mirror, auth=("root", "")).raise_for_status()
        yield devpi


@contextmanager
def verdaccio_registry(folder: Path) -> Iterator[Visitor]:
    config = {
        "storage": "storage",
        "uplinks": {},
        "packages": {"**": {"access": "$all", "publish": "$all"}},
        "web": {"enable": False},
        "log": {"type": "stdout", "level": "error"},
        "max_body_size": "50mb",
    }
    program = ["node", installed_verdaccio(), "--config", write(folder / "npm/config.yaml", config)]
    with peer(lambda port: [*program, "--listen", f"127.0.0.1:{port}"], "/-/ping") as verdaccio:
        for path in sorted((folder / "packages").iterdir()):
            version, data = path.stem.rpartition("-")[2], path.read_bytes()
            address = f"{verdaccio.url}/com.acme.kit/-/{path.name}"
            dist = {"tarball": address, "shasum": hashlib.sha1(data).hexdigest()}
            document = {
                "name": "com.acme.kit",
                "dist-tags": {"latest": version},
                "versions": {version: package_json("com.acme.kit", version, dist=dist)},
                "_attachments": {path.name: {"data": base64.b64encode(data).decode()}},
            }
            verdaccio.put("/com.acme.kit", json=document).raise_for_status()
        yield verdaccio


def contests(ours: Visitor, devpi: Visitor, npm: Visitor) -> dict[str, tuple[str, str, int]]:
    """Our address, the peer's, and the least ratio. Each is fetched once, to fill the caches."""

    def read(url: str) -> httpx.Response:
        return ours.get(url, headers=HEADERS).raise_for_status()

    def linked_file(page: str) -> str:
        return str(httpx.URL(page).join(read(page).json()["files"][0]["url"])).partition("#")[0]

    simple = f"{ours.url}/verified/simple", f"{devpi.url}/root/mirror/+simple"
    pages = [f"{root}/onnxruntime/" for root in simple]
    wheels = [linked_file(f"{root}/noise/") for root in simple]
    packuments = [f"{root}/com.acme.kit" for root in (f"{ours.url}/upm", npm.url)]
    tarballs = [f"{root}/-/com.acme.kit-1.0.0.tgz" for root in packuments]
    assert {len(read(url).json()["files"]) for url in pages} == {10 * RELEASES}
    assert {len(read(url).json()["versions"]) for url in packuments} == {RELEASES}
    assert all(read(one).content == read(other).content for one, other in (wheels, tarballs))
    return {
        "project page, devpi": (*pages, 10),
        "packument, Verdaccio": (*packuments, 10),
        "5 MB wheel, devpi": (*wheels, 1),
        "5 MB tarball, Verdaccio": (*tarballs, 1),
    }


def growth_for_a_gigabyte(ours: Visitor, index: Index) -> int:
    """The most that the server's memory grows: for a first fetch, and then one from its cache."""
    name, content = "huge-1.0-py3-none-any.whl", bytes(10**9)
    sha256 = hashlib.sha256(content).hexdigest()
    index.files[name] = Upload(content, sha256, "2020-01-01T00:00:00Z", None, len(content))
    process = psutil.Process(ours.pid)
    before = process.memory_info().rss
    sizes = []
    for _ in range(2):
        with subprocess.Popen(
            ["curl", "-sSf", "--noproxy", "*", "-o", os.devnull, f"{ours.url}/files/huge/{name}"]
        ) as curl:
            while curl.poll() is None:
                sizes.append(process.memory_info().rss)
                time.sleep(0.01)
        assert curl.returncode == 0
    return max(sizes) - before


def main(seconds: int) -> None:
    rows = [["requests a second", "ours", "peer", "ratio", "target", "errors at 200"]]
    missed = False
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        os.environ["REGISTRY_HOME"] = str(folder / "home")
        index = stack.enter_context(serving())
        make_project(folder, index)
        ours = stack.enter_context(server_process(folder, "--packages", folder / "packages"))
        devpi = stack.enter_context(devpi_mirror(folder, index))
        npm = stack.enter_context(verdaccio_registry(folder))
        chosen = contests(ours, devpi, npm)
        growth = growth_for_a_gigabyte(ours, index)
        for title, (own, other, target) in chosen.items():
            rounds = [(wrk(own, seconds), wrk(other, seconds)) for _ in range(ROUNDS)]
            best, peers = (max(loads).rate for loads in zip(*rounds, strict=True))
            errors = wrk(own, seconds, 200).errors + sum(load.errors for load, _ in rounds)
            if not peers:
                sys.exit(f"{title}: the peer answered nothing in {seconds} s; give it longer")
            figures = f"{best:.0f}", f"{peers:.0f}", f"{best / peers:.1f}", target, errors
            rows.append([title, *map(str, figures)])
            missed |= best < target * peers or errors > 0
    print(table(rows))
    print(f"memory grew by {growth / 2**20:.0f} MiB for a 1 GB file (limit {GROWTH_LIMIT >> 20})")
    sys.exit(missed or growth > GROWTH_LIMIT)


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 3)
