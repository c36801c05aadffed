"""A model as a subject, and the cache that spares preparing it again."""

import os
import pickle
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from registry.errors import InputError
from registry.execution.releases import Release
from registry.execution.subject import Subject
from registry.hooks.backends import ModelFacts
from registry.mlagents.contract import Contract
from registry.project.model_check import ModelCheck
from registry.support.digests import digest, file_digest
from registry.support.findings import Finding
from registry.support.home import cache_folder
from registry.support.scratch import delete
from registry.support.sealed import read_sealed, write_sealed

_CACHE_BYTES = 5 * 10**9
# A running check may still need a folder that was used this recently.
_IN_USE_SECONDS = 3600
# Adding up a full cache takes longer than checking a small model, so it is done only this often.
_TRIM_SECONDS = 600


@dataclass(frozen=True, kw_only=True, eq=False)
class ModelSubject(Subject):
    """A model that is ready to run, with what preparing it has taught."""

    check: ModelCheck
    side_files: tuple[Path, ...]
    inputs: str
    """What it is fed, in words."""
    notes: tuple[str, ...]
    """What to tell the user of how their files were read."""
    random_operators: tuple[str, ...]
    problem: str
    """Why a release that runs it has still not been checked."""
    refuses_inputs: bool
    """Whether the reference loads it, and fails on the user's inputs."""
    is_baseline_the_oracle: bool
    """Whether nothing but the baseline could give its outputs, so that nothing has checked that."""
    baseline: Release | None = None
    findings: Sequence[Finding]
    facts: ModelFacts | None
    contract: Contract | None


def read_cached(key: str) -> ModelSubject | None:
    """Return the subject that was cached under a key, if all its files are as they were."""
    entry = read_sealed(cache_folder("models") / key)
    if entry is None:
        return None
    try:
        if any(file_digest(Path(name)) != content for name, content in entry["files"].items()):
            return None
        os.utime(entry["folder"])
    except (InputError, OSError):
        return None
    subject: ModelSubject = pickle.loads(entry["subject"])
    return subject


def write_cached(key: str, subject: ModelSubject, scratch: Path) -> ModelSubject:
    """Move the subject's files from ``scratch`` into the cache, and return it with those paths."""
    own = [path for path in subject.files if path.is_relative_to(scratch)]
    names = {path.relative_to(scratch).as_posix(): file_digest(path) for path in own}
    folder = cache_folder("models") / f"{digest(key, names)[:32]}.files"
    files = {str(folder / name): content for name, content in names.items()}
    try:
        _trim()
        for path in set(scratch.rglob("*")).difference(own):
            if path.is_file() and path.suffix != ".seen":  # bisect reads what a policy saw.
                path.unlink()
        # Another command may be reading an equal copy, so that stays if it is whole.
        if not _is_whole(files):
            delete(folder)
            scratch.rename(folder)
    except OSError:
        return subject
    moved = subject.relocated(
        lambda path, _: folder / path.relative_to(scratch) if path.is_relative_to(scratch) else path
    )
    files |= {str(path): file_digest(path) for path in subject.side_files}
    entry = {"subject": pickle.dumps(moved), "files": files, "folder": str(folder)}
    write_sealed(cache_folder("models") / key, entry)
    return moved


def _is_whole(files: dict[str, str]) -> bool:
    with suppress(InputError):
        return bool(files) and all(file_digest(Path(name)) == files[name] for name in files)
    return False


def _trim() -> None:
    """Remove the files and folders that were used longest ago, until the rest fit."""
    marker = cache_folder("models") / "trimmed"
    if marker.exists() and 0 <= time.time() - marker.stat().st_mtime < _TRIM_SECONDS:
        return
    marker.touch()
    times = {path: path.stat().st_mtime for path in cache_folder("models").glob("[!.]*.*")}
    total = 0
    for entry in sorted(times, key=times.__getitem__, reverse=True):
        total += sum(path.stat().st_size for path in (entry, *entry.rglob("*")))
        if total > _CACHE_BYTES and time.time() - times[entry] > _IN_USE_SECONDS:
            delete(entry)
