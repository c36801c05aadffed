"""Measure this process's memory with the standard library alone."""

import ctypes
import sys
from pathlib import Path


def peak_memory() -> int:
    """Return the most bytes that this process has had resident."""
    return _memory(is_peak=True)


def resident_memory() -> int:
    """Return the bytes that it has resident now. On macOS, only the peak is known."""
    return _memory(is_peak=False)


def _memory(*, is_peak: bool) -> int:
    if sys.platform == "linux":
        # getrusage would give the host's peak if that is higher, since exec keeps it.
        status, key = Path("/proc/self/status").read_bytes(), b"VmHWM:" if is_peak else b"VmRSS:"
        return 1024 * int(status.partition(key)[2].split(maxsplit=1)[0])
    elif sys.platform == "win32":  # noqa: RET505 (mypy needs the branches)
        # PROCESS_MEMORY_COUNTERS on 64 bits: two DWORDs, the peak and present size, and others.
        counters = (ctypes.c_uint64 * 9)()
        this_process = ctypes.c_void_p(-1)
        ctypes.windll.psapi.GetProcessMemoryInfo(this_process, counters, ctypes.sizeof(counters))
        return int(counters[1 if is_peak else 2])
    else:
        import resource

        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
