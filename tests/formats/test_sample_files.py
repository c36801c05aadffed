"""Inputs and expected outputs, in each form that users have them."""

import json
from pathlib import Path

import ml_dtypes
import numpy as np
import onnx
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

import registry
from registry.errors import InputError
from registry.formats.converting import convert
from registry.formats.sample_files import SampleReader
from registry.support.observer import Observer
from registry.worker.model import TensorSpec
from tests.helpers.graphs import save_text_model

X = np.float32([[1, -2, 0.5]])
ONE = [TensorSpec("x", "float32", ("n", 3))]
TWO = [*ONE, TensorSpec("i", "int32", None)]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def read(name, specs=ONE, role="input", **fields):
    notes = []
    samples = dict(SampleReader(role, specs, notes.append, **fields).read([Path(name)]))
    return samples, notes


def write_json(text):
    Path("a.json").write_text(text)
    return "a.json"


def write_data_set(folder, **tensors):
    Path(folder).mkdir(parents=True, exist_ok=True)
    for stem, (name, array) in tensors.items():
        onnx.save_tensor(onnx.numpy_helper.from_array(array, name), f"{folder}/{stem}.pb")


def test_a_single_input_needs_no_name():
    np.save("a.npy", np.asfortranarray(X.astype(">f4")))
    np.savez("a.npz", X)
    for name in ("a.npy", "a.npz", write_json("[[1, -2, 5e-1]]")):
        samples, notes = read(name)
        np.testing.assert_array_equal(samples[name]["x"], X, strict=True)
        assert not notes
    np.savez("b.npz", X, 2 * X)
    assert read("b.npz")[0]["b.npz[1]"]["x"].tolist() == (2 * X).tolist()


def test_the_order_of_several_inputs_is_never_guessed():
    np.savez("a.npz", X, np.int32([1]))
    with pytest.raises(InputError, match="its arrays have no names"):
        read("a.npz", TWO)


def test_other_widths_are_converted_with_a_note():
    np.savez("a.npz", x=X.astype("f8"), i=np.uint64([2**31 - 1]))
    samples, notes = read("a.npz", TWO)
    assert [array.dtype.name for array in samples["a.npz"].values()] == ["float32", "int32"]
    assert notes == [
        "a.npz: 'x' is converted from float64 to float32",
        "a.npz: 'i' is converted from uint64 to int32",
    ]


@pytest.mark.parametrize(
    ("array", "dtype", "role", "message"),
    [
        (np.int64([2**31]), "int32", "input", "cannot hold 2147483648"),
        (np.float64([1e39]), "float32", "input", "cannot hold 1e\\+39"),
        (np.float32([np.inf]), "float8_e4m3fn", "input", "cannot hold inf"),
        (np.uint8([1]), "float32", "input", "is uint8, but"),
        (np.float32([1]), "int64", "input", "is float32, but"),
        (np.float16([1]), "float32", "output", "too coarse"),
        (np.float16([1]), "bfloat16", "input", "save its values as float32"),
        (np.zeros(1, "V1"), "bfloat16", "input", "is void8"),
    ],
)
def test_a_conversion_that_could_change_the_meaning_is_refused(array, dtype, role, message):
    with pytest.raises(ValueError, match=message):
        convert(array, dtype, role)


@given(
    arrays.arrays(arrays.integer_dtypes() | arrays.unsigned_integer_dtypes(), (2,)),
    st.sampled_from(["int8", "uint8", "int32", "uint32", "int64", "uint64"]),
)
def test_no_integer_ever_changes(array, dtype):
    limits = np.iinfo(dtype)
    if all(limits.min <= value <= limits.max for value in array.tolist()):
        assert convert(array, dtype, "input").tolist() == array.tolist()
    else:
        with pytest.raises(ValueError, match="cannot hold"):
            convert(array, dtype, "input")


def test_bfloat16_comes_as_numpy_saves_it_or_is_rounded():
    specs = [TensorSpec("x", "bfloat16", None)]
    np.save("a.npy", X.astype(ml_dtypes.bfloat16))
    samples, notes = read("a.npy", specs)
    assert (samples["a.npy"]["x"].tolist(), notes) == (X.tolist(), [])
    np.save("a.npy", np.float32([1.001]))
    samples, notes = read("a.npy", specs)
    assert (samples["a.npy"]["x"].tolist(), len(notes)) == ([1], 1)


