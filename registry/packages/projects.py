"""Find the project that a folder is in, whatever its ecosystem."""

from collections.abc import Iterator
from pathlib import Path

from registry.hooks.loading import installed
from registry.support.paths import relative_path


def nearest_project(folder: Path) -> Path | None:
    """The nearest folder with a manifest, from ``folder`` up to the top of its repository.

    It is relative if ``folder`` is.
    """
    ecosystems = installed().ecosystems.values()
    for each in within_repository(folder) if folder.is_dir() else ():
        if any(path.exists() for x in ecosystems for path in x.manifest_paths(each)):
            if each == folder.resolve():
                return folder
            return each if folder.is_absolute() else Path(relative_path(each))
    return None


def within_repository(folder: Path) -> Iterator[Path]:
    """A folder and those above it, up to the top of its repository."""
    start = folder.resolve()
    for each in (start, *start.parents):
        yield each
        if (each / ".git").exists():
            return
