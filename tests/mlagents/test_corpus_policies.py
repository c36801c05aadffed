"""The runner makes decisions with real policies, in workers on real releases."""

import numpy as np
import onnx
import pytest
from packaging.version import Version

from registry.errors import VerdictError
from tests.helpers.releases import locked_versions, worker_for

pytestmark = pytest.mark.corpus

VERSIONS = sorted(locked_versions("onnx"), key=Version)


def reason_not_to_run(path, version):
    """Read from the file, so that a refusal counts only if the reason that it states is true."""
    model = onnx.load(path, load_external_data=False)
    graph = model.graph
    weights = {tensor.name: tensor for tensor in graph.initializer}
    made = {name for node in graph.node for name in node.output} | set(weights)
    if dangling := [output.name for output in graph.output if output.name not in made]:
        return "load-error", dangling
    if model.ir_version > 9 and Version(version) < Version("1.18"):
        return "unsupported", [f"IR version: {model.ir_version}"]
    constants = {
        name: onnx.numpy_helper.to_array(weights[name]).item()
        for name in ("version_number", "memory_size")
        if name in weights
    }
    if constants.get("version_number") == 2 and constants.get("memory_size"):
        return "run-error", ["model API 2 with memory"]
    return None


def check_decisions(made):
    branches = made["branches"]
    assert made["continuous"] or branches
    starts = np.cumsum([0, *branches])[:-1]
    assert len(made["steps"]) == 4
    for number, step in enumerate(made["steps"]):
        assert step["ids"].tolist() == [number, number + 1, number + 2]
        assert step["continuous"].shape == (3, made["continuous"])
        assert np.isfinite(step["continuous"]).all()
        assert step["discrete"].shape == (3, len(branches))
        assert ((step["discrete"] >= 0) & (step["discrete"] < branches)).all()
        assert not np.take_along_axis(step["masks"], step["discrete"] + starts, axis=1).any()


@pytest.mark.parametrize("version", [VERSIONS[0], VERSIONS[-1]])
def test_every_policy_runs_or_has_a_true_reason(corpus, version):
    paths = sorted((corpus / "agents" / "models").glob("*.onnx"))
    ran = {}
    with worker_for(f"onnx=={version}") as call:
        for path in paths:
            function = "tests.helpers.decisions:make_decisions"
            if reason := reason_not_to_run(path, version):
                with pytest.raises(VerdictError) as caught:
                    call(function, model=path)
                assert caught.value.verdict == reason[0], path.name
                assert any(words in caught.value.message for words in reason[1]), path.name
            else:
                ran[path.stem] = call(function, model=path)
                check_decisions(ran[path.stem])
    assert (len(ran), len(paths)) == (42 if Version(version) < Version("1.18") else 44, 48)
    # Model API 2 does not record these; they are the action specs of the agents.
    assert ran["r20__Sorter"]["branches"] == [3, 3, 3]
    assert ran["pkg23__discrete1vis0vec_2_3action_v1_0"]["branches"] == [2, 3]
