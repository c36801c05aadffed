"""Recognise an ML-Agents policy, and find its contract and its faults."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import onnx

from registry.formats.model_format import ModelFile
from registry.formats.onnx import graphs
from registry.formats.onnx.file import OnnxFile
from registry.hooks.backends import ModelFacts
from registry.mlagents.contract import Contract
from registry.mlagents.outputs import CONSTANTS, Outputs, declared_outputs, read_outputs
from registry.mlagents.rules import (
    Inputs,
    is_deterministic,
    is_new_style,
    policy_faults,
    variants,
)
from registry.mlagents.runtime import names
from registry.mlagents.runtime.inputs import listed_inputs
from registry.oracles.oracle import Oracle
from registry.support.findings import Finding
from registry.worker.model import Model

_ACTIONS = (names.CONTINUOUS, names.DISCRETE)


@dataclass(frozen=True)
class Review:
    facts: ModelFacts | None
    contract: Contract | None
    """None unless it is an ML-Agents policy."""
    findings: list[Finding]


def review_model(
    file: ModelFile, subject: str, references: Sequence[Oracle], folder: Path
) -> Review:
    """Review a model, which findings call ``subject``. A policy is run once, on a reference."""
    facts, findings = file.facts(), file.findings(subject)
    if facts:
        facts = replace(facts, side_files=[path.name for path in file.model.side_files])
    if not (isinstance(file, OnnxFile) and facts and _is_policy(file.model)):
        return Review(facts, None, findings)
    inputs = listed_inputs(file.model)
    outputs = read_outputs(file.proto, file.model, references, folder)
    contract = _contract(file.proto.graph, inputs, outputs)
    for rule, severity, message in policy_faults(contract, inputs, outputs):
        findings.append(Finding(rule, severity, subject, None, message))
    facts = replace(
        facts,
        policy_api=contract.api,
        policy_memory=contract.memory,
        policy_old_layout=contract.old_layout,
        policy_new_layout=_new_layout(file.proto.graph, inputs),
    )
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


def _new_layout(graph: onnx.GraphProto, inputs: Inputs) -> list[str]:
    """List the rank-2 inputs that the policy takes as they are, with no Transpose first."""
    transposed: set[str] = set()
    for node in graph.node:
        if graphs.is_standard(node, ("Transpose",)):
            transposed.update(node.input)
    tables = []
    for name, item in inputs.items():
        is_table = item.is_observation and len(item.dims) == 3 and min(item.dims[1:]) > 1
        if is_table and item.spec.name not in transposed:
            tables.append(name)
    return tables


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
