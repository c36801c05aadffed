"""The files beside an ONNX model that hold its weights."""

import os
from collections.abc import Iterable
from pathlib import Path, PureWindowsPath

import onnx

from registry.errors import InputError
from registry.support.files import open_regular, refuse_pointer


def side_files(tensors: Iterable[onnx.TensorProto], path: Path) -> tuple[Path, ...]:
    """Each is known to be inside the folder of the model at ``path``, and long enough."""
    ends: dict[str, int] = {}
    for tensor in tensors:
        if tensor.data_location != onnx.TensorProto.EXTERNAL:
            continue
        entry = {item.key: item.value for item in tensor.external_data}
        extent = [entry.get("offset", "0"), entry.get("length", "0")]
        if not all(number.isdecimal() and len(number) < 20 for number in extent):
            raise InputError(f"weight {tensor.name!r} has a bad offset or length", file=path)
        location = entry.get("location", "")
        ends[location] = max(ends.get(location, 0), sum(map(int, extent)))
    return tuple(side_file(path, location, end) for location, end in sorted(ends.items()))


def side_file(model: Path, location: str, end: int) -> Path:
    """Return a model's side file, if it is in the model's folder and has ``end`` bytes."""
    folder = model.absolute().parent
    written = PureWindowsPath(location)
    if not location or "\0" in location or written.anchor or ".." in written.parts:
        raise InputError(f"its side file {location!r} is outside the model's folder", file=model)
    path = folder / location
    if not os.path.exists(path):  # noqa: PTH110 (it never raises, even for an overlong name)
        raise InputError(
            f"its side file {location!r} is missing",
            file=model,
            hint="Keep the weights beside the model, under that name.",
        )
    # Model hubs' caches link both files into one other folder.
    if not any(path.resolve().is_relative_to(root) for root in _real_folders(model)):
        raise InputError(f"its side file {location!r} links outside the model's folder", file=model)
    with open_regular(path) as file:
        refuse_pointer(file.peek(), path)
    if (size := path.stat().st_size) < end:
        raise InputError(
            f"its side file {location!r} is truncated: {size} bytes of {end}", file=model
        )
    return path


def _real_folders(model: Path) -> tuple[Path, Path]:
    return model.absolute().parent.resolve(), model.resolve().parent
