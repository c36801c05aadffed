"""A connection to a Dask scheduler: lend out its workers' threads, and notice when one is lost."""

import asyncio
import logging
import threading
import time
import warnings
from collections import Counter
from collections.abc import Callable, Collection, Iterator
from concurrent.futures import CancelledError, wait
from contextlib import ExitStack, contextmanager, suppress
from typing import Any, Self, TypeVar, cast

import distributed
from distributed.versions import VersionMismatchWarning

from registry.errors import InputError, UnavailableError
from registry.support.observer import Observer
from registry.support.processes import check_interrupted
from registry.support.urls import redact

_T = TypeVar("_T")
_POLL_SECONDS = 0.5
_CONNECT_SECONDS = 10


class LostError(UnavailableError):
    """A worker went away."""


class NoWorkerError(UnavailableError):
    """No worker is left to ask."""


class Workers:
    """Safe for many threads. A task goes to one chosen worker, which has the files for it."""

    def __init__(self, address: str, patience: float, observer: Observer) -> None:
        """``patience`` is how many seconds the scheduler may be without any worker."""
        self._address = redact(address if "://" in address else f"tcp://{address}")
        self._patience, self._observer = patience, observer
        self._open = ExitStack()
        self._turn = threading.Condition()
        self._busy: Counter[str] = Counter()
        self._threads: dict[str, int] = {}
        self._asked = float("-inf")
        self._staffed = time.monotonic()
        self._demand: Any = None

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            # Dask logs a traceback for each fault that is handled here.
            for logger in map(logging.getLogger, ("distributed", "distributed.client")):
                stack.callback(logger.setLevel, logger.level)
                logger.setLevel(logging.CRITICAL + 1)
            self._client = self._connect(stack)
            self._open = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._open.close()

    def threads(self) -> dict[str, int]:
        """By address, for the workers that are there now."""
        with self._turn:
            if time.monotonic() > self._asked + _POLL_SECONDS:
                try:
                    if self._client.status != "running":
                        raise ConnectionError
                    self._threads = self._client.nthreads()
                except (OSError, RuntimeError, AttributeError, CancelledError):
                    raise NoWorkerError(f"the scheduler at {self._address} was lost") from None
                self._asked = time.monotonic()
                self._staffed = self._asked if self._threads else self._staffed
            return self._threads

    @contextmanager
    def borrow(self, unfit: Collection[str]) -> Iterator[str]:
        """The address of a worker with a free thread. ``unfit`` may grow while this waits."""
        with self._turn:
            while (worker := self._free(unfit)) is None:
                self._turn.wait(_POLL_SECONDS)
                check_interrupted()
            self._busy[worker] += 1
        try:
            yield worker
        finally:
            with self._turn:
                self._busy[worker] -= 1
                self._turn.notify_all()

    def call(self, worker: str, function: Callable[..., _T], *arguments: Any) -> _T:
        """Raises ``LostError``, or what the function raised."""
        future = self._client.submit(function, *arguments, workers=[worker], pure=False)

        async def value() -> Any:
            return await future

        fetch = asyncio.run_coroutine_threadsafe(value(), self._client.loop.asyncio_loop)
        try:
            # Dask would wait for ever for the chosen worker to come back, even in `result`.
            while worker in self.threads():
                check_interrupted()
                if wait([fetch], _POLL_SECONDS).done:
                    return cast(_T, fetch.result())
        except (CancelledError, distributed.KilledWorker):
            pass
        finally:
            fetch.cancel()
            future.release()
        raise LostError(f"worker {worker} was lost")

    def _free(self, unfit: Collection[str]) -> str | None:
        present = self.threads()
        fit = {x: count - self._busy[x] for x, count in present.items() if x not in unfit}
        if not present and time.monotonic() < self._staffed + self._patience:
            self._observer.note(f"waiting for a worker to join {self._address}")
            # An adaptive cluster starts workers only for tasks, and ours each name their worker.
            if self._demand is None or self._demand.done():
                self._demand = self._client.submit(int, pure=False)
        elif not fit:
            raise NoWorkerError(f"{self._address} has no worker that can run it")
        return max((x for x in fit if fit[x] > 0), key=fit.__getitem__, default=None)

    def _connect(self, stack: ExitStack) -> Any:
        # Dask leaves a client open if its address is bad, and then hangs on it at exit.
        client = distributed.Client.__new__(distributed.Client)
        stack.callback(_close, client)
        try:
            with warnings.catch_warnings():
                # What matters is compared by content before a worker is used.
                warnings.simplefilter("ignore", VersionMismatchWarning)
                client.__init__(self._address, timeout=_CONNECT_SECONDS, set_as_default=False)  # type: ignore[misc]
                return client
        except OSError as error:
            cause = str(error.__cause__ or error).rpartition(": ")[2]
            raise UnavailableError(
                f"no Dask scheduler answers at {self._address}: {cause}"
            ) from None
        except (ValueError, TypeError, RuntimeError) as error:
            raise InputError(
                f"--scheduler {self._address}: {error}",
                hint="Give an address such as tcp://scheduler:8786.",
            ) from None


def _close(client: distributed.Client) -> None:
    with suppress(OSError, AttributeError):
        client.close()  # type: ignore[no-untyped-call]
