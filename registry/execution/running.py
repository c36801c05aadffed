"""Run one model on its samples as a user would: on one session, many times, in changing order."""

import math
import random
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from registry.errors import (
    HangError,
    LoadError,
    MismatchError,
    RunError,
    UnavailableError,
    UnsupportedError,
    VerdictError,
)
from registry.execution.outputs import OutputKeeper
from registry.execution.sample import Sample
from registry.execution.subject import RunSamples
from registry.execution.worker import Worker
from registry.results.result import Evidence
from registry.support.minimize import smallest_subset
from registry.worker.model import Disabled, narrow_dtypes

# The samples are run again until either of these is reached, but at least twice.
_REPEATS, _REPEAT_SECONDS = 40, 0.5
_MOST_REPEATED = 8
# An unusual sample is run again if it is so quick that a second thread may not have woken in time.
_UNUSUAL_REPEATS, _UNUSUAL_SECONDS = 10, 0.05
_UNUSUAL_NOTE = "only an unusual sample fails; if your inputs are never like it, give real ones"


def run_samples(step: RunSamples, worker: Worker, disabled: Disabled) -> Evidence:
    """Return the evidence for a pass, or raise. Memory does not grow with the number of samples."""
    try:
        return _Session(step, worker, disabled).run()
    except (MismatchError, HangError):
        raise
    except VerdictError as error:
        if step.role != "inner":
            raise
        # The user's own model has run, so this says nothing against it.
        cause = f"it runs, but not the copy in which its inner values are checked: {error.message}"
        raise UnavailableError(cause) from None


