"""How the library tells its caller what is happening, without printing."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager


class Observer:
    """Receives progress and warnings. Override what you need; calls may come from any thread."""

    def note(self, message: str) -> None:
        """Report something worth knowing, such as a release that was skipped."""

    def warn(self, message: str) -> None:
        """Report something that makes the answer less certain."""

    def begin(self, activity: str, total: int | None = None) -> None:
        """Start an activity of ``total`` steps."""

    def advance(self, activity: str, steps: int = 1) -> None:
        """Count steps of an activity as done."""

    def end(self, activity: str) -> None:
        """End an activity."""

    @contextmanager
    def activity(self, name: str, total: int | None = None) -> Iterator[Callable[[], None]]:
        """Begin and end an activity around a block, which gets a function to advance it."""
        self.begin(name, total)
        try:
            yield lambda: self.advance(name)
        finally:
            self.end(name)


SILENT = Observer()
