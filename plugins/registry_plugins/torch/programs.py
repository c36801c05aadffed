"""Load torch's own model files. Opening one can run its code, so only a worker does it.

Reproducers' scripts hold a copy of this file, so it imports nothing of ours but errors.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from registry.errors import FeedError, LoadError, describe

Program = Callable[[Mapping[str, Tensor]], dict[str, Tensor]]


def load_program(path: Path, device: Any) -> Program:
    load = _load_exported if path.suffix.lower() == ".pt2" else _load_script
    names, call = load(path, device)
    return lambda inputs: _name_outputs(call(_name_inputs(inputs, names)))


def _load_exported(path: Path, device: Any) -> tuple[list[str], Callable[..., Any]]:
    from torch.export.graph_signature import ConstantArgument, InputKind
    from torch.export.passes import move_to_device_pass

    with path.open("rb") as file:
        program = move_to_device_pass(torch.export.load(file), device)
    module = program.module()
    specs = program.graph_signature.input_specs
    leaves = [spec.arg for spec in specs if spec.kind == InputKind.USER_INPUT]
    # Arguments that are not tensors were fixed at export, yet must still be passed.
    fixed = {leaf.name: leaf.value for leaf in leaves if isinstance(leaf, ConstantArgument)}
    names = [leaf.name for leaf in leaves if leaf.name not in fixed]

    def call(inputs: Mapping[str, Tensor]) -> Any:
        _require(names, inputs)
        values = {**fixed, **inputs}
        args, kwargs = program.call_spec.in_spec.unflatten([values[leaf.name] for leaf in leaves])
        return module(*args, **kwargs)

    return names, call


def _load_script(path: Path, device: Any) -> tuple[list[str], Callable[..., Any]]:
    try:
        module = torch.jit.load(path, map_location=device).eval()
    except RuntimeError as error:
        cause = "torch cannot load it as TorchScript, which a torch.save checkpoint is not"
        raise LoadError(f"{cause}: {describe(error)}") from error
    _self, *arguments = module.forward.schema.arguments

    def call(inputs: Mapping[str, Tensor]) -> Any:
        _require([each.name for each in arguments if not each.has_default_value()], inputs)
        return module(**inputs)

    return [argument.name for argument in arguments], call


def _require(names: Sequence[str], inputs: Mapping[str, Tensor]) -> None:
    if missing := [name for name in names if name not in inputs]:
        raise FeedError(f"no value for the input {', '.join(missing)}")


def _name_inputs(inputs: Mapping[str, Tensor], names: Sequence[str]) -> dict[str, Tensor]:
    # A program may write to its inputs, whose memory is the caller's.
    tensors = [tensor.clone() for tensor in inputs.values()]
    if inputs.keys() <= set(names):
        return dict(zip(inputs, tensors, strict=True))
    # Where only some names fit, going by order could swap two inputs unseen.
    if inputs.keys() & set(names) or len(inputs) > len(names):
        raise FeedError(f"the model takes {', '.join(names) or 'nothing'}, not {', '.join(inputs)}")
    return dict(zip(names, tensors, strict=False))


def _name_outputs(result: Any) -> dict[str, Tensor]:
    if isinstance(result, Mapping):
        return _flatten(result, "")
    tensors = _flatten(result, "").values()
    return {f"output_{index}": tensor for index, tensor in enumerate(tensors)}


def _flatten(value: Any, name: str) -> dict[str, Tensor]:
    if value is None:
        return {}
    if not isinstance(value, (Mapping, list, tuple)):
        return {name: torch.as_tensor(value)}
    flat = {}
    for key, item in value.items() if isinstance(value, Mapping) else enumerate(value):
        flat.update(_flatten(item, f"{name}.{key}" if name else str(key)))
    return flat
