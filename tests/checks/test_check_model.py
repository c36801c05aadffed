"""check-model, end to end, on releases with known faults."""

import os
import subprocess
import sys

import numpy as np
import onnx
import pytest
from packaging.requirements import Requirement

import registry
from registry import ModelCheck
from registry.checks import subjects
from registry.formats.onnx.building import build_model, node
from registry.support import processes
from registry.support.home import cache_folder
from tests.helpers.graphs import save_text_model
from tests.helpers.toy import verdicts

WRONG_NEG = 'if "Neg" in operators and "Fuse" in enabled: skew()'
X = np.float32([[1, -2, 3]])
ROW = ("float32", ["batch", 3])


def check(model, *targets, settings=None, **options):
    request = ModelCheck(model, backends=targets or ["toy>=1"], **options)
    return registry.check_model([request], settings=settings)


@pytest.mark.parametrize(
    "option", [{"rtol": np.nan}, {"atol": np.inf}, {"atol": -1}, {"seed": -1}, {"samples": 0}]
)
def test_the_api_refuses_the_numbers_that_the_command_line_does(toy, option):
    toy.release("1.0", WRONG_NEG)
    with pytest.raises(registry.InputError, match=f"--{next(iter(option))} must be"):
        check(toy.model(), **option)


def test_a_bad_release_between_good_ones_is_left_out_and_explained(toy):
    for version, fault in {
        "1.0": "",
        "1.1": WRONG_NEG,
        "1.2": "outputs['y'] *= np.float32(1 + 2**-23)",
    }.items():
        toy.release(version, fault)
    document = toy.json("check-model", toy.model(), "--backend", "toy>=1", "--pin", code=1)
    exact, bad, close = document["results"]
    assert verdicts(document) == {"1.0": "pass", "1.1": "mismatch", "1.2": "pass"}
    assert (exact["detail"]["exact"], close["detail"]["exact"]) == (True, False)
    assert close["detail"]["change"] == {
        "origin": "toy 1.0",
        "identical": False,
        "largest": pytest.approx(0, abs=1e-2),
        "cosine": pytest.approx(1),
        "top1": 1,
    }
    assert "moved by rounding from toy 1.0 (largest change" in close["message"]
    assert bad["oracle"] == f"reference {onnx.__version__}"
    assert (bad["subject"], bad["operators"]) == ("model.onnx", ["Neg"])
    assert (bad["detail"]["share"], bad["detail"]["unoptimized"]) == (1, "pass")
    assert document["safe"] == {"toy": "toy-runtime>=1.0,<=1.2,!=1.1.*"}
    lines = (toy.folder / "constraints.txt").read_text().splitlines()
    pins = [line.partition("  #")[0] for line in lines if not line.startswith("#")]
    assert pins == ["toy-runtime>=1.0,<=1.2,!=1.1.*", "numpy<99"]

    again = toy.run(*bad["rerun"].split()[1:])
    assert again.returncode == 1
    assert "it goes away with optimisation off" in again.stdout
    assert again.stdout.endswith("Safe: no toy release that was checked\n")


def test_the_safe_specifier_admits_no_release_that_was_not_run(toy):
    published = ["1.0", "1.0.1", "1.1", "1.2rc1", "1.2", "1.3"]
    for version in published:
        toy.release(version, yanked="broken" if version == "1.0.1" else None)
    safe = Requirement(check(toy.model(), "toy==1.0", "toy==1.2").safe["toy"]).specifier
    assert list(safe.filter([*published, "1.1.7"], prereleases=True)) == ["1.0", "1.2"]


def test_a_baseline_is_checked_like_any_other_release(toy):
    toy.release("1.0", WRONG_NEG), toy.release("1.1")
    for limits in ({}, {"rtol": 0.01}):
        report = check(toy.model(), baseline="toy==1.0", **limits)
        assert [x.verdict for x in report.results] == ["mismatch", "pass"]
        assert [x.rule for x in report.findings] == ["baseline-fails"]


