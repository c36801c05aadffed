"""Read the tensors in ONNX's ``test_data_set_N`` folders."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from google.protobuf.message import DecodeError

from registry.errors import InputError
from registry.formats.model_format import Arrays
from registry.formats.onnx.reading import MODEL_LIMIT
from registry.project.data_sets import data_sets_in, tensor_files
from registry.support.files import read_bytes, refuse_pointer
from registry.worker.model import CONTAINERS, NARROW_DTYPES, TensorSpec


def read_data_sets(
    path: Path, specs: Sequence[TensorSpec], role: str
) -> Iterator[tuple[Path, str, Arrays]]:
    """Yield the folder, label and arrays of a data set, or of each one that a folder holds."""
    for folder in data_sets_in(path) or [path]:
        files = tensor_files(folder, role)
        if not files and (specs or role == "output"):
            raise InputError(f"the folder holds no {role}_0.pb", file=folder)
        yield folder, folder.name, _read_arrays(files, specs, role)


def _read_arrays(files: dict[int, Path], specs: Sequence[TensorSpec], role: str) -> Arrays:
    """Go by the tensors' own names if the model has them all, and otherwise by the numbers."""
    tensors = {}
    for number, path in files.items():
        # The file of a sequence or a map holds another message. The reference gives those.
        if number >= len(specs) or specs[number].dtype not in CONTAINERS:
            tensors[number] = _read_tensor(path)
    names = {name for name, _ in tensors.values()}
    is_named = len(names) == len(tensors) and "" not in names
    if is_named and (not specs or names <= {spec.name for spec in specs}):
        return dict(tensors.values())
    arrays = {}
    for number, (name, array) in tensors.items():
        if number < len(specs):
            arrays[specs[number].name] = array
        else:
            # An input past the last may override a stored value.
            arrays[name or f"{role}_{number}"] = array
    return arrays


def _read_tensor(path: Path) -> tuple[str, Any]:
    data = read_bytes(path, MODEL_LIMIT)
    refuse_pointer(data, path)
    try:
        tensor = onnx.TensorProto.FromString(data)
        if tensor.data_location == onnx.TensorProto.EXTERNAL:
            raise ValueError("its values are in another file")
        if min(tensor.dims, default=0) < 0:
            raise ValueError("it has a negative size")
        array = onnx.numpy_helper.to_array(tensor)
    except (DecodeError, KeyError, TypeError, ValueError) as error:
        message = f"not an ONNX tensor, or a truncated one ({str(error)[:200]})"
        raise InputError(message, file=path) from None
    if array.dtype.name in NARROW_DTYPES:
        array = array.astype(np.float32)
    return str(tensor.name), array
