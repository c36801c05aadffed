"""Recordings and the decision step, each as a ratio to a peer in the same run.

    python -m benchmarks.recordings [CORPUS]

Needs torch, onnxruntime, and a Python 3.10 for mlagents. Times are CPU time, and the least of
several rounds in which the two sides take turns. Exits with 1 if a ratio misses its target.
"""

import math
import statistics
import sys
import tempfile
import time
import timeit
import tracemalloc
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from registry import load_backend, load_model
from registry.mlagents.recordings import framing, messages
from registry.recordings import DemoReader, Encoder, read_demo, to_tensor
from registry.reports.text import table
from registry.runtime import ArraySensor, Runner
from tests.helpers.trainer import ask_trainer

# With the target against demo_to_buffer, whose cost is by the step. GridWorld's 53 large images
# fall short of 50, so that ratio is shown without a target.
DEMOS = {"r20__ExpertHallway": 50, "hist__ExpertFood": 50, "r20__ExpertGridWorld": 0}
IMAGE = (3, 84, 84)
ROUNDS = 4


class Ratio(NamedTuple):
    what: str
    above: float
    below: float
    least: float = 0
    most: float = math.inf
    unit: str = "ms"


def seconds(function: Callable[[], object], repeat: int = 10, number: int = 1) -> float:
    times = timeit.repeat(function, "import gc; gc.enable()", time.process_time, repeat, number)
    return min(times) / number


def in_turns(sides: Callable[[], list[float]]) -> list[float]:
    """The least milliseconds of each side."""
    return [1000 * min(times) for times in zip(*(sides() for _ in range(ROUNDS)), strict=True)]


def reading(path: Path, target: float) -> Iterator[Ratio]:
    calls = ("time_arrays", path, 5), ("time_buffer", path, 1)
    arrays, buffer, ours = in_turns(
        lambda: [*ask_trainer(*calls), seconds(lambda: read_demo(path), 20)]
    )
    yield Ratio(f"{path.stem}: load and steps_from_proto / read_demo", arrays, ours, 5)
    yield Ratio(f"{path.stem}: demo_to_buffer / read_demo", buffer, ours, target)


def writing() -> Iterator[Ratio]:
    image = np.random.default_rng(0).random(IMAGE, np.float32)
    encode = partial(Encoder().observation, ArraySensor("camera", image))

    def sides() -> list[float]:
        here = seconds(lambda: messages.Floats().values.extend(image.ravel().tolist()), 50)
        return [*ask_trainer(("time_extend", IMAGE, 50)), here, seconds(encode, 50, 20)]

    theirs, here, ours = in_turns(sides)
    yield Ratio("84x84x3: extend, in mlagents' protobuf / Encoder", theirs, ours, 30)
    yield Ratio("84x84x3: extend, in our protobuf / Encoder", here, ours, 30)


def batching() -> Iterator[Ratio]:
    import torch

    warnings.filterwarnings("ignore", "Creating a tensor from a list")
    torch.set_num_threads(1)
    images = [x.copy() for x in np.random.default_rng(0).random((64, *IMAGE), np.float32)]
    theirs, ours = in_turns(
        lambda: [seconds(lambda: torch.as_tensor(images), 2), seconds(lambda: to_tensor(images))]
    )
    yield Ratio("64 images: torch.as_tensor / to_tensor", theirs, ours, 100)


def deciding(path: Path) -> Iterator[Ratio]:
    runner = Runner(load_backend("onnx", threads=1), load_model(path, "onnx"))
    import onnxruntime  # After load_backend, which switches its telemetry off.

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(path, options)
    ids = np.arange(1024)
    seen = np.random.default_rng(0).random((len(ids), *runner.policy.sensor_shapes[0]), np.float32)
    sides = partial(runner.decide_batch, ids, [seen]), partial(session.run, None, {"obs_0": seen})
    # The two are too close for minimums: take the pair of neighbouring runs with the median ratio.
    pairs = [[1000 * seconds(side, 1) for side in sides] for _ in range(101)]
    middle = statistics.median(ours / theirs for ours, theirs in pairs)
    ours, theirs = next(pair for pair in pairs if pair[0] / pair[1] == middle)
    yield Ratio("1,024 agents: decide_batch / onnxruntime alone", ours, theirs, most=1.15)


def scaling(path: Path) -> Iterator[Ratio]:
    def streaming_peak(demo: Path) -> float:
        tracemalloc.start()
        sum(map(len, DemoReader(demo).batches()))
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return peak / 2**20

    with tempfile.TemporaryDirectory() as folder:
        sizes = [repeated(path, times, Path(folder)) for times in (10, 1)]
        large, small = (partial(read_demo, demo) for demo in sizes)
        # Equally long stretches, or the shorter would more often escape other processes' noise.
        times = in_turns(lambda: [seconds(large, 3), seconds(small, 3, number=10)])
        yield Ratio("read_demo: ten times the records / once", *times, most=12)
        peaks = map(streaming_peak, sizes)
        yield Ratio("streaming memory: ten times / once", *peaks, most=1.1, unit="MiB")


def repeated(path: Path, times: int, folder: Path) -> Path:
    with path.open("rb") as file:
        layout = framing.read_layout(file)
        blocks = framing.blocks(file, layout.start, layout.count)
        records = b"".join(frame for block in blocks for frame in block)
    metadata = messages.Metadata(version=1, steps=layout.count * times).SerializeToString()
    header = framing.delimited(metadata).ljust(framing.HEADER_BYTES, b"\0")
    copy = folder / f"{times}.demo"
    copy.write_bytes(header + framing.delimited(layout.brain.SerializeToString()) + records * times)
    return copy


def main() -> int:
    corpus = Path(sys.argv[1]) if sys.argv[1:] else Path(__file__).parents[2] / "shared" / "corpus"
    demos = [corpus.absolute() / "agents" / "demos" / f"{name}.demo" for name in DEMOS]
    ratios = [
        *(ratio for demo in demos for ratio in reading(demo, DEMOS[demo.stem])),
        *writing(),
        *scaling(demos[0]),
        *deciding(corpus / "agents" / "models" / "r22__Walker.onnx"),
        *batching(),
    ]
    rows = [["what", "measured", "ratio", "target", ""]]
    for what, above, below, least, most, unit in ratios:
        target = f">= {least}" if least else f"<= {most}" if most < math.inf else "none"
        verdict = "" if least <= above / below <= most else "MISSED"
        measured = f"{above:.4g} / {below:.3g} {unit}"
        rows.append([what, measured, f"{above / below:.2f}", target, verdict])
    print(table(rows))
    return int(any(row[-1] for row in rows))


if __name__ == "__main__":
    sys.exit(main())
