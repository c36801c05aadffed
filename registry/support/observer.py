"""How the library tells its caller what is happening, without printing."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager


class Observer:
    """Hears of progress and caveats. Override what you need; calls may come from any thread."""

    def note(self, message: str) -> None:
        """Something worth knowing, such as a release that was skipped."""

    def warn(self, message: str) -> None:
        """Something that makes the answer less certain."""

    def begin(self, activity: str, total: int | None = None) -> None:
        """An activity of ``total`` steps starts."""

    def advance(self, activity: str, steps: int = 1) -> None:
        """Steps of an activity are done."""

    def end(self, activity: str) -> None:
        """An activity is over."""

    @contextmanager
    def activity(self, name: str, total: int | None = None) -> Iterator[Callable[[], None]]:
        """Begins and ends an activity around a block, which gets a function to advance it."""
        self.begin(name, total)
        try:
            yield lambda: self.advance(name)
        finally:
            self.end(name)


SILENT = Observer()
