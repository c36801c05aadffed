"""One set of inputs, with the outputs that it should give and how closely."""

from collections.abc import Container, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

import numpy as np

from registry.errors import MismatchError, UnavailableError
from registry.formats.model_format import Arrays
from registry.worker import wire
from registry.worker.compare import compare, differs
from registry.worker.compare import tolerances as with_defaults
from registry.worker.noise import SMOOTH, Noise, norm

# An output of this many values keeps its typical size within this factor, whatever is chosen.
_MANY, _SIZE_FACTOR = 1000, 4
# Past this, as pixel values are, bfloat16 has steps of a half or more.
_LARGE_FLOAT = 64
_NOISES = ("noise", "doubtful")


@dataclass(frozen=True)
class Tolerance:
    """How far one output may be from its expected value: as far as ``noise`` or the limits allow.

    The limits apply if either is given, and the other is then the dtype's default.
    """

    noise: Noise | None = None
    rtol: float | None = None
    atol: float | None = None
    is_skipped: bool = False
    """Whether rounding can give it any value. Another step then checks what it is made from."""
    doubtful: Noise | None = None
    """How far it may be beyond this tolerance, and be known neither to be right nor to be wrong.

    It counts only if the sample has a ``doubt``, as it has on a backend with a narrower type.
    """

    def wrong(self, actual: Any, expected: Any) -> Any:
        """Return where two arrays of one shape and dtype disagree."""
        if self.noise is None:
            return differs(actual, expected, self.rtol, self.atol)
        wrong = self.noise.wrong(self.noise.gaps(actual, expected))
        if self.rtol is None and self.atol is None:
            return wrong
        return wrong & differs(actual, expected, self.rtol, self.atol)

    def widest(self, expected: Any) -> float:
        """Return the largest finite difference that any one value of a float output is allowed."""
        bounds = [self.noise.bound] if self.noise else []
        if self.noise is None or self.rtol is not None or self.atol is not None:
            rtol, atol = with_defaults(expected.dtype, self.rtol, self.atol)
            bounds.append(atol + rtol * _largest_finite(np.abs(expected)))
        return max(map(_largest_finite, bounds))

    def in_precision(self, precision: str, is_scaled: bool) -> Self:
        """Adapt it to a backend that computes float32 in a narrower type."""
        if self.noise is None or self.rtol is not None or self.atol is not None:
            return self
        if not self.noise.is_scalable:
            raise UnavailableError(
                f"it computes in {precision}, whose noise is not known for compressed weights; "
                "have it compute in float32, as with --option precision=f32"
            )
        if self.noise.follows_a_choice:
            return replace(self, is_skipped=True)
        if not is_scaled:
            return self
        scaled = replace(self, noise=self.noise.scaled(precision))
        if self.noise.precision == "float32":
            return scaled
        # Its 16-bit noise hides that of any float32 layers, which grows far more.
        return replace(scaled, doubtful=replace(self.noise, precision="float32").scaled(precision))


