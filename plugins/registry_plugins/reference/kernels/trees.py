"""The tree ensembles of ai.onnx.ml."""

from collections.abc import Callable, Sequence
from typing import Any, Literal

import numpy as np

from registry.errors import UnsupportedError
from registry_plugins.reference.kernels.common import require
from registry_plugins.reference.kernels.linear_models import (
    Transform,
    as_rows,
    class_labels,
    transform,
)
from registry_plugins.reference.kernels.table import ML, Array, prepared

# Whether each mode takes the true branch for a value that is below, equal, above, or NaN.
_BRANCHES = {
    "BRANCH_LEQ": (True, True, False, False),
    "BRANCH_LT": (True, False, False, False),
    "BRANCH_GTE": (False, True, True, False),
    "BRANCH_GT": (False, False, True, False),
    "BRANCH_EQ": (False, True, False, False),
    "BRANCH_NEQ": (True, False, True, True),
    "LEAF": (False, False, False, False),
}


def _numbers(listed: Sequence[float], tensor: Array) -> Array:
    """Read an attribute that is either a list of floats or a tensor of doubles."""
    return np.array(listed if tensor is None else tensor, np.float64).ravel()


class Forest:
    """Trees as flat arrays, so that all rows walk down all trees at once."""

    def __init__(
        self,
        vote_trees: Sequence[int],
        vote_nodes: Sequence[int],
        vote_columns: Sequence[int],
        vote_weights: Array,
        *,
        nodes_treeids: Sequence[int],
        nodes_nodeids: Sequence[int],
        nodes_featureids: Sequence[int],
        nodes_modes: Sequence[str],
        nodes_truenodeids: Sequence[int],
        nodes_falsenodeids: Sequence[int],
        nodes_values: Sequence[float] = (),
        nodes_values_as_tensor: Array = None,
        nodes_missing_value_tracks_true: Sequence[int] = (),
        nodes_hitrates: Any = None,
        nodes_hitrates_as_tensor: Any = None,
    ) -> None:
        if not _BRANCHES.keys() >= set(nodes_modes):
            raise UnsupportedError(f"{min(set(nodes_modes) - _BRANCHES.keys())} is not implemented")
        trees = np.array(nodes_treeids, np.int64)
        keys = (trees << 32) + nodes_nodeids
        order = keys.argsort()

        def find(tree_ids: Any, node_ids: Any) -> Array:
            wanted = (np.array(tree_ids, np.int64) << 32) + node_ids
            return order[keys.searchsorted(wanted, sorter=order).clip(0, len(keys) - 1)]

        self._roots = np.unique(trees, return_index=True)[1]
        self._is_leaf = np.array([mode == "LEAF" for mode in nodes_modes])
        self._features = np.array(nodes_featureids, np.int64)
        self._thresholds = _numbers(nodes_values, nodes_values_as_tensor)
        branches = np.array([_BRANCHES[mode] for mode in nodes_modes])
        branches[:, 3] |= np.array(nodes_missing_value_tracks_true or 0, bool)
        if_true, if_false = find(trees, nodes_truenodeids), find(trees, nodes_falsenodeids)
        self._children = np.where(branches, if_true[:, None], if_false[:, None])

        voters = find(vote_trees, vote_nodes)
        by_voter = voters.argsort(kind="stable")
        self._vote_starts = voters[by_voter].searchsorted(np.arange(len(keys) + 1))
        self._vote_columns = np.array(vote_columns, np.int64)[by_voter]
        self._vote_weights = vote_weights[by_voter]
        self.tree_count = len(self._roots)

    def _leaves(self, rows: Array) -> Array:
        """Return the leaf that each row reaches in each tree, in one flat array."""
        nodes = np.tile(self._roots, len(rows))
        walking = np.flatnonzero(~self._is_leaf[nodes])
        for _ in range(len(self._is_leaf)):
            if not walking.size:
                return nodes
            here = nodes[walking]
            values = rows[walking // self.tree_count, self._features[here]]
            limits = self._thresholds[here]
            outcomes = (values == limits) + 2 * (values > limits) + 3 * np.isnan(values)
            nodes[walking] = self._children[here, outcomes]
            walking = walking[~self._is_leaf[nodes[walking]]]
        raise ValueError("a tree has a cycle")

    def scores(self, x: Array, width: int, combine: np.ufunc = np.add) -> Array:
        """Combine the votes of each row's leaves. A column that gets none is NaN."""
        rows = as_rows(x if x.dtype.kind == "f" else x.astype(np.float32))
        require(self._features.max() < rows.shape[1], "the input has too few features")
        leaves = self._leaves(rows)
        counts = np.diff(self._vote_starts)[leaves]
        firsts = self._vote_starts[leaves] - (counts.cumsum() - counts)
        votes = firsts.repeat(counts) + np.arange(counts.sum())
        places = np.arange(len(leaves)).repeat(counts) // self.tree_count, self._vote_columns[votes]
        scores = np.full((len(rows), width), np.nan)
        scores[places] = 0 if combine is np.add else self._vote_weights[votes]
        combine.at(scores, places, self._vote_weights[votes])
        return scores


@prepared("TreeEnsembleRegressor", ML, forwards_to=Forest)
def tree_regressor(
    *,
    n_targets: int,
    target_treeids: Sequence[int],
    target_nodeids: Sequence[int],
    target_ids: Sequence[int],
    target_weights: Sequence[float] = (),
    target_weights_as_tensor: Array = None,
    base_values: Sequence[float] = (),
    base_values_as_tensor: Array = None,
    aggregate_function: Literal["SUM", "AVERAGE", "MIN", "MAX"] = "SUM",
    post_transform: Transform = "NONE",
    **nodes: Any,
) -> Callable[[Array], Array]:
    weights = _numbers(target_weights, target_weights_as_tensor)
    forest = Forest(target_treeids, target_nodeids, target_ids, weights, **nodes)
    base = _numbers(base_values or [0], base_values_as_tensor)
    combine = {"MIN": np.minimum, "MAX": np.maximum}.get(aggregate_function, np.add)

    def run(x: Array) -> Array:
        scores = np.nan_to_num(forest.scores(x, n_targets, combine))
        if aggregate_function == "AVERAGE":
            scores /= forest.tree_count
        return transform(scores + base, post_transform)

    return run


@prepared("TreeEnsembleClassifier", ML, forwards_to=Forest)
def tree_classifier(
    *,
    class_treeids: Sequence[int],
    class_nodeids: Sequence[int],
    class_ids: Sequence[int],
    class_weights: Sequence[float] = (),
    class_weights_as_tensor: Array = None,
    classlabels_int64s: Sequence[int] = (),
    classlabels_strings: Sequence[str] = (),
    base_values: Sequence[float] = (),
    base_values_as_tensor: Array = None,
    post_transform: Transform = "NONE",
    **nodes: Any,
) -> Callable[[Array], tuple[Array, Array]]:
    labels = class_labels(classlabels_int64s, classlabels_strings)
    weights = _numbers(class_weights, class_weights_as_tensor)
    forest = Forest(class_treeids, class_nodeids, class_ids, weights, **nodes)
    base = _numbers(base_values or [0], base_values_as_tensor)
    # For two classes, converters write only the second one's score, in the first column. ONNX's
    # text does not cover that. It is a probability in a forest, and a margin in a boosted model.
    # onnxruntime, but for 1.26 and 1.27, skips LOGISTIC if no weight is negative. That is a fault.
    has_one_score = len(labels) == 2 and set(class_ids) == {0}
    is_probability = post_transform == "NONE" and weights.min() >= 0
    if has_one_score and (len(base) > 1 or post_transform.startswith("SOFTMAX")):
        raise UnsupportedError("nothing defines this TreeEnsembleClassifier's second score")

    def run(x: Array) -> tuple[Array, Array]:
        scores = np.nan_to_num(forest.scores(x, len(labels))) + base
        if has_one_score:
            second = scores[:, 0]
            scores = np.stack([1 - second if is_probability else -second, second], 1)
        return labels[scores.astype(np.float32).argmax(1)], transform(scores, post_transform)

    return run
