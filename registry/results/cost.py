"""What a model costs on a release, beside a baseline, and the verdict that limits make of that."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, TypedDict

if TYPE_CHECKING:
    from registry.project.model_check import ModelCheck

DEFAULT_RATIO = 1.25
# Below this, a change is in the call to the backend, and depends on the Python too.
_LEAST_SECONDS = 10e-6
# Versions of Python, numpy and a backend differ by up to this on import. With a small model, that
# alone would pass a limit.
_IMPORT_ALLOWANCE = 16 * 2**20


class Ratio(TypedDict):
    """A release's figure over the baseline's, and the interval that holds the true ratio."""

    value: float
    low: float
    high: float


class Timing(TypedDict):
    """The time of a run on some number of threads."""

    ratio: Ratio
    seconds: float
    trials: int
    """How many fresh pairs of processes were measured."""


class Cost(TypedDict):
    """A result's ``detail.cost``."""

    baseline: str
    machine: str
    """A digest of the kind of machine that measured both."""
    times: dict[str, Timing]
    """By ``one thread`` and ``default threads``."""
    load: Ratio
    load_seconds: float
    memory: Ratio
    peak_bytes: int
    added_by_import: int
    """How many more bytes than the baseline it has before any model is loaded."""
    leaked_bytes: int
    """By how much its memory grows with each run, if it keeps growing."""
    operators: dict[str, float]
    """For a slowdown: the operators whose time grew, with the share of the growth that each has."""
    limits: dict[str, float | None]
    """The ``slowdown`` and ``memory`` that it was measured against."""


@dataclass(frozen=True)
class Limits:
    """The highest ratios that pass. None is no limit."""

    slowdown: float | None = None
    memory: float | None = None

    def __bool__(self) -> bool:
        return self.slowdown is not None or self.memory is not None

    def or_default(self) -> "Limits":
        return Limits(self.slowdown or DEFAULT_RATIO, self.memory or DEFAULT_RATIO)


def limits_of(check: "ModelCheck") -> Limits:
    return Limits(check.max_slowdown, check.max_memory)


def slowest(cost: Cost) -> str:
    """Name the number of threads on which a slowdown is surest."""
    return max(cost["times"], key=lambda threads: cost["times"][threads]["ratio"]["low"])


def time_ratio(cost: Cost) -> Ratio:
    return cost["times"][slowest(cost)]["ratio"]


def _exceeds(ratio: Ratio, limit: float | None) -> bool | None:
    """Say whether a ratio is over the limit. Return None if the limit lies in its interval."""
    if limit is None or ratio["high"] <= limit:
        return False
    return True if ratio["low"] > limit else None


def is_slower(timing: Timing, limit: float | None) -> bool | None:
    ratio = timing["ratio"]
    most_added = timing["seconds"] / ratio["value"] * (ratio["high"] - 1)
    return False if most_added < _LEAST_SECONDS else _exceeds(ratio, limit)


def is_larger(ratio: Ratio, peak: int, added_by_import: int, limit: float | None) -> bool | None:
    excused = min(max(added_by_import, 0), _IMPORT_ALLOWANCE, peak // 2)
    return _exceeds(ratio, limit and limit * peak / (peak - excused))


def judge_cost(cost: Cost, limits: Limits) -> tuple[str, str]:
    """Return ``pass``, ``slower``, ``larger`` or ``unavailable``, and the reason for any other."""
    baseline, doubts = cost["baseline"], []
    failures: list[tuple[str, str]] = []
    for threads in sorted(cost["times"], key=lambda name: name != slowest(cost)):
        timing = cost["times"][threads]
        text = f"a run on {threads} takes {describe_ratio(timing['ratio'])} as long"
        is_over = is_slower(timing, limits.slowdown)
        if is_over is None:
            doubts.append(f"{text} as on {baseline}, and the limit is {limits.slowdown:g}")
        elif is_over and not failures:
            failures.append(("slower", f"{text} as on {baseline}{_blame(cost)}"))

    text = f"its peak memory is {describe_ratio(cost['memory'])} that of {baseline}"
    is_over = is_larger(cost["memory"], cost["peak_bytes"], cost["added_by_import"], limits.memory)
    if cost["leaked_bytes"] and limits.memory:
        failures.append(
            ("larger", f"its memory keeps growing, by {cost['leaked_bytes']:,} bytes a run")
        )
    elif is_over:
        failures.append(("larger", text))
    elif is_over is None:
        doubts.append(f"{text}, and the limit is {limits.memory:g}")

    if failures:
        return failures[0][0], "; ".join(reason for _, reason in failures)
    if doubts:
        cause = "it is too near the limit to tell, or the machine is too noisy"
        return "unavailable", f"{cause}: {'; '.join(doubts)}"
    return "pass", ""


def describe_ratio(ratio: Ratio) -> str:
    return f"{ratio['value']:.2f} times ({ratio['low']:.2f} to {ratio['high']:.2f})"


def _blame(cost: Cost) -> str:
    shares = [f"{operator} ({share:.0%})" for operator, share in cost["operators"].items()]
    return f"; the added time is in {', '.join(shares)}" if shares else ""
