"""Values made from files, and made again when a file's ``stat`` changes."""

import asyncio
import operator
import os
import time
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Generic, TypeVar

from registry.errors import InputError, RegistryError

_COARSEST_CLOCK = 2
_RETRY_SECONDS = 1
_T = TypeVar("_T")


def signature(path: str | Path) -> Hashable:
    """Two writes can share a timestamp, so this also changes once as a file ceases to be new."""
    try:
        status = os.stat(path)  # noqa: PTH116 (every request pays for this)
    except OSError:
        return None
    is_new = time.time() - max(status.st_mtime, status.st_ctime) < _COARSEST_CLOCK
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns, is_new


class Watch:
    """Call it with each file just before that is read."""

    def __init__(self) -> None:
        self._topics: dict[str, dict[str, Hashable]] = {"": {}}

    def __call__(self, path: Path) -> Hashable:
        return self._topics[""].setdefault(str(path), signature(path))

    def narrow(self, path: Path, topic: str) -> None:
        """From now on, the file matters only to those who ask about that topic or about all."""
        self._topics.setdefault(topic, {})[str(path)] = self._topics[""].pop(str(path))

    def changed(self, topic: str | None) -> bool:
        return any(
            signature(path) != known
            for name in (self._topics if topic is None else ("", topic))
            for path, known in self._topics.get(name, {}).items()
        )


@dataclass(frozen=True)
class _Loaded(Generic[_T]):
    outcome: _T | RegistryError
    watch: Watch
    sources: tuple[object, ...]
    time: float


class Watched(Generic[_T]):
    """``load(watch, *sources)``, kept until a watched file or a source changes.

    While loading fails, so does ``get``: an earlier value is never given in its place.
    """

    def __init__(self, load: Callable[..., _T]) -> None:
        self._load = load
        self._loaded: _Loaded[_T] | None = None
        self._turn = asyncio.Lock()
        self._just_checked: dict[str | None, _Loaded[_T]] = {}

    async def get(self, *sources: Any, topic: str | None = None) -> _T:
        if self._is_stale(sources, topic):
            async with self._turn:
                if self._is_stale(sources, topic):
                    return await asyncio.to_thread(self.reload, *sources)
        return self._value()

    def reload(self, *sources: Any) -> _T:
        watch = Watch()
        outcome: _T | RegistryError
        try:
            outcome = self._load(watch, *sources)
        except RegistryError as error:
            outcome = error
        except OSError as error:
            outcome = InputError(f"cannot be read: {error.strerror}", file=error.filename)
        self._loaded = _Loaded(outcome, watch, sources, time.monotonic())
        return self._value()

    def _value(self) -> _T:
        assert self._loaded is not None
        if isinstance(self._loaded.outcome, RegistryError):
            raise self._loaded.outcome.with_traceback(None)
        return self._loaded.outcome

    def _is_stale(self, sources: tuple[object, ...], topic: str | None) -> bool:
        loaded = self._loaded
        if loaded is None or not identical(sources, loaded.sources):
            return True
        # What mends a failure, such as a missing side file, may not be among the watched files.
        failed = isinstance(loaded.outcome, RegistryError)
        is_due = failed and time.monotonic() > loaded.time + _RETRY_SECONDS
        return is_due or not self._is_unchanged(loaded, topic)

    def _is_unchanged(self, loaded: _Loaded[_T], topic: str | None) -> bool:
        """Requests that are already queued came before this look at the files, so they share it."""
        if self._just_checked.get(topic) is not loaded:
            if loaded.watch.changed(topic):
                return False
            self._just_checked[topic] = loaded
            asyncio.get_running_loop().call_soon(self._just_checked.clear)
        return True


def identical(these: Sequence[object], those: Sequence[object]) -> bool:
    return len(these) == len(those) and all(map(operator.is_, these, those))
