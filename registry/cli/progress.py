"""Progress on stderr: bars that leave no trace on a terminal, and a line now and then in a log."""

import os
import sys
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
_LOG_SECONDS = 10.0
_MOST_BARS = 8


@dataclass
class _Activity:
    total: int | None = None
    done: int = 0
    start: float = field(default_factory=monotonic)


class Display:
    """Shows the activities, or ``title`` if there are none. A quick command never imports rich."""

    def __init__(self, title: str, *, enabled: bool) -> None:
        self._idle = {title: _Activity()}
        self._activities: dict[str, _Activity] = {}
        self._is_open = enabled and os.environ.get("TERM") != "dumb"
        self._timer = threading.Timer(_DELAY_SECONDS, self._start)
        self._lock = threading.Lock()
        self._live: Live | None = None
        self._ended = threading.Event()

    def __enter__(self) -> Self:
        if self._is_open:
            self._timer.start()
        else:
            threading.Thread(target=self._log, daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._timer.cancel()
        self._ended.set()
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
        """Hide the bars while something else is printed."""
        with self._lock:
            if self._live:
                self._live.stop()
            try:
                yield
            finally:
                if self._live:
                    self._live = self._draw()

    def _log(self) -> None:
        """Say what is under way, ever less often, so that a long step does not look like a hang."""
        start, wait = monotonic(), _LOG_SECONDS
        while not self._ended.wait(wait):
            parts = []
            for name, activity in self._activities.copy().items():
                count = f" ({activity.done}/{activity.total})" if activity.total else ""
                parts.append(name + count)
            if parts:
                sys.stderr.write(f"note: after {monotonic() - start:.0f} s: {'; '.join(parts)}\n")
                wait = min(2 * wait, 6 * _LOG_SECONDS)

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
        for name, activity in list((self._activities.copy() or self._idle).items())[:_MOST_BARS]:
            grid.add_row(
                Text(name, no_wrap=True, overflow="ellipsis"),
                ProgressBar(activity.total or None, activity.done, width=24),
                f"{activity.done}/{activity.total}" if activity.total else "",
                f"{monotonic() - activity.start:.0f}s",
            )
        return grid
