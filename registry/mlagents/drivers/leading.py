"""Take the oracle through a policy's episodes, in its worker, and measure each step's noise."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from registry.formats.onnx.jitter import unit_of
from registry.formats.onnx.measuring import jitter_for, load_evaluator
from registry.formats.onnx.rounding import Rounding
from registry.mlagents.drivers.episodes import REFUSALS, decisions, seen_file
from registry.mlagents.runtime.runner import Runner
from registry.worker import wire
from registry.worker.adapters import by_name
from registry.worker.backend import Backend, Evaluator
from registry.worker.model import Model
from registry.worker.noise import SMOOTH, Noise, measure_noise

_RUNS = 4


def lead(
    backend: Backend, model: Model, options: Mapping[str, Any], files: Sequence[Path] = ()
) -> dict[str, Any] | str:
    """Write each step's inputs, outputs and noise. Return the ``Policy``, or why it was refused.

    Disturbed copies of the policy go through the episodes too, each with its own memories, so the
    noise includes what builds up over an episode.
    """
    loaded = load_evaluator(backend, model)
    plain = _Tap(backend, loaded[0] if loaded else None)
    others = []
    if loaded:
        others = [_Tap(backend, loaded[0], number, plain) for number in range(_RUNS)]
    largest: dict[str, Any] = {}
    try:
        runners = [Runner(tap, model, **options) for tap in (plain, *others)]
        walks = [decisions(runner, model, files) for runner in runners]
        for path, decided, *disturbed in zip(files, *walks, strict=True):
            noise = {}
            for name, array in decided["outputs"].items() if others else ():
                kind = max(tap.rounding.kinds.get(name, SMOOTH) for tap in others)
                runs = [run["outputs"].get(name) for run in disturbed]
                noise[name] = _noise(name, array, runs, kind, plain.rounding, largest)
            seen_file(path).write_bytes(
                wire.dumps({"inputs": plain.inputs, "noise": noise, **decided})
            )
    except REFUSALS as error:
        return error.message
    return dict(vars(runners[0].policy))


def _noise(
    name: str, array: Any, runs: list[Any], kind: int, plain: Rounding, largest: dict[str, Any]
) -> dict[str, Any] | None:
    """Measure an output's noise, and give each column the largest bound that it has had so far.

    A replay compares so many small outputs that some would have too low an estimate of their own.
    """
    noise = measure_noise(array, runs, kind, unit_of(array) if name in plain.rounded else 0)
    if noise is None:
        return None
    bound = noise.bound
    if kind == SMOOTH and np.ndim(bound) > 1:
        columns = np.where(np.isfinite(bound), bound, 0).max(
            tuple(range(bound.ndim - 1)), initial=0
        )
        largest[name] = np.maximum(columns, largest.get(name, 0))
        bound = np.maximum(bound, largest[name])
    return vars(Noise(bound, kind=kind, follows_a_choice=name in plain.chosen))


class _Tap(Backend):
    """Runs on the oracle, and keeps the latest inputs. With a ``number``, the run is disturbed."""

    def __init__(
        self,
        backend: Backend,
        evaluator: Evaluator | None,
        number: int | None = None,
        plain: _Tap | None = None,
    ) -> None:
        self._backend, self._evaluator, self._plain = backend, evaluator, plain
        self._jitter = None if number is None else jitter_for(number, in_pairs=True)
        self.inputs: dict[str, Any] = {}
        self.rounding = Rounding(())

    def load(self, model: Model) -> Any:
        return self._evaluator or self._backend.load(model)

    def run(self, loaded: Any, inputs: Mapping[str, Any]) -> Mapping[str, Any]:
        self.inputs = {name: np.array(array) for name, array in inputs.items()}
        if self._evaluator:
            plain = self._plain.rounding if self._plain else None
            self.rounding = Rounding(inputs, self._jitter, plain)
            return self._evaluator.run(self.inputs, self.rounding)
        tensors = {name: self._backend.from_numpy(array) for name, array in inputs.items()}
        outputs = by_name(self._backend.run(loaded, tensors))
        return {name: self._backend.to_numpy(tensor) for name, tensor in outputs.items()}
