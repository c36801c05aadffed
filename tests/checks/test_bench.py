"""Slower and larger releases. The faults here are large, so that no machine can hide them."""

import json

import pytest

import registry
from registry import ModelCheck
from tests.helpers.server import server_thread
from tests.helpers.toy import verdicts

USUAL = "if 'Neg' in operators: time.sleep(0.002)"
SLOW = "if 'Neg' in operators: time.sleep(0.02)"
LARGE = f"{USUAL}\nif 'held' not in state: state['held'] = np.ones(2**28, 'u1')"
# As in a real report, it leaks only when the inputs change from one run to the next.
LEAKING = f"""{USUAL}
key = inputs['x'].tobytes() if 'Neg' in operators else None
if state.get('key') != key:
    state.setdefault('kept', []).append(np.ones(2**16, 'u1'))
state['key'] = key
"""
WIDE = ["--max-slowdown=3", "--max-memory=2"]
LIMITED = '[backends.toy]\nversions = ">=1"\n[[models]]\npath = "model.onnx"\nmax-slowdown = 3\n'


@pytest.fixture
def slowing(toy):
    toy.release("1.1", USUAL), toy.release("1.2", SLOW)
    toy.model()
    return toy


def test_each_release_gets_its_ratios_and_a_verdict(slowing):
    slowing.release("1.3", LARGE), slowing.release("1.4", "skew()")
    document = slowing.json("bench", "model.onnx", "--backend=toy>=1", *WIDE, code=1)
    assert verdicts(document) == {
        "1.1": "pass",
        "1.2": "slower",
        "1.3": "larger",
        "1.4": "mismatch",
    }
    baseline, slow, large, wrong = document["results"]
    assert [baseline[f"{name}_ratio"] for name in ("time", "load", "memory")] == [1, 1, 1]
    assert (slow["time_ratio"] > 3, large["memory_ratio"] > 2) == (True, True)
    assert wrong["time_ratio"] is None
    assert slow["detail"]["cost"]["times"]["default threads"]["trials"] >= 2

    text = slowing.run("bench", "model.onnx", "--backend=toy>=1", *WIDE).stdout
    assert "model.onnx is first slower on toy 1.2" in text
    assert "############" in text


def test_memory_that_keeps_growing_is_larger_even_with_one_sample(toy):
    toy.release("1.1", USUAL), toy.release("1.2", LEAKING)
    check = ModelCheck(toy.model(), backends=["toy>=1"], samples=1, max_slowdown=20, max_memory=20)
    steady, leaking = registry.bench([check]).results
    assert (steady.verdict, leaking.verdict) == ("pass", "larger")
    assert "keeps growing" in leaking.message


def test_the_baseline_is_the_one_named_or_else_the_pinned_one(slowing):
    def baseline_of(*words):
        document = slowing.json("bench", "model.onnx", "--backend=toy==1.1", *WIDE, *words)
        return document["results"][0]["detail"]["cost"]["baseline"]

    (slowing.folder / "requirements.txt").write_text("toy-runtime==1.2")
    assert [baseline_of(), baseline_of("--baseline=toy==1.1")] == ["toy 1.2", "toy 1.1"]


def test_a_release_over_a_manifests_limit_is_not_pinned_gated_or_served(slowing):
    slowing.manifest(LIMITED)
    registry.resolve()
    assert registry.check(pin=True).exit_code == 1
    assert slowing.pin() == ["toy-runtime==1.1"]
    with server_thread(slowing.folder, mirrors={"*": slowing.index.url}) as server:
        assert server.versions() == ["1.1"]
    assert "at most 1.00 times the time" in slowing.run("check", "-c", "constraints.txt").stdout
    (slowing.folder / "r.txt").write_text("toy-runtime==1.2")
    assert verdicts(slowing.json("check", "-c", "r.txt", code=1), "model.onnx") == {"1.2": "slower"}


def test_without_limits_nothing_is_measured_and_bench_changes_no_answer(slowing):
    slowing.manifest(LIMITED.replace("max-slowdown = 3", ""))
    registry.resolve()
    report = registry.check_model()
    assert [(x.verdict, x.time_ratio) for x in report.results] == [("pass", None)] * 2
    assert registry.bench().results[1].verdict == "slower"
    assert registry.report().safe == report.safe


def test_measurements_are_merged_and_plotted(slowing):
    document = slowing.json("bench", "model.onnx", "--backend=toy>=1", *WIDE, code=1)
    (slowing.folder / "saved.json").write_text(json.dumps(document))
    page = slowing.run("report", "saved.json", "--format=html").stdout
    assert "Time of model.onnx across releases" in page
    assert "Memory of model.onnx across releases" in page


@pytest.mark.parametrize("limit", ["0.9", "nan", "inf"])
def test_a_limit_that_means_nothing_is_refused(slowing, limit):
    assert slowing.run("bench", "model.onnx", f"--max-memory={limit}").returncode == 2
    slowing.manifest(LIMITED.replace("= 3", f"= {limit}"))
    assert "max-slowdown" in slowing.run("check").stderr


def on_real_releases(folder, versions):
    targets = ["onnx" + " || ".join(f"=={version}" for version in versions)]
    return registry.bench([ModelCheck(folder / "model.onnx", backends=targets)]).results


@pytest.mark.corpus
def test_a_real_slowdown_has_its_operator_named(corpus):
    before, after = on_real_releases(corpus / "reports" / "ort_slow_lrn", ["1.20.1", "1.21.0"])
    assert (before.verdict, after.verdict) == ("pass", "slower")
    assert list(after.detail["cost"]["operators"]) == ["LRN"]


@pytest.mark.corpus
def test_a_real_step_in_memory_shows(corpus):
    folder = corpus / "reports" / "ort_memory_conv3d"
    _, step, mended = on_real_releases(folder, ["1.23.1", "1.23.2", "1.27.0"])
    assert step.memory_ratio > 1.15 > mended.memory_ratio