def test_limits_say_how_far_a_release_may_move_from_a_right_baseline(toy):
    nudge = "outputs['y'] *= np.float32(1 + 2**-22)"
    toy.release("1.0", nudge), toy.release("1.1", nudge), toy.release("1.2")
    results = check(toy.model(), baseline="toy==1.0", rtol=0, atol=0).results
    assert [(x.verdict, x.oracle) for x in results] == [
        (verdict, "toy 1.0") for verdict in ("pass", "pass", "mismatch")
    ]
    same, moved = check("model.onnx", "toy>1.0", baseline="toy==1.0").results
    assert same.message.endswith("identical to toy 1.0")
    assert (moved.verdict, moved.detail["change"]["identical"]) == ("pass", False)


def test_expected_outputs_outrank_the_reference(toy):
    toy.release("1.0", WRONG_NEG), toy.release("1.1")
    inputs = [toy.arrays("in.npz", x=X)]
    old, new = check(toy.model(), inputs=inputs, expected=[toy.arrays("y.npz", y=1 - X)]).results
    assert (old.verdict, new.verdict) == ("pass", "mismatch")
    assert old.oracle.startswith("y.npz")


def test_expected_outputs_from_another_framework_may_have_its_rounding(toy):
    toy.release("1.0"), toy.release("1.1", "skew(1e-3)")
    files = {"inputs": [toy.arrays("in.npz", x=X)], "expected": [toy.arrays("y.npz", y=1e-4 - X)]}
    assert [x.verdict for x in check(toy.model(), **files).results] == ["pass", "mismatch"]


def test_inputs_beside_a_model_are_used(toy):
    toy.release("1.0", 'if inputs["x"].max() == 3: skew()')
    toy.arrays("inputs.npz", x=X)
    (result,) = check(toy.model()).results
    assert (result.verdict, result.detail["inputs"]) == ("mismatch", "1 sample from inputs.npz")


def test_python_alone_finds_what_is_installed(toy):
    report = registry.check_model([toy.model()], settings=registry.Settings(python=sys.executable))
    assert ("onnx", "pass") in [(x.backend, x.verdict) for x in report.results]


def test_a_fault_that_shows_on_one_sample_of_several_is_found(toy):
    toy.release("1.0", 'if inputs["x"].max() > 50: skew()')
    several = toy.arrays("in.npz", **{"0/x": X, "1/x": X * 20})
    (result,) = check(toy.model(), inputs=[toy.arrays("first.npz", x=X), several]).results
    assert "on in.npz[1]; 1 of 3 samples fail" in result.message


