"""The worker's loop: create the backend, then answer the host's requests until it hangs up."""

from __future__ import annotations

import ctypes
import errno
import gc
import os
import queue
import signal
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import IO, Any

from registry.errors import FeedError, RunError, UnavailableError, VerdictError, describe
from registry.worker import host, wire
from registry.worker.adapters import create_backend, explain_start
from registry.worker.requests import Requests

_SET_PARENT_DEATH_SIGNAL = 1


def serve(incoming: IO[bytes], replies: IO[bytes], origins: dict[str, Any]) -> None:
    """Answer requests for ever. ``origins`` tells the import finder where the host's code is."""
    _tie_to_host()
    receive = _listen(incoming)
    start = wire.loads(receive())
    sys.path.extend(entry for entry in start["path"] if entry not in sys.path)
    try:
        backend = create_backend(start["adapter"], start["options"])
        precision = backend.precision()
    except UnavailableError as error:
        wire.write(replies, {"unavailable": str(error)})
        return
    except Exception as error:
        # The host looks in the log for the package that is to blame.
        sys.excepthook(type(error), error, error.__traceback__)
        cause = explain_start(start["adapter"], error)
        wire.write(replies, {"unavailable": cause, "damaged": True})
        return
    gc.freeze()
    gc.enable()
    wire.write(replies, {"precision": precision})

    def ask_host(question: Any) -> Any:
        wire.write(replies, {"question": question})
        return wire.loads(receive())

    host.connect(ask_host)
    requests = Requests(backend)
    while True:
        replies.write(_answer(requests, receive(), origins))
        replies.flush()


def _answer(requests: Requests, message: bytes, origins: dict[str, Any]) -> bytes:
    try:
        request = wire.loads(message)
        origins.update(request["origins"])
        value = getattr(requests, request["request"])(**request["arguments"])
        return wire.dumps({"value": value})
    except FeedError as error:
        return wire.dumps({"refused": str(error)})
    except UnavailableError as error:
        return wire.dumps({"unavailable": str(error)})
    except MemoryError:
        return wire.dumps({"unavailable": "it ran out of memory"})
    except Exception as error:
        if any(os.strerror(code) in str(error) for code in (errno.ENOSPC, errno.EDQUOT)):
            return wire.dumps({"unavailable": f"a disk is full: {error}"})
        failure = error if isinstance(error, VerdictError) else RunError(describe(error))
        reply = {"verdict": failure.verdict, "message": failure.message, "detail": failure.detail}
        return wire.dumps(reply)


def _listen(incoming: IO[bytes]) -> Callable[[], Any]:
    """Read in a thread, which ends the process when the host goes, even in the middle of a run."""
    messages: queue.SimpleQueue[bytes] = queue.SimpleQueue()

    def read() -> None:
        try:
            while True:
                messages.put(wire.read(incoming))
        finally:
            os._exit(0)

    threading.Thread(target=read, daemon=True).start()
    return messages.get


def _tie_to_host() -> None:
    if sys.platform != "win32":
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # Crashes are routine here.
    if sys.platform == "linux":
        # The reading thread cannot act while a backend hangs holding the interpreter's lock.
        with suppress(OSError, AttributeError):
            ctypes.CDLL(None).prctl(_SET_PARENT_DEATH_SIGNAL, signal.SIGKILL)
