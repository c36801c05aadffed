"""From paired measurements to a ratio, and from ratios to a verdict."""

import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from registry.costs.ratios import ratio_of
from registry.reports.grid import Row, lanes_of
from registry.reports.plots import cost_plots
from registry.results.cost import Limits, judge_cost
from tests.helpers.results import result

TRIALS = st.lists(st.lists(st.floats(0.01, 100), min_size=1, max_size=24), min_size=1, max_size=4)
SAME = {"value": 1, "low": 1, "high": 1}


def cost(time=(1, 1, 1), memory=(1, 1, 1), seconds=0.01, **fields):
    time, memory = (dict(zip(("low", "value", "high"), x, strict=True)) for x in (time, memory))
    return {
        "baseline": "toy 1.0",
        "machine": "a",
        "times": {"one thread": {"ratio": time, "seconds": seconds, "trials": 2}},
        "load": SAME,
        "memory": memory,
        "peak_bytes": 100 * 2**20,
        "added_by_import": 0,
        "leaked_bytes": 0,
        "operators": {},
        "limits": {"slowdown": 1.25, "memory": 1.25},
    } | fields


@given(TRIALS)
def test_swapping_the_two_releases_inverts_the_interval(trials):
    ratio = ratio_of(trials)
    swapped = ratio_of([[1 / each for each in trial] for trial in trials])
    assert ratio["low"] < ratio["value"] < ratio["high"]
    assert ratio["low"] * swapped["high"] == pytest.approx(1, 2e-3)


def test_the_interval_holds_the_true_ratio_despite_noise_and_outliers():
    chance, misses = random.Random(0), 0
    for _ in range(500):
        noise = [chance.lognormvariate(0, chance.choice([0.05, 0.05, 1])) for _ in range(24)]
        ratio = ratio_of([[1.15 * each for each in noise]])
        misses += not ratio["low"] <= 1.15 <= ratio["high"]
    assert misses <= 5


@pytest.mark.parametrize(
    ("measured", "verdict"),
    [
        (cost(time=(1.1, 1.2, 1.24)), "pass"),
        (cost(time=(1.26, 1.3, 1.4)), "slower"),
        (cost(time=(0.9, 1.0, 1.3)), "unavailable"),
        (cost(time=(1.2, 1.5, 1.8)), "unavailable"),
        (cost(time=(1.9, 2, 2.1), seconds=8e-6), "pass"),
        (cost(memory=(1.26, 1.3, 1.35)), "larger"),
        (cost(memory=(1.26, 1.3, 1.35), added_by_import=10 * 2**20), "pass"),
        (cost(memory=(1.9, 2, 2.1), added_by_import=50 * 2**20), "larger"),
        (cost(leaked_bytes=4096), "larger"),
        (cost(time=(0.9, 1.0, 1.3), leaked_bytes=4096), "larger"),
    ],
)
def test_only_an_interval_on_one_side_of_the_limit_gives_a_verdict(measured, verdict):
    assert judge_cost(measured, Limits(1.25, 1.25))[0] == verdict
    assert judge_cost(measured, Limits(None, None))[0] == "pass"


def test_no_line_joins_the_measurements_of_two_machines():
    costs = [cost(), cost(machine="b"), cost(time=(2, 3, 4))]
    results = [result(f"1.{n}", detail={"cost": each}) for n, each in enumerate(costs)]
    plot, _ = cost_plots(Row("model", "m.onnx"), lanes_of(results))
    ((_, usual), (_, slow)), (_,) = plot.lines
    ((_, _, limit),) = plot.limits
    assert (plot.measure, slow < limit < usual) == ("Time", True)
