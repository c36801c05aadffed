"""Find a CPython of a wanted version."""

import json
import os
import platform
import subprocess
import sys
import sysconfig
import threading
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from registry.errors import RegistryError, UnavailableError
from registry.packages import uv
from registry.support import processes
from registry.support.digests import digest
from registry.support.home import cache_folder
from registry.support.observer import Observer
from registry.support.sealed import read_sealed, write_sealed

_PROBE = """
import json, platform, sys, sysconfig
special = sys.implementation.name != "cpython" or sysconfig.get_config_var("Py_GIL_DISABLED")
path = getattr(sys, "_base_executable", sys.executable)
print(json.dumps([path, platform.python_version(), sys.version, bool(special), platform.machine()]))
"""
_searching = threading.Lock()


@dataclass(frozen=True)
class Interpreter:
    path: Path
    version: str
    build: str
    """Its ``sys.version``, which changes when it is patched or compiled again."""

    @property
    def minor(self) -> int:
        return int(self.version.split(".")[1])


def find_interpreter(
    pythons: Collection[int], *, offline: bool, observer: Observer
) -> Interpreter | None:
    """Prefer the Python that is running, then the newest that is installed, then a download."""
    running = _running_interpreter()
    if running and running.minor in pythons:
        return running
    with _searching:
        for minor in sorted(pythons, reverse=True):
            for path in _likely_paths(minor):
                interpreter = _probe(path)
                if interpreter and interpreter.minor == minor:
                    return interpreter
        # A pure wheel fits Pythons that do not exist yet, so ask for the closest to ours.
        closest = min(pythons, key=lambda minor: abs(minor - sys.version_info.minor))
        return _from_uv(closest, offline, observer)


def _running_interpreter() -> Interpreter | None:
    """Describe the host's Python, unless ordinary CPython wheels do not fit it."""
    if sys.implementation.name != "cpython" or sysconfig.get_config_var("Py_GIL_DISABLED"):
        return None
    path = Path(getattr(sys, "_base_executable", sys.executable)).resolve()
    return Interpreter(path, platform.python_version(), sys.version)


def _likely_paths(minor: int) -> Iterator[Path]:
    """Yield the interpreters on PATH, then pyenv's, then uv's, that may be of that version."""
    if sys.platform == "win32":
        names = [f"python3.{minor}.exe", "python.exe"]
        inside = "python.exe"
    else:
        names = [f"python3.{minor}"]
        inside = f"bin/python3.{minor}"

    for folder in map(Path, os.get_exec_path()):
        # A version manager's shims are slow, and fail unless their version is the selected one.
        if folder.name == "shims" or not folder.is_absolute():
            continue
        for name in names:
            if os.access(folder / name, os.X_OK):
                yield folder / name

    pyenv = Path(os.environ.get("PYENV_ROOT") or Path.home() / ".pyenv")
    for versions in (pyenv / "versions", pyenv / "pyenv-win" / "versions"):
        yield from sorted(versions.glob(f"3.{minor}.*/{inside}"), reverse=True)

    installs = _uv_installs()
    if installs:
        yield from sorted(installs.glob(f"cpython-3.{minor}.*/{inside}"), reverse=True)


@cache
def _uv_installs() -> Path | None:
    with suppress(RegistryError):
        return Path(uv.as_configured("python", "dir", "--no-config").strip())
    return None


@cache
def _from_uv(minor: int, offline: bool, observer: Observer) -> Interpreter | None:
    """Ask uv to find that version, or else to download it."""
    find = ("python", "find", "--system", "--no-project", "--no-config", f"cpython@3.{minor}")
    with suppress(RegistryError):
        return _probe(Path(uv.as_configured(*find).strip()))
    if offline or os.environ.get("UV_PYTHON_DOWNLOADS") == "never":
        return None
    observer.note(f"Python 3.{minor} is not installed; asking uv to download it")
    with suppress(RegistryError):
        uv.as_configured("python", "install", "--no-bin", "--no-registry", f"cpython@3.{minor}")
        return _probe(Path(uv.as_configured(*find).strip()))
    return None


def _probe(path: Path) -> Interpreter | None:
    """Describe an interpreter, if ordinary CPython wheels fit it. Its answer is cached."""
    with suppress(OSError, ValueError, RegistryError):
        status = path.stat()
        key = digest(str(path.resolve()), status.st_mtime_ns, status.st_size)
        cache_file = cache_folder("interpreters") / key
        facts = read_sealed(cache_file)
        if facts is None:
            facts = json.loads(ask(path, _PROBE))
            write_sealed(cache_file, facts)
        real, version, build, special, machine = facts
        if not special and machine == platform.machine():
            return Interpreter(Path(real).resolve(), version, build)
    return None


def ask(
    python: Path, script: str, *arguments: str, variables: Mapping[str, str] | None = None
) -> str:
    """Run a script under an interpreter, and return the last line that it prints.

    Of the variables that steer Python, it gets only those that are given.
    """
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("PYTHON")}
    try:
        # The working folder must not decide what the script imports.
        command = [str(python), "-c", f"import sys; del sys.path[0]\n{script}", *arguments]
        done = processes.run(command, env={**inherited, **(variables or {})}, timeout=60)
    except (OSError, subprocess.TimeoutExpired) as error:
        cause = getattr(error, "strerror", "it did not answer")
        raise UnavailableError(f"{python} cannot be run: {cause}") from error
    if done.returncode != 0 or not done.stdout.strip():
        cause = done.stderr.strip().rpartition("\n")[2]
        raise UnavailableError(f"{python} is not a working Python 3: {cause or 'no output'}")
    return done.stdout.splitlines()[-1]
