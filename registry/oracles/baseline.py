"""With ``--rtol`` or ``--atol``, compare releases with the baseline, once that has passed."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from registry.errors import RunError, UnsupportedError, VerdictError
from registry.execution.judge import judge
from registry.execution.sample import Sample
from registry.execution.subject import RunSamples
from registry.oracles.oracle import Oracle
from registry.oracles.tolerance import given_tolerance
from registry.project.model_check import ModelCheck


def is_right(baseline: Oracle, steps: Sequence[RunSamples]) -> bool:
    """Check the baseline like any other release. Raise ``UnavailableError`` if it cannot run."""
    try:
        baseline.ask(partial(judge, steps, baseline.worker))
    except VerdictError:
        return False
    return True


def with_given_tolerance(
    steps: Sequence[RunSamples], check: ModelCheck, baseline: Oracle | None
) -> list[RunSamples]:
    """Give the samples the user's limits, and the baseline's outputs if there is one."""
    outer = [step for step in steps if step.role != "inner"]
    for step in outer:
        for path in (*step.samples, *step.unusual):
            sample = Sample.read(path)
            expected = sample.expected
            if baseline is not None:
                try:
                    outputs = baseline.outputs(step.model, sample.inputs)
                    expected = {name: outputs[name] for name in expected if name in outputs}
                except (RunError, UnsupportedError):
                    if not sample.unusual:
                        raise
            tolerances = {name: given_tolerance(check, sample.tolerance(name)) for name in expected}
            replace(sample, expected=expected, tolerances=tolerances).write(path)
    return outer
