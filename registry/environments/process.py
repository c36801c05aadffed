"""Start one worker process, talk to it, and notice when it dies or hangs."""

import json
import math
import os
import re
import signal
import subprocess
import tempfile
import threading
import time
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from functools import cache
from importlib.util import find_spec
from typing import IO, Any, cast

from registry.environments.environment import Environment
from registry.environments.machine import DECIDING_VARIABLES
from registry.errors import CrashError, FeedError, HangError, UnavailableError, VerdictError
from registry.hooks.backends import BackendPlugin, OptionValue
from registry.support import processes
from registry.worker import wire
from registry.worker.references import module_of

STARTUP_SECONDS = 300.0
_WATCH_SECONDS = 0.05
_GREETING = b"-- registry worker --\n"
_LOG_TAIL = 600
_LOG_SEARCHED = 20_000
_FAILURES = {kind.verdict: kind for kind in VerdictError.__subclasses__()}
# Anything else could hold a credential, or change what gets imported.
_INHERITED = (
    *("PATH", "HOME", "TMPDIR"),
    *("APPDATA", "LOCALAPPDATA", "PROGRAMFILES", "SYSTEMROOT", "TEMP", "TMP", "USERPROFILE"),
    *("PROCESSOR_ARCHITECTURE", "USERNAME", "WINDIR"),
    *DECIDING_VARIABLES,
)
# Workers fill the cores between them, and BLAS's threads slow every start.
_FIXED = {"OPENBLAS_NUM_THREADS": "1", "PYTHONHASHSEED": "0", "PYTHONUTF8": "1"}


class StartError(UnavailableError):
    """The backend could not be imported, so its environment may be damaged."""


def clean_variables(plugin: BackendPlugin) -> dict[str, str]:
    """Return the environment variables for a process that imports the backend."""
    inherited = {name: os.environ[name] for name in _INHERITED if name in os.environ}
    return {**inherited, **_FIXED, **plugin.environment}


class WorkerProcess:
    """A process that holds a backend. On Linux it ends with the thread that started it."""

    def __init__(
        self, environment: Environment, plugin: BackendPlugin, options: Mapping[str, OptionValue]
    ) -> None:
        origins = _origins(["registry", module_of(plugin.adapter)])
        try:
            self._log = tempfile.TemporaryFile()  # noqa: SIM115
            self._process = processes.spawn(
                [*environment.command, json.dumps(origins)],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=self._log,
                env=clean_variables(plugin) | dict(environment.variables),
            )
        except OSError as error:
            raise StartError(f"{environment.python} cannot be run: {error.strerror}") from error
        self._requests = cast(IO[bytes], self._process.stdin)
        self._replies = cast(IO[bytes], self._process.stdout)
        self._greeted = self._started = self._has_expired = False
        self._deadline, self._closed = math.inf, threading.Event()
        threading.Thread(target=self._watch, daemon=True).start()
        self._dependencies = environment.dependencies
        self.precision: str | None = None
        """The narrower type in which the backend computes float32, once it has started."""
        keywords = plugin.keywords(options)
        self._send({"adapter": plugin.adapter, "options": keywords, "path": environment.path})

    def wait_until_started(self) -> None:
        if self._started:
            return
        processes.adopt(self._process)
        try:
            reply = self._exchange(None, STARTUP_SECONDS)
        except VerdictError as error:
            raise StartError(f"it did not start: {error}{self._suspects()}") from None
        if "unavailable" in reply:
            kind = StartError if reply.get("damaged") else UnavailableError
            raise kind(f"it did not start: {reply['unavailable']}{self._suspects()}")
        self._started, self.precision = True, reply["precision"]

    def ask(
        self,
        request: str,
        arguments: Mapping[str, Any],
        timeout: float,
        answer: Callable[[Any], Mapping[str, Any]] | None = None,
    ) -> Any:
        """Send one of ``worker.requests``, and return its value or raise its error.

        ``answer`` replies to whatever a driver asks meanwhile.
        """
        self.wait_until_started()
        drivers = [arguments["driver"]] if "driver" in arguments else []
        origins = _origins(map(module_of, drivers))
        message = {"request": request, "arguments": arguments, "origins": origins}
        reply = self._exchange(message, timeout)
        while answer and "question" in reply:
            reply = self._exchange(answer(reply["question"]), timeout)
        if "unavailable" in reply:
            raise UnavailableError(reply["unavailable"])
        if "refused" in reply:
            raise FeedError(reply["refused"])
        if "verdict" in reply:
            raise _FAILURES[reply["verdict"]](reply["message"], detail=reply["detail"])
        return reply["value"]

    def close(self) -> None:
        self._closed.set()
        processes.reap(self._process)
        self._log.close()

    def _send(self, message: Mapping[str, Any]) -> None:
        # Wrapped as bytes, so that the worker's reading thread need not import numpy.
        data = wire.dumps(message)
        with suppress(OSError):  # A dead worker shows when its reply is read.
            wire.write(self._requests, data)

    def _exchange(self, request: Mapping[str, Any] | None, timeout: float) -> dict[str, Any]:
        self._deadline = time.monotonic() + timeout
        try:
            if request is not None:
                self._send(request)
            # Start-up hooks in an interpreter can print before the worker takes over its stdout.
            self._greeted = self._greeted or _GREETING in iter(self._replies.readline, b"")
            return dict(wire.read(self._replies))
        except (EOFError, OSError, ValueError, TypeError, MemoryError, OverflowError):
            self._process.wait()
            processes.check_interrupted()
            if self._has_expired:
                raise HangError(f"no answer within {timeout:g} s") from None
            raise self._crash() from None
        finally:
            self._deadline = math.inf

    def _watch(self) -> None:
        """Kill the process if a reply is overdue. A timer for each request would cost more."""
        while not self._closed.wait(_WATCH_SECONDS):
            if time.monotonic() > self._deadline:
                self._has_expired = self._process.poll() is None
                processes.kill(self._process)
                return

    def _suspects(self) -> str:
        """Name the backend's dependencies that a failed import passed through or complained of."""
        self._log.seek(max(0, self._log.seek(0, os.SEEK_END) - _LOG_SEARCHED))
        text = self._log.read().decode(errors="replace").lower().replace("_", "-")
        named = []
        for name, version in self._dependencies.items():
            if re.search(rf"\b{re.escape(name)}\b", text):
                named.append(f"{name} {version}")
        return f"; the error involves {', '.join(named)}" if named else ""

    def _crash(self) -> CrashError:
        code = self._process.returncode
        cause = f"exit code {code:#x}" if code > 255 else f"exit code {code}"
        with suppress(ValueError):
            cause = signal.Signals(-code).name
        self._log.seek(max(0, self._log.seek(0, os.SEEK_END) - _LOG_TAIL))
        last_words = self._log.read().decode(errors="replace").strip().rpartition("\n")[2]
        message = f"the worker died with {cause}" + (f": {last_words}" if last_words else "")
        return CrashError(message, detail={"signal": cause})


def _origins(modules: Iterable[str]) -> dict[str, str | list[str]]:
    packages = {module.partition(".")[0] for module in modules}
    return {package: origin for package in packages if (origin := _origin(package))}


@cache
def _origin(package: str) -> str | list[str] | None:
    """The file of a top-level module or package, or the folders of a namespace package."""
    spec = find_spec(package)
    if spec is None:
        return None
    return spec.origin or list(spec.submodule_search_locations or ())