def test_stored_results_need_no_onnx_and_any_change_runs_again(toy):
    toy.release("1.0")
    proto = onnx.load_from_string(
        build_model([node("Add", "x w", "y")], {"x": ROW}, {"y": ROW}, {"w": X})
    )
    onnx.save(proto, "m.onnx", save_as_external_data=True, location="m.data", size_threshold=0)
    base = {"inputs": [toy.arrays("in.npz", x=X)]}

    def is_stored(settings=None, **more):
        (result,) = check("m.onnx", "toy==1.0", settings=settings, **base, **more).results
        assert result.verdict == "pass"
        return result.stored

    assert (is_stored(), is_stored()) == (False, True)
    script = (
        "import sys, registry\n"
        "asked = registry.ModelCheck('m.onnx', backends=['toy==1.0'], inputs=['in.npz'])\n"
        "assert registry.check_model([asked]).results[0].stored\n"
        "assert not {'onnx', 'numpy', 'httpx', 'pydantic'} & set(sys.modules)\n"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
    assert not is_stored(rtol=0.5)
    assert not is_stored(baseline="toy==1.0")
    for settings in ({"fresh": True}, {"timeout": 99}, {"options": {"mode": "fancy"}}):
        assert not is_stored(registry.Settings(**settings))
    (toy.folder / "m.data").write_bytes((X * 2).tobytes())
    assert not is_stored()
    toy.arrays("in.npz", x=X + 1)
    assert not is_stored()


def test_an_output_that_is_always_zero_is_not_a_pass(toy):
    model = build_model([node("Mul", "x zero", "y")], {"x": ROW}, {"y": ROW}, {"zero": X * 0})
    (toy.folder / "m.onnx").write_bytes(model)
    (result,) = check("m.onnx", "reference").results
    assert (result.verdict, "leaves y zero" in result.message) == ("unavailable", True)


def test_inputs_that_nothing_can_run_are_not_blamed_on_the_backend(toy):
    toy.release("1.0")
    # No search finds a batch that is as large as this, and that the graph does not hold.
    nodes, weights = [node("Reshape", "x shape", "y")], {"shape": np.int64([41, 43, 3])}
    model = build_model(nodes, {"x": ROW}, {"y": ("float32", None)}, weights)
    (toy.folder / "m.onnx").write_bytes(model)
    report = check("m.onnx")
    assert (report.results[0].verdict, report.exit_code) == ("unavailable", 3)
    assert "--shape" in report.results[0].message
    assert check("m.onnx", shape={"batch": 41 * 43}).exit_code == 0


class TestRandomModels:
    @pytest.fixture(autouse=True)
    def model(self, toy):
        nodes = [node("RandomNormalLike", "x", "e"), node("Add", "x e", "y"), node("Neg", "x", "z")]
        (toy.folder / "m.onnx").write_bytes(build_model(nodes, {"x": ROW}, {"y": ROW, "z": ROW}))

    def test_are_judged_on_their_noise_as_input_and_must_run_unchanged(self, toy):
        toy.release("1.0")
        toy.release("1.1", 'if "Expand" in operators: outputs["y"] += 1')
        toy.release("1.2", 'if {"RandomNormalLike", "Neg"} <= set(operators): raise OSError("no")')
        assert [x.verdict for x in check("m.onnx").results] == ["pass", "mismatch", "run-error"]

    def test_fail_where_sampling_does_even_if_that_is_expected(self, toy):
        toy.release("1.0", 'if list(operators) == ["RandomNormalLike"]: skew()')
        toy.manifest('[[expected-failures]]\nbackend = "toy"\ncase = "sampling"\nreason = "known"')
        (result,) = check("m.onnx").results
        assert (result.verdict, result.expected) == ("mismatch", False)
        assert "sampling/normal" in result.message
        assert check("m.onnx", deterministic=True).exit_code == 0

    def test_deterministic_needs_an_output_without_randomness(self, toy):
        with pytest.raises(registry.InputError, match="nothing to compare"):
            check(toy.model(operators=["RandomUniformLike"]), "reference", deterministic=True)


def flipped_choice(toy, gap):
    toy.release("1.0", 'outputs["label"][:] = 20')
    nodes = [
        node("Abs", "x", "scores"),
        node("ArgMax", "scores", "pick", axis=1, keepdims=0),
        node("Gather", "labels pick", "label"),
    ]
    model = build_model(
        nodes, {"x": ROW}, {"label": ("int64", ["batch"])}, {"labels": [10, 20, 30]}
    )
    (toy.folder / "m.onnx").write_bytes(model)
    inputs = toy.arrays("in.npz", x=np.float32([[0.5 + gap, 0.5, 0]]))
    return lambda: check("m.onnx", inputs=[inputs]).results[0].verdict


@pytest.mark.parametrize(("gap", "verdict"), [(1e-6, "pass"), (0.1, "mismatch")])
def test_a_flipped_choice_is_excused_only_by_a_tie(toy, gap, verdict):
    assert flipped_choice(toy, gap)() == verdict


def test_sequence_outputs_are_compared_item_by_item(toy):
    proto = onnx.load(toy.model())
    proto.graph.node.append(node("SequenceConstruct", "x y", "both"))
    proto.graph.output.append(onnx.helper.make_tensor_sequence_value_info("both", 1, None))
    onnx.save(proto, "model.onnx")
    toy.release("1.0"), toy.release("1.1", 'outputs["both"][1] += 1')
    good, bad = check("model.onnx").results
    assert (good.verdict, bad.detail["output"]) == ("pass", "both[1]")


def test_check_does_all_that_the_manifest_asks(toy):
    toy.release("1.0"), toy.release("1.1", 'if list(operators) == ["Cos"]: skew()')
    (toy.folder / "models").mkdir()
    toy.model("models/m.onnx", ["Cos"]), toy.arrays("models/in.npz", x=X)
    toy.manifest('[backends.toy]\n[[models]]\npath = "models/m.onnx"\ninputs = "models/in.npz"')
    stale = toy.json("check", code=1)
    assert [x["rule"] for x in stale["findings"]] == ["lock-out-of-date"]
    assert not toy.lock.exists()

    toy.run("resolve")
    document = toy.json("check", code=1)
    assert verdicts(document, "models/m.onnx") == {"1.0": "pass", "1.1": "mismatch"}
    assert {x["subject"].partition("/")[0] for x in document["results"]} > {"writers", "sampling"}
    assert (document["safe"], document["findings"]) == ({"toy": "toy-runtime==1.0"}, [])
    named = registry.check_model(["./models/m.onnx"]).results[0]
    assert named.detail["inputs"] == "1 sample from in.npz"


def _truncated(toy):
    (toy.folder / "model.onnx").write_bytes((toy.folder / "model.onnx").read_bytes()[:40])


def _pointer(toy):
    (toy.folder / "model.onnx").write_text("version https://git-lfs.github.com/spec/v1\noid sha")


def _side_file(location, content=None):
    def damage(toy):
        proto = onnx.load("model.onnx")
        weight = proto.graph.initializer.add(name="w", data_type=1, dims=[3], data_location=1)
        weight.external_data.add(key="location", value=location)
        weight.external_data.add(key="length", value="12")
        (toy.folder / "model.onnx").write_bytes(proto.SerializeToString())
        (toy.folder.parent / "outside").write_bytes(bytes(12))
        (toy.folder / "link").symlink_to(toy.folder.parent / "outside")
        if content is not None:
            (toy.folder / location).write_bytes(content)

    return damage


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (_truncated, "model.onnx: not an ONNX model, or a truncated one"),
        (_pointer, "model.onnx: a Git LFS pointer"),
        (_side_file("w.data"), "'w.data' is missing"),
        (_side_file("w.data", b"abc"), "truncated: 3 bytes of 12"),
        (_side_file("../outside"), "outside the model's folder"),
        (_side_file("C:\\weights"), "outside the model's folder"),
        (_side_file("link"), "links outside the model's folder"),
        (lambda toy: toy.arrays("in.npz", x=np.array([{}])), "in.npz: 'x' is a pickled object"),
        (lambda toy: toy.arrays("in.npz", z=X), "in.npz: the model has no input called 'z'"),
        (lambda toy: toy.arrays("in.npz"), "lacks the model's input 'x'"),
        (
            lambda toy: toy.arrays("in.npz", x=X[0]),
            r"shape \[3\], but the model takes \[batch, 3\]",
        ),
        (lambda toy: toy.arrays("in.npz", x=X.astype("i8")), "'x' is int64, but .* is float32"),
        (lambda toy: (toy.folder / "in.npz").write_text("x"), "in.npz: not an .npz file"),
        (lambda toy: (toy.folder / "in.npz").unlink(), "in.npz: cannot be read"),
        (lambda toy: toy.arrays("out.npz", z=X), "out.npz: the model has no output called 'z'"),
        (lambda toy: toy.arrays("out.npz"), "nothing to compare"),
    ],
)
def test_bad_files_are_the_users_fault_and_no_backend_runs(toy, damage, cause):
    files = {"inputs": [toy.arrays("in.npz", x=X)], "expected": [toy.arrays("out.npz", y=-X)]}
    toy.model()
    damage(toy)
    with pytest.raises(registry.InputError, match=cause) as caught:
        check("model.onnx", "reference", **files)
    assert caught.value.exit_code == 2


