"""The drivers that study a sample in the oracle's worker: its outputs, noise and cuts."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from registry.errors import LoadError, RunError
from registry.formats.onnx import operators
from registry.formats.onnx.borrowing import Borrower
from registry.formats.onnx.jitter import Jitter, unit_of
from registry.formats.onnx.measured import Measured
from registry.formats.onnx.rounding import Compute, Rounding
from registry.formats.onnx.steps import CutFinder
from registry.formats.onnx.undefined import UndefinedFinder
from registry.worker import wire
from registry.worker.backend import Backend, Evaluator, Node
from registry.worker.model import NARROW_DTYPES, Model, narrow_dtypes
from registry.worker.noise import (
    CHAOTIC,
    JUMPED,
    SMOOTH,
    Noise,
    measure_noise,
    says_something,
)
from registry.worker.session import blamed_as, flatten, to_tensors

# More runs give a steadier estimate, so a model that computes few values gets them.
_RUNS, _RUNS_IF_CHEAP, _CHEAP_WORK = 4, 12, 300_000
_loaded: dict[object, tuple[Evaluator, Borrower]] = {}


def measure(
    backend: Backend,
    model: Model,
    inputs: Mapping[str, Any],
    is_generated: bool,
    wants_cuts: bool,
    wants_smooth_noise: bool,
    threads: int = 1,
) -> dict[str, Any] | None:
    """Run a sample plainly and then disturbed. Return None if the backend cannot be watched.

    A generated sample that does something undefined raises ``RunError``.
    """
    loaded = load_evaluator(backend, model)
    if loaded is None:
        return None
    evaluator, borrower = loaded
    inputs = to_tensors(backend, inputs, narrow_dtypes(model.inputs))
    plain = Rounding(inputs)
    cuts = CutFinder(plain)
    undefined = UndefinedFinder(inputs.values())

    def watch(node: Node, values: list[Any], compute: Compute) -> list[Any]:
        outputs = (cuts if wants_cuts else plain)(node, values, compute)
        if is_generated:
            undefined.check_node(node, values, outputs)
        return outputs

    borrower.is_quick = False
    with blamed_as(RunError):
        outputs = evaluator.run(inputs, watch)
    undefined.check_outputs(outputs)
    borrower.is_quick = True
    count = _RUNS_IF_CHEAP if plain.work < _CHEAP_WORK else _RUNS
    count = count if wants_smooth_noise or plain.chosen else 0

    def noise_around(watcher: Rounding, results: Mapping[str, Any], way: str = "") -> Measured:
        shapes = {name: array.shape for name, array in _arrays(backend, results).items()}
        run = partial(_disturbed_run, backend, evaluator, inputs, way, shapes)
        runs, kinds = _disturbed_runs(run, evaluator, watcher, count, threads)
        measured = Measured(is_chaotic=watcher.has_quantizers and bool(kinds))
        for output, value in results.items():
            for name, array in flatten(backend, output, value):
                unit = unit_of(array) if output in watcher.rounded else 0
                values = (run.get(name) for run in runs)
                measured.arrays[name] = _widened(array)
                found = measure_noise(_widened(array), values, kinds.get(output, SMOOTH), unit)
                # Sequences and constants are not followed, so their own type counts too.
                precision = "float16" if array.dtype == np.float16 else "float32"
                measured.noise[name] = found and replace(
                    found,
                    follows_a_choice=output in watcher.chosen,
                    is_scalable=not watcher.has_half_weights,
                    precision=watcher.halves.get(output, precision),
                )
        return measured

    measured, fed = noise_around(plain, outputs), cuts.found()
    widest, saturation = replace(measured, noise=dict(measured.noise)), 0.0
    answers = [wire.digest(_arrays(backend, outputs))] if evaluator.saturations else []
    for way in evaluator.saturations:
        beside, alone = Rounding(inputs, plain=plain), Rounding(inputs)
        with blamed_as(RunError):
            answer = wire.digest(_arrays(backend, evaluator.run(inputs, beside, way)))
            if answer in answers:
                continue
            others = evaluator.run(inputs, alone, way)
        answers.append(answer)
        saturated = noise_around(alone, others, way)
        widest.allow(saturated, beside.kinds)
        # Where the model is cut, the scores behind a choice say more than its outcome does.
        saturation = max(saturation, measured.share_moved(saturated, counts_choices=not fed))
    allowance = {"noise": _as_data(widest.noise), "is_chaotic": widest.is_chaotic}
    return {
        "outputs": measured.arrays,
        "noise": _as_data(measured.noise),
        "constant": [output for output in outputs if output not in plain.variable],
        "is_chaotic": measured.is_chaotic,
        "has_uncut_jumps": plain.has_uncut_jumps,
        "saturation": saturation,
        "with_saturation": allowance if answers[1:] else {},
        "cuts": {name: _widened(value) for name, value in fed.items()},
        "cut_dtypes": {name: value.dtype.name for name, value in fed.items()},
        "uncut": cuts.uncut(),
        "branches": cuts.branches if cuts.is_nested else {},
    }


def _as_data(noises: Mapping[str, Noise | None]) -> dict[str, Any]:
    return {name: noise and vars(noise) for name, noise in noises.items()}


def live_feeders(
    backend: Backend, model: Model, inputs: Mapping[str, Any], outputs: Sequence[str]
) -> dict[str, dict[str, Any]]:
    """For each of those outputs, find the nearest computed tensors before it that say something."""
    loaded = load_evaluator(backend, model)
    sources: dict[str, Sequence[str]] = {}
    live: dict[str, Any] = {}
    rounding = Rounding(inputs)

    def watch(node: Node, values: list[Any], compute: Compute) -> list[Any]:
        results = rounding(node, values, compute)
        if node.is_nested or node.op_type in operators.SIZES:
            return results
        for name, result in zip(node.outputs, results, strict=False):
            sources[name] = node.inputs
            is_number = isinstance(result, np.ndarray) and result.dtype.kind in "fiu"
            if is_number and name in rounding.variable and says_something(result):
                live[name] = result.dtype.name, result.shape
        return results

    if loaded is not None:
        with blamed_as(RunError):
            loaded[0].run(to_tensors(backend, inputs, narrow_dtypes(model.inputs)), watch)
    feeders: dict[str, dict[str, Any]] = {}
    for output in outputs:
        feeders[output] = {}
        pending, seen = list(sources.get(output, ())), set()
        while pending:
            name = pending.pop()
            if name in live:
                feeders[output][name] = live[name]
            elif name not in seen:
                seen.add(name)
                pending += sources.get(name, ())
    return feeders


def load_evaluator(backend: Backend, model: Model) -> tuple[Evaluator, Borrower] | None:
    """Load a model, or reuse it from the last call, since each sample has a call of its own."""
    status = model.path.stat()
    key = model.path, status.st_ino, status.st_size, status.st_mtime_ns
    if key not in _loaded:
        _loaded.clear()
        borrower = Borrower(model.path)
        with blamed_as(LoadError):
            evaluator = backend.evaluator(model, borrower, _is_exact)
        if evaluator is None:
            return None
        _loaded[key] = evaluator, borrower
    return _loaded[key]


def _is_exact(node: Node) -> bool:
    """Return True if a node that has only constant inputs may be computed once, unwatched."""
    exact = operators.MOVES | operators.SIZES | operators.ARITHMETIC | operators.CHOICES
    return node.op_type in exact or node.op_type in ("QuantizeLinear", "ScatterND")


def _disturbed_runs(
    run: Callable[[Rounding], dict[str, Any]],
    evaluator: Evaluator,
    plain: Rounding,
    count: int,
    threads: int,
) -> tuple[list[dict[str, Any]], dict[str, int]]:
    """Return each run's outputs, and the worst that lay before each tensor in any of them."""
    runs: list[dict[str, Any]] = []
    kinds: dict[str, int] = {}
    if plain.has_steps and count:
        count = max(count, 2 * _RUNS)  # The two runs of a pair tell the same about smooth noise.
    is_costly = plain.work >= _CHEAP_WORK
    with ThreadPoolExecutor(threads if is_costly else 1) as pool:
        for first in range(0, count if plain.rounded else 0, _RUNS):
            if first and is_costly and _is_chaotic(evaluator, kinds):
                break  # Every element then has the same bound, which a few runs give well.
            numbers = range(first, first + _RUNS)
            roundings = [plain.disturbed(jitter_for(n, in_pairs=plain.has_steps)) for n in numbers]
            runs += pool.map(run, roundings)
            for rounding in roundings:
                for name, kind in rounding.kinds.items():
                    kinds[name] = max(kind, kinds.get(name, SMOOTH))
    return runs, kinds


