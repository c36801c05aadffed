"""A wrong value that was seen once outweighs every other result of the same check."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace

from registry.results.result import Evidence, Result
from registry.support.wording import shell_line

# These describe the run that a result came from, and not the wrong value.
_OF_THE_RUN = ("folder", "imported", "notes", "replay", "today")


class WrongValues:
    """Holds the mismatches among some results. What ``--python`` found may have been rebuilt."""

    def __init__(self, results: Iterable[Result]) -> None:
        self._by_check: dict[object, list[Result]] = defaultdict(list)
        for result in results:
            if result.verdict == "mismatch" and result.wheels and result.fingerprint:
                self._by_check[wheel_check(result)].append(result)

    def outweighing(self, result: Result) -> Result | None:
        """Return a mismatch that the result does not disprove.

        Other packages beside the backend can mend a steady fault, but not one that comes and goes.
        """
        if result.verdict == "mismatch":
            return None
        packages = result.detail.get("packages_digest", "")
        for wrong in self._by_check.get(wheel_check(result), ()):
            if wrong.detail.get("intermittent") or wrong.detail.get("packages_digest") == packages:
                return wrong
        return None

    def unless_lucky(self, result: Result) -> Result:
        """Turn a pass back into the mismatch that outweighs it, if there is one."""
        wrong = self.outweighing(result) if result.verdict == "pass" else None
        if wrong is None:
            return result
        forget = shell_line(["registry", "cache", "forget", f"{result.backend}=={result.version}"])
        note = (
            f"it has passed since, which does not undo the wrong value of {wrong.checked[:10]}; "
            f"if the machine or the oracle was at fault, run `{forget}`"
        )
        detail = wrong.detail.copy()
        for key in _OF_THE_RUN:
            detail.pop(key, None)  # type: ignore[misc]
        detail |= Evidence(intermittent=True, notes=[note])
        return replace(
            result, verdict="mismatch", message=wrong.message, detail=detail, checked=wrong.checked
        )


def wheel_check(result: Result) -> tuple[object, ...]:
    """Identify a check of one build of a release, however its model's path was typed."""
    return result.backend, result.version, result.platform, result.wheels, result.fingerprint
