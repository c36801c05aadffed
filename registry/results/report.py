"""What a checking command returns."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from registry.results.result import Result, exit_code
from registry.support.findings import Finding


@dataclass(frozen=True)
class Report:
    results: Sequence[Result]
    safe: Mapping[str, str | None] = field(default_factory=dict)
    """By backend, a requirement that admits just the releases that passed; None if none did."""
    findings: Sequence[Finding] = ()
    pinned: Path | None = None
    """The constraints file that was written."""

    @property
    def exit_code(self) -> int:
        if any(finding.severity == "error" for finding in self.findings):
            return 1
        return exit_code(self.results)
