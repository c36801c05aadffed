"""Compare what a release did in a policy's episodes with what the oracle did."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from registry.errors import MismatchError
from registry.execution.sample import Sample
from registry.mlagents.runtime import names
from registry.mlagents.runtime.policy import Policy
from registry.results.result import Evidence, ReplayCounts

_Step = Mapping[str, Any]


def compare_steps(
    followed: Sequence[_Step], expected: Mapping[str, Any], precision: str | None
) -> Evidence:
    """Return the evidence for a pass, or raise ``MismatchError``.

    In a replay, actions come first. They are all that counts for a policy with memory, since over
    a long episode rounding can add up there and never change an action.
    """
    name, policy = expected["name"], Policy(**expected["policy"])
    evidence = Evidence(exact=True, error=0.0)
    first_mismatch, actions = None, 0
    differing: dict[int, tuple[int, str]] = {}
    for batch, (actual, step) in enumerate(zip(followed, expected["steps"], strict=True)):
        sample = Sample.from_data(step["sample"]).in_precision(precision)
        actions += len(actual["discrete"])
        try:
            agreement = sample.compare(actual["outputs"])
        except MismatchError as error:
            message = f"{error.message} (in batch {batch} of the {name})"
            detail = {**error.detail, "batch": [name, batch]}
            first_mismatch = first_mismatch or MismatchError(message, detail=detail)
            evidence["exact"] = False
            for row, cause in _other_actions(policy, step, sample, actual):
                differing.setdefault(row, (batch, cause))
        else:
            evidence["exact"] &= agreement["exact"]
            evidence["error"] = max(evidence["error"], agreement["error"])

    if name == "replay":
        first_row = min(differing, default=None)
        counts = ReplayCounts(actions=actions, differing=len(differing), first_step=first_row)
        evidence["replay"] = counts
        if first_row is not None:
            batch, cause = differing[first_row]
            first_mismatch = MismatchError(cause, detail={"kind": "action", "batch": [name, batch]})
        elif policy.memory:
            first_mismatch = None
        if first_mismatch:
            first_mismatch.detail["replay"] = counts
    if first_mismatch:
        raise first_mismatch
    return evidence


def _other_actions(
    policy: Policy, step: _Step, sample: Sample, followed: _Step
) -> Iterator[tuple[int, str]]:
    """Yield the number of each record whose action differs, and a description of how."""
    deciding = np.flatnonzero(~step["done"])
    records = step["rows"][deciding].tolist()
    used = {policy.continuous_output, policy.discrete_output}
    for name, wanted in sample.expected.items():
        plain, actual = names.plain(name), followed["outputs"].get(name)
        tolerance = sample.tolerance(name)
        is_action = plain in used or plain.removeprefix(names.DETERMINISTIC) in used
        if tolerance.is_skipped or not is_action:
            continue
        if actual is None or (actual.shape, actual.dtype) != (wanted.shape, wanted.dtype):
            for record in records:
                yield record, f"{name} has another form"
            continue
        wrong = tolerance.wrong(actual, wanted).reshape(len(step["rows"]), -1)[deciding]
        actual = actual.reshape(len(step["rows"]), -1)[deciding]
        wanted = wanted.reshape(len(step["rows"]), -1)[deciding]
        if policy.api == 2 and plain == policy.discrete_output:
            # Model API 2 gives probabilities. If they agree, another action is only a near tie.
            actual, wanted = followed["discrete"], step["discrete"]
            wrong = (actual != wanted) & wrong.any(axis=1, keepdims=True)
        for row, column in np.argwhere(wrong).tolist():
            cause = f"{name}[{column}] is {actual[row, column]!s}, not {wanted[row, column]!s}"
            yield records[row], cause
