"""Decide whether a failure is the subject's own, when it could be chance or an earlier one's."""

import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from registry.errors import CrashError, HangError, MismatchError, VerdictError

# A fault that strikes one run in three gets through these 20 runs once in 3,000 times.
_WORKERS, _RUNS_EACH = 5, 4
_REPLAYS = 2
# Slow models get fewer runs, but always two workers.
_PATIENCE_SECONDS = 60.0

Call = Callable[[], Any]


@dataclass
class Inquiry:
    """For one release."""

    restart: Callable[[], None]
    """Makes the next call go to a fresh worker."""
    is_broken: Callable[[], bool]
    """Whether the worker fails on anything at all now."""
    has_stumbled: bool = False
    """Whether a crash or an error has been excused with no cause found."""

    def excuse(self, failure: VerdictError, call: Call, earlier: Sequence[Call]) -> tuple[Any, str]:
        """The call's value and why its failure does not count; or else raise what does count.

        ``earlier`` is what the worker had run before it.
        """
        if not earlier and not isinstance(failure, (CrashError, HangError)):
            raise failure
        value, passes = self._repeat(call, len(earlier))
        if earlier and all(self._recurs(failure, call, earlier) for _ in range(_REPLAYS)):
            # Reading memory that it never wrote also makes a subject wrong only after others.
            if isinstance(failure, MismatchError) and not self._was_broken_by_use():
                raise _intermittent(failure, passes)
            self.restart()
            return value, f"a {failure.verdict} came only after what ran earlier in its worker"
        self.restart()
        # A busy machine can hold up or kill a worker, but it does not change an answer.
        if not isinstance(failure, HangError) and failure.detail.get("signal") != "SIGKILL":
            if isinstance(failure, MismatchError) or self.has_stumbled:
                raise _intermittent(failure, passes)
            self.has_stumbled = True
        return value, f"a {failure.verdict} did not recur in {passes} runs in fresh workers"

    def _repeat(self, call: Call, earlier: int) -> tuple[Any, int]:
        """One worker gets as old as the one that failed, or its age would be taken for a cause."""
        deadline, passes = time.monotonic() + _PATIENCE_SECONDS, 0
        for worker in range(_WORKERS):
            self.restart()
            for _ in range(max(_RUNS_EACH, 0 if worker else earlier + 1)):
                try:
                    value = call()
                except VerdictError as error:
                    raise (_intermittent(error, passes) if passes else error) from None
                passes += 1
                if time.monotonic() > deadline:
                    break
            if worker and time.monotonic() > deadline:
                break
        return value, passes

    def _was_broken_by_use(self) -> bool:
        is_broken_now = self.is_broken()
        self.restart()
        return is_broken_now and not self.is_broken()

    def _recurs(self, failure: VerdictError, call: Call, earlier: Sequence[Call]) -> bool:
        self.restart()
        for each in earlier:
            with suppress(VerdictError):
                each()
        try:
            call()
        except VerdictError as error:
            return error.verdict == failure.verdict
        return False


def _intermittent(failure: VerdictError, passes: int) -> VerdictError:
    others = "another run" if passes == 1 else f"{passes} other runs"
    message = f"it comes and goes ({others} passed): {failure.message}"
    return type(failure)(message, detail={**failure.detail, "intermittent": True})
