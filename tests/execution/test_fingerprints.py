"""Change each thing that a stored result depends on, and see it run again.

test_check_backend.py and test_check_model.py have the rest: the plugin's adapter, devices, options,
the timeout, rtol, the baseline, inputs, and the content of a side file.
"""

import os
import shutil
import sys
from dataclasses import replace
from importlib import metadata
from pathlib import Path

import numpy as np
import onnx

import registry
from registry.environments import environment, machine
from registry.execution.local import LocalExecutor
from registry.formats.onnx.building import build_model, node
from registry.hooks.loading import installed
from registry.recordings import ActionSpec, AgentInfo, DemoWriter
from registry.runtime import ArraySensor
from tests.helpers.arena import JSON, reused
from tests.helpers.policies import behavior, game_object, write_asset, write_policy
from tests.helpers.toy import PLUGIN

X = np.float32([[1, -2, 3]])
ROW = ("float32", [1, 3])


def runs_again(check, changes):
    """``changes`` makes one change at a time, and yields its name. Each is seen once only."""
    assert (check(), check()) == ({False}, {True})
    for name in changes:
        assert (check(), check()) == ({False}, {True}), name


def test_the_machine_and_the_environment(arena, tmp_path, monkeypatch):
    def check():
        machine._hardware_and_system.cache_clear()
        return {x.stored for x in registry.check_backend(["toy==1.0"], suites=["signs/abs"])}

    def changes():
        for target, value in {
            "platform.release": "0.1",
            "platform.libc_ver": ("musl", "1"),
            "registry.environments.machine._cpu": "another",
            "registry.support.processes.cores": 97,
        }.items():
            monkeypatch.setattr(target, lambda value=value: value)
            yield target
        monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
        for answer in ("A100, 550.1", "A100, 560.2", "H100, 560.2"):
            (tmp_path / "nvidia-smi").write_text(f"#!/bin/sh\necho {answer}\n")
            (tmp_path / "nvidia-smi").chmod(0o755)
            yield answer
        for name in ("LANG", "LC_ALL", "LC_CTYPE", "LD_LIBRARY_PATH", "OPENBLAS_CORETYPE"):
            monkeypatch.setenv(name, "POSIX")
            yield name
        monkeypatch.setattr(sys, "version", f"{sys.version} patched")
        yield "the interpreter"
        arena.release("1.0", on_import="# Published again.")
        arena.forget("cache/solutions")
        yield "the backend's wheel"
        arena.toy.index.add("numpy", "2.1", files=numpy_files, uploaded="2019-06-01")
        arena.forget("cache/solutions", arena.uv_cache)
        yield "a dependency"

    numpy_files = {"borrowed.pth": f"{tmp_path / 'borrowed'}\n"}
    try:
        runs_again(check, changes())
        for name in ("SECRET", "HOME", "TMPDIR", "COLUMNS"):
            monkeypatch.setenv(name, str(tmp_path))
        assert check() == {True}
    finally:
        machine._hardware_and_system.cache_clear()


def test_the_code(arena, tmp_path, monkeypatch):
    """In a copy of the package and of the plugin, whose adapter is in a folder of its own."""
    ignore = shutil.ignore_patterns("__pycache__")
    copy = shutil.copytree(PLUGIN, tmp_path / "code", ignore=ignore)
    shutil.copytree(Path(registry.__file__).parent, copy / "registry")
    (inner := copy / "toy_backend/inner").mkdir()
    (copy / "toy_backend/adapter.py").rename(inner / "adapter.py")
    host, helper = copy / "toy_backend/__init__.py", copy / "toy_backend/helper.py"
    host.write_text(host.read_text().replace(".adapter:", ".inner.adapter:"))
    helper.touch(), (inner / "__init__.py").touch()
    command = ("check-backend", "toy==1.0", "--suite", "signs/abs")

    fingerprints = []

    def check():
        (result,) = arena.toy.json(*command, env={"PYTHONPATH": str(copy)})["results"]
        fingerprints.append(result["fingerprint"])
        return result["stored"]

    assert (check(), check()) == (False, True)
    for path, edit, is_stale in (
        (helper, "# Edited.", True),
        (copy / "registry/worker/compare.py", "# Edited.", False),
        (copy / "registry/mlagents/runtime/writer.py", "# Edited.", False),
        (copy / "registry/execution/fingerprints.py", "RULES_VERSION += 1", True),
    ):
        path.write_text(f"{path.read_text()}{edit}\n")
        assert not check(), path
        assert (fingerprints[-1] != fingerprints[-2]) == is_stale, path


