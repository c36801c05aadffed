"""Collect what the graph says of an input's values: tables, categories, thresholds and ranges."""

import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import onnx

from registry.formats.onnx.generating.inference import CONVOLUTIONS, RECURRENT
from registry.formats.onnx.generating.tracing import Link, at_place
from registry.formats.onnx.generating.wiring import Node, Wiring

WEIGHTED = RECURRENT | {"ConvTranspose", "Gemm", "MatMul", "MatMulNBits", *CONVOLUTIONS}
WEIGHTED |= {"DynamicQuantizeLinear", "LinearClassifier", "LinearRegressor"}
TREES = {"TreeEnsemble", "TreeEnsembleClassifier", "TreeEnsembleRegressor"}
COMPARISONS = {"Greater", "GreaterOrEqual", "Less", "LessOrEqual"}
# By operator and position of the indices: the position of the table, and its axis.
_TABLES = {
    ("ArrayFeatureExtractor", 1): (0, -1),
    ("EmbedLayerNormalization", 0): (2, 0),
    ("EmbedLayerNormalization", 1): (4, 0),
    ("EmbedLayerNormalization", 8): (3, 0),
    ("NegativeLogLikelihoodLoss", 1): (0, 1),
    ("RoiAlign", 2): (0, 0),
    ("SoftmaxCrossEntropyLoss", 1): (0, 1),
}
_ALONG_AXIS = {"Gather", "GatherElements", "Scatter", "ScatterElements"}
_POSITIVE = (0.0, math.inf)
_DOMAINS = {
    ("Acos", 0): (-1.0, 1.0),
    ("Acosh", 0): (1.0, math.inf),
    ("Asin", 0): (-1.0, 1.0),
    ("Atanh", 0): (-1.0, 1.0),
    ("Div", 1): _POSITIVE,
    ("Log", 0): _POSITIVE,
    ("Mod", 1): _POSITIVE,
    ("Pow", 1): (0.0, 3.0),
    ("Reciprocal", 0): _POSITIVE,
    ("ReduceLogSum", 0): _POSITIVE,
    ("Sqrt", 0): _POSITIVE,
}
_VALID_RANGES = {
    ("BatchNormalization", 4): _POSITIVE,
    ("Bernoulli", 0): (0.0, 1.0),
    ("BitShift", 1): (0.0, 7.0),
    ("DequantizeLinear", 1): _POSITIVE,
    ("Dropout", 1): (0.0, 1.0),
    ("NonMaxSuppression", 3): (0.0, 1.0),
    ("NonMaxSuppression", 4): (0.0, 1.0),
    ("QuantizeLinear", 1): _POSITIVE,
}
_UNSIGNED = {onnx.TensorProto.UINT8, onnx.TensorProto.UINT16}
_UNSIGNED |= {onnx.TensorProto.UINT32, onnx.TensorProto.UINT64}
_CATEGORY_ATTRIBUTES = {
    "CategoryMapper": ("cats_int64s", "cats_strings"),
    "LabelEncoder": ("keys_floats", "keys_int64s", "keys_strings", "keys_tensor"),
    "OneHotEncoder": ("cats_int64s", "cats_strings"),
}
_LARGEST_THRESHOLD = 1e18
"""A larger bound only stands for "no limit"."""
_LARGEST_EXPONENT = 88.0
"""Past this, an operator that takes plain exponentials overflows float32."""


@dataclass(frozen=True)
class Table:
    """An axis of a tensor that values are looked up in, once ``offset`` is added to them."""

    tensor: str
    axis: int
    offset: int = 0


@dataclass
class Facts:
    """What is known of an input's values, or of those in one of its columns."""

    tables: list[Table] = field(default_factory=list)
    low: float = -math.inf
    high: float = math.inf
    """Outside these bounds an operator has no real result."""
    must_be_inside: bool = False
    """Whether values outside them are invalid, as a negative scale is."""
    negative_divisors: list[float] = field(default_factory=list)
    """Values outside them that have a result all the same."""
    usual: tuple[float, float] | None = None
    """The mean and deviation that the graph expects."""
    categories: list[Any] = field(default_factory=list)
    phrases: list[list[Any]] = field(default_factory=list)
    """The n-grams that a vectoriser counts."""
    matches: list[Any] = field(default_factory=list)
    """Values that it is tested for, among others that it may have."""
    splits: list[float] = field(default_factory=list)
    """Where decision trees branch."""
    thresholds: list[float] = field(default_factory=list)
    """Where any other operator changes its behaviour."""
    missing: float | None = None
    """The value that stands for a missing one."""


