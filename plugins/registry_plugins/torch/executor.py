"""Run a translated ONNX graph, one kernel a node."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from registry.errors import LoadError, RunError, UnsupportedError, describe
from registry.runtime import Model
from registry_plugins.torch.kernels import OPSETS, kernels


@dataclass(frozen=True)
class _Step:
    label: str
    kernel: Callable[..., Any]
    inputs: Sequence[str]
    outputs: Sequence[str]


class Graph:
    def __init__(self, model: Model, device: Any) -> None:
        graph = model.prepared
        table = kernels(graph["opset"])
        if lacking := sorted({node["operator"] for node in graph["nodes"]} - table.keys()):
            raise UnsupportedError(f"the torch executor has no operator {', '.join(lacking)}")
        if graph["opset"] not in OPSETS:
            raise UnsupportedError(
                f"the torch executor has opsets {OPSETS[0]} to {OPSETS[-1]}, not {graph['opset']}"
            )
        self._weights = {name: _native(array, device) for name, array in graph["weights"].items()}
        self._steps = [_step(node, table[node["operator"]], device) for node in graph["nodes"]]
        self._inputs = [spec.name for spec in model.inputs]
        self._outputs = [spec.name for spec in model.outputs]
        _check_wiring(self._steps, {*self._inputs, *self._weights, ""}, self._outputs)

    def __call__(self, inputs: Mapping[str, Tensor]) -> dict[str, Tensor]:
        if missing := [name for name in self._inputs if name not in inputs]:
            raise RunError(f"no value for the input {', '.join(missing)}")
        # A node leaves an optional input out by giving it no name.
        values = {**self._weights, **inputs, "": None}
        for step in self._steps:
            values.update(_run(step, values))
        return {name: values[name] for name in self._outputs}


def _step(node: Mapping[str, Any], kernel: Callable[..., Any], device: Any) -> _Step:
    label = f"{node['operator']} node {node['name'] or ', '.join(node['outputs'])!r}"
    attributes = {name: _native(value, device) for name, value in node["attributes"].items()}
    signature = inspect.signature(kernel)
    if "device" in signature.parameters:
        attributes["device"] = device
    if "generator" in signature.parameters:
        attributes["generator"] = _generator(attributes.pop("seed", None), device)
    if unknown := sorted(attributes.keys() - signature.parameters.keys()):
        raise UnsupportedError(f"{label}: the torch executor has no attribute {', '.join(unknown)}")
    try:
        signature.bind(*node["inputs"], **attributes)
    except TypeError as error:
        raise LoadError(f"{label}: {error}") from error
    return _Step(label, partial(kernel, **attributes), node["inputs"], node["outputs"])


def _check_wiring(steps: Sequence[_Step], known: set[str], outputs: Sequence[str]) -> None:
    for step in steps:
        if unknown := [name for name in step.inputs if name not in known]:
            raise LoadError(f"{step.label}: no input or earlier node gives {', '.join(unknown)}")
        known.update(step.outputs)
    if unknown := [name for name in outputs if name not in known]:
        raise LoadError(f"no node gives the output {', '.join(unknown)}")


def _run(step: _Step, values: Mapping[str, Any]) -> dict[str, Tensor]:
    try:
        result = step.kernel(*(values[name] for name in step.inputs))
    except NotImplementedError as error:
        # Also torch's own way to say that a kernel lacks a dtype.
        raise UnsupportedError(f"{step.label}: {error}") from error
    except Exception as error:
        raise RunError(f"{step.label}: {describe(error)}") from error
    results = result if isinstance(result, tuple) else (result,)
    if extra := [name for name in step.outputs[len(results) :] if name]:
        raise UnsupportedError(f"{step.label}: the torch executor has no output {', '.join(extra)}")
    return {name: tensor for name, tensor in zip(step.outputs, results, strict=False) if name}


def _native(value: Any, device: Any) -> Any:
    return torch.tensor(value, device=device) if isinstance(value, np.ndarray) else value


def _generator(seed: float | None, device: Any) -> Any:
    """One stream a node, which goes on from run to run."""
    generator = torch.Generator(device)
    if seed is None:
        generator.seed()
    else:
        generator.manual_seed(int(np.float32(seed).view(np.uint32)))
    return generator
