"""Start one worker, talk to it, and notice when it dies or hangs."""

import json
import os
import signal
import subprocess
import tempfile
import threading
from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import IO, Any, cast

from registry import runtime
from registry.environments.environment import Environment
from registry.environments.machine import DECIDING_VARIABLES
from registry.errors import CrashError, FeedError, HangError, UnavailableError, VerdictError
from registry.hooks.backends import BackendPlugin, OptionValue
from registry.runtime import wire
from registry.runtime.model import Model
from registry.runtime.references import module_of
from registry.support import processes

STARTUP_SECONDS = 300.0
_BOOT = Path(runtime.__file__).with_name("boot.py")
_GREETING = b"-- registry worker --\n"
_LOG_TAIL = 600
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
    inherited = {name: os.environ[name] for name in _INHERITED if name in os.environ}
    return {**inherited, **_FIXED, **plugin.environment}


class Worker:
    """A process that holds a backend. On Linux it ends with the thread that started it."""

    def __init__(
        self, environment: Environment, plugin: BackendPlugin, options: Mapping[str, OptionValue]
    ) -> None:
        origins = _origins(["registry", module_of(plugin.adapter)])
        try:
            self._log = tempfile.TemporaryFile()  # noqa: SIM115
            self._process = processes.spawn(
                [str(environment.python), str(_BOOT), json.dumps(origins)],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=self._log,
                env=clean_variables(plugin),
            )
        except OSError as error:
            raise StartError(f"{environment.python} cannot be run: {error.strerror}") from error
        self._requests = cast(IO[bytes], self._process.stdin)
        self._replies = cast(IO[bytes], self._process.stdout)
        self._greeted = self._started = False
        self._send({"adapter": plugin.adapter, "options": options, "path": environment.path})

    def wait_until_started(self) -> None:
        if self._started:
            return
        try:
            reply = self._exchange(None, STARTUP_SECONDS)
        except VerdictError as error:
            raise StartError(f"it did not start: {error}") from None
        if "unavailable" in reply:
            kind = StartError if reply.get("damaged") else UnavailableError
            raise kind(f"it did not start: {reply['unavailable']}")
        self._started = True

    def call(
        self,
        function: str,
        arguments: Mapping[str, Any],
        timeout: float,
        modules: Iterable[str] = (),
    ) -> Any:
        """Call ``function(backend, **arguments)`` there. ``modules`` are others that it needs."""
        self.wait_until_started()
        origins = _origins([module_of(function), *modules])
        request = {"function": function, "arguments": arguments, "origins": origins}
        reply = self._exchange(request, timeout)
        if "unavailable" in reply:
            raise UnavailableError(reply["unavailable"])
        if "refused" in reply:
            model = arguments.get("model")
            raise FeedError(reply["refused"], file=model and model.path)
        if "verdict" in reply:
            # A cache emptied in another terminal is no fault of the backend's.
            if gone := [path for path in _model_paths(arguments) if not path.exists()]:
                raise UnavailableError(f"{gone[0]} was removed while it was being checked")
            raise _FAILURES[reply["verdict"]](reply["message"], detail=reply["detail"])
        return reply["value"]

    def close(self) -> None:
        processes.reap(self._process)
        self._log.close()

    def _send(self, message: Mapping[str, Any]) -> None:
        # Wrapped as bytes, so that the worker's reading thread need not import numpy.
        data = wire.dumps(message)
        with suppress(OSError):  # A dead worker shows when its reply is read.
            wire.write(self._requests, data)

    def _exchange(self, request: Mapping[str, Any] | None, timeout: float) -> dict[str, Any]:
        expired = threading.Event()

        def expire() -> None:
            if self._process.poll() is None:
                expired.set()
            processes.kill(self._process)

        timer = threading.Timer(timeout, expire)
        timer.daemon = True
        timer.start()
        try:
            if request is not None:
                self._send(request)
            # Start-up hooks in an interpreter can print before the worker takes over its stdout.
            self._greeted = self._greeted or _GREETING in iter(self._replies.readline, b"")
            return dict(wire.read(self._replies))
        except (EOFError, OSError, ValueError, TypeError, MemoryError, OverflowError):
            self._process.wait()
            processes.check_interrupted()
            if expired.is_set():
                raise HangError(f"no answer within {timeout:g} s") from None
            raise self._crash() from None
        finally:
            timer.cancel()

    def _crash(self) -> CrashError:
        code = self._process.returncode
        cause = f"exit code {code:#x}" if code > 255 else f"exit code {code}"
        with suppress(ValueError):
            cause = signal.Signals(-code).name
        self._log.seek(max(0, self._log.seek(0, os.SEEK_END) - _LOG_TAIL))
        last_words = self._log.read().decode(errors="replace").strip().rpartition("\n")[2]
        message = f"the worker died with {cause}" + (f": {last_words}" if last_words else "")
        return CrashError(message, detail={"signal": cause})


def _model_paths(value: Any) -> list[Path]:
    if isinstance(value, Mapping):
        return [path for item in value.values() for path in _model_paths(item)]
    return [value.path] if isinstance(value, Model) else []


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