Columns = dict[int | None, Facts]
"""An input's facts by column, or under None for the whole input."""


def note_facts(wiring: Wiring, node: Node, position: int, links: list[tuple[Link, Facts]]) -> None:
    """Add what one node says of the values that it reads to their facts."""
    if node.operator in TREES:
        _note_splits(node, links)
        return
    categories = node.values(*_CATEGORY_ATTRIBUTES.get(node.operator, ()))
    phrases = list(_phrases(node))
    thresholds = _thresholds(wiring, node, position)
    for link, facts in links:
        table = table_of(node, position, link.place)
        if table and link.scale == 1:
            facts.tables.append(Table(table.tensor, table.axis, int(link.offset)))
        _note_domain(wiring, node, position, link, facts)
        _note_usual(wiring, node, position, link, facts)
        for values in thresholds:
            # A single column is broadcast, and so meets them all.
            met = values.ravel().tolist() if len(links) == 1 else [at_place(values, link)]
            facts.thresholds += [link.to_input(value) for value in met]
        if (link.scale, link.offset) == (1, 0):
            facts.categories += categories
            facts.phrases += phrases
            _note_special_values(wiring, node, position, facts)


def table_of(node: Node, position: int, place: int | None = None) -> Table | None:
    """Return the table that a node looks one of its inputs up in, if it does."""
    operator = node.operator
    if (operator, position) in _TABLES:
        table, axis = _TABLES[operator, position]
        return Table(node.input(table), axis)
    if (operator, position) == ("OneHot", 0):
        return Table(node.outputs[0], node.integer("axis", -1))
    if operator == "RotaryEmbedding" and position in (1, 3):
        # ONNX's own takes its positions last, and onnxruntime's second. Both have a cache here.
        return Table(node.input(2), 0)
    if position != 1:
        return None
    if operator in _ALONG_AXIS or operator == "GatherBlockQuantized":
        return Table(node.input(0), node.integer("axis", node.integer("gather_axis")))
    if operator in ("GatherND", "ScatterND"):
        return Table(node.input(0), node.integer("batch_dims") + (place or 0))
    return None


def _note_domain(wiring: Wiring, node: Node, position: int, link: Link, facts: Facts) -> None:
    domain = _DOMAINS.get((node.operator, position))
    valid = _VALID_RANGES.get((node.operator, position))
    if (node.operator, position) == ("Pow", 0):
        exponent = wiring.number(node, 1)
        if exponent is None or exponent < 0 or exponent % 1:
            domain = _POSITIVE
    if node.operator == "Cast" and node.integer("to") in _UNSIGNED:
        valid = (0.0, 255.0) if node.integer("to") == onnx.TensorProto.UINT8 else _POSITIVE
    if domain and node.operator in ("Div", "Mod", "Reciprocal"):
        facts.negative_divisors += [link.to_input(divisor) for divisor in (-1, -2, -3)]
    if valid:
        domain, facts.must_be_inside = valid, True
    if domain:
        low, high = sorted(link.to_input(bound) for bound in domain)
        if max(facts.low, low) < min(facts.high, high):
            facts.low, facts.high = max(facts.low, low), min(facts.high, high)


def _note_usual(wiring: Wiring, node: Node, position: int, link: Link, facts: Facts) -> None:
    """Note the range that a quantiser or support vectors cover, or that the graph normalises."""
    if position != 0 or facts.usual:
        return
    mean, deviation = 0.0, 0.0
    if node.operator == "QuantizeLinear":
        step = wiring.number(node, 1) or 0.0
        zero = wiring.constants.get(node.input(2), np.zeros((), np.uint8))
        if zero.dtype.kind in "iu" and zero.size == 1:
            codes = np.iinfo(zero.dtype)
            mean = ((codes.min + codes.max) / 2 - zero.item()) * step
            deviation = (codes.max - codes.min) * step / 6
    elif node.operator in ("SVMClassifier", "SVMRegressor"):
        mean, deviation = _support_of(node, link)
    elif node.operator in WEIGHTED and (link.scale, link.offset) != (1, 0):
        deviation = 1.0
    if 0 < deviation < _LARGEST_THRESHOLD:
        facts.usual = link.to_input(mean), deviation / abs(link.scale)


