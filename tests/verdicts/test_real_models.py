"""Real models with no flags: no false alarm on real releases, and planted faults are caught."""

import random
import subprocess

import onnx
import pytest

import registry
from registry.environments.environment import python_in
from tests.helpers.planting import result_with
from tests.helpers.real_models import NAMES, QUICK, real_model

pytestmark = pytest.mark.models

RELEASES = ["1.18.1", "1.22.1", "1.27.0", "1.32.0"]
# How many faults of each kind are planted in a model, at places that a seed chooses.
FAULTS = {"weight": 4, "epsilon": 2, "operator": 2, "element": 2}
# These must fail if the plain runtime prints that sign. Kokoro's NaN depends on the processor.
SUSPECTS = {
    "minilm-float16": ("1.27.0", "load-error", "ONNXRuntimeError"),
    "kokoro": ("1.22.1", "mismatch", "the sound has NaN"),
}
PLAIN_RUNTIME = """
import sys, numpy as np, onnxruntime
session = onnxruntime.InferenceSession(sys.argv[1])
tokens, random = [0, 50, 83, 54, 156, 57, 135, 16, 65, 156], np.random.default_rng(0)
for number in range(10 * sys.argv[1].count("kokoro")):
    style = (random.standard_normal((1, 256)) / 10).astype("f")
    inputs = {"input_ids": [tokens[: 8 + number % 3] + [0]], "style": style, "speed": [1.0]}
    assert np.isfinite(session.run(None, inputs)[0]).all(), "the sound has NaN"
"""
MODELS = [pytest.param(name, marks=[] if name in QUICK else pytest.mark.thorough) for name in NAMES]


@pytest.mark.parametrize("name", MODELS)
def test_correct_releases_pass(name):
    check = registry.ModelCheck(real_model(name), backends=[f"onnx=={x}" for x in RELEASES])
    results = registry.check_model([check]).results
    truth = dict.fromkeys(RELEASES, "pass")
    if name in SUSPECTS:
        version, verdict, sign = SUSPECTS[name]
        assert sign not in errors_of_the_plain_runtime(name, RELEASES[-1])
        fails = sign in errors_of_the_plain_runtime(name, version)
        assert fails or name == "kokoro"
        if fails:
            truth[version] = verdict
    assert {x.version: x.verdict for x in results} == truth, [x.message for x in results]


def errors_of_the_plain_runtime(name, version):
    environment = registry.cached_environments([f"onnx=={version}"])[0]
    command = [python_in(environment.path), "-c", PLAIN_RUNTIME, real_model(name)]
    return subprocess.run(command, capture_output=True, text=True).stderr


def faults_for(name):
    from planted_backend.faults import places

    graph, chooser = onnx.load(real_model(name)).graph, random.Random(name)
    for kind, count in FAULTS.items():
        found = places(graph, kind)
        if kind == "element":
            found = [f"{output}@{chooser.random():.3f}" for output in found for _ in range(count)]
        yield from (f"{kind}:{place}" for place in chooser.sample(found, min(count, len(found))))


@pytest.mark.parametrize(
    "names",
    [pytest.param(QUICK, id="quick"), pytest.param(NAMES, id="all", marks=pytest.mark.thorough)],
)
def test_planted_faults_are_caught(planted, names):
    verdicts = {}
    for name in names:
        assert result_with(real_model(name), "").verdict == "pass"
        for fault in faults_for(name):
            verdicts[name, fault] = result_with(real_model(name), fault).verdict
            print(name, fault, verdicts[name, fault])
    quantised = {
        key: x for key, x in verdicts.items() if key[0].endswith(("int8", "bit", "qdq", "kokoro"))
    }
    for group in (verdicts, quantised):
        missed = {key: verdict for key, verdict in group.items() if verdict != "mismatch"}
        assert len(missed) <= 0.05 * len(group), missed
