"""Read the user's inputs or expected outputs from any kind of file, and fit them to the model."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np

from registry.errors import InputError
from registry.formats.arrays import UNNAMED, Arrays, fits_shape, read_npy, read_samples
from registry.formats.converting import convert, dtype_of
from registry.formats.json_arrays import read_json_samples
from registry.formats.model_format import ModelFile
from registry.project.data_sets import is_folder
from registry.support.wording import shape_text
from registry.worker.model import NARROW_DTYPES, TensorSpec


@dataclass(frozen=True)
class SampleReader:
    """Reads a model's inputs, or its outputs. With no ``specs``, arrays stay as they are."""

    role: Literal["input", "output"]
    specs: Sequence[TensorSpec] | None
    note: Callable[[str], object]
    """Hears of each conversion."""
    optional: Sequence[TensorSpec] = ()
    aliases: Mapping[str, str] = field(default_factory=dict)
    """Other names for the tensors."""

    @classmethod
    def for_inputs(cls, file: ModelFile, note: Callable[[str], object]) -> Self:
        specs = file.model.inputs if file.is_described else None
        return cls("input", specs, note, file.overridable(), file.aliases)

    def read(self, paths: Sequence[Path]) -> Iterator[tuple[str, Arrays]]:
        """Yield each sample's label and arrays. Only one is in memory at a time."""
        for path in paths:
            for place, label, arrays in self._read_file(path):
                if self.role == "output" and not arrays:
                    message = "it holds no arrays, so there is nothing to compare"
                    raise InputError(message, file=place)
                for suffix, sample in self._named(arrays, place).items():
                    yield label + suffix, self.fit(sample, place)

    @property
    def _known(self) -> dict[str, TensorSpec]:
        """Return the spec that each name stands for."""
        known = {spec.name: spec for spec in (*(self.specs or ()), *self.optional)}
        for alias, name in self.aliases.items():
            if name in known:
                known.setdefault(alias, known[name])
        if self.specs and len(self.specs) == 1:
            known.setdefault(UNNAMED, self.specs[0])
        return known

    def _read_file(self, path: Path) -> Iterator[tuple[Path, str, Arrays]]:
        if is_folder(path):
            from registry.formats.onnx.tensor_files import read_data_sets

            yield from read_data_sets(path, self.specs or (), self.role)
        elif path.suffix.lower() == ".npy":
            yield path, path.name, {UNNAMED: read_npy(path)}
        elif _is_json(path):
            dtypes = {name: spec.dtype for name, spec in self._known.items()}
            for label, arrays in read_json_samples(path, dtypes):
                yield path, path.name + label, arrays
        else:
            yield from read_samples([path], self._known)

    def _named(self, arrays: Arrays, path: Path) -> dict[str, Arrays]:
        """Make a sample of each array that has no name. Return the samples by their labels."""
        names = [spec.name for spec in self.specs or ()]
        is_unnamed = list(arrays) == [f"arr_{number}" for number in range(len(arrays))]
        is_by_order = self.specs is None and self.role == "input"  # The backend names them.
        if not (arrays and is_unnamed) or UNNAMED in names or is_by_order:
            return {"": arrays}
        if len(names) != 1:
            listed = f" Its {self.role}s are: {', '.join(names)}." if names else ""
            raise InputError(
                f"its arrays have no names, which will do only for a model's one {self.role}",
                file=path,
                hint=f"Name them, as in numpy.savez(path, name=array).{listed}",
            )
        if len(arrays) == 1:
            return {"": {names[0]: arrays[UNNAMED]}}
        return {f"[{number}]": {names[0]: array} for number, array in enumerate(arrays.values())}

    def fit(self, arrays: Arrays, path: Path) -> Arrays:
        """Give arrays from that file the model's names and types, or raise ``InputError``."""
        if self.specs is None:
            for name, array in arrays.items():
                if array.dtype.kind == "V":
                    raise InputError(f"{name!r} is raw bytes of no known type", file=path)
            return arrays
        fitted, known = {}, self._known
        for name, array in arrays.items():
            if name not in known:
                names = ", ".join(spec.name for spec in self.specs) or "none"
                message = f"the model has no {self.role} called {name!r}"
                raise InputError(message, file=path, hint=f"Its {self.role}s are: {names}.")
            spec = known[name]
            if spec.name in fitted:
                raise InputError(f"{name!r} is another name for {spec.name!r}", file=path)
            fitted[spec.name] = self._converted(array, spec, path)
            # The shapes that models declare for their outputs are often wrong.
            if self.role == "input":
                _require_shape(array, spec, path)
        for spec in self.specs if self.role == "input" else ():
            if spec.name not in fitted:
                raise InputError(f"it lacks the model's input {spec.name!r}", file=path)
        return fitted

    def _converted(self, array: Any, spec: TensorSpec, path: Path) -> Any:
        try:
            converted = convert(array, spec.dtype, self.role)
        except ValueError as error:
            raise InputError(f"{spec.name!r} {error}", file=path) from None
        if converted is array or array.dtype.kind == "V" or _is_json(path):
            return converted
        if spec.dtype not in NARROW_DTYPES or not np.array_equal(converted, array, equal_nan=True):
            self.note(f"{path}: {spec.name!r} is converted from {dtype_of(array)} to {spec.dtype}")
        return converted


def _is_json(path: Path) -> bool:
    return path.suffix.lower() == ".json"


def _require_shape(array: Any, spec: TensorSpec, path: Path) -> None:
    if spec.shape is not None and not fits_shape(array.shape, spec.shape):
        raise InputError(
            f"{spec.name!r} has shape {shape_text(array.shape)}, "
            f"but the model takes {shape_text(spec.shape)}",
            file=path,
        )
