"""Summarise a demo for ``registry inspect``, and export it to numpy."""

import math
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from registry.errors import InputError
from registry.mlagents.recordings.data import ObservationSpec, Records
from registry.mlagents.recordings.reader import DemoReader
from registry.support.files import replacing
from registry.support.observer import SILENT, Observer


def summarize_demo(path: str | os.PathLike[str], *, observer: Observer = SILENT) -> dict[str, Any]:
    """Read every record, in constant memory, and describe the demo as data fit for JSON."""
    demo = DemoReader(path, observer=observer)
    dones, reward, ends_done = 0, 0.0, False
    ranges = [(math.inf, -math.inf)] * len(demo.observations)
    faults: dict[str, int] = {}
    first = 0
    for batch in _with_progress(demo, observer):
        dones, ends_done = dones + int(batch.dones.sum()), bool(batch.dones[-1])
        reward += float(batch.rewards[np.isfinite(batch.rewards)].sum(dtype=np.float64))
        ranges = list(map(_widened, ranges, batch.observations))
        for fault, row in _training_faults(batch, demo).items():
            faults.setdefault(fault, first + row)
        first += len(batch)
    found = [f"{fault}, first in record {row}" for fault, row in faults.items()]
    for warning in found:
        observer.warn(f"{demo.path}: {warning}")
    episodes = dones + (not ends_done)
    return {
        "kind": "demo",
        "file": os.fspath(path),
        "name": demo.name,
        "behavior": demo.behavior,
        "steps": len(demo),
        "episodes": episodes,
        "dones": dones,
        "reward_sum": reward,
        "mean_reward": reward / episodes,
        "continuous": demo.actions.continuous,
        "branches": list(demo.actions.branches),
        "observations": list(map(_observation, demo.observations, ranges)),
        "warnings": [*demo.warnings, *found],
    }


def export_demo(
    path: str | os.PathLike[str], out: str | os.PathLike[str], *, observer: Observer = SILENT
) -> None:
    """Write a demo's arrays, a row per record, to an ``.npz`` file."""
    demo, target = DemoReader(path, observer=observer), Path(out)
    if os.path.exists(target) and target.samefile(demo.path):  # noqa: PTH110 (it never raises)
        raise InputError("the export would overwrite the demo itself", file=target)
    with observer.activity(f"Writing {target.name}"), replacing(target) as file:
        arrays: dict[str, Any] = demo.read().arrays()
        np.savez(file, **arrays)


def _with_progress(demo: DemoReader, observer: Observer) -> Iterator[Records]:
    activity = f"Reading {demo.path.name}"
    with observer.activity(activity, len(demo)):
        for batch in demo.batches():
            yield batch
            observer.advance(activity, len(batch))


def _widened(bounds: tuple[float, float], array: Any) -> tuple[float, float]:
    finite = array[np.isfinite(array)]
    return (
        min(bounds[0], float(finite.min(initial=math.inf))),
        max(bounds[1], float(finite.max(initial=-math.inf))),
    )


def _training_faults(batch: Records, demo: DemoReader) -> dict[str, int]:
    """Find the values that would spoil training, and the first row with each kind."""
    faults = {
        f"NaN or infinity in {name}": ~np.isfinite(array)
        for name, array in batch.arrays().items()
        if array.dtype.kind == "f"
    }
    chosen = batch.discrete_actions
    outside = (chosen < 0) | (chosen >= np.array(demo.actions.branches))
    faults["a discrete action is outside its branch"] = outside & batch.has_action[:, None]
    return {
        fault: int(cells.reshape(len(batch), -1).any(axis=1).argmax())
        for fault, cells in faults.items()
        if cells.any()
    }


def _observation(spec: ObservationSpec, bounds: tuple[float, float]) -> dict[str, Any]:
    order = "last" if spec.channels_last else "first"
    return {
        "name": spec.name,
        "shape": list(spec.shape),
        "png": spec.png,
        "goal": spec.goal,
        "channel_order": order if len(spec.shape) == 3 else None,
        "order_guessed": spec.order_guessed,
        "range": list(bounds) if bounds[0] <= bounds[1] else None,
    }
