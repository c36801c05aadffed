"""The corpus of real regressions, on real releases.

Each case runs on both sides of each of its boundaries. With REGISTRY_EVERY_RELEASE=1 it runs on
every release listed, which builds 70 environments.
"""

import json
import os
import shutil
from itertools import pairwise

import pytest
from packaging.version import Version

import registry
from tests.helpers.real_models import real_model

pytestmark = pytest.mark.corpus

CASES = """
    ort_attention_one_query ort_buried_pad_avgpool ort_forest_binary ort_fp16_layernorm_load
    ort_int64_clip ort_ir10 ort_layernorm_large_mean ort_matmul_batchnorm ort_memory_conv3d
    ort_nbits_block512 ort_opset21 ort_pad_avgpool ort_qdq_conv_float_bias ort_qdq_pool_step
    ort_reduce_noop_axes ort_reshape_allowzero ort_slow_lrn ort_topk_empty_batch
    ort_transpose_cast_matmul ort_transpose_matmul_1d ov_einsum_empty ov_int64_clip
    ov_reshape_stale_shape ov_scalar_transpose
""".split()  # noqa: SIM905
# The corpus has a mismatch here, which is what one thread gives. On its default threads the plain
# runtime raises an error.
ON_DEFAULT_THREADS = {"ov_scalar_transpose": {"2025.2.0": "run-error"}}


def request(folder, versions):
    truth = json.loads((folder / "truth.json").read_text())
    return registry.ModelCheck(
        folder / "model.onnx",
        backends=[truth["backend"] + " || ".join(f"=={version}" for version in versions)],
        inputs=[folder / "inputs.npz"],
        expected=[folder / "expected.npz"],
        rtol=truth["rtol"],
        atol=truth["atol"],
        name=folder.name,
    )


def alone(folder, tmp_path):
    (tmp_path / folder.name).mkdir()
    return shutil.copy(folder / "model.onnx", tmp_path / folder.name)


def truth_of(folder):
    """Return a case's backend, and its verdicts on the releases that are to run."""
    truth = json.loads((folder / "truth.json").read_text())
    verdicts = truth["verdicts"]
    versions = sorted(verdicts, key=Version)
    if not os.environ.get("REGISTRY_EVERY_RELEASE"):
        edges = [pair for pair in pairwise(versions) if verdicts[pair[0]] != verdicts[pair[1]]]
        versions = [version for pair in edges for version in pair] or versions[-1:]
    verdicts |= ON_DEFAULT_THREADS.get(folder.name, {})
    return truth["backend"], {version: verdicts[version] for version in versions}


def verdict_of(check):
    (result,) = registry.check_model([check]).results
    # The corpus does not tell a file that is too new from any other that does not load.
    return "load-error" if result.verdict == "unsupported" else result.verdict


@pytest.mark.parametrize("case", CASES)
def test_the_model_alone_gets_its_true_verdict_on_each_release_by_itself(corpus, tmp_path, case):
    (folder,) = corpus.glob(f"*/{case}")
    backend, truth = truth_of(folder)
    path = alone(folder, tmp_path)
    found = {
        version: verdict_of(registry.ModelCheck(path, backends=[f"{backend}=={version}"]))
        for version in truth
    }
    assert found == truth


def test_no_case_is_left_out(corpus):
    cases = {path.parent.name for path in corpus.glob("re*/*/truth.json")}
    assert cases - set(CASES) == {"ort_saved_string_table", "ort_scatter_add_threads"}


@pytest.mark.thorough
def test_the_given_inputs_outputs_and_limits_give_the_same_verdicts(corpus):
    for folder in sorted((corpus / "regressions").iterdir()):
        _, truth = truth_of(folder)
        assert {version: verdict_of(request(folder, [version])) for version in truth} == truth


@pytest.mark.parametrize("case", ["kv_cache", "qdq_layers", "vocabulary"])
def test_healthy_models_pass(corpus, tmp_path, case):
    targets = ["onnx==1.18.1 || ==1.22.1 || ==1.27.0 || ==1.32.0", "openvino==2026.5.1"]
    check = registry.ModelCheck(alone(corpus / "healthy" / case, tmp_path), backends=targets)
    verdicts = [result.verdict for result in registry.check_model([check]).results]
    assert verdicts == ["pass"] * 4 + ["unsupported" if case == "vocabulary" else "pass"]


@pytest.mark.parametrize(
    ("case", "versions", "boundaries", "most_nodes"),
    [
        ("ort_buried_pad_avgpool", ["1.19.2", "1.20.0", "1.20.1", "1.21.0"], 2, 4),
        ("ort_transpose_cast_matmul", ["1.18.1", "1.19.0"], 1, 3),
        ("ort_matmul_batchnorm", ["1.16.3", "1.17.0"], 1, 2),
        ("ort_reshape_allowzero", ["1.20.1", "1.21.0"], 1, 2),
        ("ort_int64_clip", ["1.20.1", "1.21.0"], 1, 1),
        ("ov_scalar_transpose", ["2024.2.0", "2024.3.0"], 1, 2),
    ],
)
@pytest.mark.thorough
def test_bisect_names_the_true_cause(corpus, tmp_path, case, versions, boundaries, most_nodes):
    folder = corpus / "regressions" / case
    truth = json.loads((folder / "truth.json").read_text())
    found = registry.bisect(request(folder, versions), output=tmp_path)
    assert len(found.boundaries) == boundaries
    assert list(found.optimizers) == ([truth["optimizer"]] if truth["optimizer"] else [])
    assert set(truth["nodes"]) <= set(found.nodes)
    assert len(found.nodes) <= most_nodes
    assert f"reproduce.py fails on {versions[1]} and passes on {versions[0]}" in found.notes


def test_bisect_blames_no_node_for_a_header_that_is_too_new(corpus, tmp_path):
    check = request(corpus / "regressions" / "ort_ir10", ["1.17.3", "1.18.0"])
    found = registry.bisect(check, output=tmp_path)
    assert ([x.before.verdict for x in found.boundaries], found.nodes) == (["unsupported"], ())


def minilm(corpus, backend, **options):
    inputs = [corpus / "minilm_inputs.npz"]
    return registry.ModelCheck(
        real_model("minilm-int8"), backends=[backend], inputs=inputs, **options
    )


def test_a_correct_release_that_moves_the_outputs_says_how_far(corpus):
    before, after = registry.check_model([minilm(corpus, "onnx==1.26.0 || ==1.27.0")]).results
    assert (before.verdict, after.verdict) == ("pass", "pass")
    change = after.detail["change"]
    assert 0.01 < change["largest"] < 0.3
    assert 0.9 < change["cosine"] < 1


@pytest.mark.thorough
def test_bisect_explains_a_real_quantised_model(corpus, tmp_path):
    check = minilm(corpus, "onnx==1.26.0 || ==1.27.0", rtol=1e-3, atol=1e-4)
    found = registry.bisect(check, output=tmp_path)
    assert [x.after.version for x in found.boundaries] == ["1.27.0"]
    assert (found.optimizers, found.workaround) == (("LayerNormFusionL2",), None)
    assert 0 < len(found.nodes) < 40
