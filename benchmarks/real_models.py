"""What checking real models costs, beside bare processes that load them and run their samples."""

import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import cycle, islice
from pathlib import Path

import psutil

import registry
from benchmarks.real_samples import SAMPLES, save
from benchmarks.timing import holds, installed, run
from registry.environments.environment import python_in
from tests.helpers.real_models import photograph_crops, real_model

RELEASES = ["1.18.1", "1.22.1", "1.27.0", "1.32.0"]
ONE_MORE = "1.30.0"
BARE = """
import collections, sys, numpy, onnxruntime
session = onnxruntime.InferenceSession(sys.argv[1], providers=["CPUExecutionProvider"])
samples = collections.defaultdict(dict)
for key, array in numpy.load(sys.argv[2]).items():
    number, _, name = key.partition("/")
    samples[number][name] = array
for inputs in samples.values():
    session.run(None, inputs)
"""


def seconds(*commands: list[object]) -> float:
    """Run the commands, two at a time."""
    start = time.perf_counter()
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(lambda command: run(*command), commands))
    return time.perf_counter() - start


def on(*versions: str) -> str:
    return "--backend=onnx" + " || ".join(f"=={version}" for version in versions)


def time_model(check: list[object], name: str) -> list[bool]:
    model, inputs = real_model(name), save(f"{name}.npz", SAMPLES[name]())
    pythons = {each.version: python_in(each.path) for each in registry.cached_environments()}
    bare = {version: [python, "-c", BARE, model, inputs] for version, python in pythons.items()}
    four = min(seconds(*(bare[version] for version in RELEASES)) for _ in range(3))
    generated = seconds([*check, model, on(*RELEASES), "--fresh"])
    real = seconds([*check, model, on(*RELEASES), "--fresh", "--inputs", inputs])
    further = seconds([*check, model, on(ONE_MORE), "--inputs", inputs])
    one = min(seconds(bare[ONE_MORE]) for _ in range(3))
    return [
        holds(f"{name}: real samples / bare", real, four, most=3),
        holds(f"{name}: generated samples / bare", generated, four, most=5),
        holds(f"{name}: one more release / bare", further, one, most=1.5),
    ]


def peak_megabytes(*command: object) -> tuple[float, float]:
    """Return the most that the command's own process held, and the most with all its workers."""
    process = psutil.Popen([str(word) for word in command], stdout=subprocess.DEVNULL)
    own = whole = 0
    while process.poll() is None:
        with suppress(psutil.Error):
            sizes = [each.memory_info().rss for each in (process, *process.children(True))]
            own, whole = max(own, sizes[0]), max(whole, sum(sizes))
        time.sleep(0.01)
    if process.returncode:
        sys.exit(f"{command} failed")
    return own / 1e6, whole / 1e6


def measure_memory(check: list[object]) -> list[bool]:
    once, host = [*check, on(RELEASES[-1]), "--fresh"], []
    for count in (40, 400):
        images = save("images.npz", islice(cycle(photograph_crops()), count))
        host.append(peak_megabytes(*once, real_model("resnet18"), "--inputs", images)[0])
    large = real_model("distilgpt2")
    whole = peak_megabytes(*once, large)[1]
    return [
        holds("400 images / 40, in the host's MB", host[1], host[0], most=1.1),
        holds("distilgpt2: all processes / its size, in MB", whole, size_of(large), most=3),
    ]


def size_of(path: Path) -> float:
    return path.stat().st_size / 1e6


def main() -> None:
    with installed() as python:
        check = [python.with_name("registry"), "check-model", "--jobs", "2"]
        run(*check, real_model("sklearn-zipmap"), on(*RELEASES, ONE_MORE))
        verdicts = [verdict for name in SAMPLES for verdict in time_model(check, name)]
        verdicts += measure_memory(check)
    sys.exit(not all(verdicts))


if __name__ == "__main__":
    main()
