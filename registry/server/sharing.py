"""What requests share: work in progress, and recent answers."""

import asyncio
import threading
from collections.abc import Callable, Coroutine, Hashable
from concurrent.futures import Future
from typing import Any, Generic, TypeVar

_T = TypeVar("_T")
_R = TypeVar("_R")


class SharedWork(Generic[_T]):
    """Work that is done once for all who want it, and goes on when they leave."""

    def __init__(self, threads: int) -> None:
        self._tasks: dict[Hashable, asyncio.Task[_T]] = {}
        self._threads = asyncio.Semaphore(threads)

    def once(self, key: Hashable, work: Callable[[], Coroutine[Any, Any, _T]]) -> asyncio.Task[_T]:
        def forget(task: asyncio.Task[_T]) -> None:
            del self._tasks[key]
            if not task.cancelled():
                task.exception()  # Or asyncio complains of a failure that nobody waited for.

        if key not in self._tasks:
            self._tasks[key] = asyncio.create_task(work())
            self._tasks[key].add_done_callback(forget)
        return self._tasks[key]

    async def in_thread(self, function: Callable[..., _R], *arguments: Any) -> _R:
        """A pool's threads are joined at exit, which a stalled index would then hold up."""
        future: Future[_R] = Future()
        future.set_running_or_notify_cancel()

        def run() -> None:
            try:
                future.set_result(function(*arguments))
            except Exception as error:
                future.set_exception(error)

        async with self._threads:
            threading.Thread(target=run, daemon=True).start()
            return await asyncio.wrap_future(future)


class Recent(dict[Hashable, _T]):
    """Clients choose the keys, so the oldest entries make way."""

    def __init__(self, most: int = 1000) -> None:
        self._most = most

    def __setitem__(self, key: Hashable, value: _T) -> None:
        self.pop(key, None)
        super().__setitem__(key, value)
        if len(self) > self._most:
            del self[next(iter(self))]
