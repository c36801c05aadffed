"""What each further backend must do with the corpus's policies."""

import numpy as np
import onnx

from registry import load_backend, load_model
from registry.worker.compare import compare
from tests.helpers.decisions import make_decisions


def check_policies(corpus, folder, decide):
    """``decide(path)`` runs each valid policy, and without randomness acts as onnxruntime does."""
    paths = sorted((corpus / "agents" / "models").glob("*.onnx"))
    # The other four declare an output that no node gives, or an obsolete kind of memory.
    valid = [p for p in paths if not ("obsolete" in p.name or p.match("pkg30__*_v1_0.onnx"))]
    assert len(valid) == 44
    for path in valid:
        made = decide(path)
        starts = np.cumsum([0, *made["branches"]])[:-1]
        for step in made["steps"]:
            assert np.isfinite(step["continuous"]).all(), path.name
            forbidden = np.take_along_axis(step["masks"], step["discrete"] + starts, axis=1)
            assert not forbidden.any(), path.name
        fixed = _without_randomness(path, folder)
        expected = make_decisions(load_backend("onnx"), load_model(fixed, "onnx"))
        for step, wanted in zip(decide(fixed)["steps"], expected["steps"], strict=True):
            compare(step, wanted)


def _without_randomness(path, folder):
    model = onnx.load(path)
    for node in model.graph.node:
        if node.op_type == "RandomNormalLike":
            node.CopyFrom(onnx.helper.make_node("Sin", node.input, node.output))
        elif node.op_type == "Multinomial":
            node.CopyFrom(onnx.helper.make_node("ArgMax", node.input, node.output, axis=1))
    onnx.save(model, folder / path.name)
    return folder / path.name
