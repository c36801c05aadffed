"""Measure what float16 rounding does to a model, since backends round at different steps."""

from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper

from registry.checks.models.draft import Draft
from registry.checks.models.oracles import Oracle, Oracles
from registry.models import graphs
from registry.models.reading import subgraphs
from registry.runtime.compare import tolerances

_MARGIN = 4
# Of an output's largest value. A flipped choice moves an output far more than rounding does.
_MOST_SHARE = 0.02


def allow_rounding(draft: Draft, oracle: Oracle, oracles: Oracles) -> None:
    """Give each output an ``atol`` from how far it moves when the oracle computes in float32."""
    check = draft.check
    if not draft.proto or check.expected or (check.rtol, check.atol) != (None, None):
        return
    if not _has_halves(draft.proto.graph):
        return
    wide = graphs.copy_of(draft.proto)
    _widen(wide.graph)
    model = graphs.save_variant(wide, draft.model, draft.folder / "widened.onnx")
    feeds = [
        {name: x.astype(np.float32) if x.dtype == np.float16 else x for name, x in feed.items()}
        for feed in (sample.feed for sample in draft.samples)
    ]
    for sample, answer in zip(draft.samples, oracles.compute(oracle, model, feeds), strict=True):
        for name, value in sample.expected.items() if isinstance(answer, dict) else ():
            if value.dtype.kind == "f" and name in answer and value.shape == answer[name].shape:
                sample.rounding[name] = _allowance(value, answer[name])


def _allowance(value: Any, precise: Any) -> float:
    finite = np.isfinite(value) & np.isfinite(precise)
    kept = value[finite].astype(np.float64)
    moved, largest = (np.abs(x).max(initial=0) for x in (kept - precise[finite], kept))
    return float(
        tolerances(value.dtype, None, None)[1] + min(_MARGIN * moved, _MOST_SHARE * largest)
    )


def _has_halves(graph: onnx.GraphProto) -> bool:
    types = {x.type.tensor_type.elem_type for x in graph.input}
    types |= {x.data_type for x in graph.initializer}
    types |= {x.i for node in graph.node for x in node.attribute if x.name == "to"}
    return TensorProto.FLOAT16 in types


def _widen(graph: onnx.GraphProto) -> None:
    """Stored values are cast as it runs, because they may be in side files."""

    def cast(name: str) -> onnx.NodeProto:
        return helper.make_node("Cast", [f"{name}/half"], [name], to=TensorProto.FLOAT)

    halves = [x for x in graph.initializer if x.data_type == TensorProto.FLOAT16]
    nodes = [cast(x.name) for x in halves]
    declared = {x.name: x for x in graph.input}
    for weight in halves:
        if weight.name in declared:
            graph.input.remove(declared[weight.name])
        weight.name += "/half"
    for node in graph.node:
        nodes.append(node)
        for inner in subgraphs(node):
            _widen(inner)
        for attribute in node.attribute:
            if attribute.name in ("to", "dtype") and attribute.i == TensorProto.FLOAT16:
                attribute.i = TensorProto.FLOAT
            elif attribute.t.data_type == TensorProto.FLOAT16:
                nodes.append(cast(node.output[0]))
                node.output[0] += "/half"
    graphs.replace_nodes(graph, nodes)
    del graph.value_info[:]
    for value in (*graph.input, *graph.output):
        if value.type.tensor_type.elem_type == TensorProto.FLOAT16:
            value.type.tensor_type.elem_type = TensorProto.FLOAT
