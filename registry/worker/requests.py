"""What the host can ask of a worker. Each method of ``Requests`` is one request."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

import numpy as np

from registry.errors import RunError
from registry.worker import wire
from registry.worker.backend import Backend
from registry.worker.compare import compare
from registry.worker.memory import peak_memory, resident_memory
from registry.worker.model import Disabled, Model, narrow_dtypes
from registry.worker.repeating import Repeater
from registry.worker.session import Session, blamed_as, to_tensors
from registry.worker.timing import clock, on_core

# For suites on a backend that computes float32 in a narrower type: 16 of its roundings.
_NARROW_TOLERANCES = {"float16": 2.0**-7, "bfloat16": 2.0**-4}


class Requests:
    """Loads, runs and measures. It holds one loaded model at a time."""

    def __init__(self, backend: Backend) -> None:
        self._backend = backend
        self._session: Session | None = None
        self._repeater: Repeater | None = None
        self._held: list[dict[str, Any]] = []

    def load(self, model: Model, disabled: Disabled) -> dict[str, Any]:
        """Load a model in place of the last one."""
        self._session = self._repeater = None
        backend = self._switched(disabled)
        resident, start = resident_memory(), clock()
        self._session = Session(backend, model)
        self._repeater = Repeater(self._session)
        return _measured(start, {}) | {"resident_memory": resident}

    def run(self, inputs: Mapping[str, Any], keep: bool) -> dict[str, Any]:
        """Run the loaded model once. With ``keep``, ``repeat`` can run those inputs again."""
        assert self._session is not None
        assert self._repeater is not None
        run, start = self._repeater.run_and_keep if keep else self._session.run, clock()
        return _measured(start, run(inputs))

    def repeat(self, order: Sequence[int], seconds: float) -> dict[str, Any]:
        """Run kept inputs again, until one gives new outputs or the time is up."""
        assert self._repeater is not None
        return self._repeater.repeat(order, seconds)

    def hold(self, samples: Sequence[Mapping[str, Path]]) -> None:
        """Keep some inputs, as the backend's own tensors, to be timed. Each is a ``.npy`` file."""
        assert self._session is not None
        self._held = []
        for files in samples:
            arrays = {name: _read(path) for name, path in files.items()}
            self._held.append(self._tensors(self._session.model, arrays))

    def time(self, samples: Sequence[int], passes: int, core: int | None) -> dict[str, Any]:
        """Run those of the held inputs, that many times over."""
        assert self._session is not None
        runs = [self._held[number] for number in samples] * passes
        with on_core(core):
            start = clock()
            for tensors in runs:
                self._session.run_native(tensors)
            return _measured(start, {}) | {"resident_memory": resident_memory()}

    def profile(self, model: Model, samples: Sequence[Mapping[str, Any]]) -> list[Any]:
        """Return the seconds by operator of each run, if the backend has a profiler."""
        self._session = self._repeater = None
        with blamed_as(RunError):
            runs = [self._tensors(model, inputs) for inputs in samples]
            return list(self._backend.profile(model, runs))

    def has_switches(self) -> bool:
        """Return True if the backend's optimisers can be switched off."""
        return self._backend.without_optimizers() is not None

    def optimizers(self, model: Model) -> list[str]:
        """Name the optimisers that may rewrite a model."""
        return list(self._backend.optimizers(model))

    def call(
        self,
        driver: str,
        named: Mapping[str, Any],
        arguments: bytes,
        expected: bytes | None,
        disabled: Disabled,
    ) -> Any:
        """Call a driver, and return its value.

        A suite's case brings what is ``expected``, and gets back only the agreement. Its values are
        small and its tolerances fixed, and this spares a run of the suites the host's numpy.
        """
        self._session = self._repeater = None
        values = resolve_name(driver)(self._switched(disabled), **named, **wire.loads(arguments))
        if expected is None:
            return values
        case = wire.loads(expected)
        rtol, atol = case["rtol"], case["atol"]
        if precision := self._backend.precision():
            least = _NARROW_TOLERANCES[precision]
            rtol, atol = max(rtol or 0, least), max(atol or 0, least)
        return compare(values, case["values"], rtol, atol)

    def _tensors(self, model: Model, inputs: Mapping[str, Any]) -> dict[str, Any]:
        return to_tensors(self._backend, inputs, narrow_dtypes(model.inputs))

    def _switched(self, disabled: Disabled) -> Backend:
        if not disabled:
            return self._backend
        names = None if disabled == "all" else disabled
        return self._backend.without_optimizers(names) or self._backend


def _read(path: Path) -> Any:
    array = np.load(path)
    return array.astype(object) if array.dtype.kind == "U" else array


def _measured(start: float, outputs: Mapping[str, Any]) -> dict[str, Any]:
    seconds = max(clock() - start, 1e-9)
    return {"outputs": outputs, "seconds": seconds, "peak_memory": peak_memory()}