@dataclass(frozen=True)
class Sample:
    name: str
    inputs: Arrays
    expected: Arrays = field(default_factory=dict)
    tolerances: Mapping[str, Tolerance] = field(default_factory=dict)
    """By output."""
    unusual: str = ""
    """What is unusual about it, such as "an empty batch". A backend may refuse such a sample."""
    doubt: str = ""
    """Why an output that is off by a ``doubtful`` amount cannot be judged."""

    def tolerance(self, output: str) -> Tolerance:
        return self.tolerances.get(output, Tolerance())

    def widest_tolerance(self) -> float:
        """Return the largest difference that ``compare`` allows any one float."""
        widest = 0.0
        for name, array in self.expected.items():
            if np.issubdtype(array.dtype, np.inexact) and not self.tolerance(name).is_skipped:
                widest = max(widest, self.tolerance(name).widest(array))
        return widest

    def compare(self, outputs: Arrays) -> dict[str, Any]:
        """Return ``exact`` and ``error`` if the outputs agree, or raise ``MismatchError``.

        Raise ``UnavailableError`` if they differ by a doubtful amount, on an ordinary sample.
        """
        try:
            return self._compare(outputs)
        except MismatchError as mismatch:
            if not self.doubt:
                raise
            widest = dict(self.tolerances)
            for name, tolerance in self.tolerances.items():
                if tolerance.doubtful:
                    widest[name] = replace(tolerance, noise=tolerance.doubtful)
            agreement = replace(self, tolerances=widest)._compare(outputs)
            if self.unusual:
                return agreement
            raise UnavailableError(f"{self.doubt}: {mismatch.message}") from None

    def _compare(self, outputs: Arrays) -> dict[str, Any]:
        compared, are_others_equal = {}, True
        for name, array in self.expected.items():
            if not self.tolerance(name).is_skipped:
                compared[name] = array
            elif name in outputs:
                _require_resemblance(name, outputs[name], array, self.tolerance(name).noise)
                are_others_equal &= np.array_equal(outputs[name], array)
        rules = {name: self.tolerance(name).wrong for name in compared}
        agreement = compare(outputs, compared, rules=rules)
        return agreement | {"exact": agreement["exact"] and are_others_equal}

    def in_precision(self, precision: str | None, narrow: Container[str] = ()) -> Self:
        """Adapt the tolerances to a backend that computes float32 in that type, if any.

        The ``narrow`` outputs are only held as float32, and already have a narrow type's noise.
        """
        if precision is None:
            return self
        tolerances = {}
        for name, array in self.expected.items():
            is_scaled = array.dtype in (np.float16, np.float32) and name not in narrow
            tolerances[name] = self.tolerance(name).in_precision(precision, is_scaled)
        if self.unusual and _has_large_floats(self.inputs):
            # Rounding these can flip a saturated gate, which float32's noise does not foretell.
            for name, tolerance in tolerances.items():
                if tolerance.noise and np.any(tolerance.noise.bound):
                    tolerances[name] = replace(tolerance, is_skipped=True)
        doubt = self.doubt
        if not doubt and any(tolerance.doubtful for tolerance in tolerances.values()):
            doubt = (
                f"it computes in {precision}, which may explain this; try --option precision=f32"
            )
        return replace(self, tolerances=tolerances, doubt=doubt)

    def to_data(self) -> dict[str, Any]:
        tolerances = {}
        for name, limit in self.tolerances.items():
            noises = {key: vars(limit)[key] and vars(vars(limit)[key]) for key in _NOISES}
            tolerances[name] = vars(limit) | noises
        return vars(self) | {"tolerances": tolerances}

    @classmethod
    def from_data(cls, data: Mapping[str, Any]) -> Self:
        tolerances = {}
        for name, limit in data["tolerances"].items():
            noises = {key: limit[key] and Noise(**limit[key]) for key in _NOISES}
            tolerances[name] = Tolerance(**limit | noises)
        return cls(**{**data, "tolerances": tolerances})

    def write(self, path: Path) -> Path:
        with path.open("wb") as file:
            wire.write(file, self.to_data())
        return path

    @classmethod
    def read(cls, path: Path) -> Self:
        try:
            with path.open("rb") as file:
                return cls.from_data(wire.read(file))
        except (OSError, EOFError) as error:
            raise UnavailableError(f"the sample file {path} has gone") from error


def _largest_finite(values: Any) -> float:
    return float(np.max(values, initial=0, where=np.isfinite(values)))


def _has_large_floats(inputs: Arrays) -> bool:
    floats = [array for array in inputs.values() if array.dtype.kind == "f"]
    return any(np.any(np.abs(array) > _LARGE_FLOAT) for array in floats)


def _overflows(actual: Any, expected: Any) -> bool:
    return bool(np.isinf(actual).any() and (np.abs(expected) < np.finfo(np.float16).max / 2).all())


def _require_resemblance(name: str, actual: Any, expected: Any, noise: Noise | None) -> None:
    """Check what holds of an output whose values, and even whose length, rounding can change."""
    fault = None
    is_smooth = noise is not None and noise.kind == SMOOTH and not noise.follows_a_choice
    if (actual.dtype, actual.ndim) != (expected.dtype, expected.ndim):
        fault = f"is {actual.dtype} of rank {actual.ndim}, not {expected.dtype} of {expected.ndim}"
    elif is_smooth and expected.dtype == np.float32 and _overflows(actual, expected):
        fault = "has infinities, though no right value is near one"
    elif expected.dtype.kind == "f" and min(actual.size, expected.size) >= _MANY:
        size, usual = (norm(array) / array.size**0.5 for array in (actual, expected))
        if 0 < usual < np.inf and not usual / _SIZE_FACTOR <= size <= usual * _SIZE_FACTOR:
            fault = f"has a root mean square of {size:.3g}, not about {usual:.3g}"
    if fault:
        raise MismatchError(f"{name} {fault}", detail={"output": name, "kind": "value"})
