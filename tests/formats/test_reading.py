"""Models and arrays that are small, well formed, and would crash or exhaust their reader."""

import io
import zipfile

import numpy as np
import pytest
from onnx import helper

from registry.errors import InputError
from registry.formats.arrays import read_samples
from registry.formats.onnx.reading import describe_model, read_proto


def model(name="x", operator="Relu", size="n", functions=()):
    x, y = (helper.make_tensor_value_info(each, 1, [size]) for each in (name, "y"))
    graph = helper.make_graph([helper.make_node(operator, [name], ["y"])], "g", [x], [y])
    return helper.make_model(graph, functions=functions)


def read(folder, content):
    (path := folder / "m.onnx").write_bytes(content)
    return describe_model(read_proto(path), path)


@pytest.mark.parametrize("field", ["name", "operator", "size"])
def test_a_name_that_is_not_text_is_refused(tmp_path, field):
    content = model(**{field: "QQQ"}).SerializeToString().replace(b"QQQ", b"\xff\xfe\xfd")
    with pytest.raises(InputError, match=r"m\.onnx: the name .* is not UTF-8"):
        read(tmp_path, content)


def test_functions_that_call_one_another_in_a_circle_are_refused(tmp_path):
    calls = {name: [helper.make_node(other, "x", "y")] for name, other in ("FG", "GF")}
    functions = [helper.make_function("", name, "x", "y", x, []) for name, x in calls.items()]
    with pytest.raises(InputError, match="in a circle"):
        read(tmp_path, model(operator="F", functions=functions).SerializeToString())


@pytest.mark.parametrize("shape", [[1] * 70, [0, 2**62]])
def test_an_input_that_no_array_can_hold_is_refused(tmp_path, shape):
    proto = model()
    proto.graph.input.append(helper.make_tensor_value_info("z", 1, shape))
    with pytest.raises(InputError, match="no array can have the shape of its input 'z'"):
        read(tmp_path, proto.SerializeToString())


def test_a_side_file_with_an_overlong_name_is_missing(tmp_path):
    proto = model()
    weight = proto.graph.initializer.add(name="w", data_location=1)
    weight.external_data.add(key="location", value="a" * 5000)
    with pytest.raises(InputError, match="is missing"):
        read(tmp_path, proto.SerializeToString())


@pytest.mark.parametrize(
    ("dtype", "shape", "method", "cause"),
    [
        ("|S0", (2**40,), zipfile.ZIP_STORED, "limit of 4 GiB"),
        ("<f4", (2**20,), zipfile.ZIP_STORED, "truncated"),
        ("<f4", (-1,), zipfile.ZIP_STORED, "truncated"),
        ("<f4", (0, 10**30), zipfile.ZIP_STORED, "not an .npz"),
        ("<f4", (0,), zipfile.ZIP_BZIP2, "never compresses"),
    ],
)
def test_an_array_is_judged_by_its_header(tmp_path, dtype, shape, method, cause):
    header = io.BytesIO()
    fields = {"descr": dtype, "fortran_order": False, "shape": shape}
    np.lib.format.write_array_header_1_0(header, fields)
    with zipfile.ZipFile(tmp_path / "a.npz", "w", method) as archive:
        archive.writestr("x.npy", header.getvalue())
    with pytest.raises(InputError, match=cause):
        list(read_samples([tmp_path / "a.npz"], ()))