def test_a_suites_case(arena):
    suite = installed().suites["signs"]
    case, edits = next(iter(suite.cases())), {}
    installed().suites["signs"] = replace(suite, cases=lambda: [replace(case, **edits)])

    def changes():
        x = case.arguments["inputs"]["x"]
        for name, value in {
            "arguments": {"inputs": {"x": -x}},
            "expected": {"y": abs(x) + np.float32(1e-6)},
            "atol": 0.5,
            "rtol": 0.5,
            "oracle": "another",
        }.items():
            edits[name] = value
            yield name

    runs_again(
        lambda: {x.stored for x in registry.check_backend(["toy==1.0"], suites=["signs"])},
        changes(),
    )


def test_a_models_files_and_options(arena):
    toy, flags = arena.toy, ["--inputs", "in.npz", "--expected", "out.npz"]
    toy.manifest()
    arena.succeed("resolve")

    def changes():
        toy.model(shape=("rows", 3))
        yield "the model"
        toy.arrays("out.npz", y=-X + np.float32(1e-6))
        yield "the expected outputs"
        flags.extend(["--atol", "0.5"])
        yield "atol"
        flags[:] = ["--baseline", "toy==1.0"]
        yield "the oracle"
        for more in ("--seed 1", "--samples 2", "--shape rows=5", "--deterministic"):
            flags.extend(more.split())
            yield more

    def check():
        return reused(
            arena.succeed("check-model", "model.onnx", "--backend=toy==1.0", *flags, *JSON)
        )

    runs_again(check, changes())


def test_side_files_that_change_places(toy):
    weights = {"a": X, "b": X * 2}
    model = build_model(
        [node("Sub", "a b", "d"), node("Add", "x d", "y")], {"x": ROW}, {"y": ROW}, weights
    )
    options = {"all_tensors_to_one_file": False, "size_threshold": 0}
    onnx.save(onnx.load_from_string(model), "m.onnx", save_as_external_data=True, **options)
    files = {"inputs": [toy.arrays("in.npz", x=X)], "expected": [toy.arrays("out.npz", y=X * 0)]}
    check = registry.ModelCheck("m.onnx", backends=["reference"], **files)
    assert registry.check_model([check]).results[0].verdict == "pass"
    Path("a").rename("c"), Path("b").rename("a"), Path("c").rename("b")
    assert registry.check_model([check]).results[0].verdict == "mismatch"


def test_a_model_that_is_saved_again_during_its_check_gets_no_verdict(arena, tmp_path):
    """The release is right on the new file, and would be stored as right on the old one."""
    toy, once = arena.toy, tmp_path / "once"
    toy.model("new.onnx", shape=("rows", 3)), once.touch()
    save = f"os.unlink({str(once)!r}), os.rename('new.onnx', 'model.onnx')"
    arena.release("1.0", on_import=f"import os\nif os.path.exists({str(once)!r}): {save}")
    run = arena.run("check-model", "--backend", "toy==1.0")
    assert (run.code, "model.onnx: it changed while" in run.stderr) == (3, True)
    assert arena.stored() == (0, 0)


def test_a_demo_runs_again_and_a_prefab_is_always_read(tmp_path):
    model = write_policy(tmp_path / "p.onnx", continuous=2)
    demo, prefab = tmp_path / "d.demo", tmp_path / "Assets/Agent.prefab"

    def check(steps, size):
        with DemoWriter(demo, ActionSpec(2, ()), overwrite=True) as writer:
            for step in range(steps):
                writer.write(AgentInfo([ArraySensor("s", np.full(3, step / 9))]), [0, 0], [])
        write_asset(prefab, game_object(1), behavior(2, 1, size=size, continuous=2))
        request = registry.ModelCheck(model, backends=["reference"], demo=demo, prefab=prefab)
        report = registry.check_model([request])
        return report.results[0].stored, report.exit_code

    assert [check(3, 3), check(3, 4), check(4, 3)] == [(False, 0), (True, 1), (False, 0)]


def test_the_libraries_of_the_reference(monkeypatch):
    plugin, version = installed().backend("reference"), metadata.version
    keys = {environment.host_environment(plugin).key}
    for name in ("numpy", "protobuf", "ml_dtypes"):
        monkeypatch.setattr(
            metadata, "version", lambda x, name=name: "0" if x == name else version(x)
        )
        keys.add(environment.host_environment(plugin).key)
    assert len(keys) == 4


def test_a_sampling_case_that_a_model_needs_runs_once_in_a_check(toy, monkeypatch):
    toy.release("1.0")
    model = toy.model(operators=["RandomNormalLike"])
    toy.manifest(f'[backends.toy]\n[[models]]\npath = "{model}"')
    ran, run_job = [], LocalExecutor._run_job
    monkeypatch.setattr(
        LocalExecutor,
        "_run_job",
        lambda self, job, retrier: ran.append(job.subject.name) or run_job(self, job, retrier),
    )
    report = registry.check(settings=registry.Settings(fresh=True))
    assert sorted(ran) == sorted(result.subject for result in report.results)
    assert not any(result.stored for result in report.results)
