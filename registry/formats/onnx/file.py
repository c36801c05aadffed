"""An ONNX model that has been read, and the changed copies that can be made of it."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property
from pathlib import Path

import onnx

from registry.formats.model_format import (
    Arrays,
    Derandomized,
    Generated,
    ModelFile,
    ModelSummary,
    Piece,
    Sizes,
)
from registry.formats.onnx import exposing, graphs
from registry.formats.onnx.cutting import Source
from registry.formats.onnx.functions import inline_functions
from registry.formats.onnx.generating.narrow import generate_rounded_inputs
from registry.formats.onnx.places import INSIDE
from registry.formats.onnx.randomness import derandomize, random_operators
from registry.formats.onnx.reading import (
    all_nodes,
    describe_model,
    read_outline,
    read_proto,
    tensor_spec,
)
from registry.formats.onnx.summary import summarize_model
from registry.formats.onnx.tapes import FIRST_OPSET, cut_in_loops
from registry.hooks.backends import ModelFacts
from registry.support.findings import Finding
from registry.worker.model import Model, TensorSpec, has_narrow_types


class OnnxFile(ModelFile):
    is_described = True
    drivers = "registry.formats.onnx.measuring"

    def __init__(self, model: Model, outline: onnx.ModelProto, *, is_whole: bool = True) -> None:
        super().__init__(model)
        self.outline = outline
        """The model, perhaps without the values of its large weights."""
        self._is_whole = is_whole

    @cached_property
    def proto(self) -> onnx.ModelProto:
        """The whole model. Most checks make no copy of it, and so never read this."""
        return self.outline if self._is_whole else read_proto(self.model.path)

    def facts(self) -> ModelFacts:
        return ModelFacts(
            operators=sorted({graphs.qualified_name(node) for node in all_nodes(self.outline)}),
            opsets={
                opset.domain or "ai.onnx": opset.version for opset in self.outline.opset_import
            },
        )

    def summary(self, path: Path) -> ModelSummary:
        return summarize_model(self.outline, self.model, path)

    def findings(self, name: str) -> list[Finding]:
        findings = []
        for output in graphs.dangling_outputs(self.outline.graph):
            message = f"nothing in it produces its output {output!r}"
            findings.append(Finding("output-not-produced", "error", name, None, message))
        return findings

    def contradiction(self) -> str | None:
        return graphs.structural_fault(self.proto)

    def overridable(self) -> list[TensorSpec]:
        required = {spec.name for spec in self.model.inputs}
        specs = [tensor_spec(value) for value in self.outline.graph.input]
        # Before IR version 4 every weight had to be an input, and backends take none of them.
        return [
            spec for spec in specs if spec.name not in required and self.outline.ir_version >= 4
        ]

    def generate_inputs(
        self, *, count: int, seed: int, sizes: Sizes, accepts: Callable[[Arrays], bool]
    ) -> Iterator[Generated]:
        return generate_rounded_inputs(
            self.outline, self.model, count=count, seed=seed, sizes=sizes, accepts=accepts
        )

    def without_randomness(self, folder: Path) -> Derandomized | None:
        fixed = derandomize(self.proto) if random_operators(self.outline) else None
        if fixed is None:
            return None
        model = graphs.save_variant(fixed.proto, self.model, folder / "derandomized.onnx")
        file = OnnxFile(model, fixed.proto)
        return Derandomized(file, fixed.operators, fixed.outputs, fixed.draw)

    def exposing(self, tensors: Sequence[TensorSpec], stem: Path) -> Model:
        copy = self._inlined()
        for spec in tensors:
            exposing.expose(copy.graph, spec)
        return graphs.save_variant(copy, self.model, stem.with_suffix(".onnx"))

    def cut_at(
        self, tensors: Mapping[str, TensorSpec], branches: Mapping[str, bool], stem: Path
    ) -> Model:
        copy = self._inlined()
        exposing.take_branches(copy.graph, branches)
        tapes = {name: spec for name, spec in tensors.items() if INSIDE in name}
        if tapes:
            cut_in_loops(copy.graph, tapes, graphs.standard_opset(copy))
        exposing.cut_at(copy.graph, {name: tensors[name] for name in tensors if name not in tapes})
        return graphs.save_variant(copy, self.model, stem.with_suffix(".onnx"))

    def can_cut_at(self, tensor: str) -> bool:
        return INSIDE not in tensor or graphs.standard_opset(self.outline) >= FIRST_OPSET

    def _inlined(self) -> onnx.ModelProto:
        copy = graphs.copy_of(self.proto)
        inline_functions(copy)
        return copy

    def as_piece(self, inputs: Arrays) -> Piece | None:
        if has_narrow_types(self.model):
            return None  # A piece takes its types from arrays, and those are float32.
        return Source(self.model, self.proto).whole(inputs)

    def header_only(self, folder: Path) -> Model:
        proto = graphs.copy_of(self.outline)
        source = onnx.helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, [1])
        result = onnx.helper.make_tensor_value_info("y", onnx.TensorProto.FLOAT, [1])
        nodes = [onnx.helper.make_node("Identity", ["x"], ["y"])]
        proto.graph.CopyFrom(onnx.helper.make_graph(nodes, "header", [source], [result]))
        del proto.functions[:]
        return graphs.save_variant(proto, self.model, folder / "header.onnx")


def read_onnx(path: Path) -> OnnxFile:
    outline, is_whole = read_outline(path)
    return OnnxFile(describe_model(outline, path), outline, is_whole=is_whole)
