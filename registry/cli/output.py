"""Data goes to stdout; notes, progress and errors go to stderr."""

import json
import re
import sys
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import click

from registry.cli.progress import Display
from registry.reports.text import fitted, printable
from registry.support.observer import Observer

# Colour only repeats what the words say.
_COLOURS = {
    "red": r"^(?:FAILED|error)\b|(?<=: )error(?=:)|(?<=  )(?:FAIL \d+|MISMATCH|CRASH|TIMEOUT"
    r"|UNSUPPORTED|SLOWER|LARGER|(?:LOAD|RUN)-ERROR)\b",
    "yellow": r"^(?:UNAVAILABLE|UNCHECKED|STALE|KNOWN|warning)\b|(?<=: )warning(?=:)",
    "cyan": r"^(?:note|hint|next)(?=:)",
    "green": r"^(?:Newest safe|Safe)(?=: (?!no ))",
}


def print_json(document: Mapping[str, Any]) -> None:
    from registry.results.result import SCHEMA

    click.echo(json.dumps({"schema": SCHEMA, **document}, indent=2, default=str))


def show(text: str) -> None:
    """Print text that is meant for people."""
    click.echo(_coloured(fitted(text)))


def say(label: str, message: str) -> None:
    """Print an error, warning, note or hint."""
    click.echo(_coloured(fitted(f"{label}: {message}")), err=True)


@contextmanager
def console(*, progress: bool = True) -> Iterator[Observer]:
    """Yield an observer that prints notes, and shows progress if stderr is a terminal."""
    from registry.hooks.loading import installed

    title = click.get_current_context().command_path
    with Display(title, enabled=progress and sys.stderr.isatty()) as display:
        observer = _Console(display)
        for plugin, cause in installed().failures.items():
            observer.warn(f"plugin {plugin} failed to load: {cause}")
        yield observer


class _Console(Observer):
    def __init__(self, display: Display) -> None:
        self._display = display
        self._lock = threading.Lock()
        self._said: set[str] = set()
        self._context = click.get_current_context()

    def note(self, message: str) -> None:
        self._once("note", message)

    def warn(self, message: str) -> None:
        self._once("warning", message)

    def begin(self, activity: str, total: int | None = None) -> None:
        self._display.begin(printable(activity), total)

    def advance(self, activity: str, steps: int = 1) -> None:
        self._display.advance(printable(activity), steps)

    def end(self, activity: str) -> None:
        self._display.end(printable(activity))

    def _once(self, label: str, message: str) -> None:
        with self._lock:
            if message not in self._said:
                self._said.add(message)
                # Another thread has no context of its own to say whether colour is wanted.
                with self._display.paused(), self._context.scope(cleanup=False):
                    say(label, message)


def _coloured(text: str) -> str:
    for colour, words in _COLOURS.items():
        text = re.sub(words, click.style(r"\g<0>", fg=colour), text, flags=re.MULTILINE)
    return text