def _disturbed_run(
    backend: Backend,
    evaluator: Evaluator,
    inputs: Mapping[str, Any],
    saturation: str,
    shapes: dict[str, Any],
    rounding: Rounding,
) -> dict[str, Any]:
    """Return a run's outputs, and drop from ``shapes`` those whose shape it has changed.

    Such an output has no noise to measure. Once all are like that, nothing is run.
    """
    arrays: dict[str, Any] = {}
    try:
        with blamed_as(RunError):
            if shapes:
                arrays = _arrays(backend, evaluator.run(inputs, rounding, saturation))
    except RunError:
        # A choice that goes another way can change a size, and leave nothing to compare.
        if JUMPED not in rounding.kinds.values():
            raise
    for name, shape in shapes.copy().items():
        if name not in arrays or arrays[name].shape != shape:
            shapes.pop(name, None)
    return arrays


def _arrays(backend: Backend, outputs: Mapping[str, Any]) -> dict[str, Any]:
    arrays = {}
    for output, value in outputs.items():
        for name, array in flatten(backend, output, value):
            arrays[name] = _widened(array)
    return arrays


def _widened(array: Any) -> Any:
    """Return bfloat16 and the 8-bit floats as the float32 in which samples hold them."""
    return array.astype(np.float32) if array.dtype.name in NARROW_DTYPES else array


def _is_chaotic(evaluator: Evaluator, kinds: Mapping[str, int]) -> bool:
    return all(kinds.get(name, SMOOTH) >= CHAOTIC for name in evaluator.output_names)


def jitter_for(number: int, *, in_pairs: bool) -> Jitter:
    """Make a run's errors. Opposite pairs make sure that a tie is seen to go both ways."""
    if in_pairs:
        return Jitter(number // 2, -1 if number % 2 else 1)
    return Jitter(number)
