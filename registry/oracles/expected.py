"""Ask one oracle what each sample's outputs should be, and how closely."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from itertools import count
from pathlib import Path
from typing import Any

from registry.execution.sample import Sample, Tolerance
from registry.formats.model_format import FED, ModelFile
from registry.oracles.oracle import Oracle
from registry.oracles.tolerance import (
    doubting_codes,
    given_tolerance,
    has_given_tolerance,
    measured_tolerance,
    scaled_tolerance,
    tolerance_for_file,
)
from registry.project.model_check import ModelCheck
from registry.worker.model import Model, TensorSpec, narrow_dtypes
from registry.worker.noise import Noise, says_something

# Inner values are large, so only the first samples that have cuts are run with them.
_MOST_CUT_SAMPLES, _MOST_CUT_BYTES = 10, 2**27
# Sums that saturate may move a model's outputs by this share of their size, and count as right.
_MOST_SATURATION = 0.1
_UNMEASURED_CODES = (
    "the model is quantised and its noise could not be measured, so rounding may explain this; "
    "give --rtol or --atol to set your own limit"
)


@dataclass(frozen=True)
class Examined:
    """A sample that has its expected outputs, and is in a file so as to spare memory."""

    path: Path
    name: str
    unusual: str
    tested: frozenset[str]
    """The outputs that a wrong backend would get wrong, as far as can be told."""
    cuts: Mapping[str, TensorSpec] = field(default_factory=dict)
    """The tensors at which the model must be cut for it."""
    cut_inputs: Path | None = None
    """A sample with the inputs for the model that is cut there."""
    branches: Mapping[str, bool] = field(default_factory=dict)
    """The branches that it takes, if cuts lie in them."""
    saturation: float = 0.0
    """The share of their size by which sums that saturate move its outputs."""
    uncut: str = ""
    """The place whose steps could not be cut for it, if there is one."""


class Examiner:
    """Examines the samples of one model, and of the copies that show its inner values."""

    def __init__(
        self, oracle: Oracle, file: ModelFile, check: ModelCheck, folder: Path, *, may_cut: bool
    ) -> None:
        self.oracle, self.file, self.check, self.folder = oracle, file, check, folder
        self._may_cut = may_cut and not has_given_tolerance(check)
        self._numbers = count()
        self._cut_samples = self._cut_bytes = 0
        self._untested = {spec.name for spec in file.model.outputs}
        self._has_choices = False
        """Whether some output of the model is a label, or is left to a copy."""

    def examine(
        self, sample: Sample, *, is_generated: bool = False, copy: Model | None = None
    ) -> Examined:
        """Fill in a sample for the model, or for a ``copy`` of it, and write it to a file.

        Outputs and tolerances that the sample already has are kept. Raise ``RunError`` if the
        oracle cannot run it, or if it ``is_generated`` and does something undefined.
        """
        has_room = self._cut_samples < _MOST_CUT_SAMPLES and self._cut_bytes < _MOST_CUT_BYTES
        wants_cuts = self._may_cut and copy is None and has_room
        found = self._measure(copy or self.file.model, sample, is_generated, wants_cuts)
        cuts = found["cuts"].items()
        found["cuts"] = {name: value for name, value in cuts if self.file.can_cut_at(name)}
        filled = self._filled_or_uncut(sample, found)
        if not has_given_tolerance(self.check):
            filled = self._allowing_saturation(sample, filled, found, is_copy=copy is not None)
            if copy is None:
                filled = _with_doubts(filled, self.file, found)

        path = self.folder / f"sample{next(self._numbers)}"
        tested = _tested_outputs(filled, self.file.model, found)
        if copy is None:
            self._untested -= tested
            is_skipped = any(tolerance.is_skipped for tolerance in filled.tolerances.values())
            self._has_choices |= is_skipped or bool(_labels(filled))
        examined = Examined(filled.write(path), sample.name, sample.unusual, tested)
        examined = replace(
            examined, saturation=found.get("saturation", 0.0), uncut=found.get("uncut", "")
        )
        if not found["cuts"]:
            return examined
        self._cut_samples += 1
        self._cut_bytes += sum(value.nbytes for value in found["cuts"].values())
        specs, inputs = {}, dict(sample.inputs)
        for name, value in found["cuts"].items():
            specs[name] = TensorSpec(name, found["cut_dtypes"][name], value.shape)
            inputs[name + FED] = value
        ties = {} if found["is_chaotic"] else _tied_labels(filled)
        cut_inputs = Sample(sample.name, inputs, tolerances=ties).write(path.with_suffix(".cut"))
        return replace(examined, cuts=specs, cut_inputs=cut_inputs, branches=found["branches"])

    def _measure(
        self, model: Model, sample: Sample, is_generated: bool, wants_cuts: bool
    ) -> dict[str, Any]:
        arguments = {
            "inputs": sample.inputs,
            "is_generated": is_generated,
            "wants_cuts": wants_cuts,
            "wants_smooth_noise": not has_given_tolerance(self.check),
            "threads": self.oracle.pool.threads,
        }
        drivers = self.file.drivers
        found = None
        if drivers and self.oracle.release.plugin.oracle:
            found = self.oracle.call(f"{drivers}:measure", model, arguments)
        return dict(found or {"outputs": self.oracle.outputs(model, sample.inputs), "cuts": {}})

    def _allowing_saturation(
        self, given: Sample, filled: Sample, found: dict[str, Any], *, is_copy: bool
    ) -> Sample:
        """Let 8-bit sums saturate if that moves the outputs a little, or else put it in doubt.

        An inner value may move further, as long as the model's outputs show what comes of that.
        """
        if not found.get("with_saturation"):
            return filled
        wide, _ = self._filled(given, found | found["with_saturation"], is_cut=bool(found["cuts"]))
        is_shown = is_copy and not (self._untested or self._has_choices)
        if is_shown or found["saturation"] <= _MOST_SATURATION:
            found["is_chaotic"] = found["with_saturation"]["is_chaotic"]
            return wide
        tolerances = {}
        for name, tolerance in wide.tolerances.items():
            doubtful = Noise(math.inf) if tolerance.is_skipped else tolerance.noise
            tolerances[name] = replace(filled.tolerance(name), doubtful=doubtful)
        moved = "inner values" if is_copy else "outputs"
        doubt = (
            f"on x86 processors without VNNI its 8-bit sums saturate, which moves its {moved} by "
            f"{found['saturation']:.0%} and may explain this"
        )
        return replace(filled, tolerances=tolerances, doubt=doubt)

    def _filled_or_uncut(self, sample: Sample, found: dict[str, Any]) -> Sample:
        is_cut = bool(found["cuts"])
        filled, agrees = self._filled(sample, found, is_cut=is_cut)
        if not agrees and found.get("with_saturation"):
            _, agrees = self._filled(sample, found | found["with_saturation"], is_cut=is_cut)
        if agrees:
            return filled
        # The user's file overrules the oracle, whose inner values then prove nothing.
        found["cuts"], found["with_saturation"] = {}, {}
        return self._filled(sample, found, is_cut=False)[0]

    def _filled(
        self, sample: Sample, found: Mapping[str, Any], *, is_cut: bool
    ) -> tuple[Sample, bool]:
        """Return the sample with its outputs, and whether those that it had agree with them."""
        expected, tolerances, agrees = dict(found["outputs"]) | sample.expected, {}, True
        narrow = narrow_dtypes(self.file.model.outputs)
        for name, array in expected.items():
            tolerance: Tolerance | None = None
            if name in found.get("noise", ()):
                # A few runs show neither every order of a long tie, nor all that changed codes do.
                skips = found["is_chaotic"] or (is_cut and array.dtype.kind != "f")
                tolerance = measured_tolerance(found["noise"][name], skips_choices=skips)
                if name in sample.expected:
                    tolerance = tolerance_for_file(array, found["outputs"][name], tolerance)
                    agrees &= tolerance is not None
            tolerance = tolerance or scaled_tolerance(array, narrow.get(name))
            # A narrower type takes jumps, and changes codes, that the noise did not.
            if found.get("has_uncut_jumps"):
                tolerance = replace(tolerance, doubtful=Noise(math.inf))
            elif self.file.is_quantized:
                tolerance = doubting_codes(array, tolerance)
            tolerances[name] = sample.tolerances.get(name) or tolerance
            if has_given_tolerance(self.check):
                tolerances[name] = given_tolerance(self.check, tolerances[name])
        return replace(sample, expected=expected, tolerances=tolerances), agrees


def _with_doubts(sample: Sample, file: ModelFile, found: Mapping[str, Any]) -> Sample:
    """Mark the differences that can be called neither rounding nor a fault."""
    if not file.is_quantized or "noise" in found:
        return sample
    tolerances = dict(sample.tolerances)
    for name, array in sample.expected.items():
        tolerances[name] = doubting_codes(array, tolerances[name])
    return replace(sample, tolerances=tolerances, doubt=_UNMEASURED_CODES)


def with_files_alone(sample: Sample, check: ModelCheck, file: ModelFile, path: Path) -> Examined:
    """Write a sample that no oracle has seen, with whatever outputs the user expects of it."""
    narrow, tolerances = narrow_dtypes(file.model.outputs), {}
    for name, array in sample.expected.items():
        tolerances[name] = scaled_tolerance(array, narrow.get(name))
    if has_given_tolerance(check):
        tolerances = {name: given_tolerance(check, Tolerance()) for name in tolerances}
    tested = frozenset(name for name, array in sample.expected.items() if says_something(array))
    sample = replace(sample, tolerances=tolerances)
    if not has_given_tolerance(check):
        sample = _with_doubts(sample, file, {})
    return Examined(sample.write(path), sample.name, sample.unusual, tested)


def _tied_labels(sample: Sample) -> dict[str, Tolerance]:
    """Keep the allowance for labels whose scores tie, since a tie may be broken either way."""
    return {
        name: replace(tolerance, is_skipped=False)
        for name, tolerance in sample.tolerances.items()
        if tolerance.is_skipped and tolerance.noise
    }


def _labels(sample: Sample) -> set[str]:
    """Name the outputs that are no floats, and follow from a choice between rounded values."""
    labels = set()
    for name, array in sample.expected.items():
        noise = sample.tolerance(name).noise
        if noise is not None and noise.follows_a_choice and array.dtype.kind != "f":
            labels.add(name)
    return labels


def _tested_outputs(sample: Sample, model: Model, found: Mapping[str, Any]) -> frozenset[str]:
    # A label is tested by its scores, even if it is always 0.
    tested = set(found.get("constant", ())) | (_labels(sample) if found["cuts"] else set())
    for name, array in sample.expected.items():
        tolerance = sample.tolerance(name)
        noise = tolerance.noise
        if not tolerance.is_skipped and says_something(array, noise.bound if noise else 0):
            tested.add(name)
    for spec in model.outputs:
        items = (f"{spec.name}[", f"len({spec.name})")
        if spec.dtype == "optional" or any(name.startswith(items) for name in tested):
            tested.add(spec.name)
    return frozenset(tested)
