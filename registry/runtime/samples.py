"""Run a user's model on samples, in a worker."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from registry.errors import MismatchError, RunError, UnavailableError
from registry.runtime import wire
from registry.runtime.backend import Backend
from registry.runtime.compare import combined, compare, differs
from registry.runtime.model import Model
from registry.runtime.session import Session

Disabled = Sequence[str] | str
"""The names of the optimisers to switch off, or ``"all"``."""


def check_samples(
    backend: Backend,
    model: Model,
    samples: Sequence[Path],
    rtol: float | None = None,
    atol: float | None = None,
    derandomized: Model | None = None,
    random_outputs: Sequence[str] = (),
) -> dict[str, Any]:
    """Compare a model's outputs with those in each sample's file.

    The unchanged model always runs. Its random outputs are judged on ``derandomized`` instead,
    which takes each sample's noise as inputs.
    """
    agreements, failures = [], []
    for each in filter(None, (model, derandomized)):
        session = Session(backend, each)
        for number, path in enumerate(samples):
            sample = read_sample(path)
            noise = sample["noise"] if each is derandomized else {}
            outputs = session.run({**sample["inputs"], **noise})
            for name in () if each is derandomized else random_outputs:
                sample["expected"].pop(name, None)
            try:
                agreements.append(compare_sample(sample, outputs, rtol, atol))
            except MismatchError as mismatch:
                failures.append((number, sample["name"], mismatch))
        if failures:
            raise _worst(failures, len(samples))
    return combined(agreements)


def compare_sample(
    sample: Mapping[str, Any], outputs: Mapping[str, Any], rtol: float | None, atol: float | None
) -> dict[str, Any]:
    """``compare``, with the sample's allowances for ties and for rounding."""
    expected = nearest_outputs(sample, outputs, rtol, atol)
    if not sample["rounding"]:
        return compare(outputs, expected, rtol, atol)
    agreements = [
        compare(outputs, {name: value}, rtol, sample["rounding"].get(name, atol))
        for name, value in expected.items()
    ]
    return combined(agreements)


def compute(
    backend: Backend, model: Model, feeds: Sequence[Mapping[str, Any]], disabled: Disabled = ()
) -> list[dict[str, Any] | str]:
    """The outputs for each set of inputs, or the error that those inputs gave."""
    session = Session(switched(backend, disabled), model)
    answers: list[dict[str, Any] | str] = []
    for inputs in feeds:
        try:
            # Some backends reuse their output buffers.
            answers.append({name: array.copy() for name, array in session.run(inputs).items()})
        except RunError as error:
            answers.append(error.message)
    return answers


def has_switches(backend: Backend) -> bool:
    return backend.without_optimizers() is not None


def optimizer_names(backend: Backend, model: Model) -> list[str]:
    return list(backend.optimizers(model))


def read_sample(path: Path) -> dict[str, Any]:
    try:
        with path.open("rb") as file:
            return dict(wire.read(file))
    except (OSError, EOFError) as error:
        raise UnavailableError(f"the sample file {path} has gone") from error


def switched(backend: Backend, disabled: Disabled) -> Backend:
    if not disabled:
        return backend
    return backend.without_optimizers(None if disabled == "all" else disabled) or backend


def nearest_outputs(
    sample: Mapping[str, Any], outputs: Mapping[str, Any], rtol: float | None, atol: float | None
) -> dict[str, Any]:
    """The sample's expected outputs, with its ties settled in favour of ``outputs``."""
    return {
        name: _nearest(value, outputs.get(name), sample["ties"].get(name, ()), rtol, atol)
        for name, value in sample["expected"].items()
    }


def _nearest(
    expected: Any, actual: Any, ties: Sequence[Any], rtol: float | None, atol: float | None
) -> Any:
    """``expected``, with each element that a tie could have changed to ``actual`` so changed."""
    for other in ties:
        if actual is not None and len({(x.shape, x.dtype) for x in (actual, other, expected)}) == 1:
            wrong = differs(actual, expected, rtol, atol)
            expected = np.where(wrong & ~differs(actual, other, rtol, atol), other, expected)
    return expected


def _worst(failures: list[tuple[int, str, MismatchError]], total: int) -> MismatchError:
    number, name, worst = max(failures, key=lambda each: each[2].detail.get("error", np.inf))
    where = f" (on {name}; {len(failures)} of {total} samples fail)" if total > 1 else ""
    return MismatchError(worst.message + where, detail={**worst.detail, "sample": number})
