"""A real scheduler and real workers on loopback, each with a home of its own."""

import json
import os
import pickle
import shutil
import signal
import socket
import subprocess
import sys
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import pytest

from registry import Settings, check_backend, check_model
from tests.helpers.cli import registry
from tests.helpers.toy import PLUGIN, verdicts

# The first worker to run a model says who its Dask worker is, and waits to be killed.
STALL = """
try:
    marker = os.open({path!r}, os.O_CREAT | os.O_EXCL | os.O_WRONLY)
except FileExistsError:
    pass
else:
    os.write(marker, str(os.getppid()).encode())
    time.sleep(100)
"""


def eventually(value):
    deadline = time.monotonic() + 90
    while not (found := value()):
        assert time.monotonic() < deadline
        time.sleep(0.05)
    return found


class Cluster:
    def __init__(self, folder):
        self.folder, self.processes = folder, []
        file = folder / "scheduler.json"
        self.scheduler = self._start("scheduler", "scheduler", "--port=0", "--scheduler-file", file)
        eventually(lambda: file.exists() and file.read_text().rstrip().endswith("}"))
        self.address = json.loads(file.read_text())["address"]

    def add_workers(self, *names, **variables):
        options = [self.address, "--nthreads=1", "--no-nanny", "--local-directory=."]
        started = [self._start("worker", name, *options, **variables) for name in names]
        for log in (self.folder / name / "log" for name in names):
            eventually(lambda log=log: "Registered to" in log.read_text())
        return started

    def built(self, name):
        return sorted(x.name.split("-")[1] for x in self.folder.glob(f"{name}/cache/env*/toy-*"))

    def _start(self, role, name, *arguments, **variables):
        (home := self.folder / name).mkdir(parents=True)
        loopback = ["--host=127.0.0.1", "--no-dashboard", "--dashboard-address=127.0.0.1:0"]
        own = {"REGISTRY_HOME": home, "UV_CACHE_DIR": home / "uv", **variables}
        with (home / "log").open("w") as log:
            process = subprocess.Popen(
                [sys.executable, "-m", f"distributed.cli.dask_{role}", *loopback, *arguments],
                cwd=home,
                env={**os.environ, **{key: str(value) for key, value in own.items()}},
                stdout=log,
                stderr=log,
            )
        self.processes.append(process)
        return process


@pytest.fixture
def cluster(toy, tmp_path):
    cluster = Cluster(tmp_path / "cluster")
    yield cluster
    for process in cluster.processes:
        process.kill()
        process.wait()


def model_with_a_side_file(folder):
    weights = onnx.numpy_helper.from_array(np.arange(3 * 2**19, dtype="f4").reshape(3, -1), "w")
    graph = onnx.parser.parse_model(
        '<ir_version: 8, opset_import: ["" : 17]> g (float[1,3] x) => (float[1,524288] y)'
        "{ a = Abs(x) y = MatMul(a, w) }"
    )
    graph.graph.initializer.append(weights)
    onnx.save(graph, folder / "big.onnx", save_as_external_data=True, location="big.data")
    return "big.onnx"


@pytest.mark.servers
def test_an_adaptive_cluster_with_no_workers_is_woken(toy, tmp_path):
    from distributed import LocalCluster

    toy.release("1.0")
    toy.manifest(f'[backends.toy]\n[[models]]\npath = "{toy.model()}"')
    options = {"host": "127.0.0.1", "dashboard_address": None, "local_directory": tmp_path}
    with LocalCluster(n_workers=0, threads_per_worker=1, **options) as cluster:
        cluster.adapt(minimum=0, maximum=1, interval="200ms")
        document = toy.json("check-model", "--pin", "--scheduler", cluster.scheduler_address)
    assert (verdicts(document), bool(document["pinned"])) == ({"1.0": "pass"}, True)


@pytest.mark.servers
def test_a_cluster_that_loses_a_worker_agrees_with_a_local_run(toy, cluster, tmp_path, home):
    marker = tmp_path / "stalled"
    toy.release("1.0")
    toy.release("1.1", fault='if "Neg" in operators: skew()')
    toy.release("1.2", fault=STALL.format(path=str(marker)))
    toy.release("1.3", fault='if "Abs" in operators: crash()')
    toy.manifest()
    assert toy.run("resolve").returncode == 0
    workers = {each.pid: each for each in cluster.add_workers("a", "b")}
    command = ["check-model", toy.model(), toy.model("abs.onnx", ["Abs"]), "--format=json"]
    with ThreadPoolExecutor() as pool:
        running = pool.submit(toy.run, *command, "--scheduler", cluster.address)
        workers[int(eventually(lambda: marker.exists() and marker.read_text()))].kill()
        run = running.result()
    assert run.returncode == 1, run.stderr
    assert "was lost, so its work is tried again" in run.stderr
    there = json.loads(run.stdout)
    assert verdicts(there, "model.onnx")["1.1"] == "mismatch"
    assert verdicts(there, "abs.onnx")["1.3"] == "crash"
    assert {*cluster.built("a")} & {*cluster.built("b")} == {"1.2"}
    assert not list(home.glob("cache/environments/toy-*"))
    assert len(toy.json("report", code=1)["results"]) == 8

    here = json.loads(toy.run(*command).stdout)
    assert not any(result["stored"] for result in here["results"])
    for result in (*here["results"], *there["results"]):
        del result["checked"]
    assert there == here

    again = toy.json(*command, "--scheduler", cluster.address, code=1)
    assert [x["stored"] for x in again["results"] if x["version"] == "1.2"] == [True, True]


