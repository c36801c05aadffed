"""Demo files: the framing against a plain walk, and reading in bulk against one row at a time."""

import json
from pathlib import Path
from unittest.mock import patch

import numpy as np

from registry.errors import InputError
from registry.mlagents.recordings import framing
from registry.mlagents.recordings.reader import DemoReader
from registry.mlagents.recordings.summary import summarize_demo
from registry.support.observer import SILENT
from tests.helpers import demos as made

WORDS = [b"\x89PNG\r\n\x1a\n", b"IHDR", b"IEND", b"PLTE", b"tRNS", b"\x00\x00\xc0\x7f"]
FILE = Path("fuzzed.demo")
MOST_BYTES = 2**22


def seeds():
    yield made.write_sample(FILE, 3).read_bytes()
    vector = made.observation([2], [1, 2])
    for action in (made.floats(1, [0.5, 1]), made.floats(6, [0.5]) + made.ints(7, [1]), b""):
        records = [made.record(vector, agent=made.field(7, 1.0), action=action)] * 6
        for steps, trailer in ((6, True), (5, False), (0, False)):
            yield made.demo(records, made.brain(1, [2]), steps=steps, trailer=trailer)
    for mode, mapping in (("RGB", [0, 0, 0]), ("L", []), ("P", [0, -1, -1])):
        png = made.png_of(np.zeros((2, 2, 3)), mode)
        yield made.demo([made.record(made.observation([1, 2, 2], png=png, mapping=mapping))] * 2)


def check(data):
    FILE.write_bytes(data)
    # Small blocks, so that short inputs reach the code for frames that straddle two.
    with patch.object(framing, "BLOCK_BYTES", (16, 64, 2**17)[len(data) % 3]):
        demo = DemoReader(FILE, observer=SILENT)
        with FILE.open("rb") as file:
            layout = framing.read_layout(file)
            frames = [x for block in framing.blocks(file, layout.start, len(demo)) for x in block]
        plain = list(_frames(data, 33))[1:]
        assert frames == plain[: len(demo)]
        assert len(frames) == len(demo)
        assert demo.warnings or len(demo) - layout.metadata.steps in (0, 1)
        assert len(demo) >= min(layout.metadata.steps, len(list(_frames(data[:-32], 33))) - 1)
        if len(demo) * sum(4 * spec.size for spec in demo.observations) < MOST_BYTES:
            assert _arrays(demo, 1) == _arrays(demo, len(demo))
            json.dumps(summarize_demo(FILE), allow_nan=False)


def _frames(data, at):
    while True:
        start, length = at, 0
        for shift, byte in enumerate(data[start : start + 10]):
            at, length = at + 1, length | (byte & 127) << 7 * shift
            if byte < 128:
                break
        else:
            return
        at += length
        if at > len(data) or (not length and start > 33):
            return
        yield data[start:at]


def _arrays(demo, size):
    try:
        batches = [batch.arrays() for batch in demo.batches(size)]
    except InputError:
        return None
    return {name: b"".join(each[name].tobytes() for each in batches) for name in batches[0]}
