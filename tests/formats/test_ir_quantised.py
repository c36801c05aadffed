"""IR models with quantisers or compressed weights."""

import os
import subprocess
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest

import registry
from registry.errors import MismatchError, UnavailableError
from registry.execution.sample import Sample
from registry.formats.known import format_of
from registry.formats.onnx.measuring import measure
from registry.oracles.expected import Examiner, with_files_alone
from registry.worker.model import TensorSpec
from registry_plugins.reference.kernels.translated import fake_quantise
from tests.helpers.graphs import session
from tests.helpers.releases import locked_versions, open_worker

HELPERS = Path(__file__).parents[1] / "helpers"
NEWEST = f"openvino=={locked_versions('openvino')[-1]}"


class Writer:
    """Writes an IR whose layers each have one output."""

    def __init__(self):
        self.layers, self.edges, self.weights = "", "", b""
        self.count = 0

    def add(self, kind, inputs=(), shape=(), dtype="f32", **data):
        number, self.count = self.count, self.count + 1
        ports = ""
        for port, source in enumerate(inputs):
            ports += f'<port id="{port}"/>'
            ends = f'from-layer="{source}" from-port="9" to-layer="{number}" to-port="{port}"'
            self.edges += f"<edge {ends}/>"
        sizes = "".join(f"<dim>{size}</dim>" for size in shape)
        output = "" if kind == "Result" else f'<port id="9" precision="{dtype}">{sizes}</port>'
        attributes = " ".join(f'{name}="{value}"' for name, value in data.items())
        self.layers += (
            f'<layer id="{number}" name="{kind}" type="{kind}" version="opset1">'
            f"<data {attributes}/><input>{ports}</input><output>{output}</output></layer>"
        )
        return number

    def constant(self, array, dtype="f32", shape=None):
        offset, self.weights = len(self.weights), self.weights + array.tobytes()
        shape = shape or array.shape
        return self.add("Const", (), shape, dtype, offset=offset, size=array.nbytes)

    def read(self, result, folder):
        self.add("Result", [result])
        path = folder / "m.xml"
        body = f"<layers>{self.layers}</layers><edges>{self.edges}</edges>"
        path.write_text(f'<net version="11">{body}</net>')
        path.with_suffix(".bin").write_bytes(self.weights)
        return format_of(path).read(path)


def dense_in_integers(folder):
    """Quantise four inputs to 0..255, and multiply them by the codes 127, 127, 1 and -2."""
    ir = Writer()
    x = ir.add("Parameter", shape=[1, 4])
    low, high = ir.constant(np.float32(0)), ir.constant(np.float32(255))
    codes = ir.add("FakeQuantize", [x, low, high, low, high], [1, 4], levels=256)
    stored = ir.constant(np.int8([[127, 127, 1, -2]]), "i8")
    weights = ir.add("Convert", [stored], [1, 4], destination_type="f32")
    weights = ir.add("Multiply", [weights, ir.constant(np.float32([[0.5]]))], [1, 4])
    return ir.read(ir.add("MatMul", [codes, weights], [1, 1], transpose_b="true"), folder)


def dense_in_four_bits(folder, dtype):
    """Multiply by the codes 1, 15, 0 and 7, with a scale of 2 in float16."""
    ir = Writer()
    x = ir.add("Parameter", shape=[1, 1])
    stored = ir.constant(np.uint8([0xF1, 0x70]), dtype, [1, 4])
    weights = ir.add("Convert", [stored], [1, 4], "f16", destination_type="f16")
    weights = ir.add("Multiply", [weights, ir.constant(np.float16(2), "f16")], [1, 4], "f16")
    weights = ir.add("Convert", [weights], [1, 4], destination_type="f32")
    return ir.read(ir.add("MatMul", [x, weights], [1, 4]), folder)


class Reference:
    """Stands in for the reference as an oracle, in this process."""

    def __init__(self):
        self.release = self.plugin = self.pool = self
        self.oracle, self.threads = True, 1

    def call(self, driver, model, arguments):
        return measure(registry.load_backend("reference"), model, **arguments)


def examined(file, folder, values):
    check = registry.ModelCheck(file.model.path)
    examiner = Examiner(Reference(), file.stand_in(folder), check, folder, may_cut=True)
    return Sample.read(examiner.examine(Sample("", {"Parameter": np.float32([values])})).path)


@pytest.mark.parametrize(
    ("dtype", "values"),
    [("u4", [2, 30, 0, 14]), ("i4", [2, -2, 0, 14]), ("nf4", [-1.393, 2, -2, 0])],
)
def test_weights_of_four_bits_are_unpacked(tmp_path, dtype, values):
    sample = examined(dense_in_four_bits(tmp_path, dtype), tmp_path, [1])
    np.testing.assert_allclose(sample.expected["Result"], [values], 1e-3)


def test_the_noise_of_compressed_weights_is_not_scaled_to_a_narrower_type(tmp_path):
    sample = examined(dense_in_four_bits(tmp_path, "u4"), tmp_path, [1])
    with pytest.raises(UnavailableError, match="precision=f32"):
        sample.in_precision("bfloat16")


