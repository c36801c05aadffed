"""Read inputs and expected outputs from ``.npz`` and ``.npy`` files, and check their shapes."""

import math
import re
import zipfile
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from registry.errors import InputError
from registry.support.files import open_regular, refuse_pointer
from registry.worker.model import TensorSpec

Arrays = dict[str, NDArray[Any]]
ARRAYS_LIMIT = 4 * 2**30
UNNAMED = "arr_0"
"""What numpy calls an array that is saved without a name."""
_STRING_BYTES = 128
"""What each string costs as a Python object, however short."""
_METHODS = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)
_NUMBERED = re.compile(r"(\d{1,6})/(.+)", re.DOTALL)


def read_samples(
    paths: Sequence[Path], names: Collection[str]
) -> Iterator[tuple[Path, str, Arrays]]:
    """Yield each sample's file, its label and its arrays. Only one is in memory at a time.

    A file is one sample, unless its keys are numbered: ``0/x``, ``1/x`` and so on.
    """
    for path in paths:
        with _opened(path, ".npz") as file, zipfile.ZipFile(file) as archive:
            sizes = [_member_size(archive, member, path) for member in archive.infolist()]
            _require_room(sum(sizes), path)
            for label, members in _members_by_sample(archive, names).items():
                arrays = {}
                for name, member in members.items():
                    with archive.open(member) as stream:
                        arrays[name] = _read_array(stream)
                yield path, path.name + label, arrays


def read_npy(path: Path) -> NDArray[Any]:
    with _opened(path, ".npy") as file:
        _require_room(_checked_size(file, path.stat().st_size, "its array", path), path)
        file.seek(0)
        array = _read_array(file)
        if file.read(1):
            raise ValueError("something follows the first array")
        return array


@contextmanager
def _opened(path: Path, suffix: str) -> Iterator[IO[bytes]]:
    """Open a file of numpy's, and turn whatever goes wrong in reading it into ``InputError``."""
    with open_regular(path) as file:
        refuse_pointer(file.peek(), path)
        try:
            yield file
        except (InputError, MemoryError):
            raise
        except Exception as error:  # numpy reads each header as Python, which can raise anything.
            raise InputError(
                f"not an {suffix} file of arrays ({str(error)[:200]})",
                file=path,
                hint="Give an .npz, .npy or .json file, or a test_data_set_N folder. "
                "Pickles are never opened.",
            ) from None


def _members_by_sample(
    archive: zipfile.ZipFile, names: Collection[str]
) -> dict[str, dict[str, zipfile.ZipInfo]]:
    members = {_name(member): member for member in archive.infolist()}
    matches = list(filter(None, map(_NUMBERED.fullmatch, members)))
    if not members or len(matches) < len(members) or not set(members).isdisjoint(names):
        return {"": members}
    numbered: dict[int, dict[str, zipfile.ZipInfo]] = {}
    for match in matches:
        numbered.setdefault(int(match[1]), {})[match[2]] = members[match[0]]
    return {f"[{number}]": numbered[number] for number in sorted(numbered)}


def _name(member: zipfile.ZipInfo) -> str:
    return member.filename.removesuffix(".npy")


def _member_size(archive: zipfile.ZipFile, member: zipfile.ZipInfo, path: Path) -> int:
    if member.compress_type not in _METHODS:
        # zipfile unpacks these without a bound, however little is asked for.
        raise ValueError("numpy never compresses in this way")
    with archive.open(member) as stream:
        return _checked_size(stream, member.file_size, repr(_name(member)), path)


def _checked_size(stream: IO[bytes], length: int, label: str, path: Path) -> int:
    """Return the bytes that an array will take, from its header alone."""
    if np.lib.format.read_magic(stream) == (1, 0):
        shape, _, dtype = np.lib.format.read_array_header_1_0(stream)
    else:
        shape, _, dtype = np.lib.format.read_array_header_2_0(stream)
    if dtype.hasobject:
        raise InputError(
            f"{label} is a pickled object, and opening one can run any code",
            file=path,
            hint="Save plain numeric or string arrays.",
        )
    # numpy saves bfloat16 and the 8-bit floats as raw bytes.
    is_raw = dtype.kind == "V" and dtype.itemsize in (1, 2) and dtype.fields is None
    if dtype.kind not in "biufcSU" and not is_raw:
        raise InputError(f"{label} is {dtype}, which no model takes", file=path)
    count = math.prod(shape)
    if not 0 <= count * dtype.itemsize <= length:
        raise InputError(f"{label} is truncated", file=path)
    return count * (dtype.itemsize + _STRING_BYTES * (dtype.kind in "SU"))


def _require_room(size: int, path: Path) -> None:
    if size > ARRAYS_LIMIT:
        raise InputError(f"its arrays pass the limit of {ARRAYS_LIMIT >> 30} GiB", file=path)


def _read_array(stream: IO[bytes]) -> NDArray[Any]:
    array: NDArray[Any] = np.lib.format.read_array(stream, allow_pickle=False)
    if array.dtype.kind in "SU":
        return (np.char.decode(array) if array.dtype.kind == "S" else array).astype(object)
    return array.astype(array.dtype.newbyteorder("="), order="C", copy=False)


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
