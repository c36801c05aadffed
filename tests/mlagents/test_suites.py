"""The five suites of the runtime pass on sound backends, and catch broken ones and broken parts."""

import re
from importlib import import_module

import numpy as np
import onnx
import pytest

from registry import load_backend
from registry.errors import MismatchError
from registry.mlagents.runtime import agents, appliers, generators, sensors, writer
from registry.mlagents.runtime.shape import Shape
from registry.mlagents.runtime.streams import NormalStream
from registry.mlagents.runtime.tensors import Tensor
from tests.helpers.backends import Device, DeviceTensor
from tests.helpers.cases import run_here

SUITES = {
    name: list(import_module(f"registry.mlagents.suites.{name}").cases())
    for name in ("tensors", "writers", "generators", "appliers", "policies")
}
CASES = {f"{suite}/{case.name}": case for suite, cases in SUITES.items() for case in cases}


@pytest.mark.parametrize("name", CASES)
def test_case_passes_on_sound_backends(name, tmp_path):
    device = Device()
    for backend in (load_backend("onnx"), load_backend("reference"), device):
        assert run_here(CASES[name], backend, tmp_path)["error"] < 1e-4
    assert device.runs, "the case never reached the backend"


def test_cases_are_well_formed():
    assert len(CASES) == sum(map(len, SUITES.values()))
    assert min(map(len, SUITES.values())) >= 12
    for name, case in CASES.items():
        assert re.fullmatch(r"[a-z]+/[a-z0-9]+(-[a-z0-9]+)*", name)
        model = onnx.load_from_string(case.models["model"])
        onnx.checker.check_model(model, full_check=True)
        read = {value for node in model.graph.node for value in node.input}
        assert {value.name for value in model.graph.input} <= read, name


def distorting(change, dtypes):
    class Distorting(Device):
        def from_numpy(self, array):
            changed = change(array) if array.dtype.name in dtypes else array
            return DeviceTensor(changed.astype(array.dtype))

    return Distorting()


class Echo(Device):
    def compute(self, loaded, arrays):
        return {"y": arrays["x"]}


class CachesFirstRun(Device):
    def compute(self, loaded, arrays):
        if not hasattr(self, "first"):
            self.first = super().compute(loaded, arrays)
        return self.first


class ByPosition(Device):
    def compute(self, loaded, arrays):
        names = [item.name for item in loaded.get_inputs()]
        return super().compute(loaded, dict(zip(sorted(names), arrays.values(), strict=True)))


class NarrowsOutputs(Device):
    def to_numpy(self, tensor):
        return tensor.memory.astype(np.int32) if tensor.memory.dtype == np.int64 else tensor.memory


class ScribblesOnInputs(Device):
    def from_numpy(self, array):
        return DeviceTensor(array)

    def compute(self, loaded, arrays):
        results = super().compute(loaded, arrays)
        arrays["x"][...] = 0
        return results


def swap_layout(array):
    return array.transpose(0, 2, 3, 1).reshape(array.shape) if array.ndim == 4 else array


BROKEN_BACKENDS = {
    "ints through float32": ("tensors/int32-precision", lambda: distorting(np.float32, ["int32"])),
    "ints through float64": ("tensors/int64-precision", lambda: distorting(np.float64, ["int64"])),
    "int64 as int32": ("tensors/int64-precision", lambda: distorting(np.int32, ["int64"])),
    "half precision": ("tensors/float32-precision", lambda: distorting(np.float16, ["float32"])),
    "swapped layout": ("policies/visual", lambda: distorting(swap_layout, ["float32"])),
    "column-major": (
        "tensors/row-major",
        lambda: distorting(lambda array: array.T.reshape(array.shape), ["float32"]),
    ),
    "returns its input": ("writers/list", Echo),
    "caches its first run": ("tensors/write-between-runs", CachesFirstRun),
    "inputs by position": ("tensors/matched-by-name", ByPosition),
    "narrows outputs": ("tensors/int64", NarrowsOutputs),
    "scribbles on inputs": ("tensors/write-between-runs", ScribblesOnInputs),
}


@pytest.mark.parametrize("fault", BROKEN_BACKENDS)
def test_broken_backend_is_caught(fault, tmp_path):
    name, backend = BROKEN_BACKENDS[fault]
    with pytest.raises(MismatchError):
        run_here(CASES[name], backend(), tmp_path)


def ignore_offset(real):
    return lambda self, data, shape, row, offset: real(self, data, shape, row, 0)


