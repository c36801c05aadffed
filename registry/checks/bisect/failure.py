"""One model failing on one release, and the means to experiment with it."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from registry.checks.bench import Bench, Task
from registry.checks.models.inputs import Sample
from registry.checks.models.oracles import Oracle, Oracles
from registry.checks.models.request import ModelCheck
from registry.checks.models.trial import RUN_TRIAL
from registry.errors import VerdictError
from registry.results.result import Result
from registry.runtime.model import Model
from registry.runtime.samples import Disabled


@dataclass(frozen=True)
class Failure:
    check: ModelCheck
    result: Result
    arguments: Mapping[str, Any]
    """Those of the task that failed."""
    bad: Bench
    good: Oracle | None
    """The nearest release that passes."""
    oracles: Oracles
    scratch: Path

    def error_of(
        self, arguments: Mapping[str, Any], disabled: Disabled = ()
    ) -> VerdictError | None:
        try:
            self.bad.confirmed(Task(RUN_TRIAL, {**arguments, "disabled": disabled}))
        except VerdictError as error:
            return error
        return None

    def is_repeated_by(self, error: VerdictError | None) -> bool:
        return (
            error is not None
            and error.verdict == self.result.verdict
            and error.detail.get("signal") == self.result.detail.get("signal")
        )

    def arguments_for(self, model: Model, *samples: Sample) -> dict[str, Any]:
        paths = [x.write(self.scratch / f"experiment{number}") for number, x in enumerate(samples)]
        return {"model": model, "samples": paths, "rtol": self.check.rtol, "atol": self.check.atol}