def _support_of(node: Node, link: Link) -> tuple[float, float]:
    """Return the mean and deviation of one feature among a node's support vectors."""
    count = sum(node.values("vectors_per_class", "n_supports"))
    stored = node.attributes.get("support_vectors", onnx.AttributeProto()).floats
    if count < 1 or len(stored) < count:
        return 0.0, 1.0
    values = stored[link.place or 0 :: len(stored) // count] or [0.0]
    return math.fsum(values) / len(values), (max(values) - min(values)) / 5


def _thresholds(wiring: Wiring, node: Node, position: int) -> list[Any]:
    """List the constant arrays that a node compares one of its inputs with."""
    found: list[Any] = []
    if node.operator in COMPARISONS or node.operator in ("Min", "Max"):
        found = [wiring.numbers(node, abs(1 - position))]
    elif node.operator == "Clip" and position == 0:
        found = [wiring.numbers(node, 1), wiring.numbers(node, 2), *node.values("min", "max")]
    elif node.operator in ("Relu", "LeakyRelu", "Sign", "Sigmoid", "Tanh"):
        found = [0.0]
    elif node.operator in ("LogSoftmax", "ReduceLogSumExp", "Softmax", "Softplus"):
        found = [-_LARGEST_EXPONENT, _LARGEST_EXPONENT]
    elif node.operator in ("Binarizer", "Shrink", "ThresholdedRelu"):
        found = node.values("threshold", "lambd", "alpha")
    arrays = [np.asarray(values, float) for values in found if values is not None]
    return [values for values in arrays if np.abs(values).max() < _LARGEST_THRESHOLD]


def _note_special_values(wiring: Wiring, node: Node, position: int, facts: Facts) -> None:
    if node.operator == "Equal" and node.input(abs(1 - position)) in wiring.constants:
        facts.matches += wiring.constants[node.input(abs(1 - position))].ravel().tolist()
    elif node.operator == "IsNaN":
        facts.missing = math.nan
    elif node.operator == "Imputer":
        facts.missing = [*node.values("replaced_value_float", "replaced_value_int64"), 0][0]


def _phrases(node: Node) -> Iterator[list[Any]]:
    """Yield the n-grams of a TfIdfVectorizer. Its pool has all 1-grams, then 2-grams and so on."""
    if node.operator != "TfIdfVectorizer":
        return
    pool = node.values("pool_strings", "pool_int64s")
    starts = node.values("ngram_counts")
    for length, (start, end) in enumerate(zip(starts, [*starts[1:], len(pool)], strict=False), 1):
        for first in range(start, min(end, len(pool)), length):
            yield pool[first : first + length]


def _note_splits(node: Node, links: list[tuple[Link, Facts]]) -> None:
    values = node.values("nodes_values", "nodes_values_as_tensor", "nodes_splits")
    branches = zip(
        node.values("nodes_featureids"), node.values("nodes_modes"), values, strict=False
    )
    splits: dict[int | None, list[float]] = defaultdict(list)
    matches: dict[int | None, list[float]] = defaultdict(list)
    for feature, mode, value in branches:
        if mode == "LEAF" or not abs(value) < _LARGEST_THRESHOLD:
            continue
        # The newer TreeEnsemble numbers its modes.
        found = matches if mode in ("BRANCH_EQ", "BRANCH_NEQ", 4, 5) else splits
        found[feature].append(value)
        found[None].append(value)
    tracks_missing = any(node.values("nodes_missing_value_tracks_true"))
    for link, facts in links:
        facts.splits += [link.to_input(value) for value in splits[link.place]]
        facts.matches += [link.to_input(value) for value in matches[link.place]]
        if tracks_missing and facts.missing is None:
            facts.missing = math.nan
