"""Tell the reference the codes behind a product that OpenVINO may compute in integers."""

from typing import Any

from registry.formats.ir.building import Step
from registry.formats.ir.quantised import holds_codes, quantizer_of
from registry.formats.ir.reading import Layer, Port
from registry.formats.onnx.liberties import DOMAIN


def add_product(step: Step, operator: str, left: str, right: str, **attributes: Any) -> str:
    """Add the Conv or MatMul of a layer's first two inputs, which are now those tensors.

    If both hold codes of 8 bits, the node also gets their steps, so that the reference can saturate
    its sums as a processor without VNNI does.
    """
    quantizer, right_steps = quantizer_of(step.layer.inputs[0]), None
    if quantizer and quantizer.attributes["levels"] == "256":
        right_steps = _steps_of_weights(step, step.layer.inputs[1])
    if quantizer is None or right_steps is None:
        return step.add(operator, left, right, **attributes)
    low = step.builder.tensor_of(quantizer.inputs[3])
    codes = [low, _step_of(step, quantizer), right_steps]
    return step.add(operator, left, right, *codes, domain=DOMAIN, **attributes)


def _steps_of_weights(step: Step, port: Port) -> str | None:
    """Return what the signed codes behind a tensor are multiplied by, if it has such codes."""
    layer = quantizer_of(port) or port.layer
    while layer.kind in ("Convert", "Reshape", "Transpose"):
        layer = layer.inputs[0].layer
    if layer.kind == "FakeQuantize" and layer.attributes["levels"] in ("255", "256"):
        return _step_of(step, layer)
    if layer.kind == "Multiply" and holds_codes(layer.inputs[0].layer):
        return step.cast(step.builder.tensor_of(layer.inputs[1]), "float32")
    return None


def _step_of(step: Step, quantizer: Layer) -> str:
    low, high = map(step.builder.tensor_of, quantizer.inputs[3:])
    last = step.constant(int(quantizer.attributes["levels"]) - 1, "float32")
    return step.add("Div", step.add("Sub", high, low), last)
