"""Read a model's large weights straight into arrays."""

from pathlib import Path
from typing import Any

import numpy as np
from onnx import ModelProto, TensorProto, helper

from registry.formats.onnx import parse_outline
from registry_plugins.reference.reading import is_unpacked


def load_model(path: Path) -> tuple[ModelProto, dict[str, Any]]:
    """Return a model, and by name the values of the initializers that are left empty in it."""
    arrays = {}
    with path.open("rb") as file:
        model, weights = parse_outline(file)
        for tensor, offset, size in weights:
            if tensor.data_location == TensorProto.EXTERNAL:
                continue
            file.seek(offset)
            dtype = helper.tensor_dtype_to_np_dtype(tensor.data_type)
            if is_unpacked(dtype):
                data = np.fromfile(file, np.uint8, size)
                arrays[tensor.name] = data.view(dtype).reshape(tuple(tensor.dims))
            else:
                tensor.raw_data = file.read(size)
    return model, arrays
