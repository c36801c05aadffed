"""Notice samples on which a wrong backend would pass too."""

from typing import Any

import numpy as np

from registry.checks.models.draft import Draft
from registry.models import graphs


def warn_if_blind(draft: Draft) -> None:
    first, *others = draft.samples
    alike = [x for x in others if _shapes(x.inputs) == _shapes(first.inputs)]
    changed = [x for x in alike if not _same(x.inputs, first.inputs)]
    outputs = [value for sample in draft.samples for value in sample.expected.values()]
    graph = draft.proto.graph if draft.proto else None
    if outputs and not any(x.size for x in outputs):
        cause = "every output is empty on these inputs"
    elif outputs and all(x.size and x.dtype.kind == "f" and np.isnan(x).all() for x in outputs):
        cause = "every output is NaN on these inputs"
    elif (
        graph
        and first.inputs
        and graphs.dependents(graph, first.inputs).isdisjoint(x.name for x in graph.output)
    ):
        cause = "the outputs do not depend on the inputs"
    elif changed and all(_same(x.expected, first.expected) for x in changed):
        cause = "the outputs do not depend on these inputs"
    else:
        return
    draft.report("outputs-ignore-inputs", "warning", f"{cause}, so a pass says little")


def _shapes(arrays: dict[str, Any]) -> dict[str, tuple[int, ...]]:
    return {name: array.shape for name, array in arrays.items()}


def _same(one: dict[str, Any], other: dict[str, Any]) -> bool:
    return all(
        np.array_equal(x, other.get(name, ()), x.dtype.kind == "f") for name, x in one.items()
    )
