"""Large weights are read past protobuf, and come out as protobuf would give them."""

import numpy as np
import onnx
import pytest
from google.protobuf.message import DecodeError
from onnx import helper, numpy_helper

from registry.formats.onnx.file import read_onnx
from registry_plugins.reference.evaluator import Evaluator
from registry_plugins.reference.loading import load_model

VALUES = np.random.default_rng(0).integers(0, 7, (501, 601))


def model_with(*weights, inputs=()):
    nodes = [helper.make_node("Identity", [item.name], [f"{item.name}_out"]) for item in weights]
    outputs = [helper.make_empty_tensor_value_info(node.output[0]) for node in nodes]
    declared = [helper.make_empty_tensor_value_info(name) for name in inputs]
    graph = helper.make_graph(nodes, "g", declared, outputs, weights, doc_string="long " * 9999)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 21)])


@pytest.mark.parametrize(
    "dtype", ["float32", "float16", "int64", "bool", "bfloat16", "float8_e4m3fn", "int4"]
)
def test_weights_of_each_type_keep_their_values(tmp_path, dtype):
    arrays = {"a": VALUES, "small": VALUES[0, :3], "bc": VALUES.T}
    weights = [numpy_helper.from_array(array.astype(dtype), name) for name, array in arrays.items()]
    onnx.save(model_with(*weights), tmp_path / "m.onnx")
    outputs = Evaluator(tmp_path / "m.onnx").run({})
    for name, array in arrays.items():
        assert outputs[f"{name}_out"].dtype.name == dtype
        assert np.array_equal(outputs[f"{name}_out"], array.astype(dtype))


@pytest.mark.parametrize("unknown", [b"", b"\xf5\x07abcd", b"\xf3\x07\xf4\x07"])
def test_only_large_raw_values_are_left_out_of_the_proto(tmp_path, unknown):
    listed = helper.make_tensor("listed", onnx.TensorProto.INT64, VALUES.shape, VALUES.ravel())
    original = model_with(numpy_helper.from_array(VALUES, "raw"), listed)
    original.MergeFromString(unknown)
    onnx.save(original, tmp_path / "m.onnx")
    model, weights = load_model(tmp_path / "m.onnx")
    original.graph.initializer[0].ClearField("raw_data")
    assert (model, list(weights)) == (original, ["raw"])


def test_a_large_weight_may_be_overridden_for_one_run(tmp_path):
    onnx.save(model_with(numpy_helper.from_array(VALUES, "w"), inputs=["w"]), tmp_path / "m.onnx")
    evaluator = Evaluator(tmp_path / "m.onnx")
    assert np.array_equal(evaluator.run({"w": -VALUES})["w_out"], -VALUES)
    assert np.array_equal(evaluator.run({})["w_out"], VALUES)


@pytest.mark.parametrize("end", [1, 4, 200_000, -1])
def test_a_truncated_file_is_refused(tmp_path, end):
    content = model_with(numpy_helper.from_array(VALUES, "w")).SerializeToString()
    (tmp_path / "m.onnx").write_bytes(content[:end])
    with pytest.raises(DecodeError):
        load_model(tmp_path / "m.onnx")


def test_the_host_reads_large_weights_only_for_a_copy(tmp_path):
    original = model_with(numpy_helper.from_array(VALUES, "w"))
    onnx.save(original, tmp_path / "m.onnx")
    file = read_onnx(tmp_path / "m.onnx")
    assert file.without_randomness(tmp_path) is None
    assert file.summary(tmp_path).weight_bytes == VALUES.nbytes
    assert file.outline.ByteSize() < VALUES.size
    assert "proto" not in vars(file)
    assert onnx.load(file.exposing([], tmp_path / "copy").path) == original
