"""Cut a smaller model out of a larger one."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from registry.formats.arrays import Arrays, fits_shape
from registry.formats.onnx.graphs import dependents, inferred_specs, reads, save_variant, upstream
from registry.formats.onnx.reading import all_tensors, read_proto
from registry.worker.model import Model, TensorSpec

_LARGEST_INLINED = 2**30


@dataclass(frozen=True)
class Source:
    """The model that pieces are cut from."""

    model: Model
    proto: onnx.ModelProto

    @cached_property
    def specs(self) -> dict[str, TensorSpec]:
        return inferred_specs(self.proto)

    @cached_property
    def stored(self) -> dict[str, onnx.TensorProto | onnx.NodeProto]:
        """Weights and Constant nodes, which go wherever they are needed and are not counted."""
        graph = self.proto.graph
        constants = {node.output[0]: node for node in graph.node if node.op_type == "Constant"}
        return {**{weight.name: weight for weight in graph.initializer}, **constants}

    @cached_property
    def variable(self) -> set[str]:
        graph = self.proto.graph
        return dependents(graph, (x.name for x in graph.input if x.name not in self.stored))

    def whole(self, inputs: Arrays) -> "OnnxPiece":
        nodes = []
        for position, original in enumerate(self.proto.graph.node):
            if original.op_type != "Constant":
                nodes.append(node := onnx.NodeProto())
                node.CopyFrom(original)
                node.name = node.name or f"{node.op_type}_{position}"
        outputs = tuple(output.name for output in self.proto.graph.output)
        return OnnxPiece(self, tuple(nodes), inputs, outputs)


@dataclass(frozen=True)
class OnnxPiece:
    """Implements ``Piece``."""

    source: Source
    nodes: tuple[onnx.NodeProto, ...]
    values: Arrays
    """What it is fed, and the constants that removed nodes used to compute."""
    outputs: tuple[str, ...]

    @property
    def inputs(self) -> Arrays:
        return {name: self.values[name] for name in self.needs() if self._is_fed(name)}

    def __len__(self) -> int:
        return len(self.nodes)

    def describe(self) -> list[tuple[str, str, str]]:
        described = []
        for node in self.nodes:
            line = f"{', '.join(node.output)} = {node.op_type}({', '.join(node.input)})"
            described.append((node.name, node.op_type, line))
        return described

    def trimmed(self) -> "OnnxPiece":
        piece = self.computing(self.outputs)
        specs = self.source.model.outputs
        packed = {spec.name for spec in specs if spec.dtype in ("sequence", "map")}
        if not packed:
            return piece
        return piece.keeping([node for node in piece.nodes if packed.isdisjoint(node.output)])

    def without(self, stretch: slice) -> "OnnxPiece":
        return self.keeping(self.nodes[: stretch.start] + self.nodes[stretch.stop :])

    def save(self, stem: Path, results: Arrays | None = None) -> Model:
        return save_variant(self.to_proto(results), self.source.model, stem.with_suffix(".onnx"))

    def standalone(self, model: Model) -> bytes | None:
        proto = read_proto(model.path)
        values = sum(math.prod(tensor.dims) for tensor in all_tensors(proto))
        if 8 * values >= _LARGEST_INLINED:  # Eight bytes a value is the most that weights take.
            return None
        onnx.load_external_data_for_model(proto, str(model.path.parent))
        return bytes(proto.SerializeToString())

    def needs(self) -> list[str]:
        """Name the tensors that come from outside its nodes."""
        made = {name for node in self.nodes for name in node.output}
        used = [*(name for node in self.nodes for name in reads(node)), *self.outputs]
        return [name for name in dict.fromkeys(used) if name not in made]

    def missing(self) -> list[str]:
        return [x for x in self.needs() if x not in self.values and x not in self.source.stored]

    def keeping(self, nodes: Sequence[onnx.NodeProto]) -> "OnnxPiece":
        """Keep those nodes. Only loose ends become outputs, since an output stops a fusion."""
        used = {name for node in nodes for name in reads(node)}
        wanted = {*self.outputs, *(name for node in self.nodes for name in reads(node))}
        made = (name for node in nodes for name in node.output if name in wanted)
        outputs = tuple(name for name in made if name not in used or name in self.outputs)
        return replace(self, nodes=tuple(nodes)).computing(outputs)

    def computing(self, tensors: Iterable[str]) -> "OnnxPiece":
        outputs = tuple(tensors)
        nodes = tuple(self.nodes[at] for at in upstream(self.nodes, outputs))
        return replace(self, nodes=nodes, outputs=outputs)

    def given(self, values: Mapping[str, Any]) -> "OnnxPiece":
        known = {**self.values, **values}
        return replace(self, values={name: known[name] for name in self.needs() if name in known})

    def to_proto(self, results: Mapping[str, Any] | None = None) -> onnx.ModelProto:
        """``results`` gives the outputs their types where inference cannot."""
        original = self.source.proto
        proto = onnx.ModelProto(
            ir_version=max(original.ir_version, 4),
            opset_import=original.opset_import,
            functions=original.functions,
            producer_name="registry",
        )
        graph = proto.graph
        graph.name = "reduced"
        for name in self.needs():
            stored = self.source.stored.get(name)
            if isinstance(stored, onnx.NodeProto):
                graph.node.append(stored)
            elif stored is not None:
                graph.initializer.append(stored)
            elif self._is_fed(name):
                graph.input.append(self._declare(name, self.values[name]))
            else:
                graph.initializer.append(numpy_helper.from_array(self.values[name], name))
        graph.node.extend(self.nodes)
        graph.output.extend(
            self._declare(x, (results or {}).get(x), is_output=True) for x in self.outputs
        )
        return proto

    def _is_fed(self, name: str) -> bool:
        return name in self.source.variable

    def _declare(self, name: str, value: Any, *, is_output: bool = False) -> onnx.ValueInfoProto:
        spec = self.source.specs.get(name)
        if value is None:
            if spec is None or spec.dtype in ("", "sequence", "map", "optional", "string"):
                return onnx.ValueInfoProto(name=name)
            dtype, shape = np.dtype(spec.dtype), None
        elif spec and spec.shape is not None and fits_shape(value.shape, spec.shape):
            # Whether a size is symbolic decides what some optimisers do.
            dtype, shape = value.dtype, spec.shape
        else:
            dtype, shape = value.dtype, (None,) * value.ndim if is_output else value.shape
        return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(dtype), shape)
