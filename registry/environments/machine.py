"""What about this computer could change a result."""

import os
import platform
import shutil
import subprocess
import sys
from contextlib import suppress
from functools import cache
from pathlib import Path

from registry.support import processes

# Passed on to workers, because they choose libraries, kernels, devices or how text is cased.
DECIDING_VARIABLES = [
    "CUDA_PATH",
    "CUDA_VISIBLE_DEVICES",
    "DYLD_LIBRARY_PATH",
    "LD_LIBRARY_PATH",
    "LANG",
    "LC_ALL",
    "LC_CTYPE",
    "OPENBLAS_CORETYPE",
    "OPENBLAS_L2_SIZE",
]
if sys.platform == "win32":
    DECIDING_VARIABLES.append("PATH")  # Windows looks for libraries there.
_CPU_FIELDS = {"model name", "model", "flags", "Features", "CPU implementer", "CPU part"}


def platform_name() -> str:
    """Name this platform, such as ``linux-x86_64``, ``darwin-arm64`` or ``win32-amd64``."""
    return f"{sys.platform}-{platform.machine().lower()}"


def machine_identity() -> list[object]:
    """List what a cached result depends on: the hardware, the system and some variables."""
    # The number of cores decides how a backend splits its sums.
    variables = [os.environ.get(name) for name in DECIDING_VARIABLES]
    return [*_hardware_and_system(), processes.cores(), variables]


@cache
def _hardware_and_system() -> tuple[object, ...]:
    gpus = _output("nvidia-smi", "--query-gpu=name,driver_version", "--format=csv,noheader")
    windows_build = platform.version() if sys.platform == "win32" else ""
    system = platform.release(), windows_build
    return platform_name(), system, platform.libc_ver(), _cpu(), gpus


def _cpu() -> object:
    with suppress(OSError), Path("/proc/cpuinfo").open(errors="replace") as info:
        first_core = info.read(16384).partition("\n\n")[0].splitlines()
        return [line for line in first_core if line.partition(":")[0].strip() in _CPU_FIELDS]
    return _output("sysctl", "-n", "machdep.cpu.brand_string") or platform.processor()


def _output(program: str, *arguments: str) -> str:
    """Return what a program prints, or nothing if it is missing or does not answer."""
    path = shutil.which(program)
    if path:
        with suppress(OSError, subprocess.TimeoutExpired):
            return processes.run([path, *arguments], timeout=20).stdout
    return ""
