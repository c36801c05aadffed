"""Threads and child processes that all stop on an error or Ctrl-C."""

import os
import signal
import subprocess
import sys
import sysconfig
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from contextvars import ContextVar, copy_context
from dataclasses import dataclass, field
from typing import Any, TypeVar

_A = TypeVar("_A")
_R = TypeVar("_R")
_GRACE_SECONDS = 2
# A shell that waits for its input to end, as it does even if this process gets SIGKILL. It then
# kills the child's process group.
_GUARD = ("/bin/sh", "-c", 'read -r _; kill -s KILL -- "-$0"')


@dataclass
class _Scope:
    children: set[subprocess.Popen[bytes]] = field(default_factory=set)
    stopped: bool = False

    def stop(self) -> None:
        self.stopped = True
        for child in list(self.children):
            kill(child)


_scopes: ContextVar[tuple[_Scope, ...]] = ContextVar("scopes", default=())
_guards: dict[subprocess.Popen[bytes], subprocess.Popen[bytes]] = {}


def cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def parallel_map(function: Callable[[_A], _R], items: Iterable[_A], jobs: int) -> list[_R]:
    """Map in threads. The first exception kills the processes that they started, and is raised."""
    sysconfig.get_config_vars()  # In Python 3.11, a thread can find them half loaded.
    pending = deque(enumerate(items))
    results: dict[int, _R] = {}
    errors: list[BaseException] = []
    scope = _Scope()

    def work() -> None:
        _scopes.set((*_scopes.get(), scope))
        try:
            while not scope.stopped:
                try:
                    position, item = pending.popleft()
                except IndexError:
                    return
                results[position] = function(item)
        except BaseException as error:
            errors.append(error)
            scope.stop()

    threads = [
        threading.Thread(target=copy_context().run, args=(work,), daemon=True)
        for _ in range(min(jobs, len(pending)))
    ]
    _run_threads(threads, scope)
    if errors:
        raise errors[0]
    return [results[position] for position in sorted(results)]


def _run_threads(threads: list[threading.Thread], scope: _Scope) -> None:
    try:
        for thread in threads:
            thread.start()
        for thread in threads:
            while thread.is_alive() and not scope.stopped:
                thread.join(0.1)  # On Windows, a wait with no timeout ignores Ctrl-C.
    finally:
        scope.stop()
        deadline = time.monotonic() + _GRACE_SECONDS
        for thread in filter(threading.Thread.is_alive, threads):
            thread.join(max(0, deadline - time.monotonic()))


def check_interrupted() -> None:
    """Raise if this thread's work was cancelled, so that a kill is never taken for a crash."""
    if any(scope.stopped for scope in _scopes.get()):
        raise KeyboardInterrupt


def spawn(command: Sequence[str], **options: Any) -> subprocess.Popen[bytes]:
    """Start a process in a group of its own, which does not outlive ours. Pair with ``reap``."""
    check_interrupted()
    if sys.platform == "win32":
        options["creationflags"] = subprocess.CREATE_NEW_PROCESS_GROUP
    child = subprocess.Popen(command, start_new_session=sys.platform != "win32", **options)
    with suppress(OSError):  # Windows has no such shell.
        _guards[child] = subprocess.Popen(
            [*_GUARD, str(child.pid)],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            env={},
            start_new_session=True,
        )
    adopt(child)
    return child


def adopt(child: subprocess.Popen[bytes]) -> None:
    """Have a process killed if this thread's work is cancelled."""
    for scope in _scopes.get():
        scope.children.add(child)
        if scope.stopped:
            kill(child)


def kill(child: subprocess.Popen[bytes]) -> None:
    """Kill a process and whatever it started."""
    if sys.platform == "win32":
        subprocess.run(["taskkill", "/F", "/T", "/PID", str(child.pid)], capture_output=True)
    else:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(child.pid, signal.SIGKILL)


def reap(child: subprocess.Popen[bytes]) -> None:
    for scope in _scopes.get():
        scope.children.discard(child)
    kill(child)
    if guard := _guards.pop(child, None):
        guard.kill()
        guard.communicate()
    for stream in filter(None, (child.stdin, child.stdout, child.stderr)):
        with suppress(OSError):
            stream.close()
    child.wait()


def run(
    command: Sequence[str],
    *,
    stdin: str = "",
    env: Mapping[str, str] | None = None,
    timeout: float | None = None,
) -> subprocess.CompletedProcess[str]:
    """Run a command as ``subprocess.run`` does, and capture its output as text."""
    pipe = subprocess.PIPE
    child = spawn(command, stdin=pipe, stdout=pipe, stderr=pipe, env=env)
    try:
        streams = child.communicate(stdin.encode(), timeout)
    finally:
        reap(child)
    check_interrupted()
    output, errors = (data.decode(errors="replace") for data in streams)
    return subprocess.CompletedProcess(command, child.returncode, output, errors)
