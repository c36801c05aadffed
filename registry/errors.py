"""Every exception that the package raises on purpose.

RegistryError
    InputError          bad usage or unreadable input (exit 2)
        PolicyError     a model, or the agents given to it, break the ML-Agents contract
        FeedError       inputs do not fit a model that only its backend can read
    UnavailableError    the network, an install or an interpreter let us down (exit 3)
    ConflictError       requirements that nothing satisfies, or a conflicted lock (exit 1)
    TensorTypeError     a float tensor used as int, or the reverse
    ShapeError          shapes that should agree and do not
    BoundsError         a write or read outside its target
    VerdictError        a backend failed; each kind stands for one verdict
        LoadError, RunError, UnsupportedError, MismatchError, CrashError, HangError

``describe`` puts any other exception on one line, for use in a message.
"""

from __future__ import annotations

from collections.abc import Mapping
from os import PathLike, fspath
from typing import Any, ClassVar

from registry._public import PUBLIC

__all__ = [*PUBLIC[__name__]["errors"]]


class RegistryError(Exception):
    """An error to show the user: where it is, its cause, and what to do about it."""

    exit_code: ClassVar[int] = 2

    def __init__(
        self,
        message: str,
        *,
        file: str | PathLike[str] | None = None,
        line: int | None = None,
        hint: str | None = None,
    ) -> None:
        super().__init__(message)
        self.message = message
        self.file = None if file is None else fspath(file)
        self.line = line
        self.hint = hint

    def __str__(self) -> str:
        if self.file is None:
            return self.message
        place = self.file if self.line is None else f"{self.file}:{self.line}"
        return f"{place}: {self.message}"


class InputError(RegistryError):
    """Bad usage, or input that cannot be read."""


class PolicyError(InputError):
    """A model, or the agents given to it, break the ML-Agents contract."""


class FeedError(InputError):
    """Inputs do not fit a model that only its backend can read."""


class UnavailableError(RegistryError):
    """Something needed could not be reached, built or started."""

    exit_code = 3


class ConflictError(RegistryError):
    """Requirements that nothing satisfies, or a lock in conflict."""

    exit_code = 1


class TensorTypeError(RegistryError, TypeError):
    """A float tensor was used as an int tensor, or the reverse."""


class ShapeError(RegistryError, ValueError):
    """Shapes that should agree do not."""


class BoundsError(RegistryError, IndexError):
    """A write or read fell outside its target."""


class VerdictError(RegistryError):
    """A backend failed. ``detail`` is plain data that goes into the result."""

    exit_code = 1
    verdict: ClassVar[str]

    def __init__(self, message: str, *, detail: Mapping[str, Any] | None = None) -> None:
        super().__init__(message)
        self.detail = dict(detail or {})


class LoadError(VerdictError):
    """The backend raised while loading a model."""

    verdict = "load-error"


class RunError(VerdictError):
    """The backend raised while running a model."""

    verdict = "run-error"


class UnsupportedError(VerdictError):
    """The backend lacks an opset, IR version, operator or dtype."""

    verdict = "unsupported"


class MismatchError(VerdictError):
    """The backend ran, and its answer is wrong."""

    verdict = "mismatch"


class CrashError(VerdictError):
    """The worker died."""

    verdict = "crash"


class HangError(VerdictError):
    """The worker did not answer in time."""

    verdict = "timeout"


def describe(error: BaseException) -> str:
    """Say what a foreign exception was, on one line."""
    text = " ".join(str(error).split())
    return f"{type(error).__name__}: {text}" if text else type(error).__name__
