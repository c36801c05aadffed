"""What can be said of an ONNX model before any release runs it."""

from dataclasses import dataclass
from pathlib import Path

import onnx

from registry.hooks.backends import ModelFacts
from registry.models import graphs
from registry.models.contract import Contract
from registry.models.policy_outputs import CONSTANTS, Outputs, Run, declared_outputs, read_outputs
from registry.models.policy_rules import (
    Fault,
    Inputs,
    is_deterministic,
    is_new_style,
    policy_faults,
    variants,
)
from registry.models.reading import all_nodes
from registry.runtime import names
from registry.runtime.inputs import listed_inputs
from registry.runtime.model import Model
from registry.support.findings import Finding

_ACTIONS = (names.CONTINUOUS, names.DISCRETE)


@dataclass(frozen=True)
class Review:
    facts: ModelFacts
    contract: Contract | None
    """None unless it is an ML-Agents policy."""
    findings: list[Finding]


def review_model(
    proto: onnx.ModelProto, model: Model, subject: str, run: Run, folder: Path
) -> Review:
    """Findings name the file ``subject``. A policy is run once, from a copy in ``folder``."""
    faults: list[Fault] = [
        ("output-not-produced", "error", f"nothing in it produces its output {name!r}")
        for name in graphs.dangling_outputs(proto.graph)
    ]
    contract = None
    if _is_policy(model):
        inputs, outputs = listed_inputs(model), read_outputs(proto, model, run, folder)
        contract = _contract(proto.graph, inputs, outputs)
        faults += policy_faults(contract, inputs, outputs)
    facts = ModelFacts(
        operators=sorted(set(map(graphs.qualified_name, all_nodes(proto)))),
        opsets={opset.domain or "ai.onnx": opset.version for opset in proto.opset_import},
        policy_api=contract.api if contract else None,
        policy_memory=contract.memory if contract else 0,
        policy_old_layout=contract.old_layout if contract else (),
    )
    findings = [Finding(rule, severity, subject, None, text) for rule, severity, text in faults]
    return Review(facts, contract, findings)


def declared_contract(proto: onnx.ModelProto, model: Model) -> Contract | None:
    """A policy's contract as far as the file tells, with nothing run."""
    if not _is_policy(model):
        return None
    return _contract(proto.graph, listed_inputs(model), declared_outputs(proto.graph, model))


def _is_policy(model: Model) -> bool:
    """One of the constants could be chance, and so could actions without any of them."""
    listed = {names.plain(spec.name) for spec in model.outputs}
    acts = any(name.removeprefix(names.DETERMINISTIC) in _ACTIONS for name in listed)
    return len(listed.intersection(CONSTANTS)) >= (1 if acts else 2)


def _contract(graph: onnx.GraphProto, inputs: Inputs, outputs: Outputs) -> Contract:
    api = outputs.number(names.VERSION)
    continuous, sizes = _declared_actions(outputs)
    observed = {name: x for name, x in inputs.items() if x.is_observation and len(x.dims) <= 4}
    rearranged = _rearranged(graph)
    return Contract(
        api=api,
        observations={name: list(item.shape.observation) for name, item in observed.items()},
        continuous=continuous,
        discrete=None if sizes is None else sum(sizes),
        branches=sizes if api == 3 or not sizes else None,
        memory=max(outputs.number(names.MEMORY_SIZE) or 0, 0),
        deterministic=is_deterministic(outputs),
        # With one row or one column, the two orders are the same.
        old_layout=[
            name
            for name, x in observed.items()
            if len(x.dims) == 3 and x.spec.name in rearranged and min(x.dims[1:]) > 1
        ],
    )


def _rearranged(graph: onnx.GraphProto) -> set[str]:
    """What is transposed and then reshaped, as exports for Barracuda do with a rank-2 input."""
    nodes = [node for node in graph.node if node.input]
    reshaped = {node.input[0] for node in nodes if graphs.is_standard(node, ("Reshape",))}
    return {
        node.input[0]
        for node in nodes
        if graphs.is_standard(node, ("Transpose",))
        and [list(each.ints) for each in node.attribute] == [[0, 2, 1]]
        and reshaped.intersection(node.output)
    }


def _declared_actions(outputs: Outputs) -> tuple[int | None, list[int] | None]:
    if is_new_style(outputs):
        return (
            outputs.number(names.CONTINUOUS_SIZE) if variants(outputs, names.CONTINUOUS) else 0,
            outputs.numbers(names.BRANCH_SIZES) if variants(outputs, names.DISCRETE) else [],
        )
    size, is_continuous = map(outputs.number, (names.DEPRECATED_SIZE, names.IS_CONTINUOUS))
    if size is None or is_continuous is None:
        return None, None
    return (size, []) if is_continuous else (0, [size])
