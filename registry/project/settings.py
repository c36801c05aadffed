"""What every check lets its caller choose."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import get_args

from registry.errors import InputError
from registry.project.targets import Pick
from registry.support.observer import SILENT, Observer

_LONGEST_TIMEOUT = 86400


@dataclass(frozen=True, kw_only=True)
class Settings:
    directory: str | os.PathLike[str] = "."
    """Where to start looking for the project's manifest."""
    pick: Pick | None = None
    constraints: Sequence[str | os.PathLike[str]] = ()
    """Requirements files or locks. Every release that they allow is checked, and no other."""
    python: str | None = None
    """Check what is installed for this interpreter, and build nothing."""
    options: Mapping[str, object] = field(default_factory=dict)
    """Backend options, over the manifest's. Each goes to the backends that have it."""
    timeout: float = 120
    """Seconds for one load, run or case."""
    jobs: int | None = None
    """How many workers run at once; by default, one per core."""
    scheduler: str | None = None
    """The address of a Dask scheduler, whose workers run the releases."""
    fresh: bool = False
    """Ignore stored results."""
    offline: bool = False
    mirrors: Mapping[str, str] = field(default_factory=dict)
    observer: Observer = SILENT

    def __post_init__(self) -> None:
        if not 0 < self.timeout <= _LONGEST_TIMEOUT:
            raise InputError(f"the timeout must be above 0 and at most {_LONGEST_TIMEOUT} seconds")
        if self.jobs is not None and self.jobs < 1:
            raise InputError("jobs must be at least 1")
        if self.pick not in (None, *get_args(Pick)):
            raise InputError(f"pick must be one of {', '.join(get_args(Pick))}")
        if isinstance(self.constraints, (str, os.PathLike)):
            raise InputError("constraints must be a list of files")
