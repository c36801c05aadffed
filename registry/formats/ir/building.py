"""The ONNX graph that a translation writes, and what the rule for one layer works with."""

import math
from collections.abc import Sequence
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np
import onnx

from registry.errors import UnsupportedError
from registry.formats.ir.folding import folded
from registry.formats.ir.reading import Layer, Port
from registry.support.files import open_regular
from registry.worker.model import NARROW_DTYPES, PLAIN_DTYPES

OPSET = 17
UNKNOWN_DOMAIN = "untranslated"
# Shape inference needs the values of small constants. Larger ones stay in the .bin file.
_INLINE_BYTES = 1024
# Both formats pack these two to a byte, with the first in the low half.
FOUR_BIT_TYPES = {
    "int4": onnx.TensorProto.INT4,
    "uint4": onnx.TensorProto.UINT4,
    "nf4": onnx.TensorProto.UINT4,
}


def element_type(dtype: str) -> int:
    """Return ONNX's code for a type. Those under 8 bits are packed in ways of their own."""
    if dtype == "string":
        return int(onnx.TensorProto.STRING)
    if dtype not in PLAIN_DTYPES | NARROW_DTYPES:
        raise UnsupportedError(f"it has no tensors of {dtype or 'unknown type'}")
    return int(onnx.helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))


class Builder:
    def __init__(self, side_files: Sequence[Path]) -> None:
        self.graph = onnx.GraphProto(name="translated")
        self.tensors: dict[Port, str] = {}
        self.values: dict[Port, Any] = {}
        """The small constants."""
        self._side_files = side_files
        self._numbers = count()

    def tensor_of(self, port: Port) -> str:
        if port not in self.tensors:
            raise UnsupportedError(f"it lacks an output of {port.layer.kind}")
        return self.tensors[port]

    def new_name(self, layer: Layer) -> str:
        return f"{layer.name}/{next(self._numbers)}"

    def add_unknown(self, layer: Layer) -> None:
        """Stand in for a layer that has no translation, with a node that nothing can run."""
        inputs = [self.tensors.get(port, "") for port in layer.inputs]
        outputs = [self.new_name(layer) for _ in range(len(layer.outputs) or 1)]
        self.graph.node.add(op_type="Unknown", domain=UNKNOWN_DOMAIN, input=inputs, output=outputs)
        self.tensors.update(zip(layer.outputs, outputs, strict=False))

    def add_stored(self, port: Port, offset: int, size: int) -> str:
        """Add a constant from the .bin file."""
        code = FOUR_BIT_TYPES.get(port.dtype) or element_type(port.dtype)
        shape = [length or 0 for length in port.shape]
        if port.dtype == "string":
            raise UnsupportedError("it has no constants of text")
        is_packed = port.dtype in FOUR_BIT_TYPES
        width = 0.5 if is_packed else np.dtype(port.dtype).itemsize
        if size != math.ceil(math.prod(shape) * width) and 0 not in shape:
            raise ValueError("its size is not that of its shape")
        name = self.new_name(port.layer)
        tensor = self.graph.initializer.add(name=name, data_type=code, dims=shape)
        if 0 not in shape and size > _INLINE_BYTES:
            tensor.data_location = onnx.TensorProto.EXTERNAL
            place = {"location": self._side_files[0].name, "offset": offset, "length": size}
            for key, value in place.items():
                tensor.external_data.add(key=key, value=str(value))
            return name
        if 0 not in shape:
            with open_regular(self._side_files[0]) as weights:
                weights.seek(offset)
                tensor.raw_data = weights.read(size)
        if not is_packed:
            self.values[port] = np.frombuffer(tensor.raw_data, port.dtype).reshape(shape)
        return name


class Step:
    """One layer. Each attribute must be read, so that none can be overlooked."""

    def __init__(self, builder: Builder, layer: Layer) -> None:
        self.builder, self.layer = builder, layer
        self.inputs = [builder.tensor_of(port) for port in layer.inputs]
        self._unread = dict(layer.attributes)
        if layer.kind != "Convert" and any(port.dtype in FOUR_BIT_TYPES for port in layer.inputs):
            raise self.refusal("inputs of 4 bits")

    @property
    def dtype(self) -> str:
        """The type of the layer's first output."""
        return self.layer.outputs[0].dtype

    def rank(self, position: int) -> int:
        return len(self.layer.inputs[position].shape)

    def text(self, name: str, default: str = "") -> str:
        return self.exact_text(name, default).strip().lower()

    def exact_text(self, name: str, default: str = "") -> str:
        return self._unread.pop(name, default)

    def ignore(self, *names: str) -> None:
        for name in names:
            self._unread.pop(name, None)

    def flag(self, name: str, default: bool = False) -> bool:
        return self.choice(name, str(default).lower(), "true", "false", "1", "0") in ("true", "1")

    def integers(self, name: str) -> list[int]:
        return [int(word) for word in self.text(name).replace(",", " ").split()]

    def choice(self, name: str, *allowed: str) -> str:
        """Read an attribute that must have one of those values. The first is its default."""
        value = self.text(name, allowed[0])
        if value not in allowed:
            raise self.refusal(f"{name}={value}")
        return value

    def value(self, position: int) -> Any:
        """Return an input that must be a constant, as an array."""
        builder, port = self.builder, self.layer.inputs[position]
        if port in builder.values:
            return builder.values[port]
        value = folded(builder.graph, builder.tensors, port, OPSET)
        if value is None:
            raise self.refusal(f"a computed input {position}")
        return np.asarray(value)

    def indices(self, position: int) -> str:
        """Return an input as ONNX wants axes, shapes and bounds: a vector of int64."""
        if self.layer.inputs[position] in self.builder.values:
            return self.constant(self.value(position).reshape(-1), "int64")
        tensor = self.cast(self.inputs[position], "int64")
        if self.rank(position) == 1:
            return tensor
        return self.add("Reshape", tensor, self.constant([-1], "int64"))

    def constant(self, value: Any, dtype: str | None = None) -> str:
        """Add a constant, by default of the layer's type."""
        name, array = self.builder.new_name(self.layer), np.asarray(value, dtype or self.dtype)
        self.builder.graph.initializer.append(onnx.numpy_helper.from_array(array, name))
        return name

    def cast(self, tensor: str, dtype: str) -> str:
        return self.add("Cast", tensor, to=element_type(dtype))

    def add(self, operator: str, *inputs: str, **attributes: Any) -> str:
        return self.add_many(operator, inputs, 1, **attributes)[0]

    def add_many(
        self, operator: str, inputs: Sequence[str], outputs: int, **attributes: Any
    ) -> list[str]:
        names = [self.builder.new_name(self.layer) for _ in range(outputs)]
        node = onnx.helper.make_node(operator, inputs, names, names[0], **attributes)
        self.builder.graph.node.append(node)
        return names

    def refusal(self, what: str) -> UnsupportedError:
        return UnsupportedError(f"it has no {self.layer.kind} with {what}")

    def finish(self, results: Sequence[str]) -> None:
        """Give the layer's first outputs their tensors. Reading any other is refused."""
        if self._unread:
            raise self.refusal(", ".join(self._unread))
        self.builder.tensors.update(zip(self.layer.outputs, results, strict=False))
