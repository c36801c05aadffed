"""8 releases by 3 small models: check-model beside nox with uv and Polygraphy, two at a time."""

import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import numpy as np

from benchmarks.timing import UV, fastest, holds, installed, run
from registry.formats.onnx.building import build_model, node

RELEASES = ["1.18.1", "1.20.1", "1.22.1", "1.24.4", "1.26.0", "1.28.0", "1.30.0", "1.32.0"]
NOXFILE = f"""
import glob, nox

@nox.session(venv_backend="uv", allow_parallel=True)
@nox.parametrize("release", {RELEASES})
def compare(session, release):
    numpy = "numpy<2" if release < "1.19" else "numpy"
    session.install(f"onnxruntime=={{release}}", "polygraphy", numpy)
    for model in sorted(glob.glob("m?.onnx")):
        saved = ["--load-inputs", f"{{model}}.in.json", "--load-outputs", f"{{model}}.out.json"]
        session.run("polygraphy", "run", model, "--onnxrt", *saved, "--atol=1e-4", "--rtol=1e-3")
"""
PEAK_MEMORY = """
import resource, sys, registry
checks = [registry.ModelCheck(path) for path in sys.argv[1:]]
assert registry.check_model(checks, settings=registry.Settings(fresh=True)).exit_code == 0
print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)
"""


def write_model(number: int) -> str:
    """In turn a perceptron, a convolution and an attention head, each with weights of its own."""

    def weights(*shape: int) -> np.ndarray:
        return random.standard_normal(shape, np.float32) / 8

    random = np.random.default_rng(number)
    if number % 3 == 0:
        nodes = [node("MatMul", "x a", "h"), node("Relu", "h", "r"), node("MatMul", "r b", "y")]
        shape, stored = [4, 64], {"a": weights(64, 128), "b": weights(128, 64)}
    elif number % 3 == 1:
        nodes = [node("Conv", "x k", "c", pads=[1] * 4), node("Sigmoid", "c", "y")]
        shape, stored = [1, 3, 16, 16], {"k": weights(3, 3, 3, 3)}
    else:
        nodes = [node("MatMul", "x q", "s"), node("Softmax", "s", "p"), node("MatMul", "p x", "y")]
        shape, stored = [2, 16, 32], {"q": weights(32, 16)}
    path = Path(f"m{number}.onnx" if number < 3 else f"more{number}.onnx")
    path.write_bytes(build_model(nodes, {"x": ("f4", shape)}, {"y": ("f4", shape)}, stored))
    return str(path)


def set_up_peer(models: list[str]) -> list[object]:
    run(UV, "venv", "--python", sys.executable, "peer")
    run(UV, "pip", "install", "--python", "peer", "nox", "uv", "polygraphy", "onnxruntime")
    tools = Path("peer/bin").absolute()
    for model in models:
        saved = ["--save-inputs", f"{model}.in.json", "--save-outputs", f"{model}.out.json"]
        run(tools / "polygraphy", "run", model, "--onnxrt", *saved)
    Path("noxfile.py").write_text(NOXFILE)
    return [tools / "nox", "-j2"]


def remove_environments() -> None:
    for folder in (".nox", Path(os.environ["REGISTRY_HOME"], "cache", "environments")):
        shutil.rmtree(folder, ignore_errors=True)


def time_and_memory(python: Path, models: list[str]) -> tuple[float, float]:
    start = time.perf_counter()
    kilobytes = subprocess.check_output([python, "-c", PEAK_MEMORY, *models])
    return time.perf_counter() - start, int(kilobytes) / 1000


def main() -> None:
    with installed() as python:
        models = [write_model(number) for number in range(30)]
        pins = [f"=={release}" for release in RELEASES]
        Path("registry.toml").write_text(f"[backends.onnx]\nversions = {pins}\n")
        run(python.with_name("registry"), "resolve")
        ours = [python.with_name("registry"), "check-model", *models[:3], "--jobs", "2"]
        peer = set_up_peer(models[:3])
        for command in (ours, peer):  # These fill uv's cache.
            run(*command)
        cold = fastest({"peer": peer, "ours": [*ours, "--fresh"]}, 3, remove_environments)
        run(*peer)
        warm = fastest({"peer": [*peer, "-R"], "ours": [*ours, "--fresh"], "stored": ours}, 5)
        few, many = (min(time_and_memory(python, models[:n]) for _ in range(3)) for n in (3, 30))
    verdicts = [
        holds("peer / ours, on built environments", warm["peer"], warm["ours"], least=5),
        holds("peer / ours, building from a warm cache", cold["peer"], cold["ours"], least=3),
        holds("peer / ours from stored results", warm["peer"], warm["stored"], least=25),
        holds("30 models / 3 models, in seconds", many[0], few[0], most=10),
        holds("30 models / 3 models, in the host's MB", many[1], few[1], most=1.1),
    ]
    sys.exit(not all(verdicts))


if __name__ == "__main__":
    main()
