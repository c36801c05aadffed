"""What a bisection found."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from registry.results.result import Result, exit_code
from registry.support.findings import Finding


@dataclass(frozen=True)
class Boundary:
    before: Result
    after: Result


@dataclass
class Bisection:
    results: Sequence[Result]
    boundaries: Sequence[Boundary]
    findings: Sequence[Finding] = ()
    release: str | None = None
    """The failing release that the rest is about."""
    optimizers: Sequence[str] = ()
    workaround: str | None = None
    """A line of code that was tried, and passed."""
    nodes: Sequence[str] = ()
    reproducer: Path | None = None
    notes: list[str] = field(default_factory=list)
    complete: bool = True
    """False if the time budget ran out first."""

    @property
    def exit_code(self) -> int:
        return exit_code(self.results)
