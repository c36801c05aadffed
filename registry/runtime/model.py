"""A model as a worker sees it: a path, and what the host read from the file."""

from dataclasses import KW_ONLY, dataclass
from pathlib import Path
from typing import Any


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
