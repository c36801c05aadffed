"""Files that only their backend opens."""

import zipfile

import pytest

from registry.formats.opaque import read_opaque


@pytest.mark.parametrize(
    ("member", "text", "is_quantized"),
    [
        ("m/code/__torch__/linear.py", "Y = ops.quantized.linear_dynamic(x, weights)", True),
        ("m/code/__torch__/net.py", "x = torch.quantize_per_tensor(x, 0.1, 0, 13)", True),
        ("m/models/model.json", '"torch.ops.quantized_decomposed.quantize_per_tensor"', True),
        ("m/models/model.json", '"torch.ops.aten._int_mm.default"', True),
        ("m/models/model.json", '"torch.ops.aten.linear.default", "vector_quantizer"', False),
        ("m/data/0", "ops.quantized.linear", False),
    ],
)
def test_an_archive_is_quantised_if_its_program_calls_a_quantiser(
    tmp_path, member, text, is_quantized
):
    with zipfile.ZipFile(tmp_path / "m.pt", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr(member, text)
    assert read_opaque(tmp_path / "m.pt").is_quantized == is_quantized


def test_a_file_that_is_no_archive_is_left_to_its_backend(tmp_path):
    (tmp_path / "m.pt").write_bytes(b"anything")
    assert not read_opaque(tmp_path / "m.pt").is_quantized
