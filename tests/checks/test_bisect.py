import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
from hypothesis import given
from hypothesis import strategies as st

import registry
from registry.execution.worker import OutOfTimeError
from registry.support.minimize import removals, smallest_subset

CHAIN = ["Relu", "Abs", "Tanh", "Sin", "Neg", "Cos", "Abs", "Sigmoid"]
FUSED = 'if {"Sin", "Neg"} <= set(operators) and {"Fuse", "Share"} & set(enabled): '


def bisect(model, **options):
    return registry.bisect(registry.ModelCheck(model, backends=["toy>=1"]), **options)


@pytest.mark.parametrize(("fault", "verdict"), [("skew()", "mismatch"), ("crash()", "crash")])
def test_it_finds_both_boundaries_the_optimisers_and_the_nodes(toy, fault, verdict):
    for version in ("1.0", "1.1", "1.2"):
        toy.release(version, FUSED + fault if version == "1.1" else "")
    found = toy.json("bisect", toy.model(operators=CHAIN), "--backend", "toy>=1", code=1)
    assert found["boundaries"] == [
        {"before": "1.0", "after": "1.1", "from": "pass", "to": verdict},
        {"before": "1.1", "after": "1.2", "from": verdict, "to": "pass"},
    ]
    assert found["optimizers"] == ["Fuse", "Share"]
    assert found["workaround"] == "toy_runtime.disable(['Fuse', 'Share'])"
    assert found["nodes"] == ["Sin_t3", "Neg_t4"]
    assert "reproduce.py fails on 1.1 and passes on 1.0" in found["notes"]

    folder = toy.folder / found["reproducer"]
    onnx.checker.check_model(folder / "model.onnx", full_check=True)
    with np.load(folder / "inputs.npz") as inputs, np.load(folder / "expected.npz") as expected:
        np.testing.assert_allclose(expected["t4"], -np.sin(inputs["t2"]), atol=1e-6)
    assert f"# Toy_Runtime 1.1: {verdict} in Sin + Neg" in (folder / "REPORT.md").read_text()
    python = registry.cached_environments(["toy==1.2"])[0].path / "bin" / "python"
    assert subprocess.run([python, folder / "reproduce.py"]).returncode == 0


def test_a_fault_in_every_release_is_reduced_against_the_reference(toy):
    toy.release("1.0", 'if "Cos" in operators: skew()')
    found = bisect(toy.model(operators=CHAIN))
    assert (found.boundaries, found.optimizers, found.workaround) == ([], (), None)
    assert (found.nodes, found.exit_code) == (["Cos_t5"], 1)


def test_a_change_that_no_switch_undoes_gets_a_name_but_no_workaround(toy):
    toy.release("1.0", 'if "Fold" not in enabled: skew(0.5)')
    toy.release("1.1", 'skew(1 if "Fold" in enabled else 0.5)')
    found = bisect(toy.model())
    assert (found.optimizers, found.workaround) == (("Fold",), None)


def test_with_nothing_wrong_it_writes_nothing(toy):
    toy.release("1.0")
    found = bisect(toy.model())
    assert (found.exit_code, found.reproducer) == (0, None)
    assert not list(toy.folder.glob("reproducer*"))


def test_when_time_runs_out_it_reports_what_it_has(toy, monkeypatch):
    def slow(*_):
        raise OutOfTimeError("spent")

    toy.release("1.0"), toy.release("1.1", FUSED + "skew()")
    unchecked = bisect(toy.model(operators=CHAIN), budget=0.001)
    assert (unchecked.complete, unchecked.exit_code) == (False, 3)

    monkeypatch.setattr("registry.checks.bisect.search.smaller_examples", slow)
    found = bisect("model.onnx")
    assert (found.complete, found.optimizers, found.nodes) == (False, ("Fuse", "Share"), ())
    assert len(onnx.load(found.reproducer / "model.onnx").graph.node) == len(CHAIN)


def test_it_never_writes_into_a_folder_of_the_users(toy):
    with pytest.raises(registry.InputError, match="not a reproducer"):
        bisect(toy.model(), output=Path(sys.prefix))
    Path("REPORT.md").write_text("# Our quarterly report\n")
    with pytest.raises(registry.InputError, match="not a reproducer"):
        bisect(toy.model(), output=".")


def test_it_writes_over_its_own_reproducer(toy):
    toy.release("1.0", "skew()")
    for _ in range(2):
        assert bisect(toy.model(), output="out").reproducer == Path("out")


@given(
    st.integers(1, 60).flatmap(
        lambda n: st.tuples(st.just(n), st.sets(st.integers(0, n - 1), min_size=1))
    )
)
def test_both_searches_end_at_exactly_what_is_needed(case):
    count, needed = case
    assert smallest_subset(range(count), lambda some: needed <= set(some)) == sorted(needed)
    items = list(range(count))
    for stretch in removals(lambda: len(items)):
        if needed.isdisjoint(items[stretch]):
            del items[stretch]
    assert items == sorted(needed)


def test_earlier_items_are_preferred():
    assert smallest_subset("abcd", lambda some: bool({"b", "d"} & set(some))) == ["b"]


@pytest.mark.parametrize(
    ("fault", "nodes"),
    [
        ('if "Neg" in operators: outputs["y"] += 1', ["Neg_y"]),
        ('if "both" in outputs: outputs["both"][1] += 1', []),
    ],
)
def test_a_model_with_a_sequence_output_has_a_true_reproducer(toy, fault, nodes):
    proto = onnx.load(toy.model(operators=["Abs", "Neg"]))
    proto.graph.node.append(onnx.helper.make_node("SequenceConstruct", ["x", "y"], ["both"]))
    proto.graph.output.append(onnx.helper.make_tensor_sequence_value_info("both", 1, None))
    onnx.save(proto, "model.onnx")
    toy.release("1.0"), toy.release("1.1", fault)
    found = bisect("model.onnx")
    assert list(found.nodes) == nodes
    assert "reproduce.py fails on 1.1 and passes on 1.0" in found.notes
