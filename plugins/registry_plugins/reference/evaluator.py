"""Run an ONNX model on numpy arrays, one node at a time."""

import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import copy_context
from pathlib import Path
from typing import Any

import numpy as np

from registry.errors import LoadError, RunError
from registry.formats.onnx import inline_functions
from registry_plugins.reference.cache import Cache
from registry_plugins.reference.graph import Context, Graph
from registry_plugins.reference.kernels.saturation import PAIRING
from registry_plugins.reference.loading import load_model
from registry_plugins.reference.node import Borrow, Compute, Node, Watch
from registry_plugins.reference.reading import opsets_of

__all__ = ["Borrow", "Compute", "Evaluator", "Node", "Watch"]


class Evaluator:
    """A loaded model.

    ``borrow`` computes the nodes that have no implementation. Without it, such a node raises
    ``UnsupportedError``. Nodes that depend only on constants are computed here, once, if
    ``may_fold`` allows.
    """

    def __init__(
        self,
        path: Path,
        borrow: Borrow | None = None,
        may_fold: Callable[[Node], bool] = lambda node: True,
    ) -> None:
        self.proto, self._weights = load_model(path)
        """The model with its local functions inlined, and without its large weights' values."""
        inline_functions(self.proto)
        self._cache = Cache()
        context = Context(path.parent, opsets_of(self.proto), self._cache, borrow, may_fold)
        self._graph = Graph(self.proto.graph, context)
        if self._graph.captures:
            raise LoadError(f"nothing in the graph gives {min(self._graph.captures)!r} a value")
        self.output_names = self._graph.output_names
        self.saturations = sorted(self._graph.pairings)
        self._overridden: set[str] = set()
        with _quiet():
            self._graph.fold({}, self._overridden, self._weights)

    def run(
        self, inputs: Mapping[str, Any], watch: Watch | None = None, saturation: str = ""
    ) -> dict[str, Any]:
        """Compute the outputs: arrays, lists, dicts, or None for an empty optional value.

        ``watch`` is called in place of each node's computation, unless the node is constant.
        With one of ``saturations``, sums of 8-bit products saturate in that way.
        Inputs that a node does not allow raise ``RunError``.
        """
        given = {}
        for value in self.proto.graph.input:
            if value.name in inputs:
                given[value.name] = _protect(inputs[value.name])
            elif value.type.HasField("optional_type"):
                given[value.name] = None
            elif value.name not in self._graph.initializer_names:
                raise RunError(f"the input {value.name!r} is missing")
        overridden = self._graph.initializer_names.intersection(given)
        with _quiet():
            if not overridden <= self._overridden:
                self._cache.clear()
                self._graph.fold({}, self._overridden | overridden, self._weights)
                self._overridden |= overridden
            context = copy_context()
            context.run(PAIRING.set, saturation)
            outputs = context.run(self._graph.run, given, watch)
        return dict(zip(self.output_names, map(_detach, outputs), strict=True))


@contextmanager
def _quiet() -> Iterator[None]:
    """Silence numpy, since infinities, NaN and empty arrays are ordinary values here."""
    with np.errstate(all="ignore"), warnings.catch_warnings():
        warnings.simplefilter("ignore", RuntimeWarning)
        yield


def _protect(value: Any) -> Any:
    """Make a read-only view of an input, with strings as objects."""
    if isinstance(value, list):
        return [_protect(item) for item in value]
    if not isinstance(value, (np.ndarray, np.generic)):
        return value
    view = np.asarray(value, object if value.dtype.kind == "U" else None).view()
    view.flags.writeable = False
    return view


def _detach(value: Any) -> Any:
    """Copy an output that shares memory with an input or a weight."""
    if isinstance(value, list):
        return [_detach(item) for item in value]
    if isinstance(value, np.ndarray):
        return np.require(value, requirements=["C", "W"])
    return value
