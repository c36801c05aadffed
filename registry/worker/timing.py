"""Time a backend as an idle machine would, as far as the system can tell."""

from __future__ import annotations

import os
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

_SCHEDULER_FIGURES = Path("/proc/thread-self/schedstat")


def clock() -> float:
    """Return seconds of wall time, less those for which this thread has waited for a core.

    CPU time would leave those out too, but also a backend's waits for a lock or a device.
    """
    while True:
        waited, now = _waited(), time.perf_counter()
        if _waited() == waited:  # Or it lost its core between the two readings.
            return now - waited


def _waited() -> float:
    try:
        return int(_SCHEDULER_FIGURES.read_bytes().split()[1]) / 1e9
    except OSError:
        return 0.0


@contextmanager
def on_core(number: int | None) -> Iterator[None]:
    """Keep this thread on one core, so that two processes can be timed on the same one."""
    if number is None or sys.platform != "linux":
        yield
        return
    allowed = sorted(os.sched_getaffinity(0))
    os.sched_setaffinity(0, [allowed[number % len(allowed)]])
    try:
        yield
    finally:
        os.sched_setaffinity(0, allowed)
