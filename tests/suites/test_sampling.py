import math
from itertools import count

import numpy as np
import onnx
import pytest
from hypothesis import given
from hypothesis import strategies as st

from registry import load_backend
from registry.errors import MismatchError
from registry.runtime import Backend
from registry.suites import sampling
from registry.suites.drivers.sampling import Count
from tests.helpers.cases import run_here

CASES = {case.name: case for case in [*sampling.cases(), *sampling.bernoulli_cases()]}


class Drawing(Backend):
    """Answers every run with ``draw(random, x)``."""

    def __init__(self, draw, dtype):
        self.draw, self.dtype, self.random = draw, dtype, np.random.default_rng(0)

    def load(self, model):
        return None

    def run(self, loaded, inputs):
        return {"draws": self.draw(self.random, inputs["sampling_x"]).astype(self.dtype)}


def normal(random, x):
    return random.standard_normal(x.shape)


def choose(random, logits):
    return (logits + random.gumbel(size=logits.shape)).argmax(1)[:, None]


def one_uniform_twice(random, x):
    """Box-Muller as OpenVINO does it."""
    u = 1 - random.random(x.shape)
    return np.sqrt(-2 * np.log(u)) * np.cos(2 * np.pi * u)


def reseeded(draw, seeds):
    calls = count()
    return lambda _, x: draw(np.random.default_rng(seeds(next(calls))), x)


def spoil_one(draw, value):
    def spoiled(random, x):
        draws = draw(random, x)
        draws.flat[0] = value
        return draws

    return spoiled


def drifting(random, x):
    return normal(np.random.default_rng(0), x) + 0.01 * normal(random, x)


def run(name, draw, folder, dtype=None):
    case = CASES[name]
    return run_here(case, Drawing(draw, dtype or case.arguments["dtype"]), folder)


@pytest.mark.parametrize("case", list(sampling.cases()), ids=lambda case: case.name)
def test_onnxruntime_passes(case, tmp_path):
    assert run_here(case, load_backend("onnx"), tmp_path)["error"] < 0.08


@pytest.mark.parametrize("name", [name for name in CASES if "multinomial" not in name])
def test_the_reference_passes(name, tmp_path):
    assert run_here(CASES[name], load_backend("reference"), tmp_path)["error"] < 0.08


@pytest.mark.torch
@pytest.mark.parametrize("name", CASES)
def test_torch_passes(name, tmp_path):
    assert run_here(CASES[name], load_backend("torch"), tmp_path, "torch")["error"] < 0.08


@pytest.mark.parametrize("name", ["multinomial", "multinomial-across-calls", "multinomial-masked"])
def test_the_gumbel_trick_passes(name, tmp_path):
    assert run(name, choose, tmp_path)["error"] < 0.08


@pytest.mark.parametrize(
    ("name", "draw", "text"),
    [
        ("normal", one_uniform_twice, "draws are between"),
        ("normal", lambda r, x: normal(r, x) + 0.1, "draws are between"),
        ("normal", lambda r, x: normal(r, x) * 1.1, "draws are between"),
        ("normal", lambda r, x: normal(r, x).clip(-2.4, 2.4), "draws are between"),
        ("normal", lambda r, x: normal(r, x[::2]).repeat(2).reshape(x.shape), "side by side"),
        ("normal", lambda r, x: normal(r, x[::2]).repeat(2, axis=0), "rows"),
        ("normal", spoil_one(normal, np.nan), "drew nan"),
        ("normal", lambda r, x: normal(r, x[0]), "has shape"),
        ("normal-across-calls", reseeded(normal, lambda call: 0), "15 of 16 calls repeat"),
        ("normal-across-calls", reseeded(normal, lambda call: call % 15), "1 of 16 calls repeat"),
        ("normal-across-calls", drifting, "a call apart"),
        ("uniform", spoil_one(lambda r, x: r.random(x.shape), 1.01), "drew 1.01"),
        ("bernoulli", lambda r, x: r.random(x.shape) > x, "draws are [01]"),
        ("bernoulli", lambda r, x: x, "drew 0.125"),
        ("multinomial", lambda r, x: x.argmax(1)[:, None], "where about"),
        ("multinomial", lambda r, x: choose(r, x[:1].repeat(len(x), 0)), "where about"),
        ("multinomial", spoil_one(choose, 4), "drew 4"),
        ("multinomial-across-calls", reseeded(choose, lambda call: call // 8), "calls repeat"),
        ("multinomial-masked", spoil_one(choose, 0), "1 of 2048 draws are 0, where none"),
    ],
)
def test_a_faulty_generator_is_caught(name, draw, text, tmp_path):
    with pytest.raises(MismatchError, match=text):
        run(name, draw, tmp_path)


def test_the_wrong_dtype_is_caught(tmp_path):
    with pytest.raises(MismatchError, match="is int32, not int64"):
        run("multinomial", choose, tmp_path, np.int32)


@given(st.integers(1, 300), st.floats(1e-6, 1 - 1e-6), st.floats(0.1, 25))
def test_the_exact_chance_of_a_false_alarm_is_within_the_bound(trials, chance, limit):
    alarms = sum(
        math.comb(trials, hits) * chance**hits * (1 - chance) ** (trials - hits)
        for hits in range(trials + 1)
        if Count(hits, trials, chance, "", (0, 0)).surprise() > limit
    )
    assert alarms <= 2 * math.exp(-limit)


@pytest.mark.parametrize("name", CASES)
def test_a_case_holds_one_operator_and_is_named_for_its_distribution(name):
    (only,) = onnx.load_from_string(CASES[name].models["model"]).graph.node
    assert name.partition("-")[0] in only.op_type.lower()
