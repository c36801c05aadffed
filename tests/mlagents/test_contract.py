import csv

import onnx
import pytest

from registry import inspect, load_backend
from registry.errors import RunError
from registry.formats.onnx.building import build_model, node
from registry.formats.onnx.file import read_onnx
from registry.mlagents.contradictions import find_contradiction
from registry.mlagents.prefabs.fitting import prefab_findings
from registry.mlagents.review import review_model
from registry.reports.model_summary import model_summary_text
from registry.runtime import Session
from tests.helpers.cli import registry_json
from tests.helpers.policies import (
    behavior,
    cast_output,
    constant,
    extra_input,
    game_object,
    named,
    renamed,
    sampled,
    without,
    write_asset,
    write_policy,
)

HYBRID = {"continuous": 2, "branches": (2, 3)}
API_2 = {**HYBRID, "era": "api2"}
OLDEST = {"branches": (2, 3), "era": "deprecated"}
RECURRENT = {**HYBRID, "memory": 4}
FLOAT, INT64 = onnx.TensorProto.FLOAT, onnx.TensorProto.INT64


class InProcessReference:
    def outputs(self, model, inputs):
        return Session(load_backend("reference"), model).run(inputs)


def review(path, folder):
    return review_model(read_onnx(path), path.name, [InProcessReference()], folder)


def fix_batch(graph):
    named(graph.input, "obs_0").type.tensor_type.shape.dim[0].dim_value = 1


@pytest.mark.parametrize(
    "shape",
    [
        {**RECURRENT, "sensors": ((3,), (2, 4), (3, 4, 5))},
        {**API_2, "sensors": ((3,), (2, 4), (3, 4, 5), (2,))},
        OLDEST,
        {"continuous": 2, "era": "deprecated"},
        {"continuous": 2, "era": "tf", "sensors": ((3, 4, 5),)},
        {"branches": (3,), "era": "tf"},
    ],
)
def test_a_sound_policy_of_each_era_has_no_finding(tmp_path, shape):
    found = review(write_policy(tmp_path / "p.onnx", **shape), tmp_path)
    assert found.findings == []
    assert found.contract.continuous == shape.get("continuous", 0)
    assert found.contract.discrete == sum(shape.get("branches", ()))
    assert ([3, 4, 5] in found.contract.observations.values()) == ("sensors" in shape)


ACTIONS = [f"{x}{y}_actions" for x in ("", "deterministic_") for y in ("continuous", "discrete")]
FAULTS = [
    (HYBRID, without("version_number"), "missing-output", "error", "no output version_number"),
    (HYBRID, without("memory_size"), "missing-output", "error", "no output memory_size"),
    (HYBRID, without(*ACTIONS), "missing-output", "error", "no action output"),
    (HYBRID, without(*ACTIONS[::2]), "missing-output", "error", "no continuous_actions"),
    (HYBRID, without(ACTIONS[0]), "missing-output", "warning", "no continuous_actions"),
    (HYBRID, without(ACTIONS[3]), "missing-output", "warning", "no deterministic_discrete"),
    (HYBRID, without("discrete_action_output_shape"), "missing-output", "error", "no output disc"),
    (OLDEST, without("is_continuous_control"), "missing-output", "error", "no output is_cont"),
    (HYBRID, constant("version_number", 1), "api", "error", "API 1 is too old"),
    (HYBRID, constant("version_number", 4), "api", "error", "API 4 is too new"),
    (HYBRID, constant("version_number", 2.5), "constant", "error", "[2.5]"),
    (HYBRID, constant("version_number", float("nan")), "constant", "error", "[nan]"),
    (HYBRID, constant("memory_size", -1), "constant", "error", "[-1.0]"),
    (HYBRID, constant("discrete_action_output_shape", [[5, 0]]), "constant", "error", "no action"),
    ({**API_2, "memory": 4}, len, "obsolete-memory", "error", "API 2 with memory"),
    (HYBRID, constant("memory_size", 4), "memory", "error", "no recurrent_in"),
    (RECURRENT, without("recurrent_out"), "memory", "error", "no recurrent_out"),
    (RECURRENT, constant("memory_size", 8), "memory", "error", "recurrent_in is 4 wide"),
    (RECURRENT, constant("memory_size", 0), "memory", "error", "remembers nothing"),
    (HYBRID, extra_input("speed", "batch", 1), "unknown-input", "error", "speed"),
    (HYBRID, renamed("obs_0", "vector_observation"), "unknown-input", "error", "API 3"),
    (API_2, renamed("vector_observation", "obs_0"), "unknown-input", "error", "API 2"),
    (HYBRID, extra_input("obs_1", "batch", 1, element=INT64), "dtype", "error", "obs_1 is int64"),
    (HYBRID, cast_output("discrete_actions", FLOAT), "dtype", "error", "is float32, not int"),
    (API_2, cast_output("continuous_actions", INT64), "dtype", "error", "is int64, not float"),
    (HYBRID, extra_input("obs_1", "batch", "n"), "input-shape", "error", "open sizes"),
    (HYBRID, extra_input("obs_1", "batch", 1, 1, 1, 1), "input-shape", "error", "rank 5"),
    (HYBRID, extra_input("obs_1", "batch", 2**40), "not-run", "warning", "values"),
    (HYBRID, fix_batch, "fixed-batch", "warning", "fixed at 1"),
    (HYBRID, constant("discrete_action_output_shape", [[2, 4]]), "mask", "error", "5 wide, for 6"),
    ({"continuous": 1}, extra_input("action_masks", "batch", 2), "mask", "error", "for 0"),
    (HYBRID, constant("discrete_action_output_shape", [[5]]), "output-width", "error", "2 wide"),
    (HYBRID, constant("continuous_action_output_shape", 3), "output-width", "error", "declares 3"),
    (API_2, constant("discrete_action_output_shape", 7), "output-width", "error", "declares 7"),
    (HYBRID, extra_input("prev_action", "n", 3, element=INT64), "previous-action", "error", "3"),
    ({**HYBRID, "sensors": ((2, 4),), "old_layout": True}, len, "old-layout", "warning", "obs_0"),
]