def test_given_indices_that_nothing_takes_are_not_blamed_on_the_backend(toy):
    toy.release("1.0")
    model = build_model([node("Gather", "w i", "y")], {"i": ("i8", [1])}, {"y": ROW}, {"w": X})
    (toy.folder / "m.onnx").write_bytes(model)
    report = check("m.onnx", inputs=[toy.arrays("in.npz", i=np.int64([9]))])
    assert report.exit_code == 3
    assert "nothing runs m.onnx on these inputs" in report.results[0].message


@pytest.mark.parametrize(
    ("operand", "cause"), [("lost", "reads 'lost'"), ("long", "Incompatible"), ("wide", "type")]
)
def test_a_graph_that_contradicts_itself_is_the_users_fault(toy, operand, cause):
    toy.release("1.0")
    weights = {"long": np.ones(5, "f4"), "wide": np.ones(3)}
    model = build_model([node("Add", ["x", operand], "y")], {"x": ROW}, {"y": ROW}, weights)
    (toy.folder / "m.onnx").write_bytes(model)
    with pytest.raises(registry.InputError, match=f"not a valid model: .*{cause}"):
        check("m.onnx")


def test_outputs_that_are_always_empty_are_not_a_pass(toy):
    assert check(toy.model(), "reference", shape={"batch": 0}).exit_code == 3


