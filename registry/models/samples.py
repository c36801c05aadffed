"""Read inputs and expected outputs from ``.npz`` files, and check them against the model."""

import math
import re
import zipfile
import zlib
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from tokenize import TokenError
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from registry.errors import InputError
from registry.runtime.model import TensorSpec
from registry.support.files import is_lfs_pointer, open_regular

Arrays = dict[str, NDArray[Any]]
ARRAYS_LIMIT = 4 * 2**30
_NUMBERED = re.compile(r"(\d{1,6})/(.+)", re.DOTALL)


def read_samples(paths: Sequence[Path], names: Collection[str]) -> list[tuple[Path, str, Arrays]]:
    """Each sample's file, its label and its arrays.

    A file is one sample, unless its keys are numbered: ``0/x``, ``1/x`` and so on.
    """
    samples = []
    for path in paths:
        arrays = read_arrays(path)
        matches = list(filter(None, map(_NUMBERED.fullmatch, arrays)))
        if not arrays or len(matches) < len(arrays) or not set(arrays).isdisjoint(names):
            samples.append((path, path.name, arrays))
            continue
        numbered: dict[int, Arrays] = {}
        for match in matches:
            numbered.setdefault(int(match[1]), {})[match[2]] = arrays[match[0]]
        samples += [(path, f"{path.name}[{n}]", numbered[n]) for n in sorted(numbered)]
    return samples


def read_arrays(path: Path) -> Arrays:
    with open_regular(path) as file:
        if is_lfs_pointer(file.peek()):
            raise InputError("a Git LFS pointer", file=path, hint="Run `git lfs pull`.")
        try:
            with zipfile.ZipFile(file) as archive:
                if sum(member.file_size for member in archive.infolist()) > ARRAYS_LIMIT:
                    raise InputError(f"over the limit of {ARRAYS_LIMIT >> 30} GiB", file=path)
                return {
                    member.filename.removesuffix(".npy"): _read_array(archive, member, path)
                    for member in archive.infolist()
                }
        except (
            zipfile.BadZipFile,
            zlib.error,
            TokenError,
            EOFError,
            ValueError,
            RuntimeError,
        ) as e:
            raise InputError(
                f"not an .npz file of arrays ({e})",
                file=path,
                hint="Write it with numpy.savez(path, name=array). Pickles are never opened.",
            ) from None


def _read_array(archive: zipfile.ZipFile, member: zipfile.ZipInfo, path: Path) -> NDArray[Any]:
    with archive.open(member) as stream:
        shape, _, dtype = _header(stream)
        name = member.filename.removesuffix(".npy")
        if dtype.hasobject:
            raise InputError(
                f"{name!r} is a pickled object, and opening one can run any code",
                file=path,
                hint="Save plain numeric or string arrays.",
            )
        if math.prod(shape) * dtype.itemsize > member.file_size:
            raise InputError(f"{name!r} is truncated", file=path)
        if dtype.kind not in "biufcSU":
            raise InputError(f"{name!r} is {dtype}, which no model takes", file=path)
        stream.seek(0)
        array: NDArray[Any] = np.lib.format.read_array(stream, allow_pickle=False)
    if dtype.kind in "SU":
        return (np.char.decode(array) if dtype.kind == "S" else array).astype(object)
    return array.astype(dtype.newbyteorder("="), copy=False)


def _header(stream: IO[bytes]) -> tuple[tuple[int, ...], bool, np.dtype[Any]]:
    if np.lib.format.read_magic(stream) == (1, 0):
        return np.lib.format.read_array_header_1_0(stream)
    return np.lib.format.read_array_header_2_0(stream)


def check_inputs(arrays: Arrays, specs: Sequence[TensorSpec], path: Path) -> None:
    _check_names_and_dtypes(arrays, specs, path, "input")
    for spec in specs:
        if spec.name not in arrays:
            raise InputError(f"it lacks the model's input {spec.name!r}", file=path)
        shape = arrays[spec.name].shape
        if spec.shape is not None and not fits_shape(shape, spec.shape):
            raise InputError(
                f"{spec.name!r} has shape {shape_text(shape)}, "
                f"but the model takes {shape_text(spec.shape)}",
                file=path,
            )


def check_expected(arrays: Arrays, specs: Sequence[TensorSpec], path: Path) -> None:
    """Shapes are left to the run, because those that models declare are often wrong."""
    if not arrays:
        raise InputError("it holds no arrays, so there is nothing to compare", file=path)
    if specs:
        _check_names_and_dtypes(arrays, specs, path, "output")


def _check_names_and_dtypes(
    arrays: Arrays, specs: Sequence[TensorSpec], path: Path, role: str
) -> None:
    dtypes = {spec.name: spec.dtype for spec in specs}
    for name, array in arrays.items():
        if name not in dtypes:
            raise InputError(
                f"the model has no {role} called {name!r}",
                file=path,
                hint=f"Its {role}s are: {', '.join(dtypes) or 'none'}.",
            )
        found = "string" if array.dtype == object else array.dtype.name
        if dtypes[name] not in (found, ""):
            raise InputError(
                f"{name!r} is {found}, but the model's {role} is {dtypes[name]}",
                file=path,
                hint="Convert it with astype(); nothing is cast for you.",
            )


def fits_shape(shape: Sequence[int], declared: Sequence[int | str | None]) -> bool:
    return len(shape) == len(declared) and all(
        not isinstance(wanted, int) or size == wanted
        for size, wanted in zip(shape, declared, strict=True)
    )


def conflicting_dimension(arrays: Mapping[str, Any], specs: Sequence[TensorSpec]) -> str | None:
    """A named dimension that the arrays give two sizes, put as a sentence."""
    seen: dict[str, tuple[int, str]] = {}
    for spec in specs:
        for symbol, size in zip(spec.shape or (), arrays[spec.name].shape, strict=False):
            if isinstance(symbol, str) and seen.setdefault(symbol, (size, spec.name))[0] != size:
                first, owner = seen[symbol]
                return f"dimension {symbol!r} is {first} in {owner!r} but {size} in {spec.name!r}"
    return None


def shape_text(shape: Sequence[int | str | None] | None) -> str:
    if shape is None:
        return "unknown"
    return f"[{', '.join('?' if size is None else str(size) for size in shape)}]"
