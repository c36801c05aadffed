"""A model as a worker sees it: a path, and what the host read from the file."""

from collections.abc import Iterable, Sequence
from dataclasses import KW_ONLY, dataclass
from pathlib import Path
from typing import Any

Disabled = Sequence[str] | str
"""The names of the optimisers to switch off, or ``"all"``."""
PLAIN_DTYPES = frozenset({
    "bool", "string", "float16", "float32", "float64", "complex64", "complex128",
    "int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64",
})  # fmt: skip
"""The types that numpy holds."""
NARROW_DTYPES = frozenset(
    ("bfloat16", "float8_e4m3fn", "float8_e4m3fnuz", "float8_e5m2", "float8_e5m2fnuz")
)
"""The floats that it lacks. Samples hold their values as float32, which loses nothing."""
CONTAINERS = frozenset(("sequence", "map", "optional"))


@dataclass(frozen=True)
class TensorSpec:
    """A declared input or output.

    ``dtype`` is numpy's name for it. A dimension is a size, a symbol such as ``"batch"``, or
    None; a ``shape`` of None means that even the rank is unknown.
    """

    name: str
    dtype: str
    shape: tuple[int | str | None, ...] | None


@dataclass(frozen=True)
class Model:
    """``prepared`` is whatever the backend's plugin made of the file on the host."""

    path: Path
    _: KW_ONLY
    inputs: tuple[TensorSpec, ...] = ()
    outputs: tuple[TensorSpec, ...] = ()
    operators: tuple[str, ...] = ()
    side_files: tuple[Path, ...] = ()
    prepared: Any = None
    old_layout: tuple[str, ...] = ()
    """From ``load_model``: a policy's rank-2 inputs that expect Barracuda's storage order."""


def narrow_dtypes(specs: Iterable[TensorSpec]) -> dict[str, str]:
    """Return the type of each tensor that is bfloat16 or an 8-bit float."""
    return {spec.name: spec.dtype for spec in specs if spec.dtype in NARROW_DTYPES}


def has_narrow_types(model: Model) -> bool:
    return bool(narrow_dtypes((*model.inputs, *model.outputs)))
