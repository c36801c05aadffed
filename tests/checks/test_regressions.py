"""The corpus of real regressions, on real releases.

Each case runs on both sides of each of its boundaries. With REGISTRY_EVERY_RELEASE=1 it runs on
every release listed, which builds 70 environments.
"""

import json
import os
from itertools import pairwise

import pytest
from packaging.version import Version

import registry
from registry.packages.http import Client
from registry.support.files import replacing
from registry.support.home import cache_folder

pytestmark = pytest.mark.corpus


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


def test_every_case_gets_its_true_verdict(corpus):
    checks, truths = [], {}
    for folder in sorted((corpus / "regressions").iterdir()):
        true = json.loads((folder / "truth.json").read_text())["verdicts"]
        versions = sorted(true, key=Version)
        if not os.environ.get("REGISTRY_EVERY_RELEASE"):
            edges = [
                x for pair in pairwise(versions) if true[pair[0]] != true[pair[1]] for x in pair
            ]
            versions = edges or versions[-1:]
        checks.append(request(folder, versions))
        truths |= {(folder.name, version): true[version] for version in versions}
    results = registry.check_model(checks).results
    too_new = [x for x in results if x.verdict == "unsupported"]
    assert all("IR version" in x.message or "Opset" in x.message for x in too_new)
    found = {(x.subject, x.version): "load-error" if x in too_new else x.verdict for x in results}
    assert found == truths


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


def minilm(corpus, name, backend):
    """The model comes from its hub on first use, and is kept with the environments."""
    path = cache_folder("test-models") / name
    if not path.exists():
        hub = os.environ.get("HF_ENDPOINT", "https://huggingface.co")
        url = f"{hub}/Xenova/all-MiniLM-L6-v2/resolve/main/onnx/{name}"
        with Client() as client, replacing(path) as file:
            assert client.download(url, file, limit=2**28), url
    inputs = [corpus / "minilm_inputs.npz"]
    return registry.ModelCheck(path, backends=[backend], inputs=inputs, baseline="onnx==1.18.0")


def test_rounding_noise_in_a_real_model_is_no_alarm(corpus):
    target = (
        "onnx>=1.18" if os.environ.get("REGISTRY_EVERY_RELEASE") else "onnx==1.27.0 || ==1.32.0"
    )
    report = registry.check_model([minilm(corpus, "model.onnx", target)])
    assert {result.verdict for result in report.results} == {"pass"}


@pytest.mark.thorough
def test_bisect_explains_a_real_quantised_model(corpus, tmp_path):
    check = minilm(corpus, "model_quantized.onnx", "onnx==1.26.0 || ==1.27.0")
    found = registry.bisect(check, output=tmp_path)
    assert [x.after.version for x in found.boundaries] == ["1.27.0"]
    assert (found.optimizers, found.workaround) == (("LayerNormFusionL2",), None)
    assert 0 < len(found.nodes) < 40