def test_float16_rounding_is_no_mismatch_but_a_fault_is(toy):
    toy.release("1.0"), toy.release("1.1", "skew(0.05)")
    nodes = [
        node("Cast", "x", "half", to=10),
        node("Add", "half w", "up"),
        node("Sub", "up w", "down"),
        node("Cast", "down", "y", to=1),
    ]
    model = build_model(nodes, {"x": ROW}, {"y": ROW}, {"w": np.float16(9)})
    (toy.folder / "m.onnx").write_bytes(model)
    assert [x.verdict for x in check("m.onnx").results] == ["pass", "mismatch"]
    assert check("m.onnx", "toy==1.0", atol=1e-4).results[0].verdict == "mismatch"


def test_dropout_in_training_mode_is_random_and_so_no_mismatch(toy):
    toy.release("1.0")
    nodes = [node("Dropout", ["x", "", "training"], "y"), node("Neg", "x", "z")]
    model = build_model(nodes, {"x": ROW}, {"y": ROW, "z": ROW}, {"training": True})
    (toy.folder / "m.onnx").write_bytes(model)
    assert check("m.onnx").results[0].verdict == "unavailable"
    assert check("m.onnx", deterministic=True).exit_code == 0


def test_prepared_models_that_were_used_longest_ago_make_room(toy, monkeypatch):
    monkeypatch.setattr(subjects, "_CACHE_BYTES", 1)
    toy.release("1.0")

    def prepare(operator):
        path = save_text_model("m.onnx", f"(float[2] x) => (float[2] y) {{ y = {operator}(x) }}")
        assert check(path, "toy==1.0").exit_code == 0
        return set(cache_folder("models").glob("*.files"))

    (old,) = prepare("Neg")
    os.utime(old, (0, 0))
    recent = prepare("Abs") - {old}
    assert old.exists()
    os.utime(cache_folder("models") / "trimmed", (0, 0))
    kept = prepare("Relu")
    assert (old in kept, recent < kept) == (False, True)


@pytest.mark.parametrize("error", [registry.InputError("bad"), KeyboardInterrupt()])
def test_a_worker_that_was_started_ahead_ends_with_the_check(toy, monkeypatch, error):
    toy.release("1.0")
    check(toy.model(), "toy==1.0")
    started = []

    def fail(*_, **__):
        started.extend(processes._guards)
        raise error

    monkeypatch.setattr("registry.checks.prepare.prepare_model", fail)
    with pytest.raises(type(error)):
        check(toy.model("other.onnx"), "toy==1.0")
    assert any("toy-1.0" in child.args[0] for child in started)
    assert all(child.returncode is not None for child in started)
