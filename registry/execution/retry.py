"""Decide whether a failure is the subject's own, or an earlier subject's, or the install's."""

import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import TypeVar

from registry.errors import (
    CrashError,
    HangError,
    MismatchError,
    UnavailableError,
    UnsupportedError,
    VerdictError,
)
from registry.execution.worker import Worker
from registry.formats.known import probe_for

# A fault that strikes one run in three gets through these 20 runs once in 3,000 times.
_WORKERS, _RUNS_EACH = 5, 4
_REPLAYS = 2
# Slow models get fewer runs, but always two workers.
_PATIENCE_SECONDS = 60.0
_PROBE_SECONDS = 60.0
_T = TypeVar("_T")


class Retrier:
    """Does work on one worker, and tries a failure again in fresh processes before it counts."""

    def __init__(self, worker: Worker) -> None:
        self.worker = worker
        self._has_run_anything = False

    def run(self, work: Callable[[], _T]) -> tuple[_T, str | None]:
        """Return the work's value, and why a failure on the way does not count, if there was one.

        Raise the failure that does count.
        """
        earlier = list(self.worker.history)
        try:
            value, excuse = self.worker.attempt(work), None
        except UnsupportedError:
            raise
        except VerdictError as failure:
            try:
                value, excuse = self._retry(failure, work, earlier)
            except VerdictError as error:
                if not isinstance(error, MismatchError):
                    self._require_working_install()
                raise
        self._has_run_anything = True
        return value, excuse

    def _retry(
        self, failure: VerdictError, work: Callable[[], _T], earlier: Sequence[Callable[[], object]]
    ) -> tuple[_T, str]:
        if not earlier and not isinstance(failure, (CrashError, HangError)):
            raise failure
        value, passes = self._repeat(work, len(earlier))
        if earlier and all(self._recurs(failure, work, earlier) for _ in range(_REPLAYS)):
            # Reading memory that it never wrote also makes a subject wrong only after others.
            if isinstance(failure, MismatchError) and not self._was_broken_by_use():
                raise _intermittent(failure, passes)
            self.worker.stop()
            return value, f"a {failure.verdict} came only after what ran earlier in its worker"
        self.worker.stop()
        # A busy machine can hold a worker up, but it neither changes an answer nor crashes one.
        if not isinstance(failure, HangError):
            raise _intermittent(failure, passes)
        return value, f"a {failure.verdict} did not recur in {passes} runs in fresh workers"

    def _repeat(self, work: Callable[[], _T], age: int) -> tuple[_T, int]:
        """Repeat the work in fresh processes, and return its value and the number of passes.

        The first process does it as often as the failed one had done anything, to catch a fault
        that appears only after many runs.
        """
        deadline, passes = time.monotonic() + _PATIENCE_SECONDS, 0
        for process in range(_WORKERS):
            self.worker.stop()
            for _ in range(_RUNS_EACH if process else max(_RUNS_EACH, age + 1)):
                try:
                    value = self.worker.attempt(work)
                except VerdictError as error:
                    raise (_intermittent(error, passes) if passes else error) from None
                passes += 1
                self._has_run_anything = True
                if time.monotonic() > deadline:
                    break
            if process and time.monotonic() > deadline:
                break
        return value, passes

    def _recurs(
        self, failure: VerdictError, work: Callable[[], _T], earlier: Sequence[Callable[[], object]]
    ) -> bool:
        self.worker.stop()
        for earlier_work in earlier:
            with suppress(VerdictError):
                self.worker.attempt(earlier_work)
        try:
            self.worker.attempt(work)
        except VerdictError as error:
            return error.verdict == failure.verdict
        return False

    def _was_broken_by_use(self) -> bool:
        is_broken_now = self._probe() is not None
        self.worker.stop()
        return is_broken_now and self._probe() is None

    def _require_working_install(self) -> None:
        """Raise ``UnavailableError`` for an install that imports, and then fails on any model."""
        if self._has_run_anything:
            return
        worker = self.worker
        timeout, worker.timeout = worker.timeout, max(worker.timeout, _PROBE_SECONDS)
        worker.stop()
        try:
            error = self._probe()
        finally:
            worker.timeout = timeout
        if error is not None and not isinstance(error, MismatchError):
            worker.stop()
            worker.problem = f"it cannot run even a one-node model: {error}"
            raise UnavailableError(worker.problem) from None
        self._has_run_anything = True

    def _probe(self) -> VerdictError | None:
        """Run a one-node model, and return its failure, if any."""
        from registry.worker.compare import compare

        probe = probe_for(self.worker.release.plugin)
        if probe is None:
            return None
        model, inputs, expected = probe

        def work() -> None:
            self.worker.load(model)
            compare(self.worker.run(inputs).outputs, expected)

        try:
            self.worker.attempt(work)
        except UnsupportedError:
            return None
        except VerdictError as error:
            return error
        return None


def _intermittent(failure: VerdictError, passes: int) -> VerdictError:
    if failure.detail.get("intermittent"):
        return failure
    others = "another run" if passes == 1 else f"{passes} other runs"
    message = f"it comes and goes ({others} passed): {failure.message}"
    return type(failure)(message, detail={**failure.detail, "intermittent": True})
