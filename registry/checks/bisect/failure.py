"""One model failing on one release, and the means to experiment with it."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from registry.errors import VerdictError
from registry.execution.judge import judge
from registry.execution.releases import Release
from registry.execution.retry import Retrier
from registry.execution.sample import Sample
from registry.execution.subject import RunSamples, Step
from registry.oracles.oracle import Oracle, Oracles
from registry.project.model_check import ModelCheck
from registry.results.result import Result
from registry.worker.model import Disabled, Model


@dataclass(frozen=True)
class Failure:
    check: ModelCheck
    result: Result
    steps: Sequence[Step]
    """Those of the job that failed."""
    retrier: Retrier
    """Runs things on the failing release."""
    good: Oracle | None
    """The nearest release that passes."""
    oracles: Oracles
    scratch: Path

    @property
    def release(self) -> Release:
        return self.retrier.worker.release

    @property
    def sample_steps(self) -> list[RunSamples]:
        """List the unchanged model's step, and then those of its changed copies."""
        return [step for step in self.steps if isinstance(step, RunSamples)]

    def error_of(self, steps: Sequence[Step], disabled: Disabled = ()) -> VerdictError | None:
        """Run steps on the failing release, and return their failure, if any."""
        try:
            self.retrier.run(partial(judge, steps, self.retrier.worker, disabled))
        except VerdictError as error:
            return error
        return None

    def is_repeated_by(self, error: VerdictError | None) -> bool:
        return (
            error is not None
            and error.verdict == self.result.verdict
            and error.detail.get("signal") == self.result.detail.get("signal")
        )

    def steps_for(self, model: Model, *samples: Sample) -> list[Step]:
        """Make an experiment that runs a model on samples."""
        # Running the samples again and again is slow, and only such a failure needs it.
        is_flaky = "intermittent" in self.result.detail
        paths = [
            sample.write(self.scratch / f"experiment{number}")
            for number, sample in enumerate(samples)
        ]
        return [RunSamples(model, tuple(paths), repeats=is_flaky)]
