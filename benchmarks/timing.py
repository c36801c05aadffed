"""What the command-line benchmarks share. Each prints ratios, and exits with 1 if one is missed."""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import chdir, contextmanager
from pathlib import Path

import uv

from registry.environments.environment import python_in

ROOT = Path(__file__).parents[1]
UV = uv.find_uv_bin()


def run(*command: object) -> None:
    result = subprocess.run([str(word) for word in command], capture_output=True, text=True)
    if result.returncode:
        sys.exit(f"{command} failed:\n{result.stdout}{result.stderr}")


@contextmanager
def installed() -> Iterator[Path]:
    """Work in an empty folder with a home of its own. Yields the Python of a plain install.

    An editable install would slow the bare start that the ratios are taken against.
    """
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    with tempfile.TemporaryDirectory() as name, chdir(name):
        os.environ["REGISTRY_HOME"] = str(Path(name, "home"))
        source = shutil.copytree(ROOT, "source", ignore=shutil.ignore_patterns(".*", "build"))
        python = python_in(Path(name, "venv"))
        run(UV, "venv", "--python", sys.executable, "venv")
        run(UV, "pip", "install", "--compile-bytecode", "--python", python, f"./{source}")
        yield python


def fastest(
    commands: Mapping[str, Sequence[object]], rounds: int, before: Callable[[], object] = list
) -> dict[str, float]:
    """Each command's best wall time. They take turns, so that a busy spell hits them alike."""
    best = dict.fromkeys(commands, float("inf"))
    for _ in range(rounds):
        for name, command in commands.items():
            before()
            start = time.perf_counter()
            run(*command)
            best[name] = min(best[name], time.perf_counter() - start)
    return best


def holds(label: str, top: float, bottom: float, *, most: float = 0, least: float = 0) -> bool:
    ratio = top / bottom
    target = f"at most {most:g}" if most else f"at least {least:g}"
    print(f"{label:44} {top:7.3f} / {bottom:7.3f} = {ratio:5.2f}  ({target})")
    return ratio <= most if most else ratio >= least
