"""Find the fewest optimisers that a failure needs."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from registry.checks.bench import Bench
from registry.checks.bisect.failure import Failure
from registry.checks.bisect.minimize import smallest_subset
from registry.checks.models.inputs import Sample
from registry.checks.models.oracles import has_switches
from registry.errors import VerdictError
from registry.runtime.model import Model
from registry.runtime.samples import Disabled
from registry.suites.catalogue import built_cases
from registry.suites.probe import PROBE


@dataclass(frozen=True)
class Blame:
    optimizers: tuple[str, ...] = ()
    cure: Disabled = ()
    """What was switched off in a run that then passed."""
    note: str = "it is not an optimiser's doing: it fails with optimisation off too"


def blame_optimizers(failure: Failure) -> Blame:
    if not has_switches(failure.bad):
        return Blame(note="this backend has no optimiser switches")

    def cures(disabled: Disabled) -> bool:
        return failure.error_of(failure.arguments, disabled) is None

    if cures("all"):
        if names := _culprits(failure, cures):
            return Blame(names, names, f"it passes with {', '.join(names)} off")
        return Blame((), "all", "it passes with optimisation off, but no named optimiser cures it")
    if failure.good is None or failure.result.verdict != "mismatch":
        return Blame()
    # A fault that needs a whole episode shows on no sample, whatever is switched off.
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
    names = _names(failure.bad, failure.arguments["model"])
    if failure.good is not None:
        good = failure.oracles.bench(failure.good.candidate)
        names = list(dict.fromkeys([*names, *_names(good, _probe())]))
    if not (names and helps(names)):
        return ()
    found = smallest_subset(names, helps)
    return tuple(found) if helps(found) else ()


def _names(bench: Bench, model: Model) -> Sequence[str]:
    """Asking may load the model, and loading may be just what fails."""
    for each in (model, _probe()):
        with suppress(VerdictError):
            return list(bench.call("registry.runtime.samples:optimizer_names", {"model": each}))
    return []


def _probe() -> Model:
    return built_cases(PROBE)[0].models["model"]


def _releases_agree(failure: Failure, disabled: Disabled) -> bool:
    assert failure.good is not None
    model = failure.arguments.get("derandomized") or failure.arguments["model"]
    samples = [Sample.read(path) for path in failure.arguments["samples"]]
    try:
        feeds = [sample.feed for sample in samples]
        answers = failure.oracles.compute(failure.good, model, feeds, disabled)
    except VerdictError:
        return False
    if any(isinstance(answer, str) for answer in answers):
        return False
    pairs = zip(samples, answers, strict=True)
    renewed = [replace(sample, inputs=sample.feed, expected=answer) for sample, answer in pairs]
    return failure.error_of(failure.arguments_for(model, *renewed), disabled) is None