@given(
    st.sampled_from(["bool", "int8", "int64", "uint64", "float16", "float32", "float64"]).flatmap(
        lambda dtype: arrays.arrays(dtype, arrays.array_shapes(min_dims=0, max_side=3))
    )
)
def test_json_gives_back_the_array_that_was_written(array):
    name = write_json(json.dumps([{"x": array.tolist()}] * 2))
    samples, notes = read(name, [TensorSpec("x", array.dtype.name, None)])
    assert (list(samples), notes) == (["a.json[0]", "a.json[1]"], [])
    np.testing.assert_array_equal(samples["a.json[1]"]["x"], array, strict=True)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"x": [[1, 2, 3], [1]], "i": 1}', "'x' has rows of different lengths on axis 1"),
        ('[{"x": [[1, 2, 3]], "i": 1}, {"x": [null]}]', r"\[1\] 'x' holds null"),
        ('{"x": [[1, 2, true]], "i": 1}', "mixes numbers with true or false"),
        ('{"x": [["1", "2", "3"]], "i": 1}', "'x' is string, but"),
        ('{"x": [[1, 2, 3]], "i": 1.5}', "'i' holds 1.5, but the model has int32"),
        ('{"x": [[1, 2, 3]], "i": 99999999999999999999}', "too large"),
        ('{"x": [[1, 2, 1e999]], "i": 1}', "1e999 is too large"),
        ('{"x": [[1, 2, 3]]}', "lacks the model's input 'i'"),
        ('{"i": 1, "i": 2}', "given twice"),
        ('{\n"i": 1,', "a.json:2: not JSON"),
    ],
)
def test_bad_json_is_refused_with_the_place(text, message):
    with pytest.raises(InputError, match=message):
        read(write_json(text), TWO)


def test_a_damaged_npy_file_is_refused():
    np.save("a.npy", np.array([{}]))
    with pytest.raises(InputError, match="pickled"):
        read("a.npy")
    np.save("a.npy", X)
    whole = Path("a.npy").read_bytes()
    for content in (whole[:-1], whole * 2, b""):
        Path("a.npy").write_bytes(content)
        with pytest.raises(InputError, match=r"a\.npy: not an \.npy file"):
            read("a.npy")


def test_tensors_go_by_their_names_and_otherwise_by_their_numbers():
    index = np.int32([7])
    write_data_set("sets/test_data_set_10", input_0=("i", index), input_1=("x", X))
    write_data_set("sets/test_data_set_2", input_0=("", X), input_1=("other", index))
    samples, _ = read("sets", TWO)
    assert list(samples) == ["test_data_set_2", "test_data_set_10"]
    assert [sample["i"].tolist() for sample in samples.values()] == [[7], [7]]

    Path("sets/test_data_set_2/input_0.pb").write_bytes(b"\x08\x03\x10\x01")
    with pytest.raises(InputError, match=r"input_0\.pb: not an ONNX tensor"):
        read("sets", TWO)


class Notes(Observer):
    def __init__(self):
        self.lines = []

    def note(self, message):
        self.lines.append(message)


def test_a_data_set_beside_a_model_brings_its_outputs_and_decides_the_fingerprint():
    save_text_model("model.onnx", "(float[n,3] x) => (float[n,3] y) { y = Neg(x) }")

    def check():
        notes = Notes()
        model = registry.ModelCheck("model.onnx", backends=["reference"])
        (result,) = registry.check_model(
            [model], settings=registry.Settings(observer=notes)
        ).results
        assert any("converted from float64" in line for line in notes.lines)
        return result

    write_data_set("test_data_set_0", input_0=("x", X.astype("f8")), output_0=("y", -X))
    right = check()
    assert (right.verdict, check().stored) == ("pass", True)
    write_data_set("test_data_set_0", output_0=("y", X))
    wrong = check()
    assert wrong.verdict == "mismatch"
    assert wrong.fingerprint != right.fingerprint
