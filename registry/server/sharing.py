"""What requests share: work in progress, and recent answers."""

import asyncio
from collections.abc import Callable, Coroutine, Hashable
from typing import Any, Generic, TypeVar

from anyio import CapacityLimiter, to_thread

_T = TypeVar("_T")
_R = TypeVar("_R")


class SharedWork(Generic[_T]):
    """Work that is done once for all who want it, and goes on when they leave."""

    def __init__(self, threads: int) -> None:
        self._tasks: dict[Hashable, asyncio.Task[_T]] = {}
        self._threads = CapacityLimiter(threads)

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
        """On threads of its own, so that a stalled index holds up nothing else, not even exit."""
        return await to_thread.run_sync(
            function, *arguments, abandon_on_cancel=True, limiter=self._threads
        )


class Recent(dict[Hashable, _T]):
    """Clients choose the keys, so the oldest entries make way."""

    def __init__(self, most: int = 1000) -> None:
        self._most = most

    def __setitem__(self, key: Hashable, value: _T) -> None:
        self.pop(key, None)
        super().__setitem__(key, value)
        if len(self) > self._most:
            del self[next(iter(self))]
