"""The driver of a ``Case`` that names none of its own."""

from collections.abc import Mapping
from typing import Any

from registry.worker.backend import Backend
from registry.worker.model import Model
from registry.worker.session import Session


def run_model(backend: Backend, model: Model, inputs: Mapping[str, Any]) -> Mapping[str, Any]:
    """Run one model once."""
    return Session(backend, model).run(inputs)
