"""Turn a model's random operators into inputs, so that backends can be compared.

Each noise input has the sizes that are known before a run, and 1 for the rest, over which the
graph broadcasts it. So one model serves every batch size.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from registry.formats.arrays import Arrays
from registry.formats.onnx.functions import inline_functions
from registry.formats.onnx.graphs import (
    copy_of,
    dependents,
    inferred_specs,
    is_standard,
    replace_nodes,
    standard_opset,
)
from registry.formats.onnx.reading import all_nodes, subgraphs
from registry.worker.model import TensorSpec

RANDOM_OPERATORS = frozenset(
    {"RandomNormal", "RandomNormalLike", "RandomUniform", "RandomUniformLike"}
    | {"Multinomial", "Bernoulli"}
)
_Attributes = Mapping[str, Any]


@dataclass(frozen=True)
class Noise:
    name: str
    dtype: str
    shape: tuple[int, ...]
    distribution: str
    """A method of numpy's ``Generator`` that takes ``parameters`` and a size."""
    parameters: tuple[float, float]


@dataclass(frozen=True)
class Rewritten:
    proto: onnx.ModelProto
    noise: tuple[Noise, ...]
    operators: tuple[str, ...]
    outputs: tuple[str, ...]
    """The outputs that depend on randomness."""

    def draw(self, seed: int, number: int) -> Arrays:
        random = np.random.default_rng([seed, number])
        return {
            x.name: np.asarray(getattr(random, x.distribution)(*x.parameters, x.shape), x.dtype)
            for x in self.noise
        }


def random_operators(proto: onnx.ModelProto) -> set[str]:
    operators = {node.op_type for node in all_nodes(proto) if is_standard(node, RANDOM_OPERATORS)}
    if _training_dropouts(proto):
        operators.add("Dropout")
    return operators


def derandomize(proto: onnx.ModelProto) -> Rewritten | None:
    """Turn the random draws into inputs. Return None if there are none."""
    operators = random_operators(proto)
    if not operators:
        return None
    changed = copy_of(proto)
    inline_functions(changed)
    rewriter = _Rewriter(
        inferred_specs(changed), _training_dropouts(changed), standard_opset(proto)
    )
    rewriter.rewrite(changed.graph)
    for each in rewriter.noise:
        element = _element_type(each.dtype)
        changed.graph.input.append(helper.make_tensor_value_info(each.name, element, each.shape))
    random = dependents(changed.graph, (each.name for each in rewriter.noise))
    outputs = tuple(output.name for output in proto.graph.output if output.name in random)
    return Rewritten(changed, tuple(rewriter.noise), tuple(sorted(operators)), outputs)


def _training_dropouts(proto: onnx.ModelProto) -> set[str]:
    """The first outputs of the Dropout nodes that are fixed in training mode."""
    nodes = list(all_nodes(proto))
    stored = {x.name: x for x in proto.graph.initializer}
    stored |= {x.output[0]: y.t for x in nodes if x.op_type == "Constant" for y in x.attribute}
    true = {
        name
        for name, x in stored.items()
        if x.data_type == TensorProto.BOOL and (any(x.int32_data) or any(x.raw_data))
    }
    return {x.output[0] for x in nodes if is_standard(x, ["Dropout"]) and true & {*x.input[2:]}}