class _Session:
    def __init__(self, step: RunSamples, worker: Worker, disabled: Disabled) -> None:
        self._step, self._worker, self._disabled = step, worker, disabled
        self._kept: list[Path] = []
        """The samples that the worker can run again, in the order that numbers them there."""

    def run(self) -> Evidence:
        step = self._step
        notes = self._load()
        evidence = self._run_ordinary()
        self._repeat(_changing_order(len(self._kept)), _REPEAT_SECONDS)
        refused = self._run_unusual()
        if step.role == "inner":
            return Evidence(notes=notes) if notes else Evidence()
        if refused:
            evidence["refused"] = refused
        if self._worker.precision:
            evidence["precision"] = self._worker.precision
        return evidence

    def _load(self) -> list[str]:
        """Load the model, and return a note if that took switching optimisers off.

        Only a copy gets that help: an optimiser may trip on shapes that the user's model lacks.
        """
        model = self._step.model
        try:
            self._worker.load(model, self._disabled)
        except LoadError:
            if self._step.role != "inner" or self._disabled:
                raise
            names = self._worker.optimizers(model)
            if not (names and self._loads_without(names)):
                raise
            self._disabled = smallest_subset(names, self._loads_without)
            self._worker.load(model, self._disabled)
            off = ", ".join(self._disabled)
            return [f"the copy that shows its inner values loads only with {off} off"]
        return []

    def _loads_without(self, optimizers: Sequence[str]) -> bool:
        try:
            self._worker.load(self._step.model, optimizers)
        except LoadError:
            return False
        return True

    def _run_ordinary(self) -> Evidence:
        step, keeper = self._step, OutputKeeper()
        evidence, failures, unchecked = Evidence(exact=True, error=0.0, limit=0.0), [], set()
        for number, path in enumerate(step.samples):
            sample = self._read(path)
            keep = step.repeats and number < _MOST_REPEATED
            outputs = self._worker.run(sample.inputs, keep=keep).outputs
            if keep:
                self._kept.append(path)
            unchecked |= outputs.keys() - sample.expected.keys()
            evidence["limit"] = max(evidence["limit"], sample.widest_tolerance())
            try:
                agreement = sample.compare(outputs)
            except MismatchError as mismatch:
                failures.append(
                    (sample.name, mismatch.message, mismatch.detail | {"sample": number})
                )
                continue
            evidence["exact"] &= agreement["exact"]
            evidence["error"] = max(evidence["error"], agreement["error"])
            if step.keeps_outputs:
                keeper.add({name: outputs[name] for name in sample.expected if name in outputs})
        if failures:
            worst = self._worst(failures)
            worst.detail["limit"] = evidence["limit"]
            raise worst
        if unchecked and step.expects_every_output:
            names = ", ".join(sorted(unchecked))
            raise UnavailableError(f"nothing says what its outputs {names} should be")
        if step.keeps_outputs:
            evidence["outputs"] = keeper.save()
        return evidence

    def _repeat(self, order: Sequence[int], seconds: float) -> None:
        """Run kept samples again, to catch races, stale state and faults that come and go."""
        done, deadline = 0, time.monotonic() + seconds
        while done < len(order) and (done < 2 or time.monotonic() < deadline):
            passes = len(self._step.samples) + done
            try:
                runs, outputs = self._worker.repeat(order[done:], deadline - time.monotonic())
                done, passes = done + runs, passes + runs - 1
                if outputs is not None:
                    self._read(self._kept[order[done - 1]]).compare(outputs)
            except VerdictError as error:
                history = f"at least {passes} runs passed first"
                error.message = f"it comes and goes ({history}): {error.message}"
                error.detail |= {"intermittent": True}
                raise

    def _run_unusual(self) -> list[str]:
        """Run the unusual samples, and name those that the backend refuses."""
        refused, is_disturbed = [], False
        for path in self._step.unusual:
            sample = self._read(path)
            if is_disturbed:
                # A session that has raised an error is no longer one that a user would trust.
                self._worker.load(self._step.model, self._disabled)
                self._kept, is_disturbed = [], False
            try:
                self._run_one_unusual(path, sample)
            except VerdictError as error:
                # A node that refuses a sample may just leave its output out.
                is_wrong = (
                    isinstance(error, MismatchError) and error.detail.get("kind") != "missing"
                )
                is_only_the_copy = self._step.role == "inner" and not is_wrong
                if is_only_the_copy or isinstance(error, (RunError, UnsupportedError)):
                    refused.append(sample.unusual)
                    is_disturbed = True
                    continue
                error.message += f" (on {self._place(sample.unusual)})"
                error.detail |= {"unusual": sample.unusual, "notes": [_UNUSUAL_NOTE]}
                raise
        return list(dict.fromkeys(refused))

    def _run_one_unusual(self, path: Path, sample: Sample) -> None:
        run = self._worker.run(sample.inputs, keep=self._step.repeats)
        sample.compare(run.outputs)
        if self._step.repeats:
            self._kept.append(path)
            if run.seconds < _UNUSUAL_SECONDS:
                self._repeat([len(self._kept) - 1] * _UNUSUAL_REPEATS, _UNUSUAL_SECONDS)

    def _read(self, path: Path) -> Sample:
        narrow = narrow_dtypes(self._step.model.outputs)
        return Sample.read(path).in_precision(self._worker.precision, narrow)

    def _worst(self, failures: Sequence[tuple[str, str, dict[str, Any]]]) -> MismatchError:
        name, message, detail = max(failures, key=lambda found: found[2].get("error", math.inf))
        total = len(self._step.samples)
        if total > 1:
            message += f" (on {self._place(name)}; {len(failures)} of {total} samples fail)"
        elif self._step.role == "inner":
            message += f" (on {self._place(name)})"
        return MismatchError(message, detail=detail)

    def _place(self, sample: str) -> str:
        if self._step.role == "inner":
            return f"{sample}, in a copy of the model that shows its inner values"
        return sample


def _changing_order(count: int) -> list[int]:
    """Go through the samples' numbers in turn, and then through seeded shuffles of them."""
    numbers, shuffler = list(range(count)), random.Random(0)
    order = list(numbers)
    while numbers and len(order) < _REPEATS:
        shuffler.shuffle(numbers)
        order += numbers
    return order[:_REPEATS]
