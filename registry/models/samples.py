"""Read inputs and expected outputs from ``.npz`` files, and check them against the model."""

import io
import math
import re
import zipfile
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from registry.errors import InputError
from registry.runtime.model import TensorSpec
from registry.support.files import open_regular
from registry.support.lfs import refuse_pointer
from registry.support.wording import shape_text

Arrays = dict[str, NDArray[Any]]
ARRAYS_LIMIT = 4 * 2**30
ARRAY_COUNT_LIMIT = 100_000
_STRING_BYTES = 128
"""What each string costs as a Python object, however short."""
_LONGEST_HEADER = 2**14
_METHODS = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)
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
        refuse_pointer(file.peek(), path)
        try:
            with zipfile.ZipFile(file) as archive:
                members = archive.infolist()
                if len(members) > ARRAY_COUNT_LIMIT:
                    raise InputError(
                        f"it holds more than the limit of {ARRAY_COUNT_LIMIT:,} arrays", file=path
                    )
                if sum(_checked_size(archive, each, path) for each in members) > ARRAYS_LIMIT:
                    raise InputError(
                        f"its arrays pass the limit of {ARRAYS_LIMIT >> 30} GiB", file=path
                    )
                return {_name(each): _read_array(archive, each) for each in members}
        except (InputError, MemoryError):
            raise
        except Exception as error:  # numpy reads each header as Python, which can raise anything.
            raise InputError(
                f"not an .npz file of arrays ({str(error)[:200]})",
                file=path,
                hint="Write it with numpy.savez(path, name=array). Pickles are never opened.",
            ) from None


def _name(member: zipfile.ZipInfo) -> str:
    return member.filename.removesuffix(".npy")


def _checked_size(archive: zipfile.ZipFile, member: zipfile.ZipInfo, path: Path) -> int:
    """The bytes that an array will take, from its header alone."""
    if member.compress_type not in _METHODS:
        # zipfile unpacks these without a bound, however little is asked for.
        raise ValueError("numpy never compresses in this way")
    with archive.open(member) as stream:
        shape, _, dtype = _header(io.BytesIO(stream.read(_LONGEST_HEADER)))
    if dtype.hasobject:
        raise InputError(
            f"{_name(member)!r} is a pickled object, and opening one can run any code",
            file=path,
            hint="Save plain numeric or string arrays.",
        )
    if dtype.kind not in "biufcSU":
        raise InputError(f"{_name(member)!r} is {dtype}, which no model takes", file=path)
    count = math.prod(shape)
    if not 0 <= count * dtype.itemsize <= member.file_size:
        raise InputError(f"{_name(member)!r} is truncated", file=path)
    return count * (dtype.itemsize + _STRING_BYTES * (dtype.kind in "SU"))


def _read_array(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> NDArray[Any]:
    with archive.open(member) as stream:
        array: NDArray[Any] = np.lib.format.read_array(stream, allow_pickle=False)
    if array.dtype.kind in "SU":
        return (np.char.decode(array) if array.dtype.kind == "S" else array).astype(object)
    return array.astype(array.dtype.newbyteorder("="), copy=False)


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
