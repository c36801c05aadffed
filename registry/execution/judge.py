"""Run a subject's steps on a worker, and compare what comes back."""

from collections.abc import Iterable
from pkgutil import resolve_name
from typing import cast

from registry.errors import MismatchError, VerdictError
from registry.execution.subject import CallDriver, RunSamples, Step
from registry.execution.worker import Worker
from registry.results.result import Evidence
from registry.worker import wire
from registry.worker.model import Disabled


def judge(steps: Iterable[Step], worker: Worker, disabled: Disabled = ()) -> Evidence:
    """Return the evidence for a pass, or raise the ``VerdictError`` of the first failing step.

    A failure on an unusual sample is raised last, so that it is known to be the only one.
    """
    evidence = Evidence(exact=True, error=0.0)
    unusual_failure = None
    for step in steps:
        try:
            found = _judge_step(step, worker, disabled)
        except VerdictError as failure:
            if "replay" in evidence and isinstance(failure, MismatchError):
                failure.detail["replay"] = evidence["replay"]
            if "unusual" not in failure.detail:
                raise
            unusual_failure = unusual_failure or failure
            continue
        exact = evidence["exact"] and found.get("exact", True)
        error = max(evidence["error"], found.get("error", 0.0))
        evidence = evidence | found | Evidence(exact=exact, error=error)
    if unusual_failure:
        raise unusual_failure
    return evidence


def _judge_step(step: Step, worker: Worker, disabled: Disabled) -> Evidence:
    if isinstance(step, RunSamples):
        # This imports numpy, which a run of the suites does not need.
        from registry.execution.running import run_samples

        return run_samples(step, worker, disabled)
    return _call_driver(step, worker, disabled)


def _call_driver(step: CallDriver, worker: Worker, disabled: Disabled) -> Evidence:
    value = worker.call(step, disabled)
    if step.comparison and step.expected:
        value = resolve_name(step.comparison)(value, wire.loads(step.expected), worker.precision)
    return cast(Evidence, value)
