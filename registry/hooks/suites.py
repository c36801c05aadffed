"""The host half of a conformance suite."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from registry.hooks.backends import OptionValue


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

    def __post_init__(self) -> None:
        if not all(isinstance(model, bytes) for model in self.models.values()):
            raise TypeError(f"the models of {self.name} must be bytes; call SerializeToString()")
        if not all(self.driver.partition(":")):
            raise ValueError(f"the driver of {self.name} must be written 'module:function'")


@dataclass(frozen=True, kw_only=True)
class Suite:
    name: str
    cases: Callable[[], Iterable[Case]]
    summary: str = ""
    default: bool = True
    """Whether it runs when no suite is named."""
    cached: bool = False
    """Reuse the built cases until a file changes in the package that defines ``cases``."""


@dataclass(frozen=True, kw_only=True)
class ExpectedFailure:
    """Cases that are known to fail, as in a manifest's ``[[expected-failures]]``."""

    backend: str
    """A target, such as ``toy>=2``."""
    case: str
    """A suite, a case or a pattern of cases."""
    reason: str
    options: Mapping[str, OptionValue] = field(default_factory=dict)
    """It applies only when the backend's options have these values."""
    confirmed: str = ""
    """The newest version on which the defect was seen. A later one may pass or fail.

    Without it, every release may, unless the target has an upper limit.
    """