def test_a_quantiser_rounds_and_clips(tmp_path):
    sample = examined(dense_in_integers(tmp_path), tmp_path, [-3, 1.4, 300, 2.6])
    np.testing.assert_allclose(sample.expected["Result"], [[(127 + 255 - 6) / 2]], 1e-6)


def test_a_quantisers_last_code_has_one_value():
    low, high = np.float32(-0.9125752), np.float32(0.3438761)
    x = np.float32([high - 1e-4, high + 1e-4])
    assert fake_quantise(x, low, high, low, high, levels=256).tolist() == [high, high]


def test_a_sum_that_saturates_a_little_is_right_either_way(tmp_path):
    sample = examined(dense_in_integers(tmp_path), tmp_path, [130, 130, 0, 0])
    for total in (260 * 127, 32767):
        sample.compare({"Result": np.float32([[total / 2]])})
    with pytest.raises(MismatchError):
        sample.compare({"Result": np.float32([[32000 / 2]])})


def test_a_sum_that_saturates_a_lot_is_no_pass(tmp_path):
    sample = examined(dense_in_integers(tmp_path), tmp_path, [200, 200, 0, 0])
    sample.compare({"Result": np.float32([[400 * 127 / 2]])})
    with pytest.raises(UnavailableError, match=r"without VNNI .* by 35%"):
        sample.compare({"Result": np.float32([[32767 / 2]])})


def test_a_quantiser_before_a_sum_need_not_round(tmp_path):
    ir = Writer()
    x = ir.add("Parameter", shape=[1, 1])
    low, high = ir.constant(np.float32(0)), ir.constant(np.float32(255))
    inputs = [ir.add("ReLU", [x], [1, 1]), low, high, low, high]
    codes = ir.add("FakeQuantize", inputs, [1, 1], levels=256)
    sample = examined(ir.read(ir.add("Add", [codes, x], [1, 1]), tmp_path), tmp_path, [10.4])
    for total in (20.4, 20.8):
        sample.compare({"Result": np.float32([[total]])})
    with pytest.raises(MismatchError):
        sample.compare({"Result": np.float32([[23]])})


def test_a_cut_copy_shows_a_quantisers_values_and_is_fed_others(tmp_path):
    stand_in = dense_in_integers(tmp_path).stand_in(tmp_path)
    name = stand_in.proto.graph.node[0].output[0]
    copy = stand_in.cut_at({name: TensorSpec(name, "float32", (1, 4))}, {}, tmp_path / "cut")
    inputs = {
        "Parameter": np.float32([[1.2, 2, 3, 4]]),
        f"{name}/fed": np.float32([[0, 0, 8.3, 0]]),
    }
    outputs = session("reference", copy.path).run(inputs)
    np.testing.assert_allclose(outputs["FakeQuantize/output"], [[1, 2, 3, 4]], 1e-6)
    np.testing.assert_allclose(outputs["Result"], [[4]], 1e-6)
    assert stand_in.for_backends(copy).path == tmp_path / "cut.xml"


def test_fixed_limits_do_not_fail_what_changed_codes_could_explain(tmp_path):
    file, y = dense_in_integers(tmp_path), np.linspace(-1, 1, 40, dtype=np.float32)

    def compare(factor, **limits):
        check = replace(registry.ModelCheck(file.model.path), **limits)
        found = with_files_alone(Sample("", {}, {"y": y}), check, file, tmp_path / "sample")
        return Sample.read(found.path).compare({"y": y * np.float32(factor)})

    assert compare(1)["exact"]
    with pytest.raises(UnavailableError, match="rounding may explain this"):
        compare(1.05)
    with pytest.raises(MismatchError):
        compare(1.4)
    with pytest.raises(MismatchError):
        compare(1.05, rtol=0.01)


@pytest.mark.releases
def test_a_real_release_passes_and_planted_faults_do_not(tmp_path, planted):
    from planted_backend.ir_faults import places

    with open_worker(NEWEST) as worker:
        worker.load(format_of("m.onnx").probe()[0])
    python, environment = worker.release.environment.python, worker.release.plugin.environment
    command = [python, "-I", HELPERS / "make_ir.py", tmp_path]
    subprocess.run(command, env=os.environ | dict(environment), check=True)
    path = tmp_path / "quantised.xml"

    def verdict(backend, **settings):
        check = registry.ModelCheck(path, backends=[backend])
        report = registry.check_model([check], settings=registry.Settings(**settings))
        return report.results[0].verdict

    assert verdict(NEWEST, options={"precision": "f32"}) == "pass"
    assert verdict("planted-ir", python=str(python)) == "pass"
    scales = places(ElementTree.parse(path).getroot(), "scale")
    faults = [{"fault": f"scale:{place}"} for place in scales]
    verdicts = [verdict("planted-ir", python=str(python), options=fault) for fault in faults]
    assert verdicts == ["mismatch"] * 4