@pytest.mark.parametrize(("shape", "edit", "rule", "severity", "words"), FAULTS)
def test_each_fault_gives_its_own_rule_and_no_other(tmp_path, shape, edit, rule, severity, words):
    path = write_policy(tmp_path / "p.onnx", *([] if edit is len else [edit]), **shape)
    findings = review(path, tmp_path).findings
    assert {(x.rule, x.severity) for x in findings} == {(f"policy-{rule}", severity)}
    assert words in findings[0].message


def test_constants_are_still_checked_when_nothing_can_run_the_policy(tmp_path):
    class Refusing:
        def outputs(self, model, inputs):
            raise RunError("no such operator")

    path = write_policy(tmp_path / "p.onnx", constant("version_number", 4), **HYBRID)
    found = review_model(read_onnx(path), path.name, [Refusing()], tmp_path)
    assert [x.rule for x in found.findings] == ["policy-api", "policy-not-run"]
    assert found.facts.policy_api == 4


@pytest.mark.parametrize("output", ["action", "continuous_actions", "version_number"])
def test_one_familiar_name_does_not_make_a_policy(tmp_path, output):
    model = build_model(
        [node("Neg", "obs_0", output)], {"obs_0": ("f4", [1])}, {output: ("f4", [1])}
    )
    (tmp_path / "m.onnx").write_bytes(model)
    found = review(tmp_path / "m.onnx", tmp_path)
    assert (found.contract, found.findings) == (None, [])


def test_inspect_describes_a_policy_and_its_faults(tmp_path):
    path = write_policy(tmp_path / "p.onnx", sampled, constant("memory_size", 0), **RECURRENT)
    summary = inspect(path)
    assert summary["policy"]["branches"] == [2, 3]
    assert [x["rule"] for x in summary["findings"]] == ["policy-memory"]
    text = model_summary_text(summary)
    assert "2 continuous and branches [2, 3], also deterministic" in text
    assert "error: memory_size is 0" in text
    prefab = write_asset(tmp_path / "a.prefab", game_object(1), behavior(5, 1, continuous=3))
    findings = registry_json("inspect", path, "--prefab", prefab, code=1)["findings"]
    assert [x["rule"] for x in findings] == ["policy-memory", "prefab-actions"]


