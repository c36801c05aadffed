"""Let a driver ask the host something in the middle of a request."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from registry.errors import RunError, UnavailableError, UnsupportedError

_exchange: list[Callable[[Any], Any]] = []


def connect(exchange: Callable[[Any], Any]) -> None:
    """Set the function that sends a question and waits for its answer."""
    _exchange[:] = [exchange]


def ask(question: Any) -> Any:
    """Return the host's answer, or raise the error that it sent back."""
    if not _exchange:
        raise UnavailableError("there is no host to ask")
    answer = _exchange[0](question)
    if "unsupported" in answer:
        raise UnsupportedError(answer["unsupported"])
    if "error" in answer:
        raise RunError(answer["error"])
    return answer["value"]
