"""Data goes to stdout; notes, progress and errors go to stderr."""

import json
import sys
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import click

from registry.reports.text import printable, sections
from registry.support.observer import Observer

if TYPE_CHECKING:
    from rich.progress import Progress, TaskID

SCHEMA = 1
_COLOURS = {"error": "red", "warning": "yellow", "note": "cyan", "hint": "cyan"}


def print_json(document: Mapping[str, Any]) -> None:
    click.echo(json.dumps({"schema": SCHEMA, **document}, indent=2, default=str))


def say(label: str, message: str) -> None:
    """Print an error, warning, note or hint."""
    click.echo(
        f"{click.style(label, fg=_COLOURS[label])}: {sections(printable(message))}", err=True
    )


@contextmanager
def console() -> Iterator[Observer]:
    """An observer that prints notes, and shows progress if stderr is a terminal."""
    from registry.hooks.loading import installed

    observer = _Terminal() if sys.stderr.isatty() else _Log()
    for plugin, cause in installed().failures.items():
        observer.warn(f"plugin {plugin} failed to load: {cause}")
    try:
        yield observer
    finally:
        observer.close()


class _Log(Observer):
    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._said: set[str] = set()

    def note(self, message: str) -> None:
        self._once("note", message)

    def warn(self, message: str) -> None:
        self._once("warning", message)

    def close(self) -> None:
        pass

    def _once(self, label: str, message: str) -> None:
        with self._lock:
            if message not in self._said:
                self._said.add(message)
                self._say(label, message)

    def _say(self, label: str, message: str) -> None:
        say(label, message)


class _Terminal(_Log):
    def __init__(self) -> None:
        super().__init__()
        self._bars: Progress | None = None
        self._tasks: dict[str, TaskID] = {}

    def begin(self, activity: str, total: int | None = None) -> None:
        with self._lock:
            self._bars = self._bars or _start_bars()
            if activity not in self._tasks:
                self._tasks[activity] = self._bars.add_task(printable(activity), total=total)

    def advance(self, activity: str, steps: int = 1) -> None:
        with self._lock:
            if self._bars and activity in self._tasks:
                self._bars.advance(self._tasks[activity], steps)

    def end(self, activity: str) -> None:
        with self._lock:
            if self._bars and activity in self._tasks:
                self._bars.remove_task(self._tasks.pop(activity))

    def close(self) -> None:
        if self._bars:
            self._bars.stop()

    def _say(self, label: str, message: str) -> None:
        if self._bars is None:
            say(label, message)
            return
        from rich.text import Text

        line = Text.assemble((label, _COLOURS[label]), f": {printable(message)}")
        self._bars.console.print(line, soft_wrap=True)


def _start_bars() -> "Progress":
    from rich import progress
    from rich.console import Console

    bars = progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(bar_width=24),
        progress.TaskProgressColumn("{task.completed:.0f}/{task.total}"),  # Blank with no total.
        progress.TimeElapsedColumn(),
        console=Console(stderr=True),
        transient=True,
        redirect_stdout=False,
    )
    bars.start()
    return bars