WIDTH, DANGLING = "error policy-output-width", "error output-not-produced"
OBSOLETE, LAYOUT = "error policy-obsolete-memory", "warning policy-old-layout"
UNUSED_WIDTH = "warning policy-output-width"
CORPUS = {
    "pkg23__discrete1vis0vec_2_3action_obsolete_recurr_v1_0": [OBSOLETE],
    "pkg23__discrete1vis0vec_2_3action_v1_0": [WIDTH, UNUSED_WIDTH],
    "pkg23__discrete_rank2_vector_v2_0": [LAYOUT],
    "pkg23__hybrid0vis53vec_3c_2daction_v1_0": [UNUSED_WIDTH],
    "pkg30__continuous2vis8vec2action_v1_0": [DANGLING] * 3,
    "pkg30__discrete1vis0vec_2_3action_obsolete_recurr_v1_0": [DANGLING, DANGLING, OBSOLETE],
    "pkg30__hybrid0vis53vec_3c_2daction_v1_0": [DANGLING] * 2,
    "pkg30__hybrid0vis8vec_2c_2_3d_v2_0": ["error policy-memory"],
    "r20__Sorter": [LAYOUT],
    "r22__PushBlock-f6d9949": [WIDTH],
}


@pytest.fixture(scope="module")
def reviews(corpus, tmp_path_factory):
    paths = (corpus / "agents" / "models").glob("*.onnx")
    return {path: review(path, tmp_path_factory.mktemp("review")) for path in paths}


@pytest.mark.corpus
def test_the_public_policies_have_just_their_known_faults(reviews):
    assert len([x for x in reviews.values() if x.contract]) == 48
    found = {
        path.stem: [f"{x.severity} {x.rule}" for x in r.findings] for path, r in reviews.items()
    }
    assert {name: rules for name, rules in found.items() if rules} == CORPUS


@pytest.mark.corpus
def test_no_public_policy_is_taken_for_a_contradiction_or_for_both_layouts(reviews):
    for path, found in reviews.items():
        assert find_contradiction(read_onnx(path).proto) is None, path
        assert not (found.facts.policy_new_layout and found.facts.policy_old_layout), path
        if path.name.startswith(("r20", "pkg23", "hist")):  # These were made for Barracuda.
            assert not found.facts.policy_new_layout, path


@pytest.mark.parametrize(
    ("nodes", "cause"),
    [
        ("y = Gemm<transB = 1>(x, w)", "Gemm node that gives 'y' disagree: x is [1, 4] and w is"),
        ("y = MatMul(x, w)", "MatMul"),
        ("s = Constant<value = int64[2] {2, 3}>() y = Reshape(x, s)", "y is [2, 3]"),
        ("y = Conv(image, kernel)", "image is [1, 3, 2, 2] and kernel is [1, 1, 1, 1]"),
        ("y = Gemm<transA = 1>(x, x)", None),
    ],
)
def test_sizes_that_disagree_are_found(nodes, cause):
    proto = onnx.parser.parse_model(
        '<ir_version: 7, opset_import: ["" : 13]> g (float[n, 4] x, float[n, 3, 2, 2] image, '
        f"float[2, 6] w, float[1, 1, 1, 1] kernel) => (float[9] y) {{ {nodes} }}"
    )
    found = find_contradiction(proto)
    assert cause in found if cause else found is None


@pytest.mark.corpus
def test_each_public_prefab_fits_its_model_and_rejects_another(corpus, reviews):
    folder = corpus / "agents"
    with (folder / "sources.tsv").open() as file:
        rows = [x for x in csv.DictReader(file, delimiter="\t") if x["file"].endswith(".prefab")]
    assert len(rows) == 11
    scripted = {"r22__3DBallHard.prefab", "r22__Area.prefab"}
    for row in rows:
        prefab, model = folder / row["file"], folder / row["features"].split("-> ")[1]
        findings = prefab_findings(reviews[model].contract, model, prefab)
        rule = "prefab-cannot-tell" if prefab.name in scripted else "prefab-fits"
        assert {(x.rule, x.severity) for x in findings} == {(rule, "note")}, prefab
        for other in (folder / "models" / f"{x}.onnx" for x in ("r22__Walker", "thesis__PF")):
            findings = prefab_findings(reviews[other].contract, other, prefab)
            assert "error" in [x.severity for x in findings], (prefab, other)
