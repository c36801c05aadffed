"""Run one conformance case in a worker."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from registry.runtime import wire
from registry.runtime.backend import Backend
from registry.runtime.compare import compare
from registry.runtime.model import Model
from registry.runtime.references import resolve
from registry.runtime.session import Session


def run_case(backend: Backend, models: Mapping[str, Model], script: bytes) -> dict[str, Any]:
    """``script`` holds the rest of the case, encoded, so that the host needs no numpy for it."""
    case = wire.loads(script)
    observed = resolve(case["driver"])(backend, **models, **case["arguments"])
    return compare(observed, case["expected"], case["rtol"], case["atol"])


def run_model(backend: Backend, model: Model, inputs: Mapping[str, Any]) -> Mapping[str, Any]:
    """The default driver: one run of one model."""
    return Session(backend, model).run(inputs)
