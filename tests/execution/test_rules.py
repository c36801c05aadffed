"""Faults at the edge of what is caught. A change to any verdict here needs a new RULES_VERSION.

Recorded results stay valid across upgrades only while that number stands.
"""

import numpy as np

import registry
from registry.execution.fingerprints import RULES_VERSION
from tests.helpers.graphs import save_text_model

MODEL = """(int64[n] i, float[n,8] x) => (int64[n] j, float[n,8] y) <int64 one = {1}>
    { j = Add(i, one) t = Tanh(x) y = LayerNormalization(t, scale) }"""
FAULTS = {
    "": "pass",
    "outputs['y'] *= np.float32(1 + 2e-7)": "pass",
    "outputs['y'] *= np.float32(1 + 1e-4)": "mismatch",
    "outputs['y'].flat[:1] += 1e-3": "mismatch",
    "outputs['j'] = outputs['j'].astype('i4').astype('i8')": "mismatch",
    "len(inputs['x']) or crash()": "crash",
    "len(inputs['x']) or 1 / 0": "pass",
    "state['runs'] = state.get('runs', 0) + 1; state['runs'] == 6 and skew()": "mismatch",
}


def test_the_verdicts_of_these_rules(toy):
    for number, fault in enumerate(FAULTS):
        toy.release(f"1.{number}", f"if 'j' in outputs: {fault or 'pass'}")
    path = save_text_model("m.onnx", MODEL, 17, scale=np.arange(1, 9, dtype="f"))
    results = registry.check_model([registry.ModelCheck(path, backends=["toy>=1"])]).results
    found = dict(zip(FAULTS, (result.verdict for result in results), strict=True))
    assert (RULES_VERSION, found) == (2, FAULTS)
