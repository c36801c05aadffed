"""Name the operators whose time has grown, from the backend's own profiler."""

from collections.abc import Sequence

from registry.errors import UnavailableError, VerdictError
from registry.execution.worker import Worker
from registry.formats.model_format import Arrays
from registry.worker.model import Model

_TURNS, _RUNS = 2, 3
_LEAST_SHARE, _MOST_NAMED = 0.15, 3


def slower_operators(
    old: Worker, new: Worker, model: Model, samples: Sequence[Arrays]
) -> dict[str, float]:
    """Return the operators that have most of the added time, each with its share of that."""
    before: dict[str, float] = {}
    after: dict[str, float] = {}
    try:
        for _ in range(_TURNS):
            for worker, fastest in ((old, before), (new, after)):
                for run in worker.profile(model, [samples[0]] * _RUNS):
                    for operator, seconds in run.items():
                        fastest[operator] = min(seconds, fastest.get(operator, seconds))
    except (VerdictError, UnavailableError):
        return {}
    # If the operators took no longer in all, the time went somewhere between them.
    if not before or sum(after.values()) < 1.05 * sum(before.values()):
        return {}
    added = {name: max(seconds - before.get(name, 0), 0) for name, seconds in after.items()}
    total = sum(added.values())
    largest = sorted(added, key=lambda name: -added[name])[:_MOST_NAMED]
    return {
        name: round(added[name] / total, 2)
        for name in largest
        if added[name] >= _LEAST_SHARE * total
    }
