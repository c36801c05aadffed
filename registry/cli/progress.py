"""Bars on stderr for whatever takes long enough to be wondered about. They leave no trace."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from time import monotonic
from typing import TYPE_CHECKING, Self

if TYPE_CHECKING:
    from rich.live import Live
    from rich.table import Table

_DELAY_SECONDS = 0.4
_MOST_BARS = 8


@dataclass
class _Activity:
    total: int | None = None
    done: int = 0
    start: float = field(default_factory=monotonic)


class Display:
    """While no activity is named, it shows ``title``. A quick command never imports rich."""

    def __init__(self, title: str, *, enabled: bool) -> None:
        self._idle = {title: _Activity()}
        self._activities: dict[str, _Activity] = {}
        self._is_open = enabled and os.environ.get("TERM") != "dumb"
        self._timer = threading.Timer(_DELAY_SECONDS, self._start)
        self._lock = threading.Lock()
        self._live: Live | None = None

    def __enter__(self) -> Self:
        if self._is_open:
            self._timer.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._timer.cancel()
        with self._lock:
            live, self._live, self._is_open = self._live, None, False
        if live:
            live.stop()

    def begin(self, name: str, total: int | None) -> None:
        self._activities.setdefault(name, _Activity(total))

    def advance(self, name: str, steps: int) -> None:
        with self._lock:
            if activity := self._activities.get(name):
                activity.done += steps

    def end(self, name: str) -> None:
        self._activities.pop(name, None)

    @contextmanager
    def paused(self) -> Iterator[None]:
        """Takes the bars away while something else is printed."""
        with self._lock:
            if self._live:
                self._live.stop()
            try:
                yield
            finally:
                self._live = self._live and self._draw()

    def _start(self) -> None:
        with self._lock:
            if self._is_open:
                self._live = self._draw()

    def _draw(self) -> "Live":
        from rich.console import Console
        from rich.live import Live

        live = Live(
            console=Console(stderr=True),
            get_renderable=self._bars,
            refresh_per_second=8,
            transient=True,
            redirect_stdout=False,
            redirect_stderr=False,
        )
        live.start(refresh=True)
        return live

    def _bars(self) -> "Table":
        from rich.progress_bar import ProgressBar
        from rich.table import Table
        from rich.text import Text

        grid = Table.grid(padding=(0, 1))
        for name, each in list((self._activities.copy() or self._idle).items())[:_MOST_BARS]:
            grid.add_row(
                Text(name, no_wrap=True, overflow="ellipsis"),
                ProgressBar(each.total or None, each.done, width=24),
                f"{each.done}/{each.total}" if each.total else "",
                f"{monotonic() - each.start:.0f}s",
            )
        return grid