@pytest.mark.servers
def test_files_go_once_and_credentials_never(toy, cluster, monkeypatch):
    from registry.execution.dask import remote
    from registry.execution.dask.workers import Workers

    toy.release("1.0")
    toy.release("1.1")
    secret_url = toy.index.url.replace("://", "://me:hunter2@")
    toy.manifest(f'[indexes]\nown = "{toy.index.url}"\n[backends.toy]\nindex = "own"\n')
    cluster.add_workers("a")
    monkeypatch.setenv("REGISTRY_INDEX_OWN_PASSWORD", "hunter2")
    sent, call = [], Workers.call

    def watched(self, worker, function, *arguments):
        sent.append((function, arguments))
        return call(self, worker, function, *arguments)

    monkeypatch.setattr(Workers, "call", watched)
    settings = Settings(scheduler=cluster.address, mirrors={"*": secret_url})
    report = check_model([toy.folder / model_with_a_side_file(toy.folder)], settings=settings)
    assert [result.verdict for result in report.results] == ["pass", "pass"]
    parcels = [arguments[1] for function, arguments in sent if function is remote.receive]
    pieces = Counter(piece[:2] for parcel in parcels for piece in parcel)
    assert len(parcels) > 1
    assert set(pieces.values()) == {1}
    assert b"hunter2" not in pickle.dumps(sent)
    orders = [pickle.loads(arguments[0]) for x, arguments in sent if x is remote.fulfil]
    assert len(orders) == 2
    assert b"pathlib" not in pickle.dumps(orders)


@pytest.mark.servers
def test_unfit_workers_give_no_verdicts(toy, cluster, tmp_path):
    toy.release("1.0")
    command = ["check-backend", "toy==1.0", "--suite=signs", "--scheduler", cluster.address]
    empty = toy.json(*command, "--timeout=1", code=3)["results"]
    assert all("has no worker" in result["message"] for result in empty)

    other = shutil.copytree(PLUGIN, tmp_path / "other")
    with (other / "toy_backend/adapter.py").open("a") as adapter:
        adapter.write("# Another build.\n")
    cluster.add_workers("other", PYTHONPATH=other)
    refused = toy.json(*command, code=3)["results"]
    assert {result["verdict"] for result in refused} == {"unavailable"}
    assert "differs from this machine's in the toy plugin" in refused[0]["message"]

    cluster.add_workers("cut-off", UV_OFFLINE=1)
    cluster.add_workers("good")
    assert {x["verdict"] for x in toy.json(*command, "reference")["results"]} == {"pass"}
    assert [cluster.built(x) for x in ("other", "cut-off", "good")] == [[], [], ["1.0"]]


@pytest.mark.servers
def test_losing_the_scheduler_leaves_releases_unchecked(toy, cluster, tmp_path):
    marker = tmp_path / "stalled"
    toy.release("1.0", fault=STALL.format(path=str(marker)))
    cluster.add_workers("a")
    command = ["check-backend", "toy==1.0", "--suite=signs", "--scheduler", cluster.address]
    with ThreadPoolExecutor() as pool:
        running = pool.submit(toy.json, *command, code=3)
        eventually(marker.exists)
        cluster.scheduler.kill()
        assert all("was lost" in x["message"] for x in running.result()["results"])


@pytest.mark.servers
def test_ctrl_c_stops_the_worker_and_it_can_run_what_this_machine_cannot(
    toy, cluster, tmp_path, monkeypatch
):
    marker = tmp_path / "stalled"
    toy.release("1.0", fault=STALL.format(path=str(marker)))
    toy.release("1.1", tag="py3-none-win32")
    (worker,) = cluster.add_workers("a")
    command = ["check-backend", "toy==1.0", "--suite=signs", "--scheduler", cluster.address]
    with subprocess.Popen([sys.executable, "-m", "registry", *command]) as client:
        eventually(marker.exists)
        client.send_signal(signal.SIGINT)
    import psutil  # It comes with Dask.

    eventually(lambda: not psutil.Process(worker.pid).children())

    monkeypatch.setattr("registry.environments.environment.fits_platform", lambda _: False)
    settings = Settings(scheduler=cluster.address)
    results = check_backend(["toy>=1"], suites=["signs"], settings=settings)
    assert {(x.version, x.verdict, x.stored) for x in results} == {("1.0", "pass", False)}


@pytest.mark.servers
@pytest.mark.parametrize(("scheme", "code"), [("tcp", 3), ("nonsense", 2), ("tls", 2)])
def test_an_address_with_no_scheduler_is_named(scheme, code):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"{scheme}://127.0.0.1:{closed.getsockname()[1]}"
        given = address.replace("://", "://me:hunter2@")
        run = registry("check-backend", "reference", "--suite=tensors", "--scheduler", given)
    assert run.returncode == code
    assert address in run.stderr
    assert "hunter2" not in run.stderr


def test_dask_is_not_imported_without_a_scheduler(toy):
    run = toy.run(
        "check-backend", "reference", "--suite=signs", env={"PYTHONPROFILEIMPORTTIME": "1"}
    )
    assert run.returncode == 0
    imported = {line.rpartition("|")[2].strip() for line in run.stderr.splitlines()}
    assert "registry.execution.run" in imported
    assert not imported & {"dask", "distributed", "registry.execution.dask"}


@pytest.mark.parametrize("options", [["--scheduler="], ["--scheduler=tcp://x", "--python=python"]])
def test_bad_usage_is_refused_before_connecting(toy, options):
    run = toy.run("check-backend", "reference", *options)
    assert run.returncode == 2
    assert "--scheduler" in run.stderr
