"""Choose each output's tolerance: its measured noise, or else the user's limits."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from registry.execution.sample import Tolerance
from registry.project.model_check import ModelCheck
from registry.worker.compare import tolerances
from registry.worker.noise import CHAOTIC, JUMPED, Noise, gaps_between, norm

# Rounding can move a result to the next value that its type has; in bfloat16, to the one after.
_NARROW_STEPS = {
    "bfloat16": 2.0**-6,
    "float8_e4m3fn": 2.0**-3,
    "float8_e4m3fnuz": 2.0**-3,
    "float8_e5m2": 2.0**-2,
    "float8_e5m2fnuz": 2.0**-2,
}
_NARROW_SHARE = 2.0**-7
# Codes that round the other way can move an output by this share of its size, and one element by
# this share of the largest.
_CODES_SHARE, _CODES_ELEMENT_SHARE = 0.25, 0.5


def has_given_tolerance(check: ModelCheck) -> bool:
    return check.rtol is not None or check.atol is not None


def measured_tolerance(data: Mapping[str, Any] | None, *, skips_choices: bool = False) -> Tolerance:
    """Make a tolerance of the noise that a driver measured, which is None if the shape varied.

    With ``skips_choices``, an output that a choice has changed is left to the model that is cut.
    """
    if data is None:
        return Tolerance(is_skipped=True)
    noise = Noise(**data)
    return Tolerance(noise, is_skipped=noise.kind == JUMPED and skips_choices)


def given_tolerance(check: ModelCheck, measured: Tolerance) -> Tolerance:
    """Apply ``--rtol`` and ``--atol``. What a tie can change is still allowed for."""
    is_tied = measured.noise is not None and measured.noise.kind == JUMPED
    return Tolerance(measured.noise if is_tied else None, check.rtol, check.atol)


def scaled_tolerance(expected: Any, narrow: str | None = None) -> Tolerance:
    """Make a tolerance where no noise can be measured, in proportion to the output's size.

    ``narrow`` is the output's real type, if that is one that numpy lacks.
    """
    if expected.dtype.kind not in "fc":
        return Tolerance()
    finite = np.abs(expected[np.isfinite(expected)])
    rtol, share = tolerances(expected.dtype, None, None)
    if narrow:
        rtol, share = _NARROW_STEPS[narrow], _NARROW_SHARE
    return Tolerance(rtol=rtol, atol=share * norm(finite) / math.sqrt(finite.size or 1))


def doubting_codes(expected: Any, tolerance: Tolerance) -> Tolerance:
    """Add how far quantisers may move an output, where no measured noise can tell."""
    if expected.dtype.kind not in "fc":
        return replace(tolerance, doubtful=Noise(math.inf))
    finite = np.abs(expected[np.isfinite(expected)])
    bound = _CODES_ELEMENT_SHARE * float(finite.max(initial=0))
    return replace(tolerance, doubtful=Noise(bound, _CODES_SHARE * norm(finite), CHAOTIC))


def tolerance_for_file(given: Any, computed: Any, measured: Tolerance) -> Tolerance | None:
    """Adapt the noise around the oracle's output to the user's expected one.

    That may come from another framework, with errors of its own, so they are added. Return None if
    the two do not agree at all.
    """
    if (given.shape, given.dtype) != (computed.shape, computed.dtype):
        return None
    if measured.noise is None or measured.is_skipped:
        return measured
    if (
        measured.wrong(given, computed).any()
        and scaled_tolerance(given).wrong(computed, given).any()
    ):
        return None
    gaps = gaps_between(given, computed)
    distance = norm(np.where(np.isfinite(gaps), gaps, 0))
    return replace(measured, noise=measured.noise.widened(gaps, distance))