def keep_stale_rows(_):
    def observations(tensor, batch, given):
        for row in np.flatnonzero(~batch.done):
            given[row][0].write(writer.ObservationWriter.for_tensor(tensor, row))

    return observations


def invert_mask(real):
    return lambda tensor, forbidden: real(tensor, None if forbidden is None else ~forbidden)


def keep_memory_after_done(_):
    def memory(tensor, batch, table):
        table.remember(agents.Batch(batch.ids), tensor.floats().reshape(len(batch), -1))

    return memory


def recall_after_restart(real):
    return lambda self, batch: real(self, agents.Batch(batch.ids))


def stack_newest_first(real):
    def write(self, target):
        count = real(self, target)
        target.write_array(self._frames[::-1].reshape(self.shape))
        return count

    return write


def always(value):
    return lambda _: value


# Each fault is the cases that must catch it, the part, and a function from it to its replacement.
BROKEN_PARTS = {
    "ignored offset": (
        ["writers/buffer-offsets", "writers/channel-first", "generators/observation"],
        (writer.ObservationWriter, "__init__"),
        ignore_offset,
    ),
    "swapped layout": (
        ["generators/observation-channel-last", "generators/observation-arrays-channel-last"],
        (Shape, "channels_first"),
        always(lambda self, array: array),
    ),
    "old layout not rearranged": (
        ["generators/observation-old-layout", "policies/entities-old-layout"],
        (Shape, "old_layout"),
        always(lambda self, array: array),
    ),
    "texture upside down": (
        ["writers/texture", "writers/texture-grayscale"],
        (writer, "upright_rgb"),
        always(lambda pixels: pixels[:, :, :3]),
    ),
    "tensors cast": (
        ["tensors/float-is-not-int", "appliers/discrete-float"],
        (Tensor, "ints"),
        always(lambda self: self._array.astype(np.int64)),
    ),
    "stale rows": (["generators/observation-done"], (generators, "observations"), keep_stale_rows),
    "inverted mask": (
        ["generators/mask", "policies/masked"],
        (generators, "action_mask"),
        invert_mask,
    ),
    "memory kept after done": (
        ["appliers/memory-done", "policies/recurrent"],
        (appliers, "memory"),
        keep_memory_after_done,
    ),
    "state recalled after a restart": (
        ["generators/memory-done", "policies/recurrent", "policies/tensorflow-recurrent"],
        (agents.AgentTable, "recall"),
        recall_after_restart,
    ),
    "previous action not fed": (
        ["generators/previous-action", "policies/tensorflow-recurrent"],
        (generators, "previous_action"),
        always(lambda tensor, batch, actions: tensor.ints().fill(0)),
    ),
    "stack newest first": (
        ["writers/stack", "writers/stack-channels"],
        (sensors.StackingSensor, "write"),
        stack_newest_first,
    ),
    "sensors in code-point order": (["writers/sensor-order"], (sensors, "name_order"), always(str)),
    "noise restarts each step": (
        ["generators/epsilon-continues"],
        (NormalStream, "draw"),
        lambda real: lambda self, count: real(NormalStream(1982), count),
    ),
    "largest logit, not a draw": (
        ["appliers/legacy-draw-order", "policies/deprecated-discrete"],
        (appliers, "sample"),
        always(lambda sums, draws: np.diff(sums, prepend=0).argmax(axis=1)),
    ),
    "weights taken as normalised": (
        ["appliers/sampler-not-normalised"],
        (appliers, "sample"),
        always(lambda sums, draws: (sums >= draws[:, None]).argmax(axis=1)),
    ),
    "forbidden actions drawn": (
        ["appliers/legacy-forbidden"],
        (appliers, "legacy_discrete"),
        lambda real: lambda *given, forbidden, **options: real(*given, **options),
    ),
    "actions borrow the output": (
        ["appliers/continuous"],
        (appliers, "continuous"),
        always(lambda tensor, batch: tensor.floats()),
    ),
}


@pytest.mark.parametrize(
    ("fault", "name"), [(fault, name) for fault, row in BROKEN_PARTS.items() for name in row[0]]
)
def test_broken_part_is_caught(fault, name, tmp_path, monkeypatch):
    _, (owner, attribute), replace = BROKEN_PARTS[fault]
    monkeypatch.setattr(owner, attribute, replace(getattr(owner, attribute)))
    with pytest.raises(MismatchError):
        run_here(CASES[name], Device(), tmp_path)
