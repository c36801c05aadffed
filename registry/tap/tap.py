"""What a plugin's recorder calls to say that a model was loaded or run."""

from __future__ import annotations

import functools
import math
import os
import time
import weakref
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from .spool import Spool

# Every run is looked at until that has taken this long. From then on, looking gets this share.
_FREE_SECONDS, _SHARE = 0.25, 0.02
_FIRST_RUNS = 8


class Tap:
    """Stands for one backend in one process of the program."""

    def __init__(self, spool: Spool, backend: str, version: str) -> None:
        self._spool, self._backend, self._version = spool, backend, version
        self._models: dict[Path, TappedModel] = {}
        self._handles: dict[int, TappedModel] = {}

    @contextmanager
    def quietly(self) -> Iterator[None]:
        """Keep an error in the block from the program. The user hears of it afterwards."""
        try:
            yield
        except Exception as error:
            self._spool.remark(self._spool.folder, "problem", f"{type(error).__name__}: {error}")

    def after(self, owner: Any, name: str, note: Callable[..., object]) -> None:
        """Have each successful call of a method followed by ``note(result, *arguments)``."""
        original = getattr(owner, name, None)
        if original is None:  # Releases differ in their methods.
            return

        @functools.wraps(original)
        def method(*args: Any, **kwargs: Any) -> Any:
            result = original(*args, **kwargs)
            with self.quietly():
                note(result, *args, **kwargs)
            return result

        setattr(owner, name, method)

    def runs(self, owner: Any, name: str, read_inputs: Callable[..., Mapping[str, Any]]) -> None:
        """Say that a method runs the model which is bound to its first argument.

        ``read_inputs`` gets the method's arguments before some calls, and returns arrays by name.
        """
        original = getattr(owner, name, None)
        if original is None:
            return

        @functools.wraps(original)
        def method(handle: Any, /, *args: Any, **kwargs: Any) -> Any:
            model = self.model_of(handle)
            if model is None or not model.counts_run():
                return original(handle, *args, **kwargs)
            sample = model.look(lambda: read_inputs(handle, *args, **kwargs))
            result = original(handle, *args, **kwargs)
            if sample:
                model.save(*sample)
            return result

        setattr(owner, name, method)

    def bind(self, handle: object, model: TappedModel | None) -> None:
        """Say which model an object of the backend's runs, for as long as that object lives."""
        if model is not None:
            self._handles[id(handle)] = model
            weakref.finalize(handle, self._handles.pop, id(handle), None)

    def model_of(self, handle: object) -> TappedModel | None:
        return self._handles.get(id(handle))

    def loaded(
        self,
        source: str | os.PathLike[str] | bytes | Callable[[Path], object],
        options: Mapping[str, object],
        suffix: str = ".onnx",
        *,
        made_from: Iterable[str | os.PathLike[str] | bytes] = (),
        shape: Mapping[str, object] | None = None,
    ) -> TappedModel:
        """Note a model, with those of the backend's options that are not at their defaults.

        ``source`` is its path, its bytes, or a function that saves it at a path with ``suffix``.
        ``made_from`` holds what the program read to make a model that is saved. ``shape`` is as in
        a manifest, and gives sizes for generated inputs that suit the options.
        """
        facts = {
            "backend": self._backend,
            "version": self._version,
            "options": options,
            "shape": shape or {},
            "file": self._spool.add_file(source, suffix),
            "made_from": [self._spool.add_file(original, ".onnx") for original in made_from],
        }
        folder = self._spool.add_model(facts)
        return self._models.setdefault(folder, TappedModel(self._spool, folder))


class TappedModel:
    """Chooses which runs of one model are worth saving."""

    def __init__(self, spool: Spool, folder: Path) -> None:
        self._spool, self._folder = spool, folder
        self._runs = 0
        self._is_due = False
        self._kinds: set[str] = set()
        self._warnings: set[str] = set()
        self._start, self._spent = time.perf_counter(), 0.0

    def warn(self, message: str) -> None:
        """Tell the user of something that a check of this model cannot repeat."""
        if message not in self._warnings:
            self._warnings.add(message)
            self._spool.remark(self._folder, "problem", message)

    def counts_run(self) -> bool:
        """Count a run, and return True if there is time to look at its inputs."""
        self._runs += 1
        runs = self._runs
        if runs == 1:
            self._spool.remark(self._folder, "run", "it was run")
        self._is_due |= runs <= _FIRST_RUNS or runs & (runs - 1) == 0
        allowed = _FREE_SECONDS + _SHARE * (time.perf_counter() - self._start)
        return self._is_due or self._spent < allowed

    def look(self, read: Callable[[], Mapping[str, Any]]) -> tuple[str, dict[str, Any]] | None:
        """Return the inputs' kind and a copy, which a run cannot change, if they are worth saving.

        They are if their kind is new, and on the first runs and ever fewer of the later ones.
        """
        start, is_due, self._is_due = time.perf_counter(), self._is_due, False
        try:
            arrays = {name: np.asarray(value) for name, value in read().items()}
            kind = repr([(name, traits(arrays[name])) for name in sorted(arrays)])
            if kind in self._kinds and not is_due:
                return None
            if sum(array.nbytes for array in arrays.values()) > self._spool.most_bytes:
                raise ValueError("they are larger than --max-size")
            return kind, {name: _plain_copy(array) for name, array in arrays.items()}
        except Exception as error:
            self.warn(f"some inputs were not saved: {error}")
            return None
        finally:
            self._spent += time.perf_counter() - start

    def save(self, kind: str, arrays: Mapping[str, Any]) -> None:
        self._kinds.add(kind)
        try:
            self._spool.add_sample(self._folder, arrays, kind)
        except Exception as error:
            self.warn(f"some inputs were not saved: {error}")


def traits(array: Any) -> list[int]:
    """Describe an array coarsely: each dimension within a factor of 2, and how large it gets."""
    sizes = [size.bit_length() for size in array.shape]
    if not array.size or array.dtype.kind not in "biuf":
        return [*sizes, 0]
    largest = max(float(array.max()), -float(array.min()))
    if not math.isfinite(largest):
        return [*sizes, -8]
    # The steps are a factor of 256 apart, and fall where signed integers of each width end.
    return [*sizes, 1 + max(0, math.frexp(largest)[1]) // 8 if largest else 0]


def _plain_copy(array: Any) -> Any:
    if array.dtype.kind == "O":
        if not all(isinstance(item, (str, bytes)) for item in array.flat):
            raise ValueError("an input is not a tensor")
        return array.astype(str)
    # numpy saves bfloat16 and the 8-bit floats as raw bytes, and float32 holds them exactly.
    return array.astype(np.float32) if array.dtype.kind == "V" else array.copy()
