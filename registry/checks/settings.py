"""What every check lets its caller choose."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from registry.packages.python.versions import Pick
from registry.support.observer import SILENT, Observer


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
    """Seconds for one case or model."""
    jobs: int | None = None
    """How many workers run at once; by default, one per core."""
    scheduler: str | None = None
    """The address of a Dask scheduler, whose workers run the releases."""
    fresh: bool = False
    """Ignore stored results."""
    offline: bool = False
    mirrors: Mapping[str, str] = field(default_factory=dict)
    observer: Observer = SILENT
