"""The host half of a conformance suite."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True, kw_only=True)
class Case:
    """One check. A worker calls ``driver(backend, **models, **arguments)``.

    The driver returns values by name, and each one in ``expected`` must agree. It may raise
    ``MismatchError`` itself. Arguments and expected values are plain data or arrays.
    """

    name: str
    models: Mapping[str, bytes]
    """Serialised ONNX models; the driver gets each as a ``Model``."""
    expected: Mapping[str, Any]
    arguments: Mapping[str, Any] = field(default_factory=dict)
    driver: str = "registry.runtime.cases:run_model"
    """``"module:function"``. The default takes ``model`` and ``inputs``, and runs them once."""
    oracle: str = "literal values"
    """Where the expected values come from."""
    rtol: float | None = None
    atol: float | None = None


@dataclass(frozen=True, kw_only=True)
class Suite:
    name: str
    cases: Callable[[], Iterable[Case]]
    summary: str = ""
    default: bool = True
    """Whether it runs when no suite is named."""
    cached: bool = False
    """Reuse the built cases until a file changes in the package that defines ``cases``."""