@dataclass
class _Rewriter:
    specs: Mapping[str, TensorSpec]
    dropouts: set[str]
    opset: int
    noise: list[Noise] = field(default_factory=list)

    def rewrite(self, graph: onnx.GraphProto) -> None:
        nodes: list[onnx.NodeProto] = []
        for node in graph.node:
            for inner in subgraphs(node):
                self.rewrite(inner)
            is_random = is_standard(node, RANDOM_OPERATORS) or self.dropouts & {*node.output}
            nodes += self._replace(node) if is_random else [node]
        replace_nodes(graph, nodes)

    def _replace(self, node: onnx.NodeProto) -> Iterator[onnx.NodeProto]:
        given = {each.name: helper.get_attribute_value(each) for each in node.attribute}
        spec = self.specs.get(node.input[0]) if node.input else None
        dtype = spec.dtype if spec and spec.dtype else "float32"
        sizes = given.get("shape") or (spec and spec.shape) or ()
        shape = tuple(size if isinstance(size, int) else 1 for size in sizes)
        match node.op_type:
            case "Multinomial":
                return self._multinomial(node, given, dtype, shape)
            case "Dropout":
                return self._dropout(node, dtype, shape)
            case "Bernoulli":
                return self._bernoulli(node, given, dtype, shape)
        return self._normal_or_uniform(node, given, dtype, shape)

    def _multinomial(
        self, node: onnx.NodeProto, given: _Attributes, dtype: str, shape: tuple[int, ...]
    ) -> Iterator[onnx.NodeProto]:
        """The arg-max of log-probabilities plus Gumbel noise is a draw from them."""
        result = node.output[0]
        draws = [f"{result}/draw{n}" for n in range(given.get("sample_size", 1))]
        for draw in draws:
            gumbel = self._input(dtype, (1, *shape[1:]), "gumbel", (0, 1))
            yield _step("Add", [node.input[0], gumbel], f"{draw}/scores")
            yield _step("ArgMax", [f"{draw}/scores"], draw, axis=1, keepdims=1)
        yield _step("Concat", draws, f"{result}/draws", axis=1)
        yield _step("Cast", [f"{result}/draws"], result, to=given.get("dtype", TensorProto.INT32))

    def _dropout(
        self, node: onnx.NodeProto, dtype: str, shape: tuple[int, ...]
    ) -> Iterator[onnx.NodeProto]:
        x, ratio = node.input[:2]
        result, element = node.output[0], _element_type(dtype)
        mask = "".join(node.output[1:]) or f"{result}/mask"
        uniform = self._input(dtype, shape, "uniform", (0, 1))
        if not ratio:
            ratio = f"{result}/half"
            yield _step("Constant", [], ratio, value_float=0.5)
        one = numpy_helper.from_array(np.ones((), dtype))
        yield _step("Constant", [], f"{result}/1", value=one)
        yield _step("Cast", [ratio], f"{result}/ratio", to=element)
        yield _step("Shape", [x], f"{result}/shape")
        yield _step("Expand", [uniform, f"{result}/shape"], f"{result}/noise")
        yield _step("GreaterOrEqual", [f"{result}/noise", f"{result}/ratio"], mask)
        yield _step("Cast", [mask], f"{result}/kept", to=element)
        yield _step("Sub", [f"{result}/1", f"{result}/ratio"], f"{result}/share")
        yield _step("Div", [f"{result}/kept", f"{result}/share"], f"{result}/scale")
        yield _step("Mul", [x, f"{result}/scale"], result)

    def _bernoulli(
        self, node: onnx.NodeProto, given: _Attributes, dtype: str, shape: tuple[int, ...]
    ) -> Iterator[onnx.NodeProto]:
        result, element = node.output[0], given.get("dtype", _element_type(dtype))
        uniform = self._input(dtype, shape, "uniform", (0, 1))
        yield _step("Less", [uniform, node.input[0]], f"{result}/drawn")
        yield _step("Cast", [f"{result}/drawn"], result, to=element)

    def _normal_or_uniform(
        self, node: onnx.NodeProto, given: _Attributes, dtype: str, shape: tuple[int, ...]
    ) -> Iterator[onnx.NodeProto]:
        result = node.output[0]
        if "dtype" in given:
            dtype = helper.tensor_dtype_to_np_dtype(given["dtype"]).name
        if "Normal" in node.op_type:
            law = "normal", (given.get("mean", 0), given.get("scale", 1))
        else:
            law = "uniform", (given.get("low", 0), given.get("high", 1))
        noise = self._input(dtype, shape, *law)
        if node.input and self.opset < 8:
            # There is no Expand yet. Nothing is greater than itself, so this adds zeros.
            yield _step("Cast", [node.input[0]], f"{result}/float", to=TensorProto.FLOAT)
            yield _step("Greater", [f"{result}/float"] * 2, f"{result}/never")
            yield _step("Cast", [f"{result}/never"], f"{result}/zeros", to=_element_type(dtype))
            yield _step("Add", [f"{result}/zeros", noise], result)
        elif node.input:
            yield _step("Shape", [node.input[0]], f"{result}/shape")
            yield _step("Expand", [noise, f"{result}/shape"], result)
        else:
            yield _step("Identity", [noise], result)

    def _input(
        self, dtype: str, shape: tuple[int, ...], distribution: str, parameters: tuple[float, float]
    ) -> str:
        name = f"registry_noise_{len(self.noise)}"
        self.noise.append(Noise(name, dtype, shape, distribution, parameters))
        return name


def _step(operator: str, inputs: list[str], output: str, **attributes: Any) -> onnx.NodeProto:
    return helper.make_node(operator, inputs, [output], f"{output}/{operator}", **attributes)


def _element_type(dtype: str) -> int:
    return int(helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))
