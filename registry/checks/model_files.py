"""Say where a model's files come from, and how to get those that a fresh clone lacks."""

import os
from pathlib import Path

from registry.checks.copies import require_current
from registry.errors import InputError
from registry.project import SAMPLES_FOLDER
from registry.project.model_check import ModelCheck
from registry.project.packaged import packaged_part
from registry.support.observer import Observer
from registry.support.paths import shown_path


def require_files(check: ModelCheck, observer: Observer) -> None:
    """Raise if a recorded file or a package's model is missing or stale. Say where it is from."""
    for file in (check.path, *check.inputs):
        if SAMPLES_FOLDER in Path(file).parts:
            _require(
                file,
                "Git ignores what `registry record` saves. Record your program here, or record "
                f"it elsewhere with --git and commit {SAMPLES_FOLDER}.",
            )
    require_current(Path(check.path))
    part = packaged_part(check.name)
    if part is None:
        return
    package = part.parts[0]
    _require(
        check.path,
        f"It comes with the package {package}. Install your requirements in .venv, or activate "
        f"their environment. If {package} has a new model, remove this entry and record again.",
    )
    site = Path(check.path).parents[len(part.parts) - 1]
    observer.note(f"the package {package} is taken from {shown_path(site)}")


def _require(file: str | os.PathLike[str], hint: str) -> None:
    if not os.path.exists(file):  # noqa: PTH110 (Path.exists can raise)
        raise InputError("there is no such file", file=file, hint=hint)
