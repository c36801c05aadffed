"""Run a graph with optimisation off and on, and say which of the two runs went wrong."""

from __future__ import annotations

import sys
from collections.abc import Mapping
from typing import Any

from registry.errors import LoadError, UnsupportedError, VerdictError
from registry.worker.backend import Backend
from registry.worker.compare import compare
from registry.worker.model import Model
from registry.worker.session import Session

Arrays = Mapping[str, Any]


def run_both_ways(
    backend: Backend,
    model: Model,
    inputs: Arrays,
    expected: Arrays,
    rtol: float | None,
    atol: float | None,
) -> Arrays:
    """The optimised run's outputs, if both runs agree with ``expected``."""

    def attempt(variant: Backend, last_words: str) -> Arrays | VerdictError:
        # A crash is reported with the last line of the worker's log, and nothing else survives it.
        sys.stderr.write(f"\n{last_words}\n")
        sys.stderr.flush()
        try:
            # A faulty backend may write to its inputs, which the other run must not see.
            outputs = Session(variant, model).run({name: x.copy() for name, x in inputs.items()})
            compare(outputs, expected, rtol, atol)
        except VerdictError as error:
            return error
        return outputs

    unoptimised = backend.without_optimizers()
    if unoptimised is None:
        only = attempt(backend, "in its only run: it has no switch for optimisation")
        if isinstance(only, VerdictError):
            only.detail["notes"] = ["This backend has no switch for optimisation, so it ran once."]
            raise only
        return only
    off = attempt(unoptimised, "with optimisation off")
    before = f"gave {off.verdict}" if isinstance(off, VerdictError) else "is right"
    on = attempt(backend, f"with optimisation on; the unoptimised run {before}")
    if isinstance(on, VerdictError):
        raise _blame(on, off)
    # An optimiser may rightly remove the very node that the backend has no kernel for.
    if isinstance(off, VerdictError) and not isinstance(off, UnsupportedError):
        raise _labelled(off, "only with optimisation off", "The optimised run is right.")
    return on


def _blame(on: VerdictError, off: Arrays | VerdictError) -> VerdictError:
    if not isinstance(off, VerdictError):
        fault = LoadError(on.message) if isinstance(on, UnsupportedError) else on
        return _labelled(
            fault, "only with optimisation on", "The unoptimised run is right: blame an optimiser."
        )
    if isinstance(off, UnsupportedError):
        if isinstance(on, UnsupportedError):
            return on
        return _labelled(on, "with optimisation on", f"With it off, unsupported: {off.message}")
    if isinstance(on, UnsupportedError):
        return _labelled(off, "with optimisation off", f"With it on, unsupported: {on.message}")
    notes = [] if off.message == on.message else [f"With it off, {off.verdict}: {off.message}"]
    return _labelled(on, "with optimisation on and off", *notes)


def _labelled(error: VerdictError, runs: str, *notes: str) -> VerdictError:
    error.message = f"{runs}: {error.message}"
    error.detail["notes"] = list(notes)
    return error
