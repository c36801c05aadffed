"""Find the fewest optimisers that a failure needs."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace

from registry.checks.bisect.failure import Failure
from registry.errors import VerdictError
from registry.execution.sample import Sample
from registry.execution.worker import Worker
from registry.formats.known import probe_for
from registry.support.minimize import smallest_subset
from registry.worker.model import Disabled, Model


@dataclass(frozen=True)
class Blame:
    optimizers: tuple[str, ...] = ()
    cure: Disabled = ()
    """What was switched off in a run that then passed."""
    note: str = "it is not an optimiser's doing: it fails with optimisation off too"


def blame_optimizers(failure: Failure) -> Blame:
    if not failure.retrier.worker.has_switches():
        return Blame(note="this backend has no optimiser switches")

    def cures(disabled: Disabled) -> bool:
        return failure.error_of(failure.steps, disabled) is None

    if cures("all"):
        if names := _culprits(failure, cures):
            return Blame(names, names, f"it passes with {', '.join(names)} off")
        return Blame((), "all", "it passes with optimisation off, but no named optimiser cures it")
    if failure.good is None or failure.result.verdict != "mismatch":
        return Blame()
    # A fault that needs a whole episode or an inner value shows on no sample of the outputs.
    if _releases_agree(failure, ()):
        return Blame()
    if names := _culprits(failure, lambda off: _releases_agree(failure, off)):
        return Blame(
            names,
            note=f"with {', '.join(names)} off in both, it agrees with {failure.good}; "
            f"off in {failure.result.version} alone, the expected outputs do not come back",
        )
    return Blame()


def _culprits(failure: Failure, helps: Callable[[Disabled], bool]) -> tuple[str, ...]:
    names = _names(failure.retrier.worker, [failure.sample_steps[0].model])
    if failure.good is not None:
        names = list(dict.fromkeys(names + _names(failure.good.worker, [])))
    if not (names and helps(names)):
        return ()
    found = smallest_subset(names, helps)
    return tuple(found) if helps(found) else ()


def _names(worker: Worker, models: list[Model]) -> list[str]:
    """Name a release's optimisers. Asking may load the model and fail, so the probe comes next."""
    if probe := probe_for(worker.release.plugin):
        models = [*models, probe[0]]
    for model in models:
        with suppress(VerdictError):
            return worker.optimizers(model)
    return []


def _releases_agree(failure: Failure, disabled: Disabled) -> bool:
    """Return True if the good and the failing release agree with those optimisers off in both."""
    assert failure.good is not None
    step = [step for step in failure.sample_steps if step.role != "inner"][-1]
    good, renewed = replace(failure.good, disabled=disabled), []
    for sample in map(Sample.read, step.samples):
        try:
            renewed.append(replace(sample, expected=good.outputs(step.model, sample.inputs)))
        except VerdictError:
            return False
    return failure.error_of(failure.steps_for(step.model, *renewed), disabled) is None
